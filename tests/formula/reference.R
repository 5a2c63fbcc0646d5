# Writes reference.json: Rscript tests/formula/reference.R, from the project's root.
library(jsonlite)
set.seed(7)
n <- 90
d <- data.frame(
  x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), u = round(rexp(n), 2),
  a = sample(c("p", "q", "r"), n, TRUE), b = sample(c("m", "n"), n, TRUE), c = sample(c("s", "t"), n, TRUE)
)
d$y <- round(20 + d$x + d$z * (d$a == "q") + rnorm(n), 2)
formulas <- c(
  "y ~ 1", "y ~ .", "y ~ . - u - c", "y ~ x * z * u", "y ~ a * b", "y ~ a:b", "y ~ a:b - 1", "y ~ a + a:b",
  "y ~ a / x", "y ~ a / b / c", "y ~ (a + b) / x", "y ~ x:a", "y ~ x:a - 1", "y ~ x + x:a + 0", "y ~ 0 + x + a + b",
  "y ~ a * b - 1", "y ~ a * b * c", "y ~ (x + a + b)^2", "y ~ (x + z + u + b)^3 - x:z", "y ~ .^2",
  "y ~ a:x + z + b", "y ~ x:z + x:a", "y ~ a:b + a:c", "y ~ b + a:b:c", "y ~ -1 + x", "y ~ x - 1 + 1",
  "y ~ a * b - a", "y ~ (a + b):(x + z)", "y ~ x + x + z:x + x:z", "y ~ x + z + I(x + z) + u",
  "log(y) ~ log(x) + sqrt(u) + exp(z) + abs(z) + sin(x) + cos(x) + log1p(u)", "y / x ~ log2(x) + log10(u + 1)",
  "y ~ I(-x^2) + I(2^-z) + I(x / z / 3 - 1) + I(x^0.5)", "y ~ scale(x) * scale(log(x))", "y ~ poly(x, 5)",
  "y ~ poly(x, 2) * a", "y ~ poly(x, 2):poly(z, 2)", "y ~ poly(log(x), 3, raw = TRUE) * b"
)
d$z[d$z == 0] <- 0.01
cases <- lapply(formulas, function(text) {
  fit <- lm(as.formula(text), d)
  list(
    formula = text, coef = I(unname(coef(fit))), se = I(unname(sqrt(diag(vcov(fit))))),
    sigma = sigma(fit), log_likelihood = as.numeric(logLik(fit)),
    interval = unname(suppressWarnings(predict(fit, d[c(3, 50), ], interval = "prediction")))
  )
})
write_json(list(data = as.list(d), cases = cases), "tests/formula/reference.json",
           digits = I(14), auto_unbox = TRUE, na = "null")
