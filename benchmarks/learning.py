"""Hold-out tests, gradient descent, comparison, plots, describe and saved models."""

import io
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from harness import FITLINE, Race, run_process
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import fitline

_PEER_PREDICTS = """
import pickle, sys, pandas as pd
fit, new = pickle.load(open(sys.argv[1], "rb")), pd.read_csv(sys.argv[2])
bounds = fit.get_prediction(new.assign(one=1.0).to_numpy()).summary_frame()
new.join(bounds[["mean", "obs_ci_lower", "obs_ci_upper"]]).to_csv(sys.argv[3], index=False)
"""


def table(rows, columns):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)) * np.arange(1, columns + 1) + 10
    return x, x @ np.ones(columns) + random.normal(size=rows)


def descent_race(label, x, y, goal):
    def sgd():
        scaler = StandardScaler()
        return SGDRegressor(random_state=0).fit(scaler.fit_transform(x), y).coef_ / scaler.scale_

    return Race(
        f"gradient descent, {label}",
        lambda: fitline.ols(x, y, solver="gd").coef[1:],
        {"SGDRegressor": (sgd, goal)},
        tolerance=0.05,
    )


def holdout_race(label, x, y):
    def peer():
        x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.2, random_state=0)
        model = LinearRegression().fit(x_train, y_train)
        parts = [(y_test, model.predict(x_test)), (y_train, model.predict(x_train))]
        scorers = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
        return [scorer(*part) for part in parts for scorer in scorers]

    def ours():
        holdout = fitline.ols(x, y, test_size=0.2).holdout
        return [*vars(holdout.test).values(), *vars(holdout.train).values()]

    # Large tables are split differently, so the scores agree only as two samples do.
    return Race(f"hold-out test, {label}", ours, {"scikit-learn": (peer, 2)}, tolerance=0.01)


def describe_race(label, x):
    frame, polars_frame = pd.DataFrame(x).add_prefix("x"), pl.DataFrame(x)

    def ours():
        description = fitline.describe(polars_frame)
        return [*(column.median for column in description.columns), *description.correlations[0]]

    def by_polars():
        summary = polars_frame.describe(interpolation="linear")
        return [*summary.row(6)[1:], *polars_frame.corr().row(0)]

    def by_pandas():
        return [*frame.describe().loc["50%"], *frame.corr().iloc[0]]

    return Race(f"describe, {label}", ours, {"pandas": (by_pandas, 2), "polars": (by_polars, 2)})


def plot_race(x, y):
    def ours():
        fit = fitline.ols(x, y)
        fit.plot().savefig(io.BytesIO(), format="png")
        return fit.coef

    def peer():
        fit, grid = sm.OLS(y, sm.add_constant(x)).fit(), np.linspace(x.min(), x.max(), 240)
        bands = fit.get_prediction(sm.add_constant(grid))
        figure = Figure((7, 4.6), layout="constrained")
        ax = figure.subplots()
        ax.hexbin(x, y, bins="log")
        ax.plot(grid, bands.predicted_mean)
        for observation in (False, True):
            ax.fill_between(grid, *bands.conf_int(observation).T, alpha=0.2)
        figure.savefig(io.BytesIO(), format="png")
        return fit.params

    return Race("fit and plot, 1,000,000 points", ours, {"statsmodels + hexbin": (peer, 2)})


def storage_race(folder, x, y):
    fit, peer = fitline.ols(x, y), sm.OLS(y, sm.add_constant(x)).fit()

    def ours():
        fit.save(folder / "model.json")
        return fitline.load(folder / "model.json").coef

    def pickled():
        peer.save(folder / "model.pickle")
        return sm.load(folder / "model.pickle").params

    return Race("save and load, 200,000 x 10", ours, {"statsmodels": (pickled, 2)})


def predict_race(folder, x, y):
    frame = pd.DataFrame(x).add_prefix("x")
    model, pickled, new, out = (folder / name for name in ("m.json", "m.pickle", "new.csv", "out.csv"))
    sample = frame[:1000].assign(y=y[:1000])
    fitline.ols("y ~ .", sample).save(model)
    pickled.write_bytes(pickle.dumps(sm.OLS(y[:1000], sm.add_constant(x[:1000], prepend=False)).fit()))
    pl.from_pandas(frame).write_csv(new, float_precision=4)

    def written(*command):
        run_process(*command)
        return pl.read_csv(out, n_rows=100).row(-1)[x.shape[1] :][:3]

    return Race(
        "fitline predict with intervals, CSV of 200,000 x 10",
        lambda: written(FITLINE, "predict", model, new, "--interval", "prediction", "-o", out),
        {
            "pandas + statsmodels": (
                lambda: written(sys.executable, "-c", _PEER_PREDICTS, pickled, new, out),
                2,
            )
        },
    )


def races(folder):
    diabetes = fitline.example("diabetes").to_numpy()
    small, large = (diabetes[:, :-1].copy(), diabetes[:, -1].copy()), table(1_000_000, 10)
    yield descent_race("1,000,000 x 10", *large, goal=10)
    yield holdout_race("442 x 10", *small)
    yield holdout_race("1,000,000 x 10", *large)
    yield Race("compare four methods, 442 x 10", lambda: fitline.compare(*small).digits)
    yield describe_race("442 x 10", small[0])
    yield describe_race("1,000,000 x 10", large[0])
    x, y = table(1_000_000, 1)
    yield plot_race(x[:, 0], y)
    yield storage_race(folder, large[0][:200_000], large[1][:200_000])
    yield predict_race(folder, large[0][:200_000], large[1][:200_000])
