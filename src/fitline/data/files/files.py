"""Opening files by name, in the format that their first bytes show."""

import glob
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from fitline.data.files.columnar import open_columnar, open_partitioned
from fitline.data.files.delimited import delimited_body
from fitline.data.files.layout import HEAD_ROWS
from fitline.data.files.ledger import Ledger
from fitline.data.files.pipe import Pipe, TemporaryCopy
from fitline.data.files.sieve import Body, Sieve
from fitline.data.files.text import SMALL_FILE, TextFile, reading_errors
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance, Stamp
from fitline.data.table import Table
from fitline.errors import FitlineError

_FIRST_BYTES = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0|\x09[\x00\x02\x04\x08][\x04-\x10]\x00",
    "parquet": rb"PAR1[^\t\n\r -~]",
    "ipc": rb"ARROW1\x00",
    "ipc_stream": rb"\xff\xff\xff\xff",
    "stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "spss": rb"\$FL[23]",
    "sqlite": rb"SQLite format 3\x00",
    "duckdb": rb"(?s).{8}DUCK..\x00\x00",
}
_DATABASES = ("sqlite", "duckdb")
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')
_SIDE_FILE = re.compile(r"(^|[\\/])(_|~\$)")
"""What Spark and Excel leave beside the data."""
_DATA_FILE = re.compile(
    r"\.(csv|tsv|txt|dat|data|parquet|pq|arrow|feather|ipc|jsonl|ndjson|json|xls[xmb]?|ods|dta|sav)(\.(gz|bz2|xz))?$",
    re.I,
)


def open_paths(names: list[str], options: ReadOptions) -> Table:
    name = names[0]
    if len(names) == 1 and name == "-":
        return _open_standard_input(options)
    if len(names) == 1 and name.startswith("example:"):
        from fitline.data.examples import find_example

        example = find_example(name.removeprefix("example:"))
        table = _sifted(_find(example.path, options, name))
        table.captions = example.captions
        return table
    paths = [path for name in names for path in _expand(name)]
    if len(paths) == 1 and not paths[0].is_file():
        with reading_errors(name), paths[0].open("rb") as pipe:
            return open_spooled(pipe, name, options)
    if options.query is None and (partitioned := open_partitioned(names, paths, options)):
        return partitioned
    if len(paths) == 1:
        return _sifted(_find(paths[0], options))
    from fitline.data.files.parts import PartsTable

    with reading_errors(name):
        large = sum(path.stat().st_size for path in paths) > 8 * SMALL_FILE
    source = name if len(names) == 1 else f"{name} and {len(names) - 1} more"
    find = partial(_find, options=options, stream=large)
    ledger = Ledger(partial(_bodies, find, [path.absolute() for path in paths]), options.totals)
    return PartsTable(paths, partial(_open_part, find, ledger), source)


def _expand(name: str) -> list[Path]:
    if re.match(r"[a-z][a-z0-9]+://", name):
        raise FitlineError(f"{name} is an address, and fitline reads only local files. Download it first.")
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        found = glob.glob(os.path.join(glob.escape(path), "**"), recursive=True)
        found = [item for item in found if _DATA_FILE.search(item)]
        found = [item for item in found if not _SIDE_FILE.search(os.path.relpath(item, path))]
        found = [item for item in found if not item.lower().endswith((".txt", ".json"))] or found
    elif os.path.exists(path):
        return [Path(path)]
    else:
        found = glob.glob(path, recursive=True) if "\0" not in path else []
    found = [item for item in found if os.path.isfile(item)]
    if not found:
        raise FitlineError(_not_found(name, path))
    # A job that had no rows for a part leaves an empty file.
    found = [item for item in found if os.path.getsize(item)] or found
    return [Path(item) for item in sorted(found, key=_natural_order)]


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _not_found(name: str, path: str) -> str:
    from difflib import get_close_matches

    if os.path.isdir(path):
        return f"The folder {name} holds no data files. Name a file, or a pattern such as 'part-*'."
    folder, file = os.path.split(path)
    others = glob.glob("*", root_dir=folder or None) if os.path.isdir(folder or ".") else []
    near = get_close_matches(file[:200], others[:5000], 1, 0.75)
    remedy = f"Did you mean {os.path.join(folder, near[0])!r}?" if near else "Check the name and the folder."
    return f"There is no file {name[:300]!r}. {remedy}"


