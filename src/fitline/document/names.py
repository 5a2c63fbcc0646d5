"""Long names made short enough for an axis or a menu, and still told apart."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from unicodedata import east_asian_width

from fitline.console import printable

_WORD = re.compile(r"[^\W_]+|.", re.DOTALL)


def shortened(text: str, width: int = 30) -> str:
    text = printable(text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[len(text) - (width - 1) // 2 :]}"


def room_for(names: Sequence[str], width: int) -> int:
    """How many of these names' characters fit where `width` Latin ones do. Chinese ones are wider."""
    is_wide = any(east_asian_width(letter) in "WF" for name in names for letter in name)
    return width * 3 // 5 if is_wide else width


def abridged(names: Sequence[str], width: int) -> list[str]:
    """Each name in `width` characters. What the names share is the first to go.

    >>> abridged(["Planning district - North side", "Planning district - South side"], 16)
    ['…North side', '…South side']
    """
    whole = list(map(printable, names))
    distinct = list(dict.fromkeys(whole))
    if max(map(len, distinct), default=0) <= width:
        return whole
    short = dict(zip(distinct, _without_opening(distinct), strict=True))
    alike = defaultdict(list)
    for name, text in short.items():
        alike[_between_words(text, width)].append(name)
    for text, group in alike.items():
        head = text[: width // 3] * (len(group) > 1)
        for name, rest in zip(group, _without_opening(group), strict=True):
            short[name] = text if len(group) == 1 else _cut(head + rest, width)
    return [short[name] for name in whole]


def halved(name: str, width: int) -> str:
    """On two lines if it is too long for one, parted where it reads best.

    >>> halved("Manufacturer[Mercedes-Benz]", 24).split()
    ['Manufacturer', '[Mercedes-Benz]']
    """
    if len(name) <= width:
        return name

    def harm(at: int) -> tuple[bool, bool, int]:
        before, after = name[at - 1], name[at]
        return not (before == "…" or after == "["), before not in " _:.-…", abs(2 * at - len(name))

    at = min(range(len(name) - width, width + 1), key=harm)
    return f"{name[:at].rstrip()}\n{name[at:].lstrip()}"


def _between_words(text: str, width: int) -> str:
    """As `shortened`, without the stumps of words on each side of the gap."""
    if len(text) <= width:
        return text
    head, tail = text[: width // 2 + 1], text[len(text) - (width + 1) // 2 :]
    head = re.sub(r"(?<=.{4})[ _][^ _]{0,7}$|.$", "", head, count=1)
    tail = re.sub(r"^[^ _]{0,7}[ _](?=.{4})|^.", "", tail, count=1)
    return f"{head}…{tail}"


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _without_opening(names: Sequence[str]) -> Sequence[str]:
    """Whole words go, unless the names part only deep inside one. Each name keeps something."""
    if len(names) < 2:
        return names
    columns = zip(*(name[:-1] for name in names), strict=False)
    shared = "".join(letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, columns))
    start = max((word.start() for word in _WORD.finditer(f"{shared}x")), default=0)
    start = start if len(shared) - start < 8 else len(shared) - 2
    return [f"…{name[start:]}" for name in names] if start > 3 else names
