import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

import fitline
from fitline.data.batch import Batch
from fitline.resampling.holdout import TrainingRows


def scores(y, predicted, weights=None):
    return pytest.approx(
        [
            metrics.root_mean_squared_error(y, predicted, sample_weight=weights),
            metrics.mean_absolute_error(y, predicted, sample_weight=weights),
            metrics.r2_score(y, predicted, sample_weight=weights),
        ],
        rel=1e-10,
        abs=1e-12,
    )


def listed(score):
    return [score.rmse, score.mae, score.r_squared]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"seed": 7}, {"shuffle": False}])
def test_the_split_and_scores_are_scikit_learns(options, weighted):
    data = fitline.example("diabetes")
    x, y = data.drop("y").to_numpy(), data["y"].to_numpy()
    w = 1 + np.arange(442) % 3 * weighted
    train, test = train_test_split(
        np.arange(442),
        test_size=0.2,
        random_state=options.get("seed", 0),
        shuffle=options.get("shuffle", True),
    )
    peer = LinearRegression().fit(x[train], y[train], w[train])
    fit = fitline.ols(x, y, test_size=0.2, weights=w if weighted else None, **options)
    holdout, mean = fit.holdout, np.average(y[train], weights=w[train])
    assert (fit.n, holdout.n_train, holdout.n_test) == (353, 353, 89)
    assert fit.coef == pytest.approx([peer.intercept_, *peer.coef_], rel=1e-9)
    for rows, model, baseline in [
        (train, holdout.train, holdout.baseline_train),
        (test, holdout.test, holdout.baseline_test),
    ]:
        assert listed(model) == scores(y[rows], peer.predict(x[rows]), w[rows])
        assert listed(baseline) == scores(y[rows], np.full(len(rows), mean), w[rows])


def test_the_formula_learns_from_the_training_rows_alone(twelve):
    formula = "y ~ scale(x) + poly(z, 2) + h"
    fit = fitline.ols(formula, twelve, test_size=0.25, shuffle=False)
    alone = fitline.ols(formula, twelve[:9])
    assert fit.coef == pytest.approx(alone.coef, rel=1e-12)
    assert listed(fit.holdout.test) == scores(twelve["y"][9:], alone.predict(twelve[9:]))


def test_test_rows_that_cannot_be_predicted_are_counted():
    data = {"g": [*"abababab", "c", "a", "b", "a"], "y": [1, 5, 2, 6, 1, 7, 2, 6, 100, None, 7, 3]}
    fit = fitline.ols("y ~ g", data, test_size=1 / 3, shuffle=False)
    assert fit.terms == ["Intercept", "g[b]"]
    assert listed(fit.holdout.test) == scores([7, 3], [6, 1.5])
    assert fit.holdout.unscored == {"y missing": 1, "a level of g that no training row has": 1}
    assert [note[:25] for note in fit.notes] == ["Left 2 test rows unscored"]
    with pytest.raises(fitline.FitlineError, match=r"No test row can be scored.*level of g"):
        fitline.ols("y ~ g", pl.DataFrame(data)[:9], test_size=0.1, shuffle=False)


def test_one_test_row_has_no_r_squared(twelve):
    fit = fitline.ols("y ~ x", twelve, test_size=0.05)
    assert fit.to_dict()["holdout"]["test"]["r_squared"] is None
    assert "R² is undefined" in fit.holdout.notes[0]


@given(
    st.integers(2, 200_000), st.floats(0.01, 0.99), st.integers(5_000, 90_000), st.sampled_from([None, 0, 5])
)
def test_the_split_has_its_exact_size_however_the_rows_are_batched(rows, share, size, seed):
    split = TrainingRows(rows, int(rows * share), seed)
    whole = split(Batch(0, rows, {}))
    pieces = [split(Batch(start, min(size, rows - start), {})) for start in range(0, rows, size)]
    assert whole.sum() == int(rows * share)
    assert np.array_equal(whole, np.concatenate(pieces))


def test_runs_of_rows_are_split_independently():
    runs = TrainingRows(4 << 16, 3 << 16, 0)(Batch(0, 4 << 16, {})).reshape(4, -1)
    assert np.abs(np.corrcoef(runs) - np.eye(4)).max() < 0.02


def test_a_streamed_table_gives_what_it_would_in_memory():
    random = np.random.default_rng(0)
    x = random.normal(size=600_000)
    frame = pl.DataFrame({"x": x, "y": 1e8 + x + random.normal(size=len(x))})
    held, streamed = (fitline.ols("y ~ x", data, test_size=0.3) for data in (frame, frame.lazy()))
    assert streamed.holdout.n_test == held.holdout.n_test == 180_000
    assert listed(streamed.holdout.test) == pytest.approx(listed(held.holdout.test), rel=1e-9)
    test = frame.filter(~held._model.selection.subset(Batch(0, len(x), {})))
    assert listed(held.holdout.test) == scores(test["y"], held.predict(test))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_size": 20}, "between 0 and 1"),
        ({"test_size": float("nan")}, "between 0 and 1"),
        ({"test_size": "0.2"}, "between 0 and 1"),
        ({"test_size": 0.99}, "none of the 12 rows to train on"),
        ({"test_size": 0.2, "seed": -1}, "seed must be"),
        ({"test_size": 0.2, "shuffle": "no"}, "shuffle cannot be"),
    ],
)
def test_bad_options(twelve, options, message):
    with pytest.raises(fitline.FitlineError, match=message):
        fitline.ols("y ~ x", twelve, **options)
