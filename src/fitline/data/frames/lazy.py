"""polars' LazyFrames, which is also how large Parquet and Arrow files are read."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from fitline.data.batch import Array, Batch
from fitline.data.files.text import reading_errors
from fitline.data.frames.declared import as_declared
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.data.ruled import SAMPLE_CELLS
from fitline.data.stored import PolarsColumn, Stored
from fitline.data.streamed import Load, Piece, StreamedTable
from fitline.data.table import Table, Wanted
from fitline.forks import check_polars

_FRAME_CELLS = 1 << 20
_CELLS_MAPPED = 1 << 23


class LazyTable(StreamedTable):
    """`factors` gives the levels of columns that a file declares to be categorical."""

    def __init__(
        self,
        frame: Any,
        options: ReadOptions,
        origin: Provenance,
        mapped: bool = False,
        factors: Mapping[str, Sequence[Any]] = {},
    ) -> None:
        self.frame, self._mapped, self._factors = frame, mapped, factors
        with reading_errors(origin.source or "the LazyFrame"):
            self._empty = frame.collect_schema().to_frame()
        super().__init__(self._empty.columns, options, origin)
        self._stored: dict[str, Stored] = {}
        self._places = {name: place for place, name in enumerate(self.names)}

    def stored(self, name: str) -> Stored:
        if name not in self._stored:
            self._stored[name] = PolarsColumn(self._declared(self._empty.get_column(name)))
        return self._stored[name]

    def _declared(self, column: Any) -> Any:
        return as_declared(column, self._factors.get(column.name))

    def first_cells(self, name: str) -> list[object]:
        return self._first_rows([name], SAMPLE_CELLS).to_series().to_list()

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        head = self._first_rows(list(wanted) or self.names[:1], size)
        return self.converted(wanted, lambda n: PolarsColumn(head[n]), len(head)) if len(head) else None

    def row_labels(self, positions: Array) -> Array:
        return self.origin.row_numbers(positions)

    def loads(self, wanted: Wanted) -> Iterator[Load]:
        rows = max(1024, _FRAME_CELLS // max(4, len(wanted)))
        with reading_errors(self.source or "the LazyFrame"):
            for frame in self._frames(self._select(list(wanted)), rows):
                yield partial(self._piece, frame)

    def _piece(self, frame: Any) -> Piece:
        return Piece(type(frame)(list(map(self._declared, frame))), frame.height)

    def _frames(self, selected: Any, rows: int) -> Iterator[Any]:
        if not self._mapped:
            yield from selected.collect_batches(chunk_size=rows)
            return
        # A file mapped into memory stays there until its query ends, so each query takes only a slice.
        step = max(rows, _CELLS_MAPPED // len(self.names))
        for start in itertools.count(0, step):
            frame = selected.slice(start, step).collect()
            if not frame.height:
                return
            yield from frame.iter_slices(rows)

    def piece_count(self, size: int) -> int:
        return -(-sum(path.stat().st_size for path in self.paths) // size) if self.rows else 1

    def piece(self, index: int, count: int) -> Table:
        if count == 1 or not self.rows:
            return self
        start, stop = index * self.rows // count, (index + 1) * self.rows // count
        piece = self.afresh()
        piece.frame = self.frame.slice(start, stop - start)
        return piece

    def _first_rows(self, names: Sequence[str], count: int) -> Any:
        with reading_errors(self.source or "the LazyFrame"):
            return self._piece(self._select(names).head(count).collect()).frame

    def _select(self, names: Sequence[str]) -> Any:
        import polars as pl

        check_polars()
        # By place, since polars takes a name such as * or ^a$ for a pattern.
        return self.frame.select(pl.nth([self._places[name] for name in names]))
