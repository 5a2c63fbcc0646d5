"""The best set of terms at each size, by an exact or a stepwise search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array
from fitline.solvers.branch_and_bound import Searcher, searcher_for
from fitline.solvers.stepwise import backward_order, forward_order

_NUDGE = 1e-11
"""A ridge of this root, on unit-length columns, makes factors non-singular and changes no fit visibly."""
_ALIASED = 1e-9


@dataclass(frozen=True)
class Candidates:
    """The terms to choose among, each after all that it needs."""

    columns: Sequence[Array]
    needs: Sequence[frozenset[int]]
    """The terms, direct and indirect, without which each may not appear."""
    kept: Array
    """Columns that are in every model."""


@dataclass(frozen=True)
class Subsets:
    """One model a size, smallest first. Sizes count columns, and a size that gains nothing is left out."""

    terms: Sequence[tuple[int, ...]]
    sizes: Array
    rss: Array
    coefs: Array
    """Columns x models."""


def best_subsets(
    rows: Array,
    candidates: Candidates,
    method: str,
    most: int,
    price: float = 0.0,
    searcher: Searcher | None = None,
) -> Subsets:
    """Search up to `most` columns besides those kept. `rows` has the cross-products of [X y].

    A stepwise search compares terms of unequal width by log(RSS) + price * columns.
    """
    lengths = np.linalg.norm(rows, axis=0)
    lengths[lengths == 0] = 1.0
    rows = rows / lengths
    columns, needs, kept = candidates.columns, candidates.needs, candidates.kept
    widths = np.array([len(own) for own in columns], dtype=np.int64)
    flat = np.concatenate([*columns, [-1]]).astype(np.intp)
    local = np.split(np.arange(len(flat) - 1), np.cumsum(widths)[:-1])
    most = int(min(most, widths.sum()))

    def free_root() -> Array:
        return _root(rows[:, np.append(kept, flat)])[len(kept) :, len(kept) :]

    def nested(order: Sequence[int], counts: Array) -> tuple[Array, Array]:
        return _nested_fits(
            rows, np.concatenate([kept, *(columns[term] for term in order)]), len(kept) + counts
        )

    if method == "exact" and most:
        terms = _exact(free_root(), widths, needs, most, searcher or searcher_for(len(widths), len(flat)))
        sizes = np.array([widths[list(own)].sum() for own in terms])
        fits = [nested(own, sizes[[index]]) for index, own in enumerate(terms)]
        rss, coefs = (np.concatenate(parts, axis=-1) for parts in zip(*fits, strict=True))
    else:
        if not most:
            order = []
        elif method == "forward":
            basis = _basis(rows[:, kept])
            order = forward_order(
                rows[:, flat] - basis @ (basis.T @ rows[:, flat]), local, needs, most, price
            )
        else:
            order = backward_order(free_root(), local, needs, price)
        sizes = np.cumsum([0, *widths[order]])
        sizes = sizes[sizes <= most]
        terms = [tuple(order[:count]) for count in range(len(sizes))]
        rss, coefs = nested(terms[-1], sizes)
    return Subsets(terms, sizes + len(kept), rss * lengths[-1] ** 2, coefs * lengths[-1] / lengths[:-1, None])


def independent_columns(rows: Array, columns: Array, given: Array) -> Array:
    """Those of `columns` that are not spanned by `given` and the ones before them."""
    part = rows[:, np.append(given, columns)]
    lengths = np.linalg.norm(part, axis=0)
    basis, found = np.zeros(part.T.shape), np.zeros(part.shape[1], dtype=bool)
    for place in np.flatnonzero(lengths):
        direction = part[:, place] / lengths[place]
        for _ in range(2):
            direction = direction - basis[:place] @ direction @ basis[:place]
        if (length := np.linalg.norm(direction)) > _ALIASED:
            basis[place], found[place] = direction / length, True
    return columns[found[len(given) :]]


def _basis(part: Array) -> Array:
    vectors, values, _ = np.linalg.svd(part, full_matrices=False)
    return vectors[:, values > _ALIASED]


def _root(part: Array) -> Array:
    nudges = np.full(part.shape[1], _NUDGE)
    nudges[-1] = 1e-30
    return np.asarray(np.linalg.qr(np.vstack([part, np.diag(nudges)]), mode="r"))


def _exact(
    root: Array, widths: Array, needs: Sequence[frozenset[int]], most: int, searcher: Searcher
) -> list[tuple[int, ...]]:
    bits = np.array([sum(1 << term for term in own) for own in needs], dtype=np.int64)
    best_rss, best_terms = np.full(most + 1, np.inf), np.zeros(most + 1, dtype=np.int64)
    searcher(np.ascontiguousarray(root), widths, bits, best_rss, best_terms)
    distinct = dict.fromkeys(best_terms.tolist())
    return [tuple(term for term in range(len(widths)) if found >> term & 1) for found in distinct]


def _nested_fits(rows: Array, columns: Array, counts: Array) -> tuple[Array, Array]:
    """The RSS and coefficients of the fits to the first `counts` of these columns."""
    root = _root(rows[:, np.append(columns, -1)])
    effects = root[:, -1]
    running = np.zeros((len(columns), len(columns) + 1))
    np.cumsum(np.linalg.inv(root[:-1, :-1]) * effects[:-1], axis=1, out=running[:, 1:])
    coefs = np.zeros((rows.shape[1] - 1, len(counts)))
    coefs[columns] = running[:, counts]
    return np.cumsum(effects[::-1] ** 2)[::-1][counts], coefs
