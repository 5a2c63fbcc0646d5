"""Forward and backward stepwise search, each giving an order in which to add the terms.

`rows` is any matrix with the cross-products of the columns and, last, the response, all of unit length.
"""

from collections.abc import Sequence

import numpy as np

from fitline.data.batch import Array

_DEPENDENT = 1e-13


def forward_order(
    rows: Array, columns: Sequence[Array], needs: Sequence[frozenset[int]], most: int, price: float
) -> list[int]:
    """Add the term that most lowers log(RSS) + price * columns, for as long as `most` columns allow."""
    x, residual = np.ascontiguousarray(rows[:, :-1].T), rows[:, -1].copy()
    widths, firsts = np.array([len(own) for own in columns]), np.array([own[0] for own in columns])
    basis, links = np.zeros((most, len(rows))), np.zeros((most, len(x)))
    left = np.einsum("ji,ji->j", x, x)
    unmet, dependents = np.array([len(own) for own in needs]), _dependents(needs)
    overlaps = {term: x[columns[term]] @ x[columns[term]].T for term in np.flatnonzero(widths > 1).tolist()}
    order: list[int] = []
    size = rank = 0
    while (open_terms := (unmet == 0) & (widths <= most - size)).any():
        correlation = x @ residual
        gains = np.where(left > _DEPENDENT, correlation**2 / np.maximum(left, _DEPENDENT), 0.0)[firsts]
        for term, overlap in overlaps.items():
            if open_terms[term]:
                own = columns[term]
                values, vectors = np.linalg.eigh(overlap - links[:rank, own].T @ links[:rank, own])
                kept = values > _DEPENDENT
                gains[term] = ((correlation[own] @ vectors[:, kept]) ** 2 / values[kept]).sum()
        rss = max(residual @ residual, 1e-300)
        scores = np.log(np.maximum(1 - gains / rss, 1e-15)) + price * widths
        term = int(np.where(open_terms, scores, np.inf).argmin())
        for column in columns[term]:
            direction = x[column] - links[:rank, column] @ basis[:rank]
            direction -= basis[:rank] @ direction @ basis[:rank]
            if direction @ direction > _DEPENDENT:
                basis[rank] = direction / np.linalg.norm(direction)
                links[rank] = x @ basis[rank]
                left -= links[rank] ** 2
                residual -= basis[rank] @ residual * basis[rank]
                rank += 1
        order.append(term)
        size += widths[term]
        unmet[term] = -1
        unmet[dependents[term]] -= 1
    return order


def backward_order(
    root: Array, columns: Sequence[Array], needs: Sequence[frozenset[int]], price: float
) -> list[int]:
    """Remove the term that most lowers log(RSS) + price * columns. `root` is triangular and non-singular."""
    # The coefficients are spread @ effects and their covariance spread @ spread.T. Holding one of them at
    # zero projects its row out of both, which stays accurate where downdating the covariance would not.
    spread, effects, rss = np.linalg.inv(root[:-1, :-1]), root[:-1, -1].copy(), root[-1, -1] ** 2
    widths, firsts = np.array([len(own) for own in columns]), np.array([own[0] for own in columns])
    needed = np.array([len(own) for own in _dependents(needs)])
    order = []
    while len(free := np.flatnonzero(needed == 0)):
        leading = spread[firsts[free]]
        losses = (leading @ effects) ** 2 / np.einsum("ji,ji->j", leading, leading)
        for place in np.flatnonzero(widths[free] > 1).tolist():
            losses[place] = ((effects @ np.linalg.qr(spread[columns[free[place]]].T)[0]) ** 2).sum()
        place = int((np.log1p(losses / rss) - price * widths[free]).argmin())
        term, rss = int(free[place]), rss + losses[place]
        basis = np.linalg.qr(spread[columns[term]].T)[0]
        effects -= basis @ (effects @ basis)
        spread -= spread @ basis @ basis.T
        order.append(term)
        needed[term] = -1
        needed[list(needs[term])] -= 1
    return order[::-1]


def _dependents(needs: Sequence[frozenset[int]]) -> list[list[int]]:
    dependents: list[list[int]] = [[] for _ in needs]
    for term, own in enumerate(needs):
        for needed in own:
            dependents[needed].append(term)
    return dependents
