import pickle
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_models import agree, diabetes

import fitline
from fitline import FitlineError
from fitline.covariance import meat
from fitline.estimation.rows import FittedRows


def test_zero_weights_are_not_observations(twelve):
    fit = fitline.ols("y ~ x", twelve, weights=[1] * 6 + [0] * 6)
    assert fit.df_residual == 4
    agree([fit.se[1], fit.p_values[1]], [0.832993128, 0.0168962726], 8)


def test_a_negative_weight_names_its_row(twelve):
    with pytest.raises(FitlineError, match="negative in row 2"):
        fitline.ols("y ~ x", twelve, weights=[1, 1, -1] + [1] * 9)


def test_weighted_influence_and_interval(twelve):
    fit = fitline.ols("y ~ x", twelve, weights="w")
    last = fit.influence().row(-1, named=True)
    agree([fit.coef[1], last["leverage"], last["cooks_distance"]], [2.87427697, 0.655324940, 0.899005872], 8)
    agree(fit.predict_interval(twelve[-1]).row(0)[1:], [37.8146935, 46.4629520], 8)
    with pytest.raises(FitlineError, match="needs each new row's weight"):
        fit.predict_interval({"x": 12})


def test_clusters_use_t_on_one_less_than_their_number(twelve):
    agree(fitline.ols("y ~ z", twelve, se="cr1:g").p_values[1], 0.0522942251, 8)


@pytest.mark.parametrize("column", ["x", "g"])
def test_a_missing_value_or_cluster_drops_the_row(twelve, column):
    gapped = twelve.with_columns(pl.when(pl.col("x") != 5).then(pl.col(column)))
    fit = fitline.ols("y ~ x", gapped, se="cr1:g")
    assert (fit.n, fit.n_dropped) == (11, 1)
    agree(fit.se, [0.607073143, 0.083282077], 8)


def test_hc3_with_a_row_of_leverage_one(twelve):
    fit = fitline.ols("y ~ x + last", twelve.with_columns(last=(pl.col("x") == 12) * 1), se="hc3")
    agree(fit.se, [1.83173822, 0.281558921, None], 8)
    assert "leverage 1" in fit.notes[0]
    assert np.isnan(fit.f_statistic)
    agree(fit.test("x").statistic, fit.t_values[1] ** 2)
    assert np.isnan(fit.test("last").p_value)
    bounds = fit.predict_interval({"x": 3, "last": [0, 1]}, kind="mean")["upper"]
    assert bounds.is_nan().to_list() == [False, True]


def test_a_lone_level_of_a_wide_factor_spoils_only_itself():
    table = (
        diabetes()
        .drop_nulls()
        .with_columns(site=pl.when(pl.int_range(pl.len()) > 0).then("site").otherwise(pl.lit("z")))
    )
    fit, without = (fitline.ols("y ~ bmi + site", rows, se="hc3") for rows in (table, table[1:]))
    assert fit._model.estimate.solution.eliminated
    agree(fit.se, [*without.se, None])


def test_too_many_levels_to_keep_their_whole_covariance(monkeypatch):
    whole = fitline.ols("y ~ bmi + site", diabetes(), se="cr1:firm")
    monkeypatch.setattr(meat, "MAX_JOINT", 50)
    lean = fitline.ols("y ~ bmi + site", diabetes(), se="cr1:firm")
    agree(lean.se, whole.se, 12)
    agree(lean.test("Intercept + bmi = 3").statistic, whole.test("Intercept + bmi = 3").statistic, 12)
    with pytest.raises(FitlineError, match="levels of a factor"):
        lean.test("site[s01] = site[s02]")


def test_errors_that_clustering_leaves_at_zero_are_undefined(twelve):
    fit = fitline.ols("y ~ g", twelve, se="cluster:g")
    assert np.isnan([*fit.se, *fit.p_values, fit.f_statistic]).all()
    assert "4 errors are undefined" in fit.notes[0]


def test_a_cluster_may_also_be_a_predictor():
    table = diabetes().with_columns(again="period")
    agree(*(fitline.ols("y ~ period", table, se=f"cluster:{name}").se for name in ("period", "again")), 13)


