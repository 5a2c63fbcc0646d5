"""Cross-validation of least squares, to the accuracy of the fit itself."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError, listing
from fitline.estimation.least_squares import accurate, better_origin, likely_precision, with_enough_bits
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.formula.design import Design
from fitline.formula.learn import span_is_learned
from fitline.moments.moments import Moments, Origin
from fitline.moments.sample import Sample
from fitline.numerics import wide
from fitline.records import record
from fitline.resampling.fold_moments import FoldMoments, fold_moments
from fitline.resampling.folds import Folds, single_rows
from fitline.resampling.validation import HeldOutError
from fitline.solvers.orthonormal import TooFewBits
from fitline.solvers.solution import LinearPredictor, Solution

Result = TypeVar("Result")

_ALLOWED_ERROR = 1e-10
_LEAST_COMPLEMENT = 1e-6
"""Where 1 - leverage is less, dividing by it loses too many digits, and the row is refitted instead."""


def on_accurate_folds(sample: Sample, folds: Folds, work: Callable[[FoldMoments, bool], Result]) -> Result:
    """`work(moments, final)`, on more precise moments each time that it raises TooFewBits."""
    moments: FoldMoments | None = None

    def attempt(precision: int, final: bool) -> Result:
        nonlocal moments
        origin = None if moments is None else better_origin(sample.design, moments.total, precision)
        moments = fold_moments(sample, folds, precision, origin)
        return work(moments, final)

    return with_enough_bits(attempt, sample.table, likely_precision(sample))


def require_spare_rows(moments: Moments, solution: Solution) -> None:
    if solution.rank >= (rows := moments.tally.observations):
        raise FitlineError(
            f"The model has {len(solution.slots):,} coefficients and {rows:,} usable rows, so none can be "
            "held out. Use more rows or fewer terms, or fitline.ridge or fitline.lasso."
        )


def k_fold(sample: Sample, folds: Folds) -> tuple[Moments, Solution, HeldOutError]:
    """The fit to all the rows, and its error, from one pass."""
    return on_accurate_folds(sample, folds, _scored)


def _scored(moments: FoldMoments, final: bool) -> tuple[Moments, Solution, HeldOutError]:
    design, total = moments.sample.design, moments.total
    whole = accurate(total, design.slots, final, precedence=design.precedence)
    require_spare_rows(total, whole)
    squares, error_bounds, weights, lost = [], [], [], np.zeros(len(design.slots), bool)
    baselines = []
    # The median counts wherever one fold holds all of a column's gaps.
    relearn = bool(design.states) and bool(span_is_learned(design.terms) or design.terms.indicated)
    for train, test in moments.splits(relearn):
        predictor, kept = _training_predictor(train, design.slots, final, whole.eliminated is not None)
        square, error_bound = _squared_error(test, _with_unseen_levels(predictor, design, train))
        squares.append(square)
        error_bounds.append(error_bound)
        weights.append(test.weight)
        gap = test.response_mean - train.response_mean
        baselines.append(max(test.total_squares(centred=True), 0.0) + test.weight * gap * gap)
        if np.count_nonzero(kept) < whole.rank:
            lost |= whole.kept & ~kept
    if not final and whole.residual_squares > 0 and sum(error_bounds) > _ALLOWED_ERROR * sum(squares):
        raise TooFewBits(1)
    notes = moments.notes("predicted as the average level") if design.cell_blocks else []
    if notes:
        lost &= design.slots <= design.response_slot
    if lost.any():
        names = listing(design.columns[place].label for place in np.flatnonzero(lost))
        notes.append(f"Some training sets could not estimate {names}, and predicted without.")
    sums = np.column_stack([squares, baselines])
    return total, whole, HeldOutError.of(moments.folds.description, sums, np.array(weights), notes)


def _training_predictor(
    train: Moments, slots: Array, final: bool, eliminating: bool
) -> tuple[LinearPredictor, Array]:
    """The line, and which of the slots it could estimate."""
    if not eliminating or (seen := train.diagonal[0] > 0).all():
        solution = accurate(train, slots, final, _ALLOWED_ERROR)
        return solution.predictor, solution.kept
    # Empty levels would keep the wide factor from being eliminated, so they are taken out.
    filled = np.append(np.ones(train.core, bool), seen)
    used = filled[slots]
    cells = np.flatnonzero(used & (slots >= train.core))
    if slots[0] == 0 and len(cells) == seen.sum():
        used[cells[0]] = False  # The baseline is among the empty levels, so another takes its place.
    by_slot = {
        name: getattr(train, name)[..., filled]
        for name in ("products", "product_error", "column_error", "rounding")
    }
    fewer = replace(train, diagonal=train.diagonal[:, seen], **by_slot)
    solution = accurate(fewer, (np.cumsum(filled) - 1)[slots[used]], final, _ALLOWED_ERROR)
    weights = np.zeros((2, train.size))
    weights[:, filled] = solution.predictor.weights
    used[used.copy()] = solution.kept
    return LinearPredictor(solution.predictor.shift, weights), used


def _with_unseen_levels(predictor: LinearPredictor, design: Design, train: Moments) -> LinearPredictor:
    """The line with each level that it never saw given the mean effect of those that it did."""
    if not design.cell_blocks or train.lengths[design.response_slot + 1 :].all():
        return predictor
    weights = predictor.weights.copy()
    for block, offset in design.cell_blocks.items():
        cells = slice(offset, offset + design.width(block))
        if (sizes := train.lengths[cells] ** 2).any():
            weights[:, cells][:, sizes == 0] = (weights[:, cells] @ sizes / sizes.sum())[:, None]
    return replace(predictor, weights=weights)


def _squared_error(test: Moments, predictor: LinearPredictor) -> tuple[float, float]:
    """The weighted sum of the line's squared errors on these rows, and a bound on its own rounding."""
    if predictor.shift is not test.origin.shift:
        test = test.about(Origin(predictor.shift, test.origin.pilot))
    pilot = np.zeros(test.size)
    pilot[: test.response] = test.origin.pilot[:-1]
    pilot[test.response] = 1.0
    # The errors are the columns times `mix`. Products with cells beyond the core are stored once, not twice.
    twice = np.ones(test.size)
    twice[test.core :] = 2.0
    if test.precision == 0:
        mix = pilot - predictor.weights[0] - predictor.weights[1]
        square, rounding = mix[: test.core].dot(test.products[0]).dot(twice * mix), test.product_error * mix
        if test.diagonal.size:
            square += test.diagonal[0] @ mix[test.core :] ** 2
        return max(float(square), 0.0), float(rounding.dot(rounding))
    scale = wide.power_of_two(test.lengths)
    mix = np.array(wide.pair_sum((pilot, 0.0), tuple(-predictor.weights))) * scale
    gradient = wide.matmul(test.products / scale, (twice * mix)[:, :, None], test.precision + 1)[:, :, 0]
    outer = [
        wide.two_product(word / scale[test.core :], part[test.core :])
        for word in test.diagonal
        for part in mix
    ]
    gradient = (
        np.hstack([gradient, wide.total([word for pair in outer for word in pair], len(gradient))]) / scale
    )
    square = math.fsum(np.concatenate([wide.dot(gradient, part) for part in mix]))
    return max(square, 0.0), float(np.sum((test.product_error * mix[0] / scale) ** 2))


