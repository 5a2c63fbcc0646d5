import json
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline import FitlineError
from fitline.cli import main
from fitline.fitting.frame import model_frame
from fitline.formula.learn import learn
from fitline.moments import summarise
from fitline.moments.sample import Sample
from fitline.solvers import exact


def test_published_figures(shared_data):
    fit = fitline.ols("Y ~ X", "example:auto_insurance")
    assert [*fit.coef, fit.r_squared] == pytest.approx([19.9944857591, 3.41382356007, 0.833346672], rel=1e-9)
    advertising = shared_data / "textbook" / "Advertising.csv"
    fit = fitline.ols("Sales ~ TV + Radio + Newspaper", advertising)
    assert fit.coef.round(3).tolist() == [2.939, 0.046, 0.189, -0.001]
    assert fit.t_values.round(2).tolist() == [9.42, 32.81, 21.89, -0.18]
    assert (round(fit.sigma, 2), round(fit.r_squared, 3), round(fit.f_statistic)) == (1.69, 0.897, 570)
    assert fitline.ols("Sales ~ TV * Radio", advertising).t_values.round(2).tolist() == [
        27.23,
        12.7,
        3.24,
        20.73,
    ]
    fit = fitline.ols("mpg ~ horsepower + horsepower^2", shared_data / "textbook" / "Auto.csv")
    assert (fit.coef.round(4).tolist(), fit.n) == ([56.9001, -0.4662, 0.0012], 392)


def test_summary_agrees_with_statsmodels():
    data = fitline.example("diabetes").to_pandas()
    ours, theirs = (
        fitline.ols("y ~ bmi + bp + sex * s5", data),
        smf.ols("y ~ bmi + bp + sex * s5", data).fit(),
    )
    table = np.column_stack([theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int(0.1)])
    assert ours.coefficients(0.9).set_index("term").to_numpy() == pytest.approx(table, rel=1e-9)
    names = {"r_squared": "rsquared", "adj_r_squared": "rsquared_adj", "f_statistic": "fvalue", "aic": "aic"}
    for name, their_name in (
        names | {"f_p_value": "f_pvalue", "log_likelihood": "llf", "bic": "bic"}
    ).items():
        assert ours.to_dict()[name] == pytest.approx(getattr(theirs, their_name), rel=1e-9, abs=0)
    new = data.iloc[[9, 4]]
    interval = ours.predict_interval(new, kind="mean")
    assert interval.index.tolist() == [9, 4]
    assert interval[["lower", "upper"]].to_numpy() == pytest.approx(theirs.get_prediction(new).conf_int())


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "lists": lambda X: X.tolist(),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "pyarrow": lambda X: pl.DataFrame(X).to_arrow(),
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ("f2", "f4", "g", ">f8", "i1", "u2", "i4", "i8")
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("rows", [9001, 30_001])
def test_any_layout_and_type(layout, rows, compiled, monkeypatch):
    monkeypatch.setattr(summarise, "worth_compiling", lambda *_: compiled)
    rng = np.random.default_rng(0)
    X = rng.integers(-50, 50, (rows, 3)) + 50.0
    y = X.sum(axis=1) + 9 * rng.normal(size=len(X))
    y[[5, 8000]] = np.nan
    X.flags.writeable = y.flags.writeable = False
    fit = fitline.ols(LAYOUTS[layout](X), y)
    design = np.column_stack([np.ones(len(X)), X])
    expected = np.linalg.lstsq(design[~np.isnan(y)], y[~np.isnan(y)])[0]
    assert fit.coef == pytest.approx(expected, rel=1e-10)
    assert fit.predict(LAYOUTS[layout](X)) == pytest.approx(design @ expected, rel=1e-10)
    assert next(iter(fit.ranges.values())) == (0, 99)


