"""From the evidence of a column's cells, the options and a model's memory to one way of reading them."""

import re
from collections import Counter
from collections.abc import Callable

from fitline.data.batch import Kind
from fitline.data.cleaning.evidence import DATE_NAME, Evidence
from fitline.data.cleaning.numerals import CLOCK, KNOWN_UNIT, MAGNITUDES, take_apart
from fitline.data.cleaning.spelling import Spelling
from fitline.data.options import ReadOptions
from fitline.data.reading import ColumnReading
from fitline.records import record

_SERIAL_DATE = re.compile(r"[34]\d{4}(\.\d+)?")
_MARK_OF_SEPARATOR = {",": ".", ";": ","}


@record
class Surroundings:
    """What lies outside a column and bears on how it is read."""

    options: ReadOptions
    remembered: ColumnReading
    typed: bool
    sep: str | None
    used_elsewhere: Callable[[str], bool]
    """Whether some column of the table is sure of this decimal mark."""
    bare_parts: bool
    """Whether some of the table's files may leave out the unit."""


def decide(name: str, seen: Evidence, around: Surroundings, is_whole: bool) -> Spelling:
    """`is_whole` says that what was `seen` is all the column's cells."""
    kind, notes, remembered = seen.kind, [], around.remembered
    if kind is Kind.NUMBER and not around.typed and seen.numbers:
        named = DATE_NAME.search(name)
        if seen.compact_dates == seen.numbers and (named or len(seen.distinct_numbers) > 4):
            kind = Kind.DATE
            notes.append(f"The numbers in {name} were read as dates, year first.")
        elif named and all(_SERIAL_DATE.fullmatch(str(cell)) for cell in seen.distinct_numbers):
            notes.append(
                f"{name} looks like a spreadsheet's dates, but was read as numbers: days since 1899-12-30."
            )
    decimal, reason = around.options.decimal or _commonest(seen.marks) or None, "sure"
    if decimal is None and kind is not Kind.NUMBER:
        decimal, reason = ".", ""
    elif decimal is None:
        decimal, reason = _decimal_from_around(seen.two_way_number, around)
        if seen.two_way_number and seen.stored_larger and not (reason or seen.stored_decimals):
            decimal = None  # Among stored whole numbers, 1.635 may well be one too.
        if not decimal and "," in seen.two_way_number and {"$", "£"} & {*seen.currencies}:
            decimal, reason = ".", "dollars and pounds mostly have decimal points"
        written = take_apart(seen.two_way_number)
        if written and decimal and (decimal == "," or "," in written.digits or seen.currencies):
            notes.append(
                f"In {name}, {seen.two_way_number!r} was read as {written.value(decimal):g}, since "
                f"{reason or 'nothing in the file says otherwise'}. "
                "If that is wrong, give the decimal mark with --decimal (decimal= in Python)."
            )
    suffixes = seen.suffixes
    currency = next(iter(seen.currencies), "") if around.bare_parts else _commonest(seen.currencies)
    magnitudes = seen.has_magnitudes or (remembered.magnitudes and suffixes <= MAGNITUDES.keys())
    unit = next(filter(None, seen.units), "") if around.bare_parts else _commonest(seen.units)
    unit = "" if magnitudes else unit
    order = around.options.date_order or seen.date_order(remembered.date_order, is_whole)
    if kind is Kind.NUMBER:
        notes += _number_notes(name, seen, unit or currency, magnitudes)
    if kind is Kind.DATE and order and order not in (around.options.date_order, remembered.date_order):
        first = {"d": "day", "m": "month", "y": "year"}[order[0]]
        notes.append(f"The dates in {name} were read {first} first, the order that fits them all.")
    if kind is Kind.DATE and seen.short_years:
        notes.append(f"The two-digit years in {name} were read as 1969 to 2068.")
    is_flag = all(len(s) == 1 or (len(s) <= 3 and not KNOWN_UNIT.fullmatch(s)) for s in suffixes)
    return Spelling(
        kind,
        decimal,
        unit,
        currency,
        order,
        tuple(notes),
        magnitudes,
        commas_open=not reason,
        stores_fractions=seen.stored_fractions > seen.stored_larger,
        fractions_only=remembered.unit == "%" and not seen.units["%"],
        footnotes="".join(sorted(set("".join(suffixes)))) * (is_flag and "" in seen.units),
        marks="".join(seen.marks),
        two_way=bool(seen.two_way_number),
        half_converted=seen.is_half_converted,
        only_zeros=not seen.units,
    )


def _number_notes(name: str, seen: Evidence, unit: str, magnitudes: bool) -> list[str]:
    notes = []
    if seen.units["%"]:
        notes.append(f"The percentages in {name} were read as fractions: 5% is 0.05.")
    elif unit == CLOCK:
        notes.append(f"The times in {name} were read as {CLOCK}, and are in days: 12:00 is 0.5.")
    elif unit:
        notes.append(f"{name} is in units of {unit}: the {unit} beside its numbers was dropped.")
    if magnitudes and seen.suffixes:
        notes.append(f"In {name}, K, M and B were read as thousands, millions and billions.")
    if seen.punctuation.strip(".?"):
        notes.append(f"In {name}, {seen.punctuation!r} was read as missing, not as 0.")
    return notes


def _decimal_from_around(cell: str, around: Surroundings) -> tuple[str | None, str]:
    """The decimal mark, and the reason, for a column with no cells but whole ones and those like `cell`."""
    sep, remembered = around.sep, around.remembered
    usual = _MARK_OF_SEPARATOR.get(sep or "")
    commas = around.used_elsewhere(",")
    if usual == "." and not commas and "," not in cell and remembered.decimal != ",":
        return ".", "files separated by commas mostly have decimal points"
    points = around.used_elsewhere(".")
    others = None if commas == points else "," if commas else "."
    if remembered.decimal:
        shown = others or (usual if sep != remembered.sep else None)
        agreed = shown in (None, remembered.decimal)
        return remembered.decimal if agreed else None, "the fitted data was read so"
    if others:
        return others, f"other columns have decimal {'commas' if commas else 'points'}"
    if "," not in cell:
        return None if usual == "," and not points else ".", ""
    kind = "commas mostly have decimal points" if usual == "." else "semicolons mostly have decimal commas"
    return None if commas else usual, f"files separated by {kind}"


def _commonest(counts: Counter[str]) -> str:
    return max(counts, key=counts.__getitem__, default="")
