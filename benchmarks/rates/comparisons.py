"""How often some pairwise comparison rejects at 5% when no levels differ. Run it as a script."""

import numpy as np

import fitline

RUNS = 1000


def rate(se, unequal=False, clustered=False, **options):
    rng, rejected = np.random.default_rng(0), 0
    cluster = np.repeat(np.arange(30), 4)
    g = np.array(list("aaaaabbbcccddee"))[cluster // 2]
    for _ in range(RUNS):
        x, noise = rng.normal(size=(2, len(g)))
        y = x + noise * (1 + 2 * unequal * (g == "e")) + clustered * rng.normal(size=30)[cluster]
        fit = fitline.ols("y ~ g + x", {"y": y, "g": g, "x": x, "k": cluster}, se=se)
        rejected += fit.pairwise("g", **options)["p_value"].min() < 0.05
    return f"{rejected / RUNS:.1%}"


if __name__ == "__main__":
    print("Tukey, classical errors:", rate("classical"))
    print("Holm against a control:", rate("classical", ref="a", adjust="holm"))
    print("Tukey, hc3, one level three times as noisy:", rate("hc3", unequal=True))
    print("Tukey, 30 clusters:", rate("cluster:k", clustered=True))
