"""The Python that makes a report again."""

from pathlib import Path
from typing import Any

from fitline.data.options import DEFAULTS
from fitline.data.table import Table
from fitline.inference.split import Split
from fitline.models.fit import Fit
from fitline.models.problem import GIVEN_WEIGHTS


def recipe(fit: Fit, path: Path, title: str | None) -> str:
    table, selection = fit.table, fit.selection
    options: dict[str, Any] = {}
    if selection.weights is not None:
        options["frequency_weights" if selection.frequency else "weights"] = selection.weights
    if fit.se_type != "classical":
        options["se"] = fit.se_type
    if fit.descent is not None:
        options["solver"] = "gd"
    if isinstance(split := selection.subset, Split):
        options["test_size"] = _test_size(split)
        options |= {"shuffle": False} if split.seed is None else {"seed": split.seed}
    options |= {
        name: value
        for name, value in vars(getattr(table, "options", DEFAULTS)).items()
        if value != getattr(DEFAULTS, name)
    }
    written = [
        f"{name}={'weights' if value == GIVEN_WEIGHTS else repr(value)}" for name, value in options.items()
    ]
    model = (
        ["X", "y"] + ["intercept=False"] * (not fit.design.terms.intercept)
        if fit.positional
        else [repr(fit.formula), _source(table)]
    )
    named = "" if title is None else f", title={title!r}"
    return (
        f"import fitline\n\nfit = fitline.ols({', '.join(model + written)})\nfit.report({path.name!r}{named})"
    )


def _source(table: Table | None) -> str:
    if table is None or not table.paths:
        return "data"
    is_a_list = table.source.endswith(" more") and len(table.paths) > 1
    return repr([path.name for path in table.paths] if is_a_list else table.source)


def _test_size(split: Split) -> float:
    """The shortest share that holds out as many rows."""
    share = 1 - (split.training_rows + 0.5) / split.rows
    candidates = (round(share, places) for places in range(1, 17))
    return next(size for size in candidates if int(split.rows * (1 - size)) == split.training_rows)
