"""Standard input and other streams, as files that can be opened again."""

import io
import threading
from typing import Any

from fitline.data.spool import NoRoomError, Spool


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
        block = self._stream.read(min(length, 1 << 20))
        self._latest = block.encode() if isinstance(block, str) else block
        self._taken += len(self._latest)
        self._ended = not block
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
