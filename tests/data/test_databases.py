import json
import sqlite3
from contextlib import closing

import duckdb
import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main
from fitline.data.files import databases

ROWS = "(1, 2.5, 'a', '2020-01-31'), (2, NULL, 'b', '2020-02-01'), "
ROWS += "(3, 6.5, NULL, NULL), (5, 9, 'a', '2021-01-01')"


@pytest.fixture(params=["sqlite", "duckdb"])
def database(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "Jo's #1 100%.db"
    with closing((sqlite3 if request.param == "sqlite" else duckdb).connect(str(path))) as connection:
        connection.execute('CREATE TABLE "my sales" (x INTEGER, y DECIMAL(5, 2), g TEXT, day DATE)')
        connection.execute(f'INSERT INTO "my sales" VALUES {ROWS}')
        connection.commit()
    return path


def test_a_lone_table_needs_no_query(database):
    data = fitline.read(database)
    assert data.select("x", "y", "g").rows() == [(1, 2.5, "a"), (2, None, "b"), (3, 6.5, None), (5, 9, "a")]
    assert data["day"].dt.month().to_list() == [1, 2, None, 1]


def test_several_tables_are_listed(database):
    is_sqlite = database.read_bytes().startswith(b"SQLite")
    with closing((sqlite3 if is_sqlite else duckdb).connect(str(database))) as connection:
        connection.execute("CREATE TABLE stock (n INTEGER)")
    with pytest.raises(fitline.FitlineError, match=r"my sales, stock.*--query"):
        fitline.read(database)


def test_the_commands_take_a_query(database):
    query = [
        "--query",
        'WITH s AS (SELECT * FROM "my sales") SELECT x, 2 * x + 1 AS z, g FROM s WHERE x > 1;',
    ]
    fitted = CliRunner().invoke(main, ["fit", str(database), "z ~ x", *query, "--json", "--save", "m.json"])
    assert json.loads(fitted.stdout)["n"] == 3
    lines = CliRunner().invoke(main, ["predict", "m.json", str(database), *query]).stdout.splitlines()
    assert [float(line.split(",")[3]) for line in lines[1:]] == pytest.approx([5, 7, 11])


@pytest.mark.parametrize(
    "query",
    [
        'DELETE FROM "my sales" RETURNING x',
        'SELECT 1; DROP TABLE "my sales"',
        "CREATE TEMP TABLE t AS SELECT 1",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "COPY \"my sales\" TO 'other.csv'",
        "SELECT * FROM read_csv('beside.csv')",
        "PRAGMA journal_mode = WAL",
        "UPDATE sqlite_master SET sql = ''",
        "SET enable_external_access = true",
        "SELECT nothing FROM nowhere",
        "",
    ],
)
def test_a_query_can_only_read_its_own_file(database, tmp_path, query):
    (tmp_path / "beside.csv").write_text("x\n1\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(fitline.FitlineError, match=r"one SELECT|Cannot query"):
        fitline.read(database, query=query)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_result_past_the_limit_is_refused(database, monkeypatch):
    monkeypatch.setattr(databases, "MOST_CELLS", 10)
    monkeypatch.setattr(databases, "MOST_DUCKDB_CELLS", 10)
    with pytest.raises(fitline.FitlineError, match="limit of 10 cells"):
        fitline.read(database)


def test_other_data_takes_no_query(twelve):
    for data in (twelve, "example:diabetes"):
        with pytest.raises(fitline.FitlineError, match="SQLite or DuckDB"):
            fitline.ols("y ~ x", data, query="SELECT 1")
