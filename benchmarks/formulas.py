"""Splines, steps, seasons and conditions, from a pandas frame to standard errors."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from harness import Race

import fitline


def table(rows):
    random = np.random.default_rng(0)
    x, z = random.lognormal(size=rows), random.normal(size=rows)
    day = pd.Timestamp("2019-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D")
    return pd.DataFrame({"x": x, "z": z, "day": day, "y": np.sin(x) + z + random.normal(size=rows)})


def race(data, term, peer_term, where=None):
    def ours():
        row = fitline.ols(f"y ~ z + {term}", data, where=where)["z"]
        return row.estimate, row.std_error

    def theirs():
        fit = smf.ols(f"y ~ z + {peer_term}", data.query(where) if where else data).fit()
        return fit.params["z"], fit.bse["z"]

    return Race(
        f"{len(data):,} rows, {term}" + f" where {where}" * bool(where), ours, {"statsmodels": (theirs, 2)}
    )


def races(folder):
    for rows in (1000, 300_000):
        data = table(rows)
        yield race(data, "bs(x, 8)", "bs(x, 8)")
        yield race(data, "cut(x, [0, 1, 2, Inf])", "pd.cut(x, [0, 1, 2, np.inf])")
        yield race(data, "month(day)", "C(day.dt.month)")
        yield race(data, "x", "x", "x < 3 & z > -1")