def open_spooled(stream: Any, source: str, options: ReadOptions) -> Table:
    """What can be read only once, copied to a temporary file that lasts as long as the table."""
    with reading_errors(source):
        copy = TemporaryCopy(stream)
        return _sifted(_find(copy.path, options, source, copy=copy))


def _open_standard_input(options: ReadOptions) -> Table:
    source = "standard input"
    if sys.stdin is None or sys.stdin.isatty():
        raise FitlineError("Nothing is piped to standard input. Pipe the data in, or name a file.")
    pipe = Pipe(getattr(sys.stdin, "buffer", sys.stdin))
    if _format(pipe.open().read(SMALL_FILE) or b"") != "text" or (options.sheet, options.query) != (
        None,
        None,
    ):
        return open_spooled(pipe.open(last=True), source, options)
    file = TextFile(Path(), source, options.encoding, pipe=pipe)
    return _sifted(_find_in_text(file, options, Provenance(source)))


def _format(start: bytes) -> str:
    return next((form for form, mark in _FIRST_BYTES.items() if re.match(mark, start)), "text")


def _sifted(found: Body | Table, ledger: Ledger | None = None) -> Table:
    if isinstance(found, Table):
        return found
    ledger = ledger or Ledger(partial(list, [found]), found.plan.options.totals)
    return found.table(Sieve(found.plan, ledger))


def _open_part(find: Callable[[Path], Body | Table], ledger: Ledger, path: Path) -> Table:
    return _sifted(find(path), ledger)


def _bodies(find: Callable[[Path], Body | Table], paths: list[Path]) -> Iterator[Body]:
    return (found for found in map(find, paths) if isinstance(found, Body))


def _find(
    path: Path, options: ReadOptions, source: str = "", stream: bool = False, copy: Any = None
) -> Body | Table:
    """The rows below the header of a file that people lay out, or the table in any other."""
    source = source or str(path)
    with reading_errors(source), path.open("rb") as file:
        form = _format(file.read(16))
        origin = Provenance(source, [path.absolute()], stamps=[Stamp.of(path.absolute())], copy=copy)
    if options.query is not None and form not in _DATABASES:
        raise FitlineError(f"{source} is not a SQLite or DuckDB file. To choose its rows, use --where.")
    if form == "workbook":
        from fitline.data.files.workbook import workbook_body

        return workbook_body(path, options, origin)
    if options.sheet is not None:
        raise FitlineError(f"{source} is not a workbook, so it has no sheets. Leave out --sheet.")
    if form in _DATABASES:
        from fitline.data.files.databases import open_database

        return open_database(path, form, options, origin)
    if form in ("stata", "spss"):
        from fitline.data.files.statistical import open_statistical

        return open_statistical(path, form == "stata", options, origin)
    if form != "text":
        return open_columnar([path], form, options, origin)
    return _find_in_text(TextFile(path.absolute(), source, options.encoding), options, origin, stream)


def _find_in_text(
    file: TextFile, options: ReadOptions, origin: Provenance, stream: bool = False
) -> Body | Table:
    head, whole = next(file.chunks())
    if stream and head.count(b"\n") > 4 * HEAD_ROWS:
        whole = False  # Among many parts, parsing only the wanted columns pays.
    if _JSON.match(head):
        from fitline.data.files.jsonlines import open_json

        return open_json(file, head, whole, options, origin)
    if re.match(rb"\s*<(!doctype|html|\?xml|table)", head, re.IGNORECASE):
        raise FitlineError(f"{file.source} is a web page or XML, not a table. Save the data itself as CSV.")
    return delimited_body(file, head, whole, options, origin)
