"""What a table's columns are called, and all else that its first rows settle."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice

from fitline.data.batch import Kind
from fitline.data.cleaning.numerals import are_empty, take_apart
from fitline.data.files.layout import (
    HEAD_ROWS,
    NUMERAL,
    Pattern,
    Row,
    Top,
    cell_text,
    filled,
    find_top,
    first_table,
    has_numeral,
    is_units,
)
from fitline.data.names import fold
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.data.ruled import ROW_NAMES
from fitline.errors import FitlineError, listing
from fitline.records import cached_property, record

LINES_SHOWN = 5
_MOST_SUMMED = 64


@record
class Plan:
    """Where a file's table starts and what its columns are called."""

    names: list[str]
    places: list[int]
    width: int
    """How many cells a row may have."""
    first_line: int
    header: list[str]
    top: list[list[str]]
    """The rows of words above the data, which a file printed in pages repeats."""
    pattern: Pattern
    origin: Provenance
    summed: list[int]
    """The places of the columns that a total would sum."""
    sample: Sequence[Row]
    options: ReadOptions

    @property
    def label_places(self) -> list[int]:
        """Where a total's label is looked for."""
        return self.places[:4] + [place for place in self.places[4:] if place not in self.pattern.typed][:8]

    @property
    def unnamed(self) -> list[int]:
        """The places with no name, and no cells in the rows that were seen."""
        return sorted({*range(self.width)} - {*self.places}) if len(self.places) < self.width else []

    @cached_property
    def lead(self) -> str | None:
        """The first name, where others are numbers: nothing else then tells the header from data."""
        return self.header[0] if has_numeral(self.header) and not NUMERAL.match(self.header[0]) else None

    def starts_as_header(self, row: Row) -> bool:
        return self.lead is not None and filled(row)[:1] == [self.lead]

    @cached_property
    def decimal_marks(self) -> list[str]:
        """For each summed column, the mark that it shows, or else that the others show."""
        if self.origin.sep != ";" and "," not in "".join(map(str, chain.from_iterable(self.sample))):
            return [self.options.decimal or "."] * len(self.summed)
        columns = ([row[p] for row in self.sample if p < len(row)] for p in self.summed)
        written = ([take_apart(cell.strip()) for cell in cells if isinstance(cell, str)] for cells in columns)
        marks = ([number.marks() for number in numbers if number] for numbers in written)
        votes = [Counter(mark for mark in column if len(mark) == 1) for column in marks]
        overall = sum(votes, Counter()) or Counter("," if self.origin.sep == ";" else ".")
        return [self.options.decimal or (own or overall).most_common(1)[0][0] for own in votes]

    def summing_as(self, first: "Plan") -> "Plan":
        """For a later file of a table. A column that it lacks is given a place beyond its cells."""
        places = {fold(name): place for name, place in zip(self.names, self.places, strict=True)}
        names = (first.names[first.places.index(place)] for place in first.summed)
        return replace(self, summed=[places.get(fold(name), self.width) for name in names])

    def has_unnamed_cells(self, row: Row) -> bool:
        return not are_empty(row[place] for place in self.unnamed if place < len(row))

    def check_width(self, row: Row, line: int) -> None:
        spaced, extra = self.pattern.spaced, row[self.width : self.width + 2]
        # Between spaces, words after the last column's number are a flag on the row.
        ends_in_number = self.width - 1 in self.pattern.typed and has_numeral(row[: self.width][-1:])
        flag = spaced and ends_in_number
        if (not are_empty(extra) and (has_numeral(extra) or not flag)) or (spaced and len(row) < self.width):
            remedy = (
                "Write NA for a missing value, and put quotes around text with spaces"
                if spaced
                else f"Put quotes around cells that hold {self.origin.sep!r}, or set --sep"
            )
            if '\\"' in "".join(row[: self.width + 2]):
                remedy = 'A quote within a cell must be doubled, and not written \\". Export it with escape="'
            elif self.header and line == self.first_line:
                remedy += f". To do without the names, give --skip-rows {line - 1} --no-header"
            raise FitlineError(
                f"Line {line} of {self.origin.source} has {len(row)} cell{'s' * (len(row) > 1)}, "
                f"but the table has {self.width} columns. {remedy}."
            )


