"""Many small clusters get the same figures from the kernels as from NumPy."""

import numpy as np
import pytest

import fitline
from fitline.covariance import adjusted, block_kernels


def table(rows=3000):
    random = np.random.default_rng(0)
    g, (x, z, y) = (1200 * random.random(rows) ** 1.5).astype(int), random.normal(size=(3, rows))
    z[:3] *= 60  # A few clusters of high leverage.
    return {"g": g, "x": x, "z": z, "y": y, "year": random.integers(4, size=rows), "n": 1 + g % 2}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {"se": "cluster:g"}),
        ("y ~ x + z", {"se": "cr3:g", "weights": "n"}),
        ("y ~ 0 + x", {"se": "cluster:g"}),
        ("y ~ x + z | g + year", {"se": "cluster:g"}),
    ],
)
def test_the_same_errors_and_df(formula, options, monkeypatch):
    found, calls, original = [], [], block_kernels.adjustments
    monkeypatch.setattr(block_kernels, "adjustments", lambda *given: calls.append(1) or original(*given))
    for compiled in (False, True):
        monkeypatch.setattr(adjusted, "worth_compiling", lambda *_, on=compiled: on)
        fit = fitline.ols(formula, table(), **options)
        found.append(
            [*fit.se, *fit.p_values, fit.f_p_value, fit.test("2*x = 0.1").df_denominator, fit.digits]
        )
        assert bool(calls) == compiled
    np.testing.assert_allclose(*found, rtol=1e-10)
