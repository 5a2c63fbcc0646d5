"""One pass that gathers what the checks, the tests and the plots share, in bounded memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Column
from fitline.diagnostics.auxiliary import explained
from fitline.diagnostics.influence import Points, Scale
from fitline.diagnostics.normality import Shape
from fitline.diagnostics.replicates import scrambled
from fitline.diagnostics.serial import Echoes, echoes
from fitline.diagnostics.spread import SpreadSums
from fitline.inference.cloud import Cloud
from fitline.inference.goodness import Goodness
from fitline.inference.lagged import Stretch
from fitline.inference.meat import Whitened, Whitener
from fitline.inference.rows import FittedRows, Rows

MOST_NOTABLE = 100
_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2_000_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows picked by position alone, so the same however the data is cut; all of them, if they are few."""

    points: Points
    design: Whitened
    batch: Batch
    """The predictors' columns."""

    @classmethod
    def joined(cls, parts: Sequence["_Picked"]) -> "Sample":
        designs = [part.design for part in parts]
        arrays = zip(*((one.within, one.codes, one.own) for one in designs), strict=True)
        within, codes, own = map(np.concatenate, arrays)
        columns: dict[str, Column] = {}
        for name in parts[0].columns:
            values = columns[name] = np.concatenate([part.columns[name] for part in parts])
            if values.dtype == object:
                labels, places = np.unique(values, return_inverse=True)
                columns[name] = Coded(places, labels.tolist())
        points = Points.joined([part.points for part in parts])
        return cls(points, Whitened(within, codes, own, designs[0].levels), Batch(0, len(within), columns))


@dataclass(frozen=True, eq=False)
class _Picked:
    points: Points
    design: Whitened
    columns: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Survey:
    powers: Array
    """The sums of the powers 0 to 4 of the Pearson residuals over sigma."""
    press: float
    lone_rows: int
    """How many rows have leverage 1."""
    bends: Array
    """The products of the fitted values' square and cube with each other, the residuals and the design."""
    spread: SpreadSums
    serial: Stretch
    notable: Points
    """The rows with the largest Cook's distances, and with the highest and the lowest residuals."""
    clouds: tuple[Cloud, ...]
    """Of the residuals, the scale-location and the leverage plots."""
    picked: tuple[_Picked, ...]

    @property
    def scale(self) -> Scale:
        return self.notable.scale

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.powers)

    @cached_property
    def sample(self) -> Sample:
        return Sample.joined(self.picked)

    def worst(self, count: int) -> Points:
        """By Cook's distance. A row of leverage 1 has none, and comes last."""
        return self.notable.take(np.lexsort((self.notable.positions, -self.notable.cooks))[:count])

    def reset(self) -> tuple[float, int]:
        """Ramsey's F for adding the square and the cube of the fitted values, and how many are new."""
        own, with_residuals, with_design = self.bends[:, :2], self.bends[:, 2], self.bends[:, 3:]
        squares, df = explained(own - with_design @ with_design.T, with_residuals, 1e-12 * np.trace(own))
        scale = self.scale
        if not 0 < df < scale.df:
            return math.nan, df
        left = scale.residual_squares - squares
        return (squares / df * (scale.df - df) / left if left > 0 else math.inf), df


def _notable(points: Points) -> Points:
    if len(points.positions) <= 3 * MOST_NOTABLE:
        return points
    keys = (-points.cooks, points.standard, -points.standard)
    return points.take(np.unique([np.argpartition(key, MOST_NOTABLE)[:MOST_NOTABLE] for key in keys]))


@dataclass(frozen=True, eq=False)
class _Surveyor:
    scale: Scale
    whiten: Whitener
    echoes: Echoes
    predictors: tuple[str, ...]
    weighted: bool
    centre: float
    spread: float
    """With `centre`, what standardises the fitted values."""
    share: float
    """Of the rows, for the sample."""

    def __call__(self, rows: Rows) -> Survey:
        design = self.whiten(rows.block)
        points = Points.of(rows, design.unit_leverages, self.scale)
        scaled, counts = points.pearson / self.scale.sigma, points.counts
        squares, fitted = scaled**2, (points.fitted - self.centre) / self.spread
        once, twice = counts * scaled, counts * squares
        bends = np.array([fitted**2, fitted**2 * fitted, points.residuals])
        weighted = bends[:2] * points.weights
        free = points.leverages < 1
        across, standard = points.fitted[free], points.standard[free]
        return Survey(
            np.array([counts.sum(), once.sum(), twice.sum(), twice @ scaled, twice @ squares]),
            float(counts @ (points.pearson / points.freedom) ** 2),
            len(free) - len(across),
            np.hstack([weighted @ bends.T, design.sums(weighted)]),
            SpreadSums.of(points, design, fitted, self.weighted),
            self.echoes.stretch(points, design),
            _notable(points),
            (
                Cloud.of(points.fitted, points.pearson),
                Cloud.of(across, np.sqrt(np.abs(standard))),
                Cloud.of(points.leverages[free], standard),
            ),
            self._picked(rows, points, design),
        )

    def _picked(self, rows: Rows, points: Points, design: Whitened) -> tuple[_Picked, ...]:
        draws = scrambled(rows.positions.astype(np.uint64) + np.uint64(1)) >> 11
        chosen = np.flatnonzero(draws < self.share * 2.0**53)
        if not len(chosen):
            return ()
        places, columns = rows.block.places[chosen], {}
        for name in self.predictors:
            column = rows.batch.column(name)[places]
            columns[name] = column.texts() if isinstance(column, Coded) else column
        return (_Picked(points.take(chosen), design.take(chosen), columns),)

    def merge(self, first: Survey, second: Survey) -> Survey:
        return Survey(
            first.powers + second.powers,
            first.press + second.press,
            first.lone_rows + second.lone_rows,
            first.bends + second.bends,
            first.spread + second.spread,
            self.echoes.lagged.join(first.serial, second.serial),
            _notable(Points.joined([first.notable, second.notable])),
            tuple(one + other for one, other in zip(first.clouds, second.clouds, strict=True)),
            first.picked + second.picked,
        )


def why_no_residuals(fitted: FittedRows, goodness: Goodness) -> str:
    """Why the residuals can say nothing, or "" if they can."""
    moments, left = fitted.moments, fitted.solution.residual_squares
    if goodness.df_residual <= 0:
        return "There are no more rows than coefficients, so there are no residuals to examine."
    rounding = moments.rounding[moments.response] * math.sqrt(moments.total_squares(centred=False))
    if not goodness.sigma > 0 or math.sqrt(left) <= rounding:
        return "The fit is perfect, so there are no residuals to examine."
    return ""


def survey(fitted: FittedRows, goodness: Goodness) -> Survey:
    moments, solution, selection = fitted.moments, fitted.solution, fitted.selection
    fitted_squares = goodness.total_squares - solution.residual_squares
    varies = goodness.df_model and fitted_squares > 1e-14 * goodness.total_squares
    width = solution.direction_root.shape[1]
    wanted = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)), 5000, 3 * width)
    surveyor = _Surveyor(
        Scale.of(fitted),
        Whitener(solution),
        echoes(fitted, 1),
        tuple(fitted.design.terms.predictor_kinds),
        selection.weights is not None and not selection.frequency,
        float(moments.means()[moments.response]) if goodness.centred else 0.0,
        math.sqrt(fitted_squares / moments.weight) if varies else math.inf,
        wanted / moments.tally.rows,
    )
    return fitted.reduce(surveyor, surveyor.merge)
