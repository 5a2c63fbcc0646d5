# Writes reference.json, the figures that the tests in this folder compare with.
# From the top of the checkout: Rscript tests/inference/reference.R
# It needs car, sandwich, lmtest and jsonlite, and the textbook tables in ../shared/data.
suppressMessages({library(car); library(sandwich); library(lmtest); library(jsonlite)})

# tests/reference_models.py adds the same columns.
extended <- function(d, gapped) {
  i <- seq_len(nrow(d)) - 1
  d$w <- ifelse(i %% 29 == 5, 0, 0.5 + (i * 7) %% 11 / 4)
  d$place <- i
  d$f <- (i * 5) %% 4
  d$firm <- paste0("f", i %/% 9)
  d$period <- (i * 11) %% 31
  d$band <- c("low", "mid", "top")[1 + (i * i) %% 7 %% 3]
  d$site <- sprintf("s%02d", (i * 13) %% 70)
  d[i %% 37 == 3, gapped] <- NA
  d
}
textbook <- function(name) read.csv(file.path("../shared/data/textbook", name), na.strings = "?")
tables <- list(
  diabetes = extended(read.csv("src/fitline/data/examples/diabetes.csv"), "bmi"),
  carseats = extended(textbook("Carseats.csv"), "Price"),
  auto = extended(textbook("Auto.csv"), "weight")
)
tables$few <- tables$diabetes[1:40, ]
C <- function(x) factor(x)

models <- list(
  simple = list("diabetes", "y ~ s4"),
  few = list("few", "y ~ bmi + s5"),
  interactions = list("diabetes", "y ~ bmi * band + C(sex) * band + log(s5)"),
  weighted = list("diabetes", "y ~ bmi * band + poly(age, 2, raw=TRUE)", "weights"),
  counted = list("diabetes", "y ~ bmi + band * s4", "frequency_weights"),
  aliased = list("diabetes", "y ~ s1 + s2 + I(s1 + s2) + band + bmi", "weights"),
  no_intercept = list("diabetes", "y ~ bmi + s3 - 1"),
  wide = list("diabetes", "y ~ bmi + site + s5", "weights"),
  carseats = list("carseats", "Sales ~ Price * ShelveLoc * US + Advertising", "weights"),
  auto = list("auto", "mpg ~ horsepower + C(origin) / weight + year")
)

rows_of <- function(table, test, df) {
  lapply(rownames(table), function(term) list(
    term = term, df = table[term, "Df"], statistic = table[term, test], p_value = table[term, "Pr(>F)"],
    sum_sq = if ("Sum Sq" %in% names(table)) table[term, "Sum Sq"] else NA
  ))
}
result <- function(test) list(statistic = unname(test$statistic), p_value = unname(test$p.value))
f_result <- function(table) list(statistic = table$F[2], p_value = table$`Pr(>F)`[2])

# The hypothesis behind each classical sum of squares, tested with HC3: the mean has no part along what
# the term's columns add to those of the terms `before` it.
robust_rows <- function(fit, before) {
  X <- model.matrix(fit) * sqrt(weights(fit))
  lapply(seq_along(labels(fit)), function(term) {
    added <- qr.resid(qr(X[, fit$assign %in% c(0, before(term)), drop = FALSE]), X[, fit$assign == term, drop = FALSE])
    L <- crossprod(added, X)
    gap <- L %*% coef(fit)
    f <- drop(crossprod(gap, solve(L %*% vcovHC(fit, "HC3") %*% t(L), gap))) / nrow(L)
    list(term = labels(fit)[term], df = nrow(L), statistic = f, p_value = pf(f, nrow(L), fit$df.residual, lower.tail = FALSE))
  })
}

