"""The cells of a factor as its levels, which keep their spelling."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from typing import Any

import numpy as np

from fitline.data.batch import Coded, WholeLabels
from fitline.data.cleaning.numerals import MISSING_WORDS, number_label, take_apart
from fitline.data.cleaning.spelling import plain_cell
from fitline.data.names import fold
from fitline.data.options import ReadOptions
from fitline.data.reading import ColumnReading, UnsettledError
from fitline.data.stored import Distinct, WholeCells

_TRUTHS = {"true": "True", "false": "False"}
_PLAIN_LABELS = re.compile(r"[\w-]++(?:[ \n][\w-]++)*+", re.ASCII)
_REGION = re.compile(r"[A-Z]{2}|EMEA|APAC|LATAM")
_WHOLE = re.compile(r"-?\d+(\.0)?")
_MOST_COMPARED = 2000


def label_of(cell: Any) -> str | None:
    """The level that a value of any type stands for, or None if it is blank."""
    if type(cell) is int:
        return str(cell)
    cell = plain_cell(cell)
    if isinstance(cell, str):
        text = cell.replace("\r\n", "\n")
        return (text if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ")) or None
    if isinstance(cell, datetime):
        return str(cell.date() if cell.time() == time() else cell)
    return None if cell is None else str(cell) if isinstance(cell, bool) else number_label(cell)


def _as_stored(label: str) -> str:
    """The label that this would have, had it been stored as a number."""
    written = take_apart(label) if label[-1].isdigit() and not label[0].isalpha() else None
    marks = written.marks() if written and not written.currency else ""
    value = written.value(marks[0]) if written and (marks == "," or (marks and "," not in label)) else None
    return label if value is None else number_label(value)


class Labeller:
    """One column's, for the whole table.

    Two rules hold only if every level of the column bears them out: among regions NA is one too, and
    among whole numbers 2.0 is 2, as programs write it once the column has a gap.
    """

    def __init__(self, name: str, options: ReadOptions, remembered: ColumnReading) -> None:
        self._name, self._options, self._remembered = name, options, remembered
        self._declared = {*options.missing, *map(_as_stored, filter(None, options.missing))}
        self._declared |= {f"{marker}.0" for marker in self._declared if _WHOLE.fullmatch(marker)}
        self._words = {*MISSING_WORDS} - {*options.not_missing}
        stored = {label: _as_stored(label) for label in remembered.numerals}
        counts = Counter(stored.values())
        self._numerals = {value: label for label, value in stored.items() if counts[value] == 1}
        self._borne_out: set[re.Pattern[str]] | None = None
        self._seen: set[str] = set()
        self._blanked: set[str] = set()
        self._stored_numbers = self._has_text = self._kept_region = False

    def levels(self, column: Distinct, typed: bool) -> Coded:
        """A `typed` source has nulls of its own, so its text means just what it says."""
        cells = column.cells
        if isinstance(cells, WholeCells) and not (self._declared or self._numerals):
            self._stored_numbers = True
            return Coded(column.codes, WholeLabels(cells.values))
        types = set(map(type, cells)) - {type(None)}
        self._has_text |= str in types
        self._stored_numbers |= bool(types - {str, bool})
        labels = cells if types == {str} and self._are_labels(cells) else self._labels(cells, typed)
        distinct: Any = cells if labels is cells else [label for label in dict.fromkeys(labels) if label]
        if str in types and len(self._seen) <= _MOST_COMPARED:
            self._seen.update(distinct[: _MOST_COMPARED + 1])
        if len(distinct) == len(labels):
            return Coded(column.codes, distinct)
        places = {label: place for place, label in enumerate(distinct)}
        recode = np.array([*(places.get(label, -1) for label in labels), -1], column.codes.dtype)
        return Coded(recode[column.codes], distinct)

    def _are_labels(self, cells: Sequence[Any]) -> bool:
        """A short cut for many distinct cells that no rule would change, such as IDs."""
        special = {None, *self._words, *self._declared, *_TRUTHS, "TRUE", "FALSE", *self._numerals}
        if not special.isdisjoint(cells) or not _PLAIN_LABELS.fullmatch(text := "\n".join(cells)):
            return False
        return text.count("\n") == len(cells) - 1

    def _labels(self, cells: Sequence[Any], typed: bool) -> list[str | None]:
        labels = list(map(label_of, cells))
        present = {label for label in labels if label} - self._declared
        changes: dict[str | None, str | None] = dict.fromkeys(self._declared)
        if not typed:
            blank = present & self._words
            present -= blank
            if "NA" in blank and self._holds(_REGION, present):
                blank.remove("NA")
                self._kept_region = True
            self._blanked |= blank
            changes |= dict.fromkeys(blank)
            changes |= {label: _TRUTHS[label.lower()] for label in present if label.lower() in _TRUTHS}
            if any(label.endswith(".0") for label in present) and self._holds(_WHOLE, present):
                changes |= {label: label.removesuffix(".0") for label in present}
        if self._remembered.numeric_levels:
            changes |= {label: _as_stored(label) for label in present if label[-1].isdigit()}
        for cell, label in zip(cells, labels, strict=True) if self._numerals else ():
            if label in present and label in self._remembered.numerals:
                changes[label] = label
            elif label in present and (_WHOLE.fullmatch(label) or not isinstance(cell, str)):
                changes[label] = self._numerals.get(_as_stored(label), label)
        return [changes.get(label, label) for label in labels] if changes else labels

    def _holds(self, rule: re.Pattern[str], labels: set[str]) -> bool:
        if self._borne_out is None and all(map(rule.fullmatch, labels)):
            raise UnsettledError(self._name, levels=True)
        return rule in (self._borne_out or ())

    def settle(self, blocks: Iterable[Sequence[Any]]) -> None:
        """Try the rules on a column's distinct cells. No rule is used before this, so no label changes."""
        rules, some = {_REGION, _WHOLE}, set[str]()
        for cells in blocks:
            labels = {label for label in map(label_of, cells) if label} - self._words - self._declared
            some |= labels if len(some) < 2 else set()
            if not (rules := {rule for rule in rules if all(map(rule.fullmatch, labels))}):
                break
        self._borne_out = rules - {_REGION} if len(some) < 2 else rules

    def notes(self) -> list[str]:
        name, notes, first = self._name, list[str](), dict[str, str]()
        for label in sorted(self._seen) if len(self._seen) <= _MOST_COMPARED else ():
            twin = first.setdefault(fold(_as_stored(label)).rstrip("."), label)
            if twin != label and len(notes) < 5:
                how = "case" if twin.casefold() == label.casefold() else "spelling"
                notes.append(
                    f"{name} has levels that differ only in {how}, kept apart: {twin!r} and {label!r}."
                )
        for cell in sorted(self._blanked):
            notes.append(f"In {name}, {cell!r} was read as missing, not as a level (see --not-missing).")
        if self._kept_region:
            notes.append(f"In {name}, 'NA' was read as a level, like the others (see --missing).")
        return notes

    def reading(self) -> ColumnReading:
        seen = sorted({*self._seen, *self._remembered.numerals})
        seen = seen if {".", ","} & {*"".join(seen)} else []
        numerals = tuple(label for label in seen if label[-1].isdigit() and take_apart(label))
        return ColumnReading(
            missing=tuple(
                dict.fromkeys([*self._remembered.missing, *self._options.missing, *self._blanked & {"NA"}])
            ),
            not_missing=tuple(sorted({*self._options.not_missing, *self._seen.intersection(MISSING_WORDS)})),
            numerals=numerals if any("." in label or "," in label for label in numerals) else (),
            numeric_levels=self._remembered.numeric_levels or (self._stored_numbers and not self._has_text),
        )
