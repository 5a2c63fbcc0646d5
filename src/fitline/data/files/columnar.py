"""Parquet and Arrow files, and folders of them."""

import os
from dataclasses import replace
from pathlib import Path

from fitline.data.files.limits import check_columns
from fitline.data.files.text import SMALL_FILE, reading_errors
from fitline.data.frames import open_frame
from fitline.data.options import ReadOptions
from fitline.data.origin import Origin, Stamp
from fitline.data.streamed import LazyTable
from fitline.data.table import Table
from fitline.forks import check_polars

_MOST_CELLS_HELD = 1 << 22


def open_partitioned(names: list[str], paths: list[Path], options: ReadOptions) -> Table | None:
    """The table of Parquet files in key=value folders, if that is what the user's `names` led to."""
    if all("=" in path.parent.name and path.suffix == ".parquet" for path in paths) and os.path.isdir(
        names[0]
    ):
        return open_columnar(
            paths, "parquet", options, Origin(names[0], paths, stamps=list(map(Stamp.of, paths)))
        )
    return None


def open_columnar(paths: list[Path], form: str, options: ReadOptions, origin: Origin) -> Table:
    import polars as pl

    check_polars()
    origin = replace(origin, first_row=1)
    paths = [path.absolute() for path in paths]
    with reading_errors(origin.source):
        if form == "parquet":
            # Given a plain path, polars maps the whole file, which fails under a limit on memory.
            addresses = [path.as_uri() for path in paths]
            frame = pl.scan_parquet(addresses, glob=False, hive_partitioning=len(paths) > 1)
        else:
            frame = pl.scan_ipc(paths, glob=False) if form == "ipc" else pl.read_ipc_stream(paths[0]).lazy()
        width = len(frame.collect_schema())
        check_columns(origin.source, width)
        rows = frame.select(pl.len()).collect().item()
        if rows * width <= _MOST_CELLS_HELD and sum(path.stat().st_size for path in paths) < 32 * SMALL_FILE:
            held = open_frame(frame.collect(), options, origin)
            assert held is not None
            return held
    table = LazyTable(frame, options, origin, mapped=form == "ipc")
    table.rows = rows
    return table