def rows_note(note: str, origin: Provenance, lines: Sequence[int], count: int, first: Row) -> str:
    """`note` with the `lines` that come first among `count`, and the start of the `first` row, filled in."""
    start = ", ".join(filled(first))
    more = f" and {count - LINES_SHOWN:,} more" * (count > LINES_SHOWN and bool(lines))
    where = f"{origin.row_word}{'s' * (count != 1)} {listing(lines[:LINES_SHOWN])}{more}"
    return note.format(lines=where.strip(), first=repr(start if len(start) < 45 else start[:40] + "..."))


def plan_table(
    rows: Sequence[Row], lines: Sequence[int], options: ReadOptions, origin: Provenance, text: dict[int, str]
) -> Plan:
    """`rows` are at least the first that are not blank, and `text` has them as written, by line."""
    if not rows:
        below = " below the skipped rows" if options.skip_rows else ""
        raise FitlineError(f"{origin.source} is empty{below}. Check that it was saved in full.")
    head = first_table(rows[:HEAD_ROWS], lines)
    pattern = Pattern.of(head, options.missing, origin.sep == " ")
    top = find_top(head, lines, pattern, options)
    body = (rows if len(head) >= min(len(rows), HEAD_ROWS) else head)[top.start :]
    names = _names(head, lines, top, pattern, origin.sep, text)
    at = top.start if top.header is None or not names else top.header

    notes = list(origin.notes)
    for start, stop, reason in (0, at, "above the table"), (at + 1, top.start, "which describes the columns"):
        if start < stop:
            note = f"Skipped {{lines}}, {reason}: {{first}}."
            notes.append(rows_note(note, origin, lines[start:stop], stop - start, head[start]))
    if not names and options.header is None:
        lack = "The names above do not line up with the numbers"
        lack = "There is no header" if top.header is None else lack
        notes.append(f"{lack}, so the columns are named c1, c2, ... (see --header).")
    elif names and pattern.match(head[at])[0] and not options.header:
        where = f"{origin.row_word} {lines[at]}"
        notes.append(f"The numbers in {where} were read as column names (see --no-header).")

    header, names = filled(head[at]) if names else [], names or [""] * pattern.width
    places = [p for p, name in enumerate(names) if name or not are_empty(r[p] for r in body if p < len(r))]
    if not places:
        raise FitlineError(f"No table was found in {origin.source}. Set --sep or --skip-rows.")
    first = 0 if origin.sep else places[0]
    final = {place: names[place] or f"c{place - first + 1}" for place in places}
    aside = []
    for place, name in final.items() if header else ():
        if place == places[0] and ROW_NAMES.fullmatch(names[place]):
            notes.append(f"The first column, {name}, was taken for row names.")
            aside.append(name)
        elif not names[place]:
            _check_not_split(body, place, names, origin)
            notes.append(f"Column {place + 1} has no name and is called {name}.")
            aside.append(name)
    numeric = [p for p in places if pattern.typed.get(p) is Kind.NUMBER and final[p] not in aside]
    described = filter(is_units, map(_tidy, head[at + 1 : top.start]))
    units = {final[p]: row[p] for row in islice(described, 1) for p in numeric if p < len(row) and row[p]}
    return Plan(
        names=list(final.values()),
        places=places,
        width=len(names),
        first_line=int(lines[top.start] if top.start < len(lines) else lines[-1] + 1),
        header=header,
        top=[filled(row) for row in head[: top.start] if pattern.typed and not has_numeral(row)],
        pattern=pattern,
        origin=replace(origin, notes=notes, units=units, row_name_columns=aside),
        summed=numeric[:_MOST_SUMMED],
        sample=body[:40],
        options=options,
    )


def _tidy(row: Row) -> list[str]:
    return [unicodedata.normalize("NFC", " ".join(cell_text(cell).split())) for cell in row]


def _names(
    rows: Sequence[Row],
    lines: Sequence[int],
    top: Top,
    pattern: Pattern,
    sep: str | None,
    text: dict[int, str],
) -> list[str]:
    """A name, perhaps empty, for every cell of a row; or none, if the header does not line up."""
    if top.header is None:
        return []
    names, body = _tidy(rows[top.header]), rows[top.start :]
    full = [i for i in range(top.start, len(rows)) if len(rows[i]) == pattern.width]
    if comment := pattern.is_comment(names) and not names[0].startswith(("# of ", "% ")):
        names = names[1:] if pattern.spaced else [names[0][2:], *names[1:]]
    elif len(names) == pattern.width - 1 and 2 * len(full) > len(body):
        header, line = (text.get(lines[index], "") for index in (top.header, full[0]))
        if _has_row_names(body, pattern, sep, header, line):
            names = ["", *names]
    if not pattern.spaced:
        return _joined(names, rows, lines, top, pattern)
    if len(names) != pattern.width:
        return [] if comment else names
    return [] if _are_shifted(names, text[lines[top.header]], [text[lines[i]] for i in full[:20]]) else names


