"""What is gathered in a pass over a table, to judge which of its rows are totals."""

from collections.abc import Callable
from functools import partial
from itertools import compress, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array, Coded, label_numbers
from fitline.data.files.grid import Run
from fitline.data.files.header import Plan
from fitline.data.files.intruders import find_intruders
from fitline.data.files.totals import Claim, Marks, claim_of, judge, last_digit, powers
from fitline.data.files.unlabelled import (
    MOST_COLUMNS,
    MOST_ROWS,
    group_sums,
    summaries_at_foot,
)
from fitline.data.threads import map_in_order

_LEVEL_ROWS, LINE_BITS = 200, 40


def row_keys(files: Array | int, lines: Array | int) -> Array:
    """One ascending number for each row of each file."""
    return (np.asarray(files, np.int64) << LINE_BITS) + lines


def lines_of(keys: Array, file: int) -> Array:
    start, stop = np.searchsorted(keys, [file << LINE_BITS, (file + 1) << LINE_BITS])
    return keys[start:stop] - (file << LINE_BITS)


def labelled(run: Run, plan: Plan) -> tuple[Coded, Array]:
    """Each row's first cell that claims a total, and whether a number or a date belongs there."""
    codes, misplaced, labels = np.full(len(run.lines), -1), np.zeros(len(run.lines), bool), dict[str, int]()
    for place in reversed(plan.label_places):
        if words := run.words(place):
            claims = [isinstance(cell, str) and bool(claim_of(cell)) for cell in words.cells]
            numbers = np.full(len(claims) + 1, -1)
            numbers[:-1][claims] = label_numbers(map(str.strip, compress(words.cells, claims)), labels)
            rows = np.flatnonzero(numbers[words.codes] >= 0)
            codes[rows], misplaced[rows] = numbers[words.codes[rows]], place in plan.pattern.typed
    return Coded(codes, list(labels)), misplaced


class _Page(NamedTuple):
    """What the books need of a run's rows."""

    lines: Array
    amounts: Array
    labels: Coded
    misplaced: Array
    final: list[int]
    """The last row, if it may be a total whatever its label."""

    @classmethod
    def of(cls, plan: Plan, load: Callable[[], Run]) -> "_Page":
        within, below, likely_total = find_intruders(run := load(), plan)
        (labels, misplaced), amounts = labelled(run, plan), run.amounts(plan)
        final = [] if likely_total is None or likely_total in within else [likely_total]
        bare = (
            np.zeros(len(labels), bool)
            if plan.places[0] in plan.summed
            else run.is_empty(plan.places[0]).copy()
        )
        bare[final] = True
        codes = np.where(bare & (labels.codes < 0), len(labels.labels), labels.codes)
        amounts[within + below], codes[within + below] = np.nan, -1
        return cls(run.lines, amounts, Coded(codes, [*labels.labels, ""]), misplaced, final)


