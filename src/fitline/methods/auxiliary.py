"""Further regressions on an instrumented fit's rows. The moments solve them; robust errors take a pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.estimation.estimate import ErrorsOf, Estimate, Uncertainty
from fitline.estimation.goodness import Goodness
from fitline.estimation.observations import Rows
from fitline.estimation.scoring import ResidualMix, Scoring
from fitline.formula.block import Block
from fitline.methods.first_stage import InstrumentTest
from fitline.methods.projection import Observer, Projection, spanning, with_columns
from fitline.numerics.distributions import f_critical, f_p_value
from fitline.records import cached_property, record
from fitline.solvers.solution import LinearPredictor, Solution

# The instruments leave so small a share of a column only if they determine it.
_DETERMINED = 1e-12
_MOST_STACKED = 40

MakeRows = Callable[[Batch, Block, Array], Rows]
"""From the joint design and some combinations of its columns."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Observed(Estimate):
    """A further regression is the fit itself with other rows, so it keeps any absorbed effects."""

    observing: Callable[[], Observer] | None = None
    scored: Callable[[], Scoring | None] | None = None
    residual_mix: ResidualMix | None = None

    def scoring(self) -> Scoring | None:
        return self.scored() if self.scored else None

    def observer(self) -> Observer:
        assert self.observing
        return self.observing()


@record
class Effects:
    """The coefficients of a regression's last columns, which are orthonormal, and their errors."""

    values: Array
    errors: Uncertainty
    directions: Array
    residual_squares: float

    def covariance(self) -> Array:
        if not self.residual_squares:
            return np.zeros((len(self.values),) * 2)
        matrix = self.errors.of_directions(self.directions)
        # An instrument for one group's slope has no effect in another group, and no variance either.
        idle = np.flatnonzero(np.isnan(matrix.diagonal()) & (self.values**2 <= 1e-20 * self.residual_squares))
        matrix[idle, idle] = 0.0
        return matrix

    def along(self, combinations: Array) -> "Effects":
        return replace(self, values=self.values @ combinations, directions=combinations.T @ self.directions)

    def wald(self) -> float:
        return float(np.sum(self.errors.standardised(self.directions, self.values) ** 2))

    def limit(self, level: float) -> float:
        """The Wald statistic at which `test` starts to reject."""
        trial = replace(self, values=np.ones(len(self.values)))
        statistic, count, df = self.errors.f_test(self.directions, trial.values)
        return float(f_critical(level, count, df)) * trial.wald() / statistic

    def test(self, name: str) -> InstrumentTest:
        statistic, count, df = self.errors.f_test(self.directions, self.values)
        return InstrumentTest(name, statistic, count, df, float(f_p_value(statistic, count, df)))

    def effective_f(self) -> float:
        """Montiel Olea and Pflueger's. Under classical errors it is the usual F."""
        noise = float(np.trace(self.covariance()))
        return float(self.values @ self.values) / noise if noise else math.inf


class _Stacked(NamedTuple):
    """A fit with residuals of 1, whose columns are each of these times each residual."""

    columns: Array
    residuals: Array
    like: Goodness
    sizes: Array
    """The units that the residuals are in."""


