"""Tables as LaTeX, in which users' text is typeset as it was typed."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from fitline.console import printable
from fitline.document.model import Grid, Number, Styled
from fitline.errors import FitlineError

_BEYOND_PDFLATEX = re.compile(r"[^\x00-\u017f\u2010-\u2027€]")
_FONT_HINT = "% Compile with XeLaTeX or LuaLaTeX, and a font (\\setmainfont) that has this table's script.\n"
_COLUMN_WIDTH = 10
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


def latex(text: str) -> str:
    r"""Text for LaTeX. Scripts such as Chinese pass through, for XeLaTeX or LuaLaTeX to set.

    >>> print(latex("50% of $x_1$"))
    50\% of \$x\_1\$
    """
    escaped = unicodedata.normalize("NFC", printable(text)).translate(_LATEX)
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)


def _cell(cell: str) -> str:
    if isinstance(cell, Styled):
        return "".join(map(_cell, cell.pieces))
    if not isinstance(cell, Number):
        return latex(cell)
    text, stars = re.sub(r",(?=\d)", "{,}", cell.rstrip("*")).replace("<", "{<}"), "*" * cell.count("*")
    text = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", text)
    return f"${text}$" + (rf"\rlap{{$^{{{stars}}}$}}" if stars else "")


def _folded(cell: str) -> str:
    """Words such as "clustered by state" would set each column's width, and push the table off the page."""
    if isinstance(cell, Number | Styled):
        return _cell(cell)
    lines = textwrap.wrap(printable(cell), _COLUMN_WIDTH, break_long_words=False, break_on_hyphens=False)
    if len(lines) < 2:
        return _cell(cell)
    return r"\begin{tabular}[t]{@{}c@{}}" + r"\\".join(map(latex, lines)) + r"\end{tabular}"


def as_latex(grid: Grid, caption: str | None, notes: Sequence[str], label: str | None) -> str:
    """A `table` environment that needs only booktabs. The first group of rows belongs to the head."""
    if label is not None and not (caption and re.fullmatch(r"[\w:./-]+", label, re.ASCII)):
        raise FitlineError("A label needs a caption, and may hold only letters, digits and : . / - _")
    lines = [r"\begin{table}[htbp]", r"\centering"]
    if caption:
        lines += [rf"\caption{{{latex(caption)}}}" + (rf"\label{{{label}}}" if label else ""), r"\smallskip"]
    columns = "".join("l" if left else r"c@{\hspace{2em}}" for left in grid.left)
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    for place, row in enumerate([grid.headers, *grid.rows]):
        lines += [
            "  " + " & ".join([_cell(row[0]), *map(_folded, row[1:])]) + r" \\",
            *[r"\midrule"] * (place in grid.group_ends[:-1]),
        ]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if notes:
        lines.append(rf"\par\smallskip{{\footnotesize {latex(' '.join(notes))}\par}}")
    text = "\n".join([*lines, r"\end{table}", ""])
    return _FONT_HINT + text if _BEYOND_PDFLATEX.search(text) else text
