"""Rolling fits as a summary and as a table."""

import numpy as np

from fitline.data.batch import Array, Coded
from fitline.data.timeline import whole_columns
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Part, bullets
from fitline.fitting.rolling import WindowFits


def key_columns(fits: WindowFits) -> dict[str, Array]:
    """What tells the rows apart: their units and times, or else their own names."""
    frame, order = fits.frame, fits.timeline.chronology
    kinds = frame.selection.wanted(frame.terms.kinds)
    wanted = {name: kinds[name] for name in order.required}
    batch = whole_columns(frame.table, wanted) if wanted else None
    columns = {} if order.time else {"row": frame.table.row_labels(np.arange(fits.timeline.rows))}
    for name in wanted if batch else ():
        column = batch.column(name)  # type: ignore[union-attr]
        values = column.texts() if isinstance(column, Coded) else column
        if values.dtype.kind == "M":
            days = values.astype("M8[D]")
            values = days if ((days == values) | np.isnat(values)).all() else values.astype("M8[us]")
        columns[name[1:-1] if name in ("(time)", "(panel)") else name] = values
    return columns


def window_columns(fits: WindowFits) -> dict[str, Array]:
    """A name that is taken gets a number."""
    named = [
        *key_columns(fits).items(),
        ("n", fits.n),
        *zip(fits.terms, fits.coef, strict=True),
        *((f"se_{term}", se) for term, se in zip(fits.terms, fits.se, strict=True)),
        ("sigma", fits.sigma),
        ("r_squared", fits.r_squared),
        (f"predicted_{fits.frame.terms.response.label}", fits.predicted),
    ]
    columns: dict[str, Array] = {}
    for wanted, values in named:
        name, copy = wanted, 1
        while name in columns:
            name = f"{wanted}_{(copy := copy + 1)}"
        columns[name] = values
    return columns


def rolling_parts(fits: WindowFits) -> list[Part]:
    timeline, window = fits.timeline, fits.window
    order, units = timeline.chronology, len(timeline.follows) + 1 - int(timeline.follows.sum())
    fitted = timeline.positions[~np.isnan(fits.coef[0, timeline.positions])]
    headers = ["term", "lowest", "median", "highest", *["last", "its std error"] * (units == 1)]
    rows = []
    for term, coef, se in zip(fits.terms, fits.coef, fits.se, strict=True) if len(fitted) else ():
        figures = [
            *np.quantile(coef[fitted], [0, 0.5, 1]),
            *[coef[fitted[-1]], se[fitted[-1]]] * (units == 1),
        ]
        rows.append([term, *(numbers.significant(value, 6) for value in figures)])
    facts = [
        ("Window", f"{window.description}, {order}" + f", by {' and '.join(order.by)}" * bool(order.by)),
        (
            "Fitted",
            f"{len(fitted):,} of {numbers.count(timeline.rows, 'row')}"
            + f", in {units:,} units" * (units > 1),
        ),
    ]
    if len(explained := fits.r_squared[~np.isnan(fits.r_squared)]):
        facts.append(("R²", f"median {numbers.decimals(float(np.median(explained)), 4)}"))
    title = f"Rolling least squares: {fits.frame.terms.formula}"
    return [title, *[Grid(headers, rows)] * bool(rows), Facts(facts), *bullets(fits.notes, "Notes")]
