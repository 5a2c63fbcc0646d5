import json
import re
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline.cli import main
from fitline.resampling.scheme import FoldScheme
from fitline.search.climb import FULL, starting_scorer
from fitline.search.columns import Draft
from fitline.search.rows import own_scheme, search_rows


def table(n=600, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": rng.uniform(0.2, 9, n),
            "z": rng.normal(size=n),
            "g": rng.choice(list("abc"), n),
            "hour": rng.integers(0, 24, n),
            "w": rng.uniform(1, 3, n),
            "firm": np.arange(n) // 4,
            "t": rng.permutation(n) // 2,
            "e": rng.normal(size=n),
        }
    )


x, z, g, e, hour = map(pl.col, ("x", "z", "g", "e", "hour"))
CROSSED = table().with_columns(y=20 + x + 3 * z * (g == "a") + e)


def costs(n=1338):
    """Skewed to the right, and yet additive: a logarithm looks called for, and does harm."""
    rng = np.random.default_rng(1)
    age, bmi, smoker = rng.integers(18, 65, n), rng.normal(30, 6, n), rng.random(n) < 0.2
    shock = (rng.random(n) < 0.1) * rng.uniform(8000, 22000, n)
    charges = 260 * age - 2500 + smoker * np.maximum(1450 * bmi - 20000, 0) + shock
    return {"age": age, "bmi": bmi, "smoker": np.where(smoker, "yes", "no"), "charges": charges}


@pytest.mark.parametrize(
    ("response", "start", "expected"),
    [
        (20 + x + 3 * z * (g == "a") + e, "y ~ x + z + g", "y ~ x + z + g + z:g"),
        (20 + 4 * x.log() + z + e, "y ~ x + z", "y ~ log(x) + z"),
        (3 * (1.3 * x).sin() + z + e, "y ~ x + z", "y ~ ns(x, 6) + z"),
        (4 * hour.is_in([3, 8, 17]) + z + e, "y ~ hour + z", "y ~ factor(hour) + z"),
        ((0.3 * x + 0.4 * z + e / 10).exp(), "y ~ x + z", "log(y) ~ x + z"),
        ((1.5 * x.log() + 0.4 * z + e / 10).exp(), "y ~ x + z", "log(y) ~ log(x) + z"),
        (6 + 5 * x + z + e / 2, "log(y) ~ x + z", "y ~ x + z"),
        (4 * x.log() + z + pl.col("w") + e, "y ~ x + z + offset(w)", "y ~ log(x) + z + offset(w)"),
        (4 * x.log() + pl.col("firm").sin() + e, "y ~ x | firm", "y ~ log(x) | firm"),
        (4 * x.log() + hour.sin() + e, "y ~ x | hour", "y ~ log(x) | hour"),
    ],
)
def test_it_finds_what_was_planted(response, start, expected):
    data = table().with_columns(y=response)
    found = fitline.ols(start, data).suggest()
    assert found.formula == expected == found.steps()["formula"][-1]
    assert found.rmse < found.start_rmse
    assert not fitline.ols(found.formula, data).aliased


def test_costs_get_the_interaction_and_not_the_logarithm():
    fit = fitline.ols("charges ~ age + bmi + smoker", costs())
    assert fit.suggest().formula == "charges ~ age + bmi + smoker + bmi:smoker"
    assert not any('"log(charges)' in check.remedy for check in fit.check())


def test_noise_is_dropped_and_signal_kept():
    X = np.random.default_rng(0).normal(size=(150, 26))
    assert fitline.ols(X[:, :-1], X[:, 0] + X[:, 1] + X[:, -1]).suggest().formula == "y ~ x1 + x2"


def test_seasons_are_found_in_time_order():
    times = np.datetime64("2024-01-01T00") + np.arange(600).astype("m8[h]")
    data = table().with_columns(
        at=times.astype("M8[us]"), y=z + e + pl.Series(4 * (np.arange(600) % 24 == 8))
    )
    found = fitline.ols("y ~ lag(z) + z", data, time="at").suggest()
    assert (found.formula, found.folds) == ("y ~ lag(z) + z + hour(at)", "5 folds in order of at")


