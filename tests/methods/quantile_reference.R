# Writes quantile_reference.json. Run it from the project's root: Rscript tests/methods/quantile_reference.R
suppressMessages(library(quantreg))
diabetes <- read.csv("src/fitline/data/examples/diabetes.csv")
diabetes$w <- diabetes$age %% 3 + 1
diabetes$decade <- paste0("d", diabetes$age %/% 10)
diabetes$grade <- diabetes$y %/% 60
data <- list(diabetes = diabetes, stackloss = stackloss, twelve = read.csv("tests/data/twelve.csv"))
names(data$stackloss) <- c("air", "water", "acid", "loss")

case <- function(name, formula, q, weighted = FALSE) {
  rows <- data[[name]]
  rows$weight <- if (weighted) rows$w else 1
  unique <- TRUE
  fit <- withCallingHandlers(rq(as.formula(formula), q, rows, weights = weight), warning = function(w) {
    unique <<- FALSE
    invokeRestart("muffleWarning")
  })
  e <- model.response(model.frame(fit)) - model.matrix(as.formula(formula), rows) %*% coef(fit)
  list(data = name, formula = formula, q = q, weighted = weighted, unique = unique,
       coef = I(unname(coef(fit))), loss = sum(rows$weight * e * (q - (e < 0))))
}
cases <- list()
for (q in c(0.05, 0.25, 0.5, 0.9)) cases <- c(cases, list(
  case("twelve", "y ~ x + z", q),
  case("stackloss", "loss ~ air + water + acid", q),
  case("diabetes", "y ~ age + sex + bmi + bp + s1 + s2 + s3 + s4 + s5 + s6", q),
  case("diabetes", "log(y) ~ bmi * decade + s5", q, weighted = TRUE),
  case("diabetes", "grade ~ decade + sex", q),
  case("diabetes", "y ~ bmi + bp - 1", q)
))
jsonlite::write_json(list(stackloss = as.list(data$stackloss), cases = cases),
                     "tests/methods/quantile_reference.json", auto_unbox = TRUE, digits = NA)
