"""Cross-validation, against refitting each fold."""

import datetime
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

import fitline
from fitline import FitlineError


def table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(1, 5, rows), rng.normal(size=rows), rng.permutation(np.arange(rows) % 3)
    y = 2 + x * x - z + g + rng.normal(size=rows)
    extras = {"w": rng.integers(1, 4, rows), "site": rng.integers(0, 14, rows)}
    return pl.DataFrame({"x": x, "z": z, "g": np.array(list("abc"))[g], "y": y, **extras})


def refitted(formula, data, folds, weights=None, trains=np.not_equal, first=0):
    """Each fold's mean squared error and weight, from a fit that never saw its rows."""
    errors, sizes = [], []
    for fold in np.unique(folds[folds >= first]):
        test = data.filter(folds == fold)
        fit = fitline.ols(formula, data.filter(trains(folds, fold) & (folds >= 0)), weights=weights)
        own = np.ones(len(test)) if weights is None else test[weights].to_numpy()
        errors.append(np.average((test["y"].to_numpy() - fit.predict(test)) ** 2, weights=own))
        sizes.append(own.sum())
    return np.array(errors), np.array(sizes)


FORMULAS = [
    "y ~ x + z",
    "y ~ x * g + log(x)",
    "y ~ x + z - 1",
    "y ~ 1",
    "y ~ poly(x, 2) + scale(z)",
    "y ~ center(x):z",
    "y ~ I(center(x)^2)",
    "y ~ center(x) - 1",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("weights", [None, "w"])
def test_k_fold_equals_refitting_each_fold(formula, weights):
    data = table()
    result = fitline.cross_validate(formula, data, folds=5, weights=weights)
    errors, sizes = refitted(formula, data, result.row_folds(), weights)
    mse = np.average(errors, weights=sizes)
    np.testing.assert_allclose(result.fold_mse, errors, rtol=1e-10)
    assert result.mse == pytest.approx(mse, rel=1e-10)
    assert result.std_error == pytest.approx(np.sqrt(np.average((errors - mse) ** 2, weights=sizes) / 4))
    np.testing.assert_allclose(
        result.predict(data), fitline.ols(formula, data, weights=weights).predict(data)
    )


@pytest.mark.parametrize("formula", ["y ~ x * g", "y ~ center(x):z"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_leave_one_out_equals_refitting_each_row(formula, weights):
    data = table(24)
    result = fitline.cross_validate(formula, data, folds="loo", weights=weights)
    errors, sizes = refitted(formula, data, np.arange(24), weights)
    mse = np.average(errors, weights=sizes)
    assert result.mse == pytest.approx(mse, rel=1e-10)
    assert result.std_error == pytest.approx(np.sqrt(np.average((errors - mse) ** 2, weights=sizes) / 23))


def test_leave_one_out_with_frequencies_leaves_out_one_observation():
    data = table(20)
    repeated = data[np.repeat(np.arange(20), data["w"])]
    counted = fitline.cross_validate("y ~ x", data, folds="loo", frequency_weights="w")
    plain = fitline.cross_validate("y ~ x", repeated, folds="loo")
    assert (counted.mse, counted.std_error) == pytest.approx((plain.mse, plain.std_error))


def test_leave_one_out_refits_a_row_of_extreme_leverage():
    data = table(15).with_columns(x=pl.when(pl.int_range(15) == 3).then(1e7).otherwise("x"))
    expected = refitted("y ~ x", data, np.arange(15))[0].mean()
    assert fitline.cross_validate("y ~ x", data, folds="loo").mse == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("layout", ["C", "F", "float32", "weighted", "gaps"])
def test_large_arrays_equal_refitting(layout):
    rng = np.random.default_rng(1)
    x = np.asarray(
        rng.normal(size=(150_001, 3)) + 50,
        "f4" if layout == "float32" else "f8",
        "F" if layout == "F" else "C",
    )
    y, weights = x @ [1, 2, 3] + rng.normal(size=len(x)), rng.random(len(x)) if layout == "weighted" else None
    if layout == "gaps":
        x[77_777, 1] = np.nan
    for _ in range(30):  # The later calls run compiled.
        result = fitline.cross_validate(x, y, folds=4, weights=weights)
    data = pl.DataFrame(x.astype(float), list("abc"), orient="row").with_columns(
        y=y, w=1.0 if weights is None else weights
    )
    errors, sizes = refitted("y ~ a + b + c", data, result.row_folds(), "w")
    np.testing.assert_allclose(result.fold_mse, errors, rtol=1e-10)
    np.testing.assert_allclose(result.validation.weights, sizes)
    assert result.n == len(x) - (layout == "gaps")


def test_folds_do_not_follow_a_cycle_in_the_rows():
    rows = np.arange(200_000)
    folds = fitline.cross_validate(rows % 10, np.sin(rows)).row_folds()
    counts = np.bincount(10 * folds + rows % 10)
    assert abs(counts / 2000 - 1).max() < 0.15


def test_an_almost_perfect_ill_conditioned_fit_keeps_its_digits(twelve):
    data = twelve.with_columns(t=pl.col("x") + 2009, y=1e6 * pl.col("x") + pl.col("z") / 1000)
    result = fitline.cross_validate("y ~ t + t^2", data, folds="g")
    # Whatever the model spans can be taken from the response without changing any held-out error.
    rest = [float(Fraction(y) - 10**6 * x) for x, y in data.select("x", "y").rows()]
    errors, _ = refitted("y ~ x + x^2", data.with_columns(y=pl.Series(rest)), result.row_folds())
    np.testing.assert_allclose(result.fold_mse, errors, rtol=1e-8)


def test_a_wide_factor_equals_refitting():
    data = table(1400).with_columns(store=(pl.int_range(1400) // 20).cast(pl.String))
    result = fitline.cross_validate("y ~ x + store", data)
    np.testing.assert_allclose(
        result.fold_mse, refitted("y ~ x + store", data, result.row_folds())[0], rtol=1e-9
    )


def test_whole_levels_of_a_wide_factor_are_held_out_as_the_average_level():
    data = table(1500).with_columns(store=pl.int_range(1500) // 5)
    result = fitline.cross_validate("y ~ x + C(store)", data, groups="store", folds=3)
    for fold, error in enumerate(result.fold_mse):
        train, test = data.filter(result.row_folds() != fold), data.filter(result.row_folds() == fold)
        slope = fitline.ols("y ~ x + C(store)", train).coef[1]
        expected = train["y"].mean() + slope * (test["x"] - train["x"].mean())
        assert error == pytest.approx(((test["y"] - expected) ** 2).mean())


@given(st.integers(12, 200), st.integers(2, 12), st.integers(0, 99))
def test_random_folds_are_even(rows, folds, seed):
    sizes = np.bincount(fitline.cross_validate("y ~ x", table(rows), folds=folds, seed=seed).row_folds())
    assert len(sizes) == folds and np.ptp(sizes) <= 1


def test_the_seed_fixes_the_folds():
    first, again, other = (fitline.cross_validate("y ~ x", table(), seed=seed).mse for seed in (1, 1, 2))
    assert first == again != other


def test_groups_stay_whole():
    data = table(120)
    result = fitline.cross_validate("y ~ .", data, groups="site", folds=4)
    folds = result.row_folds()
    assert "site" not in result.terms
    assert data.with_columns(fold=folds).group_by("site").agg(pl.n_unique("fold"))["fold"].max() == 1
    np.testing.assert_allclose(result.fold_mse, refitted("y ~ x + z + g + w", data, folds)[0])
    x = data.select("x", "z").to_numpy()
    by_vector = fitline.cross_validate(x, data["y"].to_numpy(), groups=data["site"].to_numpy(), folds=4)
    assert (by_vector.row_folds() == folds).all()
    assert len(fitline.cross_validate("y ~ x", data, groups="site", folds="loo").fold_mse) == 14


def test_time_order_matches_scikit_learn_and_never_trains_on_the_future():
    data = table(63)
    result = fitline.cross_validate("y ~ x", data, time=True, folds=5)
    folds = result.row_folds()
    for fold, (_, test) in enumerate(TimeSeriesSplit(5).split(folds), 1):
        assert np.flatnonzero(folds == fold).tolist() == test.tolist()
    np.testing.assert_allclose(result.fold_mse, refitted("y ~ x", data, folds, None, np.less, 1)[0])
    days = pl.Series([datetime.date(2020, 1, 1) + datetime.timedelta(day) for day in range(63)])
    shuffled = data.with_columns(day=days).sample(fraction=1, shuffle=True, seed=1)
    assert fitline.cross_validate("y ~ x", shuffled, time="day", folds=5).mse == pytest.approx(result.mse)


@pytest.mark.parametrize("folds", [5, "loo"])
def test_a_level_in_one_fold_is_predicted_as_the_average_and_reported(folds):
    def result(level):
        data = table(30).with_columns(g=pl.when(pl.int_range(30) == 4).then(pl.lit(level)).otherwise("g"))
        return fitline.cross_validate("y ~ x + g", data, folds=folds)

    as_baseline, as_last = result("A"), result("zz")
    assert as_baseline.mse == pytest.approx(as_last.mse, rel=1e-9)
    assert "g = zz" in " ".join(as_last.notes) and "g = A" in str(as_baseline)


def test_missing_rows_are_dropped_and_in_no_fold():
    data = table().with_columns(x=pl.when(pl.int_range(60) % 7 > 0).then("x"))
    result = fitline.cross_validate("y ~ x", data)
    assert (result.n, result.n_dropped) == (51, 9)
    np.testing.assert_allclose(result.fold_mse, refitted("y ~ x", data, result.row_folds())[0])


def test_files_and_frames_give_the_same_folds(tmp_path):
    data = table(200)
    data[:90].write_csv(tmp_path / "a.csv")
    data[90:].write_csv(tmp_path / "b.csv")
    sources = [data, data.to_pandas(), data.lazy(), str(tmp_path / "*.csv")]
    errors = [fitline.cross_validate("y ~ x * g", source).mse for source in sources]
    np.testing.assert_allclose(errors, errors[0], rtol=1e-12)


def test_fold_labels_are_matched_by_index():
    data = table().to_pandas()
    labels = pd.Series(np.arange(60) // 20)
    assert (fitline.cross_validate("y ~ x", data, folds=labels[::-1]).row_folds() == labels).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "from 2 to"),
        ({"folds": 2.5}, "whole number"),
        ({"folds": 500}, "more than the 60 rows"),
        ({"folds": "LOO"}, "LOO"),
        ({"fold": 3}, "fold"),
        ({"seed": -1}, "seed"),
        ({"groups": "site", "time": True}, "only one"),
        ({"time": "g"}, "is text"),
        ({"time": "w", "folds": 10}, "different times"),
        ({"groups": [1] * 60}, "at least two"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((FitlineError, TypeError), match=message):
        fitline.cross_validate("y ~ x", table(), **options)


def test_a_short_panel_has_a_fold_for_each_year_but_the_first():
    data = pl.DataFrame(table()).with_columns(year=np.arange(60) % 6)
    assert np.array_equal(
        fitline.cross_validate("y ~ x", data, time="year").row_folds(),
        fitline.cross_validate("y ~ x", data, time="year", folds=5).row_folds(),
    )
    assert fitline.lasso("y ~ x + w", data, time="year").n == 60


def test_no_spare_rows_is_an_error():
    with pytest.raises(FitlineError, match="none can be held out"):
        fitline.cross_validate("y ~ x", table(2))
