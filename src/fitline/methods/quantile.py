"""Quantile regression: the line with a share q of the responses below it."""

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.cleaning.numerals import number_label
from fitline.data.threads import one_blas_thread
from fitline.document import numbers
from fitline.errors import FitlineError
from fitline.estimation.estimate import Estimate, OwnErrors
from fitline.estimation.goodness import Goodness, r_squared
from fitline.estimation.least_squares import least_squares, spans_constant
from fitline.estimation.observations import Rows
from fitline.estimation.points import points_of
from fitline.estimation.reader import RowReader, middle_values
from fitline.methods.method import Method
from fitline.moments.moments import Moments
from fitline.moments.sample import Sample
from fitline.numerics import wide
from fitline.schema import REAL, Converted, Record, require
from fitline.solvers.density import Spread, sample_bread, spread
from fitline.solvers.passes import Passes, held
from fitline.solvers.quantile import Drawn, minimiser, sample_size
from fitline.solvers.simplex import NOT_CONVERGED, ROUNDING, TIED, Points, UnboundedError, Vertex
from fitline.solvers.solution import LinearPredictor, Solution

MAX_COLUMNS = 1000
MAX_QUANTILES = 1000
MAX_HELD_CELLS = 1 << 28
_FEW_BEYOND = 5


@dataclass(frozen=True, eq=False)
class _SignedRows(Rows):
    signs: Array

    @property
    def scores(self) -> Array:
        return self.signs * self.weights


def _saved_share(q: float) -> float:
    require(0 < q < 1, "details.q")
    return q


@dataclass(frozen=True, eq=False, kw_only=True)
class QuantileEstimate(Estimate):
    name = "quantile"
    stored = Record(dict, q=Converted(REAL, _saved_share), loss=REAL)
    public = ("q", "loss")
    family = "Quantile"
    lacks = dict.fromkeys(
        ("sigma", "r_squared", "adj_r_squared", "log_likelihood", "aic", "bic", "digits"),
        "it does not minimise squares. See its loss",
    )

    q: float
    loss: float
    """The weighted sum of q times the residuals above the line, and 1 - q times those below."""
    tied: tuple[float, float] = (0.0, 0.0)
    """How near the line a row is on it, and the score of such a row."""

    @property
    def title(self) -> str:
        return "Quantile regression"

    @property
    def share_below(self) -> float:
        return self.q

    @property
    def target(self) -> str:
        return "the median" if self.q == 0.5 else f"the {number_label(self.q)} quantile"

    def observer(self) -> Callable[[Batch], Rows]:
        observe, q, (near, tied_score) = super().observer(), self.q, self.tied

        def signed(batch: Batch) -> Rows:
            rows = observe(batch)
            signs = np.where(np.abs(rows.residuals) <= near, tied_score, q - (rows.residuals < 0))
            return _SignedRows(batch, rows.block, rows.residuals, signs)

        return signed

    def facts(self) -> list[tuple[str, str]]:
        quantile = number_label(self.q) + ", the median" * (self.q == 0.5)
        return [("Quantile", quantile), ("Check loss", numbers.number(self.loss))]

    def figures(self) -> dict[str, Any]:
        return {"q": self.q, "loss": self.loss}


def checked_quantiles(given: Iterable[Any]) -> dict[str, float]:
    """By label."""
    levels = [Quantile(q).q for _, q in zip(range(MAX_QUANTILES + 1), given, strict=False)]
    # Steps of 0.1 land a rounding away from 0.3, and would not be found under that key.
    labelled = {number_label(rounded := float(f"{q:.15g}")): rounded for q in levels}
    if not 0 < len(levels) <= MAX_QUANTILES or len(labelled) < len(levels):
        raise FitlineError(f"q must list 1 to {MAX_QUANTILES:,} quantiles, each once, as in [0.1, 0.5, 0.9].")
    return labelled


