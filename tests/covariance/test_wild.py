"""The wild bootstrap against refitting every draw."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from reference_models import agree, diabetes

import fitline
from fitline import FitlineError
from fitline.covariance import absorbed_leverage, wild
from fitline.covariance.wild import WildWeights
from fitline.estimation.rows import FittedRows

WEBB = [sign * size**0.5 for sign in (1, -1) for size in (0.5, 1, 1.5)]


def table(clusters, rows=60):
    random = np.random.default_rng(clusters)
    g = np.append(np.arange(clusters), random.integers(0, clusters, rows - clusters))
    x, z = random.normal(size=(2, rows)) + random.normal(size=(2, clusters))[:, g]
    y = 0.3 * x + random.normal(size=clusters)[g] + random.normal(size=rows)
    return pl.DataFrame({"y": y, "x": x, "z": z, "g": g, "w": random.uniform(0.5, 3, rows)})


def refitted(design, y, g, contrasts, targets, patterns):
    """The observed Wald statistic and each pattern's, without the constant factor of CR1."""
    bread, members = np.linalg.inv(design.T @ design), np.equal.outer(np.unique(g), g)
    pulls = contrasts @ bread @ design.T

    def wald(ys):
        residuals = ys - ys @ design @ bread @ design.T
        scores, gaps = (
            np.einsum("gn,bn,qn->bgq", members, residuals, pulls, optimize=True),
            ys @ pulls.T - targets,
        )
        return (gaps * np.linalg.solve(scores.swapaxes(1, 2) @ scores, gaps[..., None])[..., 0]).sum(axis=1)

    null = design @ bread @ design.T @ y - pulls.T @ np.linalg.solve(pulls @ pulls.T, pulls @ y - targets)
    return wald(y[None])[0], wald(null + (y - null) * (patterns @ members))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("clusters", "values"), [(5, WEBB), (12, (1, -1))])
@pytest.mark.parametrize(
    ("text", "contrasts", "targets"),
    [
        ("x", [[0, 1, 0]], [0]),
        ("2 * z - x = -0.5", [[0, -1, 2]], [-0.5]),
        ("x, z = 0.1", np.eye(3)[1:], [0, 0.1]),
    ],
)
def test_every_pattern_when_they_are_few(clusters, values, text, contrasts, targets, weighted):
    data = table(clusters)
    roots = np.sqrt(data["w"].to_numpy() ** weighted)
    design, y = (
        np.column_stack([np.ones(60), data["x"], data["z"]]) * roots[:, None],
        data["y"].to_numpy() * roots,
    )
    patterns = np.array(list(product(values, repeat=clusters)))
    observed, drawn = refitted(design, y, data["g"].to_numpy(), np.array(contrasts), targets, patterns)
    options = {"weights": "w"} if weighted else {}
    result = fitline.ols("y ~ x + z", data, se="cluster:g", **options).test(text, bootstrap="wild")
    assert result.p_value == np.mean(drawn >= observed * (1 - 1e-9))
    assert f"all {len(patterns):,} patterns" in str(result)
    agree(result.statistic, fitline.ols("y ~ x + z", data, se="cr1:g", **options).test(text).statistic)


@pytest.mark.parametrize(
    ("formula", "cluster"),
    [("y ~ bmi + s4", None), ("y ~ bmi + s4 + site", "firm"), ("y ~ bmi + s4 + site", "site")],
)
def test_random_draws_however_the_rows_are_batched(formula, cluster, monkeypatch):
    data = diabetes().drop_nulls()
    fit = fitline.ols(formula, data, se=f"cluster:{cluster}" if cluster else "classical")
    dummies = data["site"].to_dummies(drop_first=True).to_numpy().T if "site" in formula else []
    design = np.column_stack([np.ones(len(data)), data["bmi"], data["s4"], *dummies])
    g = data[cluster].to_numpy() if cluster else np.arange(len(data))
    units = len(set(g))
    patterns = np.vstack(
        [drawn for _, drawn in WildWeights(units, 199, 7).of(np.arange(units), range(199))]
    ).T
    observed, drawn = refitted(design, data["y"].to_numpy(), g, np.eye(1, design.shape[1], 1), [8], patterns)
    for rows in (500, 37):
        monkeypatch.setattr(FittedRows, "_batch_rows", rows)
        p_value = fit.test("bmi = 8", bootstrap="wild", draws=199, seed=7).p_value
        assert p_value == (1 + np.sum(drawn >= observed)) / 200 > 0.01


@pytest.mark.parametrize(("clusters", "se"), [(8, "cluster:g"), (13, "cr1:g"), (30, "cr3:g"), (30, "hc3")])
@pytest.mark.parametrize("terms", ["x", "z - 3 * x"])
def test_the_interval_holds_the_values_that_are_not_rejected(clusters, se, terms):
    fit = fitline.ols("y ~ x + z", table(clusters), se=se)
    result = fit.test(f"{terms} = 5", bootstrap="wild", level=0.9)
    step = 1e-4 * (result.conf_high - result.conf_low)
    values = result.conf_low - step, result.conf_low + step, result.conf_high - step, result.conf_high + step
    p_values = [fit.test(f"{terms} = {value}", bootstrap="wild").p_value for value in values]
    assert [p > 0.1 for p in p_values] == [False, True, True, False]


