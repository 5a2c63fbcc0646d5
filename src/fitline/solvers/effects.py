"""The least squares effects of absorbed factors, from the sums by level and the weights of their pairs.

The largest factor is eliminated exactly. What is left is solved directly where it has few levels, and
otherwise by preconditioned conjugate gradients, four columns at a time.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Array
from fitline.moments.pairs import NARROW
from fitline.numerics.arrays import aligned_zeros
from fitline.records import cached_property

if TYPE_CHECKING:
    from fitline.solvers.level_graph import LevelGraph

_ALWAYS_DIRECT = 150
# A pivot this far below its level's weight is what rounding left of zero.
_VANISHING_PIVOT = 2e-13


def dense(matrix: Any) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


class EffectEquations:
    """`weights` are each factor's by level, and `pairs[f, g]` those of two factors' levels, for f < g."""

    def __init__(
        self, weights: Sequence[Array], pairs: Mapping[tuple[int, int], Any], compiled: bool
    ) -> None:
        self.weights, self.pairs, self.compiled = weights, dict(pairs), compiled
        self.inverse = np.divide(1.0, weights[0], np.zeros(len(weights[0])), where=weights[0] > 0)
        self.starts = np.cumsum([0, *map(len, weights)])
        others = range(1, len(weights))
        direct = not compiled or self.starts[-1] - self.starts[1] <= _ALWAYS_DIRECT
        self.graphs: dict[int, LevelGraph] = {}
        for factor in () if direct else others:
            if self.starts[-1] - self.starts[factor] > NARROW and not isinstance(
                pairs[0, factor], np.ndarray
            ):
                self.graphs[factor] = self._graph(factor)
        self.parts = {pair: self._parts(*pair) for pair in pairs}
        """For two factors, the connected part of each level of the second, named by one of its levels."""
        self.free = [np.count_nonzero(weights[0])] + [
            np.count_nonzero(weights[g]) - max(self.part_count(f, g) for f in range(g)) for g in others
        ]
        """Each factor's effects that the earlier ones may leave open. Beyond two it is an upper bound."""
        self.graphs = {factor: graph for factor, graph in self.graphs.items() if self.free[factor]}
        self.narrow = [factor for factor in others if self.free[factor] and factor not in self.graphs]
        self._blocks: dict[tuple[int, int], Array] = {}
        self._known_shares: dict[int, Any] = {}
        self.eigenvalues = [1.0]
        """The least that each iteration saw, of the equations against their preconditioner."""

    def _graph(self, factor: int) -> "LevelGraph":
        from fitline.solvers.level_graph import LevelGraph

        return LevelGraph(self.pairs[0, factor], self.inverse, self.weights[factor])

    def _parts(self, first: int, second: int) -> Array:
        pairs, weights = self.pairs[first, second], self.weights[second]
        if first == 0 and second in self.graphs:
            return self.graphs[second].roots
        if isinstance(pairs, np.ndarray):
            filled = (pairs > 0).astype(np.float32)
            linked = filled.T @ filled > 0
            roots = np.arange(len(weights))
            while (roots != (nearest := np.where(linked, roots, roots[:, None]).min(axis=1))).any():
                roots = nearest[nearest]
            return roots
        if self.compiled:
            from fitline.solvers.laplacian import spanning_forest

            arrays, live = (pairs.indptr, pairs.indices, pairs.data), np.count_nonzero(weights)
            return spanning_forest(arrays, np.ones(pairs.shape[0]), len(weights), live)[0]
        from scipy.sparse import block_array
        from scipy.sparse.csgraph import connected_components

        both = block_array([[None, pairs.T], [pairs, None]])
        _, roots, parts = np.unique(connected_components(both)[1][: len(weights)], True, True)
        return roots[parts]

    def part_count(self, first: int, second: int) -> int:
        roots = self.parts[first, second]
        return int(np.count_nonzero((roots == np.arange(len(roots))) & (self.weights[second] > 0)))

    @property
    def rank(self) -> int:
        """Of all the dummies: exact for two factors or where they are solved directly, and never too low."""
        bound = int(sum(self.free))
        return bound if self.graphs or len(self.weights) < 3 else self.free[0] + self.narrow_root.shape[1]

    def block(self, first: int, second: int) -> Array:
        """Of the equations that are left, as a dense matrix."""
        if first > second:
            return self.block(second, first).T
        if (first, second) not in self._blocks:
            self._blocks[first, second] = self._block(first, second)
        return self._blocks[first, second]

    def _block(self, first: int, second: int) -> Array:
        through = dense(self.pairs[0, first].T @ self._shares(second))
        if first < second:
            return dense(self.pairs[first, second]) - through
        np.fill_diagonal(through, 0.0)
        return np.diag(through.sum(axis=1)) - through  # The rows sum to zero, so nothing need cancel.

    def _shares(self, factor: int) -> Any:
        """Of each level of the largest factor, in each of this one's."""
        if factor not in self._known_shares:
            self._known_shares[factor] = self.pairs[0, factor] * self.inverse[:, None]
        return self._known_shares[factor]

    def inverse_root(self, factors: Sequence[int]) -> Array:
        """R, for which R R' is a generalised inverse of these factors' equations."""
        if not factors:
            return np.zeros((0, 0))
        from scipy.linalg import lapack

        block = (
            self.block if list(factors) == self.narrow else self._block
        )  # Wide ones are not worth keeping.
        blocks = {(f, g): block(f, g) for f in factors for g in factors if f <= g}
        matrix = np.block([[blocks[f, g] if f <= g else blocks[g, f].T for g in factors] for f in factors])
        # One level of each connected part is held at zero.
        free = np.concatenate([self.parts[0, f] != np.arange(len(self.weights[f])) for f in factors])
        alone = len(factors) == 1
        sizes = matrix.diagonal() if alone else np.concatenate([self.weights[f] for f in factors])
        scale = free / np.sqrt(np.where(free, sizes, 1.0))
        matrix *= scale
        matrix *= scale[:, None]
        factor, order, rank, _ = lapack.dpstrf(matrix.T, 1e-16 if alone else _VANISHING_PIVOT, overwrite_a=1)
        root, kept = np.zeros((len(scale), rank)), order[:rank] - 1
        if rank:
            root[kept] = np.triu(lapack.dtrtri(factor[:rank, :rank])[0]) * scale[kept, None]
        return root

    @cached_property
    def narrow_root(self) -> Array:
        return self.inverse_root(self.narrow)

    @cached_property
    def spans(self) -> dict[int, slice]:
        """Where each factor is in a vector of the equations that are left: the wide ones first."""
        factors = [*self.graphs, *self.narrow]
        ends = np.cumsum([0, *(len(self.weights[factor]) for factor in factors)]).tolist()
        return {factor: slice(*span) for factor, span in zip(factors, pairwise(ends), strict=True)}

    @cached_property
    def wide_size(self) -> int:
        return sum(len(self.weights[factor]) for factor in self.graphs)

    def _own(self, table: Array, factor: int) -> Array:
        return table[self.starts[factor] : self.starts[factor + 1]]

    def _is_compiled(self, factor: int) -> bool:
        return self.compiled and not isinstance(self.pairs[0, factor], np.ndarray)

    def _eliminated(self, sums: Array, means: Array) -> tuple[Array, Array]:
        """The right-hand sides that are left, and what the largest factor's `means`, filled here, explain."""
        if self.compiled:
            from fitline.solvers import laplacian

            laplacian.scale_rows(self._own(sums, 0), self.inverse, means)
            explained = laplacian.dots(self._own(sums, 0), means)
        else:
            means[:] = self._own(sums, 0) * self.inverse[:, None]
            explained = np.einsum("ij,ij->j", self._own(sums, 0), means)
        left = aligned_zeros(self.wide_size + len(self.narrow_root), 4)
        for factor, span in self.spans.items():
            left[span] = self._own(sums, factor)
            self.take_off_columns(factor, means, left[span])
        return left, explained

    def take_off_columns(self, factor: int, means: Array, result: Array) -> None:
        pairs = self.pairs[0, factor]
        if self._is_compiled(factor):
            from fitline.solvers.laplacian import take_off_columns

            take_off_columns((pairs.indptr, pairs.indices, pairs.data), means, result)
        else:
            result -= pairs.T @ means

    def take_off_rows(self, factor: int, values: Array, means: Array) -> None:
        pairs = self.pairs[0, factor]
        if self._is_compiled(factor):
            from fitline.solvers.laplacian import take_off_rows

            take_off_rows((pairs.indptr, pairs.indices, pairs.data), self.inverse, values, means)
        else:
            means -= self._shares(factor) @ values

    def solve(self, sums: Array, squares: Array, tolerance: float, floor: Array) -> Array:
        """The effects (levels x 4) of four columns with these `sums` by level and sums of `squares`.

        It aims for an error, in the length of the fitted values, of `tolerance` times the length that the
        effects leave of the column, plus `floor`. Only `error_bound` of the rows' own sums shows that.
        """
        effects = aligned_zeros(len(sums), 4)
        left, explained = self._eliminated(sums, self._own(effects, 0))
        if self.graphs:
            from fitline.solvers.conjugate import conjugate_gradients

            found = conjugate_gradients(self, left, squares - explained, tolerance, floor)
        else:
            found = self.narrow_root @ (self.narrow_root.T @ left)
        for factor, span in self.spans.items():
            self._own(effects, factor)[:] = found[span]
            self.take_off_rows(factor, found[span], self._own(effects, 0))
        return effects

    def energy_bound(self, left: Array) -> Array:
        """At least the sum of squares that each factor could still explain by itself, added up."""
        narrow = self.narrow_root.T @ left[self.wide_size :]
        blocks = sum(graph.energy_bound(left[self.spans[factor]]) for factor, graph in self.graphs.items())
        return blocks + np.einsum("ij,ij->j", narrow, narrow)

    def error_bound(self, sums: Array) -> Array:
        """From the sums by level of four demeaned columns, the length of each one's error at most."""
        left, explained = self._eliminated(sums, np.empty((len(self.inverse), 4)))
        bound = explained + self.energy_bound(left) / min(self.eigenvalues)
        for factor in range(1, len(self.weights)):  # This would show a level wrongly taken as redundant.
            own = self._own(sums, factor)
            scale = np.divide(1.0, self.weights[factor], np.zeros(len(own)), where=self.weights[factor] > 0)
            bound = np.maximum(bound, scale @ (own * own))
        return np.sqrt(bound)
