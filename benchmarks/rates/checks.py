"""How often fit.check() raises a finding and 95% intervals cover: the tables of docs/statistics.md.

python benchmarks/rates/checks.py [RUNS]
"""

import sys

import numpy as np

import fitline

SIZES = (20, 100, 1000, 100_000)
FORMULA = "y ~ a + b + c"


def clean(random, rows):
    """The predictors and the noise of y = 1 + a + b + c + noise."""
    return dict(zip(("a", "b", "c", "noise"), random.normal(size=(4, rows)), strict=True))


def skewed_predictors(random, data):
    data["a"] = np.exp(data["a"])


def curve(random, data):
    data["noise"] += 0.5 * data["a"] ** 2


def interaction(random, data):
    data["noise"] += 0.7 * data["a"] * data["b"]


def fan(random, data):
    data["noise"] *= np.exp(0.5 * data["a"])


def skew(random, data):
    data["noise"] = random.exponential(size=len(data["noise"]))


def heavy_tails(random, data):
    data["noise"] = random.standard_t(3, len(data["noise"]))


def autoregressive(random, rows, rho):
    return np.convolve(random.normal(size=rows + 59), rho ** np.arange(60), "valid")


def drift(random, data):
    data["noise"] = autoregressive(random, len(data["noise"]), 0.5)


def slip(random, data):
    data["noise"][0] = 8


def far_row(random, data):
    reach = len(data["a"]) ** 0.5
    data["a"][0], data["noise"][0] = reach, -8


def twins(random, data):
    data["b"] = data["a"] + 0.15 * data["b"]


def slight(random, data):
    data["noise"] = (
        random.standard_t(20, len(data["noise"])) * np.exp(0.03 * data["a"]) + 0.03 * data["a"] ** 2
    )


SCENARIOS = (
    ("clean", None, None),
    ("clean, with a log-normal predictor", skewed_predictors, None),
    ("a slight curve, fan and tail, all harmless", slight, None),
    ("0.5 a² left out", curve, "linearity"),
    ("0.7 a b left out", interaction, "linearity"),
    ("noise times exp(a / 2)", fan, "constant variance"),
    ("exponential noise", skew, "normality"),
    ("t noise on 3 df", heavy_tails, "normality"),
    ("AR(1) noise, 0.5", drift, "independence"),
    ("one row 8 sigma out", slip, "outliers"),
    ("that row at a = √n", far_row, "influence"),
    ("two predictors correlated 0.99", twins, "collinearity"),
)


def finding_rate(plant, name, rows, runs):
    """The share of runs that raise the named finding, or any finding if `name` is None."""
    random, count = np.random.default_rng(rows), 0
    for _ in range(runs):
        data = clean(random, rows)
        if plant:
            plant(random, data)
        data["y"] = 1 + data["a"] + data["b"] + data["c"] + data["noise"]
        count += any(name in (None, found.name) for found in fitline.ols(FORMULA, data).check().findings)
    return count / runs


def covered(random, case):
    """Whether one simulated 95% interval holds the truth. The line is y = 1 + 2 x."""
    rows = 30 if case in ("classical", "weights", "prediction", "mean", "calibration") else 1000
    x, noise, w = random.normal(size=rows), random.normal(size=rows), random.uniform(0.1, 4, rows)
    firm, year = np.arange(rows) % 50, random.integers(0, 50, rows)
    if case == "weights":
        noise /= np.sqrt(w)
    elif case.startswith("hc"):
        noise *= np.abs(x)
    elif case.startswith("hac"):
        x, noise = autoregressive(random, rows, 0.5), autoregressive(random, rows, 0.5)
    elif case.startswith("cluster"):
        for groups in (firm, year)[: 1 + case.count(",")]:
            x, noise = x + random.normal(size=50)[groups], noise + random.normal(size=50)[groups]
    data = {"x": x, "y": 1 + 2 * x + noise, "w": w, "firm": firm, "year": year}
    se = case if case.startswith(("h", "cluster")) else "classical"
    fit, new = (
        fitline.ols("y ~ x", data, se=se, weights="w" if case == "weights" else None),
        4 + random.normal(),
    )
    if case == "calibration":
        truth, (lower, upper) = 1.5, fit.calibrate(new).select("lower", "upper").row(0)
    elif case in ("prediction", "mean"):
        truth, (_, lower, upper) = 4 if case == "mean" else new, fit.predict_interval({"x": 1.5}, case).row(0)
    else:
        truth, lower, upper = 2, fit["x"].conf_low, fit["x"].conf_high
    return lower < truth < upper


CASES = {
    "classical": "slope, 30 rows",
    "weights": "slope, 30 rows with precision weights",
    "mean": "mean at a new x, 30 rows",
    "prediction": "new observation, 30 rows",
    "calibration": "calibrated x, 30 rows",
    "hc1": "slope, `hc1`, 1,000 rows, noise proportional to x",
    "hc3": "slope, `hc3`, the same",
    "cluster:firm": "slope, 50 clusters of 20",
    "cluster:firm,year": "slope, 50 by 50 clusters, 1,000 rows",
    "hac:10": "slope, `hac:10`, 1,000 rows, AR(1) x and noise",
}


def coverage(case, runs):
    random = np.random.default_rng(0)
    return sum(covered(random, case) for _ in range(runs)) / runs


def main(runs):
    print(f"| data | finding | {' | '.join(f'{rows:,} rows' for rows in SIZES)} |")
    print("| --- | --- |" + " --: |" * len(SIZES))
    for title, plant, name in SCENARIOS:
        rates = [finding_rate(plant, name, rows, runs if rows < 10_000 else runs // 10) for rows in SIZES]
        print(f"| {title} | {name or 'any'} | {' | '.join(f'{rate:.0%}' for rate in rates)} |", flush=True)
    print("\n| 95% interval | covers |\n| --- | --: |")
    for case, title in CASES.items():
        print(f"| {title} | {coverage(case, 5 * runs):.1%} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
