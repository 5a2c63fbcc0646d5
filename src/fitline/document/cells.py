"""Table cells that are shown as text, but that a workbook stores as numbers."""

import math
from dataclasses import dataclass

from fitline.document import numbers


@dataclass(frozen=True)
class Number:
    value: float
    text: str
    pattern: str = "General"
    """The Excel number format that shows `value` much as `text` does."""

    def __str__(self) -> str:
        return self.text


def fixed(value: float, places: int) -> Number:
    """To so many decimal places."""
    if not abs(value) < 1e15:
        return scientific(value, 4)
    return Number(value, f"{value:z,.{places}f}", f"#,##0.{'0' * places}".rstrip("."))


def scientific(value: float, digits: int) -> Number:
    if not math.isfinite(value):
        return Number(value, numbers.number(value))
    return Number(value, f"{value:.{digits - 1}e}", f"0.{'0' * (digits - 1)}".rstrip(".") + "E+00")


def significant(value: float, digits: int = 4) -> Number:
    """To at least so many significant digits, with an exponent only for the very large and very small.

    >>> [str(significant(value)) for value in (12345.678, 0.0123456, 1.5e-9)]
    ['12,346', '0.01235', '1.500e-09']
    """
    if value == 0:
        return fixed(0.0, 0)
    if not 1e-5 <= abs(value) < 1e15:
        return scientific(value, digits)
    return fixed(value, max(0, digits - 1 - math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))))


def brief(value: float, digits: int = 3) -> Number:
    """As `significant`, without trailing zeros: for a sentence, or a value that someone typed."""
    full = significant(value, digits)
    if "e" in full.text or "." not in full.text:
        return full
    return fixed(value, len(full.text.rstrip("0").partition(".")[2]))


def probability(value: float) -> Number:
    return Number(value, numbers.p_value(value), "[<0.0001]0.0E+00;0.0000")


def percent(value: float, places: int = 0) -> Number:
    text = f"{value:z,.{places}%}" if math.isfinite(value) else numbers.UNDEFINED
    return Number(value, text, f"0.{'0' * places}".rstrip(".") + "%")
