"""Errors that allow any dependence among the rows of a cluster."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fitline.covariance.kind import CovarianceType, Sandwich, Scores
from fitline.covariance.meat import MAX_JOINT, Meat, Whitened
from fitline.data.batch import Array
from fitline.data.names import fold
from fitline.errors import FitlineError
from fitline.estimation.observations import Rows
from fitline.estimation.rows import FittedRows
from fitline.formula.design import as_coded
from fitline.numerics.totals import Grouped, Totals, grouped, numbered
from fitline.resampling.scheme import FoldScheme


class Clustered(CovarianceType):
    kinds = ("cluster", "cr1")
    usage = "COL[,COL2]"
    allows_dependence = True

    def __init__(self, kind: str, argument: str) -> None:
        super().__init__(kind, argument)
        if len(names := self.clusters) not in (1, 2) or len(set(map(fold, names))) < len(names):
            raise FitlineError(
                f"se={self.name!r} needs one column or two different ones, as in '{kind}:firm' or "
                f"'{kind}:firm,year'. Put a name with a comma in backticks."
            )

    @cached_property
    def clusters(self) -> tuple[str, ...]:
        found = re.findall(r"\s*`((?:[^`]|``)+)`\s*|([^,]+)", self.argument)
        return tuple(quoted.replace("``", "`") or bare.strip() for quoted, bare in found)

    def describe(self, sandwich: Sandwich | None) -> str:
        if not sandwich:
            return f"clustered by {' and '.join(self.clusters)}"
        ways = zip(self.clusters, sandwich.clusters, strict=True)
        counted = " and ".join(f"{name} ({count:,} clusters)" for name, count in ways)
        return f"clustered by {counted}, t on {min(sandwich.clusters) - 1:,} df"

    def fold_scheme(self) -> FoldScheme:
        return FoldScheme(column=self.clusters[0])

    def compute(self, scores: Scores) -> Sandwich:
        """One-way, or two-way as the two one-way meats less that of their intersection."""
        names, fitted, eliminated = self.clusters, scores.fitted, scores.fitted.solution.eliminated
        ways = [[0]] if len(names) == 1 else [[0], [1], [0, 1]]

        def work(rows: Rows, design: Whitened) -> tuple[list[Sequence[str]], list[list[Grouped]]]:
            scored = design.scaled(rows.scores)
            columns = [as_coded(rows.batch, name) for name in names]
            codes = np.array([rows.block.pick(column.codes) for column in columns], np.intp)
            parts = [[grouped(codes[way], scored.within)] for way in ways]
            if scored.levels:
                for way, part in zip(ways, parts, strict=True):
                    # A batch seldom has a level twice in one cluster, so adding these up can wait.
                    part.append(Grouped(np.vstack([codes[way], scored.codes]), scored.own[:, None]))
            return [column.labels for column in columns], parts

        numberings = [_Numbering() for _ in names]
        totals = [[Totals(), Totals(patience=1 << 20)] if eliminated else [Totals()] for _ in ways]
        for labels, parts in scores.map(work):
            lookups = [numbering(found) for numbering, found in zip(numberings, labels, strict=True)]
            for way, way_totals, way_parts in zip(ways, totals, parts, strict=True):
                for total, part in zip(way_totals, way_parts, strict=True):
                    keys = [lookups[column][codes] for column, codes in zip(way, part.keys, strict=False)]
                    total.add(Grouped(np.array([*keys, *part.keys[len(way) :]]), part.sums))
        merged = [[total.merged() for total in way_totals] for way_totals in totals]
        counts = [len(way[0].sums) for way in merged]
        for name, count in zip(names, counts, strict=False):
            if count < 2:
                raise FitlineError(
                    f"Column {name!r} holds only one cluster. Clustered errors need two or more."
                )
        small_sample = (scores.n - 1) / (scores.n - scores.parameters)
        meats = [
            _cluster_meat(fitted, *way) * (sign * small_sample * count / (count - 1))
            for way, count, sign in zip(merged, counts, (1, 1, -1), strict=False)
        ]
        return replace(scores.sandwich(sum(meats[1:], meats[0])), clusters=tuple(counts[: len(names)]))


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


def _cluster_meat(fitted: FittedRows, clusters: Grouped, cells: Grouped | None = None) -> Meat:
    """`cells` holds the score of each eliminated level in each cluster."""
    within, eliminated = clusters.sums.T @ clusters.sums, fitted.solution.eliminated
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
