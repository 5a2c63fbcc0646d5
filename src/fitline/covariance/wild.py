"""The wild cluster bootstrap with the null imposed, which never refits a model.

A draw multiplies each cluster's restricted residuals by a random weight. Its estimate and its CR1 covariance
are then linear and quadratic in the weights, so a few weighted sums over the clusters give both.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.covariance.absorbed_leverage import AbsorbedColumns, absorbed_columns
from fitline.covariance.cluster_keys import Numbering, cluster_codes
from fitline.covariance.meat import MAX_JOINT, Whitened, Whitener
from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.numerics.totals import Grouped, Totals, added, group_sums, numbered
from fitline.records import record

MAX_DRAWS = 10_000_000
_WEBB_BELOW = 12
_SIGNS = np.array([1.0, -1.0])
_WEBB = np.outer(_SIGNS, np.sqrt([0.5, 1.0, 1.5])).ravel()
_RUN = 32
_MOST_CELLS = 1 << 25
# The pattern of equal weights gives the observed statistic itself, but for rounding.
_TIE = 1 - 1e-9


@dataclass(frozen=True)
class WildWeights:
    """A unit's weights follow from the seed and its number alone, however the rows are batched."""

    units: int
    asked: int
    seed: int

    @property
    def values(self) -> Array:
        return _WEBB if self.units < _WEBB_BELOW else _SIGNS

    @property
    def exhaustive(self) -> bool:
        return self.units < 64 and len(self.values) ** self.units <= self.asked

    @property
    def draws(self) -> int:
        return len(self.values) ** self.units if self.exhaustive else self.asked

    @property
    def description(self) -> str:
        name = "Webb's weights" if self.values is _WEBB else "signs"
        return (
            f"all {self.draws:,} patterns of {name}" if self.exhaustive else f"{self.draws:,} draws of {name}"
        )

    def of(self, numbers: Array, draws: range) -> Iterator[tuple[slice, Array]]:
        """For ascending `numbers`: stretches of them, each with its weights (units x draws)."""
        runs, starts = np.unique(numbers // _RUN, return_index=True)
        for run, start, stop in zip(runs.tolist(), starts, [*starts[1:], len(numbers)], strict=False):
            own, base = numbers[start:stop], len(self.values)
            random = np.random.default_rng([self.seed, run, draws.start])
            if self.exhaustive:
                weights = self.values[np.arange(draws.start, draws.stop) // base ** own[:, None] % base]
            elif self.values is _WEBB:
                weights = _WEBB[random.integers(0, base, (self.units, len(draws)))[own]]
            else:
                bits = (
                    random.bit_generator.random_raw((_RUN, -(-len(draws) // 64))).astype("<u8").view(np.uint8)
                )
                weights = (1 - 2 * np.unpackbits(bits[own % _RUN], 1, len(draws)).view(np.int8)).astype(float)
            yield slice(start, stop), weights


@record
class WildBootstrap:
    """The draws for one test. With a single restriction they serve any value of its effect."""

    weights: WildWeights
    observed: Array
    """The unscaled covariance of the effects."""
    effects: Array
    """draws x parts. One restriction has two parts: what is fixed, and what goes with its effect."""
    covariances: Array
    """draws x parts x parts, on the scale of `observed`."""

    def wald(self, effects: Array) -> float:
        return float(effects @ np.linalg.solve(self.observed, effects))

    def p_value(self, effects: Array) -> float:
        if len(effects) == 1:
            effect, (fixed, moving), spread = effects[0], self.effects.T, self.covariances
            variances = spread[:, 0, 0] + effect * (2 * spread[:, 0, 1] + effect * spread[:, 1, 1])
            beyond = (fixed + effect * moving) ** 2 >= variances * (_TIE * effect**2 / self.observed[0, 0])
        else:
            ridge = 1e-14 * np.trace(self.observed) * np.eye(len(effects))
            solved = np.linalg.solve(self.covariances + ridge, self.effects[:, :, None])[:, :, 0]
            beyond = np.abs(np.einsum("bi,bi->b", solved, self.effects)) >= _TIE * self.wald(effects)
        itself = int(not self.weights.exhaustive)  # The sample counts as one more draw, so p is never 0.
        return (int(np.count_nonzero(beyond)) + itself) / (len(beyond) + itself)

    def accepted(self, level: float) -> tuple[float, float]:
        """The lowest and the highest effect that the test does not reject."""
        error = float(np.sqrt(self.observed[0, 0]))

        def end(step: float) -> float:
            inside, outside = 0.0, 2 * step
            while self.p_value(np.array([outside])) > 1 - level + 1e-12:
                inside, outside = outside, 2 * outside
                if abs(outside) > 1e6 * error:
                    return step * np.inf
            for _ in range(22):
                middle = (inside + outside) / 2
                accepted = self.p_value(np.array([middle])) > 1 - level + 1e-12
                inside, outside = (middle, outside) if accepted else (inside, middle)
            return inside

        return end(-error), end(error)


def wild_bootstrap(
    fitted: FittedRows, cluster: str | None, directions: Array, effects: Array, draws: int, seed: int
) -> WildBootstrap:
    """For effects along orthonormal `directions`. With no `cluster`, each row is its own."""
    q, count, given = len(effects), fitted.estimate.tally.rows, directions
    whiten, within = Whitener(fitted.solution), fitted.estimate.within
    # Each draw estimates anew the absorbed effects that cross the clusters.
    absorbed = absorbed_columns(within, cluster) if within and cluster else None
    fitted = replace(fitted, further=absorbed.width) if absorbed else fitted

    def pulls(rows: Rows) -> tuple[Whitened, Array]:
        """The design, and what multiplies it to give a row's score and its pull on each effect."""
        design = whiten(rows.block)
        factors = np.column_stack([rows.scores, design.times(given.T) * rows.weights[:, None]])
        return absorbed(rows, design) if absorbed else design, factors

    def of_rows(rows: Rows) -> Array:
        design, factors = pulls(rows)
        return factors[:, :, None] * design.dense()[:, None]

    units, rescaling = None, 1.0
    if cluster:
        units, shares, used = _clusters(fitted, cluster, pulls)
        directions = np.pad(given, ((0, 0), (0, int(used.max()) + 1)))[:, used]
        if absorbed and absorbed.scaling > 1:
            rescaling = _undo_spreading(units, shares, directions, absorbed.scaling)
        units, directions = _in_their_span(units, directions)
    rank, parts = directions.shape[1], max(q, 2)
    _check_size(q, rank)
    if not cluster and count <= 64:
        units = np.concatenate(list(fitted.map(of_rows)))
    weights = WildWeights(count if units is None else len(units), draws, seed)

    def sums(some: range) -> tuple[Array, ...]:
        if units is not None:
            return _sums(units, np.arange(len(units)), directions, effects, weights, some)

        def work(rows: Rows) -> tuple[Array, ...]:
            return _sums(of_rows(rows), rows.positions, directions, effects, weights, some)

        return replace(fitted, dense=True).reduce(work, added)

    step, found = max(1, min(1 << 14, (_MOST_CELLS >> 2) // (rank * (parts * q + 2)))), []
    for start in range(0, weights.draws, step):
        observed, *rest = sums(range(start, min(start + step, weights.draws)))
        found.append(_statistics(directions, *rest))
    drawn, covariances = map(np.concatenate, zip(*found, strict=True))
    covariances /= _shrinkage(fitted, cluster, absorbed)
    return WildBootstrap(weights, observed / rescaling**2, drawn, covariances)


def _undo_spreading(units: Array, shares: Array, directions: Array, ratio: float) -> float:
    """In place, for effects that the draws do not estimate. Gives what the scores were multiplied by.

    Such effects leave a cluster 1 / `ratio` of its own pull, and spread the rest over all by their `shares`
    of the rows. Left so, a treatment given to a few clusters would be drawn as if every one informed it.
    """
    units[:, 1:] = ratio * units[:, 1:] - (ratio - 1) * shares[:, None, None] * directions
    # They shrink a shock that a cluster shares by the ratio, and a row's own noise by its root.
    units[:, 0] *= (rescaling := ratio**0.75)
    return rescaling


def _in_their_span(units: Array, directions: Array) -> tuple[Array, Array]:
    """Only inner products matter, so a few clusters need few coordinates, however many levels there are."""
    vectors = np.vstack([directions, units.reshape(-1, directions.shape[1])])
    if 2 * len(vectors) > directions.shape[1]:
        return units, directions
    directions, turned = np.split(np.transpose(np.linalg.qr(vectors.T, mode="r")), [len(directions)])
    return turned.reshape(*units.shape[:2], -1), directions


def _shrinkage(fitted: FittedRows, cluster: str | None, absorbed: AbsorbedColumns | None) -> float:
    """How many times smaller a draw's covariance would be, if it estimated every absorbed effect anew."""
    if cluster:
        return absorbed.scaling**2 if absorbed else 1.0
    within = fitted.estimate.within
    return 1 + within.df_absorbed / fitted.estimate.goodness.df_residual if within else 1.0


def _check_size(q: int, rank: int, clusters: int = 0) -> None:
    """Given the `clusters`, only what they hold is checked, as fewer coordinates may yet serve."""
    if q * rank * clusters > _MOST_CELLS if clusters else q * rank > MAX_JOINT:
        raise FitlineError(
            f"The bootstrap cannot test {q:,} of {rank:,} coefficients: their product is limited to "
            f"{MAX_JOINT:,}, and that times the clusters to {_MOST_CELLS:,}. Absorb wide factors with |, "
            "or leave out bootstrap=."
        )


def _clusters(
    fitted: FittedRows, name: str, pulls: Callable[[Rows], tuple[Whitened, Array]]
) -> tuple[Array, Array, Array]:
    """Clusters, in the order of their labels, x (1 + q) x coordinates.

    With them, each one's share of the observations, and which coordinates those are.
    """
    frequency = fitted.selection.frequency

    def work(rows: Rows) -> tuple[Sequence[str], int, Grouped, Grouped | None]:
        (design, factors), ((labels,), codes) = pulls(rows), cluster_codes(rows.batch, rows.block, [name])
        keys, places = numbered(codes)
        sums = [group_sums(places, design.within, keys.shape[1], own) for own in factors.T]
        counts = np.bincount(places, rows.weights if frequency else None)
        cells = None
        if design.levels:
            cells = Grouped(np.vstack([codes, design.codes]), factors * design.own[:, None])
        return labels, len(sums), Grouped(keys, np.column_stack([counts, *sums])), cells

    numbering, totals, by_cell = Numbering(), Totals(), Totals(patience=1 << 20)
    for labels, parts, part, cells in fitted.map(work):  # noqa: B007
        totals.add(numbering.renumbered(labels, part))
        if cells:
            by_cell.add(numbering.renumbered(labels, cells))
    merged = totals.merged()
    numbers, names, counts = merged.keys[0], numbering.labels, merged.sums[:, 0]
    used = np.arange(width := (merged.sums.shape[1] - 1) // parts)
    units = merged.sums[:, 1:].reshape(len(numbers), parts, width)
    if cells:
        # A level within one cluster has no score, whatever the weights.
        cells = by_cell.merged()
        shared = np.bincount(cells.keys[1])[cells.keys[1]] > 1
        levels, places = np.unique(cells.keys[1, shared], return_inverse=True)
        _check_size(parts - 1, width + len(levels), len(units))
        units, used = np.pad(units, ((0, 0), (0, 0), (0, len(levels)))), np.append(used, width + levels)
        units[np.searchsorted(numbers, cells.keys[0, shared]), :, width + places] = cells.sums[shared]
    own = [names[number] for number in numbers.tolist()]
    order = sorted(range(len(own)), key=own.__getitem__)
    return units[order], counts[order] / counts.sum(), used


def _sums(
    units: Array, numbers: Array, directions: Array, effects: Array, weights: WildWeights, draws: range
) -> tuple[Array, ...]:
    """All that `_statistics` needs, as sums over units."""
    q, rank = directions.shape
    parts, pulls = max(q, 2), units[:, 1:].reshape(len(units), q * rank)
    # The scores under the null: in two parts if the effect is left open.
    scores = units if q == 1 else units[:, :1] + (effects @ units[:, 1:])[:, None]
    own, given = (scores @ directions.T).reshape(len(units), parts), units[:, 0] @ directions.T
    width = scores.shape[1] * rank
    linear = np.zeros((width + parts * q * rank, len(draws)))
    squares = (own.T @ own)[None]
    for span, drawn in weights.of(numbers, draws):
        count = len(drawn)
        crossed = (own[span, :, None] * pulls[span, None]).reshape(count, -1)
        linear += np.hstack([scores[span].reshape(count, -1), crossed]).T @ drawn
        if weights.values is _WEBB:
            squares = np.einsum("gb,gi,gj->bij", drawn**2, own, own, optimize=True)
    return given.T @ given, linear[:width], linear[width:], squares, pulls.T @ pulls


def _statistics(
    directions: Array, moves: Array, crossed: Array, squares: Array, pulls: Array
) -> tuple[Array, Array]:
    """Each draw's effects, and the sum of squares of its scores: weight x own score - pull x move."""
    (q, rank), draws = directions.shape, moves.shape[1]
    moves, parts = moves.reshape(-1, rank, draws), max(q, 2)
    mixed = np.einsum("itkb,mkb->imtb", crossed.reshape(parts, q, rank, draws), moves).reshape(
        parts, parts, draws
    )
    pulled = (pulls.reshape(-1, rank) @ moves).reshape(-1, q, rank, q, draws)
    refitted = np.einsum("mkb,nsktb->msntb", moves, pulled).reshape(parts, parts, draws)
    covariances = refitted - mixed - mixed.swapaxes(0, 1) + squares.transpose(1, 2, 0)
    return (directions @ moves).reshape(parts, draws).T, covariances.transpose(2, 0, 1)
