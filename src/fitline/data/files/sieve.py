"""Which rows are data. Small files, large files, workbooks and the parts of a table all pass through this."""

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.files.grid import CellGrid, Labelled
from fitline.data.files.header import Plan, skipped_note
from fitline.data.files.intruders import TITLE_ROWS, Body, Run, foot, intruders
from fitline.data.files.layout import Row
from fitline.data.files.totals import Claim, Marks, claim_of, judge, last_digit, powers
from fitline.data.options import ReadOptions
from fitline.data.table import Table
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError, listing

_LEVEL_ROWS = 200


class Ledger:
    """The totals of a table in one file or several. Finding them takes a pass, made only on suspicion."""

    def __init__(self, bodies: Callable[[], Iterable[Body]], choice: str | None) -> None:
        self._bodies, self.choice = bodies, choice
        self.totals: dict[tuple[Path, ...], Array] | None = None
        """By file, the lines to skip."""
        self.kept: list[str] = []
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": nullcontext()}

    def settle(self) -> None:
        with self._lock:
            if self.totals is None:
                self._settle()

    def _settle(self) -> None:
        books = _Books()
        for body in self._bodies():
            if body.plan.summed or books.plans:
                books.enter(body)
        marks, lines, files = books.marks(), np.concatenate(books.lines), np.concatenate(books.files)
        proved, doubted, level = books.judged(marks)
        if doubted.any() and not self.choice:
            first = doubted.argmax()
            origin, rows = books.plans[files[first]].origin, lines[doubted & (files == files[first])]
            label = list(books.labels)[marks.labels[first]]
            reason = (
                f"it says {label!r}, but its numbers do not prove it"
                if label
                else "it adds up, but has no label"
            )
            raise FitlineError(
                f"{origin.row_word.title()} {rows[0]} of {origin.source} may be data or a total: {reason}"
                + f" (likewise {listing(rows[1:], 5)})" * (len(rows) > 1)
                + ". Give --totals skip if it is a total, or --totals keep if it is data (totals= in Python)."
            )
        # Whoever keeps a row in doubt does not thereby ask for the proved totals.
        skipped = proved & doubted.any() if self.choice == "keep" else proved | doubted
        kept = np.unique(marks.labels[~skipped & (proved | (level & (marks.claims == Claim.SUM)))])
        self.kept = [label for label, code in books.labels.items() if code in {*kept[:3]}]
        self.totals = {
            tuple(plan.origin.paths): lines[skipped & (files == i)] for i, plan in enumerate(books.plans)
        }


def _read(plan: Plan, runs: Any) -> tuple[Array, Labelled, Labelled, Array]:
    """The second run's lines, its labels, its last row if that may be a total, and its numbers."""
    (before, _), (run, last) = runs
    notes, final = foot(run, plan) if last else ([], None)
    labelled, amounts = run.labelled(plan, blank=True), run.amounts(plan)
    for index in (*notes, *intruders(plan, run, before, notes)):
        amounts[index] = np.nan
        labelled.pop(index, None)
    return run.lines, labelled, {} if final is None else {final: labelled.get(final, (-1, ""))}, amounts


