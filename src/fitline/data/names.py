"""Finding the column that a user means."""

import unicodedata
from collections.abc import Sequence

from fitline.errors import FitlineError, listing, suggestion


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
    raise FitlineError(f"There is no {what} {name!r}. {suggestion(name, names)}")
