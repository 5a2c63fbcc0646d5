"""Suggesting a formula

No peer has this search, so each line gives its time beside the goal.
"""

import numpy as np
from harness import best_time

import fitline


def races(folder):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0.1, 5, (20_000, 20)), rng.normal(size=20_000)
    x[:, 0], x[:, 1] = rng.integers(0, 24, 20_000), rng.integers(0, 70, 20_000)
    line = 30 + x[:, 2:].sum(axis=1) + noise
    codes = rng.normal(size=70)[x[:, :2].astype(int)].sum(axis=1)
    faults = codes + np.log(x[:, 2]) + np.sin(2 * x[:, 3]) + x[:, 4] * x[:, 5]
    for job, y in (("nothing to find", line), ("five faults", line + faults)):
        seconds = best_time(fitline.ols(x, y).suggest)[1]
        yield f"| suggest, 20,000 x 20, {job} | {seconds:.2f} s | | | | under 5 s |"
