"""The passes behind robust, clustered and Newey-West errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.formula.design import as_coded
from fitline.inference.lagged import Lagged, Stretch
from fitline.inference.meat import MAX_JOINT, Meat, Whitened, Whitener
from fitline.inference.rows import FittedRows, Rows
from fitline.inference.totals import Grouped, Totals, grouped, numbered

FULL_LEVERAGE = 1 - 1e-10
"""From here on a row counts as fitted by a coefficient of its own, and its residual as rounding."""


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The coefficients' covariance is R `meat` R', where R is the solution's root."""

    meat: Meat
    blind: Meat | None
    """Not zero in the directions that only rows of leverage 1 inform, if those have no variance defined."""
    explained: Array
    """The fitted values less their mean, in the meat's coordinates; the overall F tests them."""
    constant: Array
    """A column of ones, in those coordinates."""
    clusters: tuple[int, ...] = ()
    lone_rows: int = 0
    """How many rows have leverage 1."""


class _Scorer:
    """Rows -> their whitened design, and its products with the response and the constant."""

    def __init__(self, fitted: FittedRows, centred: bool) -> None:
        self._whiten = Whitener(fitted.solution)
        self._centre = fitted.moments.means()[fitted.moments.response] if centred else 0.0

    def __call__(self, rows: Rows) -> tuple[Whitened, Array]:
        design = self._whiten(rows.block)
        return design, design.sums(np.array([(rows.response - self._centre) * rows.weights, rows.weights]))


def heteroskedastic(fitted: FittedRows, centred: bool, kind: int) -> Sandwich:
    """HC0 to HC3."""
    scorer, frequency = _Scorer(fitted, centred), fitted.selection.frequency
    power = {2: 0.5, 3: 1.0}.get(kind)

    def work(rows: Rows) -> tuple[Meat, Meat, Array, int]:
        design, sums = scorer(rows)
        leverages = design.unit_leverages * (1.0 if frequency else rows.weights)
        lone = np.flatnonzero(leverages >= FULL_LEVERAGE)
        scores = rows.residuals * (np.sqrt(rows.weights) if frequency else rows.weights)
        scores[lone], leverages[lone] = 0.0, 0.0
        if power:
            scores /= (1 - leverages) ** power
        blind = design.take(lone).scaled(np.sqrt(rows.weights[lone])).gram()
        return design.scaled(scores).gram(), blind, sums, len(lone)

    meat, blind, sums, lone = fitted.reduce(
        work, lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3])
    )
    n = fitted.moments.tally.observations
    if kind == 1:
        meat *= n / (n - fitted.solution.rank)
    return Sandwich(meat, blind if lone and power else None, sums[0], sums[1], (), lone)


def _bartlett(lags: int, scores: Array) -> Array:
    """Bartlett's weights count the windows of lags + 1 rows that hold both rows of a pair."""
    running = np.zeros((len(scores) + 2 * lags + 1, scores.shape[1]))
    np.cumsum(scores, axis=0, out=running[lags + 1 : lags + 1 + len(scores)])
    running[lags + 1 + len(scores) :] = running[lags + len(scores)]
    windows = running[lags + 1 :] - running[: -lags - 1]
    return windows.T @ windows / (lags + 1)


def newey_west(fitted: FittedRows, centred: bool, lags: int) -> Sandwich:
    n, solution = fitted.moments.tally.observations, fitted.solution
    if lags >= n:
        raise FitlineError(f"hac:{lags} needs more than {lags:,} rows, and there are {n:,}. Use fewer lags.")
    if solution.absorbed and solution.rank > MAX_JOINT:
        raise FitlineError(
            f"Newey-West errors allow a factor of up to {MAX_JOINT:,} levels. Cluster by that factor instead."
        )
    scorer, frequency = _Scorer(fitted, centred), fitted.selection.frequency
    lagged = Lagged(lags, partial(_bartlett, lags), lambda rows, more: (lags + 1) * (rows.T * more) @ rows)

    def work(rows: Rows) -> tuple[Stretch, Array]:
        design, sums = scorer(rows)
        scores = rows.residuals if frequency else rows.residuals * rows.weights
        columns = rows.whitened if design.levels else design.within
        return lagged.stretch(columns * scores[:, None], rows.weights if frequency else None), sums

    stretch, sums = replace(fitted, dense=True).reduce(
        work, lambda a, b: (lagged.join(a[0], b[0]), a[1] + b[1])
    )
    levels = len(solution.absorbed.weights) if solution.absorbed else 0
    return Sandwich(Meat.plain(stretch.total, levels), None, sums[0], sums[1])


