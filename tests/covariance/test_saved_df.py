"""A saved CR2 model with many coefficients answers with df that are never too many."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fitline

COLUMNS = [f"x{k}" for k in range(40)]
MANY = f"y ~ {' + '.join(COLUMNS)}"


def table(rows=2400):
    random = np.random.default_rng(0)
    g = (60 * random.random(rows) ** 1.5).astype(int)
    x = random.normal(size=(rows, 40)) + 0.3 * random.normal(size=(60, 40))[g]
    return pd.DataFrame(x, columns=COLUMNS).assign(
        y=random.normal(size=rows) + random.normal(size=60)[g],
        g=g,
        treated=1.0 * (g % 20 == 7),
        shop=random.integers(80, size=rows),
        w=random.uniform(0.3, 3, rows),
    )


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula", [MANY, f"{MANY} + treated", f"{MANY} + C(g)", f"{MANY} | g", "y ~ x0 + x1 + x2 + C(shop)"]
)
def test_its_df_are_a_bound_of_some_use(formula, weights, tmp_path):
    data = table()
    fit = fitline.ols(formula, data, se="cluster:g", weights=weights)
    fit.save(tmp_path / "fit.json")
    for stored in (fitline.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        for hypothesis in ("x0 = x1", "x0 + 3*x2 = 0", "x0 = x1, x2 = 0"):
            exact, found = fit.test(hypothesis), stored.test(hypothesis)
            assert exact.df_denominator / 4 < found.df_denominator <= exact.df_denominator
            assert exact.p_value <= found.p_value < 1
        if "g" not in formula:
            exact, found = (
                one.predict_interval(data[:200], **{"weights": "w"} if weights else {})
                for one in (fit, stored)
            )
            ratios = (found["upper"] - found["lower"]) / (exact["upper"] - exact["lower"])
            assert 1 - 1e-9 <= ratios.min() <= ratios.max() < 1.1


def test_past_the_bound_it_says_why_not(monkeypatch):
    monkeypatch.setattr("fitline.covariance.satterthwaite._MOST_BOUNDED", 50)
    stored = pickle.loads(pickle.dumps(fitline.ols("y ~ x0 + x1 + C(shop)", table(), se="cluster:g")))
    with pytest.raises(fitline.FitlineError, match="Fit the data again"):
        stored.test("x0 = x1")
