"""Users' text as Markdown and as LaTeX, so that it is typeset as it was typed."""

import re
import unicodedata
from collections.abc import Sequence

from fitline.document.parts import display_width, printable

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# An underscore inside a word, and a tilde between spaces, mean nothing to Markdown.
_MARKDOWN_SIGN = re.compile(r"[\\`*\[\]|$#{]|(?<![^\W_])_|_(?![^\W_])|(?<! )~|~(?! )|:(?=//)|(?<=www)\.")
_MARKDOWN_OPENING = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+](?: |-|$)))")

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_MATHEMATICS = {
    **dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", (f"\\{name}" for name in _GREEK.split()), strict=True)),
    **{sign: f"^{digit}" for digit, sign in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{sign: f"_{digit}" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **dict(zip("×−⁻≤≥≠≈", (r"\times", "-", "^-", r"\leq", r"\geq", r"\neq", r"\approx"), strict=True)),
}
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        # After \\ at the end of a row, a bracket or a star would be read as that command's option.
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        **{sign: f"\\ensuremath{{{{}}{code}{{}}}}" for sign, code in _MATHEMATICS.items()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)


def markdown(text: str) -> str:
    r"""Text for one line of Markdown.

    >>> print(markdown("<b> a|b $x_1$"))
    &lt;b&gt; a\|b \$x_1\$
    """
    escaped = _MARKDOWN_SIGN.sub(r"\\\g<0>", printable(text).strip().translate(_ENTITIES))
    return _MARKDOWN_OPENING.sub(r"\1\\", escaped)


def markdown_code(text: str) -> str:
    """A fenced block that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence, *map(printable, text.split("\n")), fence])


def markdown_table(headers: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[bool]) -> str:
    """A table of plain text cells; `left` says which columns are aligned left."""
    cells = [[markdown(cell) for cell in row] for row in (headers, *rows)]
    widths = [min(40, max(3, *map(display_width, column))) for column in zip(*cells, strict=True)]

    def line(row: Sequence[str]) -> str:
        gaps = [" " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (c + gap if is_left else gap + c for c, gap, is_left in zip(row, gaps, left, strict=True))
        return f"| {' | '.join(padded)} |"

    rule = [
        "-" * (width - 1) + ("-" if is_left else ":") for width, is_left in zip(widths, left, strict=True)
    ]
    return "\n".join(map(line, [cells[0], rule, *cells[1:]]))


def latex(text: str) -> str:
    r"""Text for LaTeX. Scripts such as Chinese pass through, for XeLaTeX or LuaLaTeX to set.

    >>> print(latex("50% of $x_1$"))
    50\% of \$x\_1\$
    """
    escaped = unicodedata.normalize("NFC", printable(text)).translate(_LATEX)
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)
