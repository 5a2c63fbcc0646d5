"""The middle of a sandwich covariance, in the coordinates where X'WX is the identity.

Working there keeps the digits on an ill-conditioned design. An eliminated factor adds one coordinate for
each level, and a row touches only its own, so that part is held as codes and never as columns.
"""

from dataclasses import replace

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.block import Block
from fitline.numerics.totals import Grouped, group_sums, numbered
from fitline.records import cached_property, record
from fitline.solvers.solution import Eliminated, Solution

MAX_JOINT = 3000
"""The most coefficients that are tested jointly, or whose whole robust covariance is kept."""


@record
class Whitened:
    """Rows of a design. Each is `within`, and `own` in the place of its eliminated level, if there is one."""

    within: Array
    codes: Array
    own: Array
    levels: int

    @cached_property
    def unit_leverages(self) -> Array:
        squares = np.einsum("ij,ij->i", self.within, self.within)
        return squares + self.own**2 if self.levels else squares

    def scaled(self, factors: Array) -> "Whitened":
        own = self.own * factors if self.levels else self.own
        return Whitened(self.within * factors[:, None], self.codes, own, self.levels)

    def take(self, rows: Array | slice) -> "Whitened":
        if not self.levels:
            return replace(self, within=self.within[rows])
        return Whitened(self.within[rows], self.codes[rows], self.own[rows], self.levels)

    def sums(self, values: Array) -> Array:
        """`values` (m x rows) times the design: m x rank."""
        inner = values @ self.within
        if not self.levels:
            return inner
        return np.hstack([inner, group_sums(self.codes, (values * self.own).T, self.levels).T])

    def times(self, matrix: Array) -> Array:
        """The design times a matrix (rank x m)."""
        width = self.within.shape[1]
        inner = self.within @ matrix[:width]
        return inner + self.own[:, None] * matrix[width + self.codes] if self.levels else inner

    def dense(self) -> Array:
        """rows x rank"""
        if not self.levels:
            return self.within
        result = np.zeros((len(self.within), self.within.shape[1] + self.levels))
        result[:, : -self.levels] = self.within
        result[np.arange(len(result)), self.within.shape[1] + self.codes] = self.own
        return result

    def gram(self) -> "Meat":
        inner = self.within.T @ self.within
        if not self.levels:
            return Meat.plain(inner)
        cross = group_sums(self.codes, self.within, self.levels, self.own)
        return Meat(
            inner, cross, np.bincount(self.codes, self.own**2, self.levels), np.zeros((0, self.levels))
        )


class Whitener:
    """Block -> its rows in a solution's orthonormal coordinates. With no solution they have no columns."""

    def __init__(self, solution: Solution | None) -> None:
        self._solution, self._eliminated = solution, solution.eliminated if solution else None

    def __call__(self, block: Block) -> Whitened:
        within = self._solution.whiten(block) if self._solution else np.empty((block.size, 0))
        if not self._eliminated:
            return Whitened(within, np.empty(0, np.intp), np.empty(0), 0)
        codes, weights = block.pick(block.cells[-1].codes), self._eliminated.weights
        return Whitened(within, codes, 1 / np.sqrt(weights[codes]), len(weights))


def whitened_contrasts(solution: Solution, contrasts: Array) -> Array:
    """`contrasts` (m x kept columns) times `solution.root`, without forming the root."""
    inner = contrasts @ solution.unshifted_factor
    if not (eliminated := solution.eliminated):
        return inner
    levels = contrasts[:, eliminated.columns]
    if eliminated.baseline is not None:
        levels[:, eliminated.baseline] -= np.delete(levels, eliminated.baseline, axis=1).sum(axis=1)
    return np.hstack([inner, levels / np.sqrt(eliminated.weights)])


def beyond(constant: Array | None, rank: int) -> Array:
    """Orthonormal directions, as rows, for all but the constant."""
    return np.eye(rank) if constant is None else np.linalg.qr(constant[:, None], mode="complete")[0].T[1:]


