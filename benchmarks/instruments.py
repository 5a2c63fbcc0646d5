"""Two-stage least squares, from a pandas frame, with standard errors.

fitline's time includes the first stage's strength, the Anderson-Rubin interval and the tests.
"""

import fereg
import numpy as np
import pandas as pd
from harness import Race

import fitline

ERRORS = {"classical": "iid", "hc1": "hetero", "cr1:firm": {"CRV1": "firm"}}


def table(rows, exogenous=9, instruments=2):
    random = np.random.default_rng(0)
    w, z = random.normal(size=(exogenous, rows)), random.normal(size=(instruments, rows))
    common, firm = random.normal(size=rows), random.integers(0, 1000, rows)
    x = 0.5 * z.sum(axis=0) + 0.3 * w[0] + common + random.normal(size=rows)
    y = 1 + 2 * x + w.sum(axis=0) + common + random.normal(size=rows)
    named = {f"w{i}": one for i, one in enumerate(w)} | {f"z{i}": one for i, one in enumerate(z)}
    return pd.DataFrame({**named, "x": x, "firm": firm, "y": y})


def race(data, se, absorbed="", goal=5):
    formula = f"y ~ {' + '.join(f'w{i}' for i in range(9))} | {absorbed}x ~ z0 + z1"

    def ours():
        row = fitline.iv(formula, data, se=se)["x"]
        return row.estimate, row.std_error

    def theirs():
        fit = fereg.feols(formula, data, vcov=ERRORS[se])
        return fit.coef()["x"], fit.se()["x"]

    job = f"{len(data):,} x 10, {se}" + ", absorbed firms" * bool(absorbed)
    return Race(job, ours, {"fereg": (theirs, goal)})


def races(folder):
    for rows in (1000, 1_000_000):
        data = table(rows)
        for se in ERRORS:
            yield race(data, se, goal=5 if rows > 1000 else 2)
    for se in ("classical", "cr1:firm"):
        yield race(data, se, "firm | ", goal=2)
