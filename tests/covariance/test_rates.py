"""How often a 5% test rejects a true null. benchmarks/rates/clusters.py has longer runs."""

import numpy as np
import pytest

import fitline

RUNS = 200


def panel(random, units, periods, treated):
    unit, period = np.divmod(np.arange(units * periods), periods)
    y = random.normal(size=units)[unit] + random.normal(size=periods)[period] + random.normal(size=len(unit))
    return {"y": y, "d": 1.0 * ((unit < treated) & (2 * period >= periods)), "unit": unit, "period": period}


@pytest.mark.parametrize("formula", ["y ~ d + C(period) + C(unit)", "y ~ d | unit + period"])
def test_one_treated_unit_is_undefined(formula):
    fit = fitline.ols(formula, panel(np.random.default_rng(0), 27, 6, 1), se="cluster:unit")
    assert np.isnan([fit["d"].std_error, fit["d"].p_value, fit.test("d").p_value]).all()
    assert "single cluster" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("units", "periods", "treated", "least"), [(27, 6, 2, 0), (27, 6, 3, 0), (100, 2, 50, 0.025)]
)
def test_panels(units, periods, treated, least):
    random = np.random.default_rng(1)
    tables = (panel(random, units, periods, treated) for _ in range(RUNS))
    fits = (fitline.ols("y ~ d | unit + period", table, se="cluster:unit") for table in tables)
    assert least <= np.mean([fit.p_values[0] < 0.05 for fit in fits]) <= 0.08


@pytest.mark.parametrize("kind", [1, 2])
def test_a_null_main_effect_beside_a_crossover(kind):
    random = np.random.default_rng(2)
    a, b = np.divmod(np.arange(120) % 4, 2)

    def p_value():
        y = 3.0 * (a == b) + random.normal(size=120) * np.where(a + b == 0, 3, 0.5)
        return fitline.ols("y ~ C(a) * C(b)", {"y": y, "a": a, "b": b}, se="hc3").anova(kind)[0, "p_value"]

    assert 0.02 <= np.mean([p_value() < 0.05 for _ in range(RUNS)]) <= 0.08
