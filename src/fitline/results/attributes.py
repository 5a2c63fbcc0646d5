"""What to say when a result is asked for a name that it lacks."""

from typing import Any, NoReturn

from fitline.errors import UnavailableError, suggestion

# What statsmodels, scikit-learn and R call things.
_PEER_NAMES = {
    "params": "coef",
    "coef_": "coef, which starts with the intercept",
    "intercept_": 'fit["Intercept"].estimate',
    "intercept": 'fit["Intercept"].estimate',
    "slope": 'fit["x"].estimate, with your column for x',
    "bse": "se",
    "stderr": "se",
    "tvalues": "t_values",
    "pvalues": "p_values",
    "conf_int": "coefficients(level)",
    "confint": "coefficients(level)",
    "tidy": "coefficients()",
    "cov_params": "vcov",
    "cov_type": "se_type",
    "resid": "residuals",
    "fittedvalues": "fitted",
    "fitted_values": "fitted",
    "rsquared": "r_squared",
    "r2": "r_squared",
    "score": "r_squared, or holdout.test.r_squared after test_size=",
    "rsquared_adj": "adj_r_squared",
    "nobs": "n",
    "df_resid": "df_residual",
    "fvalue": "f_statistic",
    "f_pvalue": "f_p_value",
    "llf": "log_likelihood",
    "scale": "sigma, the root of statsmodels' scale",
    "mse_resid": "sigma, the root of statsmodels' mse_resid",
    "get_prediction": "predict_interval(new)",
    "get_influence": "influence()",
    "f_test": "test(text)",
    "t_test": "test(text)",
    "wald_test": "test(text)",
    "emmeans": "means(factor)",
    "get_margeff": "slopes()",
    "t_test_pairwise": "pairwise(factor)",
    "rweights": "robust_weights",
    "outliers_": "set_aside",
    "alpha_": "alpha",
    "feature_names_in_": "terms",
    "fit": "already fitted, so leave out .fit()",
}


def missing_attribute(result: Any, name: str) -> NoReturn:
    if isinstance(own := getattr(type(result), name, None), property):
        own.__get__(result)  # It refused with a reason, which Python has dropped.
    if name.startswith("_"):
        raise AttributeError(name)
    known = [other for other in dir(result) if not other.startswith("_")]
    remedy = (
        f"Here it is {_PEER_NAMES[name]}."
        if name in _PEER_NAMES
        else suggestion(name, known, "See dir(fit).")
    )
    raise UnavailableError(f"This {type(result).__name__} has no {name!r}. {remedy}")
