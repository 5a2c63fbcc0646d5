"""CR2's degrees of freedom: those of the Wishart matrix that has the estimate's mean and total variance.

For one contrast that is Satterthwaite's rule, and for several the HTZ test of Pustejovsky and Tipton (2018).
Under the working model, the adjusted scores of clusters g and h have the covariance P(g, h). The estimate
has the mean Σ P(g, g), and its variance is a sum of squares of every P(g, h). Two different clusters are
related only through the coefficients, P(g, h) = -U(g)'U(h), so that sum needs no loop over pairs.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fitline.covariance.degrees import (
    DegreesOfFreedom,
    MeatBound,
    MeatMoments,
    StoredDf,
    inverse_roots,
    wishart_df,
)
from fitline.covariance.hat_blocks import HatBlocks
from fitline.covariance.meat import MAX_JOINT, Whitened, beyond
from fitline.data.batch import Array
from fitline.data.threads import map_in_order
from fitline.numerics.stacks import transposed
from fitline.numerics.wide import power_of_two
from fitline.records import cached_property
from fitline.solvers.solution import Solution

MAX_STORED = 36
"""The most coefficients for which the covariance of the whole meat is worked out, and saved."""
_MOST_BOUNDED = 1000
_MOST_STEPS = 3e10
_MOST_CELLS = 1 << 24


class Satterthwaite(DegreesOfFreedom):
    """From the clusters themselves, when first asked for."""

    def __init__(
        self, blocks: Sequence[HatBlocks], solution: Solution, constant: Array | None, scaling: float = 1.0
    ) -> None:
        """`constant` is the direction that the overall test leaves out, if any.

        `scaling` is that of absorbed effects which the blocks leave out.
        """
        self._scaling = scaling
        self._blocks, self._solution, self._constant = blocks, solution, constant
        self._count = sum(len(some.clusters) for some in blocks)
        self._rows = sum(some.residuals.size for some in blocks)
        self._within = solution.unshifted_factor.shape[1]
        self._crossed, self._weighted = blocks[0].own is not None, blocks[0].weighted is not None
        # Absorbed effects add columns, and levels, that have no coefficient.
        self._columns = blocks[0].design.shape[2]
        levels = max(0 if some.levels is None else int(some.levels.max()) + 1 for some in blocks)
        self._width = self._columns * (1 + self._weighted) + levels

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredDf, (self.coefficients, self.overall, self.moments, self.bound)

    @cached_property
    def coefficients(self) -> Array:  # type: ignore[override]
        root, eliminated = self._solution.unshifted_factor, self._solution.eliminated
        if not eliminated or (self._crossed and self._is_affordable(1, len(root))):
            return self.of(self._solution.root[:, None])
        result, slopes = np.empty(len(root)), np.delete(np.arange(len(root)), eliminated.columns)
        result[slopes] = self.of(np.pad(root[slopes], ((0, 0), (0, len(eliminated.weights))))[:, None])
        baseline = np.inf if eliminated.baseline is None else self._of_levels[eliminated.baseline]
        result[eliminated.columns] = np.minimum(self._of_levels, baseline)
        return result

    @cached_property
    def overall(self) -> float:  # type: ignore[override]
        tested = self._solution.rank - (self._constant is not None)
        dear = self._crossed and 100 * self._rows * self._columns * tested > _MOST_STEPS
        if dear or not 0 < tested < min(self._count, MAX_JOINT + 1):
            return np.nan
        return float(self.of(beyond(self._constant, self._solution.rank)[None])[0])

    @cached_property
    def moments(self) -> MeatMoments | None:  # type: ignore[override]
        rank = self._solution.rank if self._crossed else self._within
        if not (
            0 < rank <= MAX_STORED and self._is_affordable(rank) and (rank * self._width) ** 2 <= _MOST_CELLS
        ):
            return None

        def square(blocks: Array) -> Array:
            flat = blocks[0].reshape(-1, rank * rank)
            return (flat.T @ flat).reshape((rank,) * 4)

        def paired(first: Array, second: Array) -> Array:
            return np.tensordot(first[0], second[0], ((1, 3), (1, 3))).transpose(0, 2, 1, 3)

        mean, squares = self._sums(np.eye(rank)[None], square, paired)
        rows, columns = np.triu_indices(rank)
        squares = self._undiluted(squares, np.multiply.outer(mean[0], mean[0]))
        both = squares.transpose(0, 2, 1, 3) + squares.transpose(0, 2, 3, 1)
        return MeatMoments(mean[0], both[rows, columns][:, rows, columns])

    @cached_property
    def bound(self) -> MeatBound | None:  # type: ignore[override]
        """`_bound` is quartic in the direction. This is a quadratic that is never below it."""
        rank = self._solution.rank if self._crossed else self._within
        dear = self._crossed and (rank > _MOST_BOUNDED or self._rows * rank**2 > 10 * _MOST_STEPS)
        if self.moments or dear or not rank:
            return None
        mean, spread = self._mean(np.eye(rank)[None])[0], np.zeros((rank, rank))
        root = np.linalg.cholesky(mean + 1e-12 * mean.trace() * np.eye(rank))
        directions = np.linalg.inv(root)[:, None]
        for some in self._blocks:
            pulls = self._pulls(some, directions)
            own, whole = some.visible(pulls), some.adjusted(pulls)
            if self._weighted:  # The two squares do not commute, so the mean of their own squares stands in.
                lengths = [np.sqrt(np.einsum("gij,gij->g", v, v))[:, None, None] for v in (own, whole)]
                ratio = np.sqrt((lengths[1] + 1e-100) / (lengths[0] + 1e-100))
                pairs = [(own * ratio,) * 2, (whole / ratio,) * 2]
            else:
                pairs = [(own, whole)]
            for left, right in pairs:
                half = (left @ transposed(right)) @ right
                spread += left.reshape(-1, rank).T @ half.reshape(-1, rank) / len(pairs)
        return MeatBound(mean, root @ (spread + spread.T) @ root.T * (self._scaling**2 / 2))

    def of_rows(self, rows: Whitened) -> Array:
        if rows.levels and not (self._crossed and self._is_affordable(1, self._solution.rank)):
            return self._of_levels[rows.codes]
        few = len(rows.within) < self._within**2
        return self.of(rows.dense()[:, None]) if few else super().of_rows(rows)

    def of(self, directions: Array) -> Array:
        count, q, _ = directions.shape
        size = q * min(self._count, self._width)
        cells = q * self._width * (q * self._count if self._crossed else size)
        step = max(1, min(32, _MOST_CELLS // max(cells, 1)))
        if count > step:
            return np.concatenate([self.of(directions[at : at + step]) for at in range(0, count, step)])
        if not directions.size or not self._width:
            return np.full(count, np.nan)
        # The sums are of fourth powers, which the units of a coefficient could take out of range.
        directions = directions / power_of_two(np.abs(directions).max(axis=2, keepdims=True))
        if q > 1:
            directions = inverse_roots(self._mean(directions)) @ directions
        if self._is_affordable(q):
            mean, variance = self._sums(directions, _square, _paired)
        else:
            mean, variance = (
                self._mean(directions),
                reduce(np.add, (self._bound(some, directions) for some in self._blocks)),
            )
        unit = mean[:, 0, 0] ** 2 if q == 1 else 1.0
        return wishart_df(q, self._undiluted(variance, q * (q + 1) * unit)) * unit

    def _undiluted(self, variance: Array, at_one_df: Any) -> Array:
        """Effects that are left out tie the clusters, and spread part of each one's pull over all of them.

        So the variance grows by their scaling, and what uneven pulls add to it by the square of that.
        """
        even = at_one_df / self._count
        return variance if self._scaling == 1 else self._scaling * (even + self._scaling * (variance - even))

    def _is_affordable(self, q: int, tests: int = 1) -> bool:
        """Whether so many tests of q directions can have their exact df."""
        side, links = q * min(self._count, self._width), q * self._count * self._width
        steps = links * side + 20 * self._rows * self._columns * q * self._crossed
        return tests * steps <= _MOST_STEPS and max(side**2, links * self._crossed) <= _MOST_CELLS

    @cached_property
    def _of_levels(self) -> Array:
        """For each level's own mean, a bound from below. A sum has at least the df of its poorest part."""
        assert self._solution.eliminated
        spread = np.zeros(len(self._solution.eliminated.weights))
        for some in self._blocks:
            if some.own is not None and some.levels is not None:
                shares = some.own.ravel() ** 2
                spread += np.bincount(some.levels.ravel(), shares**2 / (1 - shares), len(spread))
        return np.clip(1 / np.maximum(spread, 1 / self._count), 1, self._count - 1)

    def _pulls(self, some: HatBlocks, directions: Array) -> Array:
        """Each row's pull on each estimate: clusters x rows x (m q)."""
        flat, influence = directions.reshape(-1, directions.shape[2]).T, some.influence[:, :, : self._within]
        pulls = influence.reshape(some.residuals.size, self._within) @ flat[: self._within]
        pulls = pulls.reshape(*influence.shape[:2], -1)
        if some.own is None or not self._solution.eliminated:
            return pulls
        return pulls + some.own * flat[self._within :][some.levels]

    def _mean(self, directions: Array) -> Array:
        count, q, _ = directions.shape
        if (
            not self._weighted
        ):  # The residuals of all the clusters together then see the whole of a direction.
            return directions @ directions.swapaxes(1, 2)
        flats = (some.visible(self._pulls(some, directions)).reshape(-1, count, q) for some in self._blocks)
        return reduce(np.add, (flat.transpose(1, 2, 0) @ flat.swapaxes(0, 1) for flat in flats))

    def _bound(self, some: HatBlocks, directions: Array) -> Array:
        """On the variance, from above, since the residuals vary less than the errors do."""
        pulls = self._pulls(some, directions)
        shape = (*pulls.shape[:2], *directions.shape[:2])
        own, whole = (
            v.reshape(shape).transpose(2, 0, 1, 3) for v in (some.visible(pulls), some.adjusted(pulls))
        )
        traces = (own**2).sum(axis=(2, 3)) * (whole**2).sum(axis=(2, 3))
        if shape[1] < shape[3]:
            return traces.sum(axis=1) + ((own @ whole.swapaxes(2, 3)) ** 2).sum(axis=(1, 2, 3))
        squares = np.einsum("mgst,mgst->m", transposed(own) @ own, transposed(whole) @ whole)
        return traces.sum(axis=1) + squares

    def _links(self, some: HatBlocks, pulls: Array, q: int) -> Array:
        """U: m x clusters x q x width."""
        adjusted = some.adjusted(pulls)
        links = links_of(some, adjusted)
        if some.own is not None and some.levels is not None:
            links = np.pad(links, ((0, 0), (0, 0), (0, self._width - self._columns)))
            clusters, rows = np.nonzero(some.own[:, :, 0])
            places = self._columns + some.levels[clusters, rows]
            links[clusters, :, places] = (some.own * adjusted)[clusters, rows]
        return links.reshape(len(links), -1, q, self._width).swapaxes(0, 1)

    def _compiled_sums(self, design: Array, adjustment: Array, directions: Array) -> tuple[Array, ...]:
        """A stack's part of `_sums`, for single directions and no cluster of high leverage."""
        from fitline.covariance.block_kernels import link_sums

        padded = np.pad(directions[:, 0, : self._within], ((0, 0), (0, self._width - self._within)))
        mean, squares, outer = link_sums(design, adjustment, padded)
        listed = np.empty((len(directions), 0, 1, self._width))
        return listed, mean[:, None, None], 2 * squares, outer[:, None, :, None]

    def _dual(self, links: Array, *axes: int) -> Array:
        """With weights U has two halves, and each is multiplied by the other."""
        return np.roll(links, (self._columns,) * len(axes), axes) if self._weighted else links

    def _sums(
        self, directions: Array, square: Callable[[Array], Array], paired: Callable[[Array, Array], Array]
    ) -> tuple[Array, Array]:
        """Σ P(g, g), and Σ square(P(g, h)), of which `paired` gives a part from two sums of U ⊗ U."""
        count, q, _ = directions.shape
        few = self._count <= self._width

        def outer(links: Array) -> Array:
            flat = links.reshape(count, -1, q * self._width)
            return (flat.swapaxes(1, 2) @ flat).reshape(count, q, self._width, q, self._width)

        def work(some: HatBlocks) -> tuple[Array, ...]:
            if square is _square and q == 1 and not few and some.compiled_adjustment is not None:
                return self._compiled_sums(some.design, some.compiled_adjustment, directions)
            pulls = self._pulls(some, directions)
            own, links = _products(some.visible(pulls), q), self._links(some, pulls, q)
            if few:
                return links, own.sum(axis=1), square(own), np.zeros(1)
            # Taking a cluster of leverage near 1 out of a sum would leave no digits, so it is never put in.
            listed = links[:, some.heavy]
            links = links[:, ~some.heavy] if listed.size else links
            return (
                listed,
                own.sum(axis=1),
                square(own) - square(_inner(links, self._dual(links, 3))),
                outer(links),
            )

        parts, totals = [], [np.zeros(1)] * 3
        for listed, *sums in (
            map_in_order(work, self._blocks, 4) if self._rows > 20_000 else map(work, self._blocks)
        ):
            parts.append(listed)
            totals = [total + part for total, part in zip(totals, sums, strict=True)]
        mean, squares, light = totals
        listed = np.concatenate(parts, axis=1)
        if not few:
            squares = squares + paired(light, self._dual(light, 2, 4))
        if size := listed.shape[1]:
            flat = listed.reshape(count, size * q, -1)
            pairs = (
                (flat @ self._dual(flat, 2).swapaxes(1, 2)).reshape(count, size, q, size, q).swapaxes(2, 3)
            )
            squares = squares + square(pairs[:, ~np.eye(size, dtype=bool)])
            if not few:
                heavy = self._dual(outer(listed), 2, 4)
                squares = squares + paired(light, heavy) + paired(heavy, light)
        return mean, squares


