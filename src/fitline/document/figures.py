"""Making, showing and saving figures. Nothing here needs a display or changes matplotlib's settings."""

import io
import os
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib._pylab_helpers import Gcf
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as PlainFigure

from fitline.atomic import replacing
from fitline.document.layout import TextLayout
from fitline.errors import FitlineError

_TRUETYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}
"""Journals refuse the Type 3 fonts that matplotlib embeds by default."""
_EMBEDDED: Any = {"svg.fonttype": "none", "svg.hashsalt": "fitline"}
_LAID_OUT: Any = {"figure.autolayout": False, "figure.constrained_layout.use": False}
_FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
"""Each with the metadata to leave out."""
_SETTINGS_LOCK = threading.RLock()


class Figure(PlainFigure):
    """A matplotlib figure that can be shown whether or not pyplot knows of it."""

    def show(self, warn: bool = True) -> None:
        """Open it in a window, and wait as `plt.show()` does."""
        from matplotlib import pyplot

        pyplot.close(self)
        self._join_pyplot()
        pyplot.show()

    def savefig(self, *args: Any, **options: Any) -> None:
        """As matplotlib's, with TrueType fonts in a PDF or PostScript file."""
        with _SETTINGS_LOCK, rc_context(_TRUETYPE | _LAID_OUT), ExitStack() as stack:
            if isinstance(engine := self.get_layout_engine(), TextLayout) and not rcParams["text.usetex"]:
                # Left to itself, matplotlib would draw everything once more just to lay it out.
                engine.execute(self)
                self.set_layout_engine(None)
                stack.callback(self.set_layout_engine, engine)
            super().savefig(*args, **options)

    def _join_pyplot(self) -> None:
        from matplotlib import pyplot

        # pyplot never lets go of a figure, so our oldest make way. Whoever holds one can still use it.
        ours = [one for one in Gcf.get_all_fig_managers() if isinstance(one.canvas.figure, Figure)]
        most = max(20, rcParams["figure.max_open_warning"])
        for manager in ours[: 1 - most]:
            Gcf.destroy(manager)
        pyplot.figure(FigureClass=lambda **_: self)  # type: ignore[arg-type]

    def _repr_png_(self) -> bytes:
        return figure_bytes(self, "png", dpi=100)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # A notebook is showing the figure now, and pyplot would show it again when the cell ends.
        if "ipykernel" in sys.modules and not self.canvas.required_interactive_framework:
            Gcf.destroy_fig(self)
        return {}


def new_figure(size: tuple[float, float] = (7.0, 4.6), showable: bool = True) -> Figure:
    """`plt.show()` shows it if the program has imported pyplot, which works only in the main thread."""
    figure = Figure(size, layout=TextLayout())
    FigureCanvasAgg(figure)
    in_main_thread = threading.current_thread() is threading.main_thread()
    if showable and in_main_thread and "matplotlib.pyplot" in sys.modules:
        with suppress(ImportError):  # The chosen backend needs a display, and there is none.
            figure._join_pyplot()
    return figure


def figure_bytes(figure: PlainFigure, form: str = "png", dpi: int = 150) -> bytes:
    """The figure as "png", "svg" or "pdf"."""
    stream = io.BytesIO()
    figure.savefig(stream, format=form, dpi=dpi, metadata=_FORMATS[form])
    return stream.getvalue()


def embedded_bytes(figure: PlainFigure, form: str) -> bytes:
    """The figure for a report. Text left as text is set by a browser, with fonts for the reader's script."""
    with _SETTINGS_LOCK, rc_context(_EMBEDDED):
        return figure_bytes(figure, form, dpi=130)


def save_figure(figure: PlainFigure, path: str | os.PathLike[str]) -> None:
    """Write the figure, whole or not at all, in the format that the name ends with."""
    form = Path(path).suffix.lower().removeprefix(".")
    if form not in _FORMATS:
        raise FitlineError(f"Cannot draw in {path}. End its name with .png, .svg or .pdf.")
    Gcf.destroy_fig(figure)
    with replacing(path) as scratch:
        scratch.write_bytes(figure_bytes(figure, form))
