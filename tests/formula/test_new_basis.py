"""A basis defined outside the package works everywhere, with no other change."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from agreement import assert_same_fit

import fitline
from fitline import FitlineError
from fitline.formula.basis import Basis

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@dataclass(frozen=True)
class Hinge(Basis):
    """hinge(x, 0.5): a line that bends half a standard deviation above the mean of x."""

    name = "hinge"
    width = 2
    sds: float = 0.0

    def learn(self, summary, known):
        sd = (summary.squares / summary.weight) ** 0.5
        return {"knot": summary.mean + self.sds * sd}

    def expressions(self, x, state):
        past = x - state["knot"]
        return [x, (past + abs(past)) / 2]

    def describe(self, x, column):
        return f"past its mean + {self.sds:g} sd" if column else x


@dataclass(frozen=True)
class Steps(Basis):
    """It learns nothing, and is not arithmetic."""

    name = "steps"
    every: int

    def columns(self, x, state):
        return [np.floor(x / self.every)]


random = np.random.default_rng(0)
X = random.uniform(0, 10, 600)
DATA = pl.DataFrame({"x": X, "g": list("abc") * 200, "y": np.abs(X - 6) + random.normal(0, 0.3, 600)})
FORMULA = "y ~ hinge(x, 0.5)"


def by_hand(train, new):
    """Predictions by NumPy alone."""
    knot = train["x"].mean() + 0.5 * train["x"].std(ddof=0)
    old, fresh = (np.c_[np.ones(len(d)), d["x"], np.maximum(d["x"] - knot, 0)] for d in (train, new))
    return fresh @ np.linalg.lstsq(old, train["y"].to_numpy())[0]


def test_it_fits_predicts_and_is_saved(tmp_path):
    fit = fitline.ols(FORMULA, DATA)
    assert fit.terms == ["Intercept", "hinge(x, 0.5)[1]", "hinge(x, 0.5)[2]"]
    assert fit.predict(DATA[:9]) == pytest.approx(by_hand(DATA, DATA[:9]), rel=1e-12)
    fit.save(tmp_path / "model.json")
    assert np.array_equal(fitline.load(tmp_path / "model.json").predict(DATA), fit.predict(DATA))


def test_streamed_equals_in_memory(tmp_path):
    # Long enough to be streamed, and sorted, so that no one batch has the mean of all.
    rows = pl.concat([DATA] * 500).sort("x")
    rows.write_csv(tmp_path / "rows.csv")
    assert_same_fit(fitline.ols(FORMULA, tmp_path / "rows.csv"), fitline.ols(FORMULA, rows))


def test_dask_equals_in_memory():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA.to_pandas(), npartitions=4)
    assert_same_fit(fitline.ols(FORMULA, frame), fitline.ols(FORMULA, DATA))


def test_each_group_and_each_fold_learns_its_own():
    fits, errors = fitline.ols(FORMULA, DATA, by="g"), []
    for level in "abc":
        own, rest = DATA.filter(g=level), DATA.filter(pl.col("g") != level)
        assert fits[level].predict(own) == pytest.approx(by_hand(own, own), rel=1e-10)
        errors.extend(own["y"].to_numpy() - by_hand(rest, own))
    checked = fitline.cross_validate(FORMULA, DATA, folds=3, groups="g")
    assert checked.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-10)


def test_the_report_names_it_and_has_a_calculator(tmp_path):
    page = fitline.ols(FORMULA, DATA).report(tmp_path / "report.html").read_text()
    assert "x (past its mean + 0.5 sd)" in page
    assert '"abs"' in page


def test_what_a_basis_cannot_do_is_refused_with_the_reason(tmp_path):
    with pytest.raises(FitlineError, match=r"hinge\(\) cannot learn from new rows alone"):
        fitline.ols(FORMULA, DATA).update(DATA)
    stepped = fitline.ols("y ~ steps(x, 2)", DATA)
    assert stepped.coef == pytest.approx(np.polyfit(X // 2, DATA["y"], 1)[::-1])
    with pytest.raises(FitlineError, match=r"steps\(\) cannot be undone"):
        stepped.calibrate([2.0])
    assert "steps() is not written as arithmetic" in stepped.report(tmp_path / "report.html").read_text()


def test_a_basis_that_learns_nothing_can_be_updated():
    formula = "y ~ steps(x, 2) * center(x)"
    assert_same_fit(fitline.ols(formula, DATA[:99]).update(DATA[99:]), fitline.ols(formula, DATA))


def test_options_and_names_are_checked():
    with pytest.raises(FitlineError, match=r"steps\(\) needs every"):
        fitline.ols("y ~ steps(x)", DATA)
    for name in ("log", "poly"):
        with pytest.raises(FitlineError, match="already have"):
            type("Again", (Basis,), {"name": name})
