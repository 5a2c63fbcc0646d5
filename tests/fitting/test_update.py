import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from agreement import assert_same_fit
from click.testing import CliRunner
from exact import correct_digits, exact_fit

import fitline
from fitline.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@pytest.fixture(scope="module")
def data():
    """The levels that sort first, and so become the baselines, arrive last."""
    random = np.random.default_rng(1)
    x, z = np.sort(random.uniform(1, 9, 600)), random.normal(size=600)
    g = np.where(np.arange(600) < 300, random.choice(["m", "n"], 600), random.choice(list("abmnz"), 600))
    h = np.where(np.arange(600) < 450, random.choice(list("qrs"), 600), random.choice(list("pq"), 600))
    y = 3 + x * z + 0.2 * x**2 + (g == "a") + random.normal(size=600)
    z[::41] = np.nan
    return pl.DataFrame({"x": x, "z": z, "g": g, "h": h, "w": random.integers(0, 4, 600), "y": y})


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z",
        "y ~ x - 1",
        "y ~ x * g + h",
        "y ~ g * h + z",
        "y ~ g + x - 1",
        'y ~ C(g, ref="n") + log(x)',
        "y ~ center(x) + scale(z)",
        "y ~ center(x) - 1",
        "scale(y) ~ scale(x) * scale(z)",
        "y ~ center(x) + I(center(x)^2) + z",
        "y ~ poly(x, 4) + poly(z, 2)",
        "y ~ poly(x, 2) * g + h",
        "y ~ h + scale(log(x)) * g",
        "y ~ poly(scale(x), 2) + scale(center(z))",
        "y ~ poly(center(x), 3, raw=True) + I(center(z) / 10)",
        "y ~ x + z + I(x + z)",
    ],
)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"frequency_weights": "w"}], ids=str)
def test_updates_equal_a_refit(data, formula, options):
    fit = fitline.ols(formula, data[:150], **options)
    for start, stop in [(150, 151), (151, 400), (400, 600)]:
        fit = fit.update(data[start:stop])
    whole = fitline.ols(formula, data, **options)
    assert_same_fit(fit, whole)
    assert fit.digits >= 10
    assert fit.ranges == whole.ranges
    assert fit.notes == whole.notes
    assert fit.aic == pytest.approx(whole.aic, rel=1e-10)
    np.testing.assert_allclose(fit.predict(data), whole.predict(data), atol=1e-9)


FIRST_BATCHES = {
    "far away": lambda x, noise: (x + 1e9, 2 * (x + 1e9) + noise),
    "narrow": lambda x, noise: (1e-7 * x, noise),
    "wide": lambda x, noise: (1e7 * x, 2e7 * x + noise),
    "steep": lambda x, noise: (x, 1e8 * x + noise),
    "constant x": lambda x, noise: (0 * x + 0.1, noise),
    "perfect": lambda x, noise: (np.round(8 * x), 3 * np.round(8 * x)),
}


@pytest.mark.parametrize("first", FIRST_BATCHES)
@pytest.mark.parametrize("sizes", [(300, 300), (3, 2000), (2000, 3)], ids=str)
def test_a_first_batch_unlike_the_rest_costs_no_digits(first, sizes):
    random = np.random.default_rng(2)
    x, noise = random.normal(size=(2, sum(sizes)))
    y = 2 * x + noise
    old = slice(sizes[0])
    x[old], y[old] = FIRST_BATCHES[first](x[old], noise[old])
    frame = pl.DataFrame({"x": x, "y": y})
    fit = fitline.ols("y ~ x", frame[old]).update(frame[sizes[0] :])
    assert correct_digits(fit, *exact_fit([np.ones(len(x)), x], y)) >= 11
    assert fit.digits >= 10
    centred = fitline.ols("y ~ center(x)", frame[old]).update(frame[sizes[0] :])
    mean = Fraction(centred._model.design.states["center(x)"]["mean"])
    assert float(mean) == pytest.approx(x.mean(), rel=1e-12)
    assert correct_digits(centred, *exact_fit([np.ones(len(x)), [Fraction(v) - mean for v in x]], y)) >= 11


def test_a_polynomial_learned_on_a_sliver_of_the_range():
    random = np.random.default_rng(3)
    x = np.append(random.uniform(2000, 2000.01, 200), random.uniform(1900, 2100, 400))
    frame = pl.DataFrame({"x": x, "y": np.sin(x / 50) + 1e-3 * random.normal(size=600)})
    formula = "y ~ poly(x, 5)"
    assert_same_fit(fitline.ols(formula, frame[:200]).update(frame[200:]), fitline.ols(formula, frame))


