import gappy
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import fitline
from fitline.data import table as tables

DATA = gappy.table(200, gaps=0.15)


def by_hand(data, training=None):
    median = (data if training is None else training).a.median()
    return data.assign(a=data.a.fillna(median), gap=data.a.isna() * 1.0, g=data.g.fillna("zz"))


@pytest.mark.parametrize(
    ("method", "formula", "options"),
    [
        (fitline.ols, "y ~ g + ns(a, 3) + b:a {}", {"se": "cluster:n", "weights": "w"}),
        (fitline.ols, "y ~ log(a) + b {} | g + h", {}),
        (fitline.iv, "y ~ g + a {} | b ~ I(b + w)", {}),
        (fitline.iv, "y ~ g {} | b ~ I(b + a)", {}),
        (fitline.ridge, "y ~ g + a {}", {"alpha": 3}),
        (fitline.lasso, "y ~ g + a {}", {"alpha": 0.01}),
        (fitline.best_subset, "y ~ g + a + w {}", {}),
        (fitline.robust, "y ~ g + a {}", {"method": "huber"}),
        (fitline.quantile, "y ~ g + a + b {}", {}),
    ],
)
def test_it_equals_filling_by_hand(method, formula, options, tmp_path):
    fit = method(formula.format(""), DATA, impute=True, **options)
    plain = method(formula.format("+ gap"), by_hand(DATA), **options)
    assert fit.n == len(DATA)
    assert fit.coef == pytest.approx(plain.coef)
    assert fit.fitted == pytest.approx(plain.fitted)
    fit.save(tmp_path / "model.json")
    new = gappy.table(30, seed=1, gaps=0.3)
    assert fitline.load(tmp_path / "model.json").predict(new) == pytest.approx(
        plain.predict(by_hand(new, DATA))
    )


def test_arrays_and_the_holdout_equal_scikit_learns():
    X, y = DATA[["a", "b", "k"]].to_numpy(), DATA.y.to_numpy()
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)
    peer = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), LinearRegression())
    peer.fit(X_train, y_train)
    fit = fitline.ols(X, y, impute=True, test_size=0.3)
    assert fit.coef[1:] == pytest.approx(peer[-1].coef_)
    assert fit.holdout.test.r_squared == pytest.approx(peer.score(X_test, y_test))
    assert fit.predict(np.full((1, 3), np.nan)) == pytest.approx(peer.predict(np.full((1, 3), np.nan)))


@pytest.mark.parametrize(("rows", "size"), [(1460, 0.3), (90, 0.3), (100, 0.07), (10, 0.9), (33, 0.25)])
def test_the_held_out_rows_are_scikit_learns(rows, size):
    x = np.arange(rows, dtype=float)
    held = np.isnan(fitline.ols("y ~ 1", {"y": x}, test_size=size, seed=4).residuals)
    assert x[held].tolist() == sorted(train_test_split(x, test_size=size, random_state=4)[1])


@pytest.mark.parametrize(
    ("method", "options"), [(fitline.ols, {}), (fitline.lasso, {"alpha": 0.05}), (fitline.quantile, {})]
)
def test_each_fold_learns_its_own_median(method, options):
    data, errors = DATA.assign(fold=DATA.a.fillna(DATA.b + 3).rank() // 51), []
    for fold in range(4):
        train, test = data[data.fold != fold], data[data.fold == fold]
        predicted = method("y ~ a * b + gap", by_hand(train), **options).predict(by_hand(test, train))
        errors += list(test.y - predicted)
    found = method("y ~ a * b", data, impute=True, **options).cross_validate(data.fold.to_numpy())
    assert found.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_the_median_of_a_streamed_file_is_exact(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_CELLS", 20_000)
    random = np.random.default_rng(0)
    x, y = random.lognormal(size=(2, 60_000))
    x[::7] = np.nan
    data = pl.DataFrame({"x": x, "y": y}).fill_nan(None)
    data.write_csv(tmp_path / "long.csv")
    for source in (tmp_path / "long.csv", data.lazy()):
        assert fitline.ols("y ~ x", source, impute=True)._model.design.fills == {"x": np.nanmedian(x)}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 4)), min_size=4, max_size=12))
