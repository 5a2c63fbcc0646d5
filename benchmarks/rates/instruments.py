"""How often the tests of an instrumented fit reject what is true, at 5%: python instruments.py [DRAWS]"""

import sys
import warnings

import numpy as np

import fitline

SLOPE, ROWS, CLUSTERS = 2.0, 300, 30


def draw(random, se, instruments, strength, endogeneity):
    """`strength` is about the first stage's F less 1. The errors are those that `se` allows for."""
    firm = np.arange(ROWS) % CLUSTERS

    def noise(count):
        own = random.normal(size=(count, ROWS))
        return (own + random.normal(size=(count, CLUSTERS))[:, firm]) / 2**0.5 if ":" in se else own

    z, (w, v, e) = noise(instruments), noise(3)
    spread = np.sqrt((1 + z[0] ** 2) / 2) if se.startswith("hc") else 1.0
    effective_rows = ROWS / (1 + 0.25 * (ROWS / CLUSTERS - 1) * (":" in se))
    x = z.sum(axis=0) * (strength / effective_rows) ** 0.5 + w + v * spread
    y = SLOPE * x + w + (endogeneity * v + (1 - endogeneity**2) ** 0.5 * e) * spread
    named = {f"z{place}": one for place, one in enumerate(z)}
    return fitline.iv(
        f"y ~ w | x ~ {' + '.join(named)}", named | {"y": y, "w": w, "x": x, "firm": firm}, se=se
    )


def rates(se, instruments, strength, draws):
    random, found = np.random.default_rng([instruments, strength, len(se)]), []
    for _ in range(draws):
        fit, exogenous = (draw(random, se, instruments, strength, share) for share in (0.8, 0.0))
        found.append(
            [
                not fit["x"].conf_low <= SLOPE <= fit["x"].conf_high,
                not any(low <= SLOPE <= high for low, high in fit.anderson_rubin),
                exogenous.wu_hausman.p_value < 0.05,
                fit.overidentification.p_value < 0.05 if instruments > 1 else np.nan,
                any("weak" in note for note in fit.notes),
            ]
        )
    return ["" if np.isnan(rate) else f"{rate:.1%}" for rate in np.mean(found, axis=0)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", fitline.FitlineWarning)
    print(
        "| errors | instruments | F | t | Anderson-Rubin | Wu-Hausman | over-identification | called weak |"
    )
    print("| --- |" + " --: |" * 7)
    for se in ("classical", "hc3", "cr1:firm", "cluster:firm"):
        for instruments, strength in ((1, 1), (3, 1), (3, 49)):
            found = rates(se, instruments, strength, int(sys.argv[1]) if sys.argv[1:] else 1000)
            print(f"| `{se}` | {instruments} | {strength + 1} | {' | '.join(found)} |", flush=True)
