"""Finding a term or a coefficient by name, however its powers, spaces, backticks and order are spelt."""

import re
from collections.abc import Sequence
from itertools import permutations

from fitline.data.names import match_name
from fitline.formula.design import Design

_PART = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^:])+")
_MOST_PERMUTED = 4


def squeezed(name: str) -> str:
    return "".join(name.replace("**", "^").replace("`", "").split())


def spellings(label: str) -> list[str]:
    """A label, `squeezed`, with the parts of an interaction in each order: its own first."""
    parts = _PART.findall(own := squeezed(label))
    return [own, *map(":".join, permutations(parts))] if 1 < len(parts) <= _MOST_PERMUTED else [own]


def find(name: str, labels: Sequence[str]) -> int:
    if name in labels:
        return labels.index(name)
    wanted, distinct = sorted(_PART.findall(squeezed(str(name)))), list(dict.fromkeys(labels))
    matches = [label for label in distinct if sorted(_PART.findall(squeezed(label))) == wanted]
    return labels.index(matches[0] if len(matches) == 1 else match_name(str(name), distinct, "term"))


def columns_named(design: Design, name: str) -> list[int]:
    """The places of a whole term's coefficients, or of the one coefficient so labelled."""
    terms, columns = design.terms.terms, design.columns
    found = find(name, [*(term.label for term in terms), *(column.label for column in columns)])
    if found >= len(terms):
        return [found - len(terms)]
    return [place for place, column in enumerate(columns) if column.term == found]
