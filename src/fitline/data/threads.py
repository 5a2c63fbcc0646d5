"""Running a function over batches on as many threads as the user allows."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLoan:
    """Borrows BLAS's threads for our own. The limit is process-wide, so overlapping passes share one loan."""

    def __init__(self) -> None:
        self._taken = threading.Lock()
        self._threads = 1

    @contextmanager
    def threads(self) -> Iterator[int]:
        """The first borrower returns the loan too, since threadpoolctl heeds no other thread meanwhile."""
        if not (taken := self._taken).acquire(blocking=False):
            yield self._threads
            return
        try:
            allowed = [library.num_threads for library in _blas().lib_controllers]
            allowed += [int(text) for name in _LIMITS if (text := os.environ.get(name, "")).isdecimal()]
            self._threads = max(1, min([os.cpu_count() or 1, *allowed]))
            with _blas().limit(limits=1):
                yield self._threads
        finally:
            taken.release()


_loan = _BlasLoan()
if hasattr(os, "register_at_fork"):
    # A child must not inherit a lock that another thread of its parent held.
    os.register_at_fork(after_in_child=lambda: _BlasLoan.__init__(_loan))


def one_blas_thread() -> AbstractContextManager[int]:
    """For small algebra just before a pass: BLAS's threads, once woken, spin and slow the pass's own."""
    return _loan.threads()


def map_in_order(work: Callable[[Item], Result], items: Iterable[Item], most: int = 64) -> Iterator[Result]:
    """`work` of each item, in order, on at most `most` threads and with only a few items in flight."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    items = chain(iter(first), items)
    del first
    pending: deque[tuple[Future[Result], Item]] = deque()

    def next_result() -> Result:
        """Rather than wait, this thread does the work that no other has begun."""
        for place in range(len(pending)):
            future, item = pending[place]
            if not pending[0][0].done() and future.cancel():
                pending[place] = (future := Future()), item
                try:
                    future.set_result(work(item))
                except Exception as error:  # It is raised in its turn.
                    future.set_exception(error)
        return pending.popleft()[0].result()

    with _loan.threads() as allowed:
        count = min(allowed, most)
        if count == 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(count - 1, thread_name_prefix="fitline")
        try:
            for item in items:
                pending.append((pool.submit(work, item), item))
                if len(pending) > 2 * count:
                    yield next_result()
            while pending:
                yield next_result()
        finally:
            pool.shutdown(cancel_futures=True)
