"""Splitting delimited text into cells."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import numpy as np

from fitline.data.batch import Kind
from fitline.data.files.grid import Grid
from fitline.data.files.layout import HEAD_ROWS, cell_kind
from fitline.data.files.limits import LONGEST_LINE
from fitline.errors import FitlineError

_SEPARATORS = "\t;,| "


def single_spaced(chunk: bytes) -> bytes:
    """Text whose cells are lined up by runs of spaces and tabs, with one space between cells."""
    codes = np.frombuffer(chunk.replace(b"\t", b" ") + b"\n", np.uint8)
    spare = (codes[:-1] == ord(" ")) & (codes[1:] <= ord(" "))
    text = (codes[:-1][~spare] if spare.any() else codes[:-1]).tobytes()
    for end in (b"\n", b"\r") if b"\r" in text else (b"\n",):
        text = text.replace(end + b" ", end)
    return text.removeprefix(b" ")


def _reader(text: str, sep: str, strict: bool = False) -> "csv.Reader":  # type: ignore[name-defined]
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))
    return csv.reader(io.StringIO(text, newline=None), delimiter=sep, skipinitialspace=True, strict=strict)


def split_rows(chunk: bytes, sep: str, first_line: int, source: str, most: int | None = None) -> Grid:
    text = (single_spaced(chunk) if sep == " " else chunk).decode()
    if '"' not in text:
        rows = list(islice(_reader(text, sep), most))
        return Grid.of(rows, range(first_line, first_line + len(rows)))
    reader = _reader(text, sep)
    rows, lines, line = [], [], 0
    physical: list[str] = []
    for row in islice(reader, most):
        if reader.line_num > line + 1:
            physical = physical or io.StringIO(text, newline=None).readlines()
            _check_quotes(
                "".join(physical[line : reader.line_num]), sep, f"line {first_line + line} of {source}"
            )
        rows.append(row)
        lines.append(first_line + line)
        line = reader.line_num
    return Grid.of(rows, lines)


def _check_quotes(record: str, sep: str, where: str) -> None:
    """A stray quote would silently swallow the rows after it."""
    try:
        list(_reader(record, sep, strict=True))
    except csv.Error:
        raise FitlineError(f"A quote opens in {where} and is not closed. Close or remove it.") from None


def declared_separator(chunk: bytes) -> str | None:
    """The separator that a first line such as `sep=;` gives for Excel."""
    match = re.match(rb'"?sep=([\t -~])"?[,;\t ]*[\r\n]', chunk, re.IGNORECASE)
    return match[1].decode() if match and match[1] != b'"' else None


def guess_separator(chunk: bytes) -> str:
    """The separator that gives rows of even length and the most numbers and dates."""
    end = chunk.find(b"\n", 1 << 15)
    head = chunk[:end] if end > 0 and chunk.count(b"\n", 0, end) > 4 else chunk[: 1 << 20]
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
    text = (single_spaced(head) if sep == " " else head).decode(errors="ignore")
    rows = [row for row in islice(_reader(text, sep), HEAD_ROWS) if row]
    widths = Counter(len(row) for row in rows if len(row) >= fewest)
    if not widths:
        return 0, 0
    width, even = widths.most_common(1)[0]
    fitting = [row for row in rows if len(row) == width]
    cells = [cell for row in fitting[:: -(-even // 12)] + fitting[-1:] for cell in row[:40]]
    typed = sum(len(cell) + 1 for cell in cells if cell_kind(cell) is not Kind.TEXT and "\t" not in cell)
    share = even / len(rows)
    typed_share = min(1, 4 * share) * typed / sum(len(cell) + 1 for cell in cells)
    # A title can split evenly by chance, so spaces must do clearly better than a real separator.
    return share, round(typed_share, 2) - 0.1 * (sep == " ")
