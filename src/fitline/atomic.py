"""Writing a file so that it appears whole or not at all, and so that two writers take turns."""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fitline.errors import FitlineError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise FitlineError(f"Cannot write {path}: it is not an ordinary file. Choose another name.")
    scratch = target.with_name(f".fitline-{os.urandom(6).hex()}{Path(path).suffix}")
    try:
        try:
            scratch.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


@contextmanager
def locked(path: str | os.PathLike[str], on_waiting: Callable[[], object]) -> Iterator[None]:
    """Wait until no one else has `path` locked. The system frees the lock of a process that crashes."""
    from filelock import FileLock, Timeout

    target = Path(path).expanduser().resolve()
    marker = target.parent / f".fitline-{target.name[:50]}.lock"
    lock = FileLock(marker)
    try:
        target.parent.stat()  # filelock would create a mistyped folder.
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_waiting()
            lock.acquire()
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        yield
    finally:
        # Removed while it is held, so that a waiter sees that it is gone. On Windows, releasing removes it.
        with suppress(OSError):
            marker.unlink()
        lock.release()


def _unwritable(path: str | os.PathLike[str], error: OSError) -> FitlineError:
    return FitlineError(f"Cannot write {path}: {error.strerror or error}. Choose another place.")


def refuse_inputs(outputs: Iterable[str | os.PathLike[str] | None], inputs: Collection[Path]) -> None:
    """Raise if writing any of `outputs` would destroy one of `inputs`, under whatever name."""
    for output in filter(None, outputs):
        target = Path(output).expanduser()
        if os.path.exists(target) and any(path.exists() and target.samefile(path) for path in inputs):
            raise FitlineError(f"{output} is an input, and would be overwritten. Choose another name.")