figures <- function(table, text, weighting = "none") {
  formula <- as.formula(text)
  d <- tables[[table]]
  d <- d[complete.cases(d[all.vars(formula)]), ]
  if (weighting == "weights") d <- d[d$w > 0, ] else d$w <- 1
  if (weighting == "frequency_weights") d <- d[rep(seq_len(nrow(d)), d$f), ]
  rownames(d) <- NULL
  fit <- lm(formula, d, weights = w)
  kept <- !is.na(coef(fit))
  X <- model.matrix(fit)[, kept, drop = FALSE]
  slopes <- colnames(X) != "(Intercept)"
  y <- model.response(model.frame(fit))
  r <- weighted.residuals(fit)
  scaled <- lm(I(y * sqrt(d$w)) ~ 0 + I(X * sqrt(d$w)))

  covariances <- list(
    classical = vcov(fit, complete = FALSE),
    hc0 = vcovHC(fit, "HC0"), hc1 = vcovHC(fit, "HC1"), hc2 = vcovHC(fit, "HC2"), hc3 = vcovHC(fit, "HC3"),
    "cr1:firm" = vcovCL(fit, d$firm, type = "HC1"),
    "cr1:firm,period" = vcovCL(fit, d[c("firm", "period")], type = "HC1"),
    "hac:1" = NeweyWest(fit, 1, prewhite = FALSE), "hac:6" = NeweyWest(fit, 6, prewhite = FALSE)
  )
  b <- coef(fit)[kept]
  errors <- lapply(covariances, function(V) {
    inner <- V[slopes, slopes, drop = FALSE]
    definite <- all(diag(inner) > 0) && min(eigen(cov2cor(inner), symmetric = TRUE)$values) > 1e-10
    list(
      se = I(suppressWarnings(sqrt(diag(V)))),
      f = if (definite) drop(b[slopes] %*% solve(inner, b[slopes])) / sum(slopes) else NA,
      mean_variance = drop(X[1, ] %*% V %*% X[1, ])
    )
  })

  anovas <- list("1" = rows_of(anova(fit), "F value"), "2" = rows_of(suppressMessages(Anova(fit)), "F value"))
  robust <- NULL
  if (all(kept)) {
    old <- options(contrasts = c("contr.sum", "contr.poly"))
    summed <- lm(formula, d, weights = w)
    options(old)
    anovas$"3" <- rows_of(Anova(summed, type = 3), "F value")
    robust <- suppressMessages(list(
      "1" = robust_rows(fit, function(term) seq_len(term - 1)),
      "2" = robust_rows(fit, function(term) {
        parts <- attr(terms(fit), "factors") > 0
        which(colSums(parts[parts[, term], , drop = FALSE]) < sum(parts[, term]))
      }),
      "3" = rows_of(Anova(summed, type = 3, vcov. = vcovHC(summed, "HC3")), "F")
    ))
  }
  inflation <- if (all(kept) && length(labels(fit)) > 1) suppressWarnings(suppressMessages(vif(fit)))

  # The first repeat of a few rows, by their places in the table.
  shown <- which(!duplicated(d$place))[c(1, 2, 11, 23)]
  influence <- data.frame(
    row = d$place[shown], fitted = fitted(fit)[shown], residual = resid(fit)[shown],
    leverage = hatvalues(fit)[shown], standard_residual = rstandard(fit)[shown],
    student_residual = rstudent(fit)[shown], cooks_distance = cooks.distance(fit)[shown],
    dffits = dffits(fit)[shown], covariance_ratio = covratio(fit)[shown]
  )

  P <- X[, slopes, drop = FALSE]
  S <- scale(P)
  products <- do.call(cbind, lapply(seq_len(ncol(S)), function(j) S[, j] * S[, j:ncol(S)]))
  v <- fitted(fit) / sd(y)
  cell <- interaction(d[all.vars(formula)[-1]], drop = TRUE)
  pure <- sum(d$w * (y - ave(y * d$w, cell) / ave(d$w, cell))^2)
  lack <- c(nlevels(cell) - fit$rank, nrow(d) - nlevels(cell))
  lack_f <- (deviance(fit) - pure) / lack[1] / (pure / lack[2])
  tests <- list(
    "RESET" = if (weighting != "weights") result(resettest(formula, data = d))
      else f_result(anova(lm(y ~ X, weights = d$w), lm(y ~ X + I(v^2) + I(v^3), weights = d$w))),
    "Breusch-Pagan" = result(bptest(scaled, ~P)),
    "White" = if (ncol(P) <= 20) result(bptest(scaled, ~ S + products))
      else result(bptest(scaled, ~ v + I(v^2))),
    "Durbin-Watson" = result(dwtest(scaled, iterations = 200)),
    "Breusch-Godfrey" = result(bgtest(scaled, order = 4)),
    "Shapiro-Wilk" = result(shapiro.test(r)),
    "Lack of fit" = if (pure > 1e-9 * deviance(fit))
      list(statistic = lack_f, p_value = pf(lack_f, lack[1], lack[2], lower.tail = FALSE))
  )
  # lmtest counts the columns it was given, and not those that are independent.
  if (ncol(P) <= 20) {
    tests$White$p_value <- pchisq(tests$White$statistic, lm(r ~ S + products)$rank - 1, lower.tail = FALSE)
  }

  spread <- function(M) sqrt(diag(cov.wt(as.matrix(M), d$w)$cov))
  unit <- X * sqrt(d$w)
  list(
    table = table, formula = text, weighting = weighting, n = nrow(d), coef = I(coef(fit)),
    sigma = sigma(fit), r_squared = summary(fit)$r.squared, adj_r_squared = summary(fit)$adj.r.squared,
    log_likelihood = c(logLik(fit)), aic = AIC(fit) - 2, bic = BIC(fit) - log(nrow(d)),
    errors = errors, anova = anovas, robust_anova = robust,
    vif = if (!is.null(inflation)) I(if (is.matrix(inflation)) inflation[, 1] else inflation),
    condition_number = kappa(sweep(unit, 2, sqrt(colSums(unit^2)), "/"), exact = TRUE),
    standardised = I(b[slopes] * spread(P) / spread(y)),
    influence = as.list(influence), dfbetas = unname(dfbetas(fit)[shown, , drop = FALSE]),
    press = sum(d$w * (resid(fit) / (1 - hatvalues(fit)))^2),
    outlier_p_value = min(1, outlierTest(fit, cutoff = Inf, n.max = 1)$bonf.p, na.rm = TRUE),
    tests = Filter(Negate(is.null), tests)
  )
}

d <- na.omit(tables$diabetes)
d <- d[d$w > 0, ]
fits <- lapply(c(y ~ bmi, y ~ bmi + band, y ~ poly(bmi, 3) + band + s5), function(f) lm(f, d, weights = w))
full <- lm(y ~ bmi * band + s5, d, weights = w)
hypotheses <- c("bmi = 2 * s5 - 100", "bandmid + 25 * bmi:bandmid = 0")
other <- list(
  nested = as.list(do.call(anova, fits)[-1, c("Df", "Sum of Sq", "F", "Pr(>F)")]),
  nested_hc1 = f_result(linearHypothesis(
    fits[[3]], c("poly(bmi, 3)2", "poly(bmi, 3)3", "s5"), vcov. = vcovHC(fits[[3]], "HC1")
  )),
  hypotheses = f_result(linearHypothesis(full, hypotheses)),
  hypotheses_hc2 = f_result(linearHypothesis(full, hypotheses, vcov. = vcovHC(full, "HC2")))
)

all <- list(models = lapply(models, function(model) do.call(figures, model)), other = other)
writeLines(toJSON(all, digits = I(13), auto_unbox = TRUE, na = "null", null = "null"), "tests/inference/reference.json")
