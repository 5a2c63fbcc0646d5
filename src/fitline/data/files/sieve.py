"""Which rows are data. Small files, large files, workbooks and the parts of a table all pass through this."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.data.files.grid import Run
from fitline.data.files.header import Plan, skipped_note
from fitline.data.files.intruders import TITLE_ROWS, SecondTableError, find_intruders
from fitline.data.files.layout import Row
from fitline.data.files.ledger import Ledger
from fitline.data.memory import MemoryTable
from fitline.data.options import ReadOptions
from fitline.data.table import Table
from fitline.errors import FitlineError, listing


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

    def skipped(self, run: Run) -> list[int]:
        """The rows that are not data."""
        within, below, likely_total = find_intruders(run, self.plan)
        suspicious = self.totals is None and (likely_total is not None or run.labelled(self.plan, False))
        if self._piece and (suspicious or (not run.before and min(within, default=TITLE_ROWS) < TITLE_ROWS)):
            source = self.plan.origin.source
            raise FitlineError(f"{source} cannot be read in pieces: not all its rows may be data.")
        if suspicious:
            self.ledger.settle()
        lines = self.totals
        totals = [] if lines is None else np.flatnonzero(np.isin(run.lines, lines, kind="table")).tolist()
        self._remember("a comment, a note or the header again", run, within)
        self._remember("a total", run, totals)
        self._remember("below the data", run, below[::-1])
        return within + totals + below

    def _remember(self, reason: str, run: Run, indexes: list[int]) -> None:
        if indexes:
            found = dict.fromkeys(run.lines[indexes].tolist(), run.only(indexes[:1]).rows[0])
            self._skipped.setdefault(reason, {}).update(found)

    def notes(self) -> list[str]:
        notes = [
            skipped_note(self.plan.origin, [] if self._piece else sorted(rows), rows[min(rows)], reason)
            for reason, rows in sorted(self._skipped.items())
        ]
        return notes + [f"The rows labelled {label!r} were kept as data." for label in self.ledger.kept]


class Body(NamedTuple):
    """The rows below a header, not yet sifted."""

    plan: Plan
    runs: Callable[[], Iterable[Run]]
    table: Callable[[Sieve], Table]

    @classmethod
    def held(cls, plan: Plan, run: Run) -> "Body":
        return cls(plan, partial(list, [run]), partial(_held_table, run))


def _held_table(run: Run, sieve: Sieve) -> Table:
    plan, skipped = sieve.plan, sieve.skipped(run)
    (columns, short), lines = run.columns(plan, skipped), np.delete(run.lines, skipped)
    notes = [*plan.origin.notes, *sieve.notes()]
    if short:
        notes.append(f"Cells absent from the end of line {listing(short, 5)} were read as missing.")
    origin = replace(plan.origin, notes=notes, lines=lines)
    return MemoryTable(plan.names, columns.__getitem__, len(lines), plan.options, origin)


def chosen_table(find: Callable[[ReadOptions, int, int | None], Body], options: ReadOptions) -> Body:
    """`find` gives the table after one line, or from the top given 0, and before another."""
    number, after, body = options.table, 0, find(options, 0, None)
    for passed in range(1, int(number or 0) + 1) if number != "all" else ():
        try:
            for run in body.runs():
                find_intruders(run, body.plan)
        except SecondTableError as error:
            if passed == number:
                return find(options, after, error.line)
            options, after = replace(options, skip_rows=None), error.line - 1
            body = find(options, after, None)
        else:
            if passed != number:
                source = body.plan.origin.source
                raise FitlineError(f"{source} has no table {number}. Its last is --table {passed}.")
    return body
