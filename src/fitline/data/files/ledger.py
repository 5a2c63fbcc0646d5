"""The pass that finds a table's totals, over all its files. It is made only on suspicion."""

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fitline.data.batch import Array, label_numbers
from fitline.data.files.grid import Labelled, Run
from fitline.data.files.header import Plan
from fitline.data.files.intruders import find_intruders
from fitline.data.files.totals import Claim, Marks, claim_of, judge, last_digit, powers
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError, listing

_LEVEL_ROWS = 200


class Ledger:
    """`bodies` gives each file's `plan` and `runs`. `choice` is what the user said of the rows in doubt."""

    def __init__(self, bodies: Callable[[], Iterable[Any]], choice: str | None) -> None:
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
                books.enter(body.plan, body.runs())
        marks = Marks(*map(np.concatenate, zip(*books.marks, strict=True)))
        proved, doubted, level = books.judged(marks)
        if doubted.any() and not self.choice:
            file, label = marks.files[doubted][0], list(books.labels)[marks.labels[doubted][0]]
            raise _doubt(books.plans[file], marks.lines[doubted & (marks.files == file)], label)
        # Whoever keeps a row in doubt does not thereby ask for the proved totals.
        skipped = proved & doubted.any() if self.choice == "keep" else proved | doubted
        kept = np.unique(marks.labels[~skipped & (proved | (level & (marks.claims == Claim.SUM)))])
        self.kept = [label for label, code in books.labels.items() if code in {*kept[:3]}]
        paths = (tuple(plan.origin.paths) for plan in books.plans)
        self.totals = {path: marks.lines[skipped & (marks.files == file)] for file, path in enumerate(paths)}


def _doubt(plan: Plan, lines: Array, label: str) -> FitlineError:
    reason = (
        f"it says {label!r}, but its numbers do not prove it" if label else "it adds up, but has no label"
    )
    return FitlineError(
        f"{plan.origin.row_word.title()} {lines[0]} of {plan.origin.source} may be data or a total: {reason}"
        + f" (likewise {listing(lines[1:], 5)})" * (len(lines) > 1)
        + ". Give --totals skip if it is a total, or --totals keep if it is data (totals= in Python)."
    )


def _read(plan: Plan, run: Run) -> tuple[Array, Array, Labelled, Labelled]:
    """A run's lines, its numbers, its labels, and its last row if that may be a total."""
    within, below, final = find_intruders(run, plan)
    labelled, amounts = run.labelled(plan, blank=True), run.amounts(plan)
    for index in within + below:
        amounts[index] = np.nan
        labelled.pop(index, None)
    return run.lines, amounts, labelled, {} if final is None else {final: labelled.get(final, (-1, ""))}


class _Books:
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

    def enter(self, plan: Plan, runs: Iterable[Run]) -> None:
        plan = plan.summing_as(self.plans[0]) if self.plans else plan
        self.plans.append(plan)
        self._add_edge()
        for lines, amounts, labelled, ending in map_in_order(partial(_read, plan), runs, most=3):
            digits = last_digit(amounts[:400]).min(axis=0, initial=1, where=np.isfinite(amounts[:400]))
            self._digits = np.minimum(self._digits, digits)
            self._find_levels(lines, amounts, labelled)
            labelled = {i: cell for i, cell in labelled.items() if cell[1] not in self._levels} | ending
            self._add(*self._marked(lines, amounts, labelled))
        self._add_edge()

    def judged(self, marks: Marks) -> tuple[Array, Array, Array]:
        return judge(marks, self._digits, np.isin(marks.labels, [self.labels[one] for one in self._levels]))

    def _find_levels(self, lines: Array, amounts: Array, labelled: Labelled) -> None:
        """A label that is plainly a level is marked no longer, so that memory does not grow with its rows."""
        first = {index: labelled[index] for index in sorted(labelled)[:_LEVEL_ROWS]}
        if len(first) == _LEVEL_ROWS and (tried := {label for _, label in first.values()}) - self._tried:
            self._tried |= tried
            marks = self._marked(lines, amounts[: max(first) + 1], first)[0]
            levels = np.bincount(marks.labels[self.judged(marks)[2]], minlength=len(self.labels))
            self._levels |= {label for label in tried if levels[self.labels[label]] > _LEVEL_ROWS // 5}

    def _marked(self, lines: Array, amounts: Array, labelled: Labelled) -> tuple[Marks, Array]:
        """Also gives the sums of the rows after the last mark."""
        indexes, typed = np.array(sorted(labelled), int), self.plans[-1].pattern.typed
        cells = [labelled[index] for index in indexes.tolist()]
        rest = np.pad(amounts.T, [(0, 0), (0, 1)])
        present = np.isfinite(rest)
        present[:, indexes] = present[:, -1] = False
        rest[~present] = 0
        starts = np.append(0, indexes + 1)
        with np.errstate(all="ignore"):
            sums = np.stack([np.add.reduceat(p, starts, 1, float).T for p in (present, rest, rest * rest)], 1)
        labels = label_numbers((label for _, label in cells), self.labels)
        claims = np.array([claim_of(label) for _, label in cells], int)
        misplaced = np.array([bool(label) and place in typed for place, label in cells], bool)
        files = np.full(len(cells), len(self.plans) - 1)
        return Marks(labels, claims, misplaced, amounts[indexes], sums[:-1], lines[indexes], files), sums[-1]

    def _add_edge(self) -> None:
        values, zero = np.full((1, len(self.plans[0].summed)), np.nan), np.zeros(1, int)
        self._add(Marks(zero - 1, zero, zero > 0, values, powers(values), zero, zero - 1), 0)

    def _add(self, marks: Marks, rest: Any) -> None:
        if len(marks.lines):
            marks.gaps[0] += self._carried
            self.marks.append(marks)
        self._carried = rest if len(marks.lines) else self._carried + rest