class _Numbering:
    """One numbering of a column's labels across batches, each of which may code them in its own way."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._labels: Sequence[str] = ()
        self._lookup = np.empty(0, np.intp)

    def __call__(self, labels: Sequence[str]) -> Array:
        if labels is not self._labels:
            numbers = self._numbers
            self._lookup = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp)
            self._labels = labels
        return self._lookup


def clustered(fitted: FittedRows, centred: bool, names: Sequence[str]) -> Sandwich:
    """One-way, or two-way as the two one-way meats less that of their intersection."""
    scorer, absorbed = _Scorer(fitted, centred), fitted.solution.absorbed
    ways = [[0]] if len(names) == 1 else [[0], [1], [0, 1]]

    def work(rows: Rows) -> tuple[list[Sequence[str]], list[list[Grouped]], Array]:
        design, sums = scorer(rows)
        scores = design.scaled(rows.residuals * rows.weights)
        columns = [as_coded(rows.batch, name) for name in names]
        codes = np.array([rows.block.pick(column.codes) for column in columns], np.intp)
        parts = [[grouped(codes[way], scores.within)] for way in ways]
        if scores.levels:
            for way, part in zip(ways, parts, strict=True):
                # A batch seldom has a level twice in one cluster, so adding these up can wait.
                part.append(Grouped(np.vstack([codes[way], scores.codes]), scores.own[:, None]))
        return [column.labels for column in columns], parts, sums

    numberings = [_Numbering() for _ in names]
    totals = [[Totals(), Totals(patience=1 << 20)] if absorbed else [Totals()] for _ in ways]
    sums = np.zeros((2, fitted.solution.rank))
    for labels, parts, batch_sums in fitted.map(work):
        sums += batch_sums
        lookups = [numbering(found) for numbering, found in zip(numberings, labels, strict=True)]
        for way, way_totals, way_parts in zip(ways, totals, parts, strict=True):
            for total, part in zip(way_totals, way_parts, strict=True):
                keys = [lookups[column][codes] for column, codes in zip(way, part.keys, strict=False)]
                total.add(Grouped(np.array([*keys, *part.keys[len(way) :]]), part.sums))
    merged = [[total.merged() for total in way_totals] for way_totals in totals]
    counts = [len(way[0].sums) for way in merged]
    for name, count in zip(names, counts, strict=False):
        if count < 2:
            raise FitlineError(f"Column {name!r} holds only one cluster. Clustered errors need two or more.")
    n = fitted.moments.tally.observations
    small_sample = (n - 1) / (n - fitted.solution.rank)
    meats = [
        _cluster_meat(fitted, *way) * (sign * small_sample * count / (count - 1))
        for way, count, sign in zip(merged, counts, (1, 1, -1), strict=False)
    ]
    return Sandwich(sum(meats[1:], meats[0]), None, sums[0], sums[1], tuple(counts[: len(names)]))


def _cluster_meat(fitted: FittedRows, clusters: Grouped, cells: Grouped | None = None) -> Meat:
    """`cells` holds the score of each absorbed level in each cluster."""
    within, absorbed = clusters.sums.T @ clusters.sums, fitted.solution.absorbed
    if cells is None or absorbed is None:
        return Meat.plain(within)
    from scipy.sparse import csr_array

    count, levels = len(clusters.sums), len(absorbed.weights)
    places = numbered(np.hstack([clusters.keys, cells.keys[:-1]]))[1]
    rows = np.argsort(places[:count])[places[count:]]
    scores = csr_array((cells.sums[:, 0], (cells.keys[-1], rows)), shape=(levels, count))
    if levels > MAX_JOINT:
        links = (scores @ scores[[absorbed.baseline or 0]].toarray()[0])[None]
    elif 20 * scores.nnz > levels * count:
        dense = scores.toarray()
        links = dense @ dense.T
    else:
        links = (scores @ scores.T).toarray()
    diagonal = np.bincount(cells.keys[-1], cells.sums[:, 0] ** 2, levels)
    return Meat(within, scores @ clusters.sums, diagonal, links)
