"""How often `suggest` changes a model that is right, and how often it finds a fault. Run it as a script."""

import sys

import numpy as np

import fitline

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 400


def table(rng, n, p, noise=None, shape=None, idle=0):
    """Normal, skewed and whole predictors in turn, and a factor. The response is positive, so has a log."""
    makers = (lambda: rng.normal(10, 1, n), lambda: rng.gamma(4, 0.5, n), lambda: rng.integers(1, 5, n))
    data = {f"x{k}": makers[k % 3]() for k in range(p + idle)}
    level = rng.integers(0, 3, n)
    line = sum(data[f"x{k}"] for k in range(p)) + level + (shape(data, level) if shape else 0)
    return data | {"g": np.array(list("abc"))[level], "y": 20 + line + (noise or rng.normal)(size=n)}


def plain(n, p, **more):
    return lambda rng: fitline.ols("y ~ .", table(rng, n, p, **more))


def heavy_tails(rng):
    return fitline.ols("y ~ .", table(rng, 500, 5, lambda size: rng.standard_t(3, size)))


def uneven(rng):
    data = table(rng, 500, 5, lambda size: 0)
    return fitline.ols("y ~ .", data | {"y": data["y"] + data["x1"] ** 2 / 4 * rng.normal(size=500)})


def clustered(rng):
    cluster = np.repeat(np.arange(40), 25)
    data = {name: values[cluster] for name, values in table(rng, 40, 3).items()}
    data |= {"y": data["y"] + rng.normal(size=1000), "k": cluster}
    return fitline.ols("y ~ .", data, se="cr1:k")


def serial(rng):
    x, z, noise = series = rng.normal(size=(3, 500))
    for t in range(1, 500):
        series[:, t] += 0.8 * series[:, t - 1]
    return fitline.ols("y ~ x + z", {"x": x, "z": z, "y": 30 + x + z + noise, "t": np.arange(500)}, time="t")


def multiplicative(rng):
    data = table(rng, 500, 3)
    return fitline.ols("y ~ .", data | {"y": np.exp(data["y"] / 3 - 10)})


RIGHT = {
    "50 rows, 2 numbers": plain(50, 2),
    "200 rows, 5 numbers": plain(200, 5),
    "200 rows, 5 numbers, 2 more with no effect": plain(200, 5, idle=2),
    "1,000 rows, 10 numbers": plain(1000, 10),
    "5,000 rows, 20 numbers": plain(5000, 20),
    "500 rows, heavy tails": heavy_tails,
    "500 rows, uneven spread": uneven,
    "40 clusters of 25 rows": clustered,
    "500 periods, autocorrelation 0.8": serial,
}
FAULTS = {
    "a slope that differs by level": ("interaction", plain(500, 3, shape=lambda d, g: d["x1"] * (g == 2))),
    "a wave": ("curve", plain(500, 3, shape=lambda d, g: np.sin(2 * d["x0"]))),
    "a logarithm": ("log", plain(500, 3, shape=lambda d, g: 3 * np.log(d["x1"]) - d["x1"])),
    "codes for levels": ("factor", plain(500, 3, shape=lambda d, g: d["x2"] % 2 * 1.5)),
    "effects that multiply": ("response", multiplicative),
    "20 columns of noise in 200 rows": ("drop", plain(200, 3, idle=20)),
}


def kinds(make):
    found = (make(np.random.default_rng(run)).suggest().to_dict() for run in range(RUNS))
    advised = (one["steps"] * (one["formula"] != one["start_formula"]) for one in found)
    return [{step["kind"] for step in steps} for steps in advised]


if __name__ == "__main__":
    for name, make in RIGHT.items():
        print(f"changed, {name}: {np.mean(list(map(bool, kinds(make)))):.1%}", flush=True)
    for name, (kind, make) in FAULTS.items():
        print(f"found, {name}: {np.mean([kind in found for found in kinds(make)]):.1%}", flush=True)
