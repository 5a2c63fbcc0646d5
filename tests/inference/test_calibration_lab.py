"""Calibration as a laboratory does it: weights, curves, recoveries and limits."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy.optimize import brentq
from scipy.stats import t

import fitline
from fitline import FitlineError
from fitline.cli import main

# The example of DIN 32645. The figures are those of the tests of R's chemCal.
DIN = {"x": np.arange(1, 11) * 0.05, "y": [3060, 3522, 3707, 4280, 5058, 5510, 5703, 6205, 7156, 7178]}
X = np.repeat([1.0, 2, 5, 10, 50, 100, 500, 1000], 3)
NOISE = 1 + np.random.default_rng(1).normal(0, 0.05, len(X))
LINE = pl.DataFrame({"x": X, "y": (0.5 + 20 * X) * NOISE})
BENT = pl.DataFrame({"x": X, "y": (0.5 + 20 * X - 0.006 * X**2) * NOISE})


def test_the_limits_of_din_32645():
    fit = fitline.ols("y ~ x", DIN)
    limits = fit.detection_limit(0.01)
    assert (limits.decision, limits.critical_reading) == pytest.approx((0.0698127, 3155.393), rel=1e-6)
    assert float(limits) == pytest.approx(2 * limits.decision) == pytest.approx(0.14, abs=5e-4)
    assert limits.quantification == pytest.approx(0.212, abs=1e-4)
    assert fit.detection_limit(0.01, 0.5).detection == pytest.approx(limits.decision)
    # chemCal stops its search at a thousandth of the lowest standard.
    assert fit.detection_limit(method="band").detection == pytest.approx(0.08655484, abs=5e-5)
    assert fit.calibrate(3500)["std_error"][0] * t.ppf(0.995, 8) == pytest.approx(0.07434, abs=5e-6)
    assert all(words in str(limits) for words in ("DIN 32645", "1% of the time", "±33.3%"))


def test_limits_do_not_depend_on_the_direction_or_units_of_the_signal():
    rising = fitline.ols("y ~ x + x^2", DIN).detection_limit(replicates=2)
    falling = fitline.ols("I(5 - y / 1e9) ~ poly(x, 2)", DIN).detection_limit(replicates=2)
    for name in ("decision", "detection", "quantification"):
        assert getattr(falling, name) == pytest.approx(getattr(rising, name), rel=1e-6)


def test_a_weighted_blank_scatters_as_the_lowest_standard():
    fit = fitline.ols("y ~ x", LINE, weights="1 / x^2")
    limits, spread = fit.detection_limit(), np.hypot(fit.se[0], fit.sigma)
    assert limits.decision == pytest.approx(t.ppf(0.95, 22) * spread / fit.coef[1])
    assert "lowest standard" in limits.notes[0]


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("y ~ x", LINE, {"weights": "1 / x^2"}),
        ("y ~ x", LINE, {"weights": "1 / x"}),
        ("y ~ x", LINE, {"weights": "1 / y^2"}),
        ("y ~ x - 1", LINE, {"weights": "1 / x^2", "se": "hc3"}),
        ("y ~ x + x^2", BENT, {"weights": "1 / x^2"}),
        ("y ~ poly(x, 2)", BENT, {}),
        ("I(-y) ~ x + x^2", BENT, {"weights": "x^-2"}),
        ("log(y) ~ ns(log(x), 3)", BENT, {}),
        ("y ~ x + offset(x / 2)", LINE, {}),
    ],
)
def test_the_interval_holds_every_x_that_could_have_given_y(formula, data, options):
    fit = fitline.ols(formula, data, **options)
    for row in fit.calibrate([30, 900, 9000], 0.9).iter_rows(named=True):
        y = np.log(row["y"]) if "log" in formula else -row["y"] if "-y" in formula else row["y"]
        at = fit.predict_interval({"x": [row["estimate"], row["lower"], row["upper"]]}, level=0.9)
        sides = ("lower", "upper") if "-y" in formula else ("upper", "lower")
        assert [at[0, "fit"], at[1, sides[0]], at[2, sides[1]]] == pytest.approx([y] * 3, rel=1e-9)
        near = fit.predict({"x": row["estimate"] + np.array([-1e-4, 1e-4])})
        spread = (at[0, "upper"] - at[0, "fit"]) / t.ppf(0.95, fit.df_residual)
        assert row["std_error"] == pytest.approx(spread * 2e-4 / abs(near[1] - near[0]), rel=1e-5)


def test_a_weighted_interval_by_hand():
    weights, design = X**-2, np.column_stack([np.ones(len(X)), X])
    unit = np.linalg.inv(design.T * weights @ design)
    coef = unit @ (design.T * weights @ LINE["y"].to_numpy())
    variance = weights @ (LINE["y"].to_numpy() - design @ coef) ** 2 / 22

    def excess(x):
        row = np.array([1, x])
        return (row @ coef - 6000) ** 2 - t.ppf(0.975, 22) ** 2 * variance * (row @ unit @ row + x**2 / 4)

    found = fitline.ols("y ~ x", LINE, weights="1 / x^2").calibrate(6000, replicates=4).row(0, named=True)
    ends = brentq(excess, 1, found["estimate"]), brentq(excess, found["estimate"], 1e4)
    assert (found["lower"], found["upper"]) == pytest.approx(ends, rel=1e-9)


def test_readings_that_a_curve_cannot_give():
    fit = fitline.ols("y ~ x + x^2", BENT, weights="1 / x^2")
    top = fit.coef[0] - fit.coef[1] ** 2 / (4 * fit.coef[2])
    found = fit.calibrate([1.001 * top, None, 0.999 * top, -5, 0.5])
    assert np.isnan(found["estimate"].to_numpy()[:2]).all()
    assert found["extrapolated"].to_list() == [True, False, True, True, True]
    assert found[2, "upper"] == np.inf and found[3, "lower"] < found[3, "estimate"] < found[3, "upper"] < 0
    assert fitline.ols("y ~ x + x^2", BENT).calibrate([]).height == 0
    with pytest.raises(FitlineError, match="turns or levels off near x = 5"):
        fitline.ols(
            "y ~ x + x^2", {"x": range(11), "y": [-((x - 5.1) ** 2) + x % 2 for x in range(11)]}
        ).calibrate(0)


def test_recovery_reads_each_standard_back():
    data = pl.concat([pl.DataFrame({"x": [0.0, 3.0], "y": [0.4, None]}), BENT])
    fit = fitline.ols("y ~ x + x^2", data)
    found, (a, b, c) = fit.recovery(), fit.coef
    y = data["y"].drop_nulls().to_numpy()
    by_hand = (-b + np.sqrt(b**2 - 4 * c * (a - y))) / (2 * c)
    np.testing.assert_allclose(found["estimate"], by_hand, rtol=1e-8)
    np.testing.assert_allclose(found["recovery"], [np.nan, *(100 * by_hand[1:] / X)], rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ log(x)", {}, "does not reach"),
        ("y ~ x", {"alpha": 5}, "write 0.01"),
        ("y ~ x", {"k": "3"}, "k must be"),
        ("y ~ cut(x, 2)", {}, "one numeric predictor"),
    ],
)
def test_limits_that_cannot_be_had(formula, options, message):
    with pytest.raises(FitlineError, match=message):
        fitline.ols(formula, LINE).detection_limit(**options)


def test_the_command_reads_each_analyte_off_its_own_curve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    both = pl.concat([LINE.with_columns(ion=pl.lit("Na")), BENT.with_columns(ion=pl.lit("K"))])
    both.write_csv("standards.csv")
    (tmp_path / "samples.csv").write_text("id,ion,y,x\n007,K,900,\n008,Na,,\n009,Na,900,50\n010,Na,90000,\n")

    def run(*args):
        result = CliRunner().invoke(main, args)
        assert result.exit_code == 0, result.output
        return result

    run("fit", "standards.csv", "y ~ x + x^2", "--weights", "1 / x^2", "--by", "ion", "--save", "m.json")
    assert "1 of 4 readings fell outside" in run("calibrate", "m.json", "samples.csv", "-o", "out.csv").stderr
    found = pl.read_csv("out.csv", schema_overrides={"id": pl.String})
    fits = fitline.ols("y ~ x + x^2", both, weights="1 / x^2", by="ion")
    assert found["id"].to_list() == ["007", "008", "009", "010"]
    for row, ion in ((0, "K"), (2, "Na")):
        expected = fits[ion].calibrate(900)["estimate", "lower", "upper"].row(0)
        assert found["estimated_x", "lower", "upper"].row(row) == pytest.approx(expected)
    assert found["recovery"].to_list() == [None, None, pytest.approx(2 * found[2, "estimated_x"]), None]
    limits = json.loads(run("calibrate", "m.json", "--alpha", "0.01", "--json").stdout)["groups"]
    assert limits[0]["detection"] == pytest.approx(fits["K"].detection_limit(0.01).detection)
    assert (
        "only matters without DATA"
        in CliRunner().invoke(main, ["calibrate", "m.json", "x", "--k", "2"]).output
    )
