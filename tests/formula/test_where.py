"""`where=`, and weights as arithmetic."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline
from fitline import FitlineError, FitlineWarning
from fitline.cli import main

RNG = np.random.default_rng(3)
DATA = pl.DataFrame(
    {
        "x": RNG.uniform(1, 9, 200),
        "z": pl.Series(np.where(RNG.random(200) < 0.1, np.nan, RNG.normal(size=200)), nan_to_null=True),
        "g": RNG.choice(["East", "West", "North"], 200),
        "h": RNG.choice(["East", "West"], 200),
        "k": RNG.integers(1990, 1995, 200),
        "flag": RNG.random(200) < 0.5,
        "day": [date(2020, 1, 1) + timedelta(3 * k) for k in range(200)],
    }
).with_columns(y=2 * pl.col("x") + RNG.normal(size=200))
c = pl.col
WHERE, KEPT = 'k >= 1991 & g != "West"', DATA.filter((c("k") >= 1991) & (c("g") != "West"))


@pytest.mark.parametrize(
    ("where", "mask"),
    [
        ("x > 5 | z > 0", (c("x") > 5) | (c("z") > 0)),
        ("!(z > 0 & x > 3)", ~((c("z") > 0) & (c("x") > 3))),
        ("g in ['East', 'North'] && !flag", (c("g") != "West") & ~c("flag")),
        ("flag == TRUE | k %in% c(1990, 1994)", c("flag") | c("k").is_in([1990, 1994])),
        ("g == h", c("g") == c("h")),
        ("'2020-07-02' <= day", c("day") >= date(2020, 7, 2)),
        ("weekday(day) != 'Sun' & month(day) < 7", (c("day").dt.weekday() != 7) & (c("day").dt.month() < 7)),
        ("x > 3 & log(x - 3) < 1", (c("x") > 3) & (c("x") < 3 + np.e)),
    ],
)
def test_a_condition_keeps_the_rows_that_a_filter_keeps(where, mask):
    fit, truth = fitline.ols("y ~ x + C(k)", DATA, where=where), DATA.select(mask).to_series()
    filtered = fitline.ols("y ~ x + C(k)", DATA.filter(mask))
    assert fit.terms == filtered.terms and fit.coef == pytest.approx(filtered.coef, rel=1e-10)
    assert fit.n_dropped == truth.null_count()
    assert np.array_equal(~np.isnan(fit.residuals), truth.fill_null(False))


@pytest.mark.parametrize(
    ("function", "options"),
    [
        ("ols", {"se": "cluster:k"}),
        ("ols", {"se": "hc3", "frequency_weights": "k - 1989"}),
        ("ols", {"test_size": 0.3}),
        ("ols", {"test_size": 0.3, "shuffle": False}),
        ("lasso", {"alpha": 0.1}),
        ("best_subset", {"criterion": "bic"}),
        ("quantile", {}),
    ],
)
def test_every_method_sees_only_those_rows(function, options):
    fit = getattr(fitline, function)
    ours, theirs = (
        fit("y ~ ns(x, 2) + g", DATA, where=WHERE, **options),
        fit("y ~ ns(x, 2) + g", KEPT, **options),
    )
    assert ours.terms == theirs.terms and ours.coef == pytest.approx(theirs.coef, rel=1e-9)
    assert not hasattr(ours, "se") or ours.se == pytest.approx(theirs.se, rel=1e-7)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ center(x)"])
@pytest.mark.parametrize("by", ["g", "k"])
def test_a_group_that_is_ruled_out_is_no_group(formula, by):
    ours = fitline.ols(formula, DATA, by=by, where=WHERE, weights="1 / x")
    theirs = fitline.ols(formula, KEPT.with_columns(w=1 / c("x")), by=by, weights="w")
    assert ours.groups == theirs.groups and not ours.failed
    np.testing.assert_allclose(
        *(fits.statistics()["n", "n_dropped", "sigma"] for fits in (ours, theirs)), rtol=1e-9
    )
    np.testing.assert_allclose(
        *(fits.residuals[~np.isnan(fits.residuals)] for fits in (ours, theirs)), atol=1e-9
    )


def test_a_saved_model_chooses_and_weighs_new_rows_alike(tmp_path):
    fitline.ols("y ~ x", DATA[:80], where=WHERE, weights="1 / x^2").save(tmp_path / "model.json")
    fit = fitline.load(tmp_path / "model.json").update(DATA[80:])
    by_hand = fitline.ols("y ~ x", KEPT, weights=KEPT["x"].to_numpy() ** -2)
    assert fit.coef == pytest.approx(by_hand.coef, rel=1e-10) and WHERE in str(fit)
    expected = by_hand.predict_interval({"x": [2, 8]}, weights=[1 / 4, 1 / 64]).to_numpy()
    assert fit.predict_interval({"x": [2, 8]}).to_numpy() == pytest.approx(expected)


def test_a_column_wins_over_arithmetic():
    data = DATA.with_columns(**{"1/x": c("k") - 1989})
    assert np.array_equal(*(fitline.ols("y ~ x", data, weights=w).coef for w in ("1/x", "k - 1989")))


def test_arrays_and_commands(tmp_path):
    assert fitline.ols(DATA.select("x", "k"), DATA["y"], where="k > 1991").n == (DATA["k"] > 1991).sum()
    DATA.write_csv(path := str(tmp_path / "rows.csv"))
    found = CliRunner().invoke(
        main, ["fit", path, "--y", "y", "--where", WHERE, "--weights", "1/x", "--json"]
    )
    assert json.loads(found.stdout)["formula"] == "y ~ x + z + g + h + k + flag + day"
    assert json.loads(found.stdout)["n"] == KEPT["z"].count()
    assert fitline.describe(path, where=WHERE)["x"].mean == pytest.approx(KEPT["x"].mean())


def test_a_misspelt_level_is_pointed_out():
    with pytest.warns(FitlineWarning, match="Did you mean 'West'"):
        assert "no row has it" in str(fitline.ols("y ~ x", DATA, where="g != 'west'"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "k = 1990"}, "write =="),
        ({"where": "k > 1990 and x > 2"}, "Write & for and"),
        ({"where": "g == West"}, "no column 'West'"),
        ({"where": "x"}, "neither true nor false"),
        ({"where": "log(z) > 0"}, "Rule out such rows first"),
        ({"where": "x > 99"}, "Check the condition"),
        ({"where": "x > 99", "by": "g"}, "Check the condition"),
        ({"where": "center(x) > 0"}, "learns from the fitted rows"),
        ({"where": DATA["flag"]}, "a condition as text"),
        ({"where": "__import__('os')"}, "no function"),
        ({"weights": "1 / (k - 1990)"}, r"infinite or undefined in row \d+.*where="),
        ({"weights": "x - 5"}, "negative in row"),
        ({"weights": "1 / xx"}, "Did you mean 'x'"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(FitlineError, match=message):
        fitline.ols("y ~ x", DATA, **options)
