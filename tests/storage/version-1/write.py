"""Writes the version 1 model files, and what they gave. Run it with fitline at commit 5c825ba."""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import fitline

assert fitline.__version__ == "0.1.0"
warnings.simplefilter("ignore")
HERE = Path(__file__).parent
i = np.arange(210)
data = pl.DataFrame(
    {
        "x": np.sqrt(i + 1.0),
        "z": np.cos(i * 1.7),
        "g": np.array(list("abc"))[i % 3],
        "id": [f"u{k}" for k in i % 70],
        "c": i % 11,
        "w": 1 + i % 4,
        "share": [f"{k}%" for k in i % 17],
        "y": 20 + np.sqrt(i) + i % 3 + np.sin(i * 2.3) * (1 + i / 100),
    }
)
data.write_csv(HERE / "rows.csv")
X, y = data.select("x", "z", "c").to_numpy(), data["y"].to_numpy()
full = "y ~ x + z + g"
models = {
    "classical": fitline.ols("log(y) ~ poly(x, 2) + scale(z) * g", data),
    "frequency": fitline.ols("y ~ center(x) + g - 1", data, frequency_weights="w"),
    "aliased": fitline.ols("y ~ x + z + I(x + z)", data),
    "precise": fitline.ols("y ~ poly(x + 2009, 3, raw=True)", data),
    "units": fitline.ols("y ~ share", data),
    "arrays": fitline.ols(X, y, weights=data["w"].to_numpy()),
    **{f"hc{k}": fitline.ols(full, data, weights="w", se=f"hc{k}") for k in range(4)},
    "leverage-one": fitline.ols("y ~ x + g", data[:4].vstack(data[6:7]), se="hc3"),
    "cluster": fitline.ols(full, data, se="cluster:c"),
    "two-way": fitline.ols(full, data, se="cluster:c,id"),
    "wide-factor": fitline.ols("y ~ x + id", data, se="cluster:c"),
    "hac": fitline.ols(full, data, se="hac:3"),
    "holdout": fitline.ols(full, data, test_size=0.25, seed=3),
    "descent": fitline.ols("y ~ x", data, solver="gd", test_size=0.2, shuffle=False),
    "unfinished-descent": fitline.ols(full, data, solver="gd", max_steps=2),
    "lasso": fitline.lasso(full, data, weights="w", alphas=6, folds=3),
    "ridge": fitline.ridge(full, data, alpha=2, alphas=4),
    "elastic-net": fitline.elastic_net(full, data, alphas=5, groups="c", rule="1se"),
    "lars": fitline.lars(full, data),
    "lars-cv": fitline.lars(full, data, method="lasso", criterion="cv", folds=3),
    "subset": fitline.best_subset("y ~ x * g + z", data, weights="w"),
    "subset-arrays": fitline.best_subset(X, y, criterion="cv", folds=3),
    "cross-validated": fitline.cross_validate(full, data, weights="w", folds=4),
    "leave-one-out": fitline.cross_validate(full, data, folds="loo"),
}
figures = {}
for name, model in models.items():
    model.save(HERE / f"{name}.json")
    new = X[:3] if "arrays" in name else data[:3]
    figures[name] = {"summary": model.to_dict(), "predictions": model.predict(new).tolist()}
    if isinstance(model, fitline.Fit):
        figures[name]["intervals"] = model.predict_interval(new, "mean").fill_nan(None).rows()
(HERE / "figures.json").write_text(json.dumps(figures) + "\n")
