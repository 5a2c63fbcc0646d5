"""Passes that run where the rows are: Dask's workers summarise their partitions, and merge in a tree."""

import os
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import reduce
from itertools import accumulate, pairwise, repeat
from typing import Any, TypeAlias

from fitline.data.batch import Batch, Column
from fitline.data.progress import Report, progress
from fitline.data.table import Merge, Result, Table, Wanted
from fitline.errors import FitlineError, RowError
from fitline.records import record

Reader: TypeAlias = Callable[[Any, Wanted, int, list[str]], Any]
"""Yields a partition's batches of a size, counted from its first row, and adds to a list of notes."""

_FAN_IN, _MOST_NOTES = 8, 12
_MOST_FETCHED = 32
"""The tree stops short of its root, so that its branches show progress, and a fault, as they come in."""


class RetryError(FitlineError):
    """A partition cannot be read as things stand, but the table can put that right."""


class _UnplacedError(Exception):
    pass


class _Unplaced(Batch):
    """A batch that does not know where it starts.

    Finding out costs a pass to count the partitions' rows, so that waits until some work asks.
    """

    def __init__(self, batch: Batch) -> None:
        self.size = batch.size
        self._batch = batch

    @property
    def start(self) -> int:  # type: ignore[override]
        raise _UnplacedError

    def column(self, name: str) -> Column:
        return self._batch.column(name)

    def strips(self, names: Sequence[str]) -> list[Any]:
        return self._batch.strips(names)

    def renamed(self, sources: dict[str, str]) -> Batch:
        return _Unplaced(self._batch.renamed(sources))

    def cut(self, start: int, stop: int) -> Batch:
        return _Unplaced(self._batch.cut(start, stop))


@record
class _PartitionResults:
    """Of some consecutive partitions. A fault is returned, as raising it would fill the workers' logs."""

    results: Sequence[Any] = ()
    lengths: Sequence[int] = ()
    notes: Sequence[str] = ()
    fault: Exception | None = None


class _Pass:
    """What the workers do. It is no dataclass, which Dask would search for collections of its own."""

    def __init__(
        self, read: Reader, wanted: Wanted, work: Callable[[Batch], Any], size: int, merge: Merge[Any] | None
    ) -> None:
        self.read, self.wanted, self.work, self.size, self.merge = read, wanted, work, size, merge

    def run(self, partition: Any, start: int | None) -> _PartitionResults:
        results, notes, rows = list[Any](), list[str](), 0
        try:
            with closing(self.read(partition, self.wanted, self.size, notes)) as batches:
                for batch in _placed(batches, start):
                    results = self.merged([*results, self.work(batch)])
                    rows += batch.size
        except (FitlineError, _UnplacedError) as fault:
            return _PartitionResults(fault=fault)
        return _PartitionResults(results, [rows], notes)

    def join(self, *outcomes: _PartitionResults) -> _PartitionResults:
        if faulty := next((outcome for outcome in outcomes if outcome.fault), None):
            return faulty
        lengths = [length for outcome in outcomes for length in outcome.lengths]
        notes = list(dict.fromkeys(note for outcome in outcomes for note in outcome.notes))
        try:
            return _PartitionResults(
                self.merged([one for outcome in outcomes for one in outcome.results]), lengths, notes
            )
        except FitlineError as fault:
            return _PartitionResults(fault=fault)

    def merged(self, results: list[Any]) -> list[Any]:
        return [reduce(self.merge, results)] if self.merge and results else results


def _placed(batches: Iterator[Batch], start: int | None) -> Iterator[Batch]:
    try:
        for batch in batches:
            if start is not None:
                batch.start += start
            yield _Unplaced(batch) if start is None else batch
    except RowError as error:
        raise _UnplacedError if start is None else RowError(error.template, start + error.position) from None