def test_clean_data_is_left_alone():
    fits = (
        fitline.ols("y ~ x + z + w", table(200, k).with_columns(y=9 + x + z + pl.col("w") + e))
        for k in range(40)
    )
    assert sum(fit.suggest().formula != fit.formula for fit in fits) <= 4


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    st.sampled_from(["y", "log(y)"]),
    st.sampled_from([(("x",), ("g",), ("x", "g")), (("log(x)",), ("factor(hour)",)), (("poly(z, 2)",),)]),
    st.sampled_from([{}, {"weights": "w"}, {"time": "t"}]),
)
def test_errors_equal_those_of_refitting_each_fold(response, terms, options):
    model = fitline.ols("y ~ x + z + g + hour", CROSSED, **options)._model
    scorer = starting_scorer(model, own_scheme(model), FULL, None)
    rows, draft = scorer.rows, Draft(response, terms)
    places = np.argsort(CROSSED["x"].to_numpy())[np.argsort(np.argsort(rows.batch.numbers("x")))]
    data, expected = CROSSED[places][: rows.choosing], []
    for fold in rows.folds[rows.in_time :]:
        training = data[: fold.start] if rows.in_time else pl.concat([data[: fold.start], data[fold.stop :]])
        if training["hour"].n_unique() < 24:
            training = None
        line = np.full(fold.stop - fold.start, np.nan)
        if training is not None:
            line = fitline.ols(draft.formula(model.design.terms), training, **options).predict(data[fold])
        expected.append((data[fold]["y"].to_numpy() - (line if response == "y" else np.exp(line))) ** 2)
    known = ~np.isnan(expected := np.concatenate(expected))
    assert known.mean() > 0.7
    np.testing.assert_allclose(scorer.squares(draft)[known], expected[known], rtol=1e-5, atol=1e-6)


def test_the_final_error_is_the_refit_formulas_on_rows_that_chose_nothing():
    data = table().with_columns(y=(0.3 * x + z.sin() + e / 10).exp())
    fit = fitline.ols("y ~ x + z", data, test_size=0.25)
    found, held = fit.suggest(), pl.Series(np.isnan(fit.residuals))
    assert found.formula.startswith("log(y)")
    assert found.start_rmse == pytest.approx(fit.holdout.test.rmse)
    misses = np.exp(fitline.ols(found.formula, data.filter(~held)).predict(data.filter(held)))
    assert found.rmse == pytest.approx(np.sqrt(np.mean((misses - data.filter(held)["y"].to_numpy()) ** 2)))
    spoilt = data.with_columns(y=pl.when(held).then(e.abs() + 1).otherwise("y"))
    assert fitline.ols("y ~ x + z", spoilt, test_size=0.25).suggest().steps().equals(found.steps())


def sides(model, scheme, column):
    rows = search_rows(model, scheme, 10_000, None)
    values = rows.batch.column(column)
    values = values if isinstance(values, np.ndarray) else values.texts()
    return [values[part] for part in (*rows.folds, slice(rows.choosing, None))]


@pytest.mark.parametrize("options", [{"se": "cluster:firm"}, {"se": "cr1:firm", "test_size": 0.2}])
def test_a_cluster_is_never_on_both_sides(options):
    model = fitline.ols("y ~ x", CROSSED, **options)._model
    parts = list(map(set, sides(model, own_scheme(model), "firm")))
    assert len(parts) == 11
    assert sum(map(len, parts)) == len(set.union(*parts))


def test_groups_that_are_asked_for_stay_together_even_as_a_factor():
    assert fitline.ols("y ~ x + factor(hour)", CROSSED).suggest(groups="hour").folds == "10 folds by hour"


def test_the_past_predicts_the_future():
    model = fitline.ols("y ~ x", CROSSED, time="t")._model
    parts = sides(model, own_scheme(model), "t")
    assert all(before.max() < after.min() for before, after in pairwise(parts))
    assert len(parts[-1]) == 120


def test_a_long_stream_is_sampled_and_a_log_suits_all_its_rows():
    data = (
        table(3000)
        .with_columns(y=4 * x.log() + e)
        .with_columns(x=pl.when(z == z.max()).then(-1).otherwise(x))
    )
    whole, stream = (fitline.ols("y ~ x", rows)._model for rows in (data, data.iter_slices(170)))
    first, second = (search_rows(model, FoldScheme(), 300, None) for model in (whole, stream))
    assert 240 < first.batch.size < 360
    assert np.array_equal(first.batch.numbers("x"), second.batch.numbers("x"))
    assert first.lowest["x"] == -1 < first.batch.numbers("x").min()


