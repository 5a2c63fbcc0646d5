"""A model of one column as a curve that can be read backwards, on the branch that holds the standards."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.errors import FitlineError
from fitline.fitting.model import Model
from fitline.fitting.prediction import worked_weight
from fitline.formula.block import Block
from fitline.formula.row_expression import WorkedWeight
from fitline.inference.combinations import heights_of
from fitline.numerics.distributions import t_critical
from fitline.records import cached_property

FLAT_LINE = "The line is flat, so y says nothing about x. Calibrate over a range where y changes."
_STEPS = 256
_ZOOMS = 5
_FURTHEST = 1e9
"""How far beyond the standards an answer is looked for, in widths of their range."""


class CurvePoints(NamedTuple):
    height: Array
    line_variance: Array
    own_variance: Array
    """Of one measurement."""
    df: Any


def amount_column(model: Model, what: str = "Calibration") -> str:
    """The one column that the model predicts from."""
    design = model.design
    kinds = design.terms.predictor_kinds
    if len(kinds) != 1 or design.cell_blocks or design.offset_terms:
        raise FitlineError(
            f'{what} needs a straight line or a curve in one numeric predictor, such as "y ~ x" or '
            '"y ~ x + x^2". For several analytes or batches, fit with by=.'
        )
    return next(iter(kinds))


def roots(function: Callable[..., Array], lower: Array, upper: Array, *args: Array) -> Array:
    """Where each element of `function(x, *args)` is 0, between ends at which its signs differ."""
    from scipy.optimize.elementwise import find_root

    if not len(lower):
        return lower
    found = find_root(function, (lower, upper), args=args, tolerances={"xrtol": 1e-14, "fatol": 0.0})
    # Rounding may hide the change of sign where an end is itself the root.
    nearer = np.where(np.abs(found.f_bracket[0]) <= np.abs(found.f_bracket[1]), *found.bracket)
    return np.where(found.status == -1, nearer, found.x)


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    model: Model
    name: str
    weight: WorkedWeight | None = None
    """How a measurement's weight follows from x. Without it, the weight is 1."""

    @classmethod
    def of(cls, model: Model, weighted: bool, what: str = "Calibration") -> "CalibrationCurve":
        """`weighted` asks for the fit's own weights, worked out at each x."""
        name, selection = amount_column(model, what), model.selection
        if model.design.terms.kinds[name] is Kind.TEXT:
            raise FitlineError(f"{what} needs a numeric predictor, and {name} is not one.")
        if not (weighted and selection.has_precisions):
            return cls(model, name)
        if not (weight := worked_weight(model)):
            remedy = "Pass weights=, or fit" if what == "Calibration" else "Fit"
            raise FitlineError(
                f"The fit is weighted, so {what.lower()} needs each measurement's weight. "
                f'{remedy} with weights that follow from {name}, such as weights="1 / {name}^2".'
            )
        return cls(model, name, weight)

    def _rows(self, x: Array) -> tuple[Batch, Block]:
        """No row is checked, so that NaN marks where the formula is undefined."""
        batch = Batch(0, len(x), {self.name: x})
        block = self.model.design.block(batch, np.empty(0, np.intp), self.model.precise, response=False)
        return batch, replace(block, rows=None)

    def heights(self, x: Array) -> Array:
        return self.model.predictor.predict(self._rows(x)[1])

    def at(self, x: Array) -> CurvePoints:
        (batch, block), covariance = self._rows(x), self.model.errors("calibration")
        height = self.model.predictor.predict(block)
        # As x falls to 0 under 1 / x, so does the variance. It stays there where the weight is negative.
        spread = np.fmax(1 / self.weight.at(batch, block, height), 0.0) if self.weight else np.ones(len(x))
        own = covariance.goodness.sigma**2 * spread
        return CurvePoints(height, covariance.of_predictions(block), own, covariance.df_of_predictions(block))

    @cached_property
    def direction(self) -> float:
        """1 if the curve rises over the standards, and -1 if it falls."""
        x = np.linspace(*self.model.ranges[self.name], _STEPS + 1)
        steps = np.diff(self.heights(x))
        if not steps.any():
            raise FitlineError(FLAT_LINE)
        if len(turns := np.flatnonzero(~(steps * np.sign(steps[0]) > 0))):
            raise FitlineError(
                f"The curve turns or levels off near {self.name} = {x[turns[0]]:.4g}, so a reading may mean "
                "several amounts. Leave out the standards beyond that with where=."
            )
        return float(np.sign(steps[0]))

    @cached_property
    def _branch(self) -> tuple[Array, tuple[float, float]]:
        """Points as far out as the curve keeps its direction, and the ends of the formula's domain there."""
        lowest, highest = self.model.ranges[self.name]
        far = (highest - lowest) * np.geomspace(1 / _STEPS, _FURTHEST, _STEPS)
        near_zero = highest * np.geomspace(1e-12, 1, _STEPS)  # Logarithms and weights change fastest there.
        x = np.unique(
            [0.0, *near_zero, *(lowest - far), *np.linspace(lowest, highest, _STEPS), *(highest + far)]
        )
        middle = int(np.searchsorted(x, lowest / 2 + highest / 2))
        (below, bottom), (above, top) = self._run(x[middle::-1], -1.0), self._run(x[middle:], 1.0)
        return np.concatenate([below[:0:-1], above]), (bottom, top)

    def _run(self, x: Array, outward: float) -> tuple[Array, float]:
        """Those of the points, which lead outward, that come before a turn or a gap; and where the gap is."""
        kept, gap = [], outward * np.inf
        size = np.abs(self.heights(np.array(self.model.ranges[self.name]))).max()
        for closer in range(_ZOOMS, -1, -1):
            heights = self.heights(x) * self.direction * outward
            rising = np.diff(heights) >= -1e-13 * (size + np.abs(heights[1:]))  # Rounding is no turn.
            if not len(stops := np.flatnonzero(~(rising & np.isfinite(heights[1:])))):
                break
            last = int(stops[0])
            if not np.isfinite(heights[last + 1]):
                gap = 0.0 if x[last] * x[last + 1] <= 0 else x[last]
            kept.append(x[: max(last - 1, 0)])
            x = np.linspace(x[max(last - 1, 0)], x[last + 1], 33) if closer else x[last : last + 1]
        return np.concatenate([*kept, x]), gap

    @property
    def grid(self) -> Array:
        return self._branch[0]

    def slopes(self, x: Array) -> Array:
        (lowest, highest), (bottom, top) = self.model.ranges[self.name], self._branch[1]
        step = 1e-5 * np.minimum.reduce([np.maximum(x - lowest, highest - x), x - bottom, top - x])
        below, above = (heights_of(self.model, self._rows(end)[1]) for end in (x - step, x + step))
        return np.asarray((above - below) / ((x + step) - (x - step)))

    def amounts(self, y: Array) -> Array:
        """The x at each height; NaN if the branch never reaches it."""
        grid, sign = self.grid, self.direction
        places = np.searchsorted(np.maximum.accumulate(sign * self.heights(grid)), sign * y)
        found, inside = np.full(len(y), np.nan), (places > 0) & (places < len(grid))
        places = places[inside]
        found[inside] = roots(lambda x, y: self.heights(x) - y, grid[places - 1], grid[places], y[inside])
        return found

    def interval(self, y: Array, x: Array, repeats: Array, level: float) -> Array:
        """2 x readings: the run around each x in which the prediction interval covers y.

        A reading's variance is that of one measurement over its `repeats`.
        """
        sign, ends = self.direction, np.full((2, len(y)), np.nan)

        def band(points: CurvePoints, side: float, repeats: Any) -> Array:
            spread = np.sqrt(points.line_variance + points.own_variance / repeats)
            return np.asarray(side * sign * points.height - t_critical(level, points.df) * spread)

        for row, side in enumerate((-1.0, 1.0)):
            grid = self.grid[:: int(side)]
            points, places = self.at(grid), np.zeros(len(y), np.intp)
            order = np.argsort(repeats, kind="stable")
            for same in np.split(order, np.flatnonzero(np.diff(repeats[order])) + 1) if len(y) else ():
                reached = np.fmax.accumulate(np.nan_to_num(band(points, side, repeats[same[0]]), nan=-np.inf))
                places[same] = np.searchsorted(reached, side * sign * y[same], "right")
            known = np.isfinite(x) & np.isfinite(repeats) & np.isfinite(points.line_variance).any()
            ends[row, known] = self._branch[1][row]
            inside = known & (places < len(grid))

            def excess(x: Array, y: Array, repeats: Array, side: float = side) -> Array:
                return np.asarray(band(self.at(x), side, repeats) - side * sign * y)

            bracket = np.sort([x[inside], grid[places[inside]]], axis=0)
            ends[row, inside] = roots(excess, *bracket, y[inside], repeats[inside])
        return ends