def _has_row_names(rows: Sequence[Row], pattern: Pattern, sep: str | None, header: str, line: str) -> bool:
    """Whether rows with a cell more than the header start with R's row names, which it quotes."""
    full = [row for row in rows if len(row) == pattern.width]
    labels = [cell_text(row[0]) for row in full]
    counted = len({*labels}) == len(labels) and (0 not in pattern.typed or all(map(str.isdecimal, labels)))
    written = sep not in (",", None) or line.startswith('"')
    # Between spaces, the spare cell may instead be a flag at the end.
    flagged = pattern.spaced and (
        any(len(row) == pattern.width - 1 and pattern.is_data(row) for row in rows)
        or ("  " in line.strip() and len(header) - len(header.lstrip()) <= line.find(labels[0]))
    )
    return counted and written and not flagged and 2 * len(filled([row[-1] for row in full])) > len(full)


def _are_shifted(names: list[str], header: str, lines: list[str]) -> bool:
    """Whether text that is lined up by spaces has a name over another column than its own."""
    header_words, *line_words = ([word.span() for word in re.finditer(r"\S+", t)] for t in (header, *lines))
    columns = zip(*line_words, strict=False)
    spans = [(min(start for start, _ in column), max(end for _, end in column)) for column in columns]
    words = header_words[::-1][: len(filled(names))]
    padded = all("  " in line.strip() and "\t" not in line for line in (header, *lines))
    if not padded or len(spans) != len(names) or not 0.8 < words[0][1] / spans[-1][1] < 1.25:
        return False
    for own, (start, end) in zip(spans[::-1], words, strict=False):
        below = [span for span in spans if span[0] < end and start < span[1]]
        if below and own not in below:
            return True
    return False


def _joined(
    names: list[str], rows: Sequence[Row], lines: Sequence[int], top: Top, pattern: Pattern
) -> list[str]:
    """Where names are stacked, those that are absent or repeated are completed from the other rows."""
    first = at = top.header or 0
    while first and lines[first] - lines[first - 1] == 1 and len(filled(rows[first - 1])) > 1:
        above = rows[first - 1]
        if pattern.match(above)[0] > pattern.match(rows[at])[0] or len(above) != len(names):
            break
        first -= 1
    stack = [(_tidy(row) + [""] * len(names))[: len(names)] for row in rows[first : top.start]]
    stack[at - first] = names
    if len(stack) > 2 and filled(stack[-1]) == stack[-1][:1]:
        # Below a header of several levels, pandas names the index.
        return [stack[-1][0], *_joined(names, rows, lines, Top(at, top.start - 1), pattern)[1:]]
    counts, below = Counter(names), stack[at - first + 1 :]
    spread = [*map(_spread, stack[:-1]), stack[-1]]
    for layers in (stack, spread):
        joined = list(names)
        for place, name in enumerate(names):
            starts_gap = names[place + 1 : place + 2] == [""]
            heads_group = starts_gap and any(row[place + 1] for row in below if not is_units(row))
            if heads_group or (counts[name] > 1 if name else any(row[place] for row in stack)):
                joined[place] = " ".join(dict.fromkeys(filter(None, (row[place] for row in layers))))
        if len({*filled(joined)}) == len(filled(joined)):
            break
    return joined


def _spread(names: list[str]) -> list[str]:
    """A group's name stands for the empty cells to its right."""
    return list(accumulate(names, lambda left, name: str(name or left)))


def _check_not_split(body: Sequence[Row], place: int, names: list[str], origin: Provenance) -> None:
    pairs = [filled(row[place - 1 : place + 1]) for row in body[:HEAD_ROWS] if filled(row[place : place + 1])]
    whole = all(cell.lstrip("-").isdecimal() for pair in pairs for cell in pair)
    if pairs and whole and origin.sep in (",", ";") and not any(names[place:]):
        raise FitlineError(
            f"Column {place + 1} of {origin.source} has digits but no name, as if numbers had been cut in "
            f"two at a decimal comma ({origin.sep.join(pairs[0])}). Mend the numbers, or name the column."
        )
