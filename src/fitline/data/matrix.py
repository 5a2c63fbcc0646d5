"""Plain numeric arrays as a table, without the cost of treating each column apart."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from fitline.data.batch import Array, Batch, Column, Kind
from fitline.data.reading import Readings
from fitline.data.table import Table, Wanted, scattered_positions


@lru_cache(maxsize=32)
def array_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, width + 1))


@lru_cache(maxsize=32)
def _places(names: tuple[str, ...]) -> dict[str, int]:
    return {name: place for place, name in enumerate(names)}


class _MatrixBatch(Batch):
    __slots__ = ("_matrix", "_names")

    def __init__(self, start: int, matrix: Array, names: tuple[str, ...], others: dict[str, Column]) -> None:
        super().__init__(start, len(matrix), others)
        self._matrix = matrix
        self._names = names

    def column(self, name: str) -> Column:
        return self._columns[name] if name in self._columns else self._matrix[:, _places(self._names)[name]]

    def strips(self, names: Sequence[str]) -> list[Array]:
        width = len(self._names)
        if tuple(names[:width]) == self._names:
            return [self._matrix.T, *super().strips(names[width:])]
        return super().strips(names)

    def take(self, rows: slice | Array, start: int) -> Batch:
        others = {name: column[rows] for name, column in self._columns.items()}
        return _MatrixBatch(start, self._matrix[rows], self._names, others)

    def cut(self, start: int, stop: int) -> Batch:
        return self.take(slice(start, stop), self.start + start)


class MatrixTable(Table):
    """A 2-D numeric array of any layout, and some numeric vectors beside it."""

    in_memory = True
    rows: int

    def __init__(self, matrix: Array, names: tuple[str, ...], others: dict[str, Column]) -> None:
        self.names = (*names, *others)
        self.rows = len(matrix)
        self._whole = _MatrixBatch(0, matrix, names, others)

    def kind(self, name: str) -> Kind:
        return Kind.NUMBER

    def read_as(self, readings: Readings) -> Table:
        if not any(reading.screens_numbers for reading in readings.values()):
            return self
        from fitline.data.stored import NumpyColumn

        columns = [NumpyColumn(self._whole.numbers(name)) for name in self.names]
        from fitline.data.memory import MemoryTable

        return MemoryTable(self.names, columns.__getitem__, self.rows).read_as(readings)

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        return iter([self._whole]) if 0 < self.rows <= size else self._whole.cuts(size)

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        if self.rows <= size:
            return self._whole if self.rows else None
        return self._whole.take(scattered_positions(self.rows, size), 0)
