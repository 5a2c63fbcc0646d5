"""Reports, as whole commands.

A report has no peer, so each is set against a smaller job. A ratio of 0.33 is three times as long.
"""

import numpy as np
import polars as pl
from harness import FITLINE, Race, run_process


def races(folder):
    def command(*words):
        return lambda: run_process(FITLINE, *map(str, words))

    def race(job, ours, name, smaller):
        return Race(job, ours, {name: (smaller, 0.33)}, agree=lambda *_: True)

    def size(job, path, goal):
        if path.exists():
            yield f"| {job}: size | {path.stat().st_size / 1e6:.2f} MB | | | | under {goal} MB |"

    small, large, data = folder / "diabetes.html", folder / "million.html", folder / "million.csv"
    diabetes = command("report", "example:diabetes", "-o", small)
    one_plot = command("fit", "example:diabetes", "--plot", folder / "fit.png")
    yield race("diabetes report", diabetes, "fitline fit --plot", one_plot)
    yield from size("diabetes report", small, 2)

    random = np.random.default_rng(0)
    x = random.normal(size=(1_000_000, 10))
    y = x @ random.normal(size=10) + random.normal(size=len(x))
    pl.DataFrame(x).with_columns(y=y).write_csv(data, float_precision=6)
    job = "report on a CSV of 1,000,000 x 10"
    yield race(job, command("report", data, "-o", large), "the diabetes report", diabetes)
    yield from size(job, large, 5)
