"""Two-stage least squares from one set of moments, as a small correction to least squares.

Once the exogenous columns are partialled out, let U be an orthonormal basis of the endogenous columns, Q
one of the instruments, and e the least squares residual. Then Q'U and Q'e are all that is left to solve.
"""

import math
from dataclasses import replace

import numpy as np

from fitline.data.batch import Array
from fitline.moments.moments import Moments, Origin
from fitline.numerics import wide
from fitline.numerics.wide import Wide
from fitline.records import cached_property, record
from fitline.solvers.exact import solve
from fitline.solvers.orthonormal import TooFewBits
from fitline.solvers.solution import SlotCombinations, Solution

# A canonical correlation this small is what rounding left of zero.
_UNRELATED = 1e-13


class Unidentified(Exception):
    """The instruments do not move each endogenous column in a way of its own."""

    def __init__(self, endogenous: Array, instruments: Array) -> None:
        self.endogenous, self.instruments = endogenous, instruments
        """Which of each are not aliased."""


@record
class Stages:
    """Where a model lies in the moments of all its columns and its instruments, by slot."""

    slots: Array
    """Of the model's columns in its own moments; the endogenous ones come last."""
    endogenous: int
    core: int
    """How many of the model's own slots are not stored as a diagonal."""
    places: Array
    """The joint slot of each of the model's own."""
    instruments: Array
    precedence: Array | None = None


@record
class TwoStage:
    moments: Moments
    """The model's own, without the instruments."""
    places: Array
    least_squares: Solution
    first: Solution
    """In the joint slots, on the exogenous columns and then the instruments."""
    basis: Wide
    """The columns of Q, of U and e, as combinations of the joint slots."""
    links: Array
    """Q'U, whose singular values are the canonical correlations."""
    gaps: Array
    """Q'e, which chance alone would make if least squares were right."""
    rounding: Array
    """The error of each of [Q'U, Q'e]."""
    skew: float
    """How far Q may be from orthonormal."""
    column_errors: Array | None = None
    """By joint slot, the length of any further error in the columns, such as demeaning leaves."""

    @cached_property
    def correction(self) -> Array:
        """What two stages add to least squares, along U."""
        return np.linalg.lstsq(self.links, self.gaps, rcond=0.0)[0]

    @property
    def residual_squares(self) -> float:
        return self.least_squares.residual_squares + float(self.correction @ self.correction)

    @property
    def endogenous_lengths(self) -> Array:
        """T, such that the partialled endogenous columns are U T."""
        count = self.links.shape[1]
        return np.linalg.inv(self.least_squares.unshifted_factor[-count:, -count:]) if count else np.eye(0)

    def combinations(self, coordinates: Array) -> SlotCombinations:
        """Of the joint slots, from coordinates along Q, U and e: a column for each."""
        lengths = np.append(np.ones(len(coordinates) - 1), math.sqrt(self.least_squares.residual_squares))
        sizes = np.linalg.norm(coordinates * lengths[:, None], axis=0)
        weights, scale = _times(self.basis, coordinates)[:2], self.first.scale
        return SlotCombinations.of(self.first.predictor.shift, weights, scale, sizes)

    @cached_property
    def solution(self) -> Solution:
        """Least squares on the projected columns. Its line, on the columns as given, is the model's."""
        plain, step, count = self.least_squares, self.correction, self.links.shape[1]
        if not count:
            return plain
        stretch = np.linalg.inv(np.linalg.qr(self.links, mode="r"))
        factor, root = plain.inverse_factor.copy(), plain.unshifted_factor.copy()
        moved = np.zeros_like(plain.predictor.weights)
        moved[: len(factor), plain.slots[plain.kept]] = _times(factor[:, :, -count:], step[:, None])[:2, :, 0]
        line = replace(plain.predictor, weights=wide.total([*plain.predictor.weights, *moved], 2))
        coef = plain.padded(line.weights[0, plain.slots[plain.kept]])
        if plain.slots[0] == 0:
            coef[0] = line.intercept
        effects = np.linalg.solve(root[-count:, -count:], plain.coef[plain.kept][-count:])
        projected = self.links @ (effects + step)
        factor[:, :, -count:] = _times(factor[:, :, -count:], stretch)[: len(factor)]
        root[:, -count:] = root[:, -count:] @ stretch
        left = max(plain.residual_squares + float(effects @ effects - projected @ projected), 0.0)
        found = replace(
            plain,
            coef=coef,
            residual_squares=left,
            predictor=line,
            inverse_factor=factor,
            unshifted_factor=root,
        )
        return replace(found, error=plain.error + self._error(found, float(np.linalg.norm(stretch))))

    def _error(self, found: Solution, stretch: float) -> float:
        """To first order, against each coefficient or, if that is larger, its standard error."""
        in_links, step = float(np.linalg.norm(self.rounding[:, :-1])), self.correction
        error = 2 * stretch * (in_links + 4 * wide.ROUNDING)
        if not self.least_squares.residual_squares:
            return error
        if self.column_errors is not None:
            lengths = np.linalg.norm(self.column_errors[:, None] * self.basis[0], axis=0)
            error += float(
                2 * stretch * np.linalg.norm(lengths[:-1]) + lengths[-1] / self.residual_squares**0.5
            )
        sigma = math.sqrt(self.residual_squares / max(self.moments.tally.observations - found.rank, 1))
        unexplained, size = np.linalg.norm(self.gaps - self.links @ step), np.linalg.norm(step)
        moved = np.linalg.norm(self.rounding[:, -1]) + in_links * (size + unexplained * stretch)
        moved += 4 * wide.ROUNDING * np.linalg.norm(self.gaps) + self.skew * unexplained
        t_values = np.abs(found.coef / np.sqrt(found.unit_variances))[found.kept] / sigma
        in_sigma = moved * stretch * size / self.residual_squares
        return error + float(in_sigma + moved / sigma / max(t_values.min(), 1))


