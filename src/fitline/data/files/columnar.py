"""Parquet and Arrow files, and folders of them."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fitline.data.files.limits import check_columns
from fitline.data.files.text import SMALL_FILE, reading_errors
from fitline.data.frames import open_frame
from fitline.data.frames.declared import PandasTypes, as_declared, declared_levels
from fitline.data.frames.lazy import LazyTable
from fitline.data.options import ReadOptions
from fitline.data.origin import Origin, Stamp
from fitline.data.ruled import ROW_NAMES
from fitline.data.table import Table
from fitline.errors import FitlineError
from fitline.forks import check_polars

_MOST_CELLS_HELD = 1 << 22


def open_partitioned(names: list[str], paths: list[Path], options: ReadOptions) -> Table | None:
    """The table of Parquet files in key=value folders, if that is what the user's `names` led to."""
    named = Path(names[0]).expanduser()
    if [named] == paths or not all(path.suffix in (".parquet", ".pq") for path in paths):
        return None
    for folder in {folder for path in paths for folder in path.absolute().parents}:
        if os.path.isdir(folder / "_delta_log"):
            raise FitlineError(
                f"{folder} is a Delta Lake table, whose files also hold rows that were since replaced or "
                "deleted. Pass polars.scan_delta(path), or save its current rows as Parquet."
            )
    if not all(map(_keys, paths)):
        return None
    aside = list(_keys(named / "file")) if named.is_dir() else []
    origin = Origin(names[0], paths, row_name_columns=aside, stamps=list(map(Stamp.of, paths)))
    return open_columnar(paths, "partitions", options, origin)


def _keys(path: Path) -> dict[str, str | None]:
    folders = [*takewhile(lambda folder: "=" in folder, reversed(path.parent.parts))]
    pairs = (map(unquote, folder.split("=", 1)) for folder in reversed(folders))
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def open_columnar(paths: list[Path], form: str, options: ReadOptions, origin: Origin) -> Table:
    import polars as pl

    check_polars()
    paths = [path.absolute() for path in paths]
    with reading_errors(origin.source):
        if form == "partitions":
            frame = _scan_partitions(paths)
        elif form == "parquet":
            frame = _scan_parquet(paths[0])
        else:
            frame = pl.scan_ipc(paths, glob=False) if form == "ipc" else pl.read_ipc_stream(paths[0]).lazy()
        pandas = _pandas_types(paths[0], form)
        names = frame.collect_schema().names()
        check_columns(origin.source, len(names))
        if (counted := pandas.counted) and len(paths) == 1 and pandas.index[0] not in names:
            index = pl.row_index().cast(pl.Int64) * counted["step"] + counted["start"]
            frame = frame.with_columns(index.alias(pandas.index[0]))
        factors = _factors(paths[0], form, frame.collect_schema(), pandas)
        index_names = [name for name in pandas.index if not counted or name not in names]
        aside = [*origin.row_name_columns, *index_names, *filter(ROW_NAMES.fullmatch, names[:2] + names[-1:])]
        origin = replace(origin, first_row=1, row_name_columns=aside)
        rows = frame.select(pl.len()).collect().item()
        size = sum(path.stat().st_size for path in paths)
        if rows * len(names) <= _MOST_CELLS_HELD and size < 32 * SMALL_FILE:
            columns = [
                as_declared(column, factors.get(column.name)) for column in frame.collect().get_columns()
            ]
            held = open_frame(pl.DataFrame(columns), options, origin)
            assert held is not None
            return held
    table = LazyTable(frame, options, origin, form == "ipc", factors)
    table.rows = rows
    return table


def _pandas_types(path: Path, form: str) -> PandasTypes:
    """polars does not hand on a file's metadata, but pandas' JSON lies in it as plain text."""
    with path.open("rb") as file:
        file.seek(*((0,) if form == "ipc_stream" else (-10 if form == "ipc" else -8, os.SEEK_END)))
        length = int.from_bytes(file.read(8)[4:] if form == "ipc_stream" else file.read(4), "little")
        if form != "ipc_stream":
            file.seek(-4 - length, os.SEEK_CUR)
        metadata = file.read(length)
    start = metadata.find(b'{"index_columns"')
    return PandasTypes.of(metadata[start:].decode(errors="replace") if start >= 0 else "")


def _scan_parquet(path: Path) -> Any:
    import polars as pl

    # Given a plain path, polars maps the whole file, which fails under a limit on memory.
    frame = pl.scan_parquet(path.as_uri(), glob=False, hive_partitioning=False)
    schema = frame.collect_schema()
    if pl.Datetime("ns") not in schema.values():
        return frame
    wider = {
        name: pl.Datetime("us") if dtype == pl.Datetime("ns") else dtype for name, dtype in schema.items()
    }
    # Spark's timestamps reach the year 9999, which nanoseconds do not. Only they can be read as another unit.
    with suppress(pl.exceptions.SchemaError):
        spark = pl.scan_parquet(path.as_uri(), glob=False, hive_partitioning=False, schema=wider)
        spark.select(pl.col(pl.Datetime("us"))).head(1).collect()
        return spark
    return frame


def _scan_partitions(paths: list[Path]) -> Any:
    """Later files may have further columns, or wider types. A key is text unless that loses nothing."""
    import polars as pl

    keys = list(map(_keys, paths))
    types: dict[str, Any] = {}
    for key in dict.fromkeys(key for own in keys for key in own):
        texts = {text for own in keys if (text := own.get(key)) is not None}
        if not all(re.fullmatch(r"-?[0-9]+", text) for text in texts):
            types[key] = pl.String
        elif len(set(map(int, texts))) < len(texts):
            types[key] = pl.Categorical
        else:
            types[key] = (
                pl.Int64 if all(text == str(int(text)) and len(text) < 19 for text in texts) else pl.String
            )
    parts = [
        _scan_parquet(path).with_columns(
            pl.lit(own.get(key), pl.String).cast(dtype).alias(key) for key, dtype in types.items()
        )
        for path, own in zip(paths, keys, strict=True)
    ]
    return pl.concat(parts, how="diagonal_relaxed")


def _factors(path: Path, form: str, schema: Any, pandas: PandasTypes) -> dict[str, list[Any]]:
    """The categorical columns with their levels, which only pyarrow tells in their order."""
    import polars as pl

    factors: dict[str, list[Any]] = {name: [] for name in pandas.categorical if name in schema}
    coded = [name for name, dtype in schema.items() if name in factors or dtype == pl.Categorical]
    if not find_spec("pyarrow") or not (coded or form.startswith("ipc")):
        return factors
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pa.OSFile(str(path)) as file:
        if form.startswith("ipc"):
            reader = pa.ipc.open_file(file) if form == "ipc" else pa.ipc.open_stream(file)
            coded = [field.name for field in reader.schema if pa.types.is_dictionary(field.type)]
            batches = map(reader.get_batch, range(reader.num_record_batches)) if form == "ipc" else reader
        else:
            batches = pq.ParquetFile(file).iter_batches(1024, columns=coded)
        first: Any = next(iter(batches), None) if coded else None
    for name in first.column_names if first is not None else ():
        if (levels := declared_levels(first.column(name), name in factors)) or (
            levels == [] and schema[name] != pl.Categorical
        ):
            factors[name] = levels or []
    return {name: levels for name, levels in factors.items() if levels or schema[name] != pl.Categorical}
