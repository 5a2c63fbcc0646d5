"""Opening files by name, in the format that their first bytes show."""

import glob
import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

from fitline.data.files.columnar import open_columnar, open_partitioned
from fitline.data.files.delimited import open_delimited
from fitline.data.files.layout import HEAD_ROWS
from fitline.data.files.text import SMALL_FILE, TextFile, reading_errors
from fitline.data.options import ReadOptions
from fitline.data.origin import Origin, Stamp
from fitline.data.table import Table
from fitline.errors import FitlineError

_FIRST_BYTES = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0|\x09[\x00\x02\x04\x08][\x04-\x10]\x00",
    "parquet": rb"PAR1[^\t\n\r -~]",
    "ipc": rb"ARROW1\x00",
    "ipc_stream": rb"\xff\xff\xff\xff",
    "stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "spss": rb"\$FL[23]",
}
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')
_DATA_FILE = re.compile(
    r"\.(csv|tsv|txt|dat|data|parquet|pq|arrow|feather|ipc|jsonl|ndjson|json|xlsx?|ods|dta|sav)(\.(gz|bz2|xz))?$",
    re.I,
)


def open_paths(names: list[str], options: ReadOptions) -> Table:
    name = names[0]
    if len(names) == 1 and name == "-":
        return _open_standard_input(options)
    if len(names) == 1 and name.startswith("example:"):
        from fitline.data.examples import find_example

        example = find_example(name.removeprefix("example:"))
        table = open_file(example.path, options, name)
        table.captions = example.captions
        return table
    paths = [path for name in names for path in _expand(name)]
    if len(paths) == 1 and not paths[0].is_file():
        with reading_errors(name), paths[0].open("rb") as pipe:
            return open_spooled(pipe, name, options)
    if partitioned := open_partitioned(names, paths, options):
        return partitioned
    if len(paths) == 1:
        return open_file(paths[0], options)
    from fitline.data.files.parts import PartsTable

    with reading_errors(name):
        large = sum(path.stat().st_size for path in paths) > 8 * SMALL_FILE
    source = name if len(names) == 1 else f"{name} and {len(names) - 1} more"
    return PartsTable(paths, partial(open_file, options=options, one_of_many=large), source)


def _expand(name: str) -> list[Path]:
    if re.match(r"[a-z][a-z0-9]+://", name):
        raise FitlineError(f"{name} is an address, and fitline reads only local files. Download it first.")
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        found = glob.glob(os.path.join(glob.escape(path), "**"), recursive=True)
        found = [
            item
            for item in found
            if _DATA_FILE.search(item)
            and not re.search(r"[\\/](_|~\$)", os.sep + os.path.relpath(item, path))
        ]
        tables = [item for item in found if not item.lower().endswith((".txt", ".json"))]
        found = tables or found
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
    others = (
        os.listdir(folder or ".")
        if os.path.isdir(folder or ".") and os.access(folder or ".", os.R_OK)
        else []
    )
    near = get_close_matches(file[:200], others[:5000], 1, 0.75)
    remedy = f"Did you mean {os.path.join(folder, near[0])!r}?" if near else "Check the name and the folder."
    return f"There is no file {name[:300]!r}. {remedy}"


def open_spooled(stream: Any, source: str, options: ReadOptions) -> Table:
    """What can be read only once, copied to a temporary file that lasts as long as the table."""
    import tempfile

    with reading_errors(source):
        # On Linux the file has no name, so that it is gone even if the process is killed.
        nameless = os.path.isdir(folder := f"/proc/{os.getpid()}/fd")
        spool: Any = (tempfile.TemporaryFile if nameless else tempfile.NamedTemporaryFile)(prefix="fitline-")
        while block := stream.read(SMALL_FILE):
            spool.write(block.encode() if isinstance(block, str) else block)
        spool.flush()
    return open_file(
        Path(f"{folder}/{spool.fileno()}" if nameless else spool.name), options, source, spool=spool
    )


def _origin(source: str, paths: list[Path]) -> Origin:
    return Origin(source, paths, stamps=[Stamp.of(path) for path in paths])


def _open_standard_input(options: ReadOptions) -> Table:
    from fitline.data.files.pipe import Pipe

    source = "standard input"
    if sys.stdin is None or sys.stdin.isatty():
        raise FitlineError("Nothing is piped to standard input. Pipe the data in, or name a file.")
    pipe = Pipe(getattr(sys.stdin, "buffer", sys.stdin))
    if _format(pipe.open().read(SMALL_FILE) or b"") != "text" or options.sheet is not None:
        return open_spooled(pipe.open(last=True), source, options)
    return _open_text(TextFile(Path(), source, options.encoding, pipe=pipe), options, Origin(source))


def _format(start: bytes) -> str:
    return next((form for form, mark in _FIRST_BYTES.items() if re.match(mark, start)), "text")


def open_file(
    path: Path, options: ReadOptions, source: str = "", one_of_many: bool = False, spool: Any = None
) -> Table:
    source = source or str(path)
    with reading_errors(source), path.open("rb") as stream:
        form = _format(stream.read(16))
        origin = _origin(source, [path.absolute()]).holding(spool)
    if form == "workbook":
        from fitline.data.files.workbook import open_workbook

        return open_workbook(path, options, origin)
    if options.sheet is not None:
        raise FitlineError(f"{source} is not a workbook, so it has no sheets. Leave out --sheet.")
    if form in ("stata", "spss"):
        from fitline.data.files.statistical import open_statistical

        return open_statistical(path, form == "stata", options, origin)
    if form != "text":
        return open_columnar([path], form, options, origin)
    return _open_text(TextFile(path.absolute(), source, options.encoding), options, origin, one_of_many)


def _open_text(file: TextFile, options: ReadOptions, origin: Origin, one_of_many: bool = False) -> Table:
    head, whole = next(file.chunks())
    if one_of_many and head.count(b"\n") > 2 * HEAD_ROWS:
        whole = False  # polars repays its import over all the parts.
    if _JSON.match(head):
        from fitline.data.files.jsonlines import open_json

        return open_json(file, head, whole, options, origin)
    if re.match(rb"\s*<(!doctype|html|\?xml|table)", head, re.IGNORECASE):
        raise FitlineError(f"{file.source} is a web page or XML, not a table. Save the data itself as CSV.")
    return open_delimited(file, head, whole, options, origin)
