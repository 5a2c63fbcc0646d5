# Writes absorbed_reference.json: Rscript absorbed_reference.R, with fixest, clubSandwich and jsonlite.
library(fixest)
library(clubSandwich)
set.seed(1)
n <- 160
d <- data.frame(firm = sample(24, n, TRUE), year = sample(6, n, TRUE), sector = sample(5, n, TRUE))
d$firm[1:2] <- 25:26
d$state <- (d$firm - 1) %/% 3
d$x <- round(rnorm(n) + d$firm / 10, 3)
d$z <- round(rnorm(n) + d$year / 3, 3)
d$w <- round(runif(n, 0.5, 3), 2)
d$y <- round(d$x - d$z / 2 + sin(d$firm) + d$year + rnorm(n) * (1 + d$state / 4), 3)

kinds <- list(classical = "iid", hc1 = "hetero", "cr1:firm" = ~firm, "cr1:state" = ~state,
              "cr1:year" = ~year, "cr1:sector" = ~sector, "cr1:state,year" = ~ state + year)
by_fixest <- list()
for (absorbed in c("firm", "firm + year", "firm + year + sector", "firm + year:sector")) {
  for (weighted in c(FALSE, TRUE)) {
    formula <- paste("y ~ x + z |", absorbed)
    fit <- feols(as.formula(sub(":", "^", formula)), d, weights = if (weighted) ~w, fixef.rm = "singleton",
                 fixef.tol = 1e-11, notes = FALSE)
    errors <- lapply(kinds, function(kind) {
      unname(sqrt(diag(vcov(fit, vcov = kind, ssc = ssc(cluster.df = "conventional"), vcov_fix = FALSE))))
    })
    by_fixest[[length(by_fixest) + 1]] <- list(
      formula = formula, weighted = weighted, n = nobs(fit), coef = unname(coef(fit)),
      r_squared = unname(r2(fit, "r2")), within_r_squared = unname(r2(fit, "wr2")), se = errors)
  }
}

kept <- d[-(1:2), ]
by_club <- list()
for (cluster in c("firm", "state", "sector")) {
  for (weighted in c(FALSE, TRUE)) {
    fit <- lm(y ~ x + z + factor(firm) + factor(year), kept, weights = if (weighted) w)
    found <- coef_test(fit, "CR2", cluster = kept[[cluster]], coefs = c("x", "z"))
    by_club[[length(by_club) + 1]] <- list(cluster = cluster, weighted = weighted, se = found$SE, p = found$p_Satt)
  }
}
jsonlite::write_json(list(data = as.list(d), fixest = by_fixest, clubSandwich = by_club),
                     "absorbed_reference.json", digits = I(15), auto_unbox = TRUE)
