# Writes iv_reference.json, the figures that test_iv.py compares with.
# From the top of the checkout: Rscript tests/methods/iv_reference.R
suppressMessages({library(ivreg); library(fixest); library(sandwich); library(clubSandwich); library(jsonlite)})

# test_iv.py adds the same columns.
d <- read.csv("src/fitline/data/examples/diabetes.csv")
i <- seq_len(nrow(d)) - 1
d$w <- 0.5 + (i * 7) %% 11 / 4
d$firm <- sprintf("f%02d", floor(sqrt(i)))
d$period <- sprintf("p%d", (i * 11) %% 7)
d$site <- sprintf("s%02d", (i * 13) %% 70)
d$band <- c("low", "mid", "top")[1 + (d$s4 > 3) + (d$s4 > 4.5)]
d$kind <- c("a", "b")[d$sex]
d$s5[i %% 37 == 3] <- NA
d <- na.omit(d)

models <- list(
  one = c("age", "bmi", "s5"),
  over = c("age + kind", "bmi", "s5 + s3 + log(s6)"),
  two = c("age", "bmi + bp", "s5 + s3 + s6"),
  factors = c("age", "kind + bmi", "band + s5 + s3"),
  crossed = c("kind", "bmi + kind:bmi", "s5 + kind:s5"),
  origin = c("age - 1", "bmi", "s5 + s3"),
  wide = c("age + site", "bmi", "s5 + s3"),
  judges = c("age", "bmi", "site")
)
errors <- list(
  classical = vcov,
  hc0 = function(m) vcovHC(m, type = "HC0"), hc1 = function(m) vcovHC(m, type = "HC1"),
  hc2 = function(m) vcovHC(m, type = "HC2"), hc3 = function(m) vcovHC(m, type = "HC3"),
  `cr1:firm` = function(m) vcovCL(m, cluster = d$firm, type = "HC1"),
  `cr1:firm,period` = function(m) vcovCL(m, cluster = d[c("firm", "period")], type = "HC1"),
  `hac:3` = function(m) NeweyWest(m, lag = 3, prewhite = FALSE),
  `cluster:firm` = function(m) as.matrix(vcovCR(m, d$firm, "CR2")),
  `cr3:firm` = function(m) as.matrix(vcovCR(m, d$firm, "CR3")) * (1 - 1 / length(unique(d$firm)))
)
written <- function(...) as.formula(paste(...))
named <- function(x) as.list(x[!grepl("^site", names(x))])
# Clustering two ways can leave a negative variance, and then no test.
wald <- function(m, V, at) {
  if (min(eigen(V[at, at])$values) < 0) NaN else drop(coef(m)[at] %*% solve(V[at, at], coef(m)[at])) / length(at)
}

one_model <- function(parts, weights) {
  d$u <- if (weights) d$w else rep(1, nrow(d))
  m <- ivreg(written("y ~", parts[1], "+", parts[2], "|", parts[1], "+", parts[3]), data = d, weights = u)
  tests <- summary(m, diagnostics = TRUE)$diagnostics
  X <- model.matrix(m, "regressors"); Z <- model.matrix(m, "instruments")
  x <- X[, m$endogenous, drop = FALSE]; at <- unname(m$instruments)
  stage <- function(v) lm(v ~ Z - 1, weights = d$u)
  first <- stage(x[, 1])
  partialled <- as.matrix(resid(lm(Z[, at] ~ Z[, -at] - 1, weights = d$u)))
  Q <- crossprod(partialled * sqrt(d$u))
  control <- lm(d$y ~ X + as.matrix(resid(lm(x ~ Z - 1, weights = d$u))) - 1, weights = d$u)
  by_errors <- lapply(names(errors), function(kind) {
    of <- errors[[kind]]
    V <- of(first)
    list(
      se = named(sqrt(diag(of(m)))),
      first_se = I(unname(sqrt(diag(V))[at][seq_len(min(3, length(at)))])),
      effective_f = drop(coef(first)[at] %*% Q %*% coef(first)[at]) / sum(diag(V[at, at] %*% Q)),
      wu_hausman = wald(control, of(control), ncol(X) + seq_len(ncol(x)))
    )
  })
  list(
    formula = paste("y ~", parts[1], "|", parts[2], "~", parts[3]), weighted = weights,
    coef = named(coef(m)), sigma = m$sigma, r_squared = summary(m)$r.squared, f = summary(m)$waldtest[1],
    first_coef = I(unname(coef(first)[at][seq_len(min(3, length(at)))])),
    first_f = I(unname(tests[seq_len(ncol(x)), "statistic"])),
    wu_hausman = unname(tests["Wu-Hausman", 3:4]), sargan = unname(tests["Sargan", 3:4]),
    df = named(setNames(coef_test(m, "CR2", cluster = d$firm)$df_Satt, names(coef(m)))),
    errors = setNames(by_errors, names(errors))
  )
}
plain <- c(lapply(models, one_model, FALSE), weighted = lapply(models[c("over", "two", "wide")], one_model, TRUE))

absorbed <- list()
for (formula in c("y ~ age | site | bmi ~ s5", "y ~ age | firm + period | bmi ~ s5 + s3",
                  "y ~ 1 | firm + site | bmi + bp ~ s5 + s3 + s6")) for (weighted in c(FALSE, TRUE)) {
  m <- feols(as.formula(formula), d, weights = d$w^weighted, fixef.tol = 1e-11, notes = FALSE)
  plainly <- function(x) setNames(as.list(x), sub("^fit_", "", names(x)))
  absorbed[[length(absorbed) + 1]] <- list(
    formula = formula, weighted = weighted, coef = plainly(coef(m)),
    se = lapply(list(classical = "iid", hc1 = "hetero", `cr1:firm` = ~firm), function(v) plainly(se(m, v)))
  )
}
write_json(list(plain = plain, absorbed = absorbed), "tests/methods/iv_reference.json", auto_unbox = TRUE, digits = 12)
