"""The meats of HC0 to HC3 and of CR1 in one quick pass, for an estimate that has a `Scoring`."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.covariance.cluster_keys import Labels, Numberings, cluster_codes
from fitline.covariance.kind import Sandwich, Scores
from fitline.covariance.meat import Meat
from fitline.data.batch import Array, Batch
from fitline.errors import FitlineError
from fitline.estimation.rows import CHANGED, FittedRows
from fitline.estimation.scoring import Scoring
from fitline.moments.scores import ScorePlan, ScoreSums, score_sums
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.totals import Grouped, Totals, numbered

Ways = Sequence[list[int]]


class Fused(NamedTuple):
    """With no small-sample factor."""

    meats: list[Array]
    """One for each way of clustering, or the rows' own."""
    counts: list[int]
    explained: Array
    constant: Array
    highest_leverage: float

    def sandwich(self, meat: Meat) -> Sandwich:
        return Sandwich(meat, self.explained, self.constant)


def fused(scores: Scores, names: tuple[str, ...] = (), ways: Ways = (), power: float = 0.0) -> Fused | None:
    """None where only the general pass will do."""
    if scores.estimate.selection.frequency or not (scoring := scores.estimate.scoring()):
        return None
    if (names, power) not in scoring.found:
        fitted = FittedRows(scores.fitted.table, scoring.estimate)
        scoring.found[names, power] = _summed(fitted, scoring, names, ways, power)
    found: Fused = scoring.found[names, power]
    ends = np.cumsum([0, *(columns.shape[1] * residuals.shape[1] for columns, residuals in scoring.parts)])
    own = slice(*ends[scoring.part : scoring.part + 2])
    found = found._replace(meats=[meat[own, own] for meat in found.meats])
    if not scoring.part:
        return found
    nothing = np.zeros(scores.rank)  # A further regression has no overall test, and no leverages.
    return found._replace(explained=nothing, constant=nothing, highest_leverage=0.0)


def _plan(fitted: FittedRows, scoring: Scoring, power: float, counting: bool) -> ScorePlan:
    """The totals are `explained`, `constant`, and the sums that show changed data."""
    scored, one = [], 0
    for columns, residuals in scoring.parts:
        middle = one + columns.shape[1]
        end = middle + residuals.shape[1]
        scored += [(column, other) for other in range(middle, end) for column in range(one, middle)]
        one = end
    estimate, rank, (response, probe) = fitted.estimate, fitted.solution.rank, (one + 1, one + 2)
    further = np.zeros((3, len(scoring.shift)))
    centre = estimate.goodness.mean if estimate.columns_hold_constant else 0.0
    further[:2, 0], further[1, -1] = (1.0, scoring.shift[-1] - centre), 1.0
    further[2, : len(fitted.probe)] = fitted.probe
    totalled = [(column, other) for other in (response, one) for column in range(rank)]
    totalled += [(probe, one), (probe, rank), (rank, rank)]
    weights = np.vstack([*(matrix.T for part in scoring.parts for matrix in part), further])
    scored += [(one, one)] * counting
    return ScorePlan(scoring.shift, weights, rank, np.array(scored), np.array(totalled), power)


def _places(codes: Array, labels: Labels) -> tuple[Array, Array]:
    """As `numbered`, but labels that no row has may stay if they are few, which saves a look at the rows."""
    if len(codes) == 1 and len(labels[0]) <= codes.shape[1]:
        return np.arange(len(labels[0]))[None], codes[0]
    return numbered(codes)


def _summed(fitted: FittedRows, scoring: Scoring, names: tuple[str, ...], ways: Ways, power: float) -> Fused:
    plan, table, read = _plan(fitted, scoring, power, bool(ways)), fitted.table, scoring.read
    filled, slots = fitted.design.filled, len(plan.shift)
    complete = table.in_memory and fitted.estimate.tally.rows == table.rows
    saving = (table.expected_rows() or 0) * (slots + len(plan.scored)) * 2e-9
    summed = partial(_score_sums, plan, worth_compiling(saving, "scores"))

    def work(batch: Batch) -> tuple[int, ScoreSums, Labels, list[Grouped]]:
        block = read(batch, complete)
        if not ways:
            return block.size, summed(block, np.empty((0, 0), np.intp), 0), [], []
        labels, codes = cluster_codes(filled(batch), block, names)
        if codes.min(initial=0) < 0:  # The kernel checks no index.
            raise FitlineError(CHANGED)
        keys, places = zip(*(_places(codes[way], [labels[at] for at in way]) for way in ways), strict=True)
        starts = np.cumsum([0, *(own.shape[1] for own in keys)])
        found = summed(block, np.array(places) + starts[:-1, None], int(starts[-1]))
        parts = [
            Grouped(own[:, sums[:, -1] > 0], sums[sums[:, -1] > 0, :-1])
            for own, sums in zip(keys, np.split(found.sums, starts[1:-1]), strict=True)
        ]
        return block.size, found._replace(sums=np.zeros(1)), labels, parts

    numberings, by_way = Numberings(len(names)), [Totals() for _ in ways]
    rows, meat, totals, highest = 0, np.zeros(1), np.zeros(1), 0.0
    for size, found, labels, parts in table.map(fitted.wanted, work, (1 << 21) // max(slots, 8)):
        rows, meat, totals = rows + size, meat + found.sums, totals + found.totals
        highest = max(highest, found.highest_leverage)
        for way, total, part in zip(ways, by_way, parts, strict=True):
            total.add(numberings.renumbered(labels, way, part))
    fitted.verify(np.append(rows, np.broadcast_to(totals, len(plan.totalled))[-3:]))
    clusters = [total.merged().sums for total in by_way]
    meats, (explained, constant) = [own.T @ own for own in clusters] or [meat], np.split(totals[:-3], 2)
    return Fused(meats, list(map(len, clusters)), explained, constant, highest)


def _score_sums(plan: ScorePlan, compiled: bool, *rows: Any) -> ScoreSums:
    if not compiled:
        return score_sums(plan, *rows)
    from fitline.moments.score_kernel import compiled_score_sums

    return compiled_score_sums(plan, *rows)
