import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import linprog

import fitline
from fitline import FitlineError
from fitline.cli import main
from fitline.data.table import Table
from fitline.methods import quantile as method
from fitline.solvers import quantile as solver

R = json.loads(Path(__file__).with_name("quantile_reference.json").read_text())
DIABETES = fitline.example("diabetes").with_columns(
    w=pl.col("age") % 3 + 1, decade="d" + (pl.col("age") // 10).cast(int).cast(str), grade=pl.col("y") // 60
)


def check_loss(residuals, q, weights=1.0):
    return np.nansum(weights * residuals * (q - (residuals < 0)))


def assert_optimal(fit, X, q, weights=1.0):
    """Scores between q - 1 and q on the rows with no residual can cancel those of all the others."""
    residuals, rows = fit.residuals, np.column_stack([np.ones(len(X)), X - X[0]]).T * weights
    on = np.abs(residuals) <= 1e-10 * np.abs(fit.fitted + residuals).mean()
    others = rows[:, ~on] @ (q - (residuals[~on] < 0))
    bounds = q - 1 - 1e-6, q + 1e-6
    assert linprog(np.zeros(on.sum()), A_eq=rows[:, on], b_eq=-others, bounds=bounds).success


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: f"{case['formula'][:20]} {case['q']}")
def test_against_quantreg(case, twelve):
    data = {"twelve": twelve, "stackloss": R["stackloss"], "diabetes": DIABETES}[case["data"]]
    fit = fitline.quantile(case["formula"], data, case["q"], weights="w" if case["weighted"] else None)
    weights = DIABETES["w"].to_numpy() if case["weighted"] else 1.0
    assert fit.loss == pytest.approx(case["loss"], rel=1e-12)
    assert check_loss(fit.residuals, case["q"], weights) == pytest.approx(case["loss"], rel=1e-12)
    if case["unique"]:
        np.testing.assert_allclose(fit.coef, case["coef"], rtol=1e-9, atol=1e-11)


def test_the_median_of_twelve_rows(twelve):
    np.testing.assert_allclose(fitline.quantile("y ~ x + z", twelve).coef, [7.48, 2.16, 1.2], rtol=1e-13)


def problem(seed, rows, columns, response):
    random = np.random.default_rng(seed)
    shape, noise = (rows, int(random.integers(1, 5))), random.normal(size=rows)
    X = {
        "far": random.normal(1e6, 1, shape),
        "skewed": random.lognormal(0, 2, shape),
        "discrete": random.integers(0, 3, shape) * 1.0,
        "rare": (random.random(shape) < 0.01) * 1.0,
    }[columns]
    line = X[:, 0] - X[0, 0]
    return X, {
        "uneven": line + noise * (1 + np.abs(line)),
        "cauchy": random.standard_cauchy(rows),
        "whole": np.round(line + noise),
        "zeros": np.maximum(noise - 0.3, 0),
        "mostly exact": np.where(random.random(rows) < 0.3, 100 * noise, 0.1 * line),
    }[response]


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@given(
    st.integers(0, 10**6),
    st.sampled_from([7, 40, 500, 3000]),
    st.sampled_from(["far", "skewed", "discrete", "rare"]),
    st.sampled_from(["uneven", "cauchy", "whole", "zeros", "mostly exact"]),
    st.sampled_from([0.25, 0.5]) | st.floats(0.001, 0.999),
    st.booleans(),
    st.booleans(),
)
def test_the_fit_is_optimal(seed, rows, columns, response, q, weighted, sampled):
    X, y = problem(seed, rows, columns, response)
    weights = np.random.default_rng(seed).lognormal(size=rows) if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solver, "_FEW_ROWS", 100 if sampled else 10**6)
        fit = fitline.quantile(X, y, q, weights=weights)
    assert_optimal(fit, X, q, weights if weighted else 1.0)


