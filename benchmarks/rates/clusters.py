"""How often a 5% test rejects a true null under clustered noise: python benchmarks/rates/clusters.py [RUNS]

It prints the table in docs/statistics.md.
"""

import sys

import numpy as np

import fitline

KINDS = ("classical", "hc3", "cr1:g", "cr3:g", "cluster:g")
# Clusters, the ratio of the largest to the smallest, and how many are treated; 0 stands for a continuous x.
DESIGNS = [
    (5, 1, 0),
    (5, 10, 2),
    (10, 1, 5),
    (10, 30, 0),
    (10, 30, 3),
    (20, 1, 2),
    (20, 30, 10),
    (50, 30, 0),
    (50, 30, 3),
    (100, 1, 50),
    (100, 30, 2),
    (100, 30, 5),
]


def sample(random, clusters, ratio, treated):
    """A fifth of the noise's variance is common to a cluster. Which clusters are treated is drawn anew."""
    g = np.repeat(
        np.arange(clusters), np.geomspace(8 / ratio**0.5, 8 * ratio**0.5, clusters).round().astype(int)
    )
    x, z, noise = random.normal(size=(3, len(g))) + random.normal(size=(3, clusters))[:, g] * [
        [1],
        [1],
        [0.5],
    ]
    if treated:
        x = (random.permutation(clusters) < treated)[g] * 1.0
    return {"y": z + noise, "x": x, "z": z, "g": g}


def rejections(design, runs):
    random = np.random.default_rng(design)
    samples = [sample(random, *design) for _ in range(runs)]
    pooled = {name: np.concatenate([one[name] for one in samples]) for name in samples[0]}
    pooled["run"] = np.repeat(np.arange(runs), len(samples[0]["g"]))
    for se in KINDS:
        table = fitline.ols("y ~ x + z", pooled, se=se, by="run").coefficients()
        yield (table.filter(term="x")["p_value"].to_numpy() <= 0.05).mean()
    fits = (fitline.ols("y ~ x + z", one, se="cr1:g") for one in samples)
    yield np.mean(
        [fit.test("x", bootstrap="wild", draws=399, seed=run).p_value <= 0.05 for run, fit in enumerate(fits)]
    )


def main(runs=2000):
    names = [f"`{kind.partition(':')[0]}`" for kind in KINDS]
    print("| clusters | sizes | x |", " | ".join(names), "| wild |")
    print("| --: | --- | --- |" + " --: |" * (len(KINDS) + 1))
    for clusters, ratio, treated in DESIGNS:
        sizes, x = (
            "equal" if ratio == 1 else f"1 to {ratio}",
            f"{treated} treated" if treated else "continuous",
        )
        rates = (f"{rate:.1%}" for rate in rejections((clusters, ratio, treated), runs))
        print(f"| {clusters} | {sizes} | {x} |", " | ".join(rates), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
