"""How often a calibration's 95% interval holds the true amount: python benchmarks/rates/calibration.py [RUNS]

There are 8 standards from 1 to 1,000, each read twice, with a scatter of 5% of the signal.
"""

import sys

import numpy as np

import fitline

STANDARDS, UNKNOWNS = np.repeat([1.0, 2, 5, 10, 50, 100, 500, 1000], 2), np.array([1.5, 30, 700])
CURVES = {"y ~ x": lambda x: 20 * x, "y ~ x + x^2": lambda x: 20 * x - 0.001 * x**2}


def coverage(formula, weights, runs):
    rng, held = np.random.default_rng(0), np.zeros(len(UNKNOWNS))
    for _ in range(runs):
        y, readings = (CURVES[formula](x) * rng.normal(1, 0.05, len(x)) for x in (STANDARDS, UNKNOWNS))
        found = fitline.ols(formula, {"x": STANDARDS, "y": y}, weights=weights).calibrate(readings)
        held += (found["lower"].to_numpy() <= UNKNOWNS) & (found["upper"].to_numpy() >= UNKNOWNS)
    return 100 * held / runs


if __name__ == "__main__":
    print("| curve | weights |", " | ".join(f"at {x:g}" for x in UNKNOWNS), "|\n" + "| --- " * 5 + "|")
    for formula in CURVES:
        for weights in ("1 / x^2", "1 / y^2"):
            shares = coverage(formula, weights, int(sys.argv[1]) if sys.argv[1:] else 1000)
            print(f"| `{formula}` | `{weights}` |", " | ".join(f"{share:.1f}%" for share in shares), "|")
