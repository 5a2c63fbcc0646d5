"""The Python that makes a report again."""

from pathlib import Path
from typing import Any

import numpy as np

from fitline.data.options import ReadKeywords
from fitline.data.table import Table
from fitline.fitting.family import Family
from fitline.fitting.model import Model


def recipe(fitted: Model | Family, path: Path, title: str | None) -> str:
    made, origin = 'load("model.json")', fitted if isinstance(fitted, Model) else fitted.origin
    if origin and (frame := origin.frame) and (procedure := origin.procedure):
        options = sorted(procedure.options.items(), key=lambda item: item[0] in ReadKeywords.__annotations__)
        written = [f"{name}={_written(name, value)}" for name, value in options if value is not None]
        formula = frame.terms.formula if isinstance(fitted, Model) else fitted.shared.formula
        rows = [repr(formula), _source(frame.table)] if frame.array_columns is None else ["X", "y"]
        made = f"{procedure.function}({', '.join(rows + written)}){procedure.then}"
    named = "" if title is None else f", title={title!r}"
    return f"import fitline\n\nfit = fitline.{made}\nfit.report({path.name!r}{named})"


def _written(name: str, value: Any) -> str:
    """A vector with a value for each row is the data's, and stays out of the report."""
    per_row = name in ("weights", "frequency_weights", "folds", "groups", "time", "panel") and np.ndim(value)
    return name if per_row else repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def _source(table: Table) -> str:
    if not table.paths:
        return "data"
    is_a_list = table.source.endswith(" more") and len(table.paths) > 1
    return repr([path.name for path in table.paths] if is_a_list else table.source)