class Books:
    """The marks of a table, gathered run by run."""

    def __init__(self) -> None:
        self.plans: list[Plan] = []
        self.labels: dict[str, int] = {}
        self.marks: list[Marks] = []
        self._levels: set[str] = set()
        self._tried: set[str] = set()
        self._digits = np.ones(1)
        self._carried: Any = 0
        """The sums of the rows since the last mark."""
        self._rows = 0
        self._held: list[tuple[Array, Array]] = []
        """The keys and the numbers of all the rows, unless they are too many."""

    def enter(self, body: Any) -> None:
        plan = body.plan.summing_as(self.plans[0]) if self.plans else body.plan
        self.plans.append(plan)
        self._add_edge()
        for page in map_in_order(partial(_Page.of, plan), body.runs(plan), most=3):
            top = page.amounts[:400]
            self._digits = np.minimum(self._digits, last_digit(top).min(0, initial=1, where=np.isfinite(top)))
            self._find_levels(page)
            marked = np.array([*(label not in self._levels for label in page.labels.labels), False])
            rows = np.union1d(np.flatnonzero(marked[page.labels.codes]), np.array(page.final, int))
            self._add(*self._marked(page, rows))
            self._hold(page)
        self._add_edge()

    def _hold(self, page: _Page) -> None:
        self._rows += len(page.lines)
        if self._rows > MOST_ROWS:
            self._held = []
            return
        values = page.amounts[:, -MOST_COLUMNS:]
        filled = np.isfinite(values).any(axis=1)
        self._held.append((row_keys(len(self.plans) - 1, page.lines[filled]), values[filled]))

    def unlabelled(self, marked: Array, claims: Array, proved: Array, doubted: Array) -> Array:
        """The keys of further rows in doubt, given those of the marks and what was found of them."""
        if not self._held:
            return marked[:0]
        keys, values = map(np.concatenate, zip(*self._held, strict=True))
        known, is_proved = np.isin(keys, marked[proved | doubted]), np.isin(keys, marked[proved])
        edges, found = np.searchsorted(keys, row_keys(np.arange(len(self.plans) + 1), 0)), known.copy()
        with np.errstate(all="ignore"):
            for rows in starmap(slice, {(0, len(keys)), *pairwise(edges.tolist())}):
                found[rows] |= summaries_at_foot(values[rows], known[rows])
            named = is_proved | np.isin(keys, marked[(claims >= Claim.SUM) & (claims <= Claim.MEAN)])
            for aside in [named, found | named][: 1 + (found & ~named).any()]:
                if sums := group_sums(values[~aside], self._digits[-MOST_COLUMNS:]):
                    found |= aside  # The groups leave no room for them.
                    found[np.flatnonzero(~aside)[sums]] = True
                    break
        return keys[found & ~is_proved]

    def judged(self, marks: Marks) -> tuple[Array, Array, Array]:
        return judge(marks, self._digits, np.isin(marks.labels, [self.labels[one] for one in self._levels]))

    def _find_levels(self, page: _Page) -> None:
        """A label that is plainly a level is marked no longer, so that memory does not grow with its rows."""
        first = np.flatnonzero(page.labels.codes >= 0)[:_LEVEL_ROWS]
        if len(first) == _LEVEL_ROWS and (tried := {*page.labels[first].texts()}) - self._tried:
            self._tried |= tried
            marks = self._marked(page._replace(amounts=page.amounts[: first[-1] + 1]), first)[0]
            levels = np.bincount(marks.labels[self.judged(marks)[2]], minlength=len(self.labels))
            self._levels |= {label for label in tried if levels[self.labels[label]] > _LEVEL_ROWS // 5}

    def _marked(self, page: _Page, rows: Array) -> tuple[Marks, Array]:
        """Also gives the sums of the rows after the last mark."""
        rest = np.pad(page.amounts.T, [(0, 0), (0, 1)])
        present = np.isfinite(rest)
        present[:, rows] = present[:, -1] = False
        rest[~present] = 0
        starts = np.append(0, rows + 1)
        with np.errstate(all="ignore"):
            sums = np.stack([np.add.reduceat(p, starts, 1, float).T for p in (present, rest, rest * rest)], 1)
        texts, files = page.labels[rows].texts(), np.full(len(rows), len(self.plans) - 1)
        labels, claims = label_numbers(texts, self.labels), np.fromiter(map(claim_of, texts), int)
        marks = Marks(
            labels, claims, page.misplaced[rows], page.amounts[rows], sums[:-1], page.lines[rows], files
        )
        return marks, sums[-1]

    def _add_edge(self) -> None:
        values, zero = np.full((1, len(self.plans[0].summed)), np.nan), np.zeros(1, int)
        self._add(Marks(zero - 1, zero, zero > 0, values, powers(values), zero, zero - 1), 0)

    def _add(self, marks: Marks, rest: Any) -> None:
        if len(marks.lines):
            marks.gaps[0] += self._carried
            self.marks.append(marks)
        self._carried = rest if len(marks.lines) else self._carried + rest