@pytest.mark.parametrize(
    ("columns", "response"), [("skewed", "uneven"), ("rare", "cauchy"), ("far", "zeros")]
)
def test_many_rows_are_optimal(columns, response):
    X, y = problem(1, 50_000, columns, response)
    fit = fitline.quantile(X, y, 0.8)
    assert_optimal(fit, X, 0.8)


@pytest.mark.parametrize("response", ["spreads", "counts"])
def test_few_of_many_rows_are_held(response, monkeypatch):
    random, g = np.random.default_rng(0), np.arange(150_003) % 3
    y = random.normal(size=len(g)) * 50.0**g if response == "spreads" else random.poisson(1.678 + g)
    monkeypatch.setattr(method, "MAX_HELD_CELLS", 7 * 30_000)
    fit = fitline.quantile("y ~ C(g) - 1", {"y": y, "g": g})
    np.testing.assert_allclose(fit.coef, np.median(y.reshape(-1, 3), axis=0), rtol=1e-9)
    if response == "spreads":
        np.testing.assert_allclose(fit.se, np.sqrt(np.pi / 2 / 50_001) * 50.0 ** np.arange(3), rtol=0.1)


def test_a_wild_response_changes_nothing():
    X, y = problem(2, 2000, "skewed", "uneven")
    y[7] = 1e6
    fit = fitline.quantile(X, y)
    y[7] = 1e18
    wild = fitline.quantile(X, y)
    np.testing.assert_allclose([wild.coef, wild.se], [fit.coef, fit.se], rtol=1e-10)


@pytest.mark.parametrize("rows", [400, 50_000])
@pytest.mark.parametrize("se", ["kernel", "cluster:firm"])
def test_nearly_exact_rows_give_the_fit_of_their_noise(rows, se):
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    y, firm = x + 1e-12 * noise, np.arange(rows) // 4
    fit, alone = (
        fitline.quantile("y ~ x", {"x": x, "y": own, "firm": firm}, 0.3, se=se) for own in (y, y - x)
    )
    assert_optimal(alone, x[:, None], 0.3)
    assert fit.loss == pytest.approx(alone.loss, rel=1e-4, abs=0)
    np.testing.assert_allclose(fit.coef - [0, 1], alone.coef, rtol=0, atol=1e-15)
    np.testing.assert_allclose(fit.se, alone.se, rtol=0.02)