def _times(combinations: Wide, matrix: Array) -> Wide:
    """Entry by entry, since the rows' scales differ and so may the columns'."""
    if len(combinations) == 1 or not len(matrix):
        return combinations @ matrix
    parts = (wide.product(combinations[:, :, [j]], row[None, None], 2) for j, row in enumerate(matrix))
    return wide.total((word for part in parts for word in part), len(combinations))


def two_stage(joint: Moments, stages: Stages, final: bool) -> TwoStage:
    """Unless `final`, raises TooFewBits where more precise moments are needed to settle the rank."""
    places, exogenous = stages.places, len(stages.slots) - stages.endogenous
    dense = places[places <= joint.response]
    pilot = np.zeros(joint.response + 1)
    pilot[dense] = joint.origin.pilot[dense]
    joint = joint.about(Origin(joint.origin.shift, pilot))
    own = _restricted(joint, places, stages.core)
    given = places[stages.slots[:exogenous]]
    # A wide factor is solved for first, which must not put it ahead of the exogenous columns.
    plain = solve(
        own,
        stages.slots,
        final,
        may_eliminate=bool((stages.slots[exogenous:] < own.core).all()),
        precedence=stages.precedence,
    )
    slots = np.append(given, stages.instruments)
    first = solve(joint, slots, final, may_eliminate=bool((stages.instruments < joint.core).all()))
    kept = plain.kept[exogenous:], first.kept[exogenous:]
    p, q = (int(one.sum()) for one in kept)
    if q < p:
        raise Unidentified(*kept)

    words = 3 if joint.precision else 1
    basis = np.zeros((words, joint.size, q + p + 1))
    for solution, rows, columns in (
        (first, slots[first.kept], slice(0, q)),
        (plain, places[stages.slots[plain.kept]], slice(q, q + p)),
    ):
        factor = solution.inverse_factor[:words]
        basis[: len(factor), rows, columns] = factor[:, :, factor.shape[2] - (columns.stop - columns.start) :]
    weights = plain.predictor.weights[:words]
    basis[: len(weights), places, -1], basis[0, joint.response, -1] = -weights, 1.0
    # The moments' response has already had the pilot taken off.
    taken = np.zeros(basis.shape[1:])
    taken[: len(pilot), -1] = pilot
    summable = wide.total([*basis, taken], words)

    crossed = _products(joint, summable[:, :, :q], summable[:, :, q:])
    summed = np.linalg.norm(joint.product_error[:, None] * summable[0], axis=0)
    computed = np.linalg.norm(joint.column_error[:, None] * summable[0], axis=0)
    lengths = np.append(np.ones(p), math.sqrt(plain.residual_squares))
    rounding = np.outer(summed[:q], summed[q:]) + np.outer(computed[:q], lengths) + computed[q:]
    weakest = np.linalg.svd(crossed[:, :-1], compute_uv=False).min(initial=1.0)
    if weakest <= _UNRELATED + (doubt := np.linalg.norm(rounding[:, :-1])):
        raise Unidentified(*kept) if final or doubt < _UNRELATED else TooFewBits
    gaps = crossed[:, -1] * bool(plain.residual_squares)
    skew = float(summed[:q] @ summed[:q]) + 64 * wide.ROUNDING
    return TwoStage(own, places, plain, first, basis, crossed[:, :-1], gaps, rounding, skew)


def _restricted(moments: Moments, slots: Array, core: int) -> Moments:
    """The moments of only these slots, of which those from `core` on are the cells of one factor."""
    if core < len(slots) and slots[core] == moments.core:
        products, diagonal = moments.products[:, slots[:core]][:, :, slots], moments.diagonal
    else:
        square = moments.among(slots)
        products, diagonal = square[:, :core], square.diagonal(axis1=1, axis2=2)[:, core:].copy()
    dense = slots[slots <= moments.response]
    return replace(
        moments,
        products=products,
        diagonal=diagonal,
        origin=Origin(moments.origin.shift[dense], moments.origin.pilot[dense]),
        product_error=moments.product_error[slots],
        column_error=moments.column_error[slots],
        rounding=moments.rounding[slots],
    )


def _products(moments: Moments, left: Wide, right: Wide) -> Array:
    """The cross-products of two sets of combinations of the slots."""
    scale, core, precision = wide.power_of_two(moments.lengths), moments.core, 3 * bool(moments.precision)
    left, right = left * scale[:, None], right * scale[:, None]
    products = moments.products / scale / scale[:core, None]
    applied = wide.matmul(products, right, precision)
    if core < moments.size:
        across = wide.matmul(products[:, :, core:].swapaxes(1, 2), right[:, :core], precision)
        within = wide.product((moments.diagonal / scale[core:] ** 2)[:, :, None], right[:, core:], len(right))
        applied = np.concatenate([applied, wide.total([*across, *within], len(applied))], axis=1)
    return wide.matmul(left.swapaxes(1, 2), applied, precision)[0]
