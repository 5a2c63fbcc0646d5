"""How often the 95% intervals of quantile and Deming fits cover: python benchmarks/rates/quantile.py [RUNS]

A cell gives the percentage for the intercept and for the first slope. The output is Markdown.
"""

import sys
from functools import partial

import numpy as np
from scipy import stats

import fitline

NOISES = {"normal": stats.norm(), "t on 3 df": stats.t(3), "exponential": stats.expon()}


def plain(rng, n, noise="normal", predictors=1):
    """The predictors, each row's spread and its noise."""
    return rng.normal(size=(n, predictors)), 1.0, NOISES[noise].rvs(n, random_state=rng)


def fan(rng, n):
    x = rng.uniform(0, 4, n)
    return x[:, None], 0.3 + x, rng.normal(size=n)


def skewed(rng, n):
    x = rng.lognormal(size=n)
    return x[:, None], 1 + x, rng.normal(size=n)


def groups(rng, n):
    x = np.arange(n) % 3 == 0
    return x[:, None] * 1.0, 1 + 4.0 * x, rng.normal(size=n)


DESIGNS = {
    "normal noise": (plain, "normal"),
    "five predictors": (partial(plain, predictors=5), "normal"),
    "t noise on 3 df": (partial(plain, noise="t on 3 df"), "t on 3 df"),
    "exponential noise": (partial(plain, noise="exponential"), "exponential"),
    "spread grows 14-fold with x": (fan, "normal"),
    "lognormal x, spread 1 + x": (skewed, "normal"),
    "two groups, spreads 1 and 5": (groups, "normal"),
}


def independent(design, noise, n, q):
    quantile = NOISES[noise].ppf(q)

    def fit(rng):
        X, spread, errors = design(rng, n)
        return fitline.quantile(X, 1 + X[:, 0] + spread * (errors - quantile), q=q)

    return fit


def clustered(count, size, q):
    """Half the variance of x, and half that of the noise, is shared within a cluster."""
    quantile, firm = stats.norm.ppf(q), np.repeat(np.arange(count), size)

    def fit(rng):
        x, noise = (rng.normal(size=(2, count))[:, firm] + rng.normal(size=(2, len(firm)))) / np.sqrt(2)
        data = {"y": 1 + x + noise - quantile, "x": x, "firm": firm}
        return fitline.quantile("y ~ x", data, q=q, se="cluster:firm")

    return fit


def deming(n, ratio, proportional):
    def fit(rng):
        truth = rng.lognormal(2, 0.5, n) if proportional else rng.uniform(2, 20, n)
        errors = rng.normal(size=(2, n)) * (0.08 * truth if proportional else 1.0)
        return fitline.deming(truth + errors[0], 1 + truth + np.sqrt(ratio) * errors[1], ratio=ratio)

    return fit


def coverage(fit, runs):
    """Both true coefficients are 1."""
    rng, hits = np.random.default_rng(2027), np.zeros(2)
    for _ in range(runs):
        found = fit(rng)
        hits += [row.conf_low <= 1 <= row.conf_high for row in (found[term] for term in found.terms[:2])]
    return ", ".join(f"{share:.1f}" for share in 100 * hits / runs)


def show(headers, rows, runs):
    print(f"\n| {' | '.join(headers)} |\n|{' --- |' * len(headers)}")
    for name, fits in rows.items():
        print(f"| {name} | {' | '.join(coverage(fit, runs) for fit in fits)} |", flush=True)


def main(runs=2000):
    cases = [(100, 0.1), (100, 0.5), (100, 0.9), (1000, 0.5), (1000, 0.9)]
    rows = {name: [independent(*design, *case) for case in cases] for name, design in DESIGNS.items()}
    show(["design", *(f"{n:,} rows, q {q}" for n, q in cases)], rows, runs)
    sizes = [(10, 10), (25, 4), (20, 50), (100, 10)]
    rows = {
        f"{count} of {size} rows": [clustered(count, size, q) for q in (0.5, 0.9)] for count, size in sizes
    }
    show(["clusters", "q 0.5", "q 0.9"], rows, runs)
    errors = {"even, ratio 1": (1, False), "even, ratio 4": (4, False), "8% of a lognormal value": (1, True)}
    rows = {name: [deming(n, *kind) for n in (30, 100, 1000)] for name, kind in errors.items()}
    show(["Deming's errors", "30 rows", "100 rows", "1,000 rows"], rows, runs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
