"""Finding the column that a user means."""

import re
import unicodedata
from collections.abc import Sequence

from fitline.errors import FitlineError, listing, suggestion

_GARBLED = re.compile("[\x80-\xff\u0152-\u02dc\u2013-\u203a]")
"""What the letters of other encodings become when they are read as Windows Western text."""


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_name(name: str, names: Sequence[str], what: str = "column") -> str:
    """The only one of `names` that equals `name` but for case, spacing and Unicode form."""
    folded = fold(name)
    matches = [other for other in names if fold(other) == folded]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise FitlineError(f"{name!r} could be the {what} {listing(map(repr, matches))}. Spell it exactly.")
    garbled = what == "column" and any(map(_GARBLED.search, names))
    remedy = " If these names are garbled, set --encoding (encoding= in Python)." * garbled
    if what == "column" and len(names) == 1 and folded in re.split(r"\W+", fold(names[0])):
        remedy = " If that is several columns, set --sep, or remove the quotes around whole lines."
    raise FitlineError(f"There is no {what} {name!r}. {suggestion(name, names)}{remedy}")
