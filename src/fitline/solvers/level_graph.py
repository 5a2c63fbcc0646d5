"""One wide factor once the largest is eliminated: its block of the equations is a graph's Laplacian."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.threads import map_in_order
from fitline.numerics.arrays import aligned_zeros
from fitline.records import cached_property
from fitline.solvers import laplacian

Edges = tuple[Array, Array, Array]
# An exact factor is taken if it costs at most this many multiplications for each edge.
_EXACT_WORK = 400
_WORTH_THREADS = 400_000


def arrays(pairs: Any) -> tuple[Array, Array, Array]:
    return pairs.indptr, pairs.indices, pairs.data


def _approximate_factor(edges: Edges, size: int) -> tuple[Edges, Array]:
    """The fewest edges first. Ties are shuffled, since errors would pile up along a sweep."""
    degrees = np.bincount(edges[0], minlength=size) + np.bincount(edges[1], minlength=size)
    order = np.argsort(degrees + np.random.default_rng(0).random(size)).astype(np.int32)
    return laplacian.approximate_factor(edges, _ranks(order), order)


def _ranks(order: Array) -> Array:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


class LevelGraph:
    """The graph is written out where that is smaller than its pairs, and otherwise applied through them."""

    def __init__(self, pairs: Any, inverse: Array, weights: Array) -> None:
        self.pairs, self._inverse, self._weights = pairs, inverse, weights
        live = np.count_nonzero(weights)
        self.roots, self._tree = laplacian.spanning_forest(arrays(pairs), inverse, len(weights), live)
        self._factor: tuple[Edges, Array] | None = None
        self.edges = self._edges()
        if self.edges:
            self._factor = self._banded_factor(self.edges) or _approximate_factor(self.edges, len(weights))

    def _edges(self) -> Edges | None:
        pairs = self.pairs
        degrees = np.diff(pairs.indptr).astype(np.int64)
        work = int(degrees @ (degrees - 1)) // 2
        if work > 32 * pairs.nnz:
            return None
        expected = work if work <= pairs.nnz else work * self._share_distinct()
        if work > pairs.nnz and expected > pairs.nnz / 2:
            return None
        for bits in range(int(2 * expected + 16).bit_length(), (4 * pairs.nnz + 16).bit_length() + 1):
            gather = partial(lambda bits, half: laplacian.linked_levels(*half, bits), bits)
            keys, weights, fitted = zip(*map_in_order(gather, self._halves(work)), strict=True)
            if all(fitted):  # An edge that both halves have is two edges.
                both = np.concatenate(keys)
                return (both >> 32).astype(np.int32), both.astype(np.int32), np.concatenate(weights)
        return None

    def _halves(self, work: int) -> list[tuple[Edges, Array]]:
        """The pairs and the inverse weights, cut for two threads if the work is worth it."""
        starts, columns, weights = arrays(self.pairs)
        count = len(self._inverse)
        cuts = [0, count // 2, count] if work > _WORTH_THREADS else [0, count]
        return [((starts[a : b + 1], columns, weights), self._inverse[a:b]) for a, b in pairwise(cuts)]

    def _share_distinct(self) -> float:
        """Of the links made through the rows of two levels, the share that reach a new level."""
        pairs, shares = self.pairs, []
        for level in pairs.indices[[pairs.nnz // 3, 2 * pairs.nnz // 3]]:
            rows = np.searchsorted(pairs.indptr, np.flatnonzero(pairs.indices == level)[:500], "right") - 1
            reached = np.concatenate([pairs.indices[pairs.indptr[i] : pairs.indptr[i + 1]] for i in rows])
            shares.append(len(set(reached.tolist())) / len(reached))
        return float(np.mean(shares))

    def _banded_factor(self, edges: Edges) -> tuple[Edges, Array] | None:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        size, (heads, tails, _) = len(self._weights), edges
        if len(heads) < 4 * size:  # So sparse a graph loses little to the approximate factor.
            return None
        order = ranks = np.arange(size, dtype=np.int32)
        if size * int((tails - heads).max()) ** 2 > _EXACT_WORK * len(heads):
            ends = np.concatenate([heads, tails]), np.concatenate([tails, heads])
            graph = csr_array((np.ones(2 * len(heads), bool), ends), (size, size))
            ranks = _ranks(order := np.ascontiguousarray(reverse_cuthill_mckee(graph, symmetric_mode=True)))
        width = int(np.abs(ranks[heads] - ranks[tails]).max())
        fits = size * width**2 <= _EXACT_WORK * len(heads)
        return laplacian.banded_factor(edges, ranks, order, width) if fits else None

    @cached_property
    def _inverse_diagonal(self) -> Array:
        linked = np.bincount(np.concatenate(self._tree[:2]), minlength=len(self._weights)) > 0
        return linked / np.where(linked, self._weights, 1.0)

    @cached_property
    def _strong_factor(self) -> tuple[Edges, Array]:
        """For where the diagonal is too weak: a factor of the graph of both factors' levels."""
        pairs, size = self.pairs, len(self._weights)
        rows = np.repeat(np.arange(size, size + pairs.shape[0], dtype=np.int32), np.diff(pairs.indptr))
        return _approximate_factor((pairs.indices, rows, pairs.data), size + pairs.shape[0])

    def times(self, values: Array, result: Array) -> None:
        if self.edges:
            result[:] = 0.0
            return laplacian.add_flows(self.edges, values, result)

        def part(half: tuple[Edges, Array]) -> Array:
            laplacian.take_off_means(*half, values, own := aligned_zeros(len(values), 4))
            return own

        laplacian.scale_rows(values, self._weights, result)
        for own in map_in_order(part, self._halves(self.pairs.nnz)):
            result += own
        return None

    def precondition(self, residuals: Array, result: Array, strong: bool) -> None:
        if not (self._factor or strong):
            return laplacian.scale_rows(residuals, self._inverse_diagonal, result)
        steps, inverse_pivots = self._factor or self._strong_factor
        values = result if len(inverse_pivots) == len(result) else np.zeros((len(inverse_pivots), 4))
        values[: len(result)] = residuals
        laplacian.solve_factored(steps, inverse_pivots, values)
        result[:] = values[: len(result)]
        return None

    def balance(self, residuals: Array) -> None:
        """Residuals sum to zero in each connected part, but for rounding that no effects could remove."""
        totals = np.bincount(self.roots, self._weights)[self.roots]
        shares = self._weights / np.where(totals > 0, totals, 1.0)
        for column in residuals.T:
            column -= np.bincount(self.roots, column)[self.roots] * shares

    def energy_bound(self, residuals: Array) -> Array:
        """At least r' L⁺ r: by Thomson's principle no flow that carries r has less energy than that."""
        return laplacian.tree_energy(self._tree, residuals.copy())
