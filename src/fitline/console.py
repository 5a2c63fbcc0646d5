"""Text that is safe to print: it steers no terminal, and survives an encoding that lacks some characters."""

import codecs
import io
import re
import sys
import unicodedata

_STAND_INS = {
    **dict(zip("−–—×·‘’“”─═│┆╌▁▂▃▄▅▆▇█", "---x.''\"\"-=||-_.:-=+*#", strict=True)),
    **dict.fromkeys("┌┬┐├┼┤╞╪╡└┴┘╭╮╰╯", "+"),
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "≈": "~",
    "±": "+/-",
    "→": "->",
    "μ": "u",
}


_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text with the characters that would steer a terminal written out as escapes."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _stand_in(character: str) -> str:
    unicode_name = unicodedata.name(character, "")
    if character not in _STAND_INS and unicode_name.startswith("GREEK SMALL LETTER"):
        return unicode_name.split()[3].lower().replace("lamda", "lambda")
    # Accents are escaped and not dropped, so that two names never come to look the same.
    text = _STAND_INS.get(character) or unicodedata.normalize("NFKC", character)
    return text.encode("ascii", "backslashreplace").decode()


def _replace(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_stand_in, error.object[error.start : error.end])), error.end


codecs.register_error("fitline", _replace)


def legible(text: str, encoding: str | None = None) -> str:
    """The text with stand-ins for what the encoding, by default that of standard output, lacks.

    >>> legible("R² of a × b", "ascii")
    'R2 of a x b'
    """
    encoding = encoding or getattr(sys.stdout, "encoding", None) or "utf-8"
    return text if text.isascii() else text.encode(encoding, "fitline").decode(encoding)


def allow_any_character() -> None:
    """Have standard output write stand-ins where it would raise: for results whose text is not ours."""
    stream = sys.stdout
    would_raise = isinstance(stream, io.TextIOWrapper) and stream.errors in ("strict", "surrogateescape")
    if would_raise and not stream.closed and not codecs.lookup(stream.encoding).name.startswith("utf"):
        stream.reconfigure(errors="fitline")  # type: ignore[union-attr]


allow_any_character()