@dataclass(frozen=True)
class Quantile(Method):
    default_se = "kernel"

    q: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.q, Real) and 0 < self.q < 1):
            raise FitlineError(
                f"q must be between 0 and 1, not {self.q!r}. For the 90th percentile, use 0.9."
            )
        object.__setattr__(self, "q", float(self.q))

    def check_errors(self, kind: str, allows_dependence: bool) -> None:
        if not allows_dependence:
            raise FitlineError(
                f'A quantile fit has no se="{kind}". Leave se out, for errors that allow for uneven spread, '
                'or use se="cluster:COL".'
            )

    def estimate(self, sample: Sample) -> Estimate:
        if (columns := len(sample.design.slots)) > MAX_COLUMNS:
            raise FitlineError(
                f"A quantile fit is limited to {MAX_COLUMNS:,} coefficients, and this has {columns:,}. "
                "Use fewer terms or levels, or one fit a level with by=."
            )
        # Least squares settles which terms are aliased, and gives coordinates in which all are orthonormal.
        moments, solution = least_squares(sample)
        solution, tally, width = solution.with_levels_as_columns(), moments.tally, solution.rank
        if not width:
            raise FitlineError("A quantile fit needs a term that is not zero in every row. Add an intercept.")
        size, most = sample_size(tally.rows, width), MAX_HELD_CELLS // (width + 4)
        if min(3 * size, tally.rows) > most:
            raise FitlineError(
                f"A quantile fit of {tally.rows:,} rows and {width:,} coefficients would hold over "
                f"{MAX_HELD_CELLS >> 27} GB of rows at once. Use fewer rows or terms."
            )
        centre = float(middle_values(sample)[-1]) if sample.design.terms.intercept else 0.0
        weighing = moments.weight, sample.selection.has_precisions
        reader = RowReader(sample, moments, solution, solution.precise)

        def solved(base: Array) -> tuple[Passes[Points], Drawn, Vertex]:
            convert = partial(points_of, solution, centre, base)
            drawn = Drawn.of(*reader.sampled(convert, size), tally.rows)
            passes = held(drawn.points) if drawn.whole else reader.passes(convert)
            bread_at = partial(sample_bread, drawn, self.q, *weighing)
            try:
                return passes, drawn, minimiser(passes, drawn, self.q, tally.rows, most, bread_at)
            except (UnboundedError, np.linalg.LinAlgError):
                raise FitlineError(NOT_CONVERGED) from None

        # With few columns but for levels, waking BLAS's threads for each step costs more than they save.
        is_narrow = sample.design.response_slot < 100
        with one_blas_thread() if is_narrow and tally.rows * width > 20_000 else nullcontext():
            passes, drawn, vertex = solved(np.zeros(width))
            coef = vertex.plane[0]
            line, near = _line(solution, coef, centre), ROUNDING * math.hypot(*coef)
            blur = _blur(line.predictor, coef, moments.weight)
            if blur < near and not drawn.points.has_gap(coef, near):
                # The noise is so slight that rows were taken to tie. What this line leaves tells them apart.
                passes, drawn, vertex = solved(coef)
                coef = coef + vertex.plane[0]
                line, near = _line(solution, coef, centre), blur
            if blur >= near and drawn.points.has_gap(vertex.plane[0], blur):
                vertex, near = vertex._replace(blur=max(blur, TIED)), blur
            found = spread(passes, drawn, self.q, vertex, *weighing)
        return self._estimate(sample, moments, line, coef, found, near)

    def _estimate(
        self, sample: Sample, moments: Moments, solution: Solution, coef: Array, found: Spread, near: float
    ) -> QuantileEstimate:
        n, centred = moments.tally.observations, spans_constant(sample.design, moments, solution)
        covariance = found.bread @ found.meat @ found.bread
        total, df = moments.total_squares(centred), n - len(coef)
        notes = []
        if not found.loss:
            notes.append(
                "The fit is perfect: every residual is zero, so t, F and the p-values are undefined."
            )
        elif (beyond := n * min(self.q, 1 - self.q)) < _FEW_BEYOND * math.sqrt(len(coef)):
            notes.append(
                f"Only about {beyond:.2g} rows lie beyond this quantile, too few to trust the errors. "
                "Use more rows, or a q nearer 0.5."
            )
        # No sigma is reported. It is only the scale against which a variance counts as zero.
        scale = math.sqrt(covariance.diagonal().max()) if df > 0 else math.nan
        share = float(r_squared(found.squares, total))
        goodness = Goodness(
            centred,
            moments.weight,
            moments.response_mean,
            total,
            found.squares,
            share,
            len(coef) - centred,
            df,
            scale,
            notes=tuple(notes),
        )
        alone = found.leverage_one if found.leverage_one_rows else None
        return QuantileEstimate(
            design=sample.design,
            selection=sample.selection,
            coef=solution.coef,
            predictor=solution.predictor,
            tally=moments.tally,
            goodness=goodness,
            moments=moments,
            solution=replace(solution, residual_squares=found.squares),
            own_errors=OwnErrors(
                coef,
                covariance,
                found.bread,
                found.leverage_one_rows,
                alone,
                kurtosis=partial(_kurtosis, self.q, moments.weight),
            ),
            q=self.q,
            loss=float(found.loss),
            tied=(near * math.sqrt(len(coef) / moments.weight), found.tied_score),
        )


