"""Weights, robust errors and diagnostics, from a pandas frame."""

import numpy as np
import pandas as pd
import pyfixest
import statsmodels.api as sm
from harness import Race

import fitline

ROWS = 400_000


def frame(rows, columns=10):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    data = pd.DataFrame(x, columns=[f"x{k}" for k in range(columns)])
    formula = "y ~ " + " + ".join(data.columns)
    data["y"] = x.sum(axis=1) + random.normal(size=rows) * (1 + np.abs(x[:, 0]))
    data["w"] = random.uniform(0.5, 2, rows)
    for name, count in (("firm", 2000), ("year", 30), ("shop", 700)):
        data[name] = random.integers(0, count, rows)
    return data, formula


def jobs(data, formula):
    """Each job's name, then its function for fitline, for statsmodels and for pyfixest."""

    def design():
        # Its array interface, which is several times quicker than its formulas.
        return data["y"], sm.add_constant(data.iloc[:, :10], has_constant="add")

    def influence():
        found = sm.OLS(*design()).fit().get_influence()
        # Its externally studentised residuals refit the model for every row, so they are left out.
        return found.hat_matrix_diag, found.resid_studentized_internal, found.cooks_distance[0]

    def intervals():
        y, x = design()
        return sm.OLS(y, x).fit().get_prediction(x).conf_int(obs=True)

    def fixest(**options):
        return pyfixest.feols(formula, data, copy_data=False, **options)

    yield (
        "weights",
        lambda: fitline.ols(formula, data, weights="w").se,
        lambda: sm.WLS(*design(), weights=data["w"]).fit().bse,
        lambda: fixest(weights="w", vcov="iid").se(),
    )
    yield (
        "HC3",
        lambda: fitline.ols(formula, data, se="hc3").se,
        lambda: sm.OLS(*design()).fit(cov_type="HC3").bse,
        lambda: fixest(vcov="HC3", ssc=pyfixest.ssc(k_adj=False)).se(),
    )
    yield (
        "clusters",
        lambda: fitline.ols(formula, data, se="cr1:firm").se,
        lambda: sm.OLS(*design()).fit(cov_type="cluster", cov_kwds={"groups": data["firm"]}).bse,
        lambda: fixest(vcov={"CRV1": "firm"}).se(),
    )
    yield (
        "two-way clusters",
        lambda: fitline.ols(formula, data, se="cluster:firm,year").se,
        None,
        lambda: fixest(vcov={"CRV1": "firm + year"}, ssc=pyfixest.ssc(G_df="conventional")).se(),
    )
    yield (
        "Newey-West, 10 lags",
        lambda: fitline.ols(formula, data, se="hac:10").se,
        lambda: sm.OLS(*design()).fit(cov_type="HAC", cov_kwds={"maxlags": 10}).bse,
        None,
    )
    yield (
        "clusters and a 700-level factor",
        lambda: fitline.ols(f"{formula} + C(shop)", data, se="cr1:firm").se[1:11],
        None,
        lambda: pyfixest.feols(f"{formula} | shop", data, copy_data=False, vcov={"CRV1": "firm"}).se(),
    )
    yield (
        "influence table",
        lambda: fitline.ols(formula, data).influence()[["leverage", "standard_residual", "cooks_distance"]].T,
        influence,
        None,
    )
    yield (
        "prediction intervals",
        lambda: fitline.ols(formula, data).predict_interval(data)[["lower", "upper"]],
        intervals,
        lambda: fixest(vcov="iid").predict(data, interval="prediction")[["ci_low", "ci_high"]],
    )


def races(folder):
    for name, ours, *theirs in jobs(*frame(ROWS)):
        peers = {peer: (run, 2) for peer, run in zip(("statsmodels", "pyfixest"), theirs, strict=True) if run}
        yield Race(f"{name}, {ROWS:,} x 10", ours, peers, tolerance=1e-5)
    for name, ours, *_ in jobs(*frame(10 * ROWS)):
        yield Race(f"{name}, {10 * ROWS:,} x 10", ours)
    for rows, columns in ((1_000_000, 10), (200_000, 200)):
        data, formula = frame(rows, columns)

        def examine(data=data, formula=formula):
            fit = fitline.ols(formula, data)
            return fit.check(), fit.tests(), fit.worst_rows(), fit.press, fit.anova(), fit.vif()

        yield Race(f"checks, tests, worst rows, ANOVA and VIF, {rows:,} x {columns}", examine)
