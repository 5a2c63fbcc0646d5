import os
import sqlite3

import duckdb
import gappy
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fitline
from fitline.cli import main
from fitline.output import sql


def in_sqlite(expression, data):
    database = sqlite3.connect(":memory:")
    data.to_sql("t", database)
    return np.array(database.execute(f"SELECT {expression} FROM t").fetchall(), float).ravel()


def in_duckdb(expression, data):
    database = duckdb.connect(config={"threads": 1})
    database.register("t", data)
    return np.array(database.execute(f"SELECT {expression} FROM t").fetchall(), float).ravel()


def agrees(fit, data, **options):
    expected = fit.predict(data, **{"unseen": "blank", **options})
    finite = np.where(np.isinf(expected), np.nan, expected)
    for run in (in_sqlite, in_duckdb):
        assert run(fit.to_sql(**options), data) == pytest.approx(finite, rel=1e-9, nan_ok=True)
    return expected


def new_rows():
    data = gappy.table(40, seed=1, gaps=0.15)
    data.loc[:3, "g"], data.loc[2:5, "h"], data.loc[6, "b"], data.loc[7, "a"] = "new", "new", None, 60.0
    return data


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("formula", gappy.FORMULAS)
def test_sql_predicts_as_the_fit_does(formula):
    filled = fitline.ols(formula, gappy.table(gaps=0.1), impute=True)
    assert not np.isnan(agrees(filled, new_rows(), scale="original", unseen="average")).any()
    agrees(fitline.ols(formula, gappy.table()), gappy.table(40, seed=1))


def test_gaps_and_unseen_levels_give_null():
    for formula in ("y ~ a + g * h", "y ~ a | g + h"):
        for unseen in ("blank", "average"):
            assert np.isnan(agrees(fitline.ols(formula, gappy.table()), new_rows(), unseen=unseen)).any()


def test_other_methods_and_groups():
    data = gappy.table()
    for method in (fitline.ridge, fitline.robust, fitline.quantile, fitline.best_subset):
        agrees(method("y ~ a + b + g", data), new_rows())
    agrees(fitline.iv("y ~ g | a ~ I(a + b)", data), new_rows())
    agrees(fitline.ols("log(y) ~ scale(a) + g", data, by=["h", "k"]), new_rows(), scale="original")
    agrees(fitline.lasso("y ~ a + b + w + h", data, alpha=0.8), new_rows()[["a", "b"]])


def test_a_value_outside_a_domain_gives_null_and_fails_no_query():
    expression = fitline.ols("y ~ log(a) + sqrt(w) + I(1 / b)", gappy.table()).to_sql()
    data = pd.DataFrame({"a": [0, 1, 1, 1.0], "w": [1, -1, 1, 1.0], "b": [1, 1, 0, 1.0]})
    for run in (in_sqlite, in_duckdb):
        assert np.isnan(run(expression, data)).tolist() == [True, True, True, False]


def test_a_wide_model_stays_within_the_depth_that_databases_parse():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(30, 1201))).add_prefix("x")
    agrees(fitline.ridge("x0 ~ .", data, alpha=1), data.head(3))


def test_a_tables_name_makes_sqlite_refuse_an_absent_column():
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(fitline.ols("y ~ a", gappy.table()).to_sql(table="t"), pd.DataFrame({"b": [1]}))


def test_refusals(monkeypatch):
    data = gappy.table()
    with pytest.raises(fitline.FitlineError, match="looks at other rows"):
        fitline.ols("y ~ lag(a)", data, time=True).to_sql()
    with pytest.raises(fitline.FitlineError, match="Pick one"):
        fitline.ols("cbind(y, w) ~ a", data).to_sql()
    with pytest.raises(fitline.FitlineError, match="NUL"):
        fitline.ols("y ~ g", data.assign(g=data.g.replace("p", "p\0q"))).to_sql()
    monkeypatch.setattr(sql, "MAX_LENGTH", 1000)
    with pytest.raises(fitline.FitlineError, match="characters long"):
        fitline.ols("y ~ ns(a, 5)", data).to_sql()


def test_the_command_prints_a_saved_models_sql(tmp_path):
    fit = fitline.ols("log(y) ~ a + g", gappy.table(gaps=0.1), impute=True)
    fit.save(tmp_path / "model.json")
    options = ["--scale", "original", "--unseen", "average"]
    printed = CliRunner().invoke(main, ["sql", os.fspath(tmp_path / "model.json"), *options]).stdout
    assert printed == fit.to_sql(scale="original", unseen="average") + "\n"
