"""The separator and the quotes of delimited text, read the same way at any size."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.files.layout import HEAD_ROWS, NUMERAL, cell_kind
from fitline.data.files.limits import LONGEST_LINE
from fitline.data.files.text import count_byte
from fitline.errors import FitlineError

_SEPARATORS = "\t;,| "
_QUOTE, _LINE_FEED, _SPACE = b'"\n '
_MASKS, _SPENT = "\x1c\x1d\x1e", 0x1B
"""What stands for a separator, a quote and a line feed within a cell; and for a byte to remove."""


class Records(NamedTuple):
    """Text with one record a line, which any parser splits alike."""

    text: bytes
    separators: int
    """How many lie between its cells."""
    masks: dict[str, str]
    """The characters to put back in its cells."""
    offsets: Array | None = None
    """The line on which each record started, if some spanned several."""


def split_cells(lines: Iterable[str], sep: str, masks: dict[str, str]) -> list[list[str]]:
    rows = list(_reader(lines, sep, spaces=False))
    table = str.maketrans(masks)
    return [[cell.translate(table) for cell in row] for row in rows] if masks else rows


def _reader(lines: Iterable[str], sep: str, spaces: bool = True) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))
    return csv.reader(lines, delimiter=sep, skipinitialspace=spaces)


def _single_spaced(chunk: bytes) -> bytes:
    """Text whose cells are lined up by runs of spaces and tabs, with one space between cells."""
    codes = np.frombuffer(chunk.replace(b"\t", b" ") + b"\n", np.uint8)
    after = codes[1:]
    spare = (codes[:-1] == _SPACE) & ((after == _SPACE) | (after <= ord("\r")))
    kept = codes[:-1][~spare] if spare.any() else codes[:-1]
    return kept.tobytes().replace(b"\n ", b"\n").removeprefix(b" ")


def _among(codes: Array, characters: str) -> Array:
    """`np.isin`, but fast."""
    table = np.zeros(256, bool)
    table[list(characters.encode())] = True
    return table[codes]


def _at_cell_edge(codes: Array, places: Array, step: int, sep: str) -> Array:
    """Whether only spaces lie between these places and a cell's start (`step` -1) or end (+1)."""
    places = places + step
    spaced = np.flatnonzero(codes[places] == _SPACE) if sep != " " else places[:0]
    while len(spaced):
        places[spaced] += step
        spaced = spaced[codes[places[spaced]] == _SPACE]
    return _among(codes[places], f"\r\n{sep}" + "\t" * (sep == " "))


def _quote_runs(codes: Array, sep: str) -> tuple[Array, Array, Array, Array]:
    """Runs of quotes: first and last places, whether at a cell's start, and whether a quote is open after.

    An even run changes nothing. An odd one opens or closes at a cell's start, and elsewhere can only close.
    """
    quotes = np.flatnonzero(codes == _QUOTE)
    first, last = quotes[codes[quotes - 1] != _QUOTE], quotes[codes[quotes + 1] != _QUOTE]
    odd, starts = (last - first) & 1 == 0, _at_cell_edge(codes, first, -1, sep)
    flips = np.cumsum(odd & starts)
    return first, last, starts, (flips - np.maximum.accumulate(flips * (odd & ~starts))) & 1 == 1


def records_end(chunk: bytes, sep: str) -> int:
    """Where the last whole record ends. Only what follows a quote that can only close need be looked at."""
    end, reach = chunk.rfind(b'"') + 1, 1 << 12
    while end:
        start = chunk.rfind(b"\n", 0, max(0, end - reach)) + 1
        first, last, starts, is_open = _quote_runs(
            codes := np.frombuffer(chunk[start:end] + b"\n", np.uint8), sep
        )
        sure = last[((last - first) & 1 == 0) & ~starts].min(initial=len(codes)) if start else -1
        if sure < len(codes) and not is_open[-1]:
            break
        ends = np.flatnonzero(codes == _LINE_FEED)
        ends = ends[(ends > sure) & ~np.append(False, is_open)[np.searchsorted(last, ends)]]
        if len(ends) or not start:
            return start + int(ends.max(initial=-1)) + 1
        reach *= 16
    return len(chunk)


