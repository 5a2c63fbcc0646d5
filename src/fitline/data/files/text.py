"""A text file, packed or not, as runs of whole lines in UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np

from fitline.data.files.limits import LONGEST_LINE, check_limit
from fitline.data.files.pipe import Pipe
from fitline.errors import FitlineError

SMALL_FILE = 1 << 20
"""Below this, Python reads a file in less time than polars takes to import."""
CHUNK = 8 << 20
_LINES_A_CHUNK = 300_000
_MOST_HELD = 64 << 20
_EMPTY = b" \t\r\n,;"
"""What the empty rows of a spreadsheet are saved as."""
_FILLED = re.compile(b"[^%b]" % _EMPTY)
_PACKERS = {b"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", b"\xfd7zXZ": "lzma"}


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
        said = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        reason = said or type(error).__name__
        raise FitlineError(f"Cannot read {source}: {reason}. Check it, or save it again.") from error


def count_byte(chunk: bytes, byte: str) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(byte))) if ord(byte) in chunk else 0


def count_lines(chunk: bytes) -> int:
    return count_byte(chunk, "\n") + (not chunk.endswith(b"\n"))


def _encoding_of(block: bytes) -> str:
    from ftfy import guess_bytes

    # The block may end within a character. The line feeds keep it from passing for an old Mac's text.
    block = block.rstrip(bytes(range(128, 256))) if len(block) > SMALL_FILE else block
    return guess_bytes(block + b"\n" * (2 + len(block) % 2))[1].removesuffix("-variants")


def _with_line_feeds(block: bytes) -> bytes:
    """Carriage returns that end a line by themselves become line feeds. The last byte is left as it is."""
    if b"\r" not in block:
        return block
    codes = np.frombuffer(block, np.uint8)
    returns = np.flatnonzero(codes[:-1] == ord("\r"))
    if not len(lone := returns[codes[returns + 1] != ord("\n")]):
        return block
    codes = codes.copy()
    codes[lone] = ord("\n")
    return codes.tobytes()


@dataclass
class TextFile:
    path: Path
    source: str
    encoding: str | None
    span: tuple[int, int] | None = None
    """The bytes to read, if not all."""
    pipe: Pipe | None = None
    """What to read in place of `path`."""
    share_read: float | None = None

    def piece_count(self, size: int) -> int:
        """Only a file whose lines end in a plain line feed can be entered in the middle."""
        if self.pipe or self.encoding:
            return 1
        with self._open() as (stream, file):
            plain = stream is file and not re.search(rb"\0|\r[^\n]", file.read(1 << 16))
        return -(-self.path.stat().st_size // size) if plain else 1

    def piece(self, index: int, count: int, skipped_lines: int) -> "TextFile":
        with self._open() as (_, file):
            top = sum(len(file.readline()) for _ in range(skipped_lines))
            size = self.path.stat().st_size - top
            start, stop = (
                file.seek(top + size * share // count) + len(file.readline(LONGEST_LINE * bool(share)))
                for share in (index, index + 1)
            )
        return replace(self, span=(start, stop))

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[Any], IO[bytes]]]:
        """The stream to read, and the file beneath it."""
        with (
            reading_errors(self.source),
            io.BufferedReader(self.pipe.open() if self.pipe else io.FileIO(self.path), 1 << 16) as file,
        ):
            if self.span:
                yield io.BytesIO(file.read(self.span[1] - file.seek(self.span[0]))), file
                return
            packer = next((name for mark, name in _PACKERS.items() if re.match(mark, file.peek())), None)
            yield import_module(packer).open(file) if packer else file, file

    def chunks(self) -> Iterator[tuple[bytes, bool]]:
        """Runs of whole lines, each with whether it is the last."""
        with self._open() as (stream, file):
            size = 0 if self.pipe else self.path.stat().st_size
            self.share_read = None
            blocks = self._blocks(stream)
            held = next(blocks).removeprefix(codecs.BOM_UTF8)
            for following in blocks:
                # Notes below the data must arrive with the last rows, though a million empty ones follow.
                if not held or (len(held) < _MOST_HELD and not _FILLED.search(following, SMALL_FILE // 16)):
                    held += following
                else:
                    yield held, False
                    held, self.share_read = following, file.tell() / size if size else None
            end = held.find(b"\n", len(held.rstrip(_EMPTY))) + 1
            yield held[:end] if 0 < end < len(held) - SMALL_FILE // 16 else held, True

    def _blocks(self, stream: IO[bytes]) -> Iterator[bytes]:
        decoder, rest, step = None, b"", 0
        while block := stream.read(step or SMALL_FILE) + stream.readline(SMALL_FILE // 16):
            if decoder or self.encoding or not block.isascii():
                decoder = decoder or codecs.getincrementaldecoder(self.encoding or _encoding_of(block))()
                block = decoder.decode(block).encode()
            block = _with_line_feeds(rest + block)
            end = block.rfind(b"\n") + 1
            longest = block.find(b"\n") if end else len(block)
            check_limit(self.source, "bytes a line", longest, LONGEST_LINE, "Check its line ends.")
            # Short lines take much more memory parsed than as text.
            step = step or min(CHUNK, _LINES_A_CHUNK * len(block) // count_lines(block) + SMALL_FILE // 16)
            rest = block[end:]
            yield block[:end]
        yield rest + (decoder.decode(b"", True).encode() if decoder else b"")
