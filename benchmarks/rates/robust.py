"""How often robust fits' 95% intervals hold the true slope: python benchmarks/rates/robust.py [RUNS] [SE]"""

import sys

import numpy as np

import fitline

SIZES = (100, 400)


def plain(random, n):
    return random.standard_normal((n, 3)), random.standard_normal(n), {}


def heavy_tails(random, n):
    return random.standard_normal((n, 3)), random.standard_t(2, n), {}


def a_tenth_outliers(random, n):
    x, noise, _ = plain(random, n)
    return x, noise + 10 * (random.random(n) < 0.1), {}


def skewed_noise(random, n):
    return random.standard_normal((n, 3)), random.exponential(size=n), {}


def uneven_noise(random, n):
    x, noise, _ = plain(random, n)
    return x, noise * (0.5 + np.abs(x[:, 0])), {}


def skewed_columns_and_uneven_noise(random, n):
    x = random.exponential(size=(n, 3))
    return x, random.standard_normal(n) * (1 + x[:, 0] / 2), {}


def twenty_clusters(random, n):
    (x, noise, _), codes = plain(random, n), np.arange(n) % 20
    shared = random.standard_normal((20, 2))[codes]
    return x + shared[:, :1], noise + shared[:, 1], {"cluster": codes}


def coverage(design, n, method, runs, se):
    random, hits = np.random.default_rng(n), 0
    for _ in range(runs):
        x, noise, more = design(random, n)
        data = {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": x.sum(axis=1) + noise, **more}
        slope = fitline.robust("y ~ a + b + c", data, method=method, se="cluster:cluster" if more else se)[
            "a"
        ]
        hits += slope.conf_low <= 1 <= slope.conf_high
    return f"{100 * hits / runs:.1f}%"


if __name__ == "__main__":
    runs, se = int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2] if sys.argv[2:] else "sandwich"
    columns = [(n, method) for method in ("mm", "huber") for n in SIZES]
    print("| rows |", " | ".join(f"{method}, {n}" for n, method in columns), "|")
    designs = plain, heavy_tails, a_tenth_outliers, skewed_noise, uneven_noise
    for design in (skewed_columns_and_uneven_noise, *designs, twenty_clusters):
        cells = (coverage(design, *column, runs, se) for column in columns)
        print(f"| {design.__name__.replace('_', ' ')} |", " | ".join(cells), "|", flush=True)
