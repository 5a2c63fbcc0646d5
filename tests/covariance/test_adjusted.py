"""CR2 against clubSandwich, and CR3 against refitting without each cluster."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_models import agree, diabetes, fit_of

import fitline
from fitline.covariance import hat_blocks, satterthwaite
from fitline.estimation.rows import FittedRows
from fitline.numerics import stacks
from fitline.numerics.distributions import t_critical

FIGURES = json.loads((Path(__file__).parent / "cr2.json").read_text())
i = np.arange(442)
TABLE = diabetes().with_columns(
    region=pl.Series([f"r{k}" for k in (np.sqrt(i) / 2).astype(int)]),
    pair=i // 2,
    quarter=i // 111,
    half=pl.Series([f"s{k * 13 % 70:02}" if k < 150 else f"h{k * 13 % 70 // 10 + 7 * (k % 3)}" for k in i]),
    chain=i * 13 % 70 // 6,
    rare=(i < 5) + 0.01 * np.sin(i),
)


def fitted(name):
    return fit_of(FIGURES[name], TABLE, f"cluster:{FIGURES[name]['cluster']}")


def spelt(term):
    return re.sub(r"(band|region|site)(\w+)", r"\1[\2]", term).replace("(Intercept)", "Intercept")


def check_tests(fit, expected):
    first, second, *_ = tested = list(map(spelt, expected["tested"]))
    joint = fit.test(tested)
    if expected["joint"][1] > 0:
        agree([joint.statistic, joint.df_denominator, joint.p_value], expected["joint"], 8)
    else:
        assert np.isnan(joint.p_value)
    one = fit.test(f"{first} = 2 * {second}")
    agree([one.restrictions[0].std_error, one.df_denominator], expected["difference"], 8)


@pytest.mark.parametrize("batch_rows", [37, 500])
@pytest.mark.parametrize("name", FIGURES)
def test_cr2_equals_clubsandwich(name, batch_rows, monkeypatch):
    monkeypatch.setattr(FittedRows, "_batch_rows", batch_rows)
    monkeypatch.setattr(stacks, "_PATIENCE_CELLS", 10 * batch_rows)
    fit, expected = fitted(name), FIGURES[name]
    rows = {row["term"]: row for row in fit.coefficients().iter_rows(named=True)}
    for term, *figures in zip(*(expected[key] for key in ("terms", "se", "df", "p")), strict=True):
        ours = [rows[spelt(term)][key] for key in ("std_error", "df", "p_value")]
        if "nested" in name and term not in ("bmi", "s5"):
            assert np.isnan(ours).all()
        else:
            agree(ours, figures, 8)
    check_tests(fit, expected)


@pytest.mark.parametrize("name", [name for name in FIGURES if "nested" not in name and name != "counted"])
def test_an_interval_has_its_own_df(name):
    error, df = FIGURES[name]["first_row"]
    for rows in (TABLE[:1], TABLE[[0] * 200]):
        centre, _, upper = fitted(name).predict_interval(rows, kind="mean").row(0)
        agree(upper - centre, error * t_critical(0.95, df), 8)


@pytest.mark.parametrize("name", FIGURES)
def test_a_stored_model_keeps_its_df_or_a_bound_on_them(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "model.json")
    for stored in (fitline.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert stored.to_dict() == fit.to_dict()
        assert stored.test("bmi = 1") == fit.test("bmi = 1")
        if "wide" in name and "nested" not in name:
            assert 1 <= stored.test("bmi = s5").df_denominator <= fit.test("bmi = s5").df_denominator
        else:
            check_tests(stored, FIGURES[name])


def test_the_file_does_not_grow_with_the_clusters(tmp_path):
    paths = [tmp_path / f"{name}.json" for name in ("pair", "chain")]
    for path in paths:
        fitline.ols("y ~ bmi", TABLE, se=f"cluster:{path.stem}").save(path)
    assert abs(paths[0].stat().st_size - paths[1].stat().st_size) < 50


def test_twelve(twelve):
    row = fitline.ols("y ~ z", twelve, se="cluster:g")["z"]
    agree([row.std_error, row.df, row.p_value], [1.04769770, 2.26049283, 0.100728569], 8)
    fit = fitline.ols("y ~ z + g", twelve, se="cluster:g")
    agree([fit["z"].estimate, fit["z"].std_error, fit["z"].df], [1.99425287, 0.128262002, 1.94775401], 8)
    assert " 1.95 " in str(fit) and "Very few clusters inform z" in str(fit)
    assert "single cluster" in fit.notes[0]


def test_the_overall_f_is_the_test_of_every_slope():
    fit = fitline.ols("y ~ bmi + s5", TABLE, se="cluster:pair")
    agree([fit.f_statistic, fit.f_p_value], FIGURES["pairs"]["joint"][::2], 8)


def test_beyond_the_budget_the_df_are_a_little_low(monkeypatch):
    exact = [fitted("firms").test("bmi, s5").df_denominator, *fitted("wide_crossed").coefficients()["df"]]
    monkeypatch.setattr(satterthwaite, "_MOST_STEPS", 0)
    rough = [fitted("firms").test("bmi, s5").df_denominator, *fitted("wide_crossed").coefficients()["df"]]
    assert 0.95 * exact[0] < rough[0] < exact[0]
    assert min(np.divide(rough, exact)[2:4]) > 0.8
    assert (np.divide(rough, exact) <= 1 + 1e-9).all() and min(rough) >= 1


@pytest.mark.parametrize("name", ["uneven", "weighted_few", "counted", "nested", "wide_nested", "wide_tall"])
def test_cr3_is_the_jackknife(name):
    figures = FIGURES[name]
    fit, column = fit_of(figures, TABLE, f"cr3:{figures['cluster']}"), pl.col(figures["cluster"])
    keys = TABLE.filter(pl.col("bmi").is_not_null())[figures["cluster"]].unique()
    others = [fit_of(figures, TABLE.filter(column != key)) for key in keys]
    for term in ("bmi", "s5"):
        moves = np.array([other[term].estimate for other in others]) - fit[term].estimate
        agree(fit[term].std_error, np.sqrt((len(keys) - 1) * np.mean(moves**2)))
    assert fit.test("bmi").df_denominator == len(keys) - 1


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(8, 300), st.integers(1, 4))
def test_clusters_of_one_row_are_hc2(seed, rows, width):
    values = np.random.default_rng(seed).standard_t(3, (rows, width + 1))
    data = {f"x{place}": column for place, column in enumerate(values.T)}
    clustered = fitline.ols("x0 ~ .", data | {"row": np.arange(rows)}, se="cluster:row")
    agree(clustered.se, fitline.ols("x0 ~ .", data, se="hc2").se)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_unit_of_the_weights_does_not_matter(scale):
    fit = fit_of(FIGURES["nested_weighted"], TABLE.with_columns(pl.col("w") * scale), "cluster:region")
    agree([fit["bmi"].std_error, fit["bmi"].df], [FIGURES["nested_weighted"][k][1] for k in ("se", "df")], 8)
    assert np.isnan(fit.se[0])


@pytest.mark.parametrize("options", [{}, {"frequency_weights": "f"}], ids=str)
@pytest.mark.parametrize("kind", ["cluster", "cr3"])
@pytest.mark.parametrize(
    ("effects", "cluster"),
    [
        ("region", "region"),
        ("band", "region"),
        ("region + band", "region"),
        ("C(period) + band + region", "region"),
        ("site + region", "chain"),
    ],
)
def test_absorbed_effects_equal_their_dummies(effects, cluster, kind, options):
    table = TABLE.filter(pl.col("f") > 0)
    dummies, absorbed = (
        fitline.ols(f"y ~ bmi + s5 {sign} {effects}", table, se=f"{kind}:{cluster}", **options)
        for sign in "+|"
    )
    for name in ("std_error", "p_value"):
        agree(absorbed.coefficients()[name], dummies.coefficients()[name][1:3], 8)
    agree(absorbed.f_p_value, dummies.test("bmi, s5").p_value, 8)
    agree(pickle.loads(pickle.dumps(absorbed)).test("bmi = s5").p_value, dummies.test("bmi = s5").p_value, 8)


@pytest.mark.parametrize("kind", ["cluster", "cr3"])
@pytest.mark.parametrize("formula", ["y ~ x + alone | firm + year", "y ~ x + alone + C(firm)"])
def test_tall_clusters_need_no_matrix_of_their_rows(formula, kind, monkeypatch):
    random = np.random.default_rng(0)
    firm, year = np.divmod(np.flatnonzero(random.random(1200) < 0.7), 4)
    x, y = random.standard_t(3, (2, len(firm)))
    data = {"y": y, "x": x, "alone": x * (year == 2), "firm": firm, "year": year}
    options = {"se": f"{kind}:year", "weights": random.uniform(0.2, 3, len(x))}
    monkeypatch.setattr(hat_blocks, "_TALL", 1000)
    expected = fitline.ols(formula, data, **options).coefficients()
    monkeypatch.undo()
    monkeypatch.setattr(hat_blocks, "MAX_JOINT", 50)
    found = fitline.ols(formula, data, **options).coefficients()
    assert np.isfinite(found["std_error"][found["term"].index_of("x")])
    np.testing.assert_allclose(found.drop("term"), expected.drop("term"), rtol=1e-9)


def test_nor_do_the_firms_of_a_long_panel(monkeypatch):
    random = np.random.default_rng(0)
    firm, month = np.divmod(np.flatnonzero(random.random(300 * 60) < 0.97), 60)
    x, y = random.normal(size=(2, len(firm)))
    data, found = {"y": y, "x": x, "firm": firm, "month": month}, []
    for name, value in (("_TALL", 1000), ("MAX_JOINT", 48)):
        with monkeypatch.context() as patch:
            patch.setattr(hat_blocks, name, value)
            found.append(fitline.ols("y ~ x | firm + month", data, se="cluster:firm").coefficients())
    np.testing.assert_allclose(*(table.drop("term") for table in found), rtol=1e-10)


@pytest.mark.parametrize("se", ["cluster:region", "cr1:region"])
def test_groups_solved_together_have_the_notes_and_df_of_their_own_fits(se):
    fits = fitline.ols("y ~ bmi + rare", TABLE, by="sex", se=se)
    assert not fits._family.models
    for group, (key, fit) in enumerate(fits.items()):
        assert fits._family.group_notes[group] == [note for note in fit.notes if "clusters" in note][:1]
        agree(fits.coefficients().filter(sex=key)["p_value"], fit.p_values)
