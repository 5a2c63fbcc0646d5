"""A new process that imports its library and makes ten fits of 1,500,000 x 12.

The clock starts once NumPy has made the data.
"""

import json
import os
import sys
from subprocess import run

from harness import duration

PROGRAM = """
import json, time, numpy as np
random = np.random.default_rng(0)
X = random.normal(size=(1_500_000, 12)){layout}
y = X @ random.normal(size=12) + random.normal(size=len(X))
times = [time.perf_counter()]
{load}
times.append(time.perf_counter())
for _ in range(10):
    {fit}
    times.append(time.perf_counter())
print(json.dumps(np.diff(times).tolist()))
"""
FITLINE = {"load": "from fitline import ols", "fit": "ols(X, y).se"}
POLARS_DS = {
    "load": "import polars as pl, polars_ds as pds; frame = pl.DataFrame(X).with_columns(y=y)",
    "fit": "frame.select(pds.lin_reg(*frame.columns[:-1], target='y', add_bias=True))",
}


def timed(library, layout, caches=(None,) * 3):
    """The import and each fit, in the quickest of some runs."""
    command, runs = [sys.executable, "-c", PROGRAM.format(layout=layout, **library)], []
    for cache in caches:
        variables = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
        runs.append(json.loads(run(command, env=variables, check=True, capture_output=True).stdout))
    return min(runs, key=sum)


def races(folder):
    for name, layout in (("rows together", ""), ("columns together", ".copy(order='F')")):
        theirs = sum(timed(POLARS_DS, layout))
        empty = [folder / f"{name}{number}" for number in range(3)]
        for cache, times in (
            ("kernels cached", timed(FITLINE, layout)),
            ("empty cache", timed(FITLINE, layout, empty)),
        ):
            ratio, stall = theirs / sum(times), max(times[1:]) / times[1]
            figures = f"{duration(sum(times))} | | polars-ds `lin_reg` | {duration(theirs)} | {ratio:.3g}"
            yield f"| import and ten fits, {name}, {cache} | {figures} | 2{', missed' * (ratio < 2)} |"
            figures = f"{duration(max(times[1:]))} | | the first fit | {duration(times[1])} | {1 / stall:.3g}"
            yield f"| the slowest of those fits | {figures} | 0.25{', missed' * (stall > 4)} |"