@pytest.mark.parametrize("se", ["kernel", "cluster:firm"])
@pytest.mark.parametrize(("x_mean", "y_mean"), [(0, 1e3), (0, 1e9), (1e6, 0)])
def test_decimals_far_from_zero_tie_as_whole_numbers_do(x_mean, y_mean, se):
    x, noise = np.random.default_rng(0).integers(0, 4, (2, 2000))
    whole = {"x": x, "y": x + noise, "firm": np.arange(2000) // 4}
    tenths = whole | {"x": x_mean + x / 10, "y": y_mean + whole["y"] / 10}
    fit, expected = (fitline.quantile("y ~ x", data, se=se) for data in (tenths, whole))
    assert fit.se[1] == pytest.approx(expected.se[1], rel=0.05)


def test_of_equal_minimisers_the_lowest_is_taken_in_any_order():
    y, g = np.arange(12.0), np.repeat(list("abc"), 4)
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(12)
        np.testing.assert_allclose(fitline.quantile("y ~ g", {"y": y[order], "g": g[order]}).coef, [1, 4, 8])


def test_aliased_terms_and_lone_rows():
    data = DIABETES.with_columns(lone=pl.int_range(442) == 7)
    with pytest.warns(fitline.FitlineWarning, match="Aliased"):
        fit = fitline.quantile("y ~ bmi + I(2 * bmi) + lone", data)
    plain = fitline.quantile("y ~ bmi", data.filter(~pl.col("lone")))
    np.testing.assert_allclose(fit.coef[:3], [*plain.coef, np.nan])
    np.testing.assert_allclose(fit.se, [*plain.se, np.nan, np.nan], rtol=0.1)


def test_a_wide_factor_gives_each_level_its_quantile():
    y = np.random.default_rng(0).normal(size=(120, 11))
    fit = fitline.quantile("y ~ C(g)", {"y": y.ravel(), "g": np.repeat(np.arange(120), 11)})
    np.testing.assert_allclose(fit.predict({"g": np.arange(120)}), np.median(y, axis=1), atol=1e-12)
    assert (fit.se > 0).all()


def test_a_perfect_fit():
    fit = fitline.quantile(np.arange(20.0), 3 + 0.1 * np.arange(20.0), 0.3)
    np.testing.assert_allclose(fit.coef, [3, 0.1])
    assert fit.loss == 0 and not fit.se.any() and any("perfect" in note for note in fit.notes)


def test_frequency_weights_are_repeated_rows():
    fit = fitline.quantile("y ~ bmi + s5", DIABETES, 0.3, frequency_weights="w")
    repeated = fitline.quantile(
        "y ~ bmi + s5", DIABETES[np.repeat(np.arange(442), DIABETES["w"].cast(int))], 0.3
    )
    np.testing.assert_allclose([fit.coef, fit.se], [repeated.coef, repeated.se], rtol=1e-9)


def test_the_units_of_weights_and_of_the_response_do_not_matter():
    fit = fitline.quantile("y ~ bmi + s5", DIABETES, weights="w")
    scaled = fitline.quantile("I(y * 1e-30) ~ bmi + s5", DIABETES, weights=DIABETES["w"] * 1e12)
    np.testing.assert_allclose([scaled.coef * 1e30, scaled.se * 1e30], [fit.coef, fit.se], rtol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_reach_the_true_sandwich_under_uneven_spread(weighted):
    random, q, n = np.random.default_rng(0), 0.8, 100_000
    x = random.uniform(0, 4, n)
    spread, X = 0.1 + x**2, np.column_stack([np.ones(n), x])
    weights = 1 / (1 + x) if weighted else np.ones(n)
    y = x + spread * (random.normal(size=n) - stats.norm.ppf(q))
    bread = np.linalg.inv(X.T * (weights * stats.norm.pdf(stats.norm.ppf(q)) / spread) @ X)
    true = bread @ (q * (1 - q) * X.T * weights**2 @ X) @ bread
    fit = fitline.quantile(x, y, q, weights=weights if weighted else None)
    np.testing.assert_allclose(fit.se, np.sqrt(true.diagonal()), rtol=0.08)


@pytest.mark.parametrize("se", ["cluster:firm", "cr1:firm", "cr3:firm"])
def test_copies_within_clusters_add_no_precision(se):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 3000))
    copies = {"x": np.tile(x, 4), "y": np.tile(y, 4), "firm": np.tile(np.arange(3000), 4)}
    clustered = fitline.quantile("y ~ x", copies, se=se)
    np.testing.assert_allclose(clustered.se, np.sqrt(np.pi / 2 / 3000), rtol=0.15)
    assert clustered.f_statistic == pytest.approx(clustered.t_values[1] ** 2)


def test_a_median_between_two_whole_numbers_is_not_called_certain():
    """The groups are alike, and each one's median is 0 or 1 at the toss of a coin."""
    random, g = np.random.default_rng(0), np.arange(400) % 2
    fits = [fitline.quantile(g, random.choice([-1, 0, 1, 2], 400)) for _ in range(40)]
    assert sum(abs(fit.coef[1]) > 0.5 for fit in fits) > 10
    assert sum(fit.p_values[1] < 0.05 for fit in fits) <= 3


