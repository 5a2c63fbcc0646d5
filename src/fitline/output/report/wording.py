"""Advice in the words of whoever asked for the report: Python's, or the command line's."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fitline.document.model import Bullets, Facts, Grid, Part, Styled

_PLOTS = {"qq": "the Q-Q plot", "residuals": "the plot of residuals"}
_FUNCTIONS = {
    "ols": "--method ols",
    "robust": "--method mm",
    "quantile": "--method quantile",
    "deming": "--method deming",
    "ridge": "fitline select --method ridge",
    "lasso": "fitline select --method lasso",
}
_OPTIONS = "se|time|panel|where|weights|by|groups|folds|impute|missing|totals|solver|max_steps|learning_rate"


def _flag(found: re.Match[str]) -> str:
    flag, value = f"--{found[1].replace('_', '-')}", (found[2] or "").strip('"')
    return flag if not value or found[0] == "impute=True" else f"{flag} {shlex.quote(value)}"


_REWRITES: Sequence[tuple[str, str | Callable[[re.Match[str]], str]]] = (
    (r'\b(?:[a-z_]+=(?:"[^"]*"|\w*)|fitline\.[a-z]+) \((--[^()]*)\)', r"\1"),
    (rf'(?<![\w-])({_OPTIONS})=("[^"]*"|True\b|(?=[ ,.]))', _flag),
    (rf"\bfitline\.({'|'.join(_FUNCTIONS)})\b", lambda found: _FUNCTIONS[found[1]]),
    (rf'\bfit\.plot\("({"|".join(_PLOTS)})"\)', lambda found: _PLOTS[found[1]]),
    (r"\bfit\.worst_rows\(\)", "the table of influential rows"),
    (r"with fit\.test\(\)", "with fit.test() in Python"),
    (r"\bfit\.check\(\)", "the checks"),
    (r"\bfit\.suggest\(\)", "fitline suggest"),
    (r" Its set_aside lists the rows\.", ""),
)


def joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _for_command(text: str) -> str:
    if isinstance(text, Styled):
        pieces = list(map(_for_command, text.pieces))
        return Styled(*pieces, style=text.style, plain=_for_command("".join(text)))
    if type(text) is str and ("=" in text or "fit" in text or "set_aside" in text):
        for pattern, words in _REWRITES:
            text = re.sub(pattern, words, text)
    return text


def for_command(part: Part) -> Any:
    """The part with Python's names for options and functions replaced by the command's."""
    if isinstance(part, Facts):
        return replace(part, pairs=[list(map(_for_command, pair)) for pair in part.pairs])
    if isinstance(part, Bullets):
        return replace(part, items=list(map(_for_command, part.items)))
    if isinstance(part, Grid) and "Finding" in part.headers:
        return replace(part, rows=[[row[0], *map(_for_command, row[1:])] for row in part.rows])
    return _for_command(part) if isinstance(part, str) else part