def links_of(some: HatBlocks, adjusted: Array) -> Array:
    """U', from the adjusted pulls: clusters x directions x width, less any wide factor's part."""
    links = adjusted.swapaxes(1, 2) @ some.design
    if some.weighted is None:
        return links
    return np.concatenate([links, adjusted.swapaxes(1, 2) @ some.weighted - links @ some.excess / 2], axis=2)


def _products(values: Array, q: int) -> Array:
    """From clusters x rows x (m q), each cluster's cross-products for each test: m x clusters x q x q."""
    if q == 1:
        return np.einsum("grm,grm->gm", values, values).T[:, :, None, None]
    values = values.reshape(*values.shape[:2], -1, q).transpose(2, 0, 1, 3)
    return transposed(values) @ values


def _inner(links: Array, duals: Array) -> Array:
    if links.shape[2] == 1:
        return np.einsum("mgsa,mgta->mgst", links, duals)
    return links @ transposed(duals)


def _square(blocks: Array) -> Array:
    return np.einsum("mgst,mgts->m", blocks, blocks) + (np.einsum("mgss->mg", blocks) ** 2).sum(axis=1)


def _paired(first: Array, second: Array) -> Array:
    return np.einsum("msatb,mtasb->m", first, second) + np.einsum("msatb,msatb->m", first, second)
