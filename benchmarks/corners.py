"""Wide designs, aliased columns, many levels, and the estimators on small or sparse input."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from core import as_polars, correlated, polars_ds_report, polars_ds_slopes, slopes
from harness import Race
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder

import fitline
from fitline import estimators


def unchecked(ours, theirs):
    """For a peer that does another job, and only sets the pace."""
    return True


def intelex_slopes(X, y):
    from sklearnex.linear_model import LinearRegression

    return LinearRegression().fit(X, y).coef_


def wide(rows, columns):
    X, y = correlated(rows, columns)
    job = f"{rows:,} x {columns:,}"
    yield Race(job, lambda: slopes(X, y), {"scikit-learn-intelex": (lambda: intelex_slopes(X, y), 1)})
    yield Race(f"{job}, pace", lambda: slopes(X, y), {"`X.T @ X`": (lambda: X.T @ X, 0.8)}, agree=unchecked)
    frame = as_polars(X, y)
    peer = {"polars-ds `lin_reg`": (lambda: polars_ds_slopes(frame), 1)}
    yield Race(f"{job}, polars", lambda: slopes("y ~ .", frame), peer)


def many_factors():
    """Shaped like a table of house sales: most levels are rare, and some columns repeat others."""
    rng = np.random.default_rng(0)
    data = {f"x{k}": rng.lognormal(size=1_460) for k in range(35)}
    data |= {f"f{k}": np.char.add("level ", (rng.geometric(0.7, 1_460) - 1).astype(str)) for k in range(40)}
    frame = pd.DataFrame(data).assign(total=data["x0"] + data["x1"], again=data["f0"])
    frame["y"] = frame.total + rng.normal(size=len(frame))
    formula = f"y ~ {' + '.join(frame.columns[:-1])}"
    peer = {"statsmodels": (lambda: smf.ols(formula, frame).fit().rsquared, 2)}
    yield Race("1,460 rows, 41 factors, some aliased", lambda: fitline.ols(formula, frame).r_squared, peer)


def aliased():
    X, y = correlated(20_000, 400)
    clean = {"fitline with none aliased": (lambda: slopes(X, y), 0.33)}
    recipes = {
        "the sum of two": X[:, 0] + X[:, 1],
        "the mean of all": X[:, :-1].mean(axis=1),
        "a mix of all, with parts from 0.00003 to 1": X[:, :-1] @ np.sin(np.arange(399)),
    }
    for name, column in recipes.items():
        A = np.column_stack([X[:, :-1], column])
        yield Race(f"20,000 x 400, one {name}", lambda A=A: fitline.ols(A, y).coef, clean, agree=unchecked)


def levels():
    def lasso(count):
        rng = np.random.default_rng(0)
        g, x = rng.integers(count, size=40_000), rng.normal(size=40_000)
        y = x + rng.normal(size=count)[g] + rng.normal(size=len(g))
        data = pd.DataFrame({"g": pd.Categorical([f"g{k}" for k in g]), "x": x, "y": y})
        return lambda: fitline.lasso("y ~ x + g", data).coef

    peers = {"fitline on 200 levels": (lasso(200), 0.1)}
    yield Race("lasso, 10 folds, 2,000 levels", lasso(2_000), peers, agree=unchecked)


def few_rows():
    def race(job, frame, *arguments):
        peers = {"polars-ds `lin_reg_report`": (partial(polars_ds_report, frame), 2)}
        return Race(job, partial(slopes, *arguments), peers)

    for rows, columns in ((2_000, 5), (5_000, 5), (3_000, 12), (50, 3)):
        X, y = correlated(rows, columns)
        yield race(f"{rows:,} x {columns}", as_polars(X, y), X, y)
    X, y = correlated(5_000, 5)
    close = X.sum(axis=1) + np.random.default_rng(1).normal(0, 0.01, len(X))
    yield race("5,000 x 5, R² of 0.99999", as_polars(X, close), X, close)
    frame, formula = as_polars(X, y), "y ~ x0 + x1 + x2 + x3 + x4"
    yield race("5,000 x 5, formula on polars", frame, formula, frame)
    yield race("5,000 x 5, formula on pandas", frame, formula, frame.to_pandas())


def replacement(name, shape, X, y, **options):
    def job(library):
        return lambda: getattr(library, name)(**options).fit(X, y).coef_

    shown = ", ".join(f"{option}={value}" for option, value in options.items())
    # scikit-learn's iterations stop early.
    return Race(f"{name}({shown}), {shape}", job(estimators), {"scikit-learn": (job(linear_model), 1)}, 1e-2)


def replacements():
    rng = np.random.default_rng(0)

    def scattered(rows, columns, density):
        return sparse.random_array((rows, columns), density=density, rng=rng, format="csr")

    def one_hot(rows, *levels):
        return OneHotEncoder().fit_transform(rng.integers(levels, size=(rows, len(levels))))

    # Each input, with the alpha of any lasso.
    inputs = {
        "500 x 8 dummies": (np.eye(8)[rng.integers(8, size=500)], None),
        "1,000 x 50 of rank 45": (rng.normal(size=(1_000, 45)) @ rng.normal(size=(45, 50)), None),
        "50 x 150": (rng.normal(size=(50, 150)), 0.5),
        "500 x 450": (rng.normal(size=(500, 450)), 0.5),
        "2,000 x 200, float32": (rng.normal(size=(2_000, 200)).astype(np.float32), 0.2),
        "sparse 500 x 50": (scattered(500, 50, 0.1), 0.005),
        "sparse 2,000 x 300": (scattered(2_000, 300, 0.02), 0.002),
        "sparse 20,000 x 2,000": (scattered(20_000, 2_000, 0.003), 0.0002),
        "sparse 100,000 x 100": (scattered(100_000, 100, 0.05), None),
        "sparse 500 x 5,000": (scattered(500, 5_000, 0.01), None),
        "one-hot 20,000 x 560": (one_hot(20_000, 500, 50, 10), None),
    }
    for shape, (X, alpha) in inputs.items():
        y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=X.shape[0])
        yield replacement("LinearRegression", shape, X, y)
        yield replacement("Ridge", shape, X, y)
        if alpha:
            yield replacement("Lasso", shape, X, y, alpha=alpha)
    X = rng.normal(size=(442, 10))
    y = X @ rng.normal(size=(10, 20)) + rng.normal(size=(442, 20))
    yield replacement("LinearRegression", "442 x 10, 20 targets", X, y, positive=True)
    yield replacement("ElasticNet", "442 x 10, 20 targets", X, y, alpha=0.1)


def races(folder):
    yield from few_rows()
    yield from wide(20_000, 400)
    yield from wide(20_000, 1_000)
    yield from wide(5_000, 555)
    yield from aliased()
    yield from many_factors()
    yield from levels()
    yield from replacements()
