"""Comparing two fits that should be the same."""

import numpy as np


def assert_same_fit(fit, reference, digits=10):
    """A coefficient's error counts against the larger of its size and its standard error."""
    tolerance = 10.0**-digits
    assert fit.terms == reference.terms
    assert (fit.n, fit.n_dropped, fit.df_residual) == (
        reference.n,
        reference.n_dropped,
        reference.df_residual,
    )
    assert fit.aliased == reference.aliased
    sizes = np.fmax(np.abs(reference.coef), reference.se)
    np.testing.assert_allclose(fit.coef / sizes, reference.coef / sizes, rtol=0, atol=tolerance)
    np.testing.assert_allclose(fit.se, reference.se, rtol=tolerance)
    np.testing.assert_allclose(fit.sigma, reference.sigma, rtol=tolerance)
    np.testing.assert_allclose(fit.r_squared, reference.r_squared, rtol=0, atol=tolerance)
