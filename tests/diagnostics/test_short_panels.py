"""With no time= or panel=, units' effects must not pass for serial correlation."""

import numpy as np

import fitline


def p_value(units, periods, seed, shuffled=False):
    random = np.random.default_rng(seed)
    unit, (x, noise) = np.repeat(np.arange(units), periods), random.normal(size=(2, units * periods))
    unit = random.permutation(unit) if shuffled else unit
    fit = fitline.ols("y ~ x + C(unit)", {"unit": unit, "x": x, "y": x + unit + noise})
    return fit.tests()["Breusch-Godfrey"].p_value


def test_breusch_godfrey_is_given_only_where_it_holds_its_level():
    for units, periods, shuffled in ((100, 3, False), (20, 20, False), (4, 4, False), (40, 4, True)):
        assert np.isnan(p_value(units, periods, 0, shuffled))
    found = np.array([p_value(6, 60, seed) for seed in range(60)])
    assert np.isfinite(found).all()
    assert (found < 0.05).sum() <= 6
