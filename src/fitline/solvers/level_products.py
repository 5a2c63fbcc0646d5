"""Products in which most columns are the cells of one factor, and the elastic net on them in O(levels).

Beside an explicit constant the cells' block is diagonal, so given the other coefficients each cell's is a
soft threshold. That leaves a small, convex, piecewise quadratic problem, which Newton's method finishes.
"""

from bisect import bisect
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array
from fitline.records import cached_property
from fitline.solvers.active_set import SLACK, Solver
from fitline.solvers.products import Columns, Products

_MOST_STEPS = 50
_DAMPING = 1e-10
"""The cells may span the constant or another column, which leaves Newton's step no curvature there."""


@dataclass(frozen=True)
class LevelProducts(Products):
    others: Array
    """The places of the columns that are not cells."""
    across: Array
    """Their rows of X'WX."""
    diagonal: Array
    links: Array
    """The cells' block of X'WX is diag(diagonal) - outer(links, links). Both are 0 at the others."""

    @cached_property
    def xx(self) -> Array:
        matrix = np.outer(-self.links, self.links)
        matrix[self.others], matrix[:, self.others] = self.across, self.across.T
        np.fill_diagonal(matrix, self.squares)
        return matrix

    def block(self, left: Columns, right: Columns) -> Array:
        return self.xx[left][:, right]

    def times(self, columns: Columns, coefs: Array) -> Array:
        full = np.zeros((self.width, *coefs.shape[1:]))
        full[columns] = coefs
        product = (self.diagonal * full.T).T - np.multiply.outer(self.links, self.links @ full)
        product += self.across.T @ full[self.others]
        product[self.others] = self.across @ full
        return product


def level_path(
    solver: Solver, products: LevelProducts, xy: Array, l1: Array, l2: Array, alphas: Array, coef: Array
) -> tuple[Array, int] | None:
    """As `solve_path`, in its units: the path, and the steps taken. None if it stalled."""
    others, cells, lengths = products.others, np.flatnonzero(products.diagonal), products.lengths
    across = products.across / lengths[others, None] / lengths
    gram = np.eye(len(others) + 1)
    gram[:-1, :-1] = across[:, others]
    link = np.vstack([across, products.links / lengths]).take(cells, axis=1)
    diagonal = (products.diagonal / lengths**2)[cells]
    own_xy, own_l1, own_l2, own = (np.append(values[others], 0.0) for values in (xy, l1, l2, coef))
    own[-1] = -link[-1] @ coef[cells]
    xy, l1, l2 = xy[cells], l1[cells], l2[cells]
    path, steps = np.zeros((len(alphas), products.width)), 0
    for index, alpha in enumerate(alphas):
        ridged = gram + np.diag(alpha * own_l2)
        problem = _Reduced(ridged, alpha * own_l1, link, alpha * l1, diagonal + alpha * l2)
        for _ in range(_MOST_STEPS):
            steps += 1
            pull = xy - own @ link
            effects = problem.effects(pull)
            gradient = own_xy - ridged @ own - link @ effects
            excess = np.abs(gradient - problem.l1 * np.sign(own)) - problem.l1 * (own == 0)
            if excess.max() <= SLACK * (1 + np.abs(own[:-1]).sum() + np.abs(effects).sum()) / 2:
                break
            own = problem.improved(solver, own, pull, effects != 0, gradient)
        else:
            return None
        path[index, others] = own[:-1]
        path[index, cells] = effects * (np.abs(effects) > SLACK / 4)
    return path, steps


@dataclass(frozen=True)
class _Reduced:
    """The objective at one alpha as a function of the other columns' coefficients, and last the constant."""

    gram: Array
    l1: Array
    link: Array
    bounds: Array
    diagonal: Array

    def effects(self, pull: Array) -> Array:
        return (pull - np.minimum(np.maximum(pull, -self.bounds), self.bounds)) / self.diagonal

    def improved(self, solver: Solver, own: Array, pull: Array, active: Array, gradient: Array) -> Array:
        curvature = self.gram - self.link * (active / self.diagonal) @ self.link.T
        curvature.flat[:: len(own) + 1] += _DAMPING
        target, ridge = np.zeros((1, len(own))), np.zeros(len(own))
        solver(curvature, gradient + curvature @ own, self.l1, ridge, np.ones(1), False, own.copy(), target)
        move = target[0] - own
        push, bend = move @ self.link, move @ self.gram @ move
        at_start = self.l1 @ (np.abs(target[0]) - np.abs(own)) - gradient @ move
        effects = self.effects(pull)

        def slope(share: float) -> float:
            return at_start + share * bend + push @ (self.effects(pull - share * push) - effects)

        # Rounding can hide the slope of a last, tiny step, and one that nearly finds the minimum is as good.
        if at_start >= 0 or slope(1.0) <= -at_start / 4:
            return target[0]
        with np.errstate(all="ignore"):
            kinks = np.append((pull - self.bounds) / push, (pull + self.bounds) / push)
        kinks = np.concatenate([[0.0], np.sort(kinks[(kinks > 0) & (kinks < 1)]), [1.0]])
        place = bisect(kinks, 0.0, 1, len(kinks) - 1, key=slope)
        ends = kinks[place - 1 : place + 1]
        return own + np.interp(0.0, [slope(end) for end in ends], ends) * move
