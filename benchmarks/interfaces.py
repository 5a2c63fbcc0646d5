"""Untidy data: a feature's time on polars plus one plain read, over its time through each interface.

The plain read is polars' for a file, and a whole `fitline fit` of one predictor for the command.
The last column is how many times the time and NumPy's peak memory grow with ten times the rows.
"""

import shlex
import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from harness import FITLINE, duration, run_process

import fitline

SMALL, LARGE, PERIODS = 2000, 150_000, 40
INTERFACES = ("arrays", "pandas", "CSV", "Parquet", "command")
HEADER = f"| job | polars | {' | '.join(INTERFACES)} | ten times the rows: time, memory |\n"
HEADER += "| --- |" + " --: |" * (len(INTERFACES) + 2)


def panel(rows):
    """Text IDs, skewed and unbalanced sizes, weights, gaps, a factor, heavy tails and ties; shuffled."""
    random = np.random.default_rng(0)
    spans = random.integers(2, PERIODS, rows // 10)
    unit = np.repeat(np.arange(len(spans)), spans)[:rows]
    period = np.arange(rows) - (np.cumsum(spans) - spans)[unit]
    state = (random.random(len(spans)) ** 3 * 50).astype(int)[unit]
    site = (random.random(rows) ** 2 * (rows // 200)).astype(int)
    kind, (z, common, other) = random.integers(6, size=rows), random.normal(size=(3, rows))
    x1, x2, x3 = z + common, random.lognormal(3, 0.7, rows).round(2), random.poisson(3, rows)
    y = x1 + x2 / 20 - x3 / 3 + kind / 4 + random.normal(size=50)[state] + common + random.standard_t(3, rows)
    numbers = {"y": y, "y2": y / 2 + other, "y3": x2 / 9 - other, "x1": x1, "x2": x2, "x3": x3, "z": z}
    numbers |= {"w": random.gamma(2, size=rows) + 0.1, "period": period}
    numbers["gappy"] = np.where(random.random(rows) < 0.04, np.nan, other)
    texts = {"unit": unit, "state": state, "site": site, "kind": kind}
    frame = pl.DataFrame(numbers | texts, nan_to_null=True).sample(fraction=1, shuffle=True, seed=0)
    return frame.with_columns(pl.format(name + "-{}", name).alias(name) for name in texts)


class Feature(NamedTuple):
    function: str
    formula: str
    options: dict
    command: str
    """The command's name and its own flags. The options become flags too."""
    answer: Callable = lambda fit: (fit.coef, fit.se, fit.p_values)

    def __call__(self, data):
        return np.ravel(self.answer(getattr(fitline, self.function)(self.formula, data, **self.options)))

    def arguments(self, path):
        name, *flags = shlex.split(self.command)
        for key, value in self.options.items():
            flags += [f"--{key}"] if value is True else [f"--{key}", str(value)]
        return name, path, self.formula, *flags


LINE, WEIGHTED = "y ~ x1 + x2 + gappy + kind", {"weights": "w"}
IN_TIME = {"time": "period", "panel": "unit"}


def _estimates(table):
    return np.array([table["estimate"], table["std_error"]])


FEATURES = {
    "CR2, few clusters": Feature("ols", LINE, {"se": "cluster:state"}, "fit"),
    "CR2, many, weights": Feature("ols", LINE, {"se": "cluster:unit"} | WEIGHTED, "fit"),
    "CR3": Feature("ols", LINE, {"se": "cr3:site"}, "fit"),
    "wild bootstrap": Feature(
        "ols",
        LINE,
        {"se": "cr1:state"},
        "ask --test 'x1 = 1.5' --bootstrap wild",
        lambda fit: fit.test("x1 = 1.5", bootstrap="wild").conf_low,
    ),
    "absorbed, CR1": Feature("ols", f"{LINE} | unit + site", {"se": "cr1:unit"} | WEIGHTED, "fit"),
    "absorbed, CR2": Feature("ols", "y ~ x1 + gappy | unit + period", {"se": "cluster:state"}, "fit"),
    "instruments": Feature("iv", "y ~ x2 + gappy + kind | x1 ~ z", {"se": "cluster:state"}, "fit"),
    "lags, Newey-West": Feature("ols", "y ~ lag(x1, 0:2) + gappy + kind", {"se": "hac:3"} | IN_TIME, "fit"),
    "rolling": Feature(
        "rolling", "y ~ x1 + gappy", {"window": 12} | IN_TIME, "rolling", lambda fits: fits.se
    ),
    "splines": Feature("ols", "y ~ bs(x2, 6) + ns(x1, 4) + gappy + kind", WEIGHTED, "fit"),
    "where": Feature("ols", LINE, {"where": "x3 > 1 & state != 'state-0'"}, "fit"),
    "pairwise": Feature(
        "ols", LINE + " * x3", {}, "ask --pairwise kind", lambda fit: _estimates(fit.pairwise("kind"))
    ),
    "slopes": Feature(
        "ols", "y ~ log(x2) * kind + gappy", {}, "ask --slopes x2", lambda fit: _estimates(fit.slopes("x2"))
    ),
    "three responses": Feature(
        "ols", "cbind(y, y2, y3) ~ x1 + gappy + kind", WEIGHTED, "fit", lambda fits: fits.se
    ),
    "Huber": Feature("robust", LINE, {"method": "huber"}, "fit"),
    "MM": Feature("robust", LINE, {"method": "mm"}, "fit"),
    "Deming": Feature("deming", "y ~ y2", {}, "fit --method deming"),
    "quantile": Feature("quantile", LINE, {"q": 0.8} | WEIGHTED, "fit --method quantile"),
    "quantile, ties": Feature(
        "quantile", "x3 ~ period + kind", {}, "fit --method quantile", lambda f: f.loss
    ),
    "impute": Feature("ols", LINE, {"impute": True}, "fit"),
    "suggest": Feature("ols", LINE, {}, "suggest", lambda fit: fit.suggest().rmse),
    "calibrate": Feature(
        "ols", "y3 ~ x2", {"weights": "1 / x2"}, "", lambda fit: _estimates(fit.calibrate(fit.fitted[::10]))
    ),
}


def timed(job, *arguments):
    """Its answer, and its best time of five, or of as many as fit in a tenth of a second."""
    times = []
    while len(times) < 5 and sum(times) < 0.1:
        start = time.perf_counter()
        answer = job(*arguments)
        times.append(time.perf_counter() - start)
    return answer, min(times)


def peak(job, *arguments):
    tracemalloc.start()
    job(*arguments)
    found = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return found


def sources(frame, folder):
    """By interface, the data and the time of a plain read."""
    csv, parquet = folder / f"{len(frame)}.csv", folder / f"{len(frame)}.parquet"
    frame.write_csv(csv), frame.write_parquet(parquet)
    return {
        "arrays": ({column.name: column.to_numpy() for column in frame}, 0.0),
        "pandas": (frame.to_pandas(), 0.0),
        "CSV": (csv, timed(pl.read_csv, csv)[1]),
        "Parquet": (parquet, timed(pl.read_parquet, parquet)[1]),
        "command": (csv, min(timed(run_process, FITLINE, "fit", csv, "y ~ x1")[1] for _ in range(3))),
    }


def cell(feature, interface, data, budget, expected):
    if interface != "command":
        answer, seconds = timed(feature, data)
        agrees = np.allclose(answer, expected, rtol=1e-7, atol=1e-12, equal_nan=True)
        return f"{budget / seconds:.2f}" + " (answer differs)" * (not agrees)
    if not feature.command:
        return ""
    return f"{budget / timed(run_process, FITLINE, *feature.arguments(data))[1]:.2f}"


def races(folder):
    tenfold = panel(10 * LARGE)
    for frame in (panel(SMALL), panel(LARGE)):
        given = sources(frame, folder)
        for name, feature in FEATURES.items():
            feature(frame)
            expected, seconds = timed(feature, frame)
            cells = [
                cell(feature, key, data, seconds + read, expected) for key, (data, read) in given.items()
            ]
            growth = ""
            if len(frame) == LARGE:
                memory = peak(feature, tenfold) / peak(feature, frame)
                growth = f"{timed(feature, tenfold)[1] / seconds:.1f}, {memory:.1f}"
            yield f"| {name}, {len(frame):,} rows | {duration(seconds)} | {' | '.join(cells)} | {growth} |"
