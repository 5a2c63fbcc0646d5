"""Filling gaps: the median and an indicator for every column, and then least squares."""

import numpy as np
from harness import Race
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNetCV as ScikitElasticNetCV
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import fitline
from fitline.estimators import ElasticNetCV


def _races(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=columns) + rng.normal(size=rows)
    peer = {"scikit-learn": (lambda: ScikitElasticNetCV().fit(X, y).coef_, 2)}
    yield Race(
        f"ElasticNetCV, {rows:,} x {columns}",
        lambda: ElasticNetCV().fit(X, y).coef_,
        peer,
        agree=lambda ours, theirs: np.allclose(ours, theirs, atol=1e-3),
    )
    gappy = np.where(rng.random(X.shape) < 0.05, np.nan, X)

    def pipeline():
        imputer = SimpleImputer(strategy="median", add_indicator=True)
        return make_pipeline(imputer, LinearRegression()).fit(gappy, y)

    job, fit, theirs = f"{rows:,} x {columns} with gaps", fitline.ols(gappy, y, impute=True), pipeline()
    peer = {"scikit-learn": (lambda: pipeline()[-1].coef_, 2)}
    yield Race(f"fit {job}", lambda: fitline.ols(gappy, y, impute=True).coef[1:], peer, agree=np.allclose)
    peer = {"scikit-learn": (lambda: theirs.predict(gappy), 2)}
    yield Race(f"predict {job}", lambda: fit.predict(gappy), peer, agree=np.allclose)


def races(folder):
    yield from _races(1000, 10)
    yield from _races(300_000, 20)
