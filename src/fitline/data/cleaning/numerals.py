"""Numbers and missing values as people write them."""

import re
import unicodedata
from typing import NamedTuple

MISSING_WORDS = (
    *("", "NA", "N/A", "n/a", "N/a", "na", "n.a.", "N.A.", "<NA>", "NaN", "nan", "NAN", "NaT", "?", "."),
    *("null", "NULL", "Null", "\\N", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
    *("#NULL!", "#SPILL!", "#CALC!", "#ERROR!", "#NV", "#WERT!", "#N/D", "#N/B"),
)
"""Missing in any column of a file."""
_MISSING_AMONG_NUMBERS = frozenset({*(word.lower() for word in MISSING_WORDS), "none", "-nan", ".."})

GROUP_MARKS = {".": ", '’", ",": ". '’"}
"""What may stand between thousands, by decimal mark."""

_CURRENCY = r"(?:[A-Z]{0,3}[$£¥¢₠-₿]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|Rs\.?|kr\.?)(?![a-z]))"
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<inner>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?P<power>[eE][-+]?\d+)?(?P<minus>-?)"
    rf"(?P<gap> ?)(?:(?P<after>{_CURRENCY})|(?P<unit>[%‰]|(?:°|[^\W\d_])(?:[^\W\d_]|[/°.]){{0,15}}[23]?))?"
)
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-|- *({_CURRENCY})")
_BRACKETED = re.compile(rf"({_CURRENCY})? ?\((.+)\) ?({_CURRENCY}|%)?")


def digits_pattern(decimal: str) -> str:
    """Digits with this decimal mark, in groups of three or in India's groups of two."""
    groups = f"[{GROUP_MARKS[decimal]}]"
    whole = rf"[1-9]\d{{0,2}}(?:{groups}\d{{3}})+|[1-9]\d?(?:{groups}\d\d)+{groups}\d{{3}}|\d*"
    return rf"(?:{whole})(?:[{decimal}]\d*)?"


_DIGITS = {decimal: re.compile(digits_pattern(decimal)) for decimal in ".,"}
_TO_PLAIN = {decimal: str.maketrans(decimal, ".", marks) for decimal, marks in GROUP_MARKS.items()}


class Written(NamedTuple):
    """A number taken apart, before its decimal mark is known."""

    digits: str
    power: str
    negative: bool
    currency: str
    unit: str
    spaced: bool

    def value(self, decimal: str) -> float | None:
        if not _DIGITS[decimal].fullmatch(self.digits):
            return None
        # Moving the point, unlike dividing, gives the very number that a workbook stores.
        power = f"e{int(self.power[1:] or 0) - 2}" if self.unit == "%" else self.power
        size = float(self.digits.translate(_TO_PLAIN[decimal]) + power)
        return -size if self.negative else size

    def marks(self) -> str:
        """The decimal marks that would make sense of it; none if it has no point or comma."""
        if "." not in self.digits and "," not in self.digits:
            return ""
        return "".join(decimal for decimal in ".," if _DIGITS[decimal].fullmatch(self.digits))

    def may_be_name(self) -> bool:
        """Whether it is like `4a`, `2nd` or `2020Q2`, though `10mg` is too."""
        return self.unit[:1].isalpha() and not self.spaced and not self.marks()


def take_apart(text: str) -> Written | None:
    """The parts of a cell such as `-$1,234.50`, `(12)`, `9,7 %` or `12 kg`."""
    if text.replace(".", "", 1).isdecimal() and text.isascii():
        return Written(text, "", False, "", "", False)
    if len(text) > 400:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    bracketed = _BRACKETED.fullmatch(text) if ")" in text else None
    if bracketed:
        text = "".join(bracketed.groups(""))
    match = _WRITTEN.fullmatch(text)
    if not match:
        zero = _ACCOUNTING_ZERO.fullmatch(text)
        return Written("0", "", False, zero[1] or zero[2], "", False) if zero else None
    sign, before, inner, digits, power, minus, gap, after, unit = match.groups("")
    signs = sign + inner + minus + ("-" if bracketed else "")
    if len(signs) > 1 or not any(pattern.fullmatch(digits) for pattern in _DIGITS.values()):
        return None
    return Written(digits, power, signs == "-", before or after, unit, bool(gap))


def is_missing_number(text: str) -> bool:
    return text.lower() in _MISSING_AMONG_NUMBERS


def infinity(text: str) -> float | None:
    word = text.lower().replace("∞", "inf")
    return float(word) if re.fullmatch(r"[-+]?inf(inity)?", word, re.ASCII) else None


def number_label(value: float) -> str:
    """The same label for a number however it is stored: 1 and 1.0 are both "1"."""
    return str(int(value)) if abs(value) < 1e18 and value == int(value) else str(value)
