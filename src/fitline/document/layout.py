"""Fitting titles, labels and legends to a figure. matplotlib's own layout lets long text run off the edge."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from math import radians, sin
from typing import Any
from unicodedata import east_asian_width

from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

_MOST_LINES = 4
_EDGE = 4
"""Lengths are in points."""


def _ems(text: str) -> float:
    """A little more than the width in DejaVu Sans, the widest font likely. A browser chooses its own."""
    return sum(
        1.0 if letter in "mwMW@%…" or east_asian_width(letter) in "WF"
        else 0.36 if letter in " fijlrtI.,:;'()[]-"
        else 0.74 if letter.isupper() or letter in "=+~<>×−"
        else 0.64
        for letter in text
    )  # fmt: skip


def folded(text: str, ems: float) -> str:
    """Each line of the text folded to a width. Past a few folds its middle goes."""
    lines = []
    for line in text.split("\n"):
        parts, width = [line], int(len(line) * ems / max(_ems(line), 1)) + 3
        while max(map(_ems, parts), default=0) > ems and width > 4:
            parts, width = textwrap.wrap(line, width), width - 1
        if len(parts) > _MOST_LINES:
            parts = [*parts[: _MOST_LINES - 2], f"{parts[_MOST_LINES - 2][:-2]} …", parts[-1]]
        lines += parts
    return "\n".join(lines)


def _is_alone(ax: Axes) -> bool:
    return len(ax.figure.figure.axes) == 1


def make_room(ax: Axes) -> None:
    """Make a figure of one plot taller by the long title, legend or slanted names that would squeeze it."""
    figure, legend = ax.figure.figure, ax.get_legend()
    lines: float = folded(ax.get_title(), _room(ax)[0] / float(ax.title.get_fontsize())).count("\n")
    if legend:
        lines += legend.get_window_extent().height * 72 / figure.dpi / 13 - 1
    if slant := ax.xaxis.majorTicks[0].label1.get_rotation():
        lines += 0.6 * max(_ems(name.get_text()) for name in ax.get_xticklabels()) * sin(radians(slant))
    figure.set_figheight(figure.get_figheight() + 0.18 * lines)


def _room(ax: Axes) -> tuple[float, float]:
    """How long a line of text may be, across the axes and up them."""
    figure, place = ax.figure, ax.get_subplotspec()
    width, height = figure.bbox.width * 72 / figure.dpi, figure.bbox.height * 72 / figure.dpi
    if _is_alone(ax) or place is None:
        return width - 2 * _EDGE, height - 2 * _EDGE
    cell = place.get_position(figure)  # type: ignore[arg-type]
    return 1.1 * width * cell.width, 1.1 * height * cell.height


def legend_above(ax: Axes, names: Sequence[str], size: float, handle: float) -> dict[str, Any]:
    """The style of a legend in rows between the axes and their title, where it hides nothing."""
    widths = [size * (_ems(name) + handle + 1.5) for name in names]

    def fits(columns: int) -> bool:
        rows, longer = divmod(len(names), columns)
        starts = [column * rows + min(column, longer) for column in range(columns + 1)]
        return sum(max(widths[a:b]) for a, b in pairwise(starts)) <= _room(ax)[0]

    across = ax.figure.transSubfigure if _is_alone(ax) else ax.transAxes
    return {
        "ncols": max(filter(fits, range(1, len(names) + 1)), default=1),
        "loc": "lower center",
        "bbox_to_anchor": (0.5, 1),
        "bbox_transform": blended_transform_factory(across, ax.transAxes),
        "frameon": False,
        "borderaxespad": 0.1,
        "borderpad": 0.2,
        "columnspacing": 1.0,
        "handletextpad": 0.5,
        "handlelength": handle,
        "labelspacing": 0.3,
    }


class TextLayout(ConstrainedLayoutEngine):
    """Folds text to its room before the axes are placed, and then slides it in from the figure's edges."""

    def __init__(self) -> None:
        super().__init__()
        self.raised: list[Any] = []
        """The legends that stand above their axes."""
        self._folds: dict[Text, tuple[str, str]] = {}

    def execute(self, fig: Any) -> Any:
        for ax in fig.axes:
            across, up = _room(ax)
            self._fold(ax.title, across)
            self._fold(ax.xaxis.label, across)
            inches = 0.0
            if (legend := ax.get_legend()) in self.raised:
                inches = legend.get_window_extent().height / fig.dpi + 0.12
                ax.title.set_transform(ax.transAxes + ScaledTranslation(0, inches, fig.dpi_scale_trans))
            taken = 72 * inches + _depth(ax.title) + _depth(ax.xaxis.label)
            self._fold(ax.yaxis.label, max(up - taken * _is_alone(ax), up / 3))
        grids = super().execute(fig)
        for ax in filter(_is_alone, fig.axes):
            for text, way in ((ax.title, 0), (ax.xaxis.label, 0), (ax.yaxis.label, 1)):
                _slide(ax, text, way)
        return grids

    def _fold(self, text: Text, room: float) -> None:
        """It starts again from the whole text, since the figure may have grown."""
        whole, shown = self._folds.get(text, ("", ""))
        whole = whole if text.get_text() == shown else text.get_text()
        if not (text.get_parse_math() and "$" in whole):  # A fold would break the user's own mathematics.
            text.set_text(folded(whole, room / float(text.get_fontsize())))
            self._folds[text] = whole, text.get_text()


def _depth(text: Text) -> float:
    return 1.25 * float(text.get_fontsize()) * len(text.get_text().splitlines())


def _slide(ax: Axes, text: Text, way: int) -> None:
    """Text along the side keeps clear of the label below, and of the legend and title above."""
    if text.get_horizontalalignment() != "center":
        return
    point, start, size = ax.figure.dpi / 72, ax.bbox.p0[way], ax.bbox.size[way]
    half = point * max(map(_ems, text.get_text().split("\n"))) * float(text.get_fontsize()) / 2
    low = point * (_EDGE + way * _depth(ax.xaxis.label))
    high = start + size if way else ax.figure.bbox.width - point * _EDGE
    centre = max(min(start + size / 2, high - half), low + half)
    (text.set_y if way else text.set_x)((centre - start) / size)
