from dataclasses import replace

import numpy as np
import pytest

import fitline
from fitline.fitting.frame import model_frame
from fitline.fitting.model import Model
from fitline.formula.syntax import parse
from fitline.methods.ols import LeastSquares
from fitline.results.fit import Fit


def test_a_formula_is_cut_into_its_parts():
    formula = parse("y ~ w | firm + year | x ~ z1 + z2")
    parts = (formula.predictors, formula.absorbed, formula.endogenous, formula.instruments)
    assert [part.text for part in parts] == ["w", "firm + year", "x", "z1 + z2"]
    assert parse("y ~ 1 | x ~ z").absorbed is None
    with pytest.raises(fitline.FitlineError, match="two lists"):
        parse("y ~ x | a | b")


def test_an_offset_leaves_the_response_and_joins_the_line():
    data = fitline.example("diabetes")
    frame = model_frame("y ~ bmi", data, {"bp": None})
    sample = frame.sample()
    design = replace(sample.design, offset_terms=(lambda evaluator, _: evaluator.column("bp")[0],))
    fit = Fit(Model(LeastSquares().estimate(replace(sample, design=design)), frame=frame, procedure=object()))
    by_hand = fitline.ols("I(y - bp) ~ bmi", data)
    np.testing.assert_allclose(fit.coef, by_hand.coef, rtol=1e-12)
    np.testing.assert_allclose(fit.fitted, by_hand.fitted + data["bp"].to_numpy(), rtol=1e-12)
