"""Finding the table in a small text file."""

import bz2
import gc
import gzip
import io

import pytest

import fitline
from fitline.data.files import pipe
from fitline.data.source import open_table, read
from fitline.errors import FitlineError

BODY = "1,10.5\n2,20.25\n4,15\n"
ROWS = [(1, 10.5), (2, 20.25), (4, 15)]


@pytest.mark.parametrize(
    "text",
    [
        "Survey of 2024\n\nx,y\n" + BODY,
        "Prices, in dollars\nx,y\n" + BODY,
        "Some prose that runs on, and on, and on.\n" * 12 + "x,y\n" + BODY,
        "Year,2024\nSite,North\n\nx,y\n" + BODY,
        "Rate,100\nx,y\n" + BODY,
        "# made by: a logger\n# x,y\n" + BODY,
        pytest.param("# a remark\n" * 900 + "x,y\n" + BODY, id="900 comments"),
        "sep=,\nx,y\n" + BODY,
        "x,y\ncm,kg\n" + BODY,
        "x,y\n,(dollars)\n" + BODY,
        "x,y\nfurlongs,stones\n" + BODY,
        "Values,Values\nx,y\n" + BODY,
        "x,y\n" + BODY + "Total,45.75\n",
        "x,y\n" + BODY + "Mean,15.25\n\nSource: a book, page 3\n",
        "x,y\n" + BODY + "* provisional\n",
        "x,y\n" + BODY + "Min,10.5\nMax,20.25\n(3 rows)\n",
        "3\nx,y\n" + BODY,
        "x,y\n1,10.5\n# recalibrated\n2,20.25\nx,y\n4,15\n",
        "x,y\n1,10.5\n2,20.25\nSubtotal,30.75\n4,15\n",
        "```csv\nx,y\n" + BODY + "```\n",
        "| x | y |\n|---|---|\n| 1 | 10.5 |\n| 2 | 20.25 |\n| 4 | 15 |\n",
    ],
)
def test_what_is_not_data_is_skipped_with_a_note(save, text):
    table = open_table(save(text))
    frame = read(table)
    assert (frame.columns, frame.rows()) == (["x", "y"], ROWS)
    assert "Skipped" in table.notes([])[0]


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n\n1,10.5\n  \n2,20.25\n,\n4,15\n,\n",
        ",x,,y,\n,1,,10.5,\n,2,,20.25,\n,4,,15,\n",
        "x,y\n1,10.5,\n2,20.25,\n4,15,",
        "x,y\r1,10.5\r2,20.25\r4,15\r",
        '"x", "y"\r\n"1", "10.5"\n2 , 20.25\r4,15',
        "  x     y\n  1  10.5\n  2\t20.25  \n  4    15\n",
        "x y\n1 10,5\n2 20,25\n4 15\n",
        "# x y\n1 10.5\n2 20.25\n4 15\n",
        "x\t\ty\n1\t\t10.5\n2\t20.25\n4\t\t15\n",
        "x;y\n1;10,5\n2;20,25\n4;15\n",
        ("x,y\n" + BODY).encode("utf-16"),
        ("x,y\n" + BODY).encode("utf-8-sig"),
        gzip.compress(("x,y\n" + BODY).encode("utf-16"), mtime=0),
        bz2.compress(("x,y\n" + BODY).encode()),
        bz2.compress(("x,y\n" + BODY).encode(), 1),
    ],
)
def test_dialects(save, content):
    frame = read(save(content))
    assert (frame.columns, frame.rows()) == (["x", "y"], ROWS)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (BODY, ["c1", "c2"], 3),
        ("Results\n" + BODY, ["c1", "c2"], 3),
        ("NA,NA\n" + BODY, ["c1", "c2"], 4),
        ("1850,2000\n1200,1500\n900,1100\n", ["c1", "c2"], 3),
        ("Oslo,2019,1.5\nBern,2020,2.5\nRome,2021,3.5\n", ["c1", "c2", "c3"], 3),
        ("Oslo,1.5\nBern,2.5\n", ["c1", "c2"], 2),
        ("country,1990,2000\nPeru,65.5,70.1\nChad,47,48.2\n", ["country", "1990", "2000"], 2),
        ("1990,2000\n65.5,70.1\n47.5,48.2\n", ["1990", "2000"], 2),
        ("dose,0.5,1.5\n1,2,3\n4,5,7\n", ["dose", "0.5", "1.5"], 2),
        (",0,1\n0,1.5,2.5\n1,3.5,4.5\n", ["c1", "0", "1"], 2),
        ("year built\n1990\n2001\n", ["year built"], 2),
        ("x\n1,5\n2,25\n3\n", ["x"], 3),
        ("city\nNew York\nSan Jose\n", ["city"], 2),
        ("day\n31 Jan 2024\n1 Feb 2024\n", ["day"], 2),
        ("x,y\n", ["x", "y"], 0),
        ("x,y\n1,2\n", ["x", "y"], 1),
        ("g,x,y\nAruba,,\nPeru,1,2\nChad,3,5\nZambia,,\n", ["g", "x", "y"], 4),
        ("grade,y\nGood,3\nPoor,1\nAverage,5\n", ["grade", "y"], 3),
        ("x,y\n1,2\n2,4\n3,6\n", ["x", "y"], 3),
        ("name,y\nTrix,3\nKix,1\nTotal Raisin Bran,2\n", ["name", "y"], 3),
        ("g,y\nTotal,6\na,1\nb,2\nc,3\n", ["g", "y"], 3),
        ("g,x,y\na,1,2\nb,3,4\nc,5,7\nAll regions,9,13\n", ["g", "x", "y"], 3),
        ("g,2019,2020\n,USD,USD\nOslo,100,200\nBern,150,170\n", ["g", "2019", "2020"], 2),
        ("d,y\n31 janv. 2024,1\n1 mars 2024,2\n", ["d", "y"], 2),
        ("m,s\n" + BODY, ["m", "s"], 3),
        ("sale price,area\nin dollars,m2\n" + BODY, ["sale price", "area"], 3),
    ],
)
def test_header_and_extent(save, text, names, rows):
    frame = read(save(text))
    assert (frame.columns, frame.height) == (names, rows)