def _kurtosis(q: float, weight: float, squares: float, clusters: int) -> float:
    """Of the share of a cluster's rows below the line, were it a beta variable of mean q and this variance.

    Far in a tail a few clusters hold the rows beyond the line, and a sample that lacks them cannot show it.
    """
    spread = q * (1 - q)
    shared = min(squares * clusters / weight**2 / spread, 1.0)  # 1 if a cluster's rows all lie on one side.
    return 6 * shared * ((1 - 2 * q) ** 2 / spread - 1 - shared) / ((1 + shared) * (1 + 2 * shared))


def _blur(line: LinearPredictor, coef: Array, weight: float) -> float:
    """How far the data's own rounding moves a row off a plane, as it does 1000.1, 1000.2 and 1000.3."""
    size, root = math.hypot(*coef), math.sqrt(weight)
    terms = root * np.abs(line.weights[0, : len(line.shift) - 1]) @ np.abs(line.shift[:-1])
    # Terms that dwarf the line are more likely powers of one column, whose roundings cancel as they do.
    return float(2.0**-50 * (size + root * abs(line.shift[-1]) + min(terms, 2.0**24 * size)))


def _line(solution: Solution, coef: Array, centre: float) -> Solution:
    """With the line that has these coefficients in its orthonormal coordinates."""
    factor, slots, least = solution.inverse_factor, solution.slots[solution.kept], solution.predictor
    rounding = 2.0**-48 * math.hypot(*coef) * np.linalg.norm(factor[0], axis=1)
    weights = np.zeros((2, len(solution.scale)))
    if solution.precise:
        scale = solution.scale[slots]
        found = wide.matmul(factor * scale[:, None], coef[None, :, None], 3)[:2, :, 0] / scale
        weights[: len(found), slots] = found
    else:
        # Discrete data often has coefficients of exactly 0.
        weights[0, slots] = np.where(np.abs(found := factor[0] @ coef) > rounding, found, 0.0)
    shift = np.append(least.shift[:-1], centre)
    predictor = LinearPredictor(shift, weights, solution.scale if solution.precise else None)
    values = weights[0, slots]
    if slots[0] == 0:
        noise = (
            2.0**-48 * (abs(centre) + np.abs(weights[0, : len(shift) - 1]) @ np.abs(shift[:-1])) + rounding[0]
        )
        values[0] = predictor.intercept if solution.precise or abs(predictor.intercept) > noise else 0.0
    return replace(solution, coef=solution.padded(values), predictor=predictor)
