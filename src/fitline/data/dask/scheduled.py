"""Files read by a Dask cluster's workers, which must see them under the same paths."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fitline.data.batch import Batch
from fitline.data.dask.partitioned import PartitionedTable, Reader, RetryError
from fitline.data.files.parts import PartsTable
from fitline.data.reading import UnsettledError
from fitline.data.ruled import RuledTable
from fitline.data.table import Table, Wanted
from fitline.data.wrapped import WrappedTable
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


def _file(whole: Table, index: int) -> Table:
    return whole.part(index, {})[0] if isinstance(whole, PartsTable) else whole


def _read_piece(whole: Table, place: Any, wanted: Wanted, size: int, notes: list[str]) -> Iterator[Batch]:
    file, index, count = place
    parts = whole if isinstance(whole, PartsTable) else None
    table, sources = parts.part(file, wanted) if parts else (whole, {})
    for path in () if table.in_memory else table.paths:
        if not path.exists():
            raise FitlineError(f"A worker cannot see {path}. Put the data on a disk that they all share.")
    piece = table.piece(index, count)
    try:
        yield from parts.batches_of(piece, sources, wanted, size) if parts else piece.batches(wanted, size)
    except FitlineError as error:
        # Only from the top of a file can a cell that holds line ends, or a line's number, be told.
        is_final = count == 1 or isinstance(error, RowError | UnsettledError)
        raise error if is_final else RetryError(error) from None
    notes += [f"{Path(table.source).name}: {note}" if parts else note for note in piece.notes([])]
    notes += whole.notes(list(wanted))


class ScheduledFiles(PartitionedTable, WrappedTable):
    """`local` is the same data as this process would read it, which says what the columns hold."""

    inner: RuledTable

    def __init__(self, local: Table) -> None:
        if not local.paths:
            raise FitlineError(
                f"A cluster's workers cannot read {local.source}. Name files that they can see."
            )
        super().__init__(local)
        several = isinstance(local, PartsTable)
        large = [path.stat().st_size > PIECE_BYTES for path in local.paths] if several else [True]
        self._cut(
            [_file(local, file).piece_count(PIECE_BYTES) if cut else 1 for file, cut in enumerate(large)]
        )

    def _cut(self, counts: Sequence[int]) -> None:
        self._pieces = [(file, index, count) for file, count in enumerate(counts) for index in range(count)]
        self._starts = None

    def recover(self) -> None:
        self._cut([1] * (self._pieces[-1][0] + 1))

    def partitions(self, wanted: Wanted) -> tuple[Reader, Sequence[Any]]:
        self.inner.prepare(wanted)
        return partial(_read_piece, self.inner), self._pieces

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        return self.inner.scattered_rows(wanted, size)

    def describe_row(self, position: int) -> str:
        if self._starts is None:
            return self.inner.describe_row(position)
        place = bisect_right(self._starts, position) - 1
        file, index, _ = self._pieces[place]
        return _file(self.inner, file).describe_row(position - self._starts[place - index])
