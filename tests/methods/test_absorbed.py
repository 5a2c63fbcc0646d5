import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline import FitlineError, FitlineWarning
from fitline.covariance import absorbed_leverage
from fitline.data.batch import WholeLabels
from fitline.estimation import within
from fitline.solvers import conjugate, effects

REFERENCE = json.loads(Path(__file__).with_name("absorbed_reference.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])
KEPT = DATA[2:]
TWO_WAY, DUMMIES = "y ~ x + z | firm + year", "y ~ x + z + C(firm) + C(year)"


def run_compiled(patch, compiled):
    """The kernels and the iteration, which otherwise only large data meets; or else NumPy alone."""
    patch.setattr(within, "worth_compiling", lambda *_: compiled)
    patch.setattr(effects, "_ALWAYS_DIRECT", 0)


@pytest.fixture(params=[False, True], ids=["numpy", "compiled"])
def either_path(request, monkeypatch):
    run_compiled(monkeypatch, request.param)


def with_response(random, **factors):
    n = len(next(iter(factors.values())))
    own = sum(random.normal(size=codes.max() + 1)[codes] for codes in factors.values())
    x, z = random.normal(size=n) + own, random.normal(size=n)
    y = x - z + 3 * own + random.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": random.uniform(0.1, 5, n), **factors})


def by_dummies(data, factors, weights):
    """Slopes, residuals and the effects' rank, from NumPy's SVD."""
    roots = np.sqrt(data[weights].to_numpy()) if weights else np.ones(len(data))
    dummies = np.hstack([pd.get_dummies(data[name]).to_numpy(float) for name in factors]) * roots[:, None]
    columns = data[["x", "z", "y"]].to_numpy() * roots[:, None]
    found, _, rank, _ = np.linalg.lstsq(dummies, columns, rcond=1e-11)
    left = columns - dummies @ found
    slopes = np.linalg.lstsq(left[:, :2], left[:, 2])[0]
    residuals = left[:, 2] - left[:, :2] @ slopes
    variances = np.linalg.inv(left[:, :2].T @ left[:, :2]).diagonal() * (residuals @ residuals)
    return slopes, variances, residuals / roots, len(data) - rank - 2


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("case", REFERENCE["fixest"], ids=lambda case: case["formula"])
def test_agrees_with_fixest(case):
    for se, errors in case["se"].items():
        fit = fitline.ols(case["formula"], DATA, se=se, weights="w" if case["weighted"] else None)
        assert fit.se == pytest.approx(np.array(errors, float), rel=1e-8, nan_ok=True), se
    assert (fit.terms, fit.n) == (["x", "z"], case["n"])
    for name in ("coef", "r_squared", "within_r_squared"):
        assert getattr(fit, name) == pytest.approx(case[name], rel=1e-9)


@pytest.mark.parametrize("case", REFERENCE["clubSandwich"], ids=lambda case: case["cluster"])
def test_cr2_agrees_with_clubsandwich(case):
    fit = fitline.ols(
        TWO_WAY, DATA, se=f"cluster:{case['cluster']}", weights="w" if case["weighted"] else None
    )
    assert fit.se == pytest.approx(case["se"], rel=1e-9)
    assert fit.p_values == pytest.approx(case["p"], rel=1e-7)


def test_the_twelve_rows(twelve):
    fit = fitline.ols("y ~ z | g", twelve, se="cluster:g")
    assert (fit.coef[0], fit.se[0]) == pytest.approx((1.99425287, 0.128262002), rel=1e-8)
    assert fit._model.covariance.coefficient_df[0] == pytest.approx(1.94775401, rel=1e-8)
    assert fit.within_r_squared == pytest.approx(0.937677164, rel=1e-8)
    assert fitline.ols("y ~ z | g", twelve).se[0] == pytest.approx(0.19432476, rel=1e-7)
    assert fitline.ols("y ~ z | g", twelve, se="cr1:g").se[0] == pytest.approx(0.119238756, rel=1e-8)


@pytest.mark.parametrize("weights", [{}, {"weights": "w"}, {"frequency_weights": "sector"}], ids=str)
@pytest.mark.parametrize("se", ["classical", "hc0", "hc2", "hc3", "hac:2", "cr3:state", "cluster:sector"])
def test_every_kind_of_errors_is_the_dummy_regression_s(se, weights):
    ours, theirs = (fitline.ols(formula, KEPT, se=se, **weights) for formula in (TWO_WAY, DUMMIES))
    assert ours.vcov == pytest.approx(theirs.vcov[1:3, 1:3], rel=1e-10)
    assert ours.f_p_value == pytest.approx(theirs.test("x, z").p_value, rel=1e-7)
    for name in ("df_residual", "sigma", "r_squared", "adj_r_squared", "aic"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-11)


@pytest.mark.parametrize("compiled", [False, True])
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), parts=st.integers(1, 6), count=st.integers(1, 3), weighted=st.booleans())
def test_random_designs_equal_their_dummy_fits(compiled, seed, parts, count, weighted):
    random = np.random.default_rng(seed)
    part = random.integers(parts, size=random.integers(350, 500))
    sizes = [150 // parts, 120 // parts, random.integers(2, 100 // parts)][:count]
    factors = {f"f{at}": part * size + random.integers(size, size=len(part)) for at, size in enumerate(sizes)}
    data, weights = with_response(random, **factors), "w" if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        run_compiled(patch, compiled)
        fit = fitline.ols(f"y ~ x + z | {' + '.join(factors)}", data, weights=weights)
    slopes, variances, residuals, df = by_dummies(data, factors, weights)
    assert fit.df_residual == df if count < 3 or not compiled else fit.df_residual <= df
    assert fit.coef == pytest.approx(slopes, rel=1e-10)
    assert fit.se == pytest.approx(np.sqrt(variances / fit.df_residual), rel=1e-10)
    assert np.nan_to_num(fit.residuals) == pytest.approx(residuals, abs=1e-9)
    assert fit.predict(data) == pytest.approx(data.y - residuals, abs=1e-9)


def test_cr2_is_exact_beside_two_large_nested_factors(monkeypatch):
    monkeypatch.setattr(absorbed_leverage, "MAX_COLUMNS_OF_LEVELS", 10)
    data = KEPT.assign(cell=KEPT.state * 2 + KEPT.year % 2)
    ours = fitline.ols("y ~ x + z | firm + cell + sector", data, se="cluster:state")
    with pytest.warns(FitlineWarning, match="Aliased"):
        theirs = fitline.ols("y ~ x + z + C(firm) + C(cell) + C(sector)", data, se="cluster:state")
    assert [*ours.se, *ours.p_values] == pytest.approx([*theirs.se[1:3], *theirs.p_values[1:3]], rel=1e-8)


def test_beyond_that_cr2_is_scaled_and_says_so(monkeypatch):
    exact = fitline.ols(TWO_WAY, KEPT, se="cluster:sector")
    monkeypatch.setattr(absorbed_leverage, "MAX_COLUMNS_OF_LEVELS", 0)
    fit = fitline.ols(TWO_WAY, KEPT, se="cluster:sector")
    assert f"CR2 times {((fit.n - 2) / fit.df_residual) ** 2:.4g}" in str(fit)
    assert (fit.se > exact.se).all() and (fit.se < 1.25 * exact.se).all()


def long_chain(firms, reach, random):
    """Every worker has two or more rows near one firm, and the firms' IDs do not show their order."""
    worker = np.repeat(np.arange(4 * firms), 4 + reach)
    steps = np.where(np.arange(len(worker)) % 2, random.integers(1, reach + 1, len(worker)), 0)
    return {"worker": worker, "firm": random.permutation(firms + reach)[worker // 4 + steps]}


def linked_markets(random):
    """Dense inside, so that the graph is not written out, and linked too weakly for its diagonal."""
    worker = np.repeat(np.arange(6000), 6)
    firm = worker // 150 * 100 + random.integers(100, size=len(worker))
    firm[::900] += 100
    return {"worker": worker, "firm": firm}


@pytest.mark.parametrize(
    "design",
    [lambda r: long_chain(3000, 1, r), lambda r: long_chain(1000, 8, r), linked_markets],
    ids=["path", "band", "markets"],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_badly_connected_levels_lose_no_digits(design, weights, monkeypatch):
    """The effects drift far along the chain, and the residuals are made orthogonal to them by design."""
    run_compiled(monkeypatch, True)
    random = np.random.default_rng(0)
    half = with_response(random, **design(random))
    half["w"] = 10 ** random.uniform(-3, 3, len(half))
    drift = np.cumsum(random.normal(size=half.worker.max() + 1))[half.worker] + np.sin(half.firm)
    noise = random.normal(size=len(half))
    half["y"] = 2 * half.x - half.z + drift
    data = pd.concat([half.assign(y=half.y + noise), half.assign(y=half.y - noise)])
    fit = fitline.ols("y ~ x + z | worker + firm", data, weights=weights)
    assert fit.digits >= 10
    assert fit.coef == pytest.approx([2, -1], rel=1e-11)
    assert np.abs(fit.residuals - np.append(noise, -noise)).max() < 1e-9


def test_an_iteration_that_stops_short_raises(monkeypatch):
    run_compiled(monkeypatch, True)
    monkeypatch.setattr(conjugate, "MOST_STEPS", 1)
    random = np.random.default_rng(0)
    with pytest.raises(FitlineError, match="did not converge"):
        fitline.ols("y ~ x | worker + firm", with_response(random, **linked_markets(random)))


@pytest.mark.usefixtures("either_path")
def test_three_factors_that_depend_on_each_other():
    random = np.random.default_rng(1)
    age, period = random.integers(130, size=(2, 900))
    data = with_response(random, age=age, period=period, cohort=period - age + 130)
    fit = fitline.ols("y ~ x + z | age + period + cohort", data)
    slopes, _, residuals, df = by_dummies(data, ["age", "period", "cohort"], None)
    assert fit.coef == pytest.approx(slopes, rel=1e-10) and df - 2 <= fit.df_residual <= df
    assert np.nan_to_num(fit.residuals) == pytest.approx(residuals, abs=1e-9)


@pytest.mark.usefixtures("either_path")
def test_large_offsets_and_effects_cost_only_the_digits_that_are_said():
    data = KEPT.assign(x=np.round(KEPT.x * 1024) / 1024, y=np.round(KEPT.y * 1024) / 1024)
    plain = fitline.ols(TWO_WAY, data, se="hc1")
    for scale in (0, 1e3, 1e7):
        moved = data.assign(x=data.x + 1e9 + scale * data.firm, y=data.y + 1e10 - scale * data.year)
        fit = fitline.ols(TWO_WAY, moved, se="hc1")
        assert fit.digits >= (10 if scale <= 1e3 else 5)
        assert [*fit.coef, *fit.se] == pytest.approx([*plain.coef, *plain.se], rel=10.0**-fit.digits + 1e-13)


@pytest.mark.usefixtures("either_path")
def test_singletons_go_again_and_again():
    chain = pd.DataFrame({"firm": [1, 90, 90, 91], "year": [70, 70, 71, 71], "x": 1.0, "z": 2.0, "y": 1e12})
    gap = pd.DataFrame({"firm": [91], "year": [1], "x": 1.0, "z": 2.0, "y": np.nan})
    fit, plain = fitline.ols(TWO_WAY, pd.concat([KEPT, chain, gap])), fitline.ols(TWO_WAY, KEPT)
    assert "Dropped 5 rows: alone in an absorbed level in 4, y missing in 1." in fit.notes
    assert (fit.n, fit.df_residual) == (plain.n, plain.df_residual)
    assert [*fit.coef, *fit.se, fit.r_squared] == pytest.approx([*plain.coef, *plain.se, plain.r_squared])
    assert np.isnan(fit.residuals[-5:]).all()
    assert fitline.ols(TWO_WAY, DATA.assign(k=2), frequency_weights="k").n_dropped == 0
    with pytest.raises(FitlineError, match="No row is left"):
        fitline.ols("y ~ x | id", DATA.assign(id=range(len(DATA))))


@pytest.mark.usefixtures("either_path")
def test_what_the_effects_absorb_is_aliased_by_name():
    data = KEPT.assign(age=KEPT.year * 0.1 - np.sqrt(KEPT.firm), rest=np.log(KEPT.firm) - KEPT.x, one=7.0)
    with pytest.warns(FitlineWarning) as caught:
        fit = fitline.ols("y ~ age + x + z + rest + one | firm + year", data, se="cr1:state")
    assert "absorb age, one" in str(caught[0].message) and "rest is a combination" in str(caught[1].message)
    assert fit.aliased == ["age", "rest", "one"] and np.isnan(fit.p_values[[0, 3, 4]]).all()
    assert fit.se[1:3] == pytest.approx(fitline.ols(TWO_WAY, KEPT, se="cr1:state").se, rel=1e-10)


@pytest.mark.usefixtures("either_path")
def test_a_perfect_fit_has_no_p_values():
    fit = fitline.ols(TWO_WAY, KEPT.assign(y=KEPT.x * 0.3 + np.sqrt(KEPT.firm)))
    assert fit.coef == pytest.approx([0.3, 0], abs=1e-13) and np.isnan(fit.p_values).all()


@pytest.mark.parametrize(
    "ids",
    [lambda f: f"firm {f}", lambda f: f + 0.5, lambda f: f * 10**17, lambda f: pd.Timestamp(2000 + f, 1, 1)],
)
def test_levels_may_be_of_any_type(ids, tmp_path):
    data = DATA.assign(firm=DATA.firm.map(ids))
    fit = fitline.ols("y ~ x + C(sector) | firm + state:year", pl.DataFrame(data.to_dict("list")))
    plain = fitline.ols("y ~ x + C(sector) | firm + state:year", DATA)
    assert fit.se == pytest.approx(plain.se, rel=1e-11)
    fit.save(tmp_path / "fit.json")
    for copy in (fitline.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.predict(data) == pytest.approx(plain.predict(DATA), rel=1e-11)
        assert str(copy) == str(fit) and copy.fixed_effects().equals(fit.fixed_effects())


def test_whole_numbers_are_never_spelt(monkeypatch):
    monkeypatch.setattr(WholeLabels, "__iter__", None)
    assert fitline.ols(TWO_WAY, DATA, se="cr1:firm").predict(DATA).shape == (len(DATA),)


def test_the_table_of_effects_adds_up_to_the_fit():
    data = pd.concat([KEPT, KEPT.assign(firm=KEPT.firm + 100, year=KEPT.year + 100)])
    fit = fitline.ols("y ~ x + z | year + firm", data)
    table = fit.fixed_effects()
    assert list(table.columns) == ["factor", "level", "estimate"] and table.level[6] == "101"
    of = {name: own.set_index("level").estimate for name, own in table.groupby("factor")}
    years, firms = (of[name][data[name].astype(str)].to_numpy() for name in ("year", "firm"))
    assert data[["x", "z"]].to_numpy() @ fit.coef + years + firms == pytest.approx(fit.fitted)
    assert firms[: len(KEPT)].mean() == pytest.approx(0, abs=1e-12)
    with pytest.warns(FitlineWarning, match="no chain of fitted rows"):
        fit.predict({"x": 0, "z": 0, "firm": 1, "year": 101})
    with pytest.raises(FitlineError, match="'firm' has the level '99'"):
        fit.predict({"x": 0, "z": 0, "firm": 99, "year": 1})
    assert np.isnan(fit.predict({"x": [0], "z": [0], "firm": [None], "year": [1]})).all()


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("source", ["csv", "parquet", "dask"])
def test_streamed_rows_give_the_same_fit(source, tmp_path):
    random = np.random.default_rng(2)
    worker = np.sort(random.integers(3000, size=9000))
    data = with_response(
        random,
        worker=worker,
        firm=random.integers(200, size=9000),
        year=worker % 2 + 2 * random.integers(3, size=9000),
    )
    data.loc[::50, "x"] = np.nan
    if source == "dask":
        rows = pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=4)
    else:
        rows = tmp_path / f"rows.{source}"
        padded = pl.from_pandas(data).with_columns(unused=pl.lit("-" * 300))
        padded.write_csv(rows) if source == "csv" else padded.write_parquet(rows, row_group_size=1000)
    for se in ("hc3", "cr1:worker"):
        ours, held = (
            fitline.ols("y ~ x + z | worker + firm + year", own, se=se, weights="w") for own in (rows, data)
        )
        assert ours.n == held.n and ours.se == pytest.approx(held.se, rel=1e-10)
    assert ours.residuals == pytest.approx(held.residuals, abs=1e-9, nan_ok=True)


def test_analyses_match_those_of_the_dummies():
    ours, theirs = fitline.ols(TWO_WAY, KEPT, weights="w"), fitline.ols(DUMMIES, KEPT, weights="w")
    assert ours.influence().to_numpy() == pytest.approx(theirs.influence().to_numpy(), rel=1e-8)
    assert ours.press == pytest.approx(theirs.press)
    assert ours.anova().statistic[:2].tolist() == pytest.approx(theirs.anova().statistic[:2].tolist())
    assert ours.cross_validate(5).rmse == pytest.approx(theirs.cross_validate(5).rmse)
    ours, theirs = (fitline.ols(formula, KEPT, test_size=0.2).holdout for formula in (TWO_WAY, DUMMIES))
    assert ours.baseline_test.rmse == pytest.approx(theirs.baseline_test.rmse)


def test_checks_find_a_curve_within_the_levels_and_only_there():
    def verdict(data):
        return fitline.ols(TWO_WAY, data).check()["linearity"]

    assert "poly(x, 2) + z | firm + year" in verdict(KEPT.assign(y=KEPT.y + KEPT.x**2)).remedy
    assert verdict(KEPT.assign(y=KEPT.y + KEPT.firm**2)).verdict == "ok"


def test_a_report_speaks_of_the_slopes(tmp_path):
    text = fitline.ols(TWO_WAY, DATA, se="cluster:state").report(tmp_path / "report.md").read_text()
    assert "firm, 24 levels" in text and "firm[" not in text


def test_each_group_has_its_own_effects():
    fits = fitline.ols("y ~ x | firm", DATA, by="sector", se="hc2")
    assert fits[1].se == pytest.approx(fitline.ols("y ~ x | firm", DATA[DATA.sector == 1], se="hc2").se)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitline.lasso(TWO_WAY, DATA), "lasso cannot absorb"),
        (lambda: fitline.quantile(TWO_WAY, DATA), "quantile cannot absorb"),
        (lambda: fitline.ols(TWO_WAY, DATA, solver="gd"), "descent cannot absorb"),
        (lambda: fitline.rolling(TWO_WAY, DATA, window=20), "rolling cannot absorb"),
        (lambda: fitline.ols("y ~ x | firm^year", DATA), "write a:b"),
        (lambda: fitline.ols("y ~ x | frim", DATA), "firm"),
        (lambda: fitline.ols(TWO_WAY, DATA.assign(firm=None)), "No row can be used"),
        (lambda: fitline.ols(TWO_WAY, DATA).update(DATA), "absorbed effects"),
        (lambda: fitline.ols(TWO_WAY, DATA, se="hc1").predict_interval(DATA, "mean"), "classical errors"),
        (lambda: pickle.loads(pickle.dumps(fitline.ols(TWO_WAY, DATA))).predict_interval(DATA), "saved"),
        (lambda: fitline.ols(TWO_WAY, DATA).slopes("x", by="firm"), "firm is absorbed"),
        (lambda: fitline.ols("y ~ x", DATA).fixed_effects(), "absorbs no factor"),
    ],
)
def test_refusals_give_the_reason(call, message):
    with pytest.raises(FitlineError, match=message):
        call()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g | firm", {}),
        ("y ~ x | year + firm", {"se": "cluster:firm", "where": "year != 2 & firm != 7"}),
        ("y ~ x | year + firm + g", {"weights": "1 + x^2", "test_size": 0.3}),
        ("y ~ x | firm + g:year", {"se": "hc1"}),
        ("y ~ 1 | firm + year | x ~ z", {}),
        ("y ~ 1 | firm + year", {"se": "cluster:firm"}),
    ],
)
def test_a_saved_model_gives_the_same_intervals(formula, options, tmp_path):
    random = np.random.default_rng(0)
    firm, (z, u, e) = np.append(random.integers(0, 30, 299), 99), random.normal(size=(3, 300))
    data = {"firm": firm, "year": random.integers(0, 5, 300), "z": z, "x": z + u}
    data |= {"g": random.choice(["a", "b"], 300), "y": z + u + e + np.sin(firm)}
    fit = (fitline.iv if "~ z" in formula else fitline.ols)(formula, data, **options)
    fit.save(tmp_path / "first.json")
    fitline.load(tmp_path / "first.json").save(tmp_path / "second.json")
    new = data | {"firm": np.append(firm[1:], 1000)}
    expected = fit.predict_interval(new, unseen="average").to_numpy()
    found = fitline.load(tmp_path / "second.json").predict_interval(new, unseen="average").to_numpy()
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_file_too_large_for_the_effects_errors_refuses_intervals(tmp_path, monkeypatch):
    monkeypatch.setattr("fitline.storage.level_errors.MOST_NUMBERS", 5)
    fitline.ols("y ~ bmi | age", "example:diabetes").save(tmp_path / "model.json")
    with pytest.raises(fitline.FitlineError, match="no errors of absorbed effects"):
        fitline.load(tmp_path / "model.json").predict_interval("example:diabetes")


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize(("dtype", "mean", "slope"), [("f4", 0, 2), ("f8", 1e6, 2), ("f8", 1e7, 1e-9)])
def test_a_fit_that_is_perfect_to_its_rounding_has_residuals(dtype, mean, slope):
    random = np.random.default_rng(0)
    x, firm = random.normal(size=200), random.integers(10, size=200)
    data = {"x": x, "firm": firm, "y": (mean + slope * x + 0.3 * firm).astype(dtype)}
    fit = fitline.ols("y ~ x | firm", data)
    assert np.abs(fit.residuals).max() < 4 * np.spacing(data["y"].max())
    data["y"][7] += 0.01
    with pytest.raises(FitlineError, match="has changed"):
        fit.influence()
