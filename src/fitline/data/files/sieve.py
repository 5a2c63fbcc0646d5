"""Which rows are data. Small files, large files, workbooks and the parts of a table all pass through this."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fitline.data.batch import Array
from fitline.data.files.books import labelled
from fitline.data.files.grid import Run
from fitline.data.files.header import LINES_SHOWN, Plan, rows_note
from fitline.data.files.intruders import TITLE_ROWS, SecondTableError, find_intruders
from fitline.data.files.layout import Row
from fitline.data.files.ledger import Ledger
from fitline.data.files.totals import Claim, claim_of
from fitline.data.files.unlabelled import may_start_with_total
from fitline.data.memory import MemoryTable
from fitline.data.options import ReadOptions
from fitline.data.stored import Stored
from fitline.data.table import Table
from fitline.errors import FitlineError

Columns: TypeAlias = Callable[[Plan, list[int]], Sequence[Stored]]
"""Gives a table's columns without some of a run's rows."""


class Sieve:
    """Sifts one file's runs, in any order, and remembers what it skipped."""

    def __init__(self, plan: Plan, ledger: Ledger, piece: bool = False) -> None:
        """A `piece` of a file knows neither its lines nor the rows above it, and refuses what needs them."""
        self.plan, self.ledger, self._piece = plan, ledger, piece
        self._noted: dict[str, dict[int, tuple[list[int], int, Row]]] = {}
        """By note, and by run however often it is sifted: a few lines, their count, and the first row."""
        if plan.summed and not piece and (ledger.choice == "skip" or may_start_with_total(plan)):
            ledger.settle()  # Totals without a label arouse no suspicion until the last.

    @property
    def totals(self) -> Array | None:
        """The lines of the totals, or None while they are not known."""
        if self.ledger.totals is None or self._piece:
            return None if self.plan.summed else np.zeros(0, int)
        return self.ledger.totals.get(tuple(self.plan.origin.paths), np.zeros(0, int))

    def skipped(self, run: Run) -> list[int]:
        """The rows that are not data. The others must fit the table."""
        plan = self.plan
        within, below, likely_total = find_intruders(run, plan)
        suspicious = self.totals is None and (
            likely_total is not None
            or any(claim_of(label) != Claim.OF_GROUP for label in labelled(run, plan)[0].labels)
        )
        if self._piece and (
            suspicious or min(within, default=TITLE_ROWS) < TITLE_ROWS > len(run.before().rows)
        ):
            raise FitlineError(
                f"{plan.origin.source} cannot be read in pieces: not all its rows may be data."
            )
        if suspicious:
            self.ledger.settle()
        lines = self.totals
        totals = [] if lines is None else np.flatnonzero(np.isin(run.lines, lines, kind="table")).tolist()
        self._remember("Skipped {lines}, a comment, a note or the header again: {first}.", run, within)
        self._remember("Skipped {lines}, a total: {first}.", run, totals)
        self._remember("Skipped {lines}, below the data: {first}.", run, below[::-1])
        skipped = within + totals + below
        odd, short = (rows[~np.isin(rows, skipped)] if len(rows) else rows for rows in run.misfits(plan))
        grid = run.only(odd)
        for row, line in zip(grid.rows, grid.lines.tolist(), strict=True):
            plan.check_width(row, line)
        beside = odd[list(map(plan.has_unnamed_cells, grid.rows))]
        self._remember("Cells in {lines} were left out: their column has no name.", run, beside)
        self._remember("Cells absent from the end of {lines} were read as missing.", run, short)
        return skipped

    def _remember(self, note: str, run: Run, indexes: Any) -> None:
        if len(indexes):
            lines = run.lines[indexes[:LINES_SHOWN]].tolist()
            self._noted.setdefault(note, {})[lines[0]] = lines, len(indexes), run.only(indexes[:1]).rows[0]

    def notes(self) -> list[str]:
        notes = []
        for note, by_line in sorted(self._noted.items(), reverse=True):
            lines, counts, rows = zip(*(found for _, found in sorted(by_line.items())), strict=True)
            shown = [] if self._piece else sorted({line for some in lines for line in some})
            notes.append(rows_note(note, self.plan.origin, shown, sum(counts), rows[0]))
        return notes + [f"The rows labelled {label!r} were kept as data." for label in self.ledger.kept]


class Body(NamedTuple):
    """The rows below a header, not yet sifted."""

    plan: Plan
    runs: Callable[[Plan], Iterable[Callable[[], Run]]]
    """Functions that each give the next run, with a plan's labels and amounts, on any thread."""
    table: Callable[[Sieve], Table]

    @classmethod
    def held(cls, plan: Plan, run: Run, columns: Columns) -> "Body":
        return cls(plan, partial(_held_runs, run), partial(_held_table, run, columns))


def _held_runs(run: Run, plan: Plan) -> list[Callable[[], Run]]:
    return [lambda: run]


def _held_table(run: Run, columns_of: Columns, sieve: Sieve) -> Table:
    plan, skipped = sieve.plan, sieve.skipped(run)
    columns, lines = columns_of(plan, skipped), np.delete(run.lines, skipped)
    origin = replace(plan.origin, notes=[*plan.origin.notes, *sieve.notes()], lines=lines)
    return MemoryTable(plan.names, columns.__getitem__, len(lines), plan.options, origin)


def chosen_table(find: Callable[[ReadOptions, int, int | None], Body], options: ReadOptions) -> Body:
    """`find` gives the table after one line, or from the top given 0, and before another."""
    number, after, body = options.table, 0, find(options, 0, None)
    for passed in range(1, int(number or 0) + 1) if number != "all" else ():
        try:
            for load in body.runs(body.plan):
                find_intruders(load(), body.plan)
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
