import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fitline
from fitline import FitlineError


def measured(seed=0, n=25):
    random = np.random.default_rng(seed)
    truth = random.uniform(2, 20, n)
    x, y = truth + random.normal(size=n), 0.5 + 1.1 * truth + random.normal(size=n)
    return pl.DataFrame({"x": x, "y": y, "w": random.integers(1, 4, n), "lab": np.arange(n) % 2})


def by_svd(x, y, weights, ratio):
    """The direction of least spread, once y is scaled to have errors as large as x's."""
    means = np.average([x, y], axis=1, weights=weights)
    points = np.column_stack([x - means[0], (y - means[1]) / ratio**0.5]) * np.sqrt(weights)[:, None]
    across = np.linalg.svd(points)[2][1]
    slope = -across[0] / across[1] * ratio**0.5
    return np.array([means[1] - slope * means[0], slope])


@pytest.mark.parametrize("ratio", [1, 0.2, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_against_refitting_without_each_row(ratio, weighted):
    data, n = measured(), 25
    columns = np.array([data["x"], data["y"], data["w"] if weighted else np.ones(n)])
    fit = fitline.deming("y ~ x", data, ratio, weights="w" if weighted else None)
    np.testing.assert_allclose(fit.coef, by_svd(*columns, ratio), rtol=1e-11)
    refits = np.array([by_svd(*np.delete(columns, row, axis=1), ratio) for row in range(n)])
    np.testing.assert_allclose(fit.vcov, (n - 1) * np.cov(refits.T, ddof=0), rtol=1e-9)
    squares = (refits[:, 1] - fit.coef[1]) ** 2
    df = min(n - 2, 2 * n * squares.mean() ** 2 / squares.var())
    assert fit["x"].conf_high == pytest.approx(fit.coef[1] + stats.t.ppf(0.975, df) * fit.se[1])
    assert fit.f_statistic == pytest.approx(fit.t_values[1] ** 2)


@given(st.integers(0, 1000), st.floats(-8, 8), st.sampled_from([1, -1, 1e6, 1e-6]))
def test_swapping_x_and_y_gives_the_same_line(seed, power, unit):
    data = measured(seed).with_columns(pl.col("y") * unit)
    (a, b), (c, d) = (
        fitline.deming("y ~ x", data, 10**power).coef,
        fitline.deming("x ~ y", data, 10**-power).coef,
    )
    assert b == pytest.approx(1 / d, rel=1e-12)
    assert a == pytest.approx(-c / d, abs=1e-11 * abs(unit))


def test_an_exact_x_gives_least_squares():
    np.testing.assert_allclose(
        fitline.deming("y ~ x", measured(), 1e18).coef, fitline.ols("y ~ x", measured()).coef
    )


def test_a_far_origin_costs_no_digits():
    data = (measured() * 1024).cast(int)
    near, far = fitline.deming("y ~ x", data), fitline.deming("y ~ x", data + 10**12)
    np.testing.assert_allclose([far.coef[1], far.se[1]], [near.coef[1], near.se[1]], rtol=1e-8)


def test_frequency_weights_are_repeated_rows():
    data = measured()
    fit = fitline.deming("y ~ x", data, frequency_weights="w")
    repeated = fitline.deming("y ~ x", data[np.repeat(np.arange(25), data["w"])])
    np.testing.assert_allclose(
        [fit.coef, fit.se, fit.limits_of_agreement],
        [repeated.coef, repeated.se, repeated.limits_of_agreement],
    )


def test_bland_altman():
    data = measured()
    fit, x, y = fitline.deming("y ~ x", data), data["x"].to_numpy(), data["y"].to_numpy()
    limits = np.mean(y - x) + np.array([-1.96, 1.96]) * np.std(y - x, ddof=1)
    np.testing.assert_allclose([fit.bias, *fit.limits_of_agreement], [np.mean(y - x), *limits])
    ax = fit.plot("bland-altman").axes[0]
    np.testing.assert_allclose(ax.collections[0].get_offsets().T, [(x + y) / 2, y - x])
    np.testing.assert_allclose([line.get_ydata()[0] for line in ax.lines[2:]], limits)


def test_groups_files_and_reports(tmp_path):
    data = measured()
    fit = fitline.deming("y ~ x", data, 2, by="lab")[1]
    alone = fitline.deming("y ~ x", data.filter(lab=1), 2)
    fit.save(tmp_path / "fit.json")
    loaded = fitline.load(tmp_path / "fit.json")
    np.testing.assert_allclose([loaded.coef, loaded.se], [alone.coef, alone.se])
    np.testing.assert_allclose(loaded.predict({"x": [3]}), alone.coef @ [1, 3])
    assert str(loaded) == str(alone)
    assert "bland-altman" in alone.report(tmp_path / "report.md").read_text()
    with pytest.raises(FitlineError, match="needs the rows"):
        loaded.plot("bland-altman")


def test_partitions(sales):
    dd = pytest.importorskip("dask.dataframe")
    parted, whole = (
        fitline.deming("y ~ z", dd.from_pandas(sales, npartitions=3)),
        fitline.deming("y ~ z", sales),
    )
    np.testing.assert_allclose([parted.coef, parted.se], [whole.coef, whole.se], rtol=1e-9)


@pytest.mark.parametrize(("x", "y"), [([1, 2], [3, 5]), ([1, 1, 1, 2], [1, 2, 3, 9])])
def test_errors_are_undefined_if_a_row_makes_the_line(x, y):
    fit = fitline.deming(x, y)
    assert np.isfinite(fit.coef).all() and np.isnan(fit.se).all() and "undefined" in fit.notes[-1]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        *[
            (formula, {}, "one numeric predictor")
            for formula in ("y ~ x + w", "y ~ x - 1", "y ~ C(lab)", "y ~ 1")
        ],
        *[("y ~ x", {"ratio": ratio}, "above 0") for ratio in (0, -1, np.inf, np.nan, "1", True)],
        ("y ~ x", {"se": "hc3"}, "jackknife errors"),
        ("y ~ I(0 * x + 1)", {}, "does not vary"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(FitlineError, match=message):
        fitline.deming(formula, measured(), **options)


def test_uncorrelated_measurements_are_refused():
    with pytest.raises(FitlineError, match="uncorrelated"):
        fitline.deming([1, 2, 1, 2], [0, 0, 5, 5])