@given(st.integers(0, 2**32), st.integers(1, 59), st.sampled_from([0, 1, 3]))
def test_moments_add(seed, cut, depth):
    rng = np.random.default_rng(seed)
    data = pl.DataFrame({"x": np.sort(rng.normal(50, 1, 60)), "g": [*"abc"] * 20, "y": rng.normal(size=60)})
    problem = model_frame("y ~ x + g", data)
    design = learn(problem.terms, problem.table, problem.selection)
    first, second = (
        Sample(model_frame("y ~ x + g", part).table, design, problem.selection).moments(depth)
        for part in (data[:cut], data[cut:])
    )
    whole = fitline.ols("y ~ x + g", data)
    assert (np.abs(exact.solve(first + second, design.slots).coef - whole.coef) < 1e-11 * whole.se).all()


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize(
    "right", ["x + C(g)", "0 + C(g) + x", "C(g)", "C(h) + x * C(k) + C(g)", "C(g) + h + x", "h + C(g)"]
)
def test_eliminating_a_wide_factor_changes_nothing(right, monkeypatch):
    rng = np.random.default_rng(0)
    g = rng.integers(0, 90, 2000)
    data = {
        "g": g,
        "h": g % 5,
        "k": rng.integers(0, 3, 2000),
        "w": rng.random(2000),
        "x": rng.normal(50, 1, 2000),
    }
    data["y"] = data["x"] + g + rng.normal(size=2000)
    eliminated = fitline.ols(f"y ~ {right}", data, weights="w")
    monkeypatch.setattr(exact, "eliminable", lambda *_: False)
    dense = fitline.ols(f"y ~ {right}", data, weights="w")
    assert eliminated.coef == pytest.approx(dense.coef, rel=1e-9, nan_ok=True)
    assert eliminated.se == pytest.approx(dense.se, rel=1e-10, nan_ok=True)
    assert eliminated.predict_interval(data).to_numpy() == pytest.approx(
        dense.predict_interval(data).to_numpy(), rel=1e-9
    )
    roots = [fit._model.estimate.solution.root for fit in (eliminated, dense)]
    assert np.allclose(roots[0] @ roots[0].T, roots[1] @ roots[1].T, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.empty((0, 2)), np.empty(0)), "no rows"),
        (("y ~ x", {"x": [], "y": []}), "no rows"),
        ((np.eye(3), np.arange(3)), "4 coefficients but only 3 usable rows"),
        ((np.ones((5, 1)), np.ones(4)), "4"),
        (([1, 2, 3], [np.nan] * 3), "y missing in 3"),
        (([1, 2, 3], ["a", "b", "c"]), "holds text"),
        (([1e200, 2e200, 4e200], [1, 2, 3]), "other units"),
        (([1e-200, 2e-200, 4e-200], [1, 2, 3]), "other units"),
        (("y ~ .", {"id": [f"p{k}q" for k in range(50)], "y": range(50)}), "names the rows"),
        ((np.broadcast_to(1.0, (20_000, 12_000)), np.ones(20_000)), "10,000"),
        (("y ~ C(a):C(b)", {"a": np.arange(999) % 200, "b": np.arange(999) % 199, "y": range(999)}), "limit"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(FitlineError, match=message):
        fitline.ols(*arguments)


def test_a_misspelt_option_is_an_error():
    with pytest.raises(FitlineError, match=r"'wieghts'\. Did you mean 'weights'"):
        fitline.ols("Y ~ X", "example:auto_insurance", wieghts="X")


def test_large_input_is_not_copied_and_threads_agree():
    X = np.random.default_rng(0).random((1_500_000, 10))
    X[::1000, 3] = np.nan
    expected = [fitline.ols(X[:, 1:], X[:, 0]).coef for _ in range(2)][-1]
    tracemalloc.start()
    fitline.ols(X[:, 1:], X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    with ThreadPoolExecutor(4) as pool:
        for fit in pool.map(lambda _: fitline.ols(X[:, 1:], X[:, 0]), range(4)):
            assert fit.coef == pytest.approx(expected, abs=1e-14)


def test_a_pickled_fit_predicts_without_its_rows(twelve):
    fit = fitline.ols("y ~ scale(x) + g", twelve)
    copy = pickle.loads(pickle.dumps(fit))
    assert copy._model.table is None
    assert str(copy) == str(fit)
    assert copy.predict_interval(twelve).equals(fit.predict_interval(twelve))


def test_names_stay_text():
    fit = fitline.ols("y ~ .", {"<b>\x1b[31m": [1, 2, 4, 5], "y": [1, 3, 2, 5]})
    assert "&lt;b&gt;" in fit._repr_html_()
    assert "<b>" not in fit._repr_html_()
    assert "\x1b" not in str(fit)


def test_command_line():
    def run(*arguments):
        return CliRunner().invoke(main, arguments)

    assert "Y = 19.9945 + 3.41382 X" in run("fit", "example:auto_insurance").stdout
    printed = json.loads(run("fit", "example:diabetes", "--y", "bp", "--x", "age", "--json").stdout)
    assert printed == fitline.ols("bp ~ age", "example:diabetes").to_dict()
    refused = run("fit", "example:diabetes", "y ~ bmii")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "Did you mean 'bmi'?" in refused.stderr
    assert run("fit", "example:diabetes", "--wieghts", "bp").exit_code == 2
    assert "Brase" in run("examples").stdout


def test_small_fits_import_nothing_heavy():
    script = "import sys, fitline; print(fitline.ols('y ~ .', 'example:diabetes')); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numba", "pandas", "matplotlib", "scipy.stats", "sklearn"} & set(loaded)


@pytest.mark.filterwarnings("error::fitline.FitlineWarning")
def test_a_prediction_that_rests_on_an_aliased_term_warns(twelve):
    data = twelve.with_columns(total=pl.col("x") + pl.col("z") + 1e6)
    for formula, unseen in (
        ("y ~ g * h", {"g": "a", "h": "n"}),
        ("y ~ x + z + total", {"x": 1, "z": 1, "total": 1e6}),
    ):
        with pytest.warns(fitline.FitlineWarning, match="Aliased"):
            fit = fitline.ols(formula, data)
        assert np.isfinite(fit.predict(data)).all()
        with pytest.warns(fitline.FitlineWarning, match="depend on the aliased"):
            fit.predict(unseen)


def test_the_command_line_explains_slips(twelve, tmp_path):
    twelve.write_csv(path := str(tmp_path / "twelve.csv"))
    twelve.drop("y").write_csv(no_y := str(tmp_path / "no_y.csv"))
    for arguments, status, message in [
        ([no_y], 1, "last column, 'h', but it holds text"),
        (["y~x", path], 2, "DATA comes first"),
        ([path, "--se", "hc4"], 2, "hc3"),
        ([path, "y ~ x", "--no-shuffle"], 1, "Give a test size"),
    ]:
        result = CliRunner().invoke(main, ["fit", *arguments])
        assert (result.exit_code, message in result.stderr) == (status, True)
