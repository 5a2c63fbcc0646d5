# Writes emmeans.json and emmeans.csv, the figures and the data of test_questions.py: Rscript emmeans.R
suppressMessages({library(emmeans); library(car); library(sandwich); library(splines); library(jsonlite)})
set.seed(16)
n <- 90
d <- data.frame(
  a = sample(c("a1", "a2", "a3", "a4"), n, TRUE, c(4, 3, 2, 2)), b = sample(c("b1", "b2", "b3"), n, TRUE),
  c = sample(c("c1", "c2"), n, TRUE, c(2, 1)), x = round(rexp(n) + 1, 2), z = round(rnorm(n, 50, 9), 1),
  t = rbinom(n, 1, 0.3), w = sample(1:4, n, TRUE), k = sprintf("k%02d", sample(14, n, TRUE))
)
d$y <- round(exp(2 + 0.2 * (d$a == "a2") + 0.3 * log(d$x) * (d$b == "b3") + d$z / 100 + rnorm(n, 0, 0.2)), 2)
write.csv(d, "emmeans.csv", row.names = FALSE, quote = FALSE)

cases <- list()
keep <- function(formula, question, arguments, table, options = list()) {
  s <- as.data.frame(summary(table, infer = TRUE))
  first <- function(names) s[[intersect(names, names(s))[1]]]
  figures <- list(
    estimate = s[[match("SE", names(s)) - 1]], std_error = s$SE, conf_low = first("lower.CL"), conf_high = first("upper.CL")
  )
  if (question != "means") figures$p_value <- s$p.value
  cases[[length(cases) + 1]] <<- list(
    formula = formula, options = options, question = question, arguments = arguments, figures = lapply(figures, I)
  )
}
both <- function(formula, arguments, specs, options = list(), rows = d, ...) {
  rows$precision <- if (is.null(options$weights)) 1 else rows$w
  fit <- eval(bquote(lm(.(as.formula(formula)), rows, weights = precision)))
  errors <- switch(c(options$se, "classical")[1], classical = vcov(fit, complete = FALSE), hc3 = vcovHC(fit, "HC3"))
  grid <- suppressMessages(emmeans(fit, specs, vcov. = errors, data = rows, nesting = NULL, ...))
  keep(formula, "means", arguments, grid, options)
  keep(formula, "pairwise", arguments, pairs(grid), options)
  invisible(grid)
}

grid <- both("y ~ a + b + x", list(factor = "a"), ~a)
keep("y ~ a + b + x", "pairwise", list(factor = "a", adjust = "holm"), pairs(grid, adjust = "holm"))
keep("y ~ a + b + x", "pairwise", list(factor = "a", adjust = "none"), pairs(grid, adjust = "none"))
keep("y ~ a + b + x", "pairwise", list(factor = "a", adjust = "holm", ref = "a2"),
     contrast(grid, "trt.vs.ctrl", ref = 2, adjust = "holm"))
both("y ~ a * b + c * z", list(factor = "a"), ~a)
both("y ~ a * b + c * z", list(factor = "a", by = "b"), ~ a | b)
both("y ~ a * c + b * c + z", list(factor = c("b", "c")), ~ c * b)
both("y ~ (a + b + c)^2 + log(x) + poly(z, 2)", list(factor = "b"), ~b)
both("y ~ a * t + x", list(factor = "a"), ~a)
both("y ~ a * x + b", list(factor = "a", by = "x", at = list(x = c(1.5, 3))), ~ a | x, at = list(x = c(1.5, 3)))
both("y ~ 0 + a + b:x", list(factor = "b"), ~b)
both("y ~ a + b * x", list(factor = "b"), ~b, list(weights = "w"))
both("y ~ a + b * x", list(factor = "b"), ~b, list(se = "hc3"))
both("log(y) ~ a + b * log(x)", list(factor = "a", scale = "original"), ~a, type = "response")
both("log10(y) ~ a + b", list(factor = "a", scale = "original"), ~a, type = "response")
grid <- emmeans(lm(sqrt(y) ~ a + z, d), ~a, type = "response")
keep("sqrt(y) ~ a + z", "means", list(factor = "a", scale = "original"), grid)
keep("sqrt(y) ~ a + z", "pairwise", list(factor = "a", scale = "original"), pairs(regrid(grid)))

holed <- d[!(d$a == "a1" & d$b == "b1"), ]
both("y ~ a * b + z", list(factor = "a"), ~a, list(holed = TRUE), holed)
both("y ~ a * b + z", list(factor = "a", by = "b"), ~ a | b, list(holed = TRUE), holed)

both("y ~ a * ns(z, 3) + bs(x, 4)", list(factor = "a"), ~a)
both("y ~ a + x + offset(z / 10)", list(factor = "a"), ~a)

keep("y ~ a * x + z", "slopes", list(predictor = "x", by = "a"), emtrends(lm(y ~ a * x + z, d), ~a, "x"))

fit <- lm(y ~ x + z + I(x^2), d)
for (text in c("-x / (2 * Q)", "exp(z) * sqrt(1 + x^2) - Q^2", "2^z / log(1 + x^2)")) {
  found <- deltaMethod(fit, text, vcov. = vcovHC(fit, "HC3"), parameterNames = c("Intercept", "x", "z", "Q"))
  cases[[length(cases) + 1]] <- list(
    formula = "y ~ x + z + I(x^2)", options = list(se = "hc3"), question = "estimate",
    arguments = list(`function` = sub("Q", "I(x^2)", text)), figures = list(estimate = found$Estimate, std_error = found$SE)
  )
}
write_json(cases, "emmeans.json", auto_unbox = TRUE, digits = 13, na = "null")
