from fractions import Fraction

import numpy as np
import pytest

from fitline.numerics.scatter import MeanAndSquares


@pytest.mark.parametrize("cut", [0, 1, 17, 40])
def test_parts_add_up_to_the_exact_whole(cut):
    random = np.random.default_rng(0)
    values, weights = 1e6 + random.normal(size=(2, 40)), random.integers(1, 5, 40).astype(float)
    whole = MeanAndSquares.of(values[:, :cut], weights[:cut]) + MeanAndSquares.of(
        values[:, cut:], weights[cut:]
    )
    for row, mean, squares in zip(values, whole.mean, whole.squares, strict=True):
        exact = list(map(Fraction, np.repeat(row, weights.astype(int))))
        centre = sum(exact) / len(exact)
        assert mean == pytest.approx(float(centre), rel=1e-15)
        assert squares == pytest.approx(float(sum((one - centre) ** 2 for one in exact)), rel=1e-9)


def test_an_element_with_no_weight_counts_for_nothing():
    first = MeanAndSquares(np.array([0.0, 2.0]), np.array([np.nan, 1.0]), np.zeros(2))
    both = first + MeanAndSquares(np.array([2.0, 2.0]), np.array([5.0, 3.0]), np.ones(2))
    assert (both.mean.tolist(), both.squares.tolist()) == ([5.0, 2.0], [1.0, 5.0])
