# Writes robust.json: Rscript tests/methods/robust.R
# starsCYG, hbk, wood and salinity come with robustbase, and phones with MASS; their help pages credit them.
library(robustbase); library(MASS); library(sandwich)
set.seed(1)
n <- 120
made <- data.frame(x = round(rexp(n), 3), g = sample(letters[1:5], n, TRUE, c(5, 4, 3, 2, 1)), w = sample(1:4, n, TRUE))
made$y <- round(1 + 2 * made$x + match(made$g, letters) + rnorm(n) / sqrt(made$w) + 15 * (seq_len(n) %% 9 == 0), 3)
stars <- setNames(starsCYG, c("temperature", "light"))
cases <- list(
  stars = list("light ~ temperature", stars), hbk = list("Y ~ X1 + X2 + X3", hbk),
  wood = list("y ~ x1 + x2 + x3 + x4 + x5", wood), salinity = list("Y ~ X1 + X2 + X3", salinity),
  phones = list("calls ~ year", data.frame(phones)),
  stackloss = list("loss ~ air + water + acid", setNames(stackloss, c("air", "water", "acid", "loss"))),
  factor = list("y ~ x + g", made), weighted = list("y ~ x + g", made, "w"), no_intercept = list("y ~ 0 + x + w", made)
)
control <- lmrob.control(nResample = 5000, best.r.s = 20, refine.tol = 1e-11, rel.tol = 1e-12, k.max = 5000, max.it = 5000)
figures <- lapply(cases, function(case) {
  data <- case[[2]]
  given <- c(list(as.formula(case[[1]]), data), if (length(case) > 2) list(weights = data$w))
  mm <- do.call(lmrob, c(given, list(control = control)))
  huber <- do.call(rlm, c(given, list(acc = 1e-14, maxit = 5000)))
  # With weights, lmrob's and sandwich's errors mix weighted and unweighted residuals. Scaled rows avoid that.
  root <- if (length(case) > 2) sqrt(data$w) else 1
  x <- model.matrix(given[[1]], data) * root
  y <- model.response(model.frame(given[[1]], data)) * root
  scaled <- lmrob(y ~ 0 + x, control = control)
  # robustbase 0.95 can return the residuals of a runner-up beside the best S-estimate.
  scaled$init$resid <- drop(y - x %*% scaled$init$coefficients)
  list(
    formula = case[[1]], data = as.list(data), weights = if (length(case) > 2) "w" else NA,
    mm = list(coef = coef(mm), scale = mm$scale, se = sqrt(diag(robustbase:::.vcov.avar1(scaled, x))), weights = mm$rweights),
    huber = list(coef = coef(huber), scale = huber$s, se = coef(summary(huber))[, 2], weights = huber$w,
                 hc0 = sqrt(diag(sandwich(rlm(y ~ 0 + x, acc = 1e-14, maxit = 5000)))))
  )
})
writeLines(jsonlite::toJSON(figures, digits = I(12), auto_unbox = TRUE), "tests/methods/robust.json")
