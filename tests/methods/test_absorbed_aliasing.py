"""Predictions warn of an aliased term only where new rows break what made it aliased."""

import warnings

import numpy as np
import pandas as pd
import pytest

import fitline


def panel():
    random = np.random.default_rng(0)
    firm, year = np.append(random.integers(30, size=400), 30), random.integers(8, size=401)
    x, z = random.normal(size=(2, 401))
    size, listed = 1e9 * random.random(31)[firm], firm % 2
    columns = {"firm": firm, "year": year, "x": x + z, "z": z, "size": size, "listed": listed}
    return pd.DataFrame(columns).assign(
        age=year + firm % 7, net=x + z + firm / 3, y=x + random.normal(size=401)
    )


@pytest.mark.parametrize(
    ("function", "formula", "changed"),
    [
        (fitline.ols, "y ~ x + size | firm", "size"),
        (fitline.ols, "y ~ x + size + listed | firm + year", "listed"),
        (fitline.ols, "y ~ x + age | firm + year", "age"),
        (fitline.ols, "y ~ x + net + offset(z) | firm", "net"),
        (fitline.iv, "y ~ size | firm | x ~ z", "size"),
    ],
)
def test_only_rows_that_break_the_relation_are_warned_of(function, formula, changed, tmp_path):
    data = panel()
    with pytest.warns(fitline.FitlineWarning, match="Aliased"):
        fit = function(formula, data)
    fit.save(tmp_path / "fit.json")
    for model in (fit, fitline.load(tmp_path / "fit.json")):
        with warnings.catch_warnings(action="error"):
            np.testing.assert_allclose(model.predict(data)[:400], np.asarray(fit.fitted)[:400], atol=1e-9)
        with pytest.warns(fitline.FitlineWarning, match=f"depend on the aliased.*{changed}"):
            model.predict(data[:1].assign(**{changed: 1.01 * data[changed][0] + 1}))
