"""A sample's rows as the quantile solver takes them."""

import numpy as np

from fitline.data.batch import Array
from fitline.formula.block import Block
from fitline.moments import narrow
from fitline.numerics.hashing import draws
from fitline.solvers.simplex import Points
from fitline.solvers.solution import Solution

# The jitter must say nothing of whether a row is in the sample, which has the salt 0.
_SALT = 1


def points_of(solution: Solution, centre: float, base: Array, block: Block, positions: Array) -> Points:
    """The response is measured from `centre`, and from the plane with the coefficients `base`."""
    points = Points(np.empty((solution.rank + 4, block.size)))
    if solution.precise:
        points.columns[:] = solution.whiten(block).T
    else:
        narrow.combined(block, solution.predictor.shift, solution.combinations[0].T, points.columns)
    squares = narrow.squared_lengths(points.columns)
    points.response[:], points.weights[:] = block.response() - centre, 1.0
    if base.any():
        points.response[:] = points.residuals(base)
    np.sqrt(squares + 1e-100, out=points.lengths)  # With no intercept a row may be all zeros.
    points.jitter[:] = draws(positions, _SALT)
    if block.weights is not None:
        weights = block.row_weights()
        points.values[:-3] *= weights
        points.values[-2:] *= weights
    return points
