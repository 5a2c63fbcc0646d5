"""A model reads new data as its own was read, also once it has been saved."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main
from fitline.errors import FitlineError


@pytest.fixture
def fitted(save, tmp_path):
    def fit(cells, formula="y ~ x", **reading):
        rows = "".join(f"{cell};{y}\n" for cell, y in zip(cells, [1, 4, 2, 8, 5, 7], strict=False))
        fitline.ols(formula, save("x;y\n" + rows, "fitted.csv"), **reading).save(tmp_path / "model.json")
        return fitline.load(tmp_path / "model.json")

    return fit


@pytest.mark.parametrize(
    ("cells", "reading", "new", "meant"),
    [
        (["1", "2", "-999", "5"], {"missing": -999}, ["-999", "3"], [None, 3]),
        (["1,200", "2,500", "4,000"], {"decimal": "."}, ["3,100", "7"], [3100, 7]),
        (["1,5", "2", "4"], {}, ["1.200", "7"], [1200, 7]),
        (["1,5", "2", "4"], {}, ["1.200", "0.25"], [1.2, 0.25]),
        (["1K", "2M", "4M"], {}, ["3M", "5M"], [3e6, 5e6]),
        (["1 b", "2", "4"], {"footnotes": "b"}, ["3 b", "5"], [3, 5]),
        (["5%", "7%", "9%"], {}, ["0.06", "0.5"], [0.06, 0.5]),
        (["13/01/2024", "14/01/2024", "02/03/2024"], {}, ["01/02/2024"] * 2, ["2024-02-01"] * 2),
        (
            ["13/01/2024", "14/01/2024", "02/03/2024"],
            {},
            ["01/02/2024", "01/13/2024"],
            ["2024-01-02", "2024-01-13"],
        ),
    ],
)
def test_new_files_are_read_alike(fitted, save, cells, reading, new, meant):
    model = fitted(cells, **reading)
    path = save("x;y\n" + "".join(f"{cell};3\n" for cell in new))
    clean = {"x": meant, "y": [3, 3]}
    np.testing.assert_array_equal(model.predict(path), model.predict(clean))
    np.testing.assert_array_equal(model.predict([path, path])[2:], model.predict(clean))
    np.testing.assert_allclose(model.update(path).update(path).coef, model.update(clean).update(clean).coef)


def test_a_missing_mark_holds_in_any_container(fitted):
    dd = pytest.importorskip("dask.dataframe")
    model, frame = fitted([1, 2, -999, 5], missing=-999), pd.DataFrame({"x": [-999, 3]})
    others = [frame.to_numpy(float), pl.from_pandas(frame).lazy(), iter([frame]), dd.from_pandas(frame, 2)]
    for new in (frame, *others):
        assert np.isnan(model.predict(new)).tolist() == [True, False]
    assert np.isnan(model.predict({"x": -999}))
    assert np.isnan(model.predict(frame, missing=3)).tolist() == [False, True]


def test_an_option_wins(fitted, save):
    model = fitted(["1,5", "2", "4"])
    assert model.predict(save("x;z\n1.200;1\n"), decimal=".") == model.predict({"x": 1.2})


@pytest.mark.parametrize("text", ["x,z\n1.200,1\n", "x;z\n1.200;0.5\n"])
def test_new_data_that_speaks_against_the_model_is_a_stop(fitted, save, text):
    with pytest.raises(FitlineError, match="--decimal"):
        fitted(["1,5", "2", "4"]).predict(save(text))


def test_a_late_contradiction_is_not_predicted_from(fitted, save, small_chunks, monkeypatch):
    monkeypatch.setattr("fitline.data.table.map_in_order", lambda work, items: (work(item) for item in items))
    model, path = fitted(["1,5", "2", "4"]), save("x;y\n" + "1.200;1\n" * 40_000 + "0.25;1\n")
    # Once the first predictions are out, the pass cannot start again.
    with pytest.raises(FitlineError, match="--decimal"):
        model.predict(path)
    np.testing.assert_allclose(model.update(path).coef, model.update(path, decimal=".").coef)


def test_a_bare_number_is_no_percentage(fitted, save):
    model = fitted(["5%", "7%", "9%"])
    for new in ({"x": 5}, [5], np.array([5.0]), pd.DataFrame({"x": [0.05, 5]}), save("x,y\n5,1\n")):
        with pytest.raises(FitlineError, match="5% or 500%"):
            model.predict(new)


@pytest.mark.parametrize(("cells", "new"), [([10, 20, 30], "40%"), ([100_000, 200_000, 400_000], "500K")])
def test_a_sign_that_scales_is_not_dropped_against_plain_numbers(fitted, save, cells, new):
    fit, path = fitted(cells), save(f"x,y\n{new},4\n", "new.csv")
    for job in (fit.predict, fit.update):
        with pytest.raises(FitlineError, match="fitted on plain numbers"):
            job(path)


def test_percentages_suit_a_model_of_fractions(fitted):
    fit = fitted([0.1, 0.2, 0.4])
    assert fit.predict({"x": ["30%"]}) == pytest.approx(fit.predict({"x": [0.3]}))


def test_levels_are_found_however_the_number_comes(fitted, save):
    doses = fitted(["0.5", "1.0", "2.50"] * 2, "y ~ C(x)")
    assert doses.predict({"x": [0.5, 1, 2.5]}).tolist() == pytest.approx([4.5, 4.5, 4.5])
    assert doses.predict(save("x,z\n1.0,1\n")) == pytest.approx(4.5)
    stored = fitline.ols("y ~ C(x)", {"x": [0.5, 1, 1], "y": [1, 2, 4]})
    assert stored.predict(save("x,z\n0.50,1\n1.0,1\n")).tolist() == pytest.approx([1, 3])
    with pytest.raises(FitlineError, match=r"1\.10"):
        fitted(["1.1", "1.2"] * 2, "y ~ C(x)").predict(save("x,z\n1.10,1\n"))


def test_na_stays_what_it_was(fitted, save):
    new = save("x,z\nNA,1\nEU,1\nAS,1\n")
    assert fitted(["NA", "EU", "AS", "AS"]).predict(save("x,z\nNA,1\n", "one.csv")) == pytest.approx(1)
    assert np.isnan(fitted(["NA", "EU", "AS", "AS", "Other"]).predict(new)[0])


UNUSED = ["12E3", "+4917012345", "1.10", "(3)", 'He said, "hi"', "2,5", "007", "5%", "31/01/2024", "NA", " 7"]


@pytest.mark.parametrize("rows", [3, 600], ids=["small", "large"])
@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx"])
def test_predict_copies_unused_columns_exactly(fitted, tmp_path, small_chunks, form, rows):
    fitted([1, 2, 4])
    unused = pl.DataFrame({f"u{place}": [cell] * rows for place, cell in enumerate(UNUSED)})
    unused.with_columns(x=pl.int_range(rows)).write_csv(tmp_path / "new.csv")
    paths = [str(tmp_path / name) for name in ("model.json", "new.csv", f"out.{form}")]
    assert CliRunner().invoke(main, ["predict", *paths[:2], "-o", paths[2]]).exit_code == 0
    if form == "xlsx":
        last = list(openpyxl.load_workbook(paths[2]).active.values)[-1]
    else:
        last = (
            pl.read_csv(paths[2], infer_schema=False) if form == "csv" else pl.read_parquet(paths[2])
        ).row(-1)
    assert list(last[: len(UNUSED)]) == UNUSED


@pytest.mark.parametrize("rows", [1, 3000], ids=["small", "large"])
def test_predict_keeps_1_apart_from_1_point_0(fitted, save, tmp_path, small_chunks, rows):
    fitted([1, 2, 4])
    new, out = save("x,code,size\n" + "1,1,1.0\n" * rows + "2,1.0,2.5\n", "new.csv"), tmp_path / "out.parquet"
    CliRunner().invoke(main, ["predict", str(tmp_path / "model.json"), str(new), "-o", str(out)])
    assert pl.read_parquet(out).select("code", "size").tail(2).rows() == [("1", 1.0), ("1.0", 2.5)]


def test_groups_are_found_by_number_unless_two_share_one(save):
    for codes, keys in ((["0.50", "1.0"], [0.5, 1]), (["1.1", "1.10"], ["1.1", "1.10"])):
        path = save("g,y\n" + "".join(f"{code},{y}\n" for y, code in enumerate(codes * 2)))
        fits = fitline.ols("y ~ 1", path, by="g")
        assert [fits[key].coef[0] for key in keys] == pytest.approx([1, 2])


def test_a_late_fraction_among_whole_levels_is_predicted_from(fitted, save, small_chunks):
    path = save("x,y\n" + "1.0,1\n" * 90_000 + "2.5,1\n")
    np.testing.assert_allclose(fitted(["1.0", "2.5"] * 2, "y ~ C(x)").predict(path)[-2:], [1.5, 6])
