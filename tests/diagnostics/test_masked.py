"""Outliers that hide each other, overlap with dummies, and prediction intervals under uneven variance."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import fitline

R = json.loads((Path(__file__).parents[1] / "methods" / "robust.json").read_text())


@pytest.mark.parametrize(
    ("name", "rows"), [("stars", [10, 19, 29, 33]), ("hbk", list(range(10))), ("wood", [3, 5, 7, 18])]
)
def test_names_the_published_outliers(name, rows):
    found = fitline.ols(R[name]["formula"], R[name]["data"]).check()["outliers"]
    assert found.verdict == "problem"
    assert list(map(int, re.findall(r"\d+", found.summary.partition("(")[0]))) == rows
    assert any(f"{slope:.4g} in place of" in found.remedy for slope in R[name]["mm"]["coef"][1:])


def test_counts_them_all_beyond_the_sample():
    x, noise = np.random.default_rng(0).normal(size=(2, 30_000))
    y = x + noise
    x[:3000] = 12 + x[:3000] / 10
    assert "and 2,975 more" in fitline.ols(x, y).check()["outliers"].summary


def test_sound_data_seldom_alarms():
    random = np.random.default_rng(0)
    fits = (fitline.ols(random.lognormal(size=(25, 2)), random.normal(size=25)) for _ in range(100))
    assert sum("other rows follow" in fit.check()["outliers"].summary for fit in fits) <= 2


def test_one_outlier_shows_the_robust_fit_too():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    x[0], y[0] = 3, 30
    checks, slope = fitline.ols(x, y).check(), fitline.robust(x, y).coef[1]
    assert all(f"{slope:.4g} in place of" in checks[name].remedy for name in ("outliers", "influence"))


def test_a_treatment_that_overlaps_only_with_units_is_kept():
    unit, period = np.divmod(np.arange(400), 20)
    random = np.random.default_rng(0)
    data = {"unit": unit, "treated": (unit < 10) * (period > 0), "y": random.normal(size=400)}
    data |= {"a": (a := random.normal(size=400)), "b": a + random.normal(size=400) / 5}
    found = fitline.ols("y ~ treated + C(unit)", data).check()["collinearity"]
    assert (found.verdict, found.remedy[:9]) == ("ok", "Keep both")
    remedy = fitline.ols("y ~ treated + a + b + C(unit)", data).check()["collinearity"].remedy
    assert re.search('"- [ab]"', remedy)


def test_prediction_intervals_say_when_the_spread_is_uneven():
    x, noise = np.linspace(1, 10, 300), np.random.default_rng(0).normal(size=300)
    uneven = fitline.ols(x, x + x * noise, se="hc3")
    with pytest.warns(fitline.FitlineWarning, match="too narrow for some"):
        uneven.predict_interval([10])
    uneven.predict_interval([10], kind="mean")
    fitline.ols(x, x + noise, se="hc3").predict_interval([10])