def test_the_seed_decides_and_the_order_of_the_rows_does_not():
    data = table(20)
    first, second = (fitline.ols("y ~ x + z", rows, se="cluster:g") for rows in (data, data.reverse()))
    p_values = [
        fit.test("z", bootstrap="wild", seed=s).p_value for fit, s in ((first, 0), (second, 0), (first, 1))
    ]
    assert p_values[0] == p_values[1] != p_values[2]


def test_what_rests_on_one_cluster_stays_undefined():
    fit = fitline.ols("y ~ x + one", table(12).with_columns(one=(pl.col("g") == 3) * 1), se="cluster:g")
    result = fit.test("one", bootstrap="wild")
    assert np.isnan([result.p_value, result.conf_low]).all() and "single cluster" in str(result)


@pytest.mark.parametrize(
    ("fitting", "testing", "message"),
    [
        ({"se": "hac:2"}, {}, "independent"),
        ({"se": "cluster:g,w"}, {}, "one column of clusters"),
        ({"frequency_weights": "g"}, {}, "Repeat the rows"),
        ({}, {"bootstrap": "pairs"}, "wild"),
        ({}, {"draws": 99.5}, "whole number"),
        ({}, {"seed": -1}, "whole number"),
        ({}, {"level": 95}, "between 0 and 1"),
        ({}, {"bootstrap": None, "draws": 99}, "Add bootstrap"),
    ],
)
def test_refusals(fitting, testing, message):
    with pytest.raises(FitlineError, match=message):
        fitline.ols("y ~ x", table(12), **fitting).test("x", **{"bootstrap": "wild"} | testing)


@pytest.mark.parametrize("effects", ["firm", "firm + band", "site", "site + C(sex)"])
def test_absorbed_effects_equal_their_dummies(effects):
    fits = (fitline.ols(f"y ~ bmi {sign} {effects}", diabetes()[:441], se="cluster:firm") for sign in "+|")
    dummies, absorbed = (fit.test("bmi = 9", bootstrap="wild", draws=999) for fit in fits)
    assert dummies.p_value == absorbed.p_value
    agree(absorbed.conf_low, dummies.conf_low, 6)


def test_holds_its_level_where_effects_spread_a_rare_treatment(monkeypatch):
    monkeypatch.setattr(absorbed_leverage, "MAX_COLUMNS_OF_LEVELS", 0)
    random, rejected = np.random.default_rng(0), {0: [], 30: []}
    (a, b), g = random.integers(130, size=(2, 600)), (random.random(600) ** 2 * 30).astype(int)
    after = np.arange(600) % 3 > 0
    data = {"x": after * (g < 2) * 1.0, "g": g, "a": a, "b": b}
    for seed, effect in enumerate([0] * 80 + [30] * 10):
        y = effect * data["x"] + 4 * random.normal(size=30)[g] * after + random.normal(size=600)
        fit = fitline.ols("y ~ x | a + b", data | {"y": y}, se="cr1:g")
        rejected[effect].append(fit.test("x", bootstrap="wild", draws=199, seed=seed).p_value <= 0.05)
    assert np.mean(rejected[0]) <= 0.07
    assert np.mean(rejected[30]) >= 0.3


def test_few_clusters_allow_any_number_of_crossing_levels(monkeypatch):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 1200))
    data = {"x": x, "y": y, "a": np.arange(1200) // 4, "g": random.integers(12, size=1200)}
    fit = fitline.ols("y ~ x | a", data, se="cr1:g")
    with monkeypatch.context() as patch:
        patch.setattr(wild, "_in_their_span", lambda *given: given)
        expected = fit.test("x", bootstrap="wild", draws=999)
    monkeypatch.setattr(wild, "MAX_JOINT", 100)
    found = fit.test("x", bootstrap="wild", draws=999)
    assert found.p_value == expected.p_value
    agree(found.conf_low, expected.conf_low, 6)


def test_a_wide_factor_alone():
    assert (
        0
        < fitline.ols("y ~ site", diabetes(), se="cluster:firm").test("site[s01]", bootstrap="wild").p_value
        < 1
    )
    assert "single cluster" in str(fitline.ols("y ~ site", diabetes(), se="cluster:site"))


@pytest.mark.parametrize("se", ["hc1", "cr1:g"])
def test_holds_its_level_where_the_draws_cannot_estimate_the_effects(se, monkeypatch):
    monkeypatch.setattr(absorbed_leverage, "MAX_COLUMNS_OF_LEVELS", 0)
    random, rejected = np.random.default_rng(0), 0
    for seed in range(120):
        x, y = random.normal(size=(2, 160))
        data = {"x": x, "y": y, "a": np.arange(160) // 2, "g": random.integers(30, size=160)}
        data["b"] = random.integers(3, size=160)
        fit = fitline.ols("y ~ x | a + b", data, se=se)
        rejected += fit.test("x = 0", bootstrap="wild", draws=99, seed=seed).p_value <= 0.05
    assert rejected <= 0.08 * 120
