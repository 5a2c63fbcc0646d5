"""Each quick route gives what the slow, general one does."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import LeaveOneOut

import fitline
from fitline import estimators
from fitline.estimation import aliasing
from fitline.fitting.frame import model_frame
from fitline.resampling.products import slope_slots
from fitline.solvers.active_set import solve_path
from fitline.solvers.from_moments import compact_products, matrix_products
from fitline.solvers.level_products import level_path


def aliased_table(kind, rows=600):
    rng = np.random.default_rng(len(kind))
    data = {name: rng.normal(size=rows) for name in "abce"}
    data["g"], data["w"] = rng.choice(list("pqrs"), rows), rng.uniform(0.5, 2, rows)
    if kind == "far":
        data["a"] += 1e6
    if kind == "whole":
        data["a"], data["b"] = 1e15 + rng.integers(50, size=rows), rng.integers(50, size=rows) * 1.0
    a, b, c = (data[name] for name in "abc")
    data["d"] = {
        "uneven": a + 1e-6 * b,
        "near": a + b + 1e-13 * rng.normal(size=rows),
        "whole": a + b + (np.arange(rows) % 2),
        "single": (a + b).astype(np.float32),
        "level": 3.0 * (data["g"] == "q") - a,
    }.get(kind, a + 2 * b)
    data["y"] = b - c + rng.normal(size=rows)
    return data


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", ["sum", "far", "uneven", "near", "whole", "single", "level"])
def test_the_rows_settle_the_rank_as_more_bits_do(kind, weights, monkeypatch, tmp_path):
    data = aliased_table(kind)

    def answers():
        fit = fitline.ols("y ~ a + b + g + d + c + e", data, weights=weights)
        fit.save(tmp_path / "fit.json")
        loaded, more = fitline.load(tmp_path / "fit.json"), aliased_table(kind, 200)
        tables = [fit.anova(), loaded.anova(1), fit.vif()]
        figures = [table.select(table.columns[1:]).to_numpy().astype(float) for table in tables]
        return fit.coef, fit.se, fit.predict(more), fit.update(more).coef, loaded.update(more).coef, *figures

    quick = answers()
    monkeypatch.setattr(aliasing, "rank_from_rows", lambda *_: None)
    for ours, expected in zip(quick, answers(), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("kind", ["sum", "far", "level"])
def test_a_plainly_aliased_column_needs_no_more_bits(kind):
    fit = fitline.ols("y ~ a + b + g + d + c", aliased_table(kind))
    assert np.isnan(fit.coef).sum() == 1
    assert fit._model.estimate.moments.precision == 0


@pytest.mark.parametrize("formula", ["x + g + h", "g + x - 1", "z + g", "x:g + x", "g"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_a_wide_factor_meets_the_conditions_of_its_dense_products(formula, l1_ratio):
    rng = np.random.default_rng(3)
    g, x, w = rng.integers(320, size=2000), rng.normal(50, 2, 2000), rng.uniform(0.5, 2, 2000)
    data = {
        "g": np.char.add("g", g.astype(str)),
        "h": rng.choice(list("abc"), 2000),
        "x": x,
        "z": np.sin(g),
        "w": w,
    }
    data["y"] = x + np.sin(g) + rng.normal(size=320)[g] + rng.normal(size=2000)
    sample = model_frame(f"y ~ {formula}", data, weights="w").sample()
    arguments = sample.moments(), slope_slots(sample.design), sample.design.terms.intercept
    quick, dense = compact_products(*arguments), matrix_products(*arguments)
    lengths, unit = dense.lengths, np.sqrt(dense.yy)
    gram, xy = dense.xx / np.outer(lengths, lengths), dense.xy / lengths / unit
    np.testing.assert_allclose(quick.xx / np.outer(lengths, lengths), gram, atol=1e-13)
    np.testing.assert_allclose(quick.xy / lengths / unit, xy, atol=1e-13)

    alphas, ones = np.geomspace(1, 1e-5, 12), np.ones(quick.width)
    path, _ = level_path(solve_path, quick, xy, l1_ratio * ones, (1 - l1_ratio) * ones, alphas, 0 * ones)
    gradients, bounds = xy - path @ gram - (1 - l1_ratio) * alphas[:, None] * path, l1_ratio * alphas[:, None]
    assert (np.abs(gradients - bounds * np.sign(path)) <= bounds * (path == 0) + 1e-12).all()
    coefs = path.T * unit / lengths[:, None]
    np.testing.assert_allclose(quick.scatter(coefs), dense.scatter(coefs), rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(60, 8), (12, 30)])
def test_small_deficient_fits_are_the_shortest_and_keep_their_summary(shape, intercept):
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=shape), rng.normal(size=(shape[0], 2)), rng.uniform(1, 2, shape[0])
    X[:, -1] = X[:, 0] - 3 * X[:, 1]
    model = estimators.LinearRegression(fit_intercept=intercept).fit(X, y, w)
    exact = estimators.LinearRegression(fit_intercept=intercept).partial_fit(X, y, w)
    assert model._rows and model.rank_ == exact.rank_
    np.testing.assert_allclose(model.coef_, exact.coef_, atol=1e-14)
    more = rng.normal(size=shape)
    X[:] = 0
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(model.coef_se_, exact.coef_se_)
    np.testing.assert_allclose(model.partial_fit(more, y).coef_, exact.partial_fit(more, y).coef_, atol=1e-11)


@pytest.mark.parametrize("alpha", [0, 1])
def test_sparse_steps_reach_the_dense_answer(alpha):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2500, 1001), density=0.008, rng=rng, format="csr")
    X, y = sparse.hstack([X, 2 * X[:, [0]]], "csr"), rng.normal(size=2500)
    ours, expected = (estimators.Ridge(alpha).fit(each, y).coef_ for each in (X, X.toarray()))
    np.testing.assert_allclose(ours, expected, atol=1e-11)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_folds_of_one_row_give_the_alpha_of_scikit_learn():
    X = np.random.default_rng(0).normal(size=(9, 2))
    for cv in (5, LeaveOneOut()):
        options = {"alphas": [100, 1, 0.01], "cv": cv}
        with pytest.warns(fitline.FitlineWarning, match="one row"):
            ours = estimators.RidgeCV(**options).fit(X, X.sum(axis=1))
        assert ours.alpha_ == linear_model.RidgeCV(**options).fit(X, X.sum(axis=1)).alpha_


def test_a_plain_fit_imports_no_features():
    program = (
        "import sys, numpy, fitline; fitline.ols(numpy.eye(9, 2), numpy.arange(9.0)); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    features = "bases.splines timeline resampling.folds holdout covariance.meat document.model cleaning"
    assert [name for name in features.split() if name in loaded] == []


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_lasso_is_optimal_however_often_its_columns_come_and_go(form):
    """More columns than rows, in very unequal units, so that most are hardly penalised."""
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 300)) * (rng.random((60, 300)) < 0.1) * 10 ** rng.uniform(-8, 8, 300)
        y = rng.normal(size=60)
        alpha = np.abs(X.T @ y).max() / 60 * 10 ** rng.uniform(-12, -6)
        coef = estimators.Lasso(alpha, fit_intercept=False).fit(form(X), y).coef_
        gradient = X.T @ (y - X @ coef) / 60
        excess = np.where(coef, np.abs(gradient - alpha * np.sign(coef)), np.abs(gradient) - alpha)
        assert (excess <= 1e-10 * X.std(axis=0) * y.std()).all(), seed