class _Books:
    """The marks of a table, gathered run by run."""

    def __init__(self) -> None:
        self.plans: list[Plan] = []
        self.labels: dict[str, int] = {}
        self.lines: list[Array] = []
        self.files: list[Array] = []
        self._marks: list[Marks] = []
        self._levels: set[str] = set()
        self._tried: set[str] = set()

    def enter(self, body: Body) -> None:
        plan = body.plan.summing_as(self.plans[0]) if self.plans else body.plan
        if not self.plans:
            self._carried, self._digits = np.zeros((3, len(plan.summed))), np.ones(len(plan.summed))
        self.plans.append(plan)
        self._edge()
        runs = pairwise(chain([(None, False)], body.runs()))
        for lines, labelled, ending, amounts in map_in_order(partial(_read, plan), runs, most=3):
            digits = last_digit(amounts[:400]).min(axis=0, initial=1, where=np.isfinite(amounts[:400]))
            self._digits = np.minimum(self._digits, digits)
            self._find_levels(plan, labelled, amounts)
            labelled = {i: cell for i, cell in labelled.items() if cell[1] not in self._levels} | ending
            marks, rest = self._marked(plan, labelled, amounts)
            self._add(marks, lines[sorted(labelled)])
            self._carried += rest
        self._edge()

    def _find_levels(self, plan: Plan, labelled: Labelled, amounts: Array) -> None:
        """A label that is plainly a level is marked no longer, so that memory does not grow with its rows."""
        first = {index: labelled[index] for index in sorted(labelled)[:_LEVEL_ROWS]}
        if len(first) == _LEVEL_ROWS and (tried := {label for _, label in first.values()}) - self._tried:
            self._tried |= tried
            marks = self._marked(plan, first, amounts[: max(first) + 1])[0]
            levels = np.bincount(marks.labels[self.judged(marks)[2]], minlength=len(self.labels))
            self._levels |= {label for label in tried if levels[self.labels[label]] > _LEVEL_ROWS // 5}

    def _marked(self, plan: Plan, labelled: Labelled, amounts: Array) -> tuple[Marks, Array]:
        """Also gives the sums of the rows after the last mark."""
        indexes = np.array(sorted(labelled), int)
        cells = [labelled[index] for index in indexes.tolist()]
        rest = np.pad(amounts.T, [(0, 0), (0, 1)])
        present = np.isfinite(rest)
        present[:, indexes] = present[:, -1] = False
        rest[~present] = 0
        starts = np.append(0, indexes + 1)
        with np.errstate(all="ignore"):
            sums = np.array([np.add.reduceat(p, starts, 1, float) for p in (present, rest, rest * rest)])
        labels = np.array([self.labels.setdefault(label, len(self.labels)) for _, label in cells], int)
        claims = np.array([claim_of(label) for _, label in cells], int)
        misplaced = np.array([bool(label) and place in plan.pattern.typed for place, label in cells], bool)
        sums = np.moveaxis(sums, 2, 0)
        return Marks(labels, claims, misplaced, amounts[indexes], sums[:-1]), sums[-1]

    def _edge(self) -> None:
        values = np.full((1, len(self._digits)), np.nan)
        self._add(
            Marks(np.array([-1]), np.array([0]), np.array([False]), values, powers(values)), np.array([0])
        )

    def _add(self, marks: Marks, lines: Array) -> None:
        if len(lines):
            marks.gaps[0] += self._carried
            self._carried = np.zeros_like(self._carried)
            self._marks.append(marks)
            self.lines.append(lines)
            self.files.append(np.full(len(lines), len(self.plans) - 1))

    def marks(self) -> Marks:
        return Marks(*map(np.concatenate, zip(*self._marks, strict=True)))

    def judged(self, marks: Marks) -> tuple[Array, Array, Array]:
        levels = [self.labels[label] for label in self._levels]
        return judge(marks, self._digits, np.isin(marks.labels, levels))


class Sieve:
    """Sifts one file's runs, in any order, and remembers what it skipped."""

    def __init__(self, plan: Plan, ledger: Ledger, piece: bool = False) -> None:
        """A `piece` of a file knows neither its lines nor the rows above it, and refuses what needs them."""
        self.plan, self.ledger, self._piece = plan, ledger, piece
        self._skipped: dict[str, dict[int, Row]] = {}
        if plan.summed and ledger.choice == "skip":
            ledger.settle()  # Totals without a label arouse no suspicion until the last.

    @property
    def totals(self) -> Array | None:
        """The lines of the totals, or None while they are not known."""
        if self.ledger.totals is None or self._piece:
            return None if self.plan.summed else np.zeros(0, int)
        return self.ledger.totals.get(tuple(self.plan.origin.paths), np.zeros(0, int))

    def skipped(self, run: Run, before: Run | None, last: bool) -> list[int]:
        """The rows that are not data."""
        plan = self.plan
        notes, unlabelled = foot(run, plan) if last else ([], None)
        others = intruders(plan, run, before, notes)
        suspicious = self.totals is None and (unlabelled is not None or run.labelled(plan, False))
        if self._piece and (suspicious or (before is None and min(others, default=TITLE_ROWS) < TITLE_ROWS)):
            raise FitlineError(
                f"{plan.origin.source} cannot be read in pieces: not all its rows may be data."
            )
        if suspicious:
            self.ledger.settle()
        totals = (
            []
            if self.totals is None
            else np.flatnonzero(np.isin(run.lines, self.totals, kind="table")).tolist()
        )
        reasons = {
            "a comment, a note or the header again": others,
            "a total": totals,
            "below the data": notes[::-1],
        }
        for reason, indexes in reasons.items():
            if indexes:
                found = dict.fromkeys(run.lines[indexes].tolist(), run.only(indexes[:1]).rows[0])
                self._skipped.setdefault(reason, {}).update(found)
        return [*others, *totals, *notes]

    def notes(self) -> list[str]:
        notes = [
            skipped_note(self.plan.origin, [] if self._piece else sorted(rows), rows[min(rows)], reason)
            for reason, rows in sorted(self._skipped.items())
        ]
        return notes + [f"The rows labelled {label!r} were kept as data." for label in self.ledger.kept]


def grid_body(grid: CellGrid, plan: Plan, options: ReadOptions) -> Body:
    """The table in a grid that holds all the rows."""
    rows = grid.since(plan.first_line)

    def table(sieve: Sieve) -> Table:
        return rows.without(sieve.skipped(rows, None, True)).table(plan, options, sieve.notes())

    return Body(plan, lambda: iter([(rows, True)]), table)
