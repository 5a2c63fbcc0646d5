"""The rows that a query gives on a SQLite or DuckDB file. It can read that file, and touch nothing else."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fitline.data.files.limits import MOST_CELLS, check_limit
from fitline.data.frames import open_frame
from fitline.data.memory import MemoryTable
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.data.stored import NumpyColumn, Stored
from fitline.data.table import Table
from fitline.errors import FitlineError, install_hint, listing

MOST_DUCKDB_CELLS = 500_000_000
_ONLY_SELECT = "The query must be one SELECT, since a database is opened only to be read."
_FEWER = "Select fewer rows or columns, or export them as Parquet, which is streamed."
_DUCKDB_SETTINGS: dict[str, Any] = {
    "temp_directory": "",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_SEALED = """
    ATTACH '{}' AS "(file)" (TYPE DUCKDB, READ_ONLY); USE "(file)";
    SET enable_external_access = false; SET lock_configuration = true
"""
"""Run in a database of its own, so that no connection of the user's is given these settings."""


def open_database(path: Path, form: str, options: ReadOptions, origin: Provenance) -> Table:
    """With no query, it must have one table."""
    read = _from_sqlite if form == "sqlite" else _from_duckdb
    return read(path.absolute(), options, replace(origin, first_row=1))


def _query(options: ReadOptions, tables: Sequence[str], source: str) -> str:
    if options.query is not None:
        return options.query
    if not tables:
        raise FitlineError(f"The database {source} has no tables. Check it.")
    if len(tables) > 1:
        raise FitlineError(
            f"The database {source} has the tables {listing(tables, 20)}. "
            "Choose the rows with --query 'SELECT * FROM ...'."
        )
    return 'SELECT * FROM "{}"'.format(tables[0].replace('"', '""'))


@contextmanager
def _explained(failure: Any, source: str, tables: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except failure as error:
        said = str(error).partition("\n")[0][:300].rstrip(".!")
        if any(words in said for words in ("not authorized", "authorization denied", "one statement")):
            raise FitlineError(_ONLY_SELECT) from None
        known = f"Its tables are {listing(tables, 20)}." if tables else "Check it, and close it elsewhere."
        raise FitlineError(f"Cannot query {source}: {said}. {known}") from None


def _from_sqlite(path: Path, options: ReadOptions, origin: Provenance) -> Table:
    import sqlite3

    reads = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)

    def only_reading(action: int, table: str | None, *_: Any) -> int:
        declares = (action, table) == (
            sqlite3.SQLITE_UPDATE,
            "sqlite_master",
        )  # As json_each does, in memory.
        return sqlite3.SQLITE_OK if action in reads or declares else sqlite3.SQLITE_DENY

    tables: list[str] = []
    with (
        _explained((sqlite3.Error, ValueError), origin.source, tables),
        closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database,
    ):
        listed = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        tables += [name for (name,) in database.execute(listed)]
        # A read-only connection could still attach a file, or copy itself with VACUUM INTO.
        database.set_authorizer(only_reading)
        database.set_progress_handler(lambda: 0, 1_000_000)  # Only running Python lets Ctrl-C through.
        cursor = database.execute(_query(options, tables, origin.source))
        if cursor.description is None:
            raise FitlineError(_ONLY_SELECT)
        names, parts = [column[0] for column in cursor.description], []
        while rows := cursor.fetchmany(max(1, 1_000_000 // len(names))):
            parts.append([_stored(cells) for cells in zip(*rows, strict=True)])
            count = sum(len(part[0]) for part in parts)
            check_limit(f"The result from {origin.source}", "cells", count * len(names), MOST_CELLS, _FEWER)

    def column(place: int) -> Stored:
        own = [part[place] for part in parts] or [np.empty(0)]
        return NumpyColumn(np.concatenate(own))

    return MemoryTable(names, column, sum(len(part[0]) for part in parts), options, origin)


def _stored(cells: Sequence[Any]) -> Any:
    """SQLite's columns may hold any mix of types."""
    types = set(map(type, cells))
    if types == {int} or (float in types and types <= {float, int, type(None)}):
        return np.array(cells, np.int64 if types == {int} else np.float64)
    return np.fromiter(cells, object, len(cells))


def _from_duckdb(path: Path, options: ReadOptions, origin: Provenance) -> Table:
    try:
        import duckdb
    except ImportError:
        raise FitlineError(f"DuckDB files need an extra. {install_hint('duckdb')}") from None
    import polars as pl

    tables: list[str] = []
    with (
        _explained((duckdb.Error, pl.exceptions.PolarsError), origin.source, tables),
        duckdb.connect(config=_DUCKDB_SETTINGS) as database,
    ):
        database.execute(_SEALED.format(str(path).replace("'", "''")))
        tables += [name for (name,) in database.execute("SHOW TABLES").fetchall()]
        query = _query(options, tables, origin.source)
        if [one.type for one in database.extract_statements(query)] != [duckdb.StatementType.SELECT]:
            raise FitlineError(_ONLY_SELECT)
        result = database.sql(query)
        frame = pl.DataFrame(result.limit(MOST_DUCKDB_CELLS // len(result.columns) + 1))
    cells = frame.height * frame.width
    check_limit(f"The result from {origin.source}", "cells", cells, MOST_DUCKDB_CELLS, _FEWER)
    table = open_frame(frame, options, origin)
    assert table
    return table
