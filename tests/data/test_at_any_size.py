"""Awkward cells give the right fit in a small file, and in one that an unused column makes large."""

import bz2

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main
from fitline.data.source import open_table
from fitline.errors import FitlineError

ROWS = 3000
Y = np.arange(ROWS) % 7 + np.arange(ROWS) % 3 * 2.0


def column(cells):
    return (list(cells) * ROWS)[:ROWS]


@pytest.fixture(params=[0, 400], ids=["small", "large"])
def written(request, save):
    def write(cells, name="data.csv", pack=bytes):
        rows = "".join(f"{x};{y:g};w{'w' * request.param}\n" for x, y in zip(column(cells), Y, strict=True))
        path = save(pack(f"x;y;unused\n{rows}".encode()), name)
        assert open_table(path).in_memory == (not request.param)
        return path

    return write


def assert_fits_as(fit, meant, formula="y ~ x"):
    clean = fitline.ols(formula, {"x": meant, "y": np.resize(Y, len(meant))})
    assert fit.n == clean.n
    np.testing.assert_allclose(fit.coef, clean.coef, rtol=1e-9)


@pytest.mark.parametrize(
    ("cells", "formula", "levels"),
    [
        (["1Story", "2Story", "1.5Fin"], "y ~ x", 3),
        (["1Story", "2Story"], "y ~ x", 2),
        (["1.1", "1.10", "1.2"], "y ~ C(x)", 3),
        (["NA", "EU", "AS", "AF"], "y ~ x", 4),
    ],
)
def test_factors(written, cells, formula, levels):
    fit = fitline.ols(formula, written(cells))
    assert (fit.n, len(fit.coef)) == (ROWS, levels)
    means = [Y[place::levels].mean() for place in range(levels)]
    np.testing.assert_allclose(fit.predict({"x": cells}), means)


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (range(20240101, 20240101 + ROWS), range(20240101, 20240101 + ROWS)),
        (["20140624T000000", "20150101T120000"], np.array(["2014-06-24", "2015-01-01T12"], "M8[s]")),
        (["1/31/24 13:05", "2/1/24 9:00"], np.array(["2024-01-31T13:05", "2024-02-01T09"], "M8[s]")),
    ],
    ids=["invoices", "compact times", "American times"],
)
def test_numbers_and_dates(written, cells, meant):
    assert_fits_as(fitline.ols("y ~ x", written(cells)), np.resize(meant, ROWS))


def test_words_above_numbers(written):
    path = written(["pending"] * 500 + list(range(2500)))
    with pytest.raises(FitlineError, match="'pending' in line 2 "):
        fitline.ols("y ~ x", path)
    assert_fits_as(fitline.ols("y ~ x", path, missing="pending"), [None] * 500 + list(range(2500)))


def test_one_reading_for_two_files(written):
    paths = [written(["5.100", "10"], "a.csv"), written(["1.200", "2,5"], "b.csv")]
    assert_fits_as(fitline.ols("y ~ x", paths), column([5100, 10]) + column([1200, 2.5]))


def test_a_factor_that_the_first_file_leaves_empty(written):
    paths = [written([""], "a.csv"), written(["a", "b"], "b.csv.bz2", lambda text: bz2.compress(text, 1))]
    assert_fits_as(fitline.ols("y ~ x", paths), column([None]) + column("ab"))


def test_a_model_of_percentages_stops_at_a_bare_number(written):
    fit = fitline.ols("y ~ x", written(["5%", "7%", "9%"]))
    with pytest.raises(FitlineError, match="5% or 500%"):
        fit.predict(written([5], "new.csv"))


def run(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_commands_remember_how_the_fitted_file_was_read(written, tmp_path):
    model, out = tmp_path / "model.json", tmp_path / "out.parquet"
    old, new = written(["1,200", "-999", "3,400"]), written(["2.100", "-999", "7"], "new.csv")
    run("fit", old, "y ~ x", "--missing", "-999", "--decimal", ",", "--save", model)
    run("predict", model, new, "-o", out)
    meant = column([2100, None, 7])
    np.testing.assert_allclose(pl.read_parquet(out)["predicted_y"], fitline.load(model).predict({"x": meant}))
    run("update", model, new)
    assert_fits_as(fitline.load(model), column([1.2, None, 3.4]) + meant)
    assert_fits_as(fitline.load(model).update(new), column([1.2, None, 3.4]) + 2 * meant)


@pytest.mark.parametrize("rows", [2, 4000])
@pytest.mark.parametrize("flag", ["true", "1"])
def test_json_keeps_the_text_true_apart_from_the_boolean(save, small_chunks, rows, flag):
    path = save(f'{{"text": "true", "flag": {flag}}}\n' * rows, "data.jsonl")
    assert fitline.read(path).unique().rows() == [("true", "True" if flag == "true" else 1)]


def test_a_short_row_is_noted_though_quotes_hold_separators(written, save):
    lines = written(range(ROWS)).read_text().replace(";w", ';"a;b" w').replace('" w', "w").splitlines()
    lines = [line + '"' * (number > 0) for number, line in enumerate(lines)]
    lines[2500] = "2499"
    fit = fitline.ols("y ~ x", save("\n".join(lines)))
    assert fit.n == ROWS - 1
    assert "Cells absent from the end of line 2501 were read as missing." in fit.notes


def test_late_cells_of_an_unnamed_column_are_noted(written, save):
    lines = [line + ";" for line in written(range(ROWS)).read_text().splitlines()]
    lines[2500] += "check this"
    fit = fitline.ols("y ~ x", save("\n".join(lines)))
    assert fit.n == ROWS
    assert any("has no name" in note for note in fit.notes)


def test_one_late_currency_sign(written):
    numbers = np.arange(ROWS) * 1.25
    assert_fits_as(fitline.ols("y ~ x", written([*numbers[:-2], "$5", 7])), [*numbers[:-2], 5, 7])
