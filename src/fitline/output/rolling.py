"""Rolling fits as a summary and as a table."""

import numpy as np

from fitline.data.batch import Array, Coded
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Part, bullets
from fitline.fitting.rolling import WindowFits


def key_columns(fits: WindowFits) -> dict[str, Array]:
    columns = {}
    for name, column in fits.keys.items():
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
        (f"predicted_{fits.response}", fits.predicted),
    ]
    columns: dict[str, Array] = {}
    for wanted, values in named:
        name, copy = wanted, 1
        while name in columns:
            name = f"{wanted}_{(copy := copy + 1)}"
        columns[name] = values
    return columns


def rolling_parts(fits: WindowFits) -> list[Part]:
    order, units = fits.order, len(fits.follows) + 1 - int(fits.follows.sum())
    fitted = fits.positions[~np.isnan(fits.coef[0, fits.positions])]
    headers = ["term", "lowest", "median", "highest", *["last", "its std error"] * (units == 1)]
    rows = []
    for term, coef, se in zip(fits.terms, fits.coef, fits.se, strict=True) if len(fitted) else ():
        last = [coef[fitted[-1]], se[fitted[-1]]] * (units == 1)
        figures = [*np.quantile(coef[fitted], [0, 0.5, 1]), *last]
        rows.append([term, *(numbers.significant(value, 6) for value in figures)])
    window = f"{fits.window.description}, {order}" + f", by {' and '.join(order.by)}" * bool(order.by)
    count = f"{len(fitted):,} of {numbers.count(len(fits.n), 'row')}" + f", in {units:,} units" * (units > 1)
    facts = [("Window", window), ("Fitted", count)]
    if len(explained := fits.r_squared[~np.isnan(fits.r_squared)]):
        facts.append(("R²", f"median {numbers.decimals(float(np.median(explained)), 4)}"))
    title = f"Rolling least squares: {fits.formula}"
    return [title, *[Grid(headers, rows)] * bool(rows), Facts(facts), *bullets(fits.notes, "Notes")]