def test_where_and_groups_of_fits_keep_their_rows():
    chosen = fitline.ols("y ~ x + z", CROSSED, where='g == "a"').suggest()
    picked = fitline.ols("y ~ x + z", CROSSED, by="g")["a"].suggest()
    assert chosen.n_choosing + chosen.n_test == (CROSSED["g"] == "a").sum()
    assert chosen.rmse == pytest.approx(picked.rmse)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fitline.lasso("y ~ x + z", CROSSED).suggest(), "tried by least squares"),
        (lambda: fitline.ols("y ~ x", CROSSED[:9]).suggest(), "9 rows are too few"),
        (lambda: fitline.ols("y ~ x", CROSSED).suggest(groups="g"), "g has 3 values"),
        (lambda: fitline.ols("y ~ x", CROSSED).suggest(folds="loo"), "from 2 to 20 folds"),
        (lambda: fitline.ols("y ~ x", CROSSED).suggest(test_size=0.9), "at most 0.5"),
        (lambda: fitline.ols("y ~ x | firm", CROSSED).suggest(time="t"), "cannot follow time"),
    ],
)
def test_refusals_give_the_reason(call, words):
    with pytest.raises(fitline.FitlineError, match=words):
        call()


def test_the_command_and_the_report(tmp_path):
    CROSSED.write_csv(path := tmp_path / "rows.csv")
    words = ["suggest", str(path), "y ~ x + z + g", "--groups", "firm"]
    found = json.loads(CliRunner().invoke(main, [*words, "--json"]).stdout)
    fit = fitline.ols("y ~ x + z + g", path)
    assert found == fit.suggest(groups="firm").to_dict()
    assert [step["change"] for step in found["steps"]] == ["add z:g"]
    assert "y ~ x + z + g + z:g" in CliRunner().invoke(main, words).stdout
    assert "add z:g" in fit.report(tmp_path / "report.md").read_text(encoding="utf-8")


def test_advice_states_a_gain_that_cross_validation_bears_out():
    data = table().with_columns(y=(0.3 * x + 0.4 * z + e / 5).exp())
    fit = fitline.ols("y ~ x + z", data)
    for name in ("linearity", "constant variance", "normality"):
        said = re.search(r'Fit "(.*)": that cut .* from ([\d.]+) to ([\d.]+)\.', fit.check()[name].remedy)
        assert said[1] == "log(y) ~ x + z"
        assert float(said[2]) == pytest.approx(fit.cross_validate().rmse, rel=0.02)
        misses = np.exp(fitline.ols(said[1], data).fitted) - data["y"].to_numpy()
        assert float(said[3]) == pytest.approx(misses.std(), rel=0.03)


@pytest.mark.parametrize(
    ("response", "advice"), [(z + e, "Drop "), (z + 30 * (pl.col("near") - z) + e, "To predict, keep")]
)
def test_an_overlapping_term_is_dropped_only_if_it_can_be_spared(response, advice):
    data = table().with_columns(near=z + x / 50).with_columns(y=response)
    assert fitline.ols("y ~ z + near", data).check()["collinearity"].remedy.startswith(advice)


def test_filled_gaps_keep_their_rows_and_their_marks():
    data = table().with_columns(y=3 * (1.3 * x).sin() + 4 * hour.is_in([3, 8, 17]) + e)
    data = data.with_columns(pl.when(pl.col("w") > 1.2).then(x), pl.when(z < 1.5).then(hour))
    fit = fitline.ols("y ~ x + hour", data, impute=True, test_size=0.25)
    found = fit.suggest()
    assert found.formula == "y ~ ns(x, 6) + factor(hour) + missing(x)"
    refit = fitline.ols(found.formula, data, impute=True, test_size=0.25)
    assert (found.start_rmse, found.rmse) == pytest.approx((fit.holdout.test.rmse, refit.holdout.test.rmse))


def test_changes_that_the_final_rows_do_not_bear_out_are_not_advised():
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 500)
    y = x + (x**2 - 4 / 3) * (np.arange(500) < 400) + random.normal(size=500)
    found = fitline.ols("y ~ x", {"x": x, "y": y}, test_size=0.2, shuffle=False).suggest()
    assert (found.formula, found.rmse) == ("y ~ x", found.start_rmse)
    assert str(found).startswith("Keep the formula.") and "poly(x, 2)" in found.steps()["formula"][-1]