def test_frequency_weights_count_in_the_median(rows):
    x, counts = np.array([*rows, (np.nan, 2)]).T
    fit = fitline.ridge(
        "y ~ x", {"x": x, "y": counts**2, "n": counts}, alpha=1, frequency_weights="n", impute=True
    )
    assert fit._model.design.fills["x"] == np.nanmedian(np.repeat(x, counts.astype(int)))


def test_a_column_that_had_no_gaps_is_filled_too():
    data = gappy.table()
    fit = fitline.ols("y ~ log(a) + g + t", data, impute=True)
    assert fit.terms == fitline.ols("y ~ log(a) + g + t", data).terms
    usual = {"a": data.a.median(), "g": "p", "t": data.t.median()}
    assert fit.predict(dict.fromkeys(usual)) == pytest.approx(fit.predict(usual))
    absorbed = fitline.ols("y ~ a | g", data, impute=True)
    assert absorbed.predict({"a": 1, "g": None}) == absorbed.predict({"a": 1, "g": "new"}, unseen="average")


def test_only_predictors_are_filled():
    data = DATA.assign(y=DATA.y.mask(DATA.index < 5), w=DATA.w.mask(DATA.index > 196))
    assert fitline.ols("y ~ a + w", data, weights="w", impute=True).n == 192
    assert fitline.ols("y ~ a + offset(k)", DATA, impute=True).n == DATA.k.count()
    assert fitline.ols("y ~ a", DATA, impute=True, where="a > 0").n == DATA.a.count()
    assert fitline.ols("y ~ a + lag(b)", DATA, impute=True, time=True).n == 199
    assert fitline.ols("y ~ C(k)", DATA, impute=True).terms[1:] == ["C(k)[6]", "C(k)[10]", "C(k)[(missing)]"]


def test_groups_and_responses_learn_their_own():
    fits = fitline.ols("y ~ a * b", DATA, by="h", impute=True)
    own = DATA[DATA.h == "v"]
    assert fits.predict(own) == pytest.approx(fitline.ols("y ~ a * b + gap", by_hand(own)).fitted)
    both = fitline.ols("cbind(y, w) ~ a * b", DATA, impute=True)
    assert both["w"].coef == pytest.approx(fitline.ols("w ~ a * b + gap", by_hand(DATA)).coef)


def test_the_comparison_fills_gaps_too():
    assert "missing(a)" in fitline.compare("y ~ a + b", DATA, impute=True).fit.terms


def test_the_default_model_keeps_columns_with_gaps():
    assert "missing(a)" in fitline.ols(None, DATA[["a", "b", "y"]], impute=True).terms


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitline.rolling("y ~ a", DATA, window=20, impute=True), "see the future"),
        (lambda: fitline.deming("y ~ a", DATA, impute=True), "two measurements"),
        (lambda: fitline.ols("y ~ a", DATA, impute=True).update(DATA), "move the medians"),
        (lambda: fitline.ols("y ~ a", DATA.assign(a=np.nan), impute=True), "no median"),
        (lambda: fitline.ols("y ~ a + missing(a)", DATA), "impute=True"),
        (lambda: fitline.ols("y ~ a", DATA, impute="mean"), "impute"),
        (lambda: fitline.ols("y ~ a", pd.concat([DATA, DATA.assign(a=np.inf)]), impute=True), "infinite"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(fitline.FitlineError, match=message):
        call()


def test_a_report_calls_a_filled_line_neither_stepped_nor_curved(tmp_path):
    x = np.linspace(1, 9, 40)
    data = {"x": np.where(np.arange(40) % 7, x, np.nan), "y": 2 * x + np.sin(50 * x)}
    fitline.ols("y ~ x", data, impute=True).report(tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "x is higher by 1" in text and "The relation" not in text