def test_several_quantiles(tmp_path):
    fits = fitline.quantile("y ~ bmi + bp", DIABETES, q=np.arange(0.1, 0.4, 0.1)[:3])
    assert list(fits) == [0.1, 0.2, 0.3]
    alone = fitline.quantile("y ~ bmi + bp", DIABETES, q=0.3)
    fits.save(tmp_path / "fits.json")
    for copy in (fits, fitline.load(tmp_path / "fits.json"), pickle.loads(pickle.dumps(fits))):
        np.testing.assert_array_equal([copy.coef[2], copy.se[2]], [alone.coef, alone.se])
        np.testing.assert_allclose(copy.predict(DIABETES)[:, 2], alone.fitted)
        panel = copy.plot().axes[1]
        assert panel.get_title() == "bmi"
        np.testing.assert_array_equal(panel.lines[0].get_xydata().T, [[0.1, 0.2, 0.3], fits.coef[:, 1]])
    assert "R²" not in str(fits) and "sigma" not in fits.statistics().columns


def test_groups():
    fits = fitline.quantile("y ~ bmi", DIABETES, q=[0.25, 0.75], by="sex")
    alone = fitline.quantile("y ~ bmi", DIABETES.filter(pl.col("sex") == 2), q=0.75)
    np.testing.assert_allclose([fits[2, 0.75].coef, fits[2, 0.75].se], [alone.coef, alone.se])
    assert [text.get_text() for text in fits.plot().axes[0].get_legend().texts] == ["sex = 1", "sex = 2"]


def test_what_is_shown_speaks_of_the_quantile(tmp_path):
    fit = fitline.quantile("y ~ bmi", DIABETES, 0.9)
    fit.save(tmp_path / "fit.json")
    assert str(fitline.load(tmp_path / "fit.json")) == str(fit)
    report = fit.report(tmp_path / "report.md").read_text()
    assert "the 0.9 quantile of y is 11.1 higher" in report
    assert "R²" not in report + str(fit) and "on average" not in report
    assert "0.9 quantile" in str(fitline.table([fit, fitline.ols("y ~ bmi", DIABETES)]))
    _, lower, upper = fit.predict_interval({"bmi": [30]}, kind="mean").row(0)
    assert (upper - lower) / 2 == pytest.approx(
        stats.t.ppf(0.975, 440) * np.sqrt([1, 30] @ fit.vcov @ [1, 30])
    )
    for refused in (lambda: fit.predict_interval(DIABETES), lambda: fit.calibrate(200)):
        with pytest.raises(FitlineError, match="fit two quantiles"):
            refused()


def test_rows_read_again_in_each_pass_give_the_same_fit(sales, monkeypatch):
    formula, options = "y ~ poly(x, 2) + z + g", {"q": 0.7, "weights": "w", "se": "cluster:firm"}
    whole = fitline.quantile(formula, sales, **options)
    monkeypatch.setattr(method, "sample_size", lambda rows, width: 500)
    kept = fitline.quantile(formula, sales, **options)
    np.testing.assert_allclose(kept.coef, whole.coef, rtol=1e-10)
    np.testing.assert_allclose(kept.se, whole.se, rtol=0.15)

    passes, prepare = [], Table._prepare_pass
    monkeypatch.setattr(Table, "_prepare_pass", lambda *call: passes.append(1) or prepare(*call))
    dd = pytest.importorskip("dask.dataframe")
    parted = fitline.quantile(formula, dd.from_pandas(sales, npartitions=3), **options)
    np.testing.assert_allclose([parted.coef, parted.se], [kept.coef, kept.se], rtol=1e-8)
    assert len(passes) <= 12


def test_the_command_line():
    arguments = ["fit", "example:diabetes", "y ~ bmi", "--method", "quantile", "--q", "0.9", "--json"]
    found = json.loads(CliRunner().invoke(main, arguments).output)
    assert (found["q"], found["loss"]) == (0.9, fitline.quantile("y ~ bmi", DIABETES, 0.9).loss)


def test_a_report_has_each_quantile(tmp_path):
    arguments = ["report", "example:diabetes", "y ~ bmi", "--method", "quantile", "--q", "0.1", "--q", "0.9"]
    result = CliRunner().invoke(main, [*arguments, "-o", str(tmp_path / "report.md")])
    assert not result.exit_code and "## q = 0.9" in (tmp_path / "report.md").read_text("utf-8")


