"""best_subset, against fitting every allowed formula."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest

import fitline
from fitline import FitlineError

TERMS = ["x", "z", "g", "u", "x:g", "x:z"]


def table(seed, rows=50):
    rng = np.random.default_rng(seed)
    x, z, u = rng.normal(size=(3, rows)) + rng.normal(size=rows)
    g = rng.permutation(np.arange(rows) % 3)
    y = rng.choice([0, 0.4, 1], 5) @ [x, z, g, x * g, x * z] + rng.normal(size=rows)
    return pl.DataFrame(
        {"x": x, "z": z, "u": u, "g": np.array(list("abc"))[g], "y": y, "w": rng.uniform(1, 3, rows)}
    )


def every_fit(data, **options):
    for size in range(len(TERMS) + 1):
        for terms in combinations(TERMS, size):
            if all(part in terms for term in terms for part in term.split(":")):
                yield fitline.ols("y ~ " + (" + ".join(terms) or "1"), data, **options)


@pytest.mark.parametrize("seed", range(6))
def test_the_choice_equals_brute_force(seed):
    data, weights = table(seed), "w" if seed % 2 else None
    fits = list(every_fit(data, weights=weights))
    for criterion in ("aic", "bic"):
        best = min(fits, key=lambda fit: getattr(fit, criterion))
        found = fitline.best_subset("y ~ " + " + ".join(TERMS), data, criterion=criterion, weights=weights)
        assert (found.formula, found.terms) == (best.formula, best.terms)
        assert (found.aic, found.bic, found.r_squared) == pytest.approx((best.aic, best.bic, best.r_squared))
        np.testing.assert_allclose(found.coef, best.coef)
        np.testing.assert_allclose(found.predict(data), best.predict(data))


def test_cross_validation_searches_again_in_each_fold():
    data = table(2)
    found = fitline.best_subset("y ~ " + " + ".join(TERMS), data, criterion="cv", folds=3)
    test = found.row_folds() == 1
    fits = list(every_fit(data.filter(~test)))
    for size, error in zip(found._model.estimate.sizes.slopes, found.validation.errors[1], strict=True):
        best = max((fit for fit in fits if len(fit.coef) <= size + 1), key=lambda fit: fit.r_squared)
        assert error == pytest.approx(np.mean((data["y"].to_numpy() - best.predict(data))[test] ** 2))


def test_thirty_terms_are_searched_exactly():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 30))
    x[:, 1] = x[:, 0] + rng.normal(size=200) / 50
    y = 50 * (x[:, 1] - x[:, 0]) + rng.normal(size=200) / 10
    x[:, 2] = y + rng.normal(size=200)
    exact, forward = (
        fitline.best_subset(x, y, max_size=2),
        fitline.best_subset(x, y, max_size=2, method="forward"),
    )
    assert (exact._model.estimate.search, exact.selected) == (
        "exact",
        ["x1", "x2"],
    ) and "x3" in forward.selected
    np.testing.assert_allclose(exact.predict(x), fitline.ols(x[:, :2], y).predict(x[:, :2]))


@pytest.mark.parametrize(
    ("rows", "method", "criterion"), [(300, None, "bic"), (300, "backward", "bic"), (50, None, "cv")]
)
def test_many_terms_are_searched_stepwise(rows, method, criterion):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, 80))
    y = x[:, [4, 70]] @ [3, -3] + rng.normal(size=rows)
    found = fitline.best_subset(x, y, method=method)
    assert (found._model.estimate.search, found._model.estimate.criterion) == (method or "forward", criterion)
    assert {"x5", "x71"} <= set(found.selected) and len(found.selected) < 8
    chosen = x[:, [int(name[1:]) - 1 for name in found.selected]]
    np.testing.assert_allclose(found.coef, fitline.ols(chosen, y).coef, rtol=1e-8)


def test_new_data_needs_only_the_chosen_columns():
    found = fitline.best_subset("y ~ .", "example:diabetes", max_size=2)
    expected = fitline.ols("y ~ bmi + s5", "example:diabetes").predict({"bmi": [25], "s5": [4.5]})
    assert found.predict({"bmi": [25], "s5": [4.5]}) == pytest.approx(expected)


def test_kept_terms_bring_their_main_effects():
    found = fitline.best_subset("y ~ x + z + u * g", table(0), keep="g:u")
    assert {"u", "g", "u:g"} <= set(found.selected) and found._model.estimate.sizes.slopes[0] == 5


def test_awkward_names_and_orders_survive(tmp_path):
    data = (
        table(1, 200)
        .rename({"x": "a b"})
        .with_columns(y=pl.col("a b") * (pl.col("g") == "a") * 9 + pl.col("y"))
    )
    found = fitline.best_subset('y ~ C(g, ref="b"):`a b` + u + `a b` + C(g, ref="b") + poly(z, 2)', data)
    assert "C(g)[a]:a b" in found.terms
    found.save(tmp_path / "model.json")
    expected = fitline.ols(found.formula, data).predict(data)
    np.testing.assert_allclose(fitline.load(tmp_path / "model.json").predict(data), expected)


def test_a_full_set_of_dummies_stands_for_the_intercept():
    found = fitline.best_subset("y ~ 0 + u + g + x", table(3))
    assert found.terms == fitline.ols(found.formula, table(3)).terms and "g[a]" in found.terms


def test_a_tiny_real_effect_is_found_and_a_perfect_fit_takes_no_extras(twelve):
    data = twelve.with_columns(t=1e6 * pl.col("x") + pl.col("z") / 1000, u=pl.col("x") * 0.1 + 3)
    assert fitline.best_subset("t ~ x + z + w + h", data).selected == ["x", "z"]
    assert fitline.best_subset("u ~ x + z + w + h", data).selected == ["x"]


def test_a_sum_of_other_columns_can_replace_them():
    data = table(4).with_columns(s=pl.col("x") + pl.col("z")).with_columns(y=5 * pl.col("s") + pl.col("w"))
    assert fitline.best_subset("y ~ x + z + s", data).selected == ["s"]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (60, {"method": "exact"}, "exact search takes"),
        (120, {"method": "backward"}, "more rows"),
        (3, {"criterion": "r2"}, "bic"),
        (3, {"folds": 5}, 'criterion="cv"'),
        (3, {"rule": "1se"}, 'criterion="cv"'),
        (3, {"max_size": 0}, "max_size"),
        (3, {"keep": ["x1", "x2"], "max_size": 1}, "max_size"),
        (3, {"keep": "x9"}, "x9"),
    ],
)
def test_bad_options_are_named(columns, options, message):
    x = np.random.default_rng(0).normal(size=(100, columns + 1))
    with pytest.raises(FitlineError, match=message):
        fitline.best_subset(x[:, 1:], x[:, 0], **options)


def test_each_size_has_its_adjusted_r_squared_and_cp():
    data = fitline.example("diabetes")
    variance = fitline.ols("y ~ .", data).sigma ** 2
    for step in fitline.best_subset("y ~ .", data).steps()[1:].iter_rows(named=True):
        fit = fitline.ols(f"y ~ {step['terms']}", data)
        assert step["adj_r_squared"] == pytest.approx(fit.adj_r_squared)
        assert step["cp"] == pytest.approx((fit.residuals**2).sum() / variance - 442 + 2 * len(fit.coef))
