import pickle

import numpy as np
import pytest

import fitline
from fitline.fitting.variants import fit_variants
from fitline.methods.ols import LeastSquares
from fitline.results.entry import bound_call
from fitline.results.fits import Fits

DATA = fitline.example("diabetes")
RESPONSES = ("y", "bp")


def together(by):
    calls = {y: bound_call(LeastSquares, "ols", f"{y} ~ bmi", DATA, {"by": by})[:2] for y in RESPONSES}
    return Fits(fit_variants("response", calls, [by] if by else []))


@pytest.mark.parametrize("by", [None, "sex"])
def test_each_variant_is_its_own_fit(by):
    fits, alone = together(by), [fitline.ols(f"{y} ~ bmi", DATA, by=by) for y in RESPONSES]
    np.testing.assert_array_equal(fits.predict(DATA).T, [one.predict(DATA) for one in alone])
    np.testing.assert_array_equal(fits.residuals.T, [one.residuals for one in alone])
    member, expected = (fits[2, "bp"], alone[1][2]) if by else (fits["bp"], alone[1])
    np.testing.assert_array_equal(member.se, expected.se)
    np.testing.assert_array_equal(member.residuals, expected.residuals)
    assert list(fits)[-1] == ((2, "bp") if by else "bp")
    assert "response" in str(fits)


@pytest.mark.parametrize("by", [None, "sex"])
def test_variants_are_saved_and_pickled(by, tmp_path):
    fits = together(by)
    fits.save(tmp_path / "fits.json")
    for copy in (fitline.load(tmp_path / "fits.json"), pickle.loads(pickle.dumps(fits))):
        assert list(copy) == list(fits)
        np.testing.assert_allclose(copy.predict(DATA), fits.predict(DATA), rtol=1e-12)
