"""Many responses: each must be what its own fit is."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fitline
from fitline import FitlineError, FitlineWarning
from fitline.cli import main
from fitline.data.table import Table
from fitline.estimators import LinearRegression

RNG = np.random.default_rng(3)
N = 300
X = RNG.normal(size=(N, 3)) + np.array([0, 100, 5])
Y = X @ RNG.normal(size=(3, 6)) + RNG.normal(size=(N, 6)) + 500


def holes(values, share, seed):
    return np.where(np.random.default_rng(seed).random(N) < share, np.nan, values)


DATA = pl.DataFrame(
    {
        "x": holes(X[:, 0], 0.02, 0),
        "z": X[:, 1],
        "g": RNG.choice(list("pqr"), N),
        "w": RNG.integers(0, 4, N),
        "a": Y[:, 0],
        "b": Y[:, 1],
        "gappy": holes(Y[:, 2], 0.1, 1),
        "alike": holes(Y[:, 3], 0.1, 1),
        "other": holes(Y[:, 4], 0.1, 2),
        "close": 3 * X[:, 1] + 1e-4 * RNG.normal(size=N),
        "closer": 1e9 + X[:, 1] + 1e-3 * RNG.normal(size=N),
        "flat": np.full(N, 2.5),
    }
)
LEFT = ["a", "b", "gappy", "alike", "other", "close", "closer", "flat", "log(a)", "I(alike - b)"]


def assert_own(fits, label, own):
    place, member = list(fits).index(label), fits[label]
    columns = [fits.terms.index(term) for term in own.terms]
    slack = 1e-10 * np.nan_to_num(own.se)
    for coef, se in [(fits.coef[place, columns], fits.se[place, columns]), (member.coef, member.se)]:
        assert np.isclose(coef, own.coef, 1e-10, slack, equal_nan=True).all(), label
        assert_allclose(se, own.se, 1e-10, err_msg=label)
    row = fits.statistics().row(fits.groups.index(label), named=True)
    assert (row["n"], row["n_dropped"]) == (own.n, own.n_dropped)
    assert_allclose([row["r_squared"], row["sigma"], member.aic], [own.r_squared, own.sigma, own.aic], 1e-10)
    assert (member.formula, member.notes, member.ranges) == (own.formula, own.notes, own.ranges)


@pytest.fixture(params=["numpy", "compiled"])
def route(request, monkeypatch):
    monkeypatch.setattr(
        "fitline.estimation.responses.worth_compiling", lambda *_: request.param == "compiled"
    )


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("x + z", {}),
        ("x * g + ns(z, 3)", {"weights": "w"}),
        ("0 + g + x", {"frequency_weights": "w", "where": "z > 99"}),
        ("x + z - 1", {}),
        ("x + z", {"weights": "w"}),
        ("x + I(2 * x) + offset(z)", {}),
        ("z + z^2 + z^3", {}),
        ("lag(z) + z", {}),
        ("x + z", {"se": "hc3"}),
        ("x + z | g", {}),
    ],
)
def test_each_response_is_its_own_fit(right, options, route):
    fits = fitline.ols(f"cbind({', '.join(LEFT)}) ~ {right}", DATA, **options)
    assert list(fits) == LEFT
    for label in LEFT:
        assert_own(fits, label, own := fitline.ols(f"{label} ~ {right}", DATA, **options))
    assert_allclose(fits.residuals[:, -1], own.residuals, atol=1e-9)
    assert_allclose(fits.predict(DATA)[:, -1], own.predict(DATA), 1e-9)


@given(st.integers(0, 10**6), st.integers(8, 200), st.sampled_from("CF"))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_any_offset_noise_and_gaps(seed, rows, order):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2)) * 10.0 ** rng.integers(-3, 4, 2) + 10.0 ** rng.integers(0, 4)
    y = x @ rng.normal(size=(2, 5)) + rng.normal(size=(rows, 5)) * 10.0 ** rng.integers(-6, 3, 5)
    y[rng.integers(0, rows, 2), rng.integers(0, 5, 2)] = np.nan
    fits = fitline.ols(x, np.array(y, order=order))
    for place, column in enumerate(y.T):
        own = fitline.ols(x, column)
        assert np.isclose(fits.coef[place], own.coef, 1e-10, 1e-10 * own.se).all()
        assert_allclose(fits.se[place], own.se, 1e-10)


def test_every_kind_of_y():
    expected = np.linalg.lstsq(np.column_stack([np.ones(N), X]), Y)[0].T
    frame, named = pd.DataFrame(X, columns=list("uvw")), pd.DataFrame(Y, columns=list("abcdef"))
    for x, y, names in [
        (X, Y, [f"y{k}" for k in range(1, 7)]),
        (X.tolist(), Y.tolist(), [f"y{k}" for k in range(1, 7)]),
        (frame, named, list("abcdef")),
        (frame, named[::-1], list("abcdef")),
        (X, pl.from_pandas(named), list("abcdef")),
    ]:
        fits = fitline.ols(x, y)
        assert list(fits) == names
        assert_allclose(fits.coef, expected, 1e-9)
        assert_allclose(fits.predict(X[:2]), expected[:, 0] + X[:2] @ expected[:, 1:].T, 1e-9)
    assert isinstance(fitline.ols(X, Y[:, :1]), fitline.Fit)
    assert_allclose(fitline.ridge(X, Y, alpha=1).coef[2], fitline.ridge(X, Y[:, 2], alpha=1).coef)


def test_one_pass_serves_all(monkeypatch):
    passes, reduce = [], Table.reduce
    monkeypatch.setattr(Table, "reduce", lambda *args: passes.append(1) or reduce(*args))
    fits = fitline.ols(X, Y)
    assert fits["y4"].r_squared == pytest.approx(fits.statistics()["r_squared"][3])
    assert len(passes) == 1


def test_a_stream_is_read_once_and_a_gap_costs_only_its_own_response():
    rows = DATA.select("z", "a", "gappy")
    fits = fitline.ols("cbind(a, gappy) ~ z", rows.iter_slices(70))
    assert_allclose(fits.coef, fitline.ols("cbind(a, gappy) ~ .", rows).coef, 1e-10)
    assert (fits["a"].n, fits["gappy"].n) == (N, rows["gappy"].is_not_nan().sum())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("rows", "columns", "count"), [(700, 17, 27), (21_000, 2, 8), (21_000, 9, 17)])
def test_many_responses_in_either_layout(rows, columns, count, order, route):
    rng = np.random.default_rng(rows)
    x = rng.normal(50, 1, (rows, columns))
    y = np.array(x @ rng.normal(size=(columns, count)) + rng.normal(size=(rows, count)), order=order)
    x[::50, 0] = np.nan
    fits = fitline.ols(x, y)
    assert len(fits._family.together) == 1
    for place, label in enumerate(fits):
        own = fitline.ols(x, y[:, place])
        assert np.isclose(fits.coef[place], own.coef, 1e-10, 1e-10 * own.se).all()
        assert_allclose(fits.se[place], own.se, 1e-10)
        assert fits[label].ranges[label] == own.ranges["y"]


def test_the_estimator_has_each_target_s_errors_and_can_go_on():
    y = np.column_stack([Y, X[:, 0], np.ones(N)])
    model = pickle.loads(pickle.dumps(LinearRegression().fit(X[:200], y[:200])))
    fits = fitline.ols(X[:200], y[:200])
    assert_allclose(model.coef_, fits.coef[:, 1:], atol=1e-12)
    assert_allclose(model.coef_se_, fits.se[:, 1:], atol=1e-12)
    assert_allclose(model.summary(2).se, fits.se[2])
    assert_allclose(model.partial_fit(X[200:], y[200:]).coef_se_, fitline.ols(X, y).se[:, 1:], atol=1e-12)


@pytest.mark.parametrize("by", [None, "g"])
def test_fit_save_and_predict_at_the_command_line(by, tmp_path):
    DATA.fill_nan(None).write_csv(data := tmp_path / "data.csv")
    formula, model = "cbind(a, log(b), gappy) ~ x + z", tmp_path / "model.json"

    def run(*words):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    assert formula in run("fit", data, formula, "--save", model, *["--by", by] * bool(by))
    out = pl.read_csv(io.StringIO(run("predict", model, data, "--interval", "mean")))
    fits, own = fitline.ols(formula, DATA, by=by), fitline.ols("gappy ~ x + z", DATA, by=by)
    assert_allclose(out.select("predicted_a", "predicted_log(b)", "predicted_gappy"), fits.predict(DATA))
    assert_allclose(out["upper_gappy"], own.predict_interval(DATA, "mean")["upper"])
    assert_allclose(fitline.load(model).se, fits.se)
    assert_allclose(pickle.loads(pickle.dumps(fits)).predict(DATA), fits.predict(DATA))


def test_a_response_that_cannot_be_fitted_harms_no_other():
    with pytest.warns(FitlineWarning, match=r"log\(x\)"):
        fits = fitline.ols("cbind(log(x), a, b, g) ~ z", DATA)
    assert list(fits) == ["a", "b"]
    assert "undefined" in fits.failed["log(x)"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cbind(a, bb) ~ x", DATA), "Did you mean 'b'"),
        (("cbind(a, a) ~ x", DATA), "twice"),
        (("cbind(a, x) ~ x", DATA), "both sides"),
        ((X, Y[1:]), "299"),
        ((DATA.select("x", "a"), DATA.select("a", "b")), "Rename"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(FitlineError, match=message), warnings.catch_warnings(action="error"):
        fitline.ols(*arguments)


@pytest.mark.parametrize("order", "CF")
def test_long_tables_start_from_a_pilot_fit_with_or_without_the_kernel(order, monkeypatch):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(30_001, 2)), rng.random(30_001)
    y = np.array(1e3 * x @ rng.normal(size=(2, 4)) + rng.normal(size=(30_001, 4)), order=order)
    y[7, 2:], x[11, 0] = np.nan, np.nan
    for compiled in (False, True):
        monkeypatch.setattr("fitline.estimation.responses.worth_compiling", lambda _, on=compiled: on)
        fits = fitline.ols(x, y, weights=weights)
        for place in (0, 3):
            own = fitline.ols(x, y[:, place], weights=weights)
            assert_allclose([fits.coef[place], fits.se[place]], [own.coef, own.se], 1e-10)
            assert fits[f"y{place + 1}"].ranges[f"y{place + 1}"] == own.ranges["y"]
