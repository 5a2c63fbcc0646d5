# Writes cr2.json, clubSandwich's figures for test_adjusted.py.
# From the top of the checkout: Rscript tests/covariance/cr2.R
suppressMessages({library(clubSandwich); library(jsonlite)})

# tests/reference_models.py and test_adjusted.py add the same columns.
d <- read.csv("src/fitline/data/examples/diabetes.csv")
i <- seq_len(nrow(d)) - 1
d$w <- ifelse(i %% 29 == 5, 0, 0.5 + (i * 7) %% 11 / 4)
d$f <- (i * 5) %% 4
d$firm <- paste0("f", i %/% 9)
d$band <- c("low", "mid", "top")[1 + (i * i) %% 7 %% 3]
d$site <- sprintf("s%02d", (i * 13) %% 70)
d$region <- paste0("r", floor(sqrt(i) / 2))
d$pair <- i %/% 2
d$quarter <- i %/% 111
d$half <- ifelse(i < 150, d$site, paste0("h", (i * 13) %% 70 %/% 10 + 7 * (i %% 3)))
d$chain <- (i * 13) %% 70 %/% 6
d$rare <- (i < 5) + 0.01 * sin(i)
d[i %% 37 == 3, "bmi"] <- NA

# The formula, the clusters, the weights, and two or more terms to test together.
models <- list(
  firms = list("y ~ bmi + s5 + band", "firm", "none", c("bmi", "s5")),
  uneven = list("y ~ bmi * band + s5", "region", "none", c("bmi", "s5", "bandmid")),
  pairs = list("y ~ bmi + s5", "pair", "none", c("bmi", "s5")),
  heavy = list("y ~ bmi + s5 + rare", "firm", "none", c("bmi", "rare")),
  no_intercept = list("y ~ bmi + s5 - 1", "region", "none", c("bmi", "s5")),
  weighted = list("y ~ bmi + s5 + band", "firm", "weights", c("bmi", "s5")),
  weighted_few = list("y ~ bmi * band + s5", "region", "weights", c("bmi", "s5")),
  weighted_heavy = list("y ~ bmi + s5 + rare", "firm", "weights", c("bmi", "rare")),
  counted = list("y ~ bmi + s5", "region", "frequency_weights", c("bmi", "s5")),
  aliased = list("y ~ s1 + s2 + I(s1 + s2) + bmi", "region", "weights", c("s1", "bmi")),
  nested = list("y ~ bmi + s5 + region", "region", "none", c("bmi", "s5")),
  nested_weighted = list("y ~ bmi + s5 + region", "region", "weights", c("bmi", "s5")),
  wide_nested = list("y ~ bmi + s5 + site", "chain", "none", c("bmi", "s5")),
  wide_crossed = list("y ~ bmi + s5 + site", "firm", "none", c("bmi", "s5", "sites01")),
  wide_tall = list("y ~ bmi + s5 + site", "quarter", "none", c("bmi", "s5")),
  wide_mixed = list("y ~ bmi + s5 + site", "half", "none", c("bmi", "s5")),
  wide_weighted = list("y ~ bmi + s5 + site", "region", "scaled", c("bmi", "s5"))
)

figures <- function(text, cluster, weighting, tested) {
  d <- d[complete.cases(d[all.vars(as.formula(text))]), ]
  if (weighting %in% c("weights", "scaled")) d <- d[d$w > 0, ]
  if (weighting == "frequency_weights") d <- d[rep(seq_len(nrow(d)), d$f), ]
  fit <- if (weighting == "weights") lm(as.formula(text), d, weights = w) else lm(as.formula(text), d)
  terms <- names(coef(fit))[!is.na(coef(fit))]
  row <- model.matrix(fit)[1, terms]
  if (weighting == "scaled") {
    X <- model.matrix(fit) * sqrt(d$w)
    fit <- lm(I(d$y * sqrt(d$w)) ~ 0 + X)
  }
  V <- vcovCR(fit, d[[cluster]], type = "CR2")
  each <- coef_test(fit, V)
  C <- 1 * outer(tested, terms, "==")
  joint <- Wald_test(fit, C, V, test = "HTZ")
  one <- function(contrast) {
    c(sqrt(drop(contrast %*% as.matrix(V) %*% contrast)), Wald_test(fit, matrix(contrast, 1), V, test = "HTZ")$df_denom)
  }
  list(
    formula = text, cluster = cluster, weighting = if (weighting == "scaled") "weights" else weighting,
    terms = terms, se = each$SE, df = each$df_Satt, p = each$p_Satt, tested = tested,
    joint = c(joint$Fstat, joint$df_denom, joint$p_val), difference = one(C[1, ] - 2 * C[2, ]), first_row = one(row)
  )
}

all <- lapply(models, function(model) do.call(figures, model))
writeLines(toJSON(all, digits = I(12), auto_unbox = TRUE, na = "null"), "tests/covariance/cr2.json")
