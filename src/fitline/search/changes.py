"""The changes that are worth trying on a model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from fitline.data.batch import Kind
from fitline.errors import listing
from fitline.formula.variables import Factor, Numeric
from fitline.search.columns import Columns, Draft, quoted
from fitline.search.scoring import Scorer

MOST_NEW_LEVELS = 400
_MOST_CELLS = 200
_ROWS_A_COLUMN = 5
_FEW_VALUES = 12
_CURVES = (("poly", 2), ("ns", 3), ("ns", 6), ("ns", 10))
_LOGS = ("log", "log1p")


@dataclass(frozen=True)
class Change:
    kind: str
    """One of factor, curve, log, line, season, interaction, response and drop."""
    text: str
    draft: Draft
    column: str = ""
    """The one whose shape it changes."""
    df: int = 0
    """For an interaction, its coefficients. Empty cells would leave some without an estimate."""


def _name(columns: Columns, text: str) -> str:
    """The one column behind a variable, as a formula writes it."""
    return quoted(columns.variable(text).columns[0])


def _logged(columns: Columns, name: str, text: str) -> str | None:
    lowest = columns.rows.lowest.get(name, -1.0)
    return f"log({text})" if lowest > 0 else f"log1p({text})" if lowest == 0 else None


def _shaped(columns: Columns, draft: Draft) -> dict[str, str]:
    """By column, its main effect if that is the column, its log, or a curve of either."""
    found: dict[str, str] = {}
    for text in (term[0] for term in draft.terms if len(term) == 1):
        if isinstance(one := columns.variable(text), Numeric):
            node = one.node.args[0] if one.node.op == "call" and one.node.value in _LOGS else one.node
            if node.op == "name" and columns.rows.kinds[node.value] is not Kind.TEXT:
                found.setdefault(node.value, text)
    return found


def _straight(columns: Columns, text: str) -> str:
    """What a curve is a curve of; any other variable itself."""
    one = columns.variable(text)
    if not (isinstance(one, Numeric) and one.call):
        return text
    if one.node.op == "name":
        return _name(columns, text)
    return one.node.text if one.node.op == "call" else f"I({one.node.text})"


def _replaced(columns: Columns, draft: Draft, old: str, new: str) -> Draft:
    """A curve or a factor also replaces its column's powers, but stays out of products of numbers."""
    shape, own, terms = columns.variable(new), columns.variable(old).columns, []
    wide = isinstance(shape, Factor) or shape.width > 1
    for term in draft.terms:
        variables = list(map(columns.variable, term))
        yields = wide and all(isinstance(one, Numeric) for one in variables)
        is_power = yields and all(one.columns == own for one in variables)
        if old in term and not (yields and len(term) > 1):
            terms.append(tuple(new if text == old else text for text in term))
        elif not is_power or (columns.is_mark(term) and isinstance(shape, Numeric)):
            terms.append(term)  # A curve still needs the mark of gaps. A factor has a level for them.
    return replace(draft, terms=tuple(dict.fromkeys(terms)))


def _shapes(columns: Columns, name: str, old: str) -> Iterator[tuple[str, str]]:
    rows, plain, inner = columns.rows, _name(columns, old), _straight(columns, old)
    counts, whole = columns.counts(name)
    if len(counts) < 3:
        return
    if rows.kinds[name] is Kind.NUMBER:
        if inner != plain:
            yield "line", plain
        elif logged := _logged(columns, name, plain):
            yield "log", logged
        few = len(counts) <= min(MOST_NEW_LEVELS if whole else _FEW_VALUES, rows.choosing / _ROWS_A_COLUMN)
        # A level with one row stands for the levels that new rows will bring, and that cannot be predicted.
        if few and (counts == 1).sum() <= 0.02 * rows.choosing and name not in rows.reserved:
            yield "factor", f"factor({plain})"
    # A power runs away beyond the fitted range, which is where all later times lie.
    timed = rows.in_time and name in rows.reserved
    width = columns.values(old).width
    for function, df in _CURVES[timed:]:
        if width < df <= max(len(counts) / 2.5, 2) and df <= 2 * max(width, 3) and rows.choosing >= 8 * df:
            yield "curve", f"{function}({inner}, {df})"


