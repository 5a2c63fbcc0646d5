"""A model as one SQL expression, in what SQLite, DuckDB and PostgreSQL have in common."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Kind
from fitline.errors import FitlineError, check_choice
from fitline.fitting.family import Family
from fitline.fitting.model import Model
from fitline.fitting.original_units import OriginalUnits
from fitline.formula.filled import date_at
from fitline.formula.lags import lag_named
from fitline.formula.operand import COMPARISONS
from fitline.formula.variables import BasisCall
from fitline.output.written_line import Lookup, WrittenLine, nested

MAX_LENGTH = 10_000_000
MAX_DEPTH = 900
"""SQLite and DuckDB parse no expression that is more than 1,000 operations deep."""
_ADDED_AT_ONCE = 100
_SUM, _PRODUCT, _ATOM = range(3)
_SIGNS = {"==": "=", "!=": "<>", "&": "AND", "|": "OR"}
_IN_ISO_DATE = {
    "year": (1, 4),
    "month": (6, 2),
    "day": (9, 2),
    "hour": (12, 2),
    "minute": (15, 2),
    "second": (18, 2),
}
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?(e[-+][0-9]+)?")
_FUNCTIONS = {
    "log": "LN(CASE WHEN {0} > 0 THEN {0} END)",
    "log2": f"(LN(CASE WHEN {{0}} > 0 THEN {{0}} END) / {math.log(2)!r}e0)",
    "log10": "LOG10(CASE WHEN {0} > 0 THEN {0} END)",
    "log1p": "LN(CASE WHEN {0} > -1 THEN 1 + ({0}) END)",
    "sqrt": "SQRT(CASE WHEN {0} >= 0 THEN {0} END)",
    "negate": "(-({0}))",
}
"""Outside its domain a function gives NULL. DuckDB and PostgreSQL would fail the whole query."""


class Sql(NamedTuple):
    text: str
    binding: int = _ATOM
    depth: int = 1
    is_number: bool = False

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _made(text: str, *parts: Sql, binding: int = _ATOM) -> Sql:
    depth = 1 + (binding == _ATOM) + max((part.depth for part in parts), default=4)
    if len(text) > MAX_LENGTH or depth > MAX_DEPTH:
        raise FitlineError(
            f"The SQL would be over {MAX_LENGTH:,} characters long or {MAX_DEPTH} operations deep. "
            "Use predict, or join a table of the coefficients or the fixed effects."
        )
    return Sql(text, binding, depth)


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise FitlineError(f"SQL cannot hold the NUL character in {text[:40]!r}. Remove it from the data.")
    return mark + text.replace(mark, mark * 2) + mark


def _real(text: str) -> str:
    return f"CAST({text} AS DOUBLE PRECISION)"


class _SqlLine(WrittenLine[Sql]):
    def __init__(self, model: Model, averages: bool, table: str | None) -> None:
        super().__init__(model, averages)
        self._prefix = "" if table is None else _quoted(table, '"') + "."

    def prediction(self, scale: str) -> Sql:
        parts = [part for _, part in self.parts()]
        while len(parts) > 1:
            runs = (parts[at : at + _ADDED_AT_ONCE] for at in range(0, len(parts), _ADDED_AT_ONCE))
            parts = [self._sum(run) for run in runs]
        units = OriginalUnits.of(self.model, scale)
        return self.in_original_units(units, parts[0]) if units else parts[0]

    def _sum(self, parts: Sequence[Sql]) -> Sql:
        total = _made("\n + ".join(part.within(_PRODUCT) for part in parts), *parts, binding=_SUM)
        return total._replace(depth=total.depth + len(parts))

    def number(self, value: float) -> Sql:
        """With an exponent, since without one DuckDB reads a decimal, and SQLite may read an integer."""
        text = repr(max(-1.7e308, min(float(value), 1.7e308))).removesuffix(".0")
        return Sql(text if "e" in text else f"{text}e0", is_number=True)

    def _name(self, name: str) -> str:
        return self._prefix + _quoted(name, '"')

    def _present(self, name: str) -> str:
        """NULL for every kind of gap."""
        if self.design.terms.kinds.get(name) is Kind.NUMBER:
            return f"NULLIF({_real(self._name(name))}, 'NaN')"
        return f"NULLIF(TRIM(CAST({self._name(name)} AS TEXT)), '')"

    def _or_fill(self, name: str, text: str) -> str:
        if (fill := self.design.fills.get(name)) is None:
            return text
        if self.design.terms.kinds[name] is Kind.DATE:
            fill = str(date_at(float(fill))).replace("T", " ")
        return (
            f"COALESCE({text}, {_quoted(fill, chr(39)) if isinstance(fill, str) else self.number(fill).text})"
        )

    def gap(self, name: str) -> Sql:
        return _made(f"CAST({self._present(name)} IS NULL AS INTEGER)")

    def column(self, name: str) -> Sql:
        if (kind := self.design.terms.kinds[name]) is Kind.TEXT:
            return self.has_level(name, ["True"])
        if kind is Kind.DATE:
            return self._days(name)
        filled = name in self.design.fills
        return _made(self._or_fill(name, self._present(name)) if filled else _real(self._name(name)))

    def _date_part(self, name: str, part: str) -> Sql:
        """No function of dates is common to the three, but each writes a date as ISO 8601 does."""
        start, length = _IN_ISO_DATE[part]
        return _made(_real(f"'0' || SUBSTR({self._or_fill(name, self._present(name))}, {start}, {length})"))

    def _days(self, name: str) -> Sql:
        year, month, day, hour, minute, second = (self._date_part(name, part).text for part in _IN_ISO_DATE)
        # Years are counted from March, which puts the leap day last.
        year = f"({year} - CAST({month} < 3 AS INTEGER))"
        before = " ".join(f"WHEN {one} THEN {(153 * ((one + 9) % 12) + 2) // 5}" for one in range(1, 13))
        days = (
            f"FLOOR(365.25 * {year}) - FLOOR({year} / 100) + FLOOR({year} / 400) + CASE {month} {before} END"
        )
        time = f"(3600 * {hour} + 60 * {minute} + {second}) / 86400"
        return Sql(f"{days} + {day} - 719469 + {time}", _SUM, 20)

    def basis_columns(self, call: BasisCall) -> list[Sql]:
        if call.basis.name in ("year", "month", "hour") and call.args[0].op == "name":
            return [self._date_part(call.args[0].value, call.basis.name)]
        return super().basis_columns(call)

    def combine(self, sign: str, left: Sql, right: Sql) -> Sql:
        if sign in COMPARISONS:
            return _made(f"CAST({left.text} {_SIGNS.get(sign, sign)} {right.text} AS INTEGER)", left, right)
        if sign in "&|":
            return _made(f"CAST({left.text} <> 0 {_SIGNS[sign]} {right.text} <> 0 AS INTEGER)", left, right)
        if sign == "^":
            return _made(f"POWER({left.text}, {right.text})", left, right)
        if sign == "/" and not right.is_number:
            right = _made(f"NULLIF({_real(right.text)}, 0)", right)
        binding = _SUM if sign in "+-" else _PRODUCT
        return _made(
            f"{left.within(binding)} {sign} {right.within(binding + 1)}", left, right, binding=binding
        )

    def call(self, name: str, value: Sql) -> Sql:
        return _made(_FUNCTIONS.get(name, name.upper() + "({0})").format(value.text), value)

    def _label(self, name: str, labels: Sequence[str]) -> str:
        """A column's level as fitline spells it, whichever type the database keeps it in."""
        text, own = self._present(name), [label for label in labels if label[:1] != "("]
        if own and set(own) <= {"False", "True"}:
            truths = (
                "WHEN 'true' THEN 'True' WHEN '1' THEN 'True' WHEN 'false' THEN 'False' WHEN '0' THEN 'False'"
            )
            text = f"CASE LOWER({text}) {truths} ELSE {text} END"
        elif own and all(map(_WHOLE.fullmatch, own)):
            text = f"CASE WHEN {text} LIKE '%.%' THEN RTRIM(RTRIM({text}, '0'), '.') ELSE {text} END"
        elif own and all(map(_DECIMAL.fullmatch, own)):
            spelt = " ".join(f"WHEN {self.number(float(one)).text} THEN '{one}'" for one in own)
            text = f"CASE {_real(self._name(name))} {spelt} ELSE {text} END"
        elif own and all(re.fullmatch(r"\d{4}-\d\d-\d\d", label) for label in own):
            text = f"REPLACE({text}, ' 00:00:00', '')"
        return self._or_fill(name, text)

    def has_level(self, name: str, labels: Sequence[str]) -> Sql:
        listed = ", ".join(_quoted(label, "'") for label in labels)
        return _made(f"CAST({self._label(name, labels)} IN ({listed}) AS INTEGER)")

    def look_up(self, lookup: Any) -> Sql:
        if not isinstance(lookup, Lookup):
            return lookup if isinstance(lookup, Sql) else self.number(lookup)
        key, choices = lookup.key, lookup.choices
        if isinstance(key, str) and self.design.terms.kinds.get(key, Kind.TEXT) is Kind.TEXT:
            subject, levels = _made(self._label(key, list(choices))), [_quoted(one, "'") for one in choices]
        else:
            subject = self.column(key) if isinstance(key, str) else self.value(key.node)
            is_date = isinstance(key, str) and self.design.terms.kinds[key] is Kind.DATE
            levels = [self.number(_days_of(one) if is_date else float(one)).text for one in choices]
        values = list(map(self.look_up, choices.values()))
        text = " ".join(
            f"WHEN {level} THEN {value.text}" for level, value in zip(levels, values, strict=True)
        )
        if lookup.otherwise is not None:
            values.append(self.look_up(lookup.otherwise))
            text += f" ELSE CASE WHEN {subject.text} IS NOT NULL THEN {values[-1].text} END"
        return _made(f"CASE {subject.text} {text} END", subject, *values)