def test_row_by_row(twelve):
    fit = fitline.ols("y ~ x", twelve[:2])
    for row in twelve[2:].iter_rows(named=True):
        fit = fit.update(row)
    assert fit.coef == pytest.approx([9.89393939, 2.58041958])
    assert_same_fit(fit, fitline.ols("y ~ x", twelve), 13)


def test_a_wide_factor_gains_levels():
    random = np.random.default_rng(4)
    firm = np.sort(random.integers(0, 3000, 30000))[::-1]
    frame = pl.DataFrame({"firm": firm, "x": random.normal(size=30000), "y": random.normal(size=30000)})
    formula = "y ~ scale(x) + C(firm)"
    assert_same_fit(fitline.ols(formula, frame[:9000]).update(frame[9000:]), fitline.ols(formula, frame))


def test_a_declared_order_is_kept(twelve):
    frame = twelve.to_pandas().sort_values("g")
    frame["g"] = pd.Categorical(frame["g"], ["d", "b", "a", "c"])
    assert_same_fit(fitline.ols("y ~ g", frame[:6]).update(frame[6:]), fitline.ols("y ~ g", frame))


def test_arrays_and_their_weights():
    X, y, w = (np.random.default_rng(5).uniform(size=shape) for shape in ((50, 3), 50, 50))
    fit = fitline.ols(X[:20], y[:20] + X[:20, 1] ** 2, weights=w[:20])
    y = y + X[:, 1] ** 2
    updated = fit.update(X[20:49], y[20:49], weights=w[20:49]).update(X[49], y[49], weights=w[49])
    assert_same_fit(updated, fitline.ols(X, y, weights=w))
    assert fit.n == 20
    with pytest.raises(fitline.FitlineError, match="weights too"):
        fit.update(X, y)
    with pytest.raises(fitline.FitlineError, match="no response"):
        fit.update(X, weights=w)


def test_rows_that_add_nothing(twelve):
    fit = fitline.ols("y ~ scale(x) + g", twelve)
    assert_same_fit(fit.update(twelve[:0]), fit)
    gap = fit.update({"x": None, "g": "new", "y": 1.0})
    assert (gap.n, gap.n_dropped, gap.terms) == (12, 1, fit.terms)


def test_the_old_rows_are_not_needed(twelve):
    fit = pickle.loads(pickle.dumps(fitline.ols("y ~ x", twelve[:6])))
    updated = fit.update(twelve[6:])
    assert_same_fit(updated, fitline.ols("y ~ x", twelve))
    with pytest.raises(fitline.FitlineError, match="needs the rows"):
        updated._model.fitted_rows("Influence")


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("y ~ x", {"se": "hc3"}, "residual"),
        ("y ~ x", {"se": "cluster:g"}, "residual"),
        ("y ~ x", {"test_size": 0.2}, "held rows out"),
        ("y ~ x", {"solver": "gd"}, "gradient descent"),
        ("y ~ abs(center(x))", {}, r"centre inside abs\(center\(x\)\)"),
        ("y ~ center(x):z", {}, "lower-order terms"),
        ("y ~ center(x):g", {}, "lower-order terms"),
    ],
)
def test_what_cannot_be_exact_is_refused(data, formula, options, reason):
    fit = fitline.ols(formula, data[:300], **options)
    with pytest.raises(fitline.FitlineError, match=reason):
        fit.update(data[300:])


def test_the_command_replaces_the_model_or_leaves_it_alone(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data[:200].write_csv("old.csv")
    data[200:].write_csv("new.csv")
    data[200:].drop("g").write_csv("short.csv")
    formula = "y ~ poly(x, 2) + g"
    fitline.ols(formula, "old.csv").save("model.json")
    before = (tmp_path / "model.json").read_bytes()
    for arguments, message in [(["short.csv"], "no column 'g'"), (["new.csv", "--save", "new.csv"], "input")]:
        failed = CliRunner().invoke(main, ["update", "model.json", *arguments])
        assert failed.exit_code == 1
        assert message in failed.stderr
        assert (tmp_path / "model.json").read_bytes() == before
    done = CliRunner().invoke(main, ["update", "model.json", "new.csv", "--json"])
    assert json.loads(done.stdout)["n"] == 600
    assert_same_fit(fitline.load("model.json"), fitline.ols(formula, data))
    assert len(list(tmp_path.iterdir())) == 4
