"""Files read by a Dask cluster's workers, which must see them under the same paths."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.dask.partitioned import PartitionedTable, Reader, RetryError
from fitline.data.files.parts import PartsTable, name_in_part
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, RowError, install_hint

PIECE_BYTES = 64 << 20
_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Within the block, Dask's work goes to this scheduler."""
    try:
        from distributed import Client
    except ImportError:
        raise FitlineError(f"A scheduler needs Dask. {install_hint('dask')}") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise FitlineError(
            f"Cannot reach a Dask scheduler at {address} ({reason}). Give its address as tcp://HOST:PORT."
        ) from None
    with client:
        for worker, theirs in client.run(version, "fitline", on_error="return").items():
            if theirs != version("fitline"):
                raise FitlineError(
                    f"The worker at {worker} lacks fitline {version('fitline')}. Install it there."
                )
        yield


@dataclass(frozen=True)
class _Piece:
    file: int
    index: int
    count: int


@dataclass(frozen=True)
class _FileReader:
    open_file: Callable[[int], Table]
    several: bool

    def __call__(self, partition: Any, wanted: Wanted, size: int, notes: list[str]) -> Iterator[Batch]:
        piece = _Piece(*partition)
        whole = self.open_file(piece.file)
        for path in () if whole.in_memory else whole.paths:
            if not path.exists():
                raise FitlineError(f"A worker cannot see {path}. Put the data on a disk that they all share.")
        sources = {name: name_in_part(whole, name) for name in wanted}
        if piece.file and (units := whole.units(wanted)):
            self.open_file(0).require_units(units, whole.source)
        table = whole.piece(piece.index, piece.count) if piece.count > 1 else whole
        try:
            for batch in table.batches({sources[name]: kind for name, kind in wanted.items()}, size):
                yield batch.renamed(sources)
        except FitlineError as error:
            # Only from the top of a file can a cell that holds line ends, or a line's number, be told.
            raise error if piece.count == 1 or isinstance(error, RowError) else RetryError(error) from None
        prefix = f"{Path(whole.source).name}: " if self.several else ""
        notes += [prefix + note for note in table.notes(list(sources.values()))]


def _open_part(open_part: Callable[[Path], Table], paths: Sequence[Path], index: int) -> Table:
    return open_part(paths[index])


class ScheduledFiles(PartitionedTable):
    """`local` is the same data as this process would read it, which says what the columns hold."""

    def __init__(self, local: Table) -> None:
        if not local.paths:
            raise FitlineError(
                f"A cluster's workers cannot read {local.source}. Name files that they can see."
            )
        self._local = local
        for shared in ("names", "paths", "source", "captions", "row_name_columns"):
            setattr(self, shared, getattr(local, shared))
        if isinstance(local, PartsTable):
            paths = [path.absolute() for path in local.paths]
            self._reader = _FileReader(partial(_open_part, local.open_part, paths), True)
            large = [path.stat().st_size > PIECE_BYTES for path in paths]
        else:
            self._reader, large = _FileReader(lambda _: local, False), [True]
        self._cut(
            [
                self._open(file).piece_count(PIECE_BYTES) if is_large else 1
                for file, is_large in enumerate(large)
            ]
        )

    def _open(self, file: int) -> Table:
        return self._reader.open_file(file)

    def _cut(self, counts: Sequence[int]) -> None:
        self._pieces = [(file, index, count) for file, count in enumerate(counts) for index in range(count)]
        self._starts = None

    def recover(self) -> None:
        self._cut([1] * (self._pieces[-1][0] + 1))

    def partitions(self, wanted: Wanted) -> tuple[Reader, Sequence[Any]]:
        for name in wanted:
            self._local.kind(name)
        return self._reader, self._pieces

    def kind(self, name: str) -> Kind:
        return self._local.kind(name)

    def unit(self, name: str) -> str:
        return self._local.unit(name)

    def declared_levels(self, name: str) -> Sequence[str] | None:
        return self._local.declared_levels(name)

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        return self._local.scattered_rows(wanted, size)

    def check_unchanged(self) -> None:
        self._local.check_unchanged()

    def notes(self, names: Sequence[str]) -> list[str]:
        own = self._local.notes(names)
        return [*own, *[note for note in self._worker_notes if note not in own][:12]]

    def row_labels(self, positions: Array) -> Array:
        return self._local.row_labels(np.asarray(positions))

    def describe_row(self, position: int) -> str:
        if self._starts is None:
            return self._local.describe_row(position)
        place = bisect_right(self._starts, position) - 1
        file, index, _ = self._pieces[place]
        return self._open(file).describe_row(position - self._starts[place - index])
