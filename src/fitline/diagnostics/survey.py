"""One pass that gathers what the checks, the tests and the plots share, in bounded memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.covariance.meat import Whitened, Whitener
from fitline.data.batch import Array, Batch, joined
from fitline.diagnostics.auxiliary import explained
from fitline.diagnostics.influence import RowInfluence, Scale
from fitline.diagnostics.normality import Shape
from fitline.diagnostics.serial import LaggedProducts, lagged_products
from fitline.diagnostics.spread import SpreadSums
from fitline.document.cloud import Cloud
from fitline.errors import FitlineError
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.fitting.model import Model
from fitline.numerics.hashing import draws
from fitline.numerics.lagged import Stretch
from fitline.records import cached_property
from fitline.search.rows import compacted

MOST_NOTABLE = 100
_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2_000_000


@dataclass(frozen=True, eq=False)
class SampledRows:
    """Rows picked by position alone, so the same however the data is cut; all of them, if they are few."""

    points: RowInfluence
    design: Whitened
    batch: Batch
    """The predictors' columns."""

    @classmethod
    def joined(cls, parts: Sequence["SampledRows"], names: Sequence[str]) -> "SampledRows":
        arrays = zip(*((one.design.within, one.design.codes, one.design.own) for one in parts), strict=True)
        within, codes, own = map(np.concatenate, arrays)
        points = RowInfluence.joined([part.points for part in parts])
        batch = joined([part.batch for part in parts], names)
        return cls(points, Whitened(within, codes, own, parts[0].design.levels), batch)


@dataclass(frozen=True, eq=False)
class Survey:
    powers: Array
    """The sums of the powers 0 to 4 of the Pearson residuals over sigma."""
    press: float
    leverage_one_rows: int
    """How many rows have leverage 1."""
    bends: Array
    """The products of the fitted values' square and cube with each other, the residuals and the design."""
    spread: SpreadSums
    serial: Stretch
    notable: RowInfluence
    """The rows with the largest Cook's distances, and with the highest and the lowest residuals."""
    clouds: tuple[Cloud, ...]
    """Of the residuals, the scale-location and the leverage plots."""
    picked: tuple[SampledRows, ...]
    predictors: tuple[str, ...]

    @property
    def scale(self) -> Scale:
        return self.notable.scale

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.powers)

    @cached_property
    def sample(self) -> SampledRows:
        return SampledRows.joined(self.picked, self.predictors)

    def worst(self, count: int) -> RowInfluence:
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


def _notable(points: RowInfluence) -> RowInfluence:
    if len(points.positions) <= 3 * MOST_NOTABLE:
        return points
    keys = (-points.cooks, points.standard, -points.standard)
    return points.take(np.unique([np.argpartition(key, MOST_NOTABLE)[:MOST_NOTABLE] for key in keys]))


@dataclass(frozen=True, eq=False)
class _Surveyor:
    scale: Scale
    whiten: Whitener
    lagged_products: LaggedProducts
    predictors: tuple[str, ...]
    weighted: bool
    centre: float
    spread: float
    """With `centre`, what standardises the fitted values."""
    share: float
    """Of the rows, for the sample."""

    def __call__(self, rows: Rows) -> Survey:
        design = self.whiten(rows.block)
        points = RowInfluence.of(rows, design.unit_leverages, self.scale)
        scaled, counts = points.pearson / self.scale.sigma, points.counts
        squares, fitted = scaled**2, (points.fitted - self.centre) / self.spread
        once, twice = counts * scaled, counts * squares
        bends = np.array([fitted**2, fitted**2 * fitted, points.residuals])
        weighted = bends[:2] * points.weights
        free = points.leverages < 1
        across, standard = points.fitted[free], points.standard[free]
        return Survey(
            np.array([counts.sum(), once.sum(), twice.sum(), twice @ scaled, twice @ squares]),
            points.press,
            len(free) - len(across),
            np.hstack([weighted @ bends.T, design.sums(weighted)]),
            SpreadSums.of(points, design, fitted, self.weighted),
            self.lagged_products.stretch(points, design),
            _notable(points),
            (
                Cloud.of(points.fitted, points.pearson),
                Cloud.of(across, np.sqrt(np.abs(standard))),
                Cloud.of(points.leverages[free], standard),
            ),
            self._picked(rows, points, design),
            self.predictors,
        )

    def _picked(self, rows: Rows, points: RowInfluence, design: Whitened) -> tuple[SampledRows, ...]:
        chosen = np.flatnonzero(draws(rows.positions) < self.share)
        if not len(chosen):
            return ()
        columns = {
            name: compacted(rows.batch.column(name)[rows.block.places[chosen]]) for name in self.predictors
        }
        return (SampledRows(points.take(chosen), design.take(chosen), Batch(0, len(chosen), columns)),)

    def merge(self, first: Survey, second: Survey) -> Survey:
        return Survey(
            first.powers + second.powers,
            first.press + second.press,
            first.leverage_one_rows + second.leverage_one_rows,
            first.bends + second.bends,
            first.spread + second.spread,
            self.lagged_products.lagged.join(first.serial, second.serial),
            _notable(RowInfluence.joined([first.notable, second.notable])),
            tuple(one + other for one, other in zip(first.clouds, second.clouds, strict=True)),
            first.picked + second.picked,
            self.predictors,
        )


def why_no_residuals(fitted: FittedRows) -> str:
    """Why the residuals can say nothing, or "" if they can."""
    scale, goodness, moments = Scale.of(fitted), fitted.estimate.goodness, fitted.estimate.moments
    if scale.df <= 0:
        return "There are no more rows than coefficients, so there are no residuals to examine."
    size = math.sqrt(max(goodness.total_squares, 0.0) + goodness.centred * goodness.weight * goodness.mean**2)
    rounding = moments.rounding[moments.response] if moments else 1e-14
    if math.isnan(goodness.r_squared) or math.sqrt(scale.residual_squares) <= rounding * size:
        return "The fit is perfect, so there are no residuals to examine."
    return ""


def surveyed(model: Model, purpose: str) -> Survey:
    if reason := why_no_residuals(model.fitted_rows(purpose)):
        raise FitlineError(reason)
    return model.once(survey)


def survey(model: Model) -> Survey:
    """Without a solution every leverage is 0, which serves for plots of the residuals and for no test."""
    fitted = model.fitted_rows("Examining the residuals")
    estimate, scale = fitted.estimate, Scale.of(fitted)
    goodness, solution = estimate.goodness, None if estimate.reweights else estimate.solution
    fitted_squares = goodness.total_squares - scale.residual_squares
    varies = goodness.df_model and fitted_squares > 1e-14 * goodness.total_squares
    width = solution.unshifted_factor.shape[1] if solution else 0
    wanted = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)), 5000, 3 * width)
    surveyor = _Surveyor(
        scale,
        Whitener(solution),
        lagged_products(fitted, 1),
        tuple(fitted.design.terms.slope_kinds),
        estimate.selection.has_precisions,
        goodness.mean if goodness.centred else 0.0,
        math.sqrt(fitted_squares / goodness.weight) if varies else math.inf,
        wanted / estimate.tally.rows,
    )
    return fitted.with_leverages().reduce(surveyor, surveyor.merge)
