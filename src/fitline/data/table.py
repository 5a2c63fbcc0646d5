"""What every source of rows offers, and the one piece of code that runs a pass over it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import reduce
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.data.names import fold, match_name
from fitline.data.progress import on_terminal, progress
from fitline.data.reading import ColumnReading, Readings, UnsettledError
from fitline.data.threads import map_in_order
from fitline.errors import FitlineError, RowError
from fitline.records import cached_property

if TYPE_CHECKING:
    from pathlib import Path

Result = TypeVar("Result")
Merge: TypeAlias = Callable[[Result, Result], Result]
Wanted: TypeAlias = Mapping[str, Kind]
"""The columns to read, each with the kind to read it as. Any column can be read as text."""

BATCH_CELLS = 1 << 20
_BYTES_A_CELL = 5
_SAMPLE_ROWS = 2048
_MOST_DOUBTS = 4


def equal_batch_rows(rows: int, most: int) -> int:
    """The size, up to `most`, that cuts `rows` into an even number of equal batches for threads to share."""
    pairs = -(-rows // (2 * most))
    return -(-rows // (2 * pairs))


def scattered_positions(rows: int, size: int) -> Array:
    """About `size` ascending positions, in short runs at uneven steps so as not to follow a cycle."""
    run = 8
    count = max(1, size // run)
    step = rows // count
    if step <= run:
        return np.arange(rows)
    starts = np.arange(count)
    starts = starts * step + (starts * 0.6180339887 % 1 * (step - run)).astype(np.intp)
    return (starts[:, None] + np.arange(run)).ravel()


class NoRowsError(FitlineError):
    """A pass that had nothing to merge."""


class Table(ABC):
    """Named columns that can be read in batches. Subclasses say how; `map` and `reduce` run the passes."""

    names: Sequence[str]
    rows: int | None = None
    """The number of rows, where it is known without a pass."""
    in_memory: bool = False
    """Whether another pass is cheap."""
    rereadable: bool = True
    """Whether another pass is possible."""
    paths: Sequence["Path"] = ()
    """The files behind the table, which no output may overwrite."""
    source: str = ""
    """What a user would type to name this data, where it has a name."""
    captions: Mapping[str, str] = {}
    """Axis labels by column name."""
    row_name_columns: Sequence[str] = ()
    """Columns that only name the rows, and so are never predictors by default."""
    index_names: Sequence[str] = ()
    """A pandas index's levels, which can be read by name though they are not among `names`."""
    pandas_index: Any = None
    _last_sample: tuple[Any, Batch | None] = (None, None)

    @abstractmethod
    def kind(self, name: str) -> Kind:
        """What a column mostly holds. A stray cell raises only once it is read as that kind.

        Ask only if the answer matters: a pass stops if it shows that a column said to be text is not.
        """

    @abstractmethod
    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        """The rows in order, in non-empty batches of at most `size`. Names are exact here."""

    def scattered_rows(self, wanted: Wanted, size: int) -> Batch | None:
        """About `size` rows, from all over the table where that is cheap. Names are exact here."""
        return next(self.batches(wanted, size), None)

    def left_aside(self) -> list[str]:
        """The columns that are never predictors by default: row names, and a file's empty columns."""
        return list(self.row_name_columns)

    def notes(self, names: Sequence[str]) -> list[str]:
        """What was skipped or assumed in reading the table and these columns of it."""
        return []

    def declared_levels(self, name: str) -> Sequence[str] | None:
        """The order that a categorical column declares for its levels."""
        return None

    def time_zone(self, name: str) -> str | None:
        """The zone that a date column's type declares. Its values are read in UTC all the same."""
        return None

    def readings(self, wanted: Wanted) -> dict[str, ColumnReading]:
        """How these columns were read, for those with anything to remember. Ask after a pass."""
        return {}

    def units(self, names: Iterable[str]) -> dict[str, str]:
        """What is written beside the numbers, in those of these columns that have anything."""
        return {}

    def read_as(self, readings: Readings) -> "Table":
        """The same rows, with these columns read as a model's were, where no option says otherwise."""
        return self

    def settle(self, doubt: UnsettledError) -> bool:
        """Decide from the whole column how to read it. False if that may change rows already read."""
        raise doubt

    def row_labels(self, positions: Array) -> Array:
        """Rows as the user knows them: index labels, line numbers or spreadsheet rows."""
        return positions

    def describe_row(self, position: int) -> str:
        return f"row {position} (counting from 0)"

    def check_unchanged(self) -> None:
        """Raise if the source is known to have changed since it was opened."""
        return

    def expected_rows(self) -> int | None:
        """The rows, or a generous guess from the size of the files, or None."""
        if self.rows is not None or not self.paths:
            return self.rows
        self.check_unchanged()
        return sum(path.stat().st_size for path in self.paths) // (_BYTES_A_CELL * len(self.names))

    def share_read(self, rows: int) -> float | None:
        """How far a pass has come once it has read this many rows, from 0 to 1, where that can be told."""
        return rows / self.rows if self.rows else None

    def piece_count(self, size: int) -> int:
        """How many pieces of about `size` bytes the table can be read in, each by a process of its own."""
        return 1

    def piece(self, index: int, count: int) -> "Table":
        """One of `piece_count` runs of rows, as a table. Reading it raises if it was cut inside a row."""
        return self

    @cached_property
    def _known_names(self) -> frozenset[str]:
        return frozenset((*self.names, *self.index_names))

    def resolve(self, name: str) -> str:
        """The one column that `name` can mean."""
        return name if name in self._known_names else match_name(name, [*self.names, *self.index_names])

    def has(self, name: str) -> bool:
        """Whether `name` is a column's, in some spelling."""
        return name in self._known_names or fold(name) in map(fold, self._known_names)

    def sample(self, wanted: Wanted, size: int) -> Batch | None:
        """A few rows to plan a pass with, or None if there are none."""
        exact, adapt = self._resolved(wanted)
        doubts: list[UnsettledError] = []
        while True:
            with self._attempt(doubts):
                batch = (self.scattered_rows if self.in_memory else self._first_sample)(exact, size)
                return batch and adapt(batch)

    def _first_sample(self, wanted: Wanted, size: int) -> Batch | None:
        """Planning asks more than once, and a look at a file or a cluster is dear."""
        key = (*wanted.items(), max(size, _SAMPLE_ROWS))
        if self._last_sample[0] != key:
            self._last_sample = key, self.scattered_rows(wanted, max(size, _SAMPLE_ROWS))
        batch = self._last_sample[1]
        return batch and batch.cut(0, size)

    def map(
        self, wanted: Wanted, work: Callable[[Batch], Result], size: int | None = None
    ) -> Iterator[Result]:
        """`work` of each batch, in row order. `work` runs on any thread or process, so it must be pure."""
        doubts: list[UnsettledError] = []
        given = [0]
        while True:
            with self._attempt(doubts, given):
                results: Any = self.spread(*self._prepare_pass(wanted, work, size))
                with closing(results):
                    for result in islice(results, given[0], None):
                        given[0] += 1
                        yield result
                return

    def reduce(
        self, wanted: Wanted, work: Callable[[Batch], Result], merge: Merge[Result], size: int | None = None
    ) -> Result:
        """One pass: `work` of each batch, merged in row order. `merge` must be associative."""
        doubts: list[UnsettledError] = []
        while True:
            with self._attempt(doubts):
                results: Any = self.spread(*self._prepare_pass(wanted, work, size), merge)
                with closing(results):
                    for first in results:
                        return reduce(merge, results, first)
                raise NoRowsError("The data has no rows. Check the file, or the filter that made the table.")

    def spread(
        self, wanted: Wanted, work: Callable[[Batch], Result], size: int, merge: Merge[Result] | None = None
    ) -> Iterator[Result]:
        """Where the work runs: on this machine's threads, unless a subclass has a cluster.

        Given `merge`, a subclass may merge neighbouring results before they travel.
        """
        batches = self.batches(wanted, size)
        if (self.in_memory and (self.rows or 0) <= size) or not on_terminal():
            return map_in_order(work, batches)
        return self._watched(map_in_order(lambda batch: (batch.start + batch.size, work(batch)), batches))

    def _watched(self, results: Any) -> Iterator[Any]:
        with progress() as report, closing(results):
            for rows, result in results:
                report(rows, self.share_read(rows))
                yield result

    def _prepare_pass(
        self, wanted: Wanted, work: Callable[[Batch], Result], size: int | None
    ) -> tuple[Wanted, Callable[[Batch], Result], int]:
        exact, adapt = self._resolved(wanted)
        self.check_unchanged()
        size = size or max(1024, BATCH_CELLS // max(4, len(wanted)))
        return exact, work if exact is wanted else lambda batch: work(adapt(batch)), size

    def _resolved(self, wanted: Wanted) -> tuple[Wanted, Callable[[Batch], Batch]]:
        if self._known_names.issuperset(wanted):
            return wanted, lambda batch: batch
        sources = {name: self.resolve(name) for name in wanted}
        # One column under two spellings is read as numbers or dates, from which its text can still be had.
        exact = {sources[name]: Kind.TEXT for name in wanted}
        exact |= {sources[name]: kind for name, kind in wanted.items() if kind is not Kind.TEXT}
        return exact, lambda batch: batch.renamed(sources)

    @contextmanager
    def _attempt(self, doubts: list[UnsettledError], given: Sequence[int] = (0,)) -> Iterator[None]:
        """One try at a pass, of whose results `given[0]` are out. It ends quietly if another is due."""
        try:
            yield
        except UnsettledError as doubt:
            doubts.append(doubt)
            if sum(other.column == doubt.column for other in doubts) > _MOST_DOUBTS:
                raise
            self._last_sample = None, None
            if not (doubt.table or self).settle(doubt) and given[0]:
                raise FitlineError(str(doubt)) from None
        except RowError as error:
            raise FitlineError(error.template.replace("{row}", self.describe_row(error.position))) from None


def result_frame(columns: Mapping[str, Any], pandas: bool, index: Any = None) -> Any:
    """A table for the user: pandas if their data was, else polars."""
    from fitline.console import allow_any_character

    allow_any_character()
    if pandas:
        import pandas as pd

        return pd.DataFrame(dict(columns), index=index, copy=False)
    import polars as pl

    return pl.DataFrame(
        {
            name: values.tolist() if isinstance(values, np.ndarray) and values.dtype == object else values
            for name, values in columns.items()
        }
    )
