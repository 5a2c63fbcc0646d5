"""Printing results where standard output is not UTF-8."""

import io
import os
import subprocess
import sys

import polars as pl
import pytest

import fitline


def printed(monkeypatch, encoding, make):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    print(make(), flush=True)
    return stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp932", "cp437", "koi8-r"])
@pytest.mark.parametrize("pandas", [False, True])
def test_every_kind_of_result_prints(monkeypatch, twelve, encoding, pandas):
    data = twelve.with_columns(h=pl.Series(["Tromsø", "价格😀"] * 6))
    data = data.to_pandas() if pandas else data
    fit = fitline.ols("y ~ x * h", data)
    for make in (
        lambda: fit,
        fit.coefficients,
        lambda: fitline.table([fit]),
        lambda: fitline.table([fit]).to_markdown(),
        lambda: fitline.describe(data),
        lambda: fitline.ols("y ~ x", data, by="h"),
    ):
        assert r"\U0001f600" in printed(monkeypatch, encoding, make)
    assert "Residuals" in printed(monkeypatch, encoding, fit.anova)


def test_stand_ins_are_legible_and_keep_columns_in_line(monkeypatch, twelve):
    fit = fitline.ols("y ~ x * h", twelve.with_columns(h=pl.Series(["a", "价格"] * 6)))
    assert "\nR2 " in printed(monkeypatch, "cp932", lambda: fit)
    assert "\nR² " in printed(monkeypatch, "cp1252", lambda: fit)
    table = printed(monkeypatch, "ascii", lambda: fitline.table([fit], stars=False, below=None))
    rows = table.split("\n\n")[1].splitlines()
    assert rows[-1].startswith(r"x x h: \u4ef7\u683c") and len(set(map(len, rows))) == 1
    frame = printed(monkeypatch, "cp1252", fit.anova).splitlines()[1:]
    assert frame[0].startswith("+---") and len(set(map(len, frame))) == 1


def test_files_frames_and_utf8_are_left_alone(monkeypatch, twelve, tmp_path):
    fit, settings = fitline.ols("y ~ x", twelve), pl.Config.state()
    printed(monkeypatch, "ascii", fit.anova)
    assert "R²" in fitline.table([fit]).save(tmp_path / "t.txt").read_text("utf-8")
    assert type(fit.anova()) is pl.DataFrame and pl.Config.state() == settings
    assert "┌" in printed(monkeypatch, "utf-8", fit.anova) and sys.stdout.errors == "strict"


def test_a_script_prints_a_single_row():
    program = r"""import fitline
print(fitline.ols("y ~ g", {"y": [1, 2, 4, 7], "g": ["a", "\u4ef7"] * 2})["g[\u4ef7]"])"""
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    assert rb"g[\u4ef7]" in subprocess.check_output([sys.executable, "-c", program], env=environment)
