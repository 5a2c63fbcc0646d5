"""The pass that finds a table's totals, over all its files. It is made only on suspicion."""

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.files.books import LINE_BITS, Books, lines_of, row_keys
from fitline.data.files.header import Plan
from fitline.data.files.totals import Claim, Marks
from fitline.data.files.unlabelled import (
    may_start_with_total,
)
from fitline.errors import FitlineError, listing


class Ledger:
    """`bodies` gives each file's `Body`. `choice` is what the user said of the rows in doubt."""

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
        books = Books()
        for body in self._bodies():
            if body.plan.summed or books.plans:
                books.enter(body)
        marks = Marks(*map(np.concatenate, zip(*books.marks, strict=True)))
        proved, doubted, level = books.judged(marks)
        keys = row_keys(marks.files, marks.lines)
        in_doubt = keys[doubted]
        # Where sums and levels account for all that aroused suspicion, there is no call to look further.
        sums, perhaps = marks.claims == Claim.SUM, marks.claims == Claim.PERHAPS
        explained = (marks.labels < 0) | (proved & (sums | perhaps)) | (level & perhaps)
        if self.choice == "skip" or not explained.all() or any(map(may_start_with_total, books.plans)):
            in_doubt = np.union1d(in_doubt, books.unlabelled(keys, marks.claims, proved, doubted))
        if len(in_doubt) and not self.choice:
            file, at = in_doubt[0] >> LINE_BITS, keys == in_doubt[0]
            label = list(books.labels)[marks.labels[at][0]] if (at & doubted).any() else ""
            raise _doubt(books.plans[file], lines_of(in_doubt, file), label)
        # Whoever keeps a row in doubt does not thereby ask for the proved totals.
        if self.choice == "keep":
            skipped = keys[proved] if len(in_doubt) else keys[:0]
        else:
            skipped = np.union1d(keys[proved], in_doubt)
        kept = np.unique(marks.labels[(proved | (level & sums)) & ~np.isin(keys, skipped)])
        self.kept = [label for label, code in books.labels.items() if code in {*kept[:3]}]
        self.totals = {
            tuple(plan.origin.paths): lines_of(skipped, file) for file, plan in enumerate(books.plans)
        }


def _doubt(plan: Plan, lines: Array, label: str) -> FitlineError:
    reason = (
        f"it says {label!r}, but its numbers do not prove it"
        if label
        else "it sums up others, but has no label that says so"
    )
    return FitlineError(
        f"{plan.origin.row_word.title()} {lines[0]} of {plan.origin.source} may be data or a total: {reason}"
        + f" (likewise {listing(lines[1:], 5)})" * (len(lines) > 1)
        + ". Give --totals skip if it is a total, or --totals keep if it is data (totals= in Python)."
    )
