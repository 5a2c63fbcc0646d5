"""CR2, CR3 and the wild bootstrap, fit included."""

import contextlib
import io
import shutil

import fereg
import numpy as np
import pandas as pd
import pyfixest
from harness import Race, best_time, duration, run_process
from wildboottest.wildboottest import WildboottestCL

import fitline

ESTIMATR = """
d <- read.csv("{path}")
fit <- function() estimatr::lm_robust({formula}, d, clusters = g, se_type = "CR2")
found <- fit()
cat(min(replicate(3, system.time(fit())[["elapsed"]])), format(found$p.value, digits = 15))
"""


def frame(rows, clusters, columns=10):
    random = np.random.default_rng(0)
    g = random.integers(0, clusters, rows)
    x = random.normal(size=(rows, columns)) + random.normal(size=(clusters, columns))[g]
    data = pd.DataFrame(x, columns=[f"x{k}" for k in range(columns)])
    formula = "y ~ " + " + ".join(data.columns)
    return data.assign(y=random.normal(size=clusters)[g] + random.normal(size=rows), g=g), formula


def against_estimatr(folder, clusters):
    """R times itself, so that neither its start nor its reading is counted."""
    data, formula = frame(20_000, clusters)
    data.to_csv(path := folder / "rows.csv", index=False)
    seconds, *theirs = map(
        float, run_process("Rscript", "-e", ESTIMATR.format(path=path, formula=formula)).split()
    )
    ours, time = best_time(lambda: fitline.ols(formula, data, se="cluster:g").p_values)
    peer = "estimatr" if np.allclose(ours, theirs, rtol=1e-7) else "estimatr (answer differs)"
    cells = (
        duration(time),
        peer,
        duration(seconds),
        f"{seconds / time:.3g}",
        "10" + ", missed" * (seconds < 10 * time),
    )
    return f"| CR2 with p-values, 20,000 x 10, {clusters:,} clusters | {' | '.join(cells)} |"


def against_cr1(clusters):
    data, formula = frame(400_000, clusters)

    def theirs():
        return pyfixest.feols(formula, data, vcov={"CRV1": "g"}, copy_data=False).pvalue()

    job = f"CR2 with p-values, 400,000 x 10, {clusters:,} clusters"
    ours = lambda: fitline.ols(formula, data, se="cluster:g").p_values  # noqa: E731
    return Race(job, ours, {"pyfixest's CR1": (theirs, 2)}, tolerance=0.01)


def jackknife():
    data, formula = frame(1_000_000, 1000)
    peer = {"fereg": (lambda: fereg.feols(formula, data, vcov={"CRV3": "g"}).se(), 2)}
    # fereg multiplies by G / (G - 1), where the jackknife has its inverse.
    return Race(
        "CR3, 1,000,000 x 10, 1,000 clusters", lambda: fitline.ols(formula, data, se="cr3:g").se, peer, 0.002
    )


def bootstrap(clusters):
    data, formula = frame(20_000, clusters)

    def ours():
        return fitline.ols(formula, data, se="cluster:g").test("x0", bootstrap="wild").p_value

    def theirs():
        design = np.column_stack([data.iloc[:, :10], np.ones(len(data))])
        test = WildboottestCL(design, data["y"].to_numpy(), data["g"].to_numpy(), np.eye(11)[0], 9999, seed=0)
        with contextlib.redirect_stdout(io.StringIO()):
            test.get_scores(bootstrap_type="11", impose_null=True)
            test.get_weights(weights_type="rademacher")
            for step in (test.get_numer, test.get_denom, test.get_tboot, test.get_vcov, test.get_tstat):
                step()
            test.get_pvalue(pval_type="two-tailed")
        return test.pvalue

    job = f"wild bootstrap, 9,999 draws, 20,000 x 10, {clusters:,} clusters"
    return Race(job, ours, {"wildboottest": (theirs, 20)}, agree=lambda a, b: abs(a - b) < 0.03)


def by_group(groups, clusters, kind):
    data, formula = frame(500_000, clusters, columns=3)
    data["group"] = np.random.default_rng(1).integers(0, groups, len(data))

    def fits(se):
        return lambda: fitline.ols(formula, data, by="group", se=se).coef

    job = f"{kind}, {groups:,} groups of {clusters} clusters, 500,000 x 3"
    return Race(job, fits(f"{kind}:g"), {"fitline's HC3": (fits("hc3"), 0.2)})


def races(folder):
    if shutil.which("Rscript"):
        yield from (against_estimatr(folder, clusters) for clusters in (50, 1000))
    yield from map(against_cr1, (2000, 100_000))
    yield jackknife()
    yield from map(bootstrap, (50, 1000))
    yield from (by_group(*job) for job in ((1000, 20, "cluster"), (5000, 10, "cluster"), (5000, 10, "cr1")))