@pytest.mark.parametrize(
    "text",
    [
        ",x,y\n0,1,10.5\n1,2,20.25\n2,4,15\n",
        "Unnamed: 0,x,y\n0,1,10.5\n1,2,20.25\n2,4,15\n",
        '"x" "y"\n"1" 1 10.5\n"2" 2 20.25\n"3" 4 15\n',
        '"x","y"\n"a",1,10.5\n"b",2,20.25\n"c",4,15\n',
    ],
)
def test_row_names_are_set_aside(save, text):
    table = open_table(save(text))
    assert read(table).drop(table.row_name_columns).rows() == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n1,10,5\n2,20,25\n4,15,1\n", "Line 2 .* has 3 cells"),
        ("x;y;\n1;10;5\n2;20;25\n4;15;\n", "cut in two"),
        ("x y z\n1 2 3\n4 5\n6 7 8\n9 1 2\n", "Line 3 .* has 2 cells"),
        ('g,y\na,1\n"b,2\nc,3\nd,4\n', "quote opens in line 3"),
        ("x,x\n1,2\n3,4\n", "More than one column is named 'x'"),
        ("x,y\n\n1,2\n3,oops\n5,6\n", "'oops' in line 4"),
        ("g,y\na,oops\nb,2\nc,3\nd,4\n", "'oops' in line 2"),
        ("g,y\nNew York,oops\nb,2\nc,3\nd,4\n", "'oops' in line 2"),
        ("g,y\na,1\nb,2\nc,3\nd,oops\n", "'oops' in line 5"),
        ("x,y\n1,oops\n2,3\n4,5\n6,7\n", "'oops' in line 2"),
        ("x,y\n1,2\n2,3\noops,5\n6,7\n8,9\n1,1\n", "'oops' in line 4"),
        ("x,y,z\n1,2,3\n2,3,4\n4,5,6\noops,,7\n", "'oops' in line 5"),
        ("<!DOCTYPE html><html>", "web page"),
        (bytes(range(256)), "neither text"),
        (gzip.compress(b"x,y\n1,2\n" * 50, mtime=0)[:-12], "Cannot read"),
    ],
)
def test_a_fault_is_named(save, content, message):
    with pytest.raises(FitlineError, match=message):
        read(save(content))


def test_options_overrule_the_guess(save):
    assert read(save("1,2\n" + BODY), header=True).columns == ["1", "2"]
    assert read(save("a,b\nc,d\n"), header=False).height == 2
    assert read(save("a,b\n1,2\nx,y\n" + BODY), skip_rows=2).rows() == ROWS
    assert read(save("x:y\n1:2\n"), sep=":").rows() == [(1, 2)]
    assert read(save("город,y\nТверь,1\n".encode("cp1251")), encoding="cp1251").row(0) == ("Тверь", 1)
    assert read(save("g,y\nZürich €,1\n".encode("cp1252"))).row(0) == ("Zürich €", 1)


def test_limits(save):
    with pytest.raises(FitlineError, match="100,000 columns"):
        read(save("1," * 200_000))
    with pytest.raises(FitlineError, match="bytes a line"):
        read(save(gzip.compress(b"1" * 20_000_000, 1)))


