"""Robust fits against lmrob and rlm, whose figures robust.R wrote, and through every interface."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fitline
from fitline.cli import main
from fitline.estimation import reader
from fitline.methods import robust
from fitline.solvers import m_estimation, thin
from fitline.solvers import robust as solver

R = json.loads(Path(__file__).with_name("robust.json").read_text())
STARS = R["stars"]["formula"], R["stars"]["data"]
both = pytest.mark.parametrize("method", ["mm", "huber"])


def contaminated(n, seed=0):
    random = np.random.default_rng(seed)
    x, g = random.lognormal(size=n), random.integers(0, 3, n)
    y = 1 + 2 * x + g + random.exponential(size=n) * (1 + x / 4) + 40 * (random.random(n) < 0.1)
    more = {"w": random.integers(1, 4, n), "firm": random.integers(0, 25, n)}
    return pd.DataFrame({"x": x, "g": np.array(list("abc"))[g], "y": y, **more})


@both
@pytest.mark.parametrize("name", R)
def test_equals_r(name, method):
    case, expected = R[name], R[name][method]
    fit = fitline.robust(
        case["formula"], case["data"], method=method, weights=case["weights"], se="classical"
    )
    assert_allclose(fit.coef, expected["coef"], rtol=1e-7)
    assert_allclose([fit.sigma, *fit.se], [expected["scale"], *expected["se"]], rtol=1e-7)
    assert_allclose(fit.robust_weights, expected["weights"], atol=1e-7)


@pytest.mark.parametrize("name", R)
def test_hubers_sandwich_equals_r(name):
    case = R[name]
    fit = fitline.robust(case["formula"], case["data"], method="huber", weights=case["weights"], se="hc0")
    assert_allclose(fit.se, case["huber"]["hc0"], rtol=1e-7)


def test_huber_on_twelve_rows():
    fit = fitline.robust("y ~ x", Path(__file__).parents[1] / "data" / "twelve.csv", method="huber")
    assert_allclose(fit.coef, [9.67730146, 2.60241825], rtol=1e-8)


def test_names_and_draws_the_giants():
    data = pd.DataFrame(STARS[1], index=range(1, 48))
    fit = fitline.robust(STARS[0], data, seed=7)
    assert_allclose(fit.coef, [-4.96939, 2.25316], rtol=1e-5)
    assert fit.set_aside == [11, 20, 30, 34]
    ax = fit.plot().axes[0]
    x, y = next(line for line in ax.lines if line.get_label() == "least squares").get_data()
    assert np.polyfit(x, y, 1)[0] == pytest.approx(-0.4133, abs=1e-4)
    assert "set aside (4 rows)" in ax.get_legend_handles_labels()[1]


@both
@pytest.mark.parametrize("n", [30, 8000])
def test_exact_fit(method, n):
    x = np.random.default_rng(1).normal(size=n)
    y = 1 + 2 * x
    y[: n // 5] += 5 + np.arange(n // 5) % 7
    fit = fitline.robust(x, y, method=method)
    assert_allclose(fit.coef, [1, 2], rtol=1e-10)
    assert (fit.sigma, fit.set_aside) == (0, list(range(n // 5)))
    assert np.isnan(fit.p_values).all()


def test_the_size_of_an_outlier_is_nothing_to_mm():
    data, fits = contaminated(60), []
    for size in (1e3, 1e14):
        data.loc[0, "y"], data.loc[1, "x"] = size, size
        fits.append(fitline.robust("y ~ x + g", data))
    assert_allclose(*([fit.coef, fit.se] for fit in fits), rtol=1e-7)


@pytest.mark.parametrize("rows", [60, 20_000])
def test_the_size_of_a_wild_response_is_nothing_to_huber(rows):
    data, wild = contaminated(rows), np.arange(rows) % 20 == 0
    fits = [
        fitline.robust("y ~ x + g", data.assign(y=data.y.mask(wild, size)), method="huber")
        for size in (1e9, 1e16, 9.97e36)
    ]
    for fit in fits[1:]:
        assert_allclose([fit.coef, fit.se], [fits[0].coef, fits[0].se], rtol=1e-7)


@both
@pytest.mark.parametrize("rows", [1500, 8000])
def test_sparse_levels_give_what_dense_columns_do(method, rows, monkeypatch):
    data = contaminated(rows).assign(g=np.arange(rows) % 70)
    sparse = fitline.robust("y ~ x + C(g)", data, method=method, weights="w")
    monkeypatch.setattr(thin, "sparse_if_thin", lambda x: x)
    monkeypatch.setattr(m_estimation, "_FEW_COLUMNS", 1000)
    dense = fitline.robust("y ~ x + C(g)", data, method=method, weights="w")
    assert_allclose([sparse.coef, sparse.se], [dense.coef, dense.se], rtol=1e-7)


def test_huber_solves_its_equations_when_levels_differ_in_spread():
    random, g = np.random.default_rng(0), np.arange(20_000) % 20
    y = random.normal(size=len(g)) * np.where(g % 3 == 1, 1e4, 1)
    fit = fitline.robust("y ~ C(g)", {"y": y, "g": g}, method="huber")
    assert_allclose(np.bincount(g, (fit.residuals / fit.sigma).clip(-1.345, 1.345)), 0, atol=1e-6)
    assert fit.sigma == pytest.approx(np.median(np.abs(fit.residuals)) / 0.6745)


def test_many_levels_with_outliers_in_most():
    random, g = np.random.default_rng(2), np.arange(600) % 40
    wild = random.random(600) < 0.15
    fit = fitline.robust("y ~ 0 + C(g)", {"g": g, "y": 10 * g + random.normal(size=600) + 100 * wild})
    assert_allclose(fit.coef, 10 * np.arange(40), atol=1.5)
    assert fit.set_aside == np.flatnonzero(wild).tolist()


@both
def test_frequencies_are_repeats(method):
    data = contaminated(80)
    counted = fitline.robust("y ~ x + g", data, method=method, frequency_weights="w")
    repeated = fitline.robust("y ~ x + g", data.loc[data.index.repeat(data.w)], method=method)
    assert_allclose([counted.coef, counted.se], [repeated.coef, repeated.se], rtol=1e-7)


@both
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"frequency_weights": "w"}, {"se": "cluster:firm"}]
)
def test_passes_give_what_holding_the_rows_does(method, options, monkeypatch):
    data = contaminated(12_000)
    data.loc[:4, "g"] = "rare"
    with monkeypatch.context() as patch:
        patch.setattr(robust, "_SAMPLE_ROWS", 20_000)
        expected = fitline.robust("y ~ x + g", data, method=method, **options)
    monkeypatch.setattr(reader, "_HELD_CELLS", 0)
    monkeypatch.setattr(reader, "_BATCH_CELLS", 0)
    monkeypatch.setattr(solver, "MOST_PASSES", 10)
    fit = fitline.robust("y ~ x + g", data, method=method, **options)
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-7)


@both
def test_dask_and_files(method, tmp_path):
    dask = pytest.importorskip("dask.dataframe")
    data = contaminated(9000)
    data.to_parquet(tmp_path / "rows.parquet")
    expected = fitline.robust("y ~ x + g", data, method=method)
    for source in dask.from_pandas(data, npartitions=3), tmp_path / "rows.parquet":
        fit = fitline.robust("y ~ x + g", source, method=method)
        assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-7)


def test_running_out_of_passes_is_an_error(monkeypatch):
    monkeypatch.setattr(solver, "MOST_PASSES", 0)
    with pytest.raises(fitline.FitlineError, match="did not converge"):
        fitline.robust("y ~ x", contaminated(9000))


def test_clusters_of_one_row_are_hc2():
    data = contaminated(50).assign(own=range(50))
    assert_allclose(*(fitline.robust("y ~ x", data, se=se).se for se in ("cluster:own", "hc2")), rtol=1e-8)


@both
def test_groups_saving_tables_and_reports(method, tmp_path):
    data = contaminated(150)
    fit = fitline.robust("y ~ x", data[data.g == "b"], method=method)
    fits = fitline.robust("y ~ x", data, method=method, by="g")
    assert_allclose([fits["b"].coef, fits["b"].se], [fit.coef, fit.se], rtol=1e-8)
    fit.save(tmp_path / "fit.json")
    loaded = fitline.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    assert_allclose(loaded.predict_interval(data), fit.predict_interval(data))
    assert f"{fit.coef[1]:.3f}" in str(fitline.table([fit, fitline.ols("y ~ x", data)]))
    assert "Robust" in fit.report(tmp_path / "report.md").read_text()


def test_aliased_terms():
    data = contaminated(60).eval("twice = 2 * x")
    with pytest.warns(fitline.FitlineWarning, match="Aliased"):
        fit = fitline.robust("y ~ x + twice", data)
    assert_allclose(fit.predict(data), fitline.robust("y ~ x", data).fitted)


def test_command(tmp_path):
    pd.DataFrame(STARS[1]).to_csv(path := tmp_path / "stars.csv", index=False)
    output = CliRunner().invoke(main, ["fit", str(path), "--method", "mm", "--seed", "3"]).output
    assert "light = -4.96939 + 2.25316 temperature" in output
    assert "lines 12, 21, 31 and 35" in output


def test_refusals():
    with pytest.raises(fitline.FitlineError, match="huber"):
        fitline.robust(*STARS, method="lts")
    with pytest.raises(fitline.FitlineError, match="more rows than coefficients"):
        fitline.robust([1, 2], [1, 3])
    with pytest.raises(fitline.FitlineError, match=r"fitline\.robust"):
        fitline.ols(*STARS).set_aside  # noqa: B018


def test_default_errors_are_hc3_rising_to_hc4():
    data = contaminated(100)
    fit, x = fitline.robust("y ~ x", data, method="huber"), np.column_stack([np.ones(100), data.x])
    w = fit.robust_weights
    h = (np.linalg.qr(x * w[:, None] ** 0.5)[0] ** 2).sum(axis=1)
    moves = np.linalg.solve(x[w == 1].T @ x[w == 1], x.T * w * fit.residuals)
    inflation = (1 - h) ** -np.clip(h / h.mean() / 2, 1, 2)
    assert_allclose(fit.se, np.linalg.norm(moves * inflation, axis=1), rtol=1e-8)


def test_a_level_of_one_row_has_no_error():
    data = contaminated(40)
    data.loc[0, "g"] = "z"
    assert np.isnan(fitline.robust("y ~ x + g", data).se).tolist() == [False, False, False, False, True]


@both
@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-9, -3.0, 1e12]), tilt=st.integers(-100, 100))
def test_follows_a_change_of_units_or_of_line(method, seed, unit, tilt):
    data = contaminated(60, seed)
    fit, changed = (
        fitline.robust(data[["x"]], y, method=method) for y in (data.y, unit * (data.y + tilt * data.x))
    )
    assert_allclose([changed.coef / unit - [0, tilt], changed.se / abs(unit)], [fit.coef, fit.se], rtol=1e-6)