def _reshapings(columns: Columns, draft: Draft, shaped: dict[str, str]) -> Iterator[Change]:
    for name, old in shaped.items():
        for kind, new in _shapes(columns, name, old):
            yield Change(kind, f"{new} in place of {old}", _replaced(columns, draft, old, new), name)


def _seasons(columns: Columns, draft: Draft, shaped: dict[str, str]) -> Iterator[Change]:
    rows = columns.rows
    for name, kind in rows.kinds.items():
        if kind is Kind.DATE and (name in shaped or name in rows.reserved) and name not in rows.zoned:
            for text in (f"{part}({quoted(name)})" for part in ("month", "weekday", "hour")):
                if (text,) not in draft.terms and columns.values(text).levels > 1:
                    yield Change("season", f"add {text}", replace(draft, terms=(*draft.terms, (text,))))


def _interactions(columns: Columns, draft: Draft, mains: list[str]) -> Iterator[Change]:
    behind = {text: frozenset(columns.variable(text).columns) for term in draft.terms for text in term}
    crossed = {frozenset(map(behind.__getitem__, term)) for term in draft.terms}
    for pair in combinations(mains, 2):
        a, b = (behind[text] for text in pair)
        if (a & b and not all(isinstance(columns.variable(t), Factor) for t in pair)) or (
            frozenset((a, b)) in crossed
        ):
            continue
        if all(isinstance(columns.variable(text), Numeric) for text in pair):
            pair = _straight(columns, pair[0]), _straight(columns, pair[1])
        values = [columns.values(text) for text in pair]
        if math.prod(one.width for one in values) <= min(_MOST_CELLS, columns.rows.choosing / _ROWS_A_COLUMN):
            df = math.prod(one.width - (one.codes is not None) for one in values)
            yield Change(
                "interaction", f"add {':'.join(pair)}", replace(draft, terms=(*draft.terms, pair)), df=df
            )


def additions(scorer: Scorer, most_shaped: int, most_paired: int) -> list[Change]:
    """Those that bring new columns. In a long formula, only the strongest terms are bent and paired."""
    columns, draft = scorer.columns, scorer.draft
    shaped = _shaped(columns, draft)
    mains = [term[0] for term in draft.terms if len(term) == 1 and not columns.is_mark(term)]
    if len(mains) > min(most_shaped, most_paired):
        strengths = scorer.strengths()
        ranks = {text: rank for rank, text in enumerate(sorted(mains, key=lambda text: -strengths[text,]))}
        shaped = {name: shaped[name] for name in sorted(shaped, key=lambda n: ranks[shaped[n]])[:most_shaped]}
        mains = [text for text in mains if ranks[text] < most_paired]
    return [
        *_reshapings(columns, draft, shaped),
        *_seasons(columns, draft, shaped),
        *_interactions(columns, draft, mains),
    ]


def other_responses(scorer: Scorer, with_logs: bool) -> Iterator[Change]:
    """The response's log, or its own column again; alone, and with the logs that then suit the predictors."""
    columns, draft = scorer.columns, scorer.draft
    name = columns.unit
    if columns.start.offsets or columns.rows.kinds.get(name) is not Kind.NUMBER:
        return
    plain = quoted(name)
    if (new := _logged(columns, name, plain) if draft.response == plain else plain) is None:
        return
    text, moved = f"{new} as the response", replace(draft, response=new)
    yield Change("response", text, moved)
    if new == plain or not with_logs:
        return
    # A power law is straight only once both sides are logged, and either log alone may do harm.
    logs, on_logs = list[str](), scorer.with_response(new)
    for column, old in _shaped(columns, draft).items():
        measured = old == quoted(column) and len(columns.counts(column)[0]) > _FEW_VALUES
        if not (logged := measured and _logged(columns, column, old)):
            continue
        other = _replaced(columns, moved, old, logged)
        bends = on_logs.promise([(logged,)]).p_value < 0.01
        if bends and on_logs.fitted_squares(other) < on_logs.fitted_squares(moved):
            moved, logs = other, [*logs, logged]
    if logs:
        yield Change("response", f"{text}, with {listing(logs)}", moved)


def dropping(draft: Draft, kept: Draft) -> Change:
    return Change("drop", f"drop {listing(':'.join(t) for t in draft.terms if t not in kept.terms)}", kept)
