"""How often clustered tests reject a true null at 5%, where large absorbed factors cross the clusters."""

import sys

import numpy as np

import fitline


def movers(random, clusters):
    """Workers are nested in the clusters, and 300 firms cross them."""
    worker = np.repeat(np.arange(600), 3)
    return worker, random.integers(300, size=len(worker)), worker % clusters


def crossed(random, clusters):
    """Two factors with few rows a level, neither nested in the clusters, whose sizes are uneven."""
    return *random.integers(400, size=(2, 1800)), (random.random(1800) ** 2 * clusters).astype(int)


def rejections(design, clusters, treated, draws):
    random, p_values = np.random.default_rng(0), {"cluster": [], "cr1": [], "wild": []}
    for seed in range(draws):
        a, b, g = design(random, clusters)
        after = np.arange(len(g)) % 3 > 0
        x = (
            after * (g < treated)
            if treated
            else random.normal(size=clusters)[g] * after + random.normal(size=len(g))
        )
        y = random.normal(size=clusters)[g] * after + random.normal(size=len(g)) * (1 + g % 2)
        data = {"y": y, "x": x * 1.0, "a": a, "b": b, "g": g}
        for kind in ("cluster", "cr1"):
            fit = fitline.ols("y ~ x | a + b", data, se=f"{kind}:g")
            p_values[kind].append(fit.p_values[0])
        p_values["wild"].append(fit.test("x", bootstrap="wild", draws=399, seed=seed).p_value)
    return [np.mean(np.less_equal(found, 0.05)) for found in p_values.values()]


if __name__ == "__main__":
    print("| design | clusters | treated | cluster: | cr1: | wild |\n| --- | --: | --: | --: | --: | --: |")
    for design in (movers, crossed):
        for clusters, treated in ((10, 0), (30, 3), (200, 0)):
            rates = rejections(design, clusters, treated, int(sys.argv[1]) if sys.argv[1:] else 1000)
            cells = [design.__name__, clusters, treated or "all", *(f"{rate:.1%}" for rate in rates)]
            print("|", *(f"{cell} |" for cell in cells), flush=True)
