"""Passes that run where the rows are: Dask's workers summarise their partitions, and merge in a tree."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise, repeat
from typing import Any, Protocol

from fitline.data.batch import Batch, Column
from fitline.data.progress import Report, progress
from fitline.data.table import Result, Table, Wanted
from fitline.errors import FitlineError, RowError

_FAN_IN = 8
_POLL_SECONDS = 0.2


class Reader(Protocol):
    """Reads one partition on a worker."""

    def __call__(self, partition: Any, wanted: Wanted, size: int, notes: list[str]) -> Iterator[Batch]:
        """The batches, counted from the partition's first row. How they were read is added to `notes`."""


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


@dataclass(frozen=True)
class _Outcome:
    """Of some consecutive partitions. A fault is returned, as raising it would fill the workers' logs."""

    results: list[Any]
    lengths: list[int]
    notes: list[str]
    fault: Exception | None = None


@dataclass(frozen=True)
class _Pass:
    read: Reader
    wanted: Wanted
    work: Callable[[Batch], Any]
    size: int
    merge: Callable[[Any, Any], Any] | None


def _read_partition(task: _Pass, partition: Any, start: int | None) -> _Outcome:
    results: list[Any] = []
    notes: list[str] = []
    rows = 0
    try:
        batches: Any = task.read(partition, task.wanted, task.size, notes)
        with closing(batches):
            for batch in _placed(batches, start):
                results = _merged(task, [*results, task.work(batch)])
                rows += batch.size
    except (FitlineError, _UnplacedError) as fault:
        return _Outcome([], [], [], fault)
    return _Outcome(results, [rows], notes)


def _placed(batches: Iterator[Batch], start: int | None) -> Iterator[Batch]:
    try:
        for batch in batches:
            if start is not None:
                batch = batch.cut(0, batch.size)
                batch.start += start
            yield _Unplaced(batch) if start is None else batch
    except RowError as error:
        if start is None:
            raise _UnplacedError from None
        raise RowError(error.template, start + error.position) from None


def _merged(task: _Pass, results: list[Any]) -> list[Any]:
    return [reduce(task.merge, results)] if task.merge and results else results


def _merge_summaries(task: _Pass, *outcomes: _Outcome) -> _Outcome:
    for outcome in outcomes:
        if outcome.fault:
            return outcome
    try:
        results = _merged(task, [result for outcome in outcomes for result in outcome.results])
    except FitlineError as fault:
        return _Outcome([], [], [], fault)
    notes = dict.fromkeys(note for outcome in outcomes for note in outcome.notes)
    return _Outcome(results, [length for outcome in outcomes for length in outcome.lengths], list(notes))


def _receipt(outcome: _Outcome) -> _Outcome:
    return replace(outcome, results=[], notes=[])


def _client() -> Any:
    """The distributed client that Dask would use, if it would use one."""
    from dask.base import get_scheduler

    return getattr(get_scheduler(), "__self__", None)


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

    def batches(self, wanted: Wanted, size: int) -> Iterator[Batch]:
        start = 0
        for columns, rows in self.spread(wanted, lambda b: ({n: b.column(n) for n in wanted}, b.size), size):
            yield Batch(start, rows, columns)
            start += rows

    def spread(
        self,
        wanted: Wanted,
        work: Callable[[Batch], Result],
        size: int,
        merge: Callable[[Result, Result], Result] | None = None,
    ) -> Iterator[Result]:
        given = 0
        while True:
            read, partitions = self.partitions(wanted)
            task = _Pass(read, wanted, work, size, merge)
            lengths: list[int] = []
            outcomes: Any = self._outcomes(task, partitions)
            try:
                with closing(outcomes):
                    for outcome in outcomes:
                        if outcome.fault:
                            raise outcome.fault
                        self._worker_notes = list(dict.fromkeys([*self._worker_notes, *outcome.notes]))
                        lengths += outcome.lengths
                        if len(lengths) > given:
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

    def _outcomes(self, task: _Pass, partitions: Sequence[Any]) -> Iterator[_Outcome]:
        from dask import delayed

        shared = delayed(_Opaque(task), traverse=False).task
        starts = repeat(None) if self._starts is None else self._starts
        nodes = [delayed(_read_partition)(shared, *pair) for pair in zip(partitions, starts, strict=False)]
        client = _client()
        with progress() as report, _naming_losses() if client else nullcontext():
            if task.merge is None:
                rows = 0
                for done, outcome in enumerate(_in_order(client, nodes), 1):
                    rows += sum(outcome.lengths)
                    report(rows, done / len(nodes))
                    yield outcome
                return
            receipts = [delayed(_receipt)(node) for node in nodes]
            while len(nodes) > 1:
                runs = (nodes[start : start + _FAN_IN] for start in range(0, len(nodes), _FAN_IN))
                nodes = [delayed(_merge_summaries)(shared, *run) for run in runs]
            outcome = (
                _on_cluster(client, nodes[0], receipts, report)
                if client
                else _on_this_machine(nodes[0], len(receipts), report)
            )
        yield outcome


class _Opaque:
    """Keeps Dask from taking a dataclass apart in search of its own collections."""

    def __init__(self, task: _Pass) -> None:
        self.task = task


@contextmanager
def _naming_losses() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise FitlineError(
            "One partition ended every worker that tried it, so Dask gave up. "
            "Use smaller partitions, or give the workers more memory."
        ) from error


def _in_order(client: Any, nodes: list[Any]) -> Iterator[_Outcome]:
    if client is None:
        from dask import compute

        step = 4 * (os.cpu_count() or 1)
        for start in range(0, len(nodes), step):
            yield from compute(*nodes[start : start + step])
        return
    # Results wait on the workers, and each is let go once it has been fetched.
    futures = client.compute(nodes)[::-1]
    try:
        while futures:
            yield futures.pop().result()
    finally:
        futures.clear()


def _on_cluster(client: Any, root: Any, receipts: list[Any], report: Report) -> _Outcome:
    """Receipts tell of progress, and end the pass at the first fault, not after the last partition."""
    from distributed import wait

    futures = client.compute([root, *receipts])
    rows = seen = 0
    try:
        while True:
            try:
                wait(futures[0], _POLL_SECONDS)
                return futures[0].result()
            except TimeoutError:
                ready = next(
                    (i for i in range(seen + 1, len(futures)) if not futures[i].done()), len(futures)
                )
            for receipt in client.gather(futures[seen + 1 : ready]):
                if receipt.fault:
                    return receipt
                rows, seen = rows + receipt.lengths[0], seen + 1
            report(rows, seen / len(receipts))
    finally:
        futures.clear()


def _on_this_machine(root: Any, partitions: int, report: Report) -> _Outcome:
    from dask.callbacks import Callback

    lengths: list[int] = []

    def count(key: Any, result: Any, *_: Any) -> None:
        if str(key).startswith(_read_partition.__name__):
            lengths.append(sum(result.lengths))
            report(sum(lengths), len(lengths) / partitions)

    with Callback(posttask=count):
        return root.compute()
