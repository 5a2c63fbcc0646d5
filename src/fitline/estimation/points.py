"""A sample's rows as the quantile solver takes them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.moments import narrow
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser
from fitline.numerics.hashing import draws
from fitline.solvers.simplex import Points
from fitline.solvers.solution import Solution

# The jitter must say nothing of whether a row is in the sample, which has the salt 0.
_SALT = 1


def middle_response(sample: Sample) -> float:
    """What to measure the responses from. Their mean would not do: one wild value takes it from them all."""
    reader = Summariser(sample.design, replace(sample.selection, subset=None))
    with suppress(FitlineError):  # The rows looked at may include some that the fit leaves out.
        if sample.design.terms.intercept and (few := sample.table.sample(sample.wanted, 256)):
            responses = np.sort(reader.block(few)[0].response())
            return float(responses[len(responses) // 2]) if len(responses) else 0.0
    return 0.0


def points_of(solution: Solution, centre: float, block: Block, positions: Array) -> Points:
    points = Points(np.empty((solution.rank + 4, block.size)))
    if solution.precise:
        points.columns[:] = solution.whiten(block).T
    else:
        narrow.combined(block, solution.predictor.shift, solution.combinations[0].T, points.columns)
    squares = narrow.squared_lengths(points.columns)
    points.response[:], points.weights[:] = block.response() - centre, 1.0
    np.sqrt(squares + 1e-100, out=points.lengths)  # With no intercept a row may be all zeros.
    points.jitter[:] = draws(positions, _SALT)
    if block.weights is not None:
        weights = block.row_weights()
        points.values[:-3] *= weights
        points.values[-2:] *= weights
    return points
