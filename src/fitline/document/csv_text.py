"""Text for a CSV file, written so that a spreadsheet program cannot take it for a formula."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_HARMLESS = r"^\s*[+\-][0-9.,]*(?:[0-9][eE][+\-]?[0-9]+)?%?\s*$"


def inert(text: str) -> str:
    """The text, behind an apostrophe if it starts as a formula does. A signed number is left alone.

    >>> [inert(text) for text in ("=1+1", "-3.5", "Oslo")]
    ["'=1+1", '-3.5', 'Oslo']
    """
    return f"'{text}" if re.match(_FORMULA, text) and not re.match(_HARMLESS, text) else text


def inert_frame(frame: "pl.DataFrame") -> "pl.DataFrame":
    """The frame with its names and text cells made `inert`, ready for `write_csv`.

    >>> import polars as pl
    >>> inert_frame(pl.DataFrame({"@a": ["=1+1", None], "b": [-1, 2]})).write_csv().split()
    ["'@a,b", "'=1+1,-1", ',2']
    """
    import polars as pl

    names, columns = set(frame.columns), []
    for column in frame:
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
            risky = column.str.contains(_FORMULA) & ~column.str.contains(_HARMLESS)
            if risky.any():
                column = ("'" + column).zip_with(risky, column).alias(column.name)
        name = inert(column.name)
        while name != column.name and name in names:
            name = f"'{name}"
        names.add(name)
        columns.append(column.alias(name))
    return pl.DataFrame(columns)
