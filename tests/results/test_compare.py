import json
import sys

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression

import fitline
from fitline.cli import main
from fitline.data.examples import EXAMPLES
from fitline.results import compare


@pytest.mark.parametrize("name", [example.name for example in EXAMPLES])
def test_four_methods_agree_on_each_example(name):
    result = json.loads(CliRunner().invoke(main, ["compare", f"example:{name}", "--json"]).stdout)
    fit = fitline.ols(None, f"example:{name}", test_size=0.2)
    assert list(result["methods"]) == ["exact", "gd", "scikit-learn", "statsmodels"]
    for method in result["methods"].values():
        assert method["coef"] == pytest.approx(fit.coef, rel=1e-7)
        assert method["test_rmse"] == pytest.approx(fit.holdout.test.rmse, rel=1e-7)
        assert method["seconds"] > 0
    assert result["digits"] >= 6


@pytest.mark.filterwarnings("ignore:Aliased")
@pytest.mark.parametrize("weighting", ["weights", "frequency_weights"])
@pytest.mark.parametrize("formula", ["y ~ x + I(2 * x) + h", "log(y) ~ poly(x, 2)", "y ~ h + z - 1", "y ~ g"])
def test_weights_factors_gaps_and_aliased_terms(twelve, formula, weighting):
    data = twelve.with_columns(y=pl.when(pl.col("x") != 4).then("y"))
    comparison = fitline.compare(formula, data, **{weighting: "w"})
    fit = fitline.ols(formula, data, test_size=0.2, **{weighting: "w"})
    for method in comparison.methods.values():
        assert method.coef == pytest.approx(fit.coef, rel=1e-8, nan_ok=True)
        assert method.test_rmse == pytest.approx(fit.holdout.test.rmse)
    assert "4 methods agree" in repr(comparison)


def test_a_peer_really_runs_and_its_disagreement_shows(twelve, monkeypatch):
    fit = LinearRegression.fit
    monkeypatch.setattr(LinearRegression, "fit", lambda self, x, y, w: fit(self, x, y * 1.0005, w))
    comparison = fitline.compare("y ~ x", twelve)
    assert comparison.methods["scikit-learn"].digits == comparison.digits == 3
    assert "Fewer than 6 digits agree with the exact fit for scikit-learn." in repr(comparison)


def test_a_missing_peer_is_named_with_its_extra(twelve, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    comparison = fitline.compare("y ~ x", twelve)
    assert list(comparison.methods) == ["exact", "gd", "statsmodels"]
    assert "scikit-learn is not installed" in comparison.notes[0]
    assert ".[compare]" in comparison.notes[0]


def test_a_coefficient_of_zero_does_not_spoil_the_agreement():
    x = np.arange(20.0)
    comparison = fitline.compare(np.column_stack([x, x % 3]), 2 * x, test_size=None)
    assert comparison.digits >= 6
    assert comparison.to_dict()["methods"]["exact"]["test_rmse"] is None


def test_what_cannot_be_compared(twelve, monkeypatch):
    with pytest.raises(fitline.FitlineError, match="no slope"):
        fitline.compare("y ~ 1", twelve)
    with pytest.raises(fitline.FitlineError, match="no option 'solver'"):
        fitline.compare("y ~ x", twelve, solver="gd")
    monkeypatch.setattr(compare, "MAX_CELLS", 10)
    with pytest.raises(fitline.FitlineError, match="over the limit"):
        fitline.compare("y ~ x", twelve)