class PartitionedTable(Table):
    """Subclasses supply the partitions, and a reader for them. Scheduling and retries are Dask's."""

    _starts: list[int] | None = None
    _worker_notes: Sequence[str] = ()

    @abstractmethod
    def partitions(self, wanted: Wanted) -> tuple[Reader, Sequence[Any]]:
        """A reader that can be pickled, and what to pass it: values, or Dask's delayed ones."""

    def recover(self) -> None:
        """Put right what a `RetryError` complained of."""
        raise NotImplementedError

    def notes(self, names: Sequence[str]) -> list[str]:
        own = super().notes(names)
        return [*own, *[note for note in self._worker_notes if note not in own][:_MOST_NOTES]]

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        start = 0
        for columns, rows in self.spread(wanted, lambda b: ({n: b.column(n) for n in wanted}, b.size), size):
            yield Batch(start, rows, columns)
            start += rows

    def spread(
        self, wanted: Wanted, work: Callable[[Batch], Result], size: int, merge: Merge[Result] | None = None
    ) -> Iterator[Result]:
        given = 0
        while True:
            read, partitions = self.partitions(wanted)
            task, lengths, held = _Pass(read, wanted, work, size, merge), list[int](), list[Result]()
            try:
                with progress() as report, closing(self._outcomes(task, partitions, report)) as outcomes:
                    for outcome in outcomes:
                        if outcome.fault:
                            raise outcome.fault
                        self._worker_notes = list(dict.fromkeys([*self._worker_notes, *outcome.notes]))
                        lengths += outcome.lengths
                        report(sum(lengths), len(lengths) / len(partitions))
                        if merge:  # Held back, so that the pass can still start again.
                            held = task.merged([*held, *outcome.results])
                        elif len(lengths) > given:
                            given = len(lengths)
                            yield from outcome.results
            except _UnplacedError:
                self.lengths()
            except RetryError:
                if given:
                    raise
                self.recover()
            else:
                self.set_lengths(lengths)
                yield from held
                return

    def lengths(self) -> tuple[int, ...]:
        """Each partition's rows. Counting them converts no cell, so that none can be at fault yet."""
        if self._starts is None:
            list(self.spread({}, lambda batch: None, 1 << 20, lambda first, second: None))
        return tuple(stop - start for start, stop in pairwise(self._starts or ()))

    def set_lengths(self, lengths: Sequence[int]) -> None:
        starts = list(accumulate(lengths, initial=0))
        if self._starts not in (None, starts):
            raise FitlineError(
                "The data's partitions changed from one pass to the next. Persist them, and fit again."
            )
        self._starts, self.rows = starts, starts[-1]

    def _outcomes(
        self, task: _Pass, partitions: Sequence[Any], report: Report
    ) -> Generator[_PartitionResults, None, None]:
        from dask import compute, delayed
        from dask.base import get_scheduler

        client, shared = getattr(get_scheduler(), "__self__", None), delayed(task)
        starts = repeat(None) if self._starts is None else self._starts
        nodes = [delayed(_Pass.run)(shared, *pair) for pair in zip(partitions, starts, strict=False)]
        while task.merge and len(nodes) > (_MOST_FETCHED if client else 1):
            nodes = [delayed(_Pass.join)(shared, *run) for run in _runs(nodes, _FAN_IN)]
        if client:
            yield from _on_cluster(client, nodes)
        elif task.merge:
            yield _on_this_machine(nodes[0], len(partitions), report)
        else:
            for run in _runs(nodes, 4 * (os.cpu_count() or 1)):
                yield from compute(*run)


def _runs(nodes: list[Any], size: int) -> list[list[Any]]:
    return [nodes[start : start + size] for start in range(0, len(nodes), size)]


def _on_cluster(client: Any, nodes: list[Any]) -> Iterator[_PartitionResults]:
    """Results wait on the workers, and each is let go once it has been fetched."""
    from distributed import KilledWorker

    futures = client.compute(nodes)[::-1]
    try:
        while futures:
            yield futures.pop().result()
    except KilledWorker as error:
        raise FitlineError(
            "One partition ended every worker that tried it, so Dask gave up. "
            "Use smaller partitions, or give the workers more memory."
        ) from error
    finally:
        futures.clear()


def _on_this_machine(root: Any, partitions: int, report: Report) -> _PartitionResults:
    from dask.callbacks import Callback

    lengths: list[int] = []

    def count(key: Any, result: Any, *_: Any) -> None:
        if str(key).startswith("run-"):
            lengths.append(sum(result.lengths))
            report(sum(lengths), len(lengths) / partitions)

    with Callback(posttask=count):
        return root.compute()