@record
class Meat:
    """A symmetric matrix in blocks: k coordinates within the eliminated levels, then L levels, if any."""

    within: Array
    """k x k"""
    cross: Array
    """L x k"""
    diagonal: Array
    """The diagonal of the levels' block."""
    links: Array
    """The rows of the levels' block: none if it is diagonal, the baseline's if it is too large, else all."""

    @classmethod
    def plain(cls, matrix: Array, levels: int = 0) -> "Meat":
        width = len(matrix) - levels
        links = matrix[width:, width:]
        return cls(matrix[:width, :width], matrix[width:, :width], links.diagonal().copy(), links)

    def __add__(self, other: "Meat") -> "Meat":
        return Meat(*(mine + theirs for mine, theirs in zip(self._blocks, other._blocks, strict=True)))

    def __mul__(self, factor: float) -> "Meat":
        return Meat(*(block * factor for block in self._blocks))

    @property
    def _blocks(self) -> tuple[Array, ...]:
        return self.within, self.cross, self.diagonal, self.links

    def of_rows(self, rows: Whitened) -> Array:
        """z' M z for each row."""
        result = np.einsum("ij,ij->i", rows.within @ self.within, rows.within)
        if rows.levels:
            crossed = np.einsum("ij,ij->i", rows.within, self.cross[rows.codes])
            result += rows.own * (2 * crossed + rows.own * self.diagonal[rows.codes])
        return result

    def of_coefficients(self, solution: Solution) -> Array:
        """The diagonal of R M R', on the kept columns."""
        root, eliminated = solution.unshifted_factor, solution.eliminated
        if not eliminated:
            return np.einsum("ij,ij->i", root @ self.within, root)
        count, columns = len(eliminated.weights), eliminated.columns
        codes, own = np.zeros(len(root), np.intp), np.zeros(len(root))
        codes[columns], own[columns] = np.arange(count), eliminated.weights**-0.5
        result = self.of_rows(Whitened(root, codes, own, count))
        if (base := eliminated.baseline) is not None:
            share = own[columns[base]]
            shared = root[columns] @ self.cross[base]
            if len(self.links):
                shared += own[columns] * self.links[base if len(self.links) == count else 0]
            against_baseline = share * (share * self.diagonal[base] - 2 * shared)
            against_baseline[base] = 0.0
            result[columns] += against_baseline
        return result

    def between(self, directions: Array) -> Array:
        """D M D' for directions D (m x rank)."""
        inner, levels = directions[:, : len(self.within)], directions[:, len(self.within) :]
        result = inner @ self.within @ inner.T
        if not levels.any():
            return result
        if 0 < len(self.links) < len(self.diagonal) and levels.any(axis=0).sum() > 1:
            raise FitlineError(
                f"With clustered errors, the levels of a factor can be tested only if there are at most "
                f"{MAX_JOINT:,}. Test the other terms."
            )
        crossed = levels @ self.cross @ inner.T
        spread = levels @ self.links if len(self.links) == len(self.diagonal) else levels * self.diagonal
        return result + crossed + crossed.T + spread @ levels.T


def cluster_meat(eliminated: Eliminated | None, clusters: Grouped, cells: Grouped | None = None) -> Meat:
    """From each cluster's scores. `cells` holds the score of each eliminated level in each cluster."""
    within = clusters.sums.T @ clusters.sums
    if cells is None or eliminated is None:
        return Meat.plain(within)
    from scipy.sparse import csr_array

    count, levels = len(clusters.sums), len(eliminated.weights)
    places = numbered(np.hstack([clusters.keys, cells.keys[:-1]]))[1]
    rows = np.argsort(places[:count])[places[count:]]
    scores = csr_array((cells.sums[:, 0], (cells.keys[-1], rows)), shape=(levels, count))
    if levels > MAX_JOINT:
        links = (scores @ scores[[eliminated.baseline or 0]].toarray()[0])[None]
    elif 20 * scores.nnz > levels * count:
        dense = scores.toarray()
        links = dense @ dense.T
    else:
        links = (scores @ scores.T).toarray()
    diagonal = np.bincount(cells.keys[-1], cells.sums[:, 0] ** 2, levels)
    return Meat(within, scores @ clusters.sums, diagonal, links)