def records(chunk: bytes, sep: str, first_line: int, source: str) -> Records:
    """Ordinary quotes stay. With inch marks, line ends in cells and the like, all give way to masks."""
    if b'"' not in chunk:
        text = _single_spaced(chunk) if sep == " " else chunk
        return Records(text, count_byte(text, sep), {})
    codes = np.frombuffer(chunk + b"\n", np.uint8)
    if sep != " " and (separators := _separators_if_ordinary(codes, sep)) is not None:
        return Records(chunk, separators, {})
    ends = np.flatnonzero(codes == _LINE_FEED)
    first, last, starts, is_open = _quote_runs(codes, sep)
    was_open = np.append(False, is_open[:-1])
    opening, closing = ~was_open & starts, (was_open | starts) & ~is_open
    opens, closes = first[opening], last[closing]
    if (line := _stray_quote(codes, ends, opens, closes, sep)) is not None:
        raise FitlineError(
            f"A quote opens in line {first_line + line} of {source} and is not closed. Close or remove it."
        )
    bounds = np.column_stack([opens, closes]).ravel()
    inside = np.repeat(np.arange(len(bounds) + 1) & 1 == 1, np.diff(bounds, prepend=0, append=len(codes)))
    masked, quotes = codes.copy(), np.flatnonzero(codes == _QUOTE)
    masked[quotes], masked[bounds] = ord(_MASKS[1]), _SPENT
    masked[quotes[inside[quotes] & (masked[quotes] != _SPENT)][::2]] = _SPENT
    masked[inside & ((codes == ord(sep)) | (codes == ord("\t" if sep == " " else sep)))] = ord(_MASKS[0])
    within = ends[inside[ends]]
    masked[within], masked[within[codes[within - 1] == ord("\r")] - 1] = ord(_MASKS[2]), _SPENT
    spaces = opens[codes[opens - 1] == _SPACE] - 1
    masked[spaces if sep != " " else []] = _SPENT
    text = masked[:-1].tobytes()
    text = (_single_spaced(text) if sep == " " else text).replace(bytes([_SPENT]), b"")
    masks = {mask: char for mask, char in zip(_MASKS, sep + '"\n', strict=True) if mask.encode() in text}
    offsets = np.append(0, np.flatnonzero(~inside[ends]) + 1) if len(within) else None
    return Records(text, count_byte(text, sep), masks, offsets)


def cell_counts(text: bytes, sep: str, bounds: Array) -> Array:
    """Of the `Records` that start at these places."""
    codes = np.frombuffer(text, np.uint8)
    quoted = np.logical_xor.accumulate(codes == _QUOTE) if b'"' in text else np.False_
    return np.diff(np.searchsorted(np.flatnonzero((codes == ord(sep)) & ~quoted), bounds)) + 1


def _separators_if_ordinary(codes: Array, sep: str) -> int | None:
    """How many lie outside quotes, if those only wrap whole cells of one line, or are doubled inside them.

    Where every cell is quoted, a bit for each byte is quicker than a list of places.
    """

    def bits(byte: int) -> Array:
        packed = np.packbits(codes == byte, bitorder="little")
        return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")

    quotes, ends, separators = bits(_QUOTE), bits(_LINE_FEED), bits(ord(sep))
    inside = quotes.copy()  # It becomes the parity of the quotes up to each byte.
    for step in (1, 2, 4, 8, 16, 32):
        inside ^= inside << step
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> 63)
    edges = quotes | ends | separators | bits(ord("\r"))
    after_edge = edges << 1 | np.append(np.uint64(1), edges[:-1] >> 63)
    before_edge = edges >> 1 | np.append(edges[1:] << 63, np.uint64(0))
    stray = inside & (ends | quotes & ~after_edge) | quotes & ~inside & ~before_edge
    return None if stray.any() else int(np.bitwise_count(separators & ~inside).sum())


