"""What a question to a fit gives: a table of estimates, and the words that go with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.document import numbers
from fitline.document.model import Grid, Heading, Part, bullets
from fitline.document.printable import Printable
from fitline.errors import listing
from fitline.fitting.model import Model, coefficient_columns
from fitline.numerics.distributions import t_critical

_MOST_PRINTED = 60


@dataclass(frozen=True, eq=False, repr=False)
class Answer(Printable):
    title: str
    keys: Mapping[str, Sequence[Any]]
    """The columns that say what each row is."""
    figures: Mapping[str, Array]
    df: Array
    level: float
    quantity: str
    """What the estimates measure, for an axis."""
    notes: Sequence[str] = ()
    null: float | None = None
    """The estimate if there is no effect: 0, or 1 for a ratio. Means have none."""
    captions: Mapping[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> dict[str, Any]:
        """A predictor that is named like one of the figures gives way to it."""
        keys = {name + "_" * (name in self.figures): list(values) for name, values in self.keys.items()}
        return keys | {name: values.copy() for name, values in self.figures.items()}

    def _parts(self) -> list[Part]:
        def cells(values: Array, show: Any) -> list[str]:
            return list(map(show, values[:_MOST_PRINTED].tolist()))

        figures = self.figures
        shown = {"estimate": cells(figures["estimate"], numbers.number)}
        if "std_error" in figures:
            shown["std error"] = cells(figures["std_error"], numbers.number)
            shown["df"] = cells(self.df, lambda df: numbers.brief(df, 3))
            if "p_value" in figures:
                shown["t"] = cells(figures["statistic"], numbers.decimals)
                shown["p"] = cells(figures["p_value"], numbers.p_value)
            for end in ("low", "high"):
                shown[f"{100 * self.level:g}% {end}"] = cells(figures[f"conf_{end}"], numbers.number)
        keys = (map(key_text, values) for values in self.keys.values())
        rows = [list(row) for row in zip(*keys, *shown.values(), strict=False)]
        more = len(self.df) - len(rows)
        notes = [f"The table has {numbers.count(more, 'more row')}."] * bool(more) + list(self.notes)
        return [Heading(self.title), Grid([*self.keys, *shown], rows, len(self.keys)), *bullets(notes)]


def key_text(value: Any) -> str:
    return numbers.number(value) if isinstance(value, float) else str(value)


def tested(model: Model, estimates: Array, errors: Array, df: Array, level: float) -> dict[str, Array]:
    """The figures of each estimate on its own. A method without errors gives only the estimates."""
    t_critical(level, 1)  # A wrong level is refused even so.
    columns = coefficient_columns(None, estimates, errors if model.covariance else None, df, level)
    return {name: values for name, values in columns.items() if name != "term"}


def as_ratios(figures: Mapping[str, Array], rate: float) -> dict[str, Array]:
    """Differences of logarithms as ratios. `rate` is the natural logarithm of their base."""
    with np.errstate(over="ignore"):
        ratios = {n: np.exp(rate * v) if n.startswith(("est", "conf")) else v for n, v in figures.items()}
    if "std_error" in ratios:
        ratios["std_error"] = rate * ratios["estimate"] * figures["std_error"]
    return ratios


def doubts(model: Model, keys: Mapping[str, Sequence[Any]], figures: Mapping[str, Array]) -> list[str]:
    """Why some figures are undefined, and which errors the others have."""

    def named(rows: Array) -> str:
        return listing(
            (" ".join(key_text(own[row]) for own in keys.values()) for row in np.flatnonzero(rows).tolist()),
            6,
        )

    notes, unknown = [], np.isnan(figures["estimate"])
    if unknown.any():
        notes.append(f"Not estimable: {named(unknown)}. {_why_not_estimable(model)}")
    if not model.covariance:
        return [*notes, f"There are no errors: {model.estimate.why_no_errors}."]
    if (errorless := np.isnan(figures["std_error"]) & ~unknown).any():
        absorbs = (
            "A mean holds the absorbed effects, whose errors are not known. Differences are free of them."
        )
        own = [*model.goodness.notes, *model.covariance.notes]
        reasons = " ".join([absorbs, *own] if model.design.terms.absorbed else own)
        notes.append(f"No error for {named(errorless)}. {reasons or 'The data leaves no variance to go by.'}")
    return [*notes, f"Errors: {model.covariance.description}."]


def _why_not_estimable(model: Model) -> str:
    design, moments, empty = model.design, model.estimate.moments, []
    for part, first in design.cell_blocks.items():
        if moments and len(part.factors) > 1:
            levels = [design.levels[factor.column] for factor in part.factors]
            filled = moments.lengths[first : first + design.width(part)].reshape(list(map(len, levels)))
            for cell in np.argwhere(filled == 0)[:100]:
                named = zip(part.factors, levels, cell, strict=True)
                empty.append(" and ".join(f"{factor.column} = {own[code]}" for factor, own, code in named))
    if empty:
        return (
            f"No row has {listing(dict.fromkeys(empty), 4)}. Use by= or at= to keep to the cells with rows."
        )
    if not model.estimate.aliased:
        return "There are no rows to go by."
    return f"The data cannot separate the aliased {listing(model.estimate.aliased, 4)} from other terms."