@pytest.mark.parametrize(
    ("se", "message"),
    [
        ("hc4", "Choose from"),
        ("hac", "number of lags"),
        ("hac:-1", "number of lags"),
        ("hac:12", "fewer lags"),
        ("cluster", "one column or two"),
        ("cluster:g,g", "one column or two"),
        ("cluster:g,h,w", "one column or two"),
        ("cluster:gg", "Did you mean 'g'"),
        ("cluster:one", "only one cluster"),
    ],
)
def test_bad_requests(twelve, se, message):
    with pytest.raises(FitlineError, match=message):
        fitline.ols("y ~ x", twelve.with_columns(one=1), se=se)


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([0, 1, 1, 2, 3, 40]), min_size=12, max_size=12),
    st.sampled_from(["hc1", "hc3", "cluster:g", "cr1:g", "cr3:g", "cluster:g,z", "hac:0", "hac:2", "hac:7"]),
    st.integers(2, 13),
)
def test_frequency_weights_equal_repeated_rows_however_they_are_batched(counts, se, batch_rows):
    counts = np.add(counts, [1] * 5 + [0] * 4 + [1] * 3)
    table = diabetes().head(12).select("y", x="bp", z="sex", g="band", f=counts)
    repeated = fitline.ols("y ~ x", table[np.repeat(np.arange(12), counts)], se=se)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FittedRows, "_batch_rows", batch_rows)
        counted = fitline.ols("y ~ x", table, frequency_weights="f", se=se)
        tests = counted.tests(lags=3)
    agree(counted.se, repeated.se)
    agree(counted.press, repeated.press)
    for ours, theirs in zip(tests, repeated.tests(lags=3), strict=True):
        assert (ours.statistic, ours.p_value) == pytest.approx(
            (theirs.statistic, theirs.p_value), rel=1e-8, abs=1e-13, nan_ok=True
        )


def exact_errors(x, y, degree, se, groups):
    """Sandwich errors of a raw polynomial, in rational arithmetic."""
    design = np.array([[Fraction(value) ** power for power in range(degree + 1)] for value in x])
    work = np.hstack([design.T @ design, design.T])
    for k in range(degree + 1):
        work[k] /= work[k, k]
        others = np.arange(degree + 1) != k
        work[others] -= np.outer(work[others, k], work[k])
    pulls, response = work[:, degree + 1 :], np.array([Fraction(value) for value in y])
    scores = pulls * (response - design @ (pulls @ response))
    if se == "hc0":
        return np.sqrt((scores**2).sum(axis=1).astype(float))
    if se == "hc3":
        return np.sqrt(((scores / (1 - (design.T * pulls).sum(axis=0))).astype(float) ** 2).sum(axis=1))
    count = len(set(groups))
    squares = sum(scores[:, groups == group].sum(axis=1) ** 2 for group in range(count)).astype(float)
    return np.sqrt(squares * count / (count - 1) * (len(y) - 1) / (len(y) - degree - 1))


@pytest.mark.parametrize("se", ["hc3", "cr1:g"])
@pytest.mark.parametrize(("offset", "degree"), [(1.8e12, 1), (2000, 4), (-60, 8)])
def test_robust_errors_keep_their_digits(se, offset, degree):
    x, groups = offset + np.arange(30.0), np.arange(30) % 12
    y = np.random.default_rng(1).integers(0, 1000, 30) * 1.0
    fit = fitline.ols(f"y ~ poly(x, {degree}, raw=True)", {"x": x, "y": y, "g": groups}, se=se)
    agree(fit.se, exact_errors(x, y, degree, se, groups), 12)


@pytest.mark.parametrize("se", ["hc3", "cluster:firm,period", "hac:3"])
def test_a_stored_model_keeps_its_errors(tmp_path, se):
    table = diabetes()
    fit = fitline.ols("y ~ bmi + s5", table, se=se)
    fit.check()
    fit.save(tmp_path / "model.json")
    for stored in (fitline.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert stored.to_dict() == fit.to_dict()
        agree(stored.predict_interval(table[:2]), fit.predict_interval(table[:2]), 14)
        assert stored.anova().equals(fit.anova())
        with pytest.raises(FitlineError, match="needs the rows"):
            stored.check()


@pytest.mark.parametrize("se", ["hc0", "hc3", "cr1:g"])
@pytest.mark.parametrize("far", [1, 1e4, 1e6, 1e7])
def test_digits_cover_robust_errors(se, far):
    random = np.random.default_rng(2)
    x, groups = np.append(far, random.normal(size=699)), np.arange(700) % 12
    y = 2 * x + random.normal(size=700)
    fit = fitline.ols("y ~ x", {"x": x, "y": y, "g": groups}, se=se)
    exact, known = exact_errors(x, y, 1, se, groups), ~np.isnan(fit.se)
    assert known.all() or (se, far) == ("hc3", 1e7)
    error = np.abs(fit.se / exact - 1)[known].max()
    assert error <= 10.0**-fit.digits <= max(1e5 * error, 1e-12)
