"""Several files as one table, their columns matched by name."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.origin import Stamp
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, RowError

_MOST_NOTES = 12


class PartsTable(Table):
    """Only the first part stays open, so that memory does not grow with the number of parts."""

    def __init__(self, paths: Sequence[Path], open_part: Callable[[Path], Table], source: str) -> None:
        self.paths = paths
        self.source = source
        self.open_part = open_part
        """Opens one of `paths` as a table of its own. It can be pickled."""
        self._stamps = [Stamp.of(path) for path in paths]
        self._first = open_part(paths[0])
        self.names = self._first.names
        self.row_name_columns = self._first.row_name_columns
        self._starts = {0: 0}
        self._open = (0, self._first)
        self._notes: dict[str, Path] = {}
        self._units: dict[str, tuple[str, str]] = {}
        """By column, the first unit met, and where."""

    def kind(self, name: str) -> Kind:
        return self._first.kind(name)

    def unit(self, name: str) -> str:
        return self._units[name][0] if name in self._units else self._first.unit(name)

    def require_units(self, units: Mapping[str, str], holder: str) -> None:
        super().require_units(units, holder)
        self._units |= {self.resolve(name): (unit, holder) for name, unit in units.items()}

    def declared_levels(self, name: str) -> Sequence[str] | None:
        return self._first.declared_levels(name)

    def share_read(self, rows: int) -> float | None:
        index, part = self._open
        return (index + (part.share_read(rows - self._starts[index]) or 0)) / len(self.paths)

    def check_unchanged(self) -> None:
        for stamp in self._stamps:
            stamp.check()

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        start = 0
        above_one: dict[str, str] = {}
        for index, path in enumerate(self.paths):
            part = self.open_part(path)
            self._starts[index] = first = start
            self._open = (index, part)
            sources = {name: name_in_part(part, name) for name in wanted}
            units = part.units(wanted)
            for name, unit in units.items():
                expected, holder = self._units.setdefault(name, (unit, part.source))
                part.require_units({name: expected}, holder)
            try:
                for batch in part.batches({sources[name]: kind for name, kind in wanted.items()}, size):
                    batch = batch.renamed(sources)
                    batch.start, start = start, start + batch.size
                    if batch.start == first:
                        bare = (n for n, kind in wanted.items() if kind is Kind.NUMBER and n not in units)
                        above_one |= {n: part.source for n in bare if _mostly_above_one(batch.numbers(n))}
                        self._check_percentages(above_one)
                    yield batch
            except RowError as error:
                raise RowError(error.template, first + error.position) from None
            for note in part.notes(list(sources.values())):
                self._notes.setdefault(note, path)
        self.rows = start

    def _check_percentages(self, above_one: Mapping[str, str]) -> None:
        for name, (unit, holder) in self._units.items():
            if unit == "%" and name in above_one:
                raise FitlineError(
                    f"Column {name!r} is in % in {holder}, but has bare numbers in {above_one[name]}, "
                    "where 5 could be 5% or 500%. Write them all alike."
                )

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        return self._first.scattered_rows(wanted, size) or super().scattered_rows(wanted, size)

    def notes(self, names: Sequence[str]) -> list[str]:
        notes = [f"{path.name}: {note}" for note, path in self._notes.items()]
        more = [f"There are {len(notes) - _MOST_NOTES} more such notes."] * (len(notes) > _MOST_NOTES)
        return [f"Read {len(self.paths)} files as one table.", *notes[:_MOST_NOTES], *more]

    def row_labels(self, positions: Array) -> Array:
        """Rows counted from 1 through all the parts, since their line numbers repeat."""
        return np.asarray(positions) + 1

    def describe_row(self, position: int) -> str:
        index = bisect_right(list(self._starts.values()), position) - 1
        return self.open_part(self.paths[index]).describe_row(position - self._starts[index])


def _mostly_above_one(numbers: Array) -> bool:
    sizes = np.abs(numbers[:400])
    return bool(np.count_nonzero(sizes > 1) > np.count_nonzero((sizes > 0) & (sizes <= 1)))


def name_in_part(part: Table, name: str) -> str:
    try:
        return part.resolve(name)
    except FitlineError as error:
        raise FitlineError(f"{part.source} differs from the first file. {error}") from None
