"""Least squares for many responses from one factorisation. One that is in any doubt is left out."""

import math
from collections import Counter
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.table import equal_batch_rows
from fitline.errors import FitlineError
from fitline.estimation.goodness import least_squares_scores
from fitline.estimation.least_squares import ALLOWED_ERROR, spans_constant
from fitline.formula.design import Design
from fitline.moments.moments import Moments, Origin, relative_error
from fitline.moments.responses import ResponseOrigin, ResponsePass, Responses, ResponseSums
from fitline.moments.sample import Sample
from fitline.moments.summarise import Summariser, checked
from fitline.numerics import wide
from fitline.numerics.compiled import worth_compiling
from fitline.records import cached_property
from fitline.solvers.exact import solve
from fitline.solvers.orthonormal import TooFewBits
from fitline.solvers.solution import Solution

_BATCH_CELLS, _WORTH_THREADS, _MOST_PRODUCTS = 1 << 22, 1 << 19, 1 << 24
# Rounding counts against standard errors, which shrink as the rows grow.
_MANY_ROWS = 20_000
# The kernel's saving on a cell.
_SECONDS_SAVED = 2e-9


@dataclass(frozen=True, eq=False)
class SharedFit:
    """Arrays have a last axis of responses, which are at `places` among those that were given."""

    design: Design
    solution: Solution
    """Of the response whose rows these are. Only its factorisation is used."""
    centred: bool
    sums: ResponseSums
    places: Array
    computed: bool
    """Whether the responses were worked out, and so rounded, before they were shifted."""

    def take(self, chosen: Array) -> "SharedFit":
        if len(chosen) == len(self.places):
            return self
        return replace(self, sums=self.sums.take(chosen), places=self.places[chosen])

    @property
    def _kept(self) -> Array:
        return self.solution.slots[self.solution.kept]

    @property
    def _squares(self) -> Array:
        return self.sums.products[0, self.design.response_slot]

    @cached_property
    def _effects(self) -> Array:
        return self.solution.inverse_factor[0].T @ self.sums.products[0, self._kept]

    @cached_property
    def _steps(self) -> Array:
        """What least squares adds to the pilot, by kept slot."""
        return self.solution.inverse_factor[0] @ self._effects

    @cached_property
    def weights(self) -> Array:
        """As `LinearPredictor.weights`."""
        weights, pilot = np.zeros(self.sums.products.shape[1:]), self.sums.origin.pilot
        weights[self._kept] = self._steps
        if pilot is not None:
            weights[: len(pilot)] += pilot
        return weights

    @cached_property
    def coef(self) -> Array:
        coef, shift = self.weights[self.solution.slots], self.sums.shared.origin.shift[:-1]
        if self.design.terms.intercept:
            coef[0] += self.sums.origin.shift - shift @ self.weights[: len(shift)]
        coef[~self.solution.kept] = np.nan
        return coef

    @cached_property
    def residual_squares(self) -> Array:
        return self._squares - np.einsum("ij,ij->j", self._effects, self._effects)

    @property
    def df(self) -> int:
        return self.sums.shared.tally.observations - self.solution.rank

    @cached_property
    def se(self) -> Array:
        return np.outer(np.sqrt(self.solution.unit_variances), np.sqrt(self.residual_squares / self.df))

    @cached_property
    def _spread(self) -> tuple[Array, Array]:
        """Each response's weighted sum and sum of squares, about its shift."""
        products, pilot = self.sums.products[0], self.sums.origin.pilot
        if pilot is None:
            return products[0], self._squares
        fitted = self.sums.shared.products[0, : len(pilot), : len(pilot)] @ pilot
        return products[0] + fitted[0], self._squares + (pilot * (2 * products[: len(pilot)] + fitted)).sum(
            axis=0
        )

    @cached_property
    def total_squares(self) -> Array:
        sums, squares = self._spread
        return squares - sums**2 / self.sums.shared.weight if self.centred else squares

    @property
    def statistics(self) -> dict[str, Array]:
        tally, left, total = self.sums.shared.tally, self.residual_squares, self.total_squares
        counts = {"n": tally.observations, "n_dropped": tally.dropped.total(), "df_residual": self.df}
        scores = least_squares_scores(left, total, tally.observations, self.solution.rank, self.centred)
        figures = dict(zip(("sigma", "r_squared", "adj_r_squared"), scores, strict=True))
        return {name: np.full(len(left), count) for name, count in counts.items()} | figures

    @cached_property
    def _rounding(self) -> tuple[Array, Array]:
        """Each response's `product_error` and `column_error`."""
        shared, (shift, pilot) = self.sums.shared, self.sums.origin
        lengths = np.sqrt(self._squares)
        sizes = lengths + self.computed * np.abs(shift) * shared.lengths[0]
        if pilot is not None:
            sizes += 2 * np.linalg.norm(pilot * shared.lengths[: len(pilot), None], axis=0)
        return math.sqrt(relative_error(0)) * lengths, sizes * wide.ROUNDING / 2

    def is_accurate(self) -> Array:
        """The bound of `solvers.exact`, for all the responses at once."""
        shared, factor, left = self.sums.shared, self.solution.inverse_factor[0], self.residual_squares
        product_error, column_error = (
            one[self._kept, None] for one in (shared.product_error, shared.column_error)
        )
        (own_products, own_column), norm = self._rounding, np.linalg.norm
        stretch, from_slopes = norm(product_error * factor, 2), norm(product_error * self._steps, axis=0)
        moved = np.hypot(norm(column_error * self._steps, axis=0), own_column)
        error = stretch**2 + 4 * norm(column_error * factor) + (from_slopes**2 + own_products**2) / left
        from_response = own_products * np.abs(1 - 0.875 * np.sqrt(left / self._squares))
        least_t = np.abs(self.coef / self.se)[self.solution.kept].min(axis=0)
        in_errors = (stretch * (from_slopes + from_response) + moved) / np.sqrt(left / self.df)
        error += moved / np.sqrt(left) + in_errors / np.maximum(least_t, 1)
        # A fit that is perfect to the data's rounding, or of extreme size, has things of its own to say.
        size = np.abs(self.sums.ends).max(axis=0)
        ordinary = (np.sqrt(left / shared.weight) > 1e-12 * size) & (size > 1e-100) & (size < 1e100)
        return (error <= ALLOWED_ERROR) & ordinary & (self._spread[1] < 100 * self.total_squares)

    def better_origin(self) -> ResponseOrigin:
        """The means, and the slopes of the dense columns."""
        shared, pilot = self.sums.shared, self.weights[: self.design.response_slot].copy()
        if not self.design.terms.intercept:
            return ResponseOrigin(self.sums.origin.shift, pilot)
        pilot[0] = 0.0
        sums = self._spread[0] - shared.products[0, 0, : len(pilot)] @ pilot
        return ResponseOrigin(self.sums.origin.shift + sums / shared.weight, pilot)

    def least_squares(self, index: int, design: Design) -> tuple[Moments, Solution]:
        """One response's own moments and solution, given the design that has it as the response."""
        sums, shared, slot = self.sums, self.sums.shared, design.response_slot
        products = np.zeros((2, *shared.products.shape[1:]))
        products[: len(shared.products)] = shared.products
        own = np.zeros((2, shared.size))
        own[: len(sums.products)] = sums.products[:, :, index]
        products[:, slot], products[:, :, slot] = own, own[:, : shared.core]
        diagonal = np.zeros((2, shared.diagonal.shape[1]))
        diagonal[: len(shared.diagonal)] = shared.diagonal
        pilot = np.zeros(slot) if sums.origin.pilot is None else sums.origin.pilot[:, index]
        origin = Origin(np.append(shared.origin.shift[:-1], sums.origin.shift[index]), np.append(pilot, 0.0))

        def with_own(values: Array, own: Array) -> Array:
            return np.where(np.arange(shared.size) == slot, own[index], values)

        errors = map(with_own, (shared.product_error, shared.column_error), self._rounding)
        tally, response = shared.tally, design.terms.response
        ends: dict[str, Any] = dict(
            zip(self.design.measured, zip(tally.lowest, tally.highest, strict=True), strict=True)
        )
        ends |= {**sums.input_ends, **({response.plain: sums.ends[:, index]} if response.plain else {})}
        lowest, highest = np.array([ends[name] for name in design.measured]).T
        theirs = {f"{n} missing" for n in self.design.terms.response.columns if n not in design.terms.kinds}
        dropped: Counter[str] = Counter()
        for reason, count in tally.dropped.items():
            dropped[f"{response.columns[0]} missing" if reason in theirs else reason] += count
        tally = replace(tally, dropped=dropped, lowest=lowest, highest=highest)
        moments = Moments(products, diagonal, origin, 0, next(errors), next(errors), shared.rounding, tally)
        return moments, solve(moments, design.slots)


