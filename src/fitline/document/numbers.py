"""Numbers as people read them, and as strict JSON holds them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fitline.document.model import Number

UNDEFINED = "n/a"


def number(value: float, digits: int = 6) -> str:
    return UNDEFINED if math.isnan(value) else f"{value + 0.0:.{digits}g}"


def decimals(value: float, places: int = 2) -> str:
    return number(value, 4) if not abs(value) < 1e6 else f"{value:z.{places}f}"


def degrees(value: float) -> str:
    """Degrees of freedom, which need not be whole."""
    return UNDEFINED if math.isnan(value) else f"{value:,.{2 if value < 10 else 1}f}".rstrip("0").rstrip(".")


def f_test(statistic: float, df: int, df_denominator: float) -> str:
    return f"{number(statistic)} on {df:,} and {degrees(df_denominator)} df"


def p_value(value: float) -> str:
    if math.isnan(value):
        return UNDEFINED
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}" if value >= 1e-300 else "<1e-300"


def p_clause(value: float) -> str:
    """For a sentence."""
    return "p < 0.0001" if value < 1e-4 else f"p = {value:.2g}"


def share(value: float) -> str:
    """An R², with digits enough that a near-perfect one does not read as 1."""
    return decimals(value, min(15, 2 - math.floor(math.log10(1 - value))) if 0.999 < value < 1 else 4)


def fixed(value: float, places: int) -> Number:
    """To so many decimal places."""
    if not abs(value) < 1e15:
        return significant(value)
    return Number(f"{value:z,.{places}f}", value, f"#,##0.{'0' * places}".rstrip("."))


def significant(value: float, digits: int = 4) -> Number:
    """To at least so many significant digits, with an exponent only for the very large and very small.

    >>> [significant(value) for value in (12345.678, 0.0123456, 1.5e-9)]
    ['12,346', '0.01235', '1.500e-09']
    """
    if not math.isfinite(value):
        return Number(number(value), value)
    if value == 0:
        return fixed(0.0, 0)
    if not 1e-5 <= abs(value) < 1e15:
        return Number(f"{value:.{digits - 1}e}", value, f"0.{'0' * (digits - 1)}".rstrip(".") + "E+00")
    return fixed(value, max(0, digits - 1 - math.floor(math.log10(abs(float(number(value, digits)))))))


def brief(value: float, digits: int = 3) -> Number:
    """As `significant`, without trailing zeros: for a sentence, or a value that someone typed.

    >>> [brief(value, 5) for value in (1200.0, 0.25, -2e-7)]
    ['1,200', '0.25', '-2e-07']
    """
    full = significant(value, digits)
    if "e" in full:
        return significant(value, len(full.partition("e")[0].strip("-0").replace(".", "")))
    return fixed(value, len(full.rstrip("0").partition(".")[2])) if "." in full else full


def probability(value: float) -> Number:
    return Number(p_value(value), value, "[<0.0001]0.0E+00;0.0000")


def percent(value: float) -> Number:
    """With places enough that only the whole reads as 100%."""
    places = min(6, -2 - math.floor(math.log10(1 - value))) if 0.99 < value < 1 else 0
    text = f"{value:z,.{places}%}" if math.isfinite(value) else UNDEFINED
    return Number(text, value, f"0.{'0' * places}".rstrip(".") + "%")


def marked(cell: Number, before: str, after: str) -> Number:
    """The number between brackets or before stars, which in a workbook are only its format."""
    shape = cell.pattern.rpartition(";")[2]
    pattern = f'"{before}"{shape}"{after}";"{before}-"{shape}"{after}"'.replace('""', "")
    return Number(before + cell + after, cell.value, pattern)


def count(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def some_of(shown: int, total: int, nouns: str) -> str:
    """What a title adds if a plot leaves some out."""
    return f" ({shown} of {total:,} {nouns})" if shown < total else ""


def equation(
    response: str, terms: Sequence[str], coef: Any, intercept: bool, digits: int = 6, most: int = 12
) -> str:
    """Such as "Y = 19.9945 + 3.41382 X". With `intercept`, the first term is the constant."""
    present = [place for place in range(len(terms)) if not math.isnan(coef[place])]
    text = ""
    for place in present[:most]:
        negative = coef[place] < 0
        sign = (" - " if negative else " + ") if text else "-" * int(negative)
        text += (
            sign + number(abs(coef[place]), digits) + ("" if intercept and place == 0 else f" {terms[place]}")
        )
    rest = f" + {count(len(present) - most, 'more term')}" if len(present) > most else ""
    return f"{response} = {text or 0}{rest}"


def plain(value: Any) -> Any:
    """Nested data as Python's own types, with None for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
