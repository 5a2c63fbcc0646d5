"""Splines, cut, offsets, comparisons and parts of dates."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline import FitlineError
from fitline.data.batch import Batch, Kind
from fitline.formula import quantiles
from fitline.formula.evaluate import Arithmetic, Evaluator
from fitline.formula.row_expression import RowExpression
from fitline.formula.terms import terms_with_kinds

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

R = json.loads(Path(__file__).with_name("functions.json").read_text())
DATA, NEW = (
    pl.DataFrame(R[name], strict=False).with_columns(pl.col("day").str.to_date()) for name in ("data", "new")
)


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_agrees_with_r_and_is_saved(case, tmp_path):
    fit = fitline.ols(case["formula"], DATA)
    assert fit.coef == pytest.approx(np.array(case["coef"], float), rel=1e-8, nan_ok=True)
    assert fit.se == pytest.approx(np.array(case["se"], float), rel=1e-9, nan_ok=True)
    if not case["formula"].endswith("9)) - 1"):  # With a full set of dummies R² is centred, unlike R's.
        assert fit.r_squared == pytest.approx(case["r_squared"], rel=1e-9)
    fit.save(tmp_path / "model.json")
    found = fitline.load(tmp_path / "model.json").predict_interval(
        DATA[:4] if "cut" in case["formula"] else NEW
    )
    assert found.to_numpy() == pytest.approx(np.array(case["interval"]), rel=1e-9)


@pytest.mark.parametrize(
    "term", ["ns(x, 4)", "bs(x, 6, degree=2)", "bs(x, knots=[3, 3, 6])", "cut(x, [0, 3, 5, 9])"]
)
def test_the_arithmetic_for_a_page_gives_the_same_columns(term):
    design = fitline.ols(f"y ~ {term}", DATA)._model.design
    variable = design.terms.numerics[0]
    evaluator = Evaluator(Batch(0, 41, {"x": np.linspace(-5, 15, 41)}), design.states)
    call = variable.call or variable.node
    with np.errstate(all="ignore"):
        written = np.array([high for high, _ in Arithmetic.basis_columns(evaluator, call)])
    expected = [high for high, _ in evaluator.basis_columns(call)]
    np.testing.assert_allclose(np.where(np.isinf(written), np.nan, written), expected, atol=1e-11)


@given(
    st.lists(
        st.floats(allow_nan=False, allow_infinity=False, width=32) | st.sampled_from([0.0, -0.0, 1.0]),
        min_size=1,
        max_size=300,
    ),
    st.integers(1, 5),
    st.booleans(),
)
def test_quantiles_are_exact_however_few_buckets_and_many_batches(values, batches, repeated):
    x, shares, state = np.array(values), np.linspace(0, 1, 4), {}
    repeats = np.arange(len(x)) % 3 + 1.0 if repeated else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantiles, "_MOST_BUCKETS", 32)
        for _ in range(32):
            parts = np.array_split(np.arange(len(x)), batches)
            first, *rest = (
                quantiles.Buckets.of(x[p], repeats[p] if repeated else None, state) for p in parts
            )
            total = sum(rest, first)
            assert len(total.keys) <= 32
            if "quantiles" in (state := total.narrowed(shares, state)):
                break
    expected = np.quantile(np.repeat(x, repeats.astype(int)) if repeated else x, shares)
    assert state["quantiles"] == pytest.approx(expected, rel=1e-12, abs=1e-12 * np.abs(x).max())


def test_knots_come_from_the_fitted_rows_and_are_the_same_when_streamed(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=60_000)
    data = pl.DataFrame({"x": x, "y": np.where(x > 9, np.nan, np.sin(x) + rng.normal(size=len(x)))})
    data.write_parquet(tmp_path / "rows.parquet", row_group_size=7000)
    sources = (
        data,
        pl.scan_parquet(tmp_path / "rows.parquet"),
        dd.read_parquet(tmp_path / "rows.parquet").repartition(npartitions=7),
    )
    states = [fitline.ols("y ~ ns(x, 5)", rows, where="x > 0.1")._model.design.states for rows in sources]
    assert states[0] == states[1] == states[2]
    expected = np.quantile(x[(x > 0.1) & (x <= 9)], np.linspace(0, 1, 6))
    np.testing.assert_allclose(states[0]["ns(x, 5)"]["knots"], expected, rtol=1e-14)


@pytest.mark.parametrize(
    "term", ["ns(x, 4)", "cut(x, 4)", "bs(x, knots=[4]) + offset(z)", "weekday(day) + offset(z)"]
)
def test_each_fold_and_group_learns_from_its_own_rows(term):
    scored = fitline.cross_validate(f"y ~ {term}", DATA, folds=3)
    folds, errors = scored.row_folds(), np.zeros(len(DATA))
    for fold in range(3):
        test = DATA.filter(folds == fold)
        errors[folds == fold] = test["y"] - fitline.ols(f"y ~ {term}", DATA.filter(folds != fold)).predict(
            test
        )
    assert scored.rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-9)
    alone = fitline.ols(f"y ~ {term}", own := DATA.filter(a="q"))
    assert fitline.ols(f"y ~ {term}", DATA, by="a").predict(own) == pytest.approx(alone.predict(own))


@pytest.mark.parametrize(
    "right",
    [
        "ns(x, knots=[5], boundary=[1, 9]) + center(z)",
        "cut(x, [0, 5, 9]) + offset(z)",
        "month(day) + I(a == 'p')",
    ],
)
def test_updates_are_exact(right):
    updated, whole = (
        fitline.ols(f"y ~ {right}", DATA[:15]).update(DATA[15:]),
        fitline.ols(f"y ~ {right}", DATA),
    )
    assert updated.terms == whole.terms
    assert updated.coef == pytest.approx(whole.coef, rel=1e-9)


@pytest.mark.parametrize("term", ["ns(x, 3)", "bs(x, knots=[5])", "cut(x, 3)"])
def test_an_update_that_would_move_the_knots_is_refused(term):
    with pytest.raises(FitlineError, match="fit all the rows again"):
        fitline.ols(f"y ~ {term}", DATA).update(NEW)


def test_a_model_that_removes_such_terms_is_saved(tmp_path):
    fitline.ols("y ~ x * month(day) - month(day) / x - I(a == 'p')", DATA).save(tmp_path / "model.json")
    assert fitline.load(tmp_path / "model.json").terms == ["Intercept", "x"]


def test_labels():
    fit = fitline.ols('y ~ cut(x, 2) + C(quarter(day), ref="Q3") + factor(a) + offset(z)', DATA)
    assert fit.terms[2:] == [*(f"C(quarter(day))[Q{k}]" for k in (1, 2, 4)), "factor(a)[q]", "factor(a)[r]"]
    assert fit.terms[1].startswith("cut(x, 2)[(") and fit.equation.endswith(" + offset(z)") and not fit.notes


def test_parts_of_dates_agree_with_pandas():
    rng = np.random.default_rng(0)
    hours = rng.integers(-2_500_000, 2_500_000, 20_000).astype("M8[h]")
    times = np.concatenate([hours, hours - np.timedelta64(1, "ms")]).astype("M8[us]")
    batch, known = Batch(0, len(times), {"t": times}), pd.Series(times).dt
    expected = {"weekday": known.day_of_week + 1} | {
        n: getattr(known, n) for n in ("year", "quarter", "month", "hour")
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(RowExpression.with_kinds(f"{name}(t)", {"t": Kind.DATE})(batch), values)


@pytest.mark.parametrize("column", ["pi", "PI"])
def test_a_column_named_pi_is_that_column(column, tmp_path):
    fitline.ols("y ~ pi + I(pi^2)", data := DATA.rename({"x": column})).save(tmp_path / "model.json")
    assert fitline.load(tmp_path / "model.json").predict(data) == pytest.approx(
        fitline.ols("y ~ x + x^2", DATA).fitted
    )


@pytest.mark.parametrize(
    "slip",
    ["(x - 1)^2", "(x + 1)**2", "(x - 40)^2", "(x - z)^2", "(x / z)^2", "(x * z)^2", "(1 - x)", "(x - 1)"],
)
def test_arithmetic_outside_i_is_refused(slip):
    for right in (slip, f"u + {slip}", f"a * {slip}"):
        with pytest.raises(FitlineError, match=r"For arithmetic, write I\("):
            fitline.ols(f"y ~ {right}", DATA)


def test_a_saved_formula_keeps_its_meaning():
    assert not terms_with_kinds("y ~ (x - 1)^2", {}).intercept
    assert fitline.ols("y ~ (x + z + u - z)^2 - w", DATA).terms == ["Intercept", "x", "u", "x:u"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x > 3", r"inside I\(\)"),
        ("(x > 3)", r"write I\(x > 3\)"),
        ("x + (1 | a)", "no random effects"),
        ("I(1 < x < 3)", "join two with &"),
        ("I(a < 'q')", "has no order"),
        ("I(x == 'q')", "cannot be compared"),
        ("I(day > 2020)", r"or use year\(date\)"),
        ("I(day > 2020-01-01)", "in quotes"),
        ("month(x)", "takes a date"),
        ("x:offset(z)", "term of its own"),
        ("x - offset(z)", "term of its own"),
        ("offset(center(z))", "cannot hold center"),
        ("I(pi)", "uses no column"),
        ("ns(x, 1e9)", "from 1 to 200"),
        ("bs(x, 2)", "from 3 to 200"),
        ("ns(x, 5, knots=[4])", "give 2 columns"),
        ("ns(x, knots=[40])", "knot 40 is not inside"),
        ("ns(x, knots=[z])", "list of numbers"),
        ("ns(x > 8, 2)", "Too many of its values are 0"),
        ("cut(x, [2, 5, 9])", r"undefined in row \d+.*Widen them"),
        ("cut(x, 1)", "2 to 1,000 intervals"),
        ("factor(center(x) > 0)", "cannot depend on center"),
    ],
)
def test_faults_are_named(right, message):
    with pytest.raises(FitlineError, match=message):
        fitline.ols(f"y ~ {right}", DATA)


def test_a_report_compares_seasons_and_intervals(tmp_path):
    fit = fitline.ols("y ~ day + quarter(day) + cut(x, [0, 5, 9]) + offset(z)", DATA)
    text = fit.report(tmp_path / "report.md").read_text("utf-8").replace("\\", "")
    for words in (
        "quarter(day) is Q3 rather than Q1",
        "is (5,9] rather than (0,5]",
        "day is one day later",
        "+ offset(z)",
    ):
        assert words in text.replace("*", "")


def test_a_local_clock_is_never_read_in_utc(tmp_path):
    plain = DATA.with_columns(pl.col("day").cast(pl.Datetime))
    zoned = plain.with_columns(pl.col("day").dt.replace_time_zone("Asia/Tokyo"))
    zoned.write_parquet(tmp_path / "rows.parquet")
    fit = fitline.ols("y ~ weekday(day)", plain)
    for data in (zoned, zoned.to_pandas(), tmp_path / "rows.parquet"):
        for formula, where in (("y ~ weekday(day)", None), ("y ~ x", "day >= '2021-01-01'")):
            with pytest.raises(FitlineError, match="time zone Asia/Tokyo"):
                fitline.ols(formula, data, where=where)
        with pytest.raises(FitlineError, match="Drop the zone"):
            fit.predict(data)
        later = fitline.ols("y ~ day", data, where="day >= '2021-01-01 00:00+09:00'")
        assert later.n == (plain["day"].dt.year() >= 2021).sum()
