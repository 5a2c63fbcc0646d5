"""lag and diff, against columns built by joining on unit and period."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline.cli import main

ORDER = {"time": "year", "panel": "firm"}


def panel(seed=0, kept=0.85):
    random = np.random.default_rng(seed)
    data = pd.DataFrame({"firm": np.repeat(list("abcd"), 30), "year": np.tile(np.arange(1990, 2020), 4)})
    data = data.assign(
        x=random.uniform(1, 9, 120), y=random.normal(size=120), g=random.choice(["u", "v"], 120)
    )
    data.loc[random.choice(120, 3), "x"] = np.nan
    return data.sample(frac=kept, random_state=seed).reset_index(drop=True)


def before(data, values, periods=1):
    known = dict(zip(zip(data.firm, data.year, strict=True), values, strict=True))
    return pd.Series([known.get((f, t - periods), np.nan) for f, t in zip(data.firm, data.year, strict=True)])


@given(st.integers(0, 1000), st.integers(1, 4))
def test_lags_equal_a_join(seed, periods):
    data = panel(seed)
    built = data.assign(
        dy=data.y - before(data, data.y),
        a=np.log(before(data, data.x, periods)),
        b=data.x**2 - before(data, data.x**2, periods),
        c=before(data, data.g),
    )
    formula = f"diff(y) ~ log(lag(x, {periods})) + diff(x^2, {periods}) + lag(g)"
    fit, expected = fitline.ols(formula, data, **ORDER), fitline.ols("dy ~ a + b + c", built)
    assert fit.coef == pytest.approx(expected.coef, rel=1e-10)
    assert np.allclose(fit.residuals, expected.residuals, equal_nan=True)


def test_a_range_gives_a_term_for_each_lag():
    data = panel()
    fit = fitline.ols("y ~ lag(x, 0:3) + lag(x) - lag(x, 2)", data, **ORDER)
    assert fit.terms == ["Intercept", "lag(x, 0)", "lag(x, 1)", "lag(x, 3)"]
    built = data.assign(a=before(data, data.x), b=before(data, data.x, 3))
    assert fit.coef == pytest.approx(fitline.ols("y ~ x + a + b", built).coef)
    assert fitline.ols("diff(y) ~ .", data, **ORDER).terms == ["Intercept", "x", "g[v]"]


def test_without_time_they_follow_the_rows():
    y = np.random.default_rng(1).normal(size=30)
    fit = fitline.ols("diff(diff(y)) ~ lag(y, 2)", {"y": y})
    assert fit.coef == pytest.approx(np.polyfit(y[:-2], np.diff(y, 2), 1)[::-1])
    dated = {"y": y, "date": np.datetime64("2020-01-01") + np.arange(30)[::-1]}
    with pytest.raises(fitline.FitlineError, match="date goes back in row 1"):
        fitline.ols("y ~ lag(y) + date", dated)


def test_lags_see_the_rows_that_where_leaves_out():
    data = panel(kept=1).fillna(1.0)
    assert fitline.ols("y ~ lag(x)", data, where="year >= 2000", **ORDER).n == 80


def test_each_group_has_its_own_lags():
    data = panel()
    fits = fitline.ols("y ~ lag(x)", data, time="year", by="firm")
    own = fitline.ols("y ~ lag(x)", data[data.firm == "c"], time="year")
    assert fits["c"].coef == pytest.approx(own.coef)
    assert np.allclose(fits.predict(data), fits.fitted, equal_nan=True)


def test_rows_that_are_not_in_memory_give_the_same(tmp_path):
    data, options = panel(), {"se": "hac:2", **ORDER}
    data.to_csv(path := tmp_path / "panel.csv", index=False)
    expected = fitline.ols("y ~ lag(x, 1:2) + lag(g)", data, **options)
    for source in (path, pl.scan_csv(path), (data[at : at + 7] for at in range(0, len(data), 7))):
        assert fitline.ols(expected.formula, source, **options).se == pytest.approx(expected.se, rel=1e-12)


def test_a_saved_model_predicts_from_history_or_from_given_lags(tmp_path):
    data = panel()
    fit = fitline.ols("y ~ lag(x)", data, **ORDER)
    fit.save(tmp_path / "model.json")
    loaded, (intercept, slope) = fitline.load(tmp_path / "model.json"), fit.coef
    # Alone, these rows would seem to step by two years.
    new = {"firm": ["z"] * 3, "year": [2030, 2032, 2034], "x": [1.0, 2.0, 3.0]}
    with pytest.warns(fitline.FitlineWarning, match="earlier rows"):
        assert np.isnan(loaded.predict(new)).all()
    found = loaded.predict(new | {"year": [2031, 2030, 2034]})
    assert np.allclose(found, [intercept + 2 * slope, np.nan, np.nan], equal_nan=True)
    assert loaded.predict({"lag(x)": 2}) == pytest.approx([intercept + 2 * slope])
    with pytest.raises(fitline.FitlineError, match="needs firm, year"):
        loaded.predict({"x": [1, 2]})
    with pytest.raises(fitline.FitlineError, match="needs the old rows"):
        loaded.update(data)
    data.to_csv(tmp_path / "new.csv", index=False)
    result = CliRunner().invoke(main, ["predict", str(tmp_path / "model.json"), str(tmp_path / "new.csv")])
    assert np.allclose(pl.read_csv(result.stdout_bytes)["predicted_y"], fit.fitted, equal_nan=True)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ lag(x, -1)", "whole numbers from 0"),
        ("y ~ lag(x, 1.5)", "whole numbers"),
        ("y ~ lag(x, 3:1)", "whole numbers"),
        ("y ~ diff(x, 0)", "whole numbers from 1"),
        ("y ~ lag(x, 0:9999)", "over 2,000 lags"),
        ("y ~ log(lag(x, 1:2))", "several columns"),
        ("y ~ lag(scale(x))", r"scale\(lag\(x\)\)"),
        ("y ~ lag(y, 0:2)", "both sides"),
        ("y ~ diff(g)", "holds text"),
        ("y ~ lag(log(x - 5))", "infinite in"),
        ("y ~ lag(nothing)", "no column 'nothing'"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.ols(formula, panel(), **ORDER)


FUZZED = panel()
calls = st.recursive(
    st.sampled_from(["x", "y", "g", "year", "firm", "1", "pi", ".", "`lag(x)`", "'u'"]),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(["lag", "diff", "I", "log", "C", "scale", "-"]), inner)
        | st.builds(
            "{}({}, {})".format,
            st.sampled_from(["lag", "diff"]),
            inner,
            st.sampled_from(["0", "2", "0:2", "1:1", "x", "99"]),
        )
        | st.builds("{} {} {}".format, inner, st.sampled_from([*"+-*:^/", "=="]), inner)
    ),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@settings(max_examples=200)
@given(st.just("y") | calls, calls)
def test_any_formula_with_lags_fits_or_is_refused(left, right):
    try:
        fit = fitline.ols(f"{left} ~ {right}", FUZZED, **ORDER)
    except fitline.FitlineError:
        return
    used = ~np.isnan(fit.fitted)
    assert np.allclose(fit.predict(FUZZED)[used], fit.fitted[used])


@pytest.mark.parametrize("order", [["firm", "year"], ["year", "firm"], ["y"]])
@pytest.mark.parametrize("stamp", [int, str, lambda year: pd.Timestamp(year, 1, 1), lambda year: year / 4])
def test_a_factor_that_shares_its_times_is_a_panel(order, stamp, tmp_path):
    data = panel().query("firm < 'c'").sort_values(order)
    data["wave"] = data.pop("year").map(stamp)
    data.to_csv(tmp_path / "panel.csv", index=False)
    for source in (data, tmp_path / "panel.csv"):
        with pytest.raises(fitline.FitlineError, match=r"grouped by firm, and.*panel="):
            fitline.ols("y ~ lag(x) + g + C(firm)", source)


def test_the_factors_of_one_series_are_no_units():
    random, t = np.random.default_rng(0), np.arange(120)
    data = {"t": t, "year": t // 12, "month": t % 12, "promo": random.choice(["no", "yes"], 120)}
    data |= {"era": np.where(t < 50, "before", "after"), "y": random.normal(size=120).round(1)}
    assert fitline.ols("y ~ lag(y) + C(month) + C(year) + promo + era", data).n == 119


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ lag(x) | firm", {}), ("diff(y) ~ x", {"se": "cluster:firm"}), ("y ~ lag(x) + C(firm)", {})],
)
def test_lags_do_not_run_from_one_unit_into_the_next_unasked(formula, options):
    data = panel(kept=1).dropna()
    with pytest.raises(fitline.FitlineError, match=r"grouped by firm.*panel="):
        fitline.ols(formula, data, **options)
    assert fitline.ols(formula, data, panel="firm", **options).n == len(data) - 4
    assert fitline.ols(formula, data, time=True, **options).n == len(data) - 1
    assert fitline.ols("y ~ lag(x)", data, by="firm").statistics()["n"].sum() == len(data) - 4
