"""A text file, packed or not, as runs of whole lines in UTF-8."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fitline.data.files.limits import LONGEST_LINE, check_limit
from fitline.errors import FitlineError

if TYPE_CHECKING:
    from fitline.data.files.pipe import Pipe

SMALL_FILE = 1 << 20
"""Below this, Python reads a file in less time than polars takes to import."""
CHUNK = 8 << 20
_LINES_A_CHUNK = 300_000
_PACKERS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\xfd7zXZ": "lzma"}


@contextmanager
def reading_errors(source: str) -> Iterator[None]:
    """Turns whatever a parsing library raises, which for damaged files is anything, into a short message."""
    try:
        yield
    except (FitlineError, KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError):
        raise
    except UnicodeError as error:
        raise FitlineError(f"{source} is not in that encoding ({error}). Set another --encoding.") from None
    except BaseException as error:  # A panic in a Rust library is no Exception.
        reason = (
            getattr(error, "strerror", None) or str(error).partition("\n")[0][:200] or type(error).__name__
        )
        raise FitlineError(f"Cannot read {source}: {reason}. Check it, or save it again.") from error


def count_byte(chunk: bytes, byte: str) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(byte))) if ord(byte) in chunk else 0


def count_lines(chunk: bytes) -> int:
    return count_byte(chunk, "\n") + (not chunk.endswith(b"\n"))


def _as_utf8(chunk: bytes) -> bytes:
    try:
        # Most files are UTF-8 already, and are spared the import of the guesser.
        return chunk if chunk.isascii() or chunk.decode() else b""
    except UnicodeDecodeError:
        from ftfy import guess_bytes

        return guess_bytes(chunk + b"\n")[0][:-1].encode(errors="replace")


class Span(NamedTuple):
    start: int
    stop: int
    more_follow: bool


@dataclass
class TextFile:
    path: Path
    source: str
    encoding: str | None
    span: Span | None = None
    """The bytes to read, if not all."""
    pipe: "Pipe | None" = None
    """What to read in place of `path`."""
    share_read: float | None = None

    def piece_count(self, size: int) -> int:
        """Only a file whose bytes need no unpacking or recoding can be entered in the middle."""
        if self.pipe:
            return 1
        with self._open() as (stream, file):
            plain = stream is file and b"\r" not in file.read(1 << 16).replace(b"\r\n", b"")[:-1]
        return -(-self.path.stat().st_size // size) if plain else 1

    def piece(self, index: int, count: int, skipped_lines: int) -> "TextFile":
        with self._open() as (_, file):
            top = sum(len(file.readline()) for _ in range(skipped_lines))
            size = self.path.stat().st_size - top
            start, stop = (
                file.seek(top + size * share // count) + len(file.readline(LONGEST_LINE * bool(share)))
                for share in (index, index + 1)
            )
        return replace(self, span=Span(start, stop, stop < top + size))

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[Any], IO[bytes]]]:
        """The stream to read, and the file beneath it."""
        with (
            reading_errors(self.source),
            io.BufferedReader(self.pipe.open() if self.pipe else io.FileIO(self.path), 1 << 16) as file,
        ):
            if self.span:
                file.seek(self.span.start)
                yield io.BytesIO(file.read(self.span.stop - self.span.start)), file
                return
            packer = next((name for mark, name in _PACKERS.items() if file.peek().startswith(mark)), None)
            stream = io.BufferedReader(import_module(packer).open(file)) if packer else file
            start = stream.peek()
            wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            encoding = self.encoding or ("utf-16" if wide else None)
            if encoding or b"\n" not in start:
                # Latin-1 keeps every byte as it is, while old Mac line ends are turned into new ones.
                yield io.TextIOWrapper(stream, encoding or "latin-1"), file
            else:
                yield stream, file

    def chunks(self, quotes: bool = True) -> Iterator[tuple[bytes, bool]]:
        """Runs of lines that do not end inside quotes, each with whether it is the last."""
        with self._open() as (stream, file):
            size = 0 if self.pipe else self.path.stat().st_size
            self.share_read = None
            held = self._read(stream, SMALL_FILE, quotes).removeprefix(codecs.BOM_UTF8)
            # Short lines take much more memory parsed than as text.
            step = min(CHUNK, _LINES_A_CHUNK * len(held) // max(1, count_lines(held)) + 1)
            while following := self._read(stream, step, quotes):
                if len(following) < SMALL_FILE // 16:
                    # Notes below the data must arrive together with the last rows.
                    held += following
                else:
                    yield held, False
                    held, self.share_read = following, file.tell() / size if size else None
            yield held, True

    def _read(self, stream: IO[Any], size: int, quotes: bool) -> bytes:
        def encoded(text: str | bytes) -> bytes:
            if isinstance(text, bytes):
                return text
            return text.encode(
                "latin-1" if getattr(stream, "encoding", "") == "latin-1" and not self.encoding else "utf-8"
            )

        parts = [encoded(stream.read(size))]
        inside = quotes and count_byte(parts[0], '"') % 2
        for _ in range(2000):
            parts.append(encoded(stream.readline(LONGEST_LINE + 1)))
            check_limit(self.source, "bytes a line", len(parts[-1]), LONGEST_LINE, "Check its line ends.")
            inside ^= quotes and parts[-1].count(b'"') % 2
            if not inside or not parts[-1] or sum(map(len, parts[1:])) > LONGEST_LINE:
                break
        return _as_utf8(b"".join(parts))
