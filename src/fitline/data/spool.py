"""Bytes and values put aside in a temporary file, to be read back in any order."""

import os
import pickle
import shutil
import tempfile
import threading
import weakref
from typing import IO, Any, NamedTuple

from fitline.errors import FitlineError

HELD_BYTES = 32 << 20
SHARE_OF_FREE_DISK = 0.5


class Ticket(NamedTuple):
    offset: int
    length: int


class NoRoomError(FitlineError):
    def __init__(self) -> None:
        super().__init__(
            f"This needs the rows again, but {tempfile.gettempdir()} has no room to keep them. "
            "Set TMPDIR to a larger disk."
        )


def packed(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


class Spool:
    """The first bytes stay in memory. The rest go to a file with no name, gone even if the process is killed.

    Only this process can reach the file, so what is unpickled from it is what was put there.
    """

    def __init__(self) -> None:
        self.size = 0
        self._held = bytearray()
        self._file: IO[bytes] | None = None
        self._room = 0.0
        self._lock = threading.Lock()

    def put(self, data: bytes) -> Ticket:
        """Raises `NoRoomError` rather than fill the disk."""
        with self._lock:
            if self._file is None and self.size + len(data) <= HELD_BYTES:
                self._held += data
            else:
                try:
                    self._write(memoryview(data))
                except OSError:
                    raise NoRoomError from None
            self.size += len(data)
            return Ticket(self.size - len(data), len(data))

    def _write(self, data: memoryview) -> None:
        if self._file is None:
            self._room = SHARE_OF_FREE_DISK * shutil.disk_usage(tempfile.gettempdir()).free
            self._file = tempfile.TemporaryFile(buffering=0, prefix="fitline-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        if self._file.seek(self.size - len(self._held), os.SEEK_SET) + len(data) > self._room:
            raise NoRoomError
        while data:
            data = data[self._file.write(data) :]

    def read(self, offset: int, length: int) -> bytes:
        """Up to `length` bytes; fewer only at the end, or where memory gives way to the file."""
        with self._lock:
            if offset < len(self._held) or self._file is None:
                return bytes(memoryview(self._held)[offset : offset + length])
            self._file.seek(offset - len(self._held))
            return self._file.read(min(length, self.size - offset))

    def get(self, ticket: Ticket) -> Any:
        """The value that was `packed` and put here."""
        return pickle.loads(self.read(*ticket))