def _summariser(sample: Sample) -> Summariser:
    """One with an origin, which every batch must share: the means of a few rows, or else of all."""
    summariser = sample.plan(0)
    if (origin := summariser.origin) is None:
        few = sample.table.sample(summariser.wanted, 256) if sample.table.in_memory else None
        trial = None
        with suppress(FitlineError):  # The pass will meet the first faulty row, and name it.
            trial = few and summariser(few)
        origin = (trial if trial and trial.tally.rows > 16 else sample.moments()).origin
    return replace(summariser, origin=Origin(origin.shift, np.zeros(len(origin.shift))))


def _first_origin(sample: Sample, summariser: Summariser, responses: Responses) -> ResponseOrigin:
    """Rough means. Where another pass would be dear, or is likely to be needed, the fit of a few rows."""
    table, origin = sample.table, ResponseOrigin(np.zeros(len(responses)))
    wanted, piloted = (
        {**responses.wanted, **summariser.wanted},
        not table.in_memory or (table.rows or 0) > _MANY_ROWS,
    )
    if responses.wanted:
        few = table.sample(wanted, 1024 if piloted else 16)
    else:  # A matrix is read by position, which a sample has lost.
        with closing(table.map(wanted, lambda batch: batch, 1024)) if piloted else nullcontext() as batches:  # type: ignore[type-var]
            few = next(batches, None) if batches else table.sample(wanted, 16)
    if few and sample.design.terms.intercept:
        with np.errstate(all="ignore"):
            values = responses.values(few, slice(None)).astype(np.float64, copy=False)
            known = np.isfinite(values)
            origin = ResponseOrigin(
                np.where(known, values, 0.0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
            )
    if few and piloted and not sample.design.cell_blocks:
        trial = None
        with suppress(FitlineError):  # The pass will meet the first faulty row, and name it.
            trial = _solved(sample, ResponsePass(summariser, responses, origin)(few), responses)
        if trial and trial.df > 16 and trial.solution.kept.all():
            with np.errstate(all="ignore"):
                shift, pilot = trial.better_origin()
            assert pilot is not None
            return ResponseOrigin(
                np.where(np.isfinite(shift), shift, origin.shift), np.where(np.isfinite(pilot), pilot, 0)
            )
    return origin


def _summed(
    sample: Sample, summariser: Summariser, responses: Responses, origin: ResponseOrigin
) -> ResponseSums:
    table, design, width = sample.table, sample.design, len(responses) + sample.design.response_slot
    suits = table.in_memory and not (design.cell_blocks or design.terms.offsets or design.offset_terms)
    compiled = suits and worth_compiling((table.rows or 0) * len(responses) * _SECONDS_SAVED, "responses")
    size = max(_BATCH_CELLS * 2 // width, 256) if compiled else min(max(_BATCH_CELLS // width, 256), 1 << 15)
    if table.rows and table.rows > 256 and table.rows * width > _WORTH_THREADS:
        size = equal_batch_rows(table.rows, size)
    work = ResponsePass(summariser, responses, origin, compiled)
    sums = table.reduce({**responses.wanted, **summariser.wanted}, work, ResponseSums.__add__, size)
    checked(design, sums.shared)
    return sums


def _solved(sample: Sample, sums: ResponseSums, responses: Responses) -> SharedFit | None:
    """None where plain sums do not settle the design, or a wide factor has been eliminated from it."""
    design, shared = sample.design, sums.shared
    if shared.tally.rows <= len(design.slots):
        return None
    # A response that is well apart from the design, so that only the design is judged.
    products, slot = shared.products.copy(), design.response_slot
    products[:, slot], products[:, :, slot] = 0.0, 0.0
    products[0, slot, slot] = max(shared.lengths[slot] ** 2, 1.0)
    alone = replace(shared, products=products)
    try:
        solution = solve(alone, design.slots, final=False)
        centred = spans_constant(design, alone, solution, final=False)
    except TooFewBits:
        return None
    if solution.eliminated or not solution.rank or (design.terms.intercept and not solution.kept[0]):
        return None
    computed = bool(responses.inputs or design.terms.offsets)
    return SharedFit(design, solution, centred, sums, np.arange(len(responses)), computed)


def shared_least_squares(sample: Sample, responses: Responses) -> tuple[list[SharedFit], list[Array]]:
    """The fits of the responses that have the rows of the first, which is the sample's own.

    The others are returned in sets, each of those with the same gaps. It takes one pass, and one more
    for responses that fit so well that their first sums cancelled.
    """
    if sample.design.slot_count * len(responses) > _MOST_PRODUCTS:
        return [], []
    summariser = _summariser(sample)
    sums = _summed(sample, summariser, responses, _first_origin(sample, summariser, responses))
    same, others = (sums.gaps == sums.gaps[:, :1]).all(axis=0), dict[bytes, list[int]]()
    for place in np.flatnonzero(~same).tolist():
        others.setdefault(sums.gaps[:, place].tobytes(), []).append(place)
    fits = []
    if fit := _solved(sample, sums, responses):
        with np.errstate(all="ignore"):
            accurate = fit.is_accurate() & same
            fits.append(fit.take(np.flatnonzero(accurate)))
            rough = fit.take(np.flatnonzero(same & ~accurate & np.isfinite(fit.residual_squares)))
            if len(rough.places) > 1:
                again = _summed(sample, summariser, responses.take(rough.places), rough.better_origin())
                fits.append((fit := replace(rough, sums=again)).take(np.flatnonzero(fit.is_accurate())))
    return [fit for fit in fits if len(fit.places)], list(map(np.array, others.values()))
