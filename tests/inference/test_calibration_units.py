"""Calibration through a formula's transformations."""

import numpy as np
import pytest
from scipy.stats import t

import fitline

CONC = np.repeat([1.0, 2, 4, 6, 8, 10], 3)
DATA = {"conc": CONC, "area": 120 * CONC + np.random.default_rng(0).normal(0, 3, 18)}


@pytest.mark.parametrize(
    "term",
    [
        *(f"{name}(conc)" for name in ("center", "scale", "log", "log2", "log10", "log1p", "sqrt")),
        *(
            "scale(log(conc))",
            "I(3 - conc / 2)",
            "I(-2 / (conc + 30))",
            "I((conc - 40)^2)",
            "I((conc - 60)^3)",
        ),
        *("exp(conc / 20)", "I(1.1^conc)"),
    ],
)
def test_x_comes_back_in_its_own_units(term):
    fit = fitline.ols(f"log(area) ~ {term}", DATA)
    row = fit.calibrate(700, 0.5).row(0, named=True)
    at = fit.predict_interval({"conc": [row["estimate"], row["lower"], row["upper"]]}, level=0.5)
    assert [at[0, "fit"], at[1, "upper"], at[2, "lower"]] == pytest.approx([np.log(700)] * 3, rel=1e-10)
    near = fit.predict({"conc": row["estimate"] + np.array([-1e-5, 1e-5])})
    spread = (at[0, "upper"] - at[0, "fit"]) / t.ppf(0.75, 16)
    assert row["std_error"] == pytest.approx(spread * 2e-5 / (near[1] - near[0]), rel=1e-6)
    assert row["y"] == 700


def test_estimates_outside_the_fitted_range_are_flagged():
    found = fitline.ols("area ~ center(conc)", DATA).calibrate([900, 5000, 10, None])
    assert found[0, "estimate"] == pytest.approx(7.5, abs=0.05)
    assert found["extrapolated"].to_list() == [False, True, True, False]
    never = fitline.ols("area ~ sqrt(conc)", DATA).calibrate(-5000).row(0)
    assert np.isnan(never[1:5]).all() and never[5]


@pytest.mark.parametrize(
    "formula",
    [
        "area ~ sin(conc)",
        "area ~ I((conc - 3)^2)",
        "area ~ I(conc + log(conc))",
        "I(area / conc) ~ conc",
        "log(area) ~ conc",
    ],
)
def test_what_cannot_be_inverted_is_refused(formula):
    with pytest.raises(fitline.FitlineError, match=r"column of its own|undefined for y = -1"):
        fitline.ols(formula, DATA).calibrate(-1)
