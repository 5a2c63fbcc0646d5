"""Standard input and other streams, as files that can be opened again."""

import io
import os
import tempfile
import threading
import weakref
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fitline.data.spool import NoRoomError, Spool

_OPEN_FILES = "/proc/{}/fd"


def _next_block(stream: Any, length: int = 1 << 20) -> bytes:
    block = stream.read(min(length, 1 << 20))
    return block.encode() if isinstance(block, str) else block


class TemporaryCopy:
    """All of a stream, at a `path` that lasts as long as this object. A pickled one does not own it."""

    def __init__(self, stream: Any) -> None:
        keeper, open_files = ExitStack(), Path(_OPEN_FILES.format(os.getpid()))
        weakref.finalize(self, keeper.close)
        if open_files.is_dir():
            # On Linux the file has no name, so that it is gone even if the process is killed.
            self.path = open_files / str(keeper.enter_context(tempfile.TemporaryFile()).fileno())  # noqa: SIM115
        else:
            self.path = Path(keeper.enter_context(tempfile.TemporaryDirectory(prefix="fitline-")), "data")
        with self.path.open("wb") as file:
            file.writelines(iter(lambda: _next_block(stream), b""))


class Pipe:
    """Bytes are taken only as they are asked for, and spooled while there is room.

    So the first pass keeps pace with whatever writes to the pipe, and needs no disk at all.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._spool = Spool()
        self._latest = b""
        self._taken = 0
        self._keeping = True
        self._ended = False
        self.lock = threading.Lock()

    def open(self, last: bool = False) -> io.RawIOBase:
        """A reader from the first byte. After the `last`, none will follow, so nothing more is spooled."""
        self._keeping &= not last
        return _Reader(self)

    def read(self, offset: int, length: int) -> bytes:
        """Up to `length` bytes, and none only at the end."""
        if offset < self._spool.size:
            return self._spool.read(offset, length)
        if offset == self._taken and not self._ended:
            self._take(length)
        start = offset - (self._taken - len(self._latest))
        if start < 0:
            raise NoRoomError
        return self._latest[start : start + length]

    def _take(self, length: int) -> None:
        self._latest = _next_block(self._stream, length)
        self._taken += len(self._latest)
        self._ended = not self._latest
        if self._keeping:
            try:
                self._spool.put(self._latest)
            except NoRoomError:
                self._keeping = False


class _Reader(io.RawIOBase):
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self._offset = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        with self._pipe.lock:
            data = self._pipe.read(self._offset, len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)
