"""Several files as one table, their columns matched by name and read alike."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.data.origin import Provenance, Stamp
from fitline.data.reading import UnsettledError
from fitline.data.ruled import SAMPLE_CELLS, RuledTable
from fitline.data.stored import Stored
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, RowError
from fitline.records import cached_property

_MOST_NOTES = 12


class PartsTable(RuledTable):
    """Only the first parts stay open, so that memory does not grow with the number of parts."""

    bare_parts = True

    def __init__(self, paths: Sequence[Path], open_part: Callable[[Path], Any], source: str) -> None:
        self._open_part = open_part
        self._absolute = [path.absolute() for path in paths]
        first: RuledTable = open_part(paths[0])
        self._leading = [first]
        origin = Provenance(
            source,
            paths,
            remarks=first.origin.remarks,
            row_name_columns=first.row_name_columns,
            units=first.origin.units,
            typed=first.origin.typed,
            sep=first.origin.sep,
            stamps=list(map(Stamp.of, self._absolute)),
        )
        super().__init__(first.names, first.options, origin)
        self.captions = first.captions
        self._starts = {0: 0}
        self._reading_now: tuple[int, Table] = (0, first)
        self._notes: dict[str, Path] = {}
        self._stored: dict[str, Stored] = {}

    def _opened(self, index: int) -> RuledTable:
        path = self.paths[index]
        # Another process, or this one by now, may be in another folder.
        return self._open_part(path if path.absolute() == self._absolute[index] else self._absolute[index])

    def _holders(self, name: str) -> Iterator[tuple[RuledTable, str]]:
        """The parts that have this column, with their name for it."""
        for index in range(len(self.paths)):
            part = self._leading[index] if index < len(self._leading) else self._opened(index)
            if index == len(self._leading) and part.in_memory and self._rows_held() < SAMPLE_CELLS:
                self._leading.append(part)
            if (own := name_in(part, name)) is not None:
                yield part, own

    def _rows_held(self) -> int:
        return sum(SAMPLE_CELLS if part.rows is None else part.rows for part in self._leading)

    def part(self, index: int, wanted: Wanted) -> tuple[RuledTable, dict[str, str]]:
        """One file, set to read these columns as the whole table does, and its names for them."""
        part = self._opened(index)
        try:
            sources = {name: part.resolve(name) for name in wanted}
        except FitlineError as error:
            raise FitlineError(f"{part.source} differs from the first file. {error}") from None
        for name, kind in wanted.items():
            part.follow(self, name, sources[name], kind)
        return part, sources

    def stored(self, name: str) -> Stored:
        if name not in self._stored:
            columns = (part.stored(own) for part, own in self._holders(name))
            telling = (
                column for column in columns if not (column.kind and len(column)) or column.has_values()
            )
            self._stored[name] = next(telling, self._leading[0].stored(name))
        return self._stored[name]

    def first_cells(self, name: str) -> list[object]:
        cells: list[object] = []
        for part, own in self._holders(name):
            if len(cells := cells + part.first_cells(own)) >= SAMPLE_CELLS or not part.in_memory:
                break
        return cells[:SAMPLE_CELLS]

    def later_cells(self, name: str) -> list[object]:
        part = self._late_part
        return [] if (own := name_in(part, name)) is None else part.later_cells(own)

    @cached_property
    def _late_part(self) -> RuledTable:
        sizes = np.cumsum([stamp.state[0] if stamp.state else 0 for stamp in self.origin.stamps])
        return self._opened(int(np.searchsorted(sizes, 0.75 * sizes[-1])))

    def blocks(self, name: str) -> Iterator[Stored]:
        return (column for part, own in self._holders(name) for column in part.blocks(own))

    def share_read(self, rows: int) -> float | None:
        index, part = self._reading_now
        return (index + (part.share_read(rows - self._starts[index]) or 0)) / len(self.paths)

    def check_unchanged(self) -> None:
        self.origin.check_unchanged()

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        self.prepare(wanted)
        start = 0
        for index, path in enumerate(self.paths):
            part, sources = self.part(index, wanted)
            self._starts[index] = first = start
            self._reading_now = index, part
            try:
                for batch in self.batches_of(part, sources, wanted, size):
                    batch.start, start = start, start + batch.size
                    yield batch
            except RowError as error:
                raise RowError(error.template, first + error.position) from None
            for note in part.notes([]):
                self._notes.setdefault(note, path)
        self.rows = start

    def batches_of(self, part: Table, sources: dict[str, str], wanted: Wanted, size: int) -> Iterator[Batch]:
        """The rows of a part, or of a piece of one, under this table's names."""
        try:
            for batch in part.batches({sources[name]: kind for name, kind in wanted.items()}, size):
                yield batch.renamed(sources)
        except UnsettledError as doubt:
            doubt.column = next((name for name, own in sources.items() if own == doubt.column), doubt.column)
            doubt.table = self
            raise

    def notes(self, names: Sequence[str]) -> list[str]:
        notes = [f"{path.name}: {note}" for note, path in self._notes.items()]
        more = [f"There are {len(notes) - _MOST_NOTES} more such notes."] * (len(notes) > _MOST_NOTES)
        pooled = f"Read {len(self.paths)} files as one table."
        return [pooled, *super().notes(names), *notes[:_MOST_NOTES], *more]

    def row_labels(self, positions: Array) -> Array:
        """Rows counted from 1 through all the parts, since their line numbers repeat."""
        return np.asarray(positions) + 1

    def describe_row(self, position: int) -> str:
        index = bisect_right(list(self._starts.values()), position) - 1
        return self._opened(index).describe_row(position - self._starts[index])


def name_in(part: Table, name: str) -> str | None:
    try:
        return part.resolve(name)
    except FitlineError:
        return None
