"""Files laid out as downloads and lab exports are, each with its right fit."""

import json
from pathlib import Path

import pytest

import fitline
from fitline.data.files import columnar, text

FOLDER = Path(__file__).with_name("awkward")
CASES = json.loads((FOLDER / "cases.json").read_text("utf-8"))
ADVICE = {
    "two_stacked_tables.csv": ("--table 1", {"table": 1}),
    "shift_jis.csv": ("--encoding", {"encoding": "shift-jis"}),
    "letter_flags.tsv": ("--footnotes", {"footnotes": "b"}),
}


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("case", CASES, ids=[case["file"] for case in CASES])
def test_the_fit_is_right_at_once_or_after_the_advice(case, size, save, monkeypatch):
    path = FOLDER / case["file"]
    if size == "large" and path.suffix == ".parquet":
        monkeypatch.setattr(columnar, "_MOST_CELLS_HELD", 1)
    elif size == "large" and path.suffix != ".xlsx":  # A workbook is never streamed.
        monkeypatch.setattr(text, "SMALL_FILE", 4000)
        lines = path.read_bytes().splitlines()
        padded = [line + b" " * 1000 for line in lines[-8:]]
        path = save(b"\n".join([*lines[:-8], *padded]), path.name)
        assert not next(text.TextFile(path, "", "latin-1").chunks())[1]
    flag, options = ADVICE.get(case["file"], ("", {}))
    if flag:
        with pytest.raises(fitline.FitlineError, match=flag):
            fitline.ols(case["formula"], path)
    fit = fitline.ols(case["formula"], path, **options)
    assert fit.n == case["n"]
    assert list(fit.coef) == pytest.approx(list(case["coefficients"].values()), rel=1e-9)


def test_no_name_is_given_to_the_wrong_column():
    with pytest.raises(fitline.FitlineError, match=r"no column '(date|average)'"):
        fitline.ols("average ~ date", FOLDER / "comment_header_shifted.txt")
    frame = fitline.read(FOLDER / "stacked_header.xlsx")
    assert (frame["Date"][0], frame["RATIO"][0], frame["Real Stock Returns"][1]) == (2001.01, 12.07, 1.02)


def test_the_second_table_can_be_chosen_and_a_third_cannot():
    path = FOLDER / "two_stacked_tables.csv"
    assert fitline.read(path, table=2)["MKT"].to_list() == [21.4, -17.25, 9.9]
    with pytest.raises(fitline.FitlineError, match="no table 3"):
        fitline.read(path, table=3)
