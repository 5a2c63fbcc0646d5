"""Errors that allow any dependence among the rows of a cluster."""

import re
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fitline.covariance.cluster_keys import Labels, Numberings, cluster_codes, require_two
from fitline.covariance.fused import fused
from fitline.covariance.kind import CovarianceType, Sandwich, Scores
from fitline.covariance.meat import Meat, Whitened, cluster_meat
from fitline.data.names import fold
from fitline.data.threads import one_blas_thread
from fitline.errors import FitlineError
from fitline.estimation.observations import Rows
from fitline.numerics.totals import Grouped, Totals, grouped
from fitline.records import cached_property
from fitline.resampling.scheme import FoldScheme


class Clustered(CovarianceType):
    kinds = ("cluster", "cr1", "cr3")
    usage = "COL[,COL2]"
    allows_dependence = True

    def __init__(self, kind: str, argument: str) -> None:
        super().__init__(kind, argument)
        if len(names := self.clusters) not in (1, 2) or len(set(map(fold, names))) < len(names):
            raise FitlineError(
                f"se={self.name!r} needs one column or two different ones, as in '{kind}:firm' or "
                f"'{kind}:firm,year'. Put a name with a comma in backticks."
            )
        if kind == "cr3" and len(names) > 1:
            raise FitlineError(
                f"se={self.name!r} can leave out clusters of one column only. Name one, or use cr1."
            )

    @property
    def estimator(self) -> str:
        return self.kind.upper() if self.kind != "cluster" else "CR2" if len(self.clusters) == 1 else "CR1"

    @property
    def power(self) -> float:
        """A cluster's residuals are multiplied by (I - H) to minus this."""
        return {"CR1": 0.0, "CR2": 0.5, "CR3": 1.0}[self.estimator]

    @property
    def by_leverage(self) -> bool:
        return bool(self.power)

    @property
    def ways(self) -> list[list[int]]:
        """The columns of each one-way meat. The third, of the two columns' intersection, is taken off."""
        return [[0]] if len(self.clusters) == 1 else [[0], [1], [0, 1]]

    def small_sample_factor(self, n: Any, parameters: Any) -> Any:
        return 1.0 if self.power else (n - 1) / (n - parameters)

    def cluster_factor(self, count: Any) -> Any:
        return (count / (count - 1)) ** (1 - 2 * self.power)  # G / (G - 1), 1, and its inverse.

    @cached_property
    def clusters(self) -> tuple[str, ...]:
        found = re.findall(r"\s*`((?:[^`]|``)+)`\s*|([^,]+)", self.argument)
        return tuple(quoted.replace("``", "`") or bare.strip() for quoted, bare in found)

    def describe(self, sandwich: Sandwich | None) -> str:
        if not sandwich:
            return f"clustered by {' and '.join(self.clusters)}"
        ways = zip(self.clusters, sandwich.clusters, strict=True)
        counted = " and ".join(f"{name} ({count:,} clusters)" for name, count in ways)
        df = "Satterthwaite's df" if sandwich.degrees else f"t on {min(sandwich.clusters) - 1:,} df"
        scaled = f" times {sandwich.scaling:.4g} for absorbed effects that cross the clusters"
        return f"clustered by {counted}, {self.estimator}{scaled * bool(sandwich.scaling != 1)}, {df}"

    def fold_scheme(self) -> FoldScheme:
        return FoldScheme(column=self.clusters[0])

    def compute(self, scores: Scores) -> Sandwich:
        if not self.power:
            return self._unadjusted(scores)
        from fitline.covariance.adjusted import adjusted_sandwich

        # Absorbed effects widen the small matrices just enough to wake BLAS's threads, which only costs time.
        with one_blas_thread() if scores.estimate.within else nullcontext():
            sandwich = adjusted_sandwich(scores, self.clusters[0], self.power)
        factor = self.cluster_factor(sandwich.clusters[0]) * sandwich.scaling
        return replace(sandwich, meat=sandwich.meat * factor)

    def _unadjusted(self, scores: Scores) -> Sandwich:
        """One-way, or two-way as the two one-way meats less that of their intersection."""
        names, factor = self.clusters, self.small_sample_factor(scores.n, scores.parameters)
        if within := scores.estimate.within:
            from fitline.covariance.nesting import counted_effects, quick_sandwich

            parameters = scores.parameters - within.df_absorbed + counted_effects(within, names)
            factor = self.small_sample_factor(scores.n, parameters)
            if len(names) == 1 and (quick := quick_sandwich(scores.estimate, within, names[0])):
                return replace(quick, meat=quick.meat * (factor * self.cluster_factor(quick.clusters[0])))
        if found := fused(scores, names, self.ways):
            meats, counts = list(map(Meat.plain, found.meats)), found.counts
        else:
            meats, counts = self._meats(scores)
        for name, count in zip(names, counts, strict=False):
            require_two(name, count)
        meats = [
            meat * (sign * factor * self.cluster_factor(count))
            for meat, count, sign in zip(meats, counts, (1, 1, -1), strict=False)
        ]
        sandwich = (found or scores).sandwich(sum(meats[1:], meats[0]))
        return replace(sandwich, clusters=tuple(counts[: len(names)]))

    def _meats(self, scores: Scores) -> tuple[list[Meat], list[int]]:
        """Of each way, with its count of clusters."""
        names, ways, eliminated = self.clusters, self.ways, scores.fitted.solution.eliminated

        def work(rows: Rows, design: Whitened) -> tuple[Labels, list[list[Grouped]]]:
            scored = design.scaled(rows.scores)
            labels, codes = cluster_codes(rows.batch, rows.block, names)
            parts = [[grouped(codes[way], scored.within)] for way in ways]
            if scored.levels:
                for way, part in zip(ways, parts, strict=True):
                    # A batch seldom has a level twice in one cluster, so adding these up can wait.
                    part.append(Grouped(np.vstack([codes[way], scored.codes]), scored.own[:, None]))
            return labels, parts

        numberings = Numberings(len(names))
        totals = [[Totals(), Totals(patience=1 << 20)] if eliminated else [Totals()] for _ in ways]
        for labels, parts in scores.map(work):
            for way, way_totals, way_parts in zip(ways, totals, parts, strict=True):
                for total, part in zip(way_totals, way_parts, strict=True):
                    total.add(numberings.renumbered(labels, way, part))
        merged = [[total.merged() for total in way_totals] for way_totals in totals]
        return [cluster_meat(eliminated, *way) for way in merged], [len(way[0].sums) for way in merged]