def test_a_small_fit_loads_nothing_heavy():
    code = "import fitline, sys; fitline.quantile('y ~ .', 'example:diabetes').se; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "pandas", "matplotlib", "scipy.stats"} & set(loaded.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"q": q}, "between 0 and 1") for q in (0, 1, 90, np.nan, "0.5", None, True, [0.5, 2])],
        *[({"q": q}, "each once") for q in ([], [0.5, 0.5], np.linspace(0.1, 0.9, 1001))],
        ({"se": "hc3"}, "Leave se out"),
        ({"se": "jackknife"}, "Leave se out"),
        ({"tau": 0.5}, "Here it is q="),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(FitlineError, match=message):
        fitline.quantile("y ~ bmi", DIABETES, **options)


def test_limits(monkeypatch):
    with pytest.raises(FitlineError, match="limited to 1,000 coefficients"):
        fitline.quantile("y ~ C(g)", {"y": np.arange(9000), "g": np.arange(9000) % 1001})
    monkeypatch.setattr(method, "MAX_HELD_CELLS", 1000)
    with pytest.raises(FitlineError, match="Use fewer rows or terms"):
        fitline.quantile("y ~ bmi", DIABETES)


def test_held_out_rows_are_scored_by_the_check_loss(tmp_path):
    data, q = fitline.example("diabetes"), 0.9

    def losses(train, test):
        errors = test["y"].to_numpy() - fitline.quantile("y ~ bmi", train, q).predict(test)
        return np.maximum(q * errors, (q - 1) * errors)

    fit = fitline.quantile("y ~ bmi", data, q, test_size=0.5, shuffle=False)
    assert fit.holdout.check_loss == pytest.approx(losses(data[:221], data[221:]).mean())
    validated = fitline.quantile("y ~ bmi", data, q).cross_validate(3)
    folds = np.asarray(validated.row_folds())
    each = [losses(data.filter(folds != k), data.filter(folds == k)) for k in np.unique(folds)]
    assert validated.check_loss == pytest.approx(np.concatenate(each).mean())
    for one in fit, validated:
        assert "check loss" in str(fitline.load(one.save(tmp_path / "m.json") or tmp_path / "m.json"))
    assert "check loss" not in str(fitline.ols("y ~ bmi", data, test_size=0.5))


def test_errors_of_very_few_rows_stay_near_the_size_of_the_residuals():
    fit = fitline.quantile("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]})
    assert 0.5 < fit.se[1] < 20


def test_clusters_in_a_tail_cost_degrees_of_freedom(sales, tmp_path):
    usual = fitline.ols("y ~ x", sales, se="cluster:firm")["x"].df
    assert fitline.quantile("y ~ x", sales, se="cluster:firm")["x"].df == pytest.approx(usual)
    fit = fitline.quantile("y ~ x", sales.assign(y=sales.y + sales.firm), 0.9, se="cluster:firm")
    assert 2 < fit["x"].df < usual / 2
    fit.save(tmp_path / "m.json")
    new = {"x": [1.0, 7.0]}
    one, other = (own.predict_interval(new, kind="mean") for own in (fit, fitline.load(tmp_path / "m.json")))
    np.testing.assert_allclose(np.asarray(one), np.asarray(other), rtol=1e-9)


def test_many_levels_give_each_its_median():
    y = np.random.default_rng(0).normal(size=(11, 100))
    fit = fitline.quantile("y ~ C(g) - 1", {"y": y.ravel(), "g": np.tile(np.arange(100), 11)})
    np.testing.assert_allclose(fit.coef, np.median(y, axis=0), rtol=1e-9)
    assert np.median(fit.se) == pytest.approx(np.sqrt(np.pi / 2 / 11), rel=0.3)
