"""Parquet and Arrow files, and folders of them."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from glob import has_magic
from itertools import groupby, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fitline.data.files.limits import check_columns
from fitline.data.files.text import SMALL_FILE, reading_errors
from fitline.data.frames import from_columns
from fitline.data.frames.declared import PandasTypes, as_declared, declared_levels
from fitline.data.frames.lazy import LazyTable
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance, Stamp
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
    if not all("=" in path.parent.name for path in paths):
        return None
    # Keys in what the user typed hold for every row, and so are no predictors.
    aside = [key for key, value in _keys(named / "file").items() if not has_magic(value or "")]
    origin = Provenance(names[0], paths, row_name_columns=aside, stamps=list(map(Stamp.of, paths)))
    return open_columnar(paths, "partitions", options, origin)


def _keys(path: Path) -> dict[str, str | None]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in path.absolute().parent.parts if "=" in folder)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def open_columnar(paths: list[Path], form: str, options: ReadOptions, origin: Provenance) -> Table:
    import polars as pl

    check_polars()
    paths = [path.absolute() for path in paths]
    with reading_errors(origin.source):
        if form == "partitions":
            frame = _scan_partitions(paths)
        elif form == "parquet":
            frame = _scan_alike(paths)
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
            held = {column.name: as_declared(column, factors.get(column.name)) for column in frame.collect()}
            return from_columns(held, options, origin)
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


def _scan_parquet(paths: list[Path], **options: Any) -> Any:
    import polars as pl

    # Given a plain path, polars maps the whole file, which fails under a limit on memory.
    addresses, hive = [path.as_uri() for path in paths], "hive_schema" in options
    return pl.scan_parquet(addresses, glob=False, hive_partitioning=hive, **options)


def _scan_alike(paths: list[Path], **options: Any) -> Any:
    """Spark's timestamps reach the year 9999, unlike nanoseconds. Only they can be read in another unit."""
    import polars as pl

    schema = _scan_parquet(paths[:1]).collect_schema()
    if fine := [name for name, dtype in schema.items() if dtype == pl.Datetime("ns")]:
        with suppress(pl.exceptions.SchemaError):
            spark = _scan_parquet(
                paths, schema={**schema, **dict.fromkeys(fine, pl.Datetime("us"))}, **options
            )
            spark.select(pl.col(pl.Datetime("us"))).head(1).collect()
            return spark
    return _scan_parquet(paths, **options)


def _scan_partitions(paths: list[Path]) -> Any:
    """Later files may have further columns, or wider types. A key is text unless a number loses nothing."""
    import polars as pl

    keys = {path: _keys(path) for path in paths}
    types, codes = {}, []
    for key in dict.fromkeys(key for own in keys.values() for key in own):
        texts = {text for own in keys.values() if (text := own.get(key)) is not None}
        numbers = {str(int(text)) if re.fullmatch(r"-?[0-9]{1,18}", text) else text + "?" for text in texts}
        types[key] = pl.Int64 if numbers == texts else pl.String
        codes += [key] * (len(numbers) < len(texts))
    runs = groupby(paths, lambda path: (_scan_parquet([path]).collect_schema(), list(keys[path])))
    parts = [_scan_alike(list(run), hive_schema={key: types[key] for key in own}) for (_, own), run in runs]
    return pl.concat(parts, how="diagonal_relaxed").cast(dict.fromkeys(codes, pl.Categorical))


def _factors(path: Path, form: str, schema: Any, pandas: PandasTypes) -> dict[str, list[Any]]:
    """The categorical columns with their levels, of which only pyarrow tells the order."""
    import polars as pl

    factors: dict[str, Any] = {name: [] for name in pandas.categorical if name in schema}
    coded = [name for name, dtype in schema.items() if name in factors or dtype == pl.Categorical]
    if coded or form.startswith("ipc"):
        with suppress(ImportError, TypeError):  # It cannot open its own files of pandas' binned intervals.
            for name, values in _first_dictionaries(path, form, coded):
                factors[name] = declared_levels(values, name in factors)
    return {n: own for n, own in factors.items() if own or (own == [] and schema[n] != pl.Categorical)}


def _first_dictionaries(path: Path, form: str, coded: list[str]) -> list[tuple[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pa.OSFile(str(path)) as file:
        if form.startswith("ipc"):
            reader = pa.ipc.open_file(file) if form == "ipc" else pa.ipc.open_stream(file)
            coded = [field.name for field in reader.schema if pa.types.is_dictionary(field.type)]
            batches = map(reader.get_batch, range(reader.num_record_batches)) if form == "ipc" else reader
        else:
            batches = pq.ParquetFile(file).iter_batches(1024, columns=coded)
        first = islice(batches, bool(coded))
        return [(name, batch[name]) for batch in first for name in coded if name in batch.column_names]