def _days_of(date: str) -> float:
    return float((np.datetime64(date) - np.datetime64(0, "D")) / np.timedelta64(1, "D"))


def to_sql(fitted: Model | Family, scale: str, unseen: str, table: str | None) -> str:
    check_choice("unseen", unseen, ("blank", "average"))
    if not (table is None or (isinstance(table, str) and table)):
        raise FitlineError(f"table must be the name of a table or its alias, not {table!r}.")
    models = [fitted] if isinstance(fitted, Model) else list(fitted.members(fitted.fitted))
    lines = [_SqlLine(model, unseen == "average", table) for model in models]
    if models[0].selection.order:
        for name in filter(lag_named, (name for line in lines for name in line.design.terms.predictor_kinds)):
            raise FitlineError(
                f"{name} looks at other rows, which one SQL expression of a row cannot. "
                "Make it a column with LAG() OVER, and fit on that."
            )
    each = [line.prediction(scale) for line in lines]
    if isinstance(fitted, Model):
        return each[0].within(_ATOM)
    if unseen == "average":
        raise FitlineError(
            "SQL for the average of the groups is not written. Use predict, or leave out unseen."
        )
    keys: list[Any] = [
        (label,) if len(fitted.by) == 1 else label for label in map(fitted.labels.__getitem__, fitted.fitted)
    ]
    return lines[0].look_up(nested(fitted.by, list(zip(keys, each, strict=True)), None)).text