class Regressions:
    """Coordinates are along Q, U and e, as `solvers.two_stage` names them."""

    def __init__(
        self, estimate: Observed, projection: Projection, errors_of: ErrorsOf, by_leverage: bool
    ) -> None:
        self.estimate, self.projection, self.errors_of = estimate, projection, errors_of
        self.solved = solved = projection.solved
        self.q, self.p = solved.links.shape
        self._explained = np.column_stack([solved.links, solved.gaps])
        self._totals = np.append(np.ones(self.p), solved.least_squares.residual_squares)
        # Errors that use no leverages need only the scores that are tested, and one pass serves several.
        self._by_leverage, self._found = by_leverage, dict[Any, Any]()

    def on_instruments(self, endogenous: Array, residual: float = 0.0, null: bool = False) -> Effects:
        """Of this combination of U and e. With `null`, the errors suppose that Q explains none of it."""
        first, response = self.solved.first, np.append(endogenous, residual)
        values = self._explained @ response
        taken = values * (not null)
        goodness = self._goodness(float(self._totals @ response**2), taken, first.rank)
        stack, coordinates, shared = self._first_stages, np.append(-taken, response)[:, None], None
        mix = np.zeros(len(stack.sizes)).reshape(-1, self.p + 1)
        mix[int(null)] = response
        mix = mix.ravel() * stack.sizes
        if "first" in self._stacks:
            directions = (mix[:, None] * np.eye(self.q)[:, None]).reshape(self.q, -1)
            return Effects(values, self._first_stage_errors, directions, goodness.residual_squares)
        if self._by_leverage and len(mix) <= _MOST_STACKED:
            coordinates, shared = np.hstack([coordinates, stack.residuals]), ResidualMix(mix, self._found)

        def rows(batch: Batch, block: Block, found: Array) -> Rows:
            return Rows(batch, block, found[0], span=found[1:] if shared else None)

        return self._effects(first, goodness, values, coordinates, rows, residual_mix=shared)

    @cached_property
    def _stacks(self) -> dict[str, _Stacked]:
        stacks: dict[str, _Stacked] = {}
        if self._by_leverage or not self.p:
            return stacks
        if self.q * (self.p + 1) <= _MOST_STACKED:
            stacks["first"] = self._first_stages
        if self._controls:
            added, _, residual, goodness = self._controls
            if goodness.sigma > 0:
                stacks["controls"] = _Stacked(added, residual / goodness.sigma, goodness, np.ones(1))
        return stacks

    @cached_property
    def _scoring(self) -> Scoring | None:
        return self.projection.scoring(self.estimate, [stack[:2] for stack in self._stacks.values()])

    def scoring(self, part: int = 0) -> Scoring | None:
        """The fit's own, and then each stack's. They share one pass."""
        return self._scoring and replace(self._scoring, part=part)

    @cached_property
    def _first_stage_errors(self) -> Uncertainty:
        return self._stacked("first")

    @cached_property
    def _first_stages(self) -> _Stacked:
        """Q's coefficients for each column of U and for e; and with spare instruments, under the null too."""
        taken = np.hstack([self._explained, *[0 * self._explained] * (self.q > self.p)])
        responses = np.resize(np.eye(self.p + 1), (taken.shape[1], self.p + 1)).T
        pairs = zip(self._totals @ responses, taken.T, strict=True)
        fits = [self._goodness(total, values, self.solved.first.rank) for total, values in pairs]
        sizes = np.array([fit.sigma for fit in fits])
        residuals = np.vstack([-taken, responses]) / np.where(sizes > 0, sizes, np.inf)
        return _Stacked(np.eye(len(residuals), self.q), residuals, fits[0], sizes)

    @cached_property
    def _controls(self) -> tuple[Array, Array, Array, Goodness] | None:
        """The columns that the first stage's residuals add, their effects, and what is then left."""
        solved, plain = self.solved, self.solved.least_squares
        left, correlations, right = np.linalg.svd(solved.links, full_matrices=False)
        free = 1 - correlations**2 > _DETERMINED
        if not (count := int(free.sum())):
            return None
        # Orthonormal, and orthogonal to U: what the projections add to the model's own columns.
        added = np.vstack([left, -right.T * correlations, np.zeros(self.p)])[:, free]
        added /= np.sqrt(1 - correlations[free] ** 2)
        values = solved.gaps @ added[: self.q]
        residual = (np.eye(len(added))[-1] - added @ values)[:, None]
        goodness = self._goodness(plain.residual_squares, values, plain.rank + count)
        # A pass judges its sums against the total, and strong instruments magnify their rounding so much.
        total = goodness.total_squares / (1 - correlations[free].max() ** 2)
        return added, values, residual, replace(goodness, total_squares=total)

    def with_first_residuals(self) -> Effects | None:
        """Of the response on the model's columns and the first stage's residuals, if there are any."""
        if not self._controls:
            return None
        added, values, residual, goodness = self._controls
        solved, plain, count = self.solved, self.solved.least_squares, len(values)
        if "controls" in self._stacks:
            errors = self._stacked("controls")
            return Effects(values, errors, goodness.sigma * np.eye(count), goodness.residual_squares)

        # The added columns borrow the slots of some instruments.
        borrowed = solved.first.slots[solved.first.kept][-count:]
        shift, scale = solved.first.predictor.shift.copy(), solved.first.scale.copy()
        shift[borrowed[borrowed < len(shift)]], scale[borrowed] = 0.0, 1.0
        solution = replace(
            plain,
            slots=np.append(solved.places[plain.slots], borrowed),
            kept=np.append(plain.kept, np.ones(count, bool)),
            coef=np.append(plain.coef, values),
            predictor=replace(solved.first.predictor, shift=shift),
            inverse_factor=_bordered(plain.inverse_factor, count),
            unshifted_factor=_bordered(plain.unshifted_factor[None], count)[0],
            scale=scale,
        )
        end = solved.places[-1] + 1

        def rows(batch: Batch, block: Block, found: Array) -> Rows:
            lows = {slot: low for slot, low in block.lows.items() if slot not in borrowed}
            # The model's own widest factor stays last, where an eliminated one is looked for.
            cells = sorted(block.cells, key=lambda coded: coded.offset + coded.width == end)
            block = replace(block, lows=lows, cells=cells)
            return Rows(batch, with_columns(block, borrowed, found[:-1], lambda _, own: own), found[-1])

        return self._effects(solution, goodness, values, np.hstack([added, residual]), rows)

    def _goodness(self, total: float, values: Array, rank: int) -> Goodness:
        goodness, left = self.estimate.goodness, total - float(values @ values)
        left *= left > _DETERMINED * total
        df = goodness.df_residual + self.solved.least_squares.rank - rank
        sigma = math.sqrt(left / df) if df > 0 else math.nan
        return replace(goodness, total_squares=total, residual_squares=left, df_residual=df, sigma=sigma)

    def _stacked(self, name: str) -> Uncertainty:
        columns, residuals, like, _ = self._stacks[name]
        count, width = columns.shape[1], columns.shape[1] * residuals.shape[1]

        def rows(batch: Batch, block: Block, found: Array) -> Rows:
            products = (found[count:, None] * found[:count]).reshape(width, -1)
            strips = [spanning(block, products), block.strips[-1][-1:]]
            return Rows(
                batch, Block(strips, block.length, block.rows, weights=block.weights), np.ones(block.size)
            )

        slots, identity, kept = width + 2, np.eye(width), np.ones(width, bool)
        line = LinearPredictor(np.zeros(slots), np.zeros((2, slots)))
        solution = Solution(
            np.arange(1, width + 1),
            kept,
            np.zeros(width),
            like.weight,
            0.0,
            line,
            identity[None],
            identity,
            np.ones(slots),
        )
        sigma = 1.0 if like.df_residual > 0 else math.nan
        goodness = replace(like, total_squares=like.weight, residual_squares=like.weight, sigma=sigma)
        scored = partial(self.scoring, 1 + list(self._stacks).index(name))
        return self._errors(solution, goodness, np.hstack([columns, residuals]), rows, scored=scored)

    def _effects(
        self,
        solution: Solution,
        goodness: Goodness,
        values: Array,
        coordinates: Array,
        rows: MakeRows,
        **own: Any,
    ) -> Effects:
        directions = np.eye(len(values), solution.rank, solution.unshifted_factor.shape[1] - len(values))
        errors = self._errors(solution, goodness, coordinates, rows, **own)
        return Effects(values, errors, directions, goodness.residual_squares)

    def _errors(
        self, solution: Solution, goodness: Goodness, coordinates: Array, rows: MakeRows, **own: Any
    ) -> Uncertainty:
        def observing() -> Observer:
            read = self.projection.reader(self.solved.combinations(coordinates), solution.precise)
            return lambda batch: rows(batch, *read(batch))

        own = {"scored": None, "design": self.projection.joint, "moments": None} | own
        own |= {"solution": solution, "goodness": goodness}
        own |= {"coef": solution.coef, "predictor": solution.predictor, "observing": observing}
        return self.errors_of(replace(self.estimate, **own))


def _bordered(factor: Array, count: int) -> Array:
    """With `count` more columns that are already orthonormal."""
    result = np.zeros((len(factor), factor.shape[1] + count, factor.shape[2] + count))
    result[:, :-count, :-count], result[0, -count:, -count:] = factor, np.eye(count)
    return result