@pytest.mark.parametrize(
    "rows",
    [
        ["0,0.000", "5,0.041", "10,0.082", "15,0.121", "20,0.164", "50,0.408"],
        [f"{x},{2 * x},{7 * x}" for x in (0, 5, 10, 15, 20, 50)],
        [f"{2**power},{3 * 2**power}" for power in range(35)],
        ["1,9,4", "2,3,8", "7,1,2", "4,6,1", "3,2,9", "17,21,24"],
        [*(BODY * 2).split(), ",91.5"],
    ],
    ids=["two columns", "proportional", "doubling", "three columns", "an empty cell"],
)
def test_a_row_that_may_be_a_total_by_chance_is_never_dropped_unasked(save, rows):
    def height(lines, **options):
        return read(save("\n".join(lines)), **options).height

    with pytest.raises(FitlineError, match=f"Line {len(rows)} of .*--totals skip.*--totals keep"):
        height(rows)
    assert height(rows, totals="keep") == len(rows)
    assert height(rows, totals="skip") == len(rows) - 1
    assert height([*rows[:-1], "Total," + rows[-1].partition(",")[2]]) == len(rows) - 1


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",A,,B,\ng,x,y,x,y\na,1,2,3,4\nb,5,6,7,9\n", ["g", "A x", "A y", "B x", "B y"]),
        ("day,Heat,\n,low,high\n1,2,3\n2,5,6\n", ["day", "Heat low", "high"]),
        ("id,Scores,,\n,x,y,z\n1,2,3,4\n2,5,6,7\n", ["id", "x", "y", "z"]),
        ("#  year   heat   rain\n   2001   10.5   20.5\n   2002   11.5   21.5\n", ["year", "heat", "rain"]),
        ("# mean heat\n2001 10.5 20.5\n2002 11.5 21.5\n", ["c1", "c2", "c3"]),
        (
            "#        mean heat   rain\n 2001       10.5     20.5\n 2002       11.5     21.5\n",
            ["c1", "c2", "c3"],
        ),
        ("year   heat\n2001   10.5   Provisional\n2002   11.5   Provisional\n", ["year", "heat"]),
    ],
)
def test_a_name_is_given_only_to_its_own_column(save, text, names):
    assert read(save(text)).columns == names


def test_the_advice_for_names_that_do_not_fit(save):
    path = save("Title\nyear mean heat\n2001 -10.5\n2002 41.5\n")
    with pytest.raises(FitlineError, match="--skip-rows 2 --no-header"):
        read(path)
    assert read(path, skip_rows=2, header=False).rows() == [(2001, -10.5), (2002, 41.5)]


@pytest.mark.parametrize(
    "second",
    [
        "\nh,u,v\n" + "a,1,2\n" * 30,
        "\nBy year\nx,y\n" + BODY * 10,
        "y,x\n" + BODY * 10,
        "\nx,z\n" + BODY * 10,
    ],
)
def test_tables_are_never_pooled_or_chosen_unasked(save, second):
    path = save("x,y\n" + BODY + second + "\nSource: a book\n")
    with pytest.raises(FitlineError, match="more than one table"):
        read(path)
    assert read(path, table=1).rows() == ROWS
    assert read(path, table=2).height == 30


@pytest.mark.parametrize("second", ['"b,2,3', 'b",2,3'])
@pytest.mark.parametrize("above", [5, 3000])
def test_two_stray_quotes_swallow_no_rows(save, small_chunks, second, above):
    path = save("g,x,y\n" + "a,1,2\n" * above + '"a,1,2\n' + "a,1,2\n" * 50 + second + "\nc,4,5\n")
    with pytest.raises(FitlineError, match=f"quote opens in line {above + 2} "):
        read(path)


def test_a_temporary_copy_is_closed_before_it_is_read(monkeypatch, tmp_path):
    monkeypatch.setattr(pipe, "_OPEN_FILES", "no such folder")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    table = open_table(io.StringIO("x,y\n" + BODY))
    assert read(table).rows() == ROWS
    del table
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_sections_are_pooled_only_on_request(save):
    path = save("North\nx,y\n" + BODY + "\nSouth\nx,y\n" + BODY + "\nEast: no header\n" + BODY)
    assert read(path, table="all").rows() == ROWS * 3
    assert read(path, table=2).rows() == read(path, table=3).rows() == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x:y\n1:2\n2:4\n3:7\n", "set --sep"),
        ('"x,y"\n"1,2"\n"2,4"\n"3,7"\n', "quotes around whole lines"),
        ("g,x,y\n" + "a,1,2\n" * 5 + '"a \\"b, c\\"",3,7\n', "must be doubled"),
    ],
)
def test_a_file_that_is_split_wrongly_is_told_why(save, text, cause):
    with pytest.raises(FitlineError, match=cause):
        fitline.ols("y ~ x", save(text))


def test_cells_of_many_lines_in_every_row_are_read_a_chunk_at_a_time(save, small_chunks, monkeypatch):
    monkeypatch.setattr("fitline.data.files.delimited.LONGEST_LINE", 20_000)
    rows = [(i, "a\n" * 9 + "b", f'"{i}"\nc') for i in range(20_000)]
    text = "x,p,q\n" + "".join(f'{i},"{p}","""{i}""\nc"\n' for i, p, _ in rows)
    assert read(save(text)).rows() == rows
    with pytest.raises(FitlineError, match=f"Line {2 + 11 * len(rows)} "):
        read(save(text + "1,a,b,4\n2,a,b\n"))


@pytest.mark.parametrize("stray", ["12abc", "high", "Total"])
def test_a_stray_word_is_not_lost_among_repeated_headers(save, small_chunks, stray):
    page = "x,y\n" + "".join(f"{i},{i % 7}.5\n" for i in range(50))
    assert fitline.ols("y ~ x", save(page * 200)).n == 10_000
    with pytest.raises(FitlineError, match=r"ine 5152\b"):
        fitline.ols("y ~ x", save(page * 101 + f"{stray},3.5\n" + page * 99))
