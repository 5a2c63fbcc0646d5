"""A table with gaps and awkward text, and formulas that use every part of the language on it."""

import numpy as np
import pandas as pd

ODD_NAME = 'it\'s "odd"; --'
ODD_LEVELS = ["O'Hare", 'say "hi"', "a*", "A*", "'); DROP TABLE t; --", "=1+1", "back\\slash {0}"]


def table(rows=400, seed=0, gaps=0.0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "a": random.gamma(3, size=rows) + 0.1,
            "b": random.normal(size=rows),
            "n": random.integers(1, 9, rows),
            "k": random.choice([4.0, 6.0, 10.0], rows),
            "half": random.choice([0.5, 1.0, 2.25], rows),
            "g": random.choice(list("pqr"), rows, p=[0.6, 0.3, 0.1]),
            "h": random.choice(list("uvwx"), rows),
            "flag": random.random(rows) < 0.4,
            ODD_NAME: random.choice(ODD_LEVELS, rows),
            "t": pd.Timestamp("1999-06-01") + pd.to_timedelta(random.integers(0, 60_000, rows) * 30, "min"),
            "w": random.uniform(1, 3, rows),
        }
    )
    data["far"] = 1.7e12 + random.integers(0, 1000, rows)
    data["y"] = 30 + data.a + 2 * data.b + 3 * (data.g == "q") + (data.h == "x") + random.normal(size=rows)
    for name in ("a", "k", "g", "t") if gaps else ():
        data.loc[random.random(rows) < gaps, name] = None
    return data


FORMULAS = [
    "y ~ 1",
    "y ~ a * g + b:g:h + flag + C(k) + C(half) + C(n)",
    f'y ~ `{ODD_NAME}` * b + I(`{ODD_NAME}` == "O\'Hare"):a',
    "log(y) ~ log(a) + log2(a + 1) + log10(n) + log1p(w) + sqrt(a) + abs(b)"
    " + exp(b) + sin(b) + cos(b) + asinh(b)",
    "sqrt(y) ~ I(n / k) + I(-b - -a) + I(a^1.5) + I(b^-2) + floor(b) + I(2 / (w - a)) + I(flag * b) + far",
    "I(1 / y) ~ ns(a, 4) + bs(b, 6) * g + poly(w, 3) + scale(n)",
    "log(y + 1) ~ cut(a, 4) + cut(b, breaks=[-Inf, 0, 1, Inf]):w + offset(log(n))",
    'scale(y) ~ I(a > 2 & !(g in ["p", "r"]) | n == 3) + I((b > 0) / ((n > 0) + (n > 4))) + C(a > 1)',
    'y ~ t + month(t) + weekday(t) + hour(t) + I(t >= "2001-03-01 12:00")',
    "y ~ year(t) + quarter(t) + I(month(t + 10)^2)",
    "y ~ a + b:g | h + k:flag",
]
