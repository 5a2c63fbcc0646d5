"""Values put aside in a temporary file, to be read back in any order."""

import os
import pickle
import tempfile
import threading
import weakref
from typing import IO, Any, NamedTuple

_HELD_BYTES = 32 << 20


class Ticket(NamedTuple):
    offset: int
    length: int


def packed(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


class Spool:
    """Small amounts stay in memory. The file has no name, so it is gone even if the process is killed.

    Only this process can reach the file, so what is unpickled from it is what was put there.
    """

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(_HELD_BYTES, buffering=0, prefix="fitline-")  # noqa: SIM115
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    def put(self, data: bytes) -> Ticket:
        """Keep what `packed` made. Raises OSError if the disk is full."""
        with self._lock:
            ticket = Ticket(self._file.seek(0, os.SEEK_END), len(data))
            rest = memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        return ticket

    def get(self, ticket: Ticket) -> Any:
        with self._lock:
            self._file.seek(ticket.offset)
            data = self._file.read(ticket.length)
        return pickle.loads(data)
