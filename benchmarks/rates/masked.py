"""How often the check names outliers that hide each other: python benchmarks/rates/masked.py [RUNS]"""

import sys

import numpy as np

import fitline

SHAPES = ((15, 1), (20, 5), (30, 3), (50, 1), (50, 10), (200, 5))


def sound(random, n, p):
    return random.standard_normal((n, p)), random.standard_normal(n)


def sound_with_skewed_columns(random, n, p):
    return random.lognormal(size=(n, p)), random.standard_normal(n)


def uneven_noise(random, n, p):
    x, noise = sound(random, n, p)
    return x, noise * np.exp(x[:, 0] / 2)


def a_seventh_in_a_far_cloud(random, n, p):
    x, noise = sound(random, n, p)
    x[: n // 7, 0] = 6 + x[: n // 7, 0] / 4
    noise[: n // 7] += 20
    return x, noise


def rate(design, n, p, runs):
    random, hits = np.random.default_rng(n + p), 0
    for _ in range(runs):
        x, noise = design(random, n, p)
        hits += "other rows follow" in fitline.ols(x, x.sum(axis=1) + noise).check()["outliers"].summary
    return f"{100 * hits / runs:.1f}%"


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| rows x predictors |", " | ".join(f"{n} x {p}" for n, p in SHAPES), "|")
    for design in sound, sound_with_skewed_columns, uneven_noise, a_seventh_in_a_far_cloud:
        cells = (rate(design, *shape, runs) for shape in SHAPES)
        print(f"| {design.__name__.replace('_', ' ')} |", " | ".join(cells), "|", flush=True)