@record
class LeftOut:
    """Sums over rows of their weight w and their squared error e when left out."""

    count: float
    weight: float
    squares: float
    """The sum of w e."""
    fourths: float
    """The sum of w e², with e in units of the fit's own mean square, which keeps it within range."""
    unsettled: Array
    """The positions of the rows not counted, because the fit passes through them."""

    def __add__(self, other: "LeftOut") -> "LeftOut":
        sums = (self.count + other.count, self.weight + other.weight, self.squares + other.squares)
        return LeftOut(*sums, self.fourths + other.fourths, np.append(self.unsettled, other.unsettled))


def leave_one_out(rows: FittedRows) -> HeldOutError:
    """With no refit: a row's error is residual / (1 - leverage)."""
    frequency, unit = rows.selection.frequency, rows.solution.residual_squares / rows.moments.weight or 1.0

    solution = rows.solution

    def sums(errors: Array, weights: Array, unsettled: Array) -> LeftOut:
        count = weights.sum() if frequency else len(weights)
        squares, fourths = float(weights @ errors), float(weights @ (errors / unit) ** 2)
        return LeftOut(count, weights.sum(), squares, fourths, unsettled)

    def work(part: Rows) -> LeftOut:
        complement = 1 - solution.unit_leverages(part.block) * (1.0 if frequency else part.weights)
        fine = complement > _LEAST_COMPLEMENT
        return sums((part.residuals[fine] / complement[fine]) ** 2, part.weights[fine], part.positions[~fine])

    total, notes = rows.reduce(work, LeftOut.__add__), []
    if len(total.unsettled):
        folds = single_rows(total.unsettled, "Leaving out the rows that have a coefficient to themselves")
        refits = k_fold(Sample(rows.table, rows.design, rows.selection), folds)[2]
        assert refits.validation
        total += sums(refits.validation.errors[:, 0], refits.validation.weights, total.unsettled[:0])
        notes = refits.notes
    mse = total.squares / total.weight
    spread = max(total.fourths / total.weight - (mse / unit) ** 2, 0.0)
    return HeldOutError(float(mse), unit * math.sqrt(spread / (total.count - 1)), math.nan, notes)
