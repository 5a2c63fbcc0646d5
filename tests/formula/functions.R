# Writes functions.json: Rscript tests/formula/functions.R, from the project's root, with R 4.3 or later.
library(splines)
set.seed(11)
n <- 120
d <- data.frame(
  x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), u = pmax(0, round(rnorm(n, 0.6, 2))),
  a = sample(c("p", "q", "r"), n, TRUE), day = as.Date("2019-11-01") + sample(900, n), w = sample(4, n, TRUE)
)
d$y <- round(20 + 3 * sin(d$x) + d$z * (d$a == "q") + rnorm(n), 2)
new <- transform(d[1:4, ], x = c(-2, 1.5, 4.5, 15), u = c(-1, 0, 2.5, 9))
part <- function(day, code) as.integer(format(day, code))
same <- c(
  "y ~ ns(x, 1)", "y ~ ns(x, 2)", "y ~ ns(x, 3)", "y ~ ns(x, df = 7) + z", "y ~ ns(x, knots = c(5, 3))",
  "y ~ ns(u, 4)", "y ~ bs(u, 6, degree = 2)", "y ~ ns(x, 3) * a", "y ~ ns(x, 2):bs(z) - 1", "y ~ bs(x)", "y ~ bs(x, 5)",
  "y ~ bs(x, 4, degree = 1)", "y ~ bs(x, knots = c(3, 3, 6))", "y ~ ns(exp(x / 4), 4)", "y ~ x + offset(z)",
  "log(y) ~ offset(z / 9) + a + offset(log(w))", "y ~ factor(w) * x", "y ~ z * I(x > 5)", "y ~ I(x < 3 | x >= 7 & !(z > 0))",
  "y ~ I(a == 'q') + I(x * (a != 'p'))", "y ~ I(w %in% c(1, 4))", "y ~ x:factor(z > 0)", "I(y > 20) ~ x",
  "y ~ asinh(z) + sin(2 * pi * x / 7)", "y ~ factor(floor(z))", "y ~ cut(z, 4)", "y ~ x * cut(z, 3, right = FALSE)",
  "y ~ cut(u, breaks = c(-Inf, 0, 2, Inf))", "y ~ cut(z, c(-9, -8, 0, 1, 9)) - 1"
)
spelt <- c(
  setNames(same, same),
  "y ~ ns(x, 4, boundary=[2, 8])" = "y ~ ns(x, 4, Boundary.knots = c(2, 8))",
  "y ~ bs(x, knots=[4], boundary=[0, 7])" = "y ~ bs(x, knots = 4, Boundary.knots = c(0, 7))",
  "y ~ cut(w, [1, 2, 4], include_lowest=True)" = "y ~ cut(w, c(1, 2, 4), include.lowest = TRUE)",
  "y ~ month(day) + year(day)" = "y ~ factor(part(day, '%m')) + part(day, '%Y')",
  "y ~ weekday(day) + quarter(day)" = "y ~ factor(part(day, '%u')) + factor(quarters(day))",
  "y ~ factor(year(day)) + I(day >= '2021-03-01')" = "y ~ factor(part(day, '%Y')) + I(day >= '2021-03-01')"
)
cases <- lapply(names(spelt), function(text) suppressWarnings({
  fit <- lm(as.formula(spelt[[text]]), d)
  # R cuts new data afresh, so it can only predict the fitted rows of such a model.
  rows <- if (grepl("cut", text)) d else new
  list(
    formula = text, coef = I(unname(coef(fit))), se = I(unname(sqrt(diag(vcov(fit))))), r_squared = summary(fit)$r.squared,
    interval = unname(predict(fit, rows, interval = "prediction"))[1:4, ]
  )
}))
jsonlite::write_json(list(data = as.list(d), new = as.list(new), cases = cases), "tests/formula/functions.json",
                     digits = I(13), auto_unbox = TRUE, na = "null")
