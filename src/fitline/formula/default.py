"""The model where no formula is given: every usable column, and the reason for each of the others."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fitline.data.batch import Kind
from fitline.data.table import Table
from fitline.errors import FitlineError, listing
from fitline.formula.census import (
    MOST_LEVELS,
    ColumnCount,
    column_counts,
    presumed_counts,
    rows_lost,
    stray_cells,
)
from fitline.formula.roles import Role, is_counter, role_of, says_outcome, says_when_or_where, words
from fitline.formula.selection import Selection
from fitline.formula.syntax import quote

_SHARE_LOST, _FEW_LOST = 0.1, 3
_MOST_LEVELS_IN_ALL = 2000
_COUNTER, _ID, _EMPTY = "a row counter", "an ID", "empty"
_NAME_IT = "Name the response with y= (--y), or give a formula."


@dataclass(frozen=True)
class Choice:
    formula: str
    guess: str
    """The sentence that flags a guessed response, if it was guessed."""
    left_out: Mapping[str, str]
    """The reason for each."""
    codes: Sequence[str] = ()
    """The columns of numbers that were taken as factors, unasked."""
    is_presumed: bool = False
    """Whether it holds only if the columns have no gaps, which no pass has shown."""

    @property
    def omissions(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(name or "the unnamed column")
        return [f"Left out {listing(names, 100)}: {reason}." for reason, names in by_reason.items()]

    @property
    def readings(self) -> list[str]:
        return [f"Took {name} as a factor: it holds codes, not amounts." for name in self.codes]

    @property
    def remedies(self) -> list[str]:
        gaps = any(reason.startswith("gaps") for reason in self.left_out.values())
        return ["To keep the columns with gaps, fill them with impute=True (--impute)."] * gaps

    @property
    def notes(self) -> list[str]:
        return [*filter(None, [self.guess]), *self.omissions, *self.remedies, *self.readings]


def column_names(option: str, given: Any, table: Table) -> list[str]:
    names = [] if given is None else [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple | set) and all(isinstance(name, str) for name in names)):
        raise FitlineError(f"{option} takes a column's name, or a list of them, not {type(given).__name__}.")
    return list(dict.fromkeys(map(table.resolve, names)))


def _holds_few_codes(count: ColumnCount) -> bool:
    return count.whole and count.levels is not None and len(count.levels) <= min(10, count.filled / 10)


class _Chooser:
    """Takes columns out of `kinds` one rule at a time, and keeps the reasons."""

    def __init__(
        self,
        table: Table,
        names: Sequence[str],
        factors: Collection[str],
        response: str | None,
        presume: bool,
    ) -> None:
        self.table, self.factors = table, factors
        self.left_out: dict[str, str] = {}
        self.slips: list[str] = []
        """The errors of columns that would be predictors, but for a stray cell."""
        self.kinds = {name: Kind.TEXT if name in factors else table.kind(name) for name in names}
        self.numeric = {name for name, kind in self.kinds.items() if kind is Kind.NUMBER}
        named = [name for name in names if name in self.numeric and role_of(name) is not Role.PLAIN]
        self.kinds |= dict.fromkeys(named, Kind.TEXT)
        presumed = None
        try:
            presumed = presumed_counts(table, self.kinds) if presume else None
            self.counts = presumed or column_counts(table, self.kinds, Selection(), {})
        except FitlineError:
            strays = stray_cells(table, self.kinds)
            dates = {name: error for name, error in strays.items() if self.kinds[name] is Kind.DATE}
            self.leave_out({name: f"unreadable dates. {error.rstrip('.')}" for name, error in dates.items()})
            strays = {name: error for name, error in strays.items() if name not in dates}
            for name in strays.keys() & ([response] if response else [names[-1], "y", "Y"]):
                raise FitlineError(strays[name]) from None
            self.kinds |= dict.fromkeys(strays, Kind.TEXT)
            self.counts = column_counts(table, self.kinds, Selection(), {})
            # A word among a few numbers, as in 4, 6, 8, rotary, is one more level. Among many it is a slip.
            self.slips = [error for name, error in strays.items() if not _holds_few_codes(self.counts[name])]
        self.is_presumed = bool(presumed)
        if measured := [name for name in named if self._is_measured(name)]:
            self.kinds |= (kinds := dict.fromkeys(measured, Kind.NUMBER))
            self.counts |= column_counts(table, kinds, Selection(), {})

    def _is_measured(self, name: str) -> bool:
        count = self.counts[name]
        repeats = count.levels is not None and len(count.levels) < max(count.filled, 5)
        return not count.whole or (role_of(name) is Role.SERIAL and repeats)

    def fault(self, name: str) -> str:
        """Why the column can take no part, on the rows last counted."""
        count = self.counts[name]
        if not count.filled:
            return _EMPTY
        if count.is_constant:
            return "constant"
        if name in self.factors:
            return ""
        if self.kinds[name] is not Kind.TEXT:
            return _COUNTER if is_counter(name, count) else ""
        levels = MOST_LEVELS + 1 if count.levels is None else len(count.levels)
        rows_a_level = 2 if levels <= 4 else 3 if levels <= 10 else 5
        if levels <= min(MOST_LEVELS, count.filled / rows_a_level):
            return ""
        if role_of(name) in (Role.ID, Role.SERIAL):
            return _ID
        if count.levels is None:
            return f"too many levels, over {MOST_LEVELS:,}"
        if levels == count.filled:
            return "an ID or free text, different in every row"
        return f"too many levels, {levels:,} in {count.filled:,} rows"

    def guess(self) -> tuple[str, str]:
        """The response, and the sentence that flags it."""
        names = [name for name in self.table.names if name in self.kinds or name in self.left_out]
        usable = [
            n
            for n in names
            if self.kinds.get(n, Kind.DATE) is not Kind.DATE and not self.fault(n) and n not in self.factors
        ]
        usable = [n for n in usable if role_of(n) not in (Role.ID, Role.CODE) or self.kinds[n] is Kind.NUMBER]
        numbers = [name for name in usable if self.kinds[name] is Kind.NUMBER]
        hinted = sorted(filter(says_outcome, numbers), key=lambda name: len(words(name).split()))
        usable = [name for name in usable if not says_when_or_where(name)] or usable
        if named := [n for n in ("y", "Y") if self.kinds.get(n, Kind.DATE) is not Kind.DATE]:
            response, why = named[0], "its name suggests it"
            if not hinted or response in (names[0], names[-1]):
                return response, ""
        elif usable[-1:] == numbers[-1:] == names[-1:]:
            response, why = usable[-1], "it is the last column"
        elif hinted:
            response, why = hinted[0], "its name suggests it"
        elif usable[-1:] != names[-1:] and (measured := [name for name in usable if name in numbers]):
            response, why = measured[-1], "it is the last column that holds a measurement"
        else:
            raise FitlineError(
                f"With no formula the response is the last column, {names[-1]!r}, but it holds text. "
                f"{_NAME_IT}"
                if self.kinds.get(names[-1]) is Kind.TEXT
                else f"No column looks like a response: none is a number that varies. {_NAME_IT}"
            )
        other = f", such as {hinted[0]}," if hinted and response not in hinted else ""
        return response, f"The response, {response}, is a guess: {why}. Name another{other} with y= (--y)."

    def leave_out(self, reasons: Mapping[str, str]) -> None:
        for name, reason in reasons.items():
            if reason:
                self.left_out[name] = reason
                del self.kinds[name]

    def leave_out_faulty(self) -> None:
        faults = {name: self.fault(name) for name in self.kinds}
        if all(faults.values()):  # With nothing else to go on, 1, 2, 3 is the x of the data.
            faults = {name: "" if fault == _COUNTER else fault for name, fault in faults.items()}
        self.leave_out(faults)

    def leave_out_gaps(self, selection: Selection, needed: Mapping[str, Kind]) -> None:
        """The fullest columns stay, for as long as they cost few rows between them."""
        gapped = [name for name in self.kinds if self.counts[name].filled < self.counts[name].rows]
        if not (gapped := [name for name in gapped if name not in self.factors]):
            return
        needed = {**needed, **dict.fromkeys(self.factors, Kind.TEXT)}

        def losses(names: Sequence[str]) -> dict[str, list[int]]:
            found = rows_lost(self.table, {name: self.kinds[name] for name in names}, selection, needed)
            return dict(zip(names, found, strict=True))

        # The rows to fit may rank the columns otherwise than the whole table did, which takes another pass.
        lost = losses(sorted(gapped, key=lambda name: -self.counts[name].filled))
        if (order := sorted(lost, key=lambda name: lost[name][0])) != list(lost):
            lost = losses(order)
        fewest, _, rows = lost[order[0]]
        allowed = max(_SHARE_LOST * rows, min(_FEW_LOST, rows / 4), fewest * (len(lost) == len(self.kinds)))
        for name, (gaps, in_all, _) in lost.items():
            reason = f"gaps in {gaps:,} of {rows:,} rows" + ", on top of other columns' gaps" * (
                gaps <= allowed
            )
            self.leave_out({name: reason * (in_all > allowed)})

    def leave_out_widest(self, rows: int) -> None:
        """Factors that pass one by one may still have too many levels between them."""
        widths = {name: max(1, len(self.counts[name].levels or ()) - 1) for name in self.kinds}
        factors = [
            name for name, kind in self.kinds.items() if kind is Kind.TEXT and name not in self.factors
        ]
        for name in sorted(factors, key=widths.__getitem__)[::-1]:
            levels = sum(widths[other] for other in factors if other in self.kinds)
            # Where the numbers alone outnumber the rows, as for a lasso, a small factor changes nothing.
            crowded = sum(kind is not Kind.TEXT for kind in self.kinds.values()) >= rows
            room = rows / 2 if widths[name] > 2 else math.inf if crowded else rows - 2
            if sum(map(widths.__getitem__, self.kinds)) > room or levels > _MOST_LEVELS_IN_ALL:
                reason = f"too many levels beside the other columns, {widths[name] + 1:,} in {rows:,} rows"
                self.leave_out({name: reason * (len(self.kinds) > 1)})


def default_model(
    table: Table,
    selection: Selection,
    reserved: Collection[str] = (),
    y: Any = None,
    x: Any = None,
    exclude: Any = None,
    factor: Any = None,
    *,
    fills_gaps: bool = False,
    presume: bool = False,
) -> Choice:
    """`reserved` columns, such as weights, have other uses. With `fills_gaps`, a gap costs no row."""
    if not isinstance(y, str | None):
        raise FitlineError("y names the response's column. For arrays, write (X, y) with no keywords.")
    response = None if y is None else table.resolve(y)
    given, excluded, factors = (
        column_names(*pair, table) for pair in (("x", x), ("exclude", exclude), ("factor", factor))
    )
    if clash := [name for name in excluded if name in (response, *given, *factors)]:
        raise FitlineError(f"{clash[0]!r} is both excluded and asked for. Choose one.")
    if response in factors:
        raise FitlineError(f"The response, {response!r}, cannot be a factor. Name predictors in factor.")
    taken = {*map(table.resolve, reserved), *given} - {*factors}
    left_out = dict.fromkeys(excluded, "excluded on request")
    for name in table.left_aside():
        if name not in (*taken, *factors, response) and name in table.names:
            left_out.setdefault(name, "row names or numbers" if name in table.row_name_columns else _EMPTY)
    free = [name for name in table.names if name not in taken and name not in left_out]

    def written(names: Sequence[str], coded: Collection[str]) -> str:
        right = (
            f"C({quote(n)})" if n in coded and table.kind(n) is not Kind.TEXT else quote(n) for n in names
        )
        return f"{quote(str(response))} ~ {' + '.join(right)}"

    if given and response is not None:
        return Choice(written(list(dict.fromkeys([*given, *factors])), factors), "", {})
    if not set(free) - {response}:
        wanted = "be the response" if response is None else f"predict {response!r}"
        raise FitlineError(f"No column is left to {wanted}. Give a formula, or check the separator.")
    presume = presume and not (given or fills_gaps) and selection == Selection()
    chooser, guess = _Chooser(table, free, factors, response, presume), ""
    if chooser.slips and not given:
        raise FitlineError(f"{chooser.slips[0]} To go without that column, name it in exclude= (--exclude).")
    if response is None:
        response, guess = chooser.guess()
    chooser.kinds.pop(response, None)
    if given:
        return Choice(written(list(dict.fromkeys([*given, *factors])), factors), guess, {})

    needed = {response: table.kind(response)}
    chooser.leave_out_faulty()
    if not fills_gaps:
        chooser.leave_out_gaps(selection, needed)
    rows = _recount(chooser, selection, needed, fills_gaps)
    chooser.leave_out_widest(rows)
    left_out |= chooser.left_out
    left_out = {name: left_out[name] for name in table.names if name in left_out}
    if not chooser.kinds:
        reasons = " ".join(Choice("", "", left_out).omissions[:5]) or "Check the separator."
        raise FitlineError(f"No column is left to predict {response!r}. {reasons} Give a formula.")
    codes = [name for name, kind in chooser.kinds.items() if kind is Kind.TEXT and name in chooser.numeric]
    return Choice(
        written(list(chooser.kinds), {*codes, *factors}), guess, left_out, codes, chooser.is_presumed
    )


def _recount(chooser: _Chooser, selection: Selection, needed: Mapping[str, Kind], fills_gaps: bool) -> int:
    """Judge the columns again on the rows to be fitted, where one may be constant, and count those."""
    counts: dict[str, ColumnCount] = chooser.counts
    rows = next(iter(counts.values())).rows
    complete = all(name in counts and counts[name].filled == rows for name in (*needed, *chooser.kinds))
    if not chooser.kinds or (complete and selection == Selection()):
        return rows
    needed = needed if fills_gaps else {**needed, **chooser.kinds}
    chooser.counts = column_counts(chooser.table, chooser.kinds, selection, needed)
    if not (rows := next(iter(chooser.counts.values())).rows):
        raise selection.no_rows()
    faults = {name: chooser.fault(name) for name in chooser.kinds}
    chooser.leave_out(
        {n: f"{fault} among the rows used" for n, fault in faults.items() if fault not in ("", _COUNTER)}
    )
    return rows
