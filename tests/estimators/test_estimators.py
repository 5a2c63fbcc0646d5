"""fitline.estimators, against scikit-learn's checks and its own estimators."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fitline
from fitline import FitlineError, estimators
from fitline.estimators import LassoCV, LinearRegression, RidgeCV, training

TIGHT = {"tol": 1e-13, "max_iter": 10**6}
SHAPES = {"small": (50, 6), "tall": (9000, 8), "wide": (20, 45)}


def arrays(shape, targets=None):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=shape) + 1) * (rng.random(shape) < 0.6)
    y = x[:, :3] @ rng.normal(size=(3, targets or 1)) + rng.normal(size=(len(x), targets or 1)) + 4
    return x, y if targets else y[:, 0], rng.uniform(0.3, 2, len(x))


def assert_same(ours, theirs, *names):
    for name in ("coef_", "intercept_", *names):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-9, err_msg=name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks_pass_and_its_parameters_are_taken(name):
    ours = getattr(estimators, name)()
    check_estimator(ours)
    assert ours.get_params() == getattr(linear_model, name)().get_params()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"fit_intercept": False}),
        ("Ridge", {"alpha": 3.0}),
        ("RidgeCV", {"alphas": [0.1, 3, 100], "store_cv_results": True}),
        ("RidgeCV", {"alphas": [0.1, 3, 100], "fit_intercept": False}),
        ("Lasso", {"alpha": 0.05, **TIGHT}),
        ("ElasticNet", {"alpha": 0.05, "positive": True, "fit_intercept": False, **TIGHT}),
    ],
)
def test_fits_equal_scikit_learns(name, options, shape, targets):
    x, y, weights = arrays(SHAPES[shape], targets)
    theirs = getattr(linear_model, name)(**options).fit(x, y, weights)
    extras = [
        name
        for name in ("alpha_", "best_score_", "cv_results_", "rank_", "singular_")
        if hasattr(theirs, name)
    ]
    for layout in (np.asarray, sparse.csr_matrix):
        ours = getattr(estimators, name)(**options).fit(layout(x), y, weights)
        assert_same(ours, theirs, *extras)
        assert ours.predict(layout(x)).shape == theirs.predict(x).shape


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "cv", [3, KFold(3, shuffle=True, random_state=0), ShuffleSplit(2, test_size=0.3, random_state=0)]
)
def test_cross_validated_fits_equal_scikit_learns(shape, cv):
    x, y, weights = arrays(SHAPES[shape])
    options = {"cv": cv, "alphas": 8, "eps": 0.02, **TIGHT}
    theirs = linear_model.LassoCV(**options).fit(x, y, weights)
    assert_same(LassoCV(**options).fit(x, y, weights), theirs, "alpha_", "alphas_", "mse_path_")
    assert_same(RidgeCV(cv=cv).fit(x, y), linear_model.RidgeCV(cv=cv).fit(x, y), "alpha_", "best_score_")


@pytest.mark.parametrize(
    "options",
    [
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True},
        {"scoring": "neg_median_absolute_error", "cv": 3},
    ],
)
def test_ridge_cv_options(options):
    x, y, _ = arrays((40, 6), 2)
    options = {"alphas": np.geomspace(0.01, 100, 9), **options}
    assert_same(
        RidgeCV(**options).fit(x, y), linear_model.RidgeCV(**options).fit(x, y), "alpha_", "best_score_"
    )


def test_leave_one_out_holds_for_columns_in_any_units():
    x, y, _ = arrays((25, 4))
    x *= [1e8, 1, 1e-2, 1]
    ridge, rows = estimators.Ridge(0.5), np.arange(25)
    errors = [y[row] - ridge.fit(x[rows != row], y[rows != row]).predict(x[[row]])[0] for row in rows]
    assert RidgeCV([0.5]).fit(x, y).best_score_ == pytest.approx(-np.mean(np.square(errors)), rel=1e-9)


def test_groups_reach_the_splitter():
    x, y, _ = arrays((60, 4))
    groups = np.arange(60) % 6
    listed = LassoCV(cv=list(GroupKFold(3).split(x, y, groups))).fit(x, y)
    assert_same(LassoCV(cv=GroupKFold(3)).fit(x, y, groups=groups), listed, "mse_path_")


def test_positive_least_squares_and_ridge():
    x, y, _ = arrays((60, 8))
    assert_same(
        LinearRegression(positive=True).fit(x, y), linear_model.LinearRegression(positive=True).fit(x, y)
    )
    theirs = linear_model.Ridge(2, positive=True, tol=1e-14).fit(x, y)
    np.testing.assert_allclose(estimators.Ridge(2, positive=True).fit(x, y).coef_, theirs.coef_, atol=1e-4)


def test_collinear_columns_get_the_minimum_norm_answer():
    x, y, _ = arrays((50, 3))
    x = np.column_stack([x, 10 * x[:, 0] + 5, np.eye(3)[np.arange(50) % 3], np.full(50, 2.5)])
    ours = LinearRegression().fit(x, y)
    assert_same(ours, linear_model.LinearRegression().fit(x, y), "rank_")
    assert np.isfinite(ours.coef_se_).tolist() == [False, True, True] + [False] * 5


def test_rank_does_not_depend_on_units(twelve):
    x, odd, z = twelve["x"].to_numpy(), np.arange(12) % 2, twelve["z"].to_numpy()
    model = LinearRegression().fit(np.column_stack([1e6 * x, odd]), 100 * odd + 2 * x + z)
    assert model.coef_[1] == pytest.approx(100.323810, abs=1e-6)


def test_standard_errors_and_summary_match_statsmodels():
    x, y, weights = arrays((40, 3), 2)
    frame = pd.DataFrame(x, columns=["y", "year built", "a:b"])
    model = pickle.loads(pickle.dumps(LinearRegression().fit(frame, y, weights)))
    theirs = sm.WLS(y[:, 1], sm.add_constant(x), weights).fit()
    np.testing.assert_allclose([model.intercept_se_[1], *model.coef_se_[1]], theirs.bse)
    summary = model.summary(1)
    np.testing.assert_allclose([*summary.p_values, summary.aic], [*theirs.pvalues, theirs.aic])
    assert "year built" in str(summary)
    with pytest.raises(FitlineError, match="which target"):
        model.summary()


@pytest.mark.parametrize("targets", [None, 2])
@pytest.mark.parametrize("starts_with_fit", [False, True])
def test_partial_fit_equals_one_fit(targets, starts_with_fit):
    x, y, weights = arrays((60, 4), targets)
    x[:, 0] = 1.8e9 + np.arange(60)
    x[:30, 1] = 0
    model = LinearRegression()
    for step, rows in enumerate(np.split(np.arange(60), [20 if starts_with_fit else 1, 21, 22, 40])):
        (model.fit if starts_with_fit and not step else model.partial_fit)(x[rows], y[rows], weights[rows])
    whole = LinearRegression().fit(x, y, weights)
    np.testing.assert_allclose(model.coef_, whole.coef_, rtol=1e-11)
    np.testing.assert_allclose(model.coef_se_, whole.coef_se_, rtol=1e-11)


def test_large_sparse_input_is_never_made_dense():
    rng = np.random.default_rng(0)
    x = sparse.random(3000, 40_000, density=0.001, rng=rng, format="csr")
    y = x[:, :500].sum(axis=1).A1 + rng.normal(size=3000) / 10
    lasso, ridge = estimators.Lasso(1e-4).fit(x, y), estimators.Ridge(2.0).fit(x, y)
    pull, used = x.T @ (y - lasso.predict(x)) / len(y), lasso.coef_ != 0
    np.testing.assert_allclose(pull[used], 1e-4 * np.sign(lasso.coef_[used]), rtol=1e-6)
    assert used.sum() > 1000 and abs(pull[~used]).max() <= 1e-4
    np.testing.assert_allclose(x.T @ (y - ridge.predict(x)), 2 * ridge.coef_, atol=1e-9)
    np.testing.assert_allclose(LinearRegression().fit(x, y).predict(x), y, atol=1e-8)


def test_pipelines_and_grid_search():
    x, y, _ = arrays((80, 6))

    def best(module):
        pipeline = make_pipeline(StandardScaler(), module.ElasticNet(**TIGHT))
        return GridSearchCV(pipeline, {"elasticnet__alpha": [0.01, 0.1, 1]}, cv=3).fit(x, y).best_score_

    assert best(estimators) == pytest.approx(best(linear_model))


@pytest.mark.parametrize("name", estimators.__all__)
@pytest.mark.parametrize(("fault", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_gaps_in_a_large_array_are_refused(name, fault, message):
    x, y, _ = arrays(SHAPES["tall"])
    x[8765, 2] = fault
    with pytest.raises(ValueError, match=message):
        getattr(estimators, name)().fit(x, y)


@pytest.mark.parametrize("options", [{"alpha": -1}, {"l1_ratio": 2}, {"selection": "x"}, {"positive": "yes"}])
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        estimators.ElasticNet(**options).fit(*arrays((10, 3))[:2])


def test_a_first_small_call_imports_nothing_heavy():
    script = (
        "import sys, fitline; getattr(fitline, sys.argv[1])('y ~ .', 'example:diabetes');"
        "print(*{'sklearn', 'numba', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    for name in ("lasso", "best_subset"):
        assert subprocess.check_output([sys.executable, "-c", script, name], text=True).strip() == ""


@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": [0.1, 0.9, 1]}, {"l1_ratio": [0.2, 1], "alphas": [3, 0.1, 1]}]
)
def test_elastic_net_cv_chooses_as_scikit_learn_does(options):
    from sklearn.linear_model import ElasticNetCV as Theirs

    from fitline.estimators import ElasticNetCV

    random = np.random.default_rng(0)
    X = random.normal(size=(80, 6))
    y = X[:, 0] - 2 * X[:, 3] + random.normal(size=80)
    ours, theirs = ElasticNetCV(**options).fit(X, y), Theirs(tol=1e-13, max_iter=10**5, **options).fit(X, y)
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-7, abs=1e-10)


def test_a_pickle_holds_no_rows():
    X = np.random.default_rng(0).normal(size=(40, 3))
    X[:, 2] = X[:, 0] + X[:, 1]
    model = LinearRegression().fit(X, X[::-1, 0])
    stored = pickle.dumps(model)
    assert X[7, 1].tobytes() not in stored
    np.testing.assert_array_equal(pickle.loads(stored).coef_, model.coef_)


@pytest.mark.parametrize("name", estimators.__all__)
def test_a_pass_over_a_large_array_equals_a_copy_of_it(monkeypatch, name):
    x, y, weights = arrays(SHAPES["tall"], None if name.endswith(("LassoCV", "NetCV")) else 2)
    options = {"alpha": 0.05} if name in ("Lasso", "ElasticNet") else {}
    copied = getattr(estimators, name)(**options).fit(x, y, weights)
    monkeypatch.setattr(training, "_COPIED_CELLS", 0)
    assert_same(getattr(estimators, name)(**options).fit(x, y, weights), copied)
    x[8765, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        getattr(estimators, name)(**options).fit(x, y)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_matrix, "frame"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_input_that_skips_validation_is_treated_as_scikit_learn_treats_it(convert, dtype):
    x, y, _ = arrays((60, 4))
    convert = partial(pd.DataFrame, columns=list("abcd")) if convert == "frame" else convert
    X, gappy = convert((9 * x).astype(dtype)), convert(np.where(x == x.max(), np.nan, x))
    ours, theirs = estimators.Ridge().fit(X, pd.Series(y)), linear_model.Ridge(tol=1e-9).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert list(getattr(ours, "feature_names_in_", ())) == list(getattr(theirs, "feature_names_in_", ()))
    for refuses in (ours.predict, partial(estimators.Lasso().fit, y=y), partial(LinearRegression().fit, y=y)):
        with pytest.raises(ValueError, match="NaN"):
            refuses(gappy)
    if isinstance(X, pd.DataFrame):
        with pytest.raises(ValueError, match="same order"):
            ours.predict(X[list("bacd")])


def test_sparse_least_squares_keeps_its_digits_on_nearly_equal_columns_and_has_errors():
    rng = np.random.default_rng(0)
    x, y = rng.random((2000, 300)) * (rng.random((2000, 300)) < 0.02), rng.normal(size=2000)
    for near in (1.0, 1e-7):
        x[:, 1] = x[:, 0] * (1 + near * rng.normal(size=2000))
        ours, exact = LinearRegression().fit(sparse.csr_array(x), y), fitline.ols(x, y)
        np.testing.assert_allclose(ours.coef_, np.asarray(exact.coef)[1:], rtol=1e-9)
        np.testing.assert_allclose(ours.coef_se_, np.asarray(exact.se)[1:], rtol=1e-9)
        assert ours.rank_ == 300


def test_the_rounding_of_float32_is_not_taken_for_rank():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 9)) @ rng.normal(size=(9, 12)), rng.normal(size=300)
    ours = LinearRegression().fit(x.astype(np.float32), y)
    assert ours.rank_ == 9
    np.testing.assert_allclose(ours.coef_, linear_model.LinearRegression().fit(x, y).coef_, atol=1e-6)
