"""Errors and p-values do not depend on the units, even where a variance would be beyond float64's range."""

import numpy as np
import pytest

import fitline
from fitline.solvers import windows

UNITS = pytest.mark.parametrize("units", [(1e-110, 1e110), (1e80, 1e-80), (1e-90, 1.0)], ids=str)


def rows(x_unit=1.0, y_unit=1.0):
    x, noise = np.random.default_rng(0).normal(size=(2, 240))
    return {"x": x * x_unit, "y": (x / 4 + noise) * y_unit, "g": np.arange(240) // 8, "h": np.arange(240) % 2}


@UNITS
@pytest.mark.parametrize("se", ["classical", "hc3", "cluster:g"])
@pytest.mark.parametrize(("left", "by"), [("y", None), ("y", "h"), ("cbind(y, -y)", None)])
def test_errors_follow_the_units(units, se, left, by):
    plain, scaled = (fitline.ols(f"{left} ~ x", data, se=se, by=by) for data in (rows(), rows(*units)))
    np.testing.assert_allclose(scaled.se[..., 1] * units[0] / units[1], plain.se[..., 1], 1e-11)
    np.testing.assert_allclose(scaled.coefficients()["p_value"], plain.coefficients()["p_value"], 1e-9)


@UNITS
@pytest.mark.parametrize("compiled", [False, True])
def test_rolling_errors_follow_the_units(units, compiled, monkeypatch):
    monkeypatch.setattr(windows, "worth_compiling", lambda *_: compiled)
    plain, scaled = (fitline.rolling("y ~ x", data, window=50).se[49:, 1] for data in (rows(), rows(*units)))
    np.testing.assert_allclose(scaled * units[0] / units[1], plain, 1e-11, equal_nan=False)


@UNITS
@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_clustered_prediction_intervals_follow_the_units(units):
    plain, scaled = (
        fitline.ols("y ~ x", data, se="cluster:g").predict_interval(data).to_numpy()
        for data in (rows(), rows(*units))
    )
    np.testing.assert_allclose(scaled / units[1], plain, 1e-9, equal_nan=False)