def _stray_quote(codes: Array, ends: Array, opens: Array, closes: Array, sep: str) -> int | None:
    """The line of a quote that would swallow rows: its cell has no clean end, or its lines look like rows."""
    top, bottom = np.searchsorted(ends, opens[: len(closes)]), np.searchsorted(ends, closes)
    if (tall := top < bottom).any():
        top, bottom, ended = top[tall], bottom[tall], _at_cell_edge(codes, closes[tall], 1, sep)
        starts = np.append(0, ends + 1)
        cells = np.diff(np.searchsorted(np.flatnonzero(codes == ord(sep)), ends), prepend=0)
        even = (cells[top] == cells[top + 1]) & (cells[top] == cells[bottom]) & (sep != " ")
        for index in np.flatnonzero(even | ~ended):
            lines = codes[starts[top[index]] : ends[bottom[index]]].tobytes().decode().split("\n")
            numbers = ({p for p, cell in enumerate(line.split(sep)) if NUMERAL.match(cell)} for line in lines)
            if not ended[index] or len(set.intersection(*numbers)) >= (1 if len(lines) > 2 else 2):
                return int(top[index])
    return int(np.searchsorted(ends, opens[-1])) if len(opens) > len(closes) else None


def declared_separator(chunk: bytes) -> str | None:
    """The separator that a first line such as `sep=;` gives for Excel."""
    match = re.match(rb'"?sep=([\t -~])"?[,;\t ]*[\r\n]', chunk, re.IGNORECASE)
    return match[1].decode() if match and match[1] != b'"' else None


def guess_separator(chunk: bytes) -> str:
    """The separator that gives rows of even length and the most numbers and dates."""
    end = chunk.find(b"\n", 1 << 15)
    head = chunk[:end] if end > 0 and chunk.count(b"\n", 0, end) > 4 else chunk[: 1 << 20]
    head = re.sub(rb"(?m)^[#%] .*\n", b"", head) if head[:2] in (b"# ", b"% ") else head
    aligned = head.replace(b"\t\t", b"\t ")
    present = [sep for sep in _SEPARATORS if sep.encode() in aligned]
    if len(present) == 1 and present != [" "] and present[0].encode() in head.partition(b"\n")[0]:
        return present[0]
    scores = {sep: _score(head, sep) for sep in present}
    # A single column may hold spaces and decimal commas of its own.
    one_column = sum(_score(head, "\x1f", fewest=1))
    least = {",": one_column if one_column > 1.7 else 0.01, " ": max(one_column, 1.01)}
    if scores.get(" ", (1,))[0] < 1 and any(even == 1 for even, _ in scores.values()):
        del scores[" "]
    totals = {sep: sum(score) for sep, score in scores.items() if sum(score) >= least.get(sep, 0.01)}
    return max(totals, key=totals.__getitem__, default=";" if "," in present else ",")


def _score(head: bytes, sep: str, fewest: int = 2) -> tuple[float, float]:
    """The share of rows that are of one length, and how much of them is numbers and dates."""
    text = io.StringIO((_single_spaced(head) if sep == " " else head).decode(errors="ignore"))
    rows = [row for row in islice(_reader(text, sep), HEAD_ROWS) if row]
    widths = Counter(len(row) for row in rows if len(row) >= fewest)
    if not widths:
        return 0, 0
    width, even = widths.most_common(1)[0]
    fitting = [row for row in rows if len(row) == width]
    cells = [cell.strip(" ") for row in fitting[:: -(-even // 12)] + fitting[-1:] for cell in row[:40]]
    typed = sum(len(cell) + 1 for cell in cells if cell_kind(cell) is not Kind.TEXT and "\t" not in cell)
    share = even / len(rows)
    typed_share = min(1, 4 * share) * typed / sum(len(cell) + 1 for cell in cells)
    # A title can split evenly by chance, so spaces must do clearly better than a real separator.
    return share, round(typed_share, 2) - 0.1 * (sep == " ")
