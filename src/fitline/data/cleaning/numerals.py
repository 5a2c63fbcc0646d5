"""Numbers and missing values as people write them."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

MISSING_WORDS = (
    *("", "NA", "N/A", "n/a", "N/a", "na", "n.a.", "N.A.", "<NA>", "NaN", "nan", "NAN", "NaT", "?", "."),
    *("null", "NULL", "Null", "\\N", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"),
    *("#NULL!", "#SPILL!", "#CALC!", "#ERROR!", "#NV", "#WERT!", "#N/D", "#N/B"),
)
"""Missing in any column of a file."""
_MISSING_AMONG_NUMBERS = frozenset({*(word.lower() for word in MISSING_WORDS), "none", "-nan"})
_PUNCTUATION = re.compile(r"[-–—−_*.:;,/\\?!#~…·•]+")

GROUP_MARKS = {".": ", '’", ",": ". '’"}
"""What may stand between thousands, by decimal mark."""
MAGNITUDES = {"bn": 9, "k": 3, "K": 3, "M": 6, "B": 9, "T": 12}
CLOCK = "hours:minutes"
"""The unit of a clock time or a duration, which is counted in days."""
KNOWN_UNIT = re.compile(
    r"[%‰]|°.*|\S+/\S+|[kcdmμun]?(?:g|m|s|L|mol)[23]?|[cdmμu]l|[kmMGT]?(?:Wh?|V|Hz|Pa)|[kMGT]i?B|[KM]b|k[JN]|mAh?"
    r"|[mμunp]M"
    r"|h|x|(?i:lb|oz|ft|in|mi|mph|mpg|kph|min|sec|hr|hour|day|week|month|year|yr|ppm|ppb|psi|bar|k?cal|cc|hp|rpm"
    r"|bpm|db|sqft|sqm|ha|px|pt|pct|deg|mmhg)s?"
)
_CLOCK = re.compile(
    r"(?:(\d{1,5}) days?,? |(-))?(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?([ap])\.?m\.?)?",
    re.I | re.A,
)

_CURRENCY = (
    r"(?:[A-Z]{0,3}[$£¥¢₠-₿]|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|Rs\.?|Fr\.|kr\.?)(?![a-z]))"
)
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<inner>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?P<power>[eE][-+]?\d+|[dD][-+]\d+)?(?P<minus>-?)"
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

    def value(self, decimal: str, magnitudes: bool = False) -> float | None:
        if self.unit == CLOCK:
            return int(self.digits) * (-1 if self.negative else 1) / 86_400e6
        if not _DIGITS[decimal].fullmatch(self.digits):
            return None
        # Moving the point, unlike dividing, gives the very number that a workbook stores.
        shift = -2 if self.unit == "%" else magnitudes and MAGNITUDES.get(self.unit)
        power = f"e{int(self.power[1:] or 0) + shift}" if shift else self.power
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
    if ":" in text:
        return _clock(text)
    if text.endswith(
        ("-", '"')
    ):  # 12.- is twelve and no cents, and ="12" is how Excel is told to keep zeros.
        text = re.sub(r'(?<=\d)[.,/]--?$|^="(.*)"$', r"\1", text)
    match = _WRITTEN.fullmatch(text)
    if not match:
        zero = _ACCOUNTING_ZERO.fullmatch(text)
        return Written("0", "", False, zero[1] or zero[2], "", False) if zero else None
    sign, before, inner, digits, power, minus, gap, after, unit = match.groups("")
    signs = sign + inner + minus + ("-" if bracketed else "")
    if len(signs) > 1 or not any(pattern.fullmatch(digits) for pattern in _DIGITS.values()):
        return None
    return Written(digits, power and "e" + power[1:], signs == "-", before or after, unit, bool(gap))


def _clock(text: str) -> Written | None:
    """Its digits count microseconds."""
    if not (match := _CLOCK.fullmatch(text)) or (match[6] and int(match[3]) > 12):
        return None
    days, sign, hour, minute, second, half = match.groups("")
    hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour) + 24 * int(days or 0)
    ticks = (60 * hours + int(minute)) * 60_000_000 + round(float(second.replace(",", ".") or 0) * 1e6)
    return Written(str(ticks), "", bool(sign), "", CLOCK, True)


def without_footnotes(text: str, marks: str) -> str:
    """A number, or a sign for a missing one, without the footnote marks that follow it."""
    bare = text.rstrip(marks + " ") if marks else text
    return text if bare[-1:].isalpha() else bare


def is_punctuation(text: str) -> bool:
    return bool(_PUNCTUATION.fullmatch(text))


def are_empty(cells: Iterable[object]) -> bool:
    return not any(c.strip(" \t\0\x1a\xa0") if isinstance(c, str) else c is not None for c in cells)


def is_missing_number(text: str) -> bool:
    """A ruled line may belong to the layout, so it is left to `is_punctuation`."""
    return text.lower() in _MISSING_AMONG_NUMBERS or (is_punctuation(text) and "---" not in text)


def is_blank(text: str) -> bool:
    """Whether it stands for a missing number or date, once the layout is known."""
    return is_missing_number(text) or is_punctuation(text)


def infinity(text: str) -> float | None:
    word = text.lower().replace("∞", "inf")
    return float(word) if re.fullmatch(r"[-+]?inf(inity)?", word, re.ASCII) else None


def number_label(value: float) -> str:
    """The same label for a number however it is stored: 1 and 1.0 are both "1"."""
    return str(int(value)) if abs(value) < 1e18 and value == int(value) else str(value)
