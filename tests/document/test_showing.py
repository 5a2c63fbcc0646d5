"""Showing figures in scripts and notebooks. Each case has a process of its own, since pyplot is global."""

import os
import shutil
import subprocess
import sys

import pytest

OPENING = """
import fitline
fit = fitline.ols("Y ~ X", "example:auto_insurance")
"""
RECORDER = """
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
shown = []
class Manager(FigureManagerBase):
    def show(self):
        shown.append(self.canvas.figure)
class FigureCanvas(FigureCanvasAgg):
    manager_class = Manager
"""


def run(program, folder, backend, launcher=()):
    environment = {**os.environ, "MPLBACKEND": backend}
    command = [*launcher, sys.executable, "-W", "error::RuntimeWarning", "-c", OPENING + program]
    subprocess.run(command, cwd=folder, env=environment, check=True, timeout=120)


def test_pyplot_shows_what_the_user_drew_and_holds_little(tmp_path):
    (tmp_path / "recorder.py").write_text(RECORDER)
    program = """
import gc, weakref
from concurrent.futures import ThreadPoolExecutor
from recorder import shown
first = fit.plot()
first.show()
assert shown == [first]

import matplotlib.pyplot as plt
plt.close("all"), shown.clear()
settings = dict(plt.rcParams)
second = fit.plot()
fit.report("report.md")
with ThreadPoolExecutor(2) as pool:
    list(pool.map(lambda _: fit.plot(), range(4)))
plt.show()
assert shown == [second] and dict(plt.rcParams) == settings

from fitline.document.figures import new_figure
figures = [weakref.ref(new_figure()) for _ in range(100)]
gc.collect()
assert [one() is not None for one in figures] == [False] * 80 + [True] * 20
second.savefig("kept.png")
second.show()
assert shown[-1] is second
"""
    run(program, tmp_path, "module://recorder")


def test_a_backend_without_its_display_stops_no_plot(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    run("import matplotlib.pyplot\nfit.plot().savefig('a.png')", tmp_path, "tkagg")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="Xvfb is not installed")
def test_a_real_window_opens_and_is_waited_for(tmp_path):
    pytest.importorskip("tkinter")
    program = """
import matplotlib.pyplot as plt
seen = []
def look_and_close(event):
    event.canvas.mpl_disconnect(once)
    window = event.canvas.manager.window
    window.after(300, lambda: (seen.append(window.winfo_viewable()), plt.close("all")))
for count, show in enumerate([lambda figure: plt.show(), lambda figure: figure.show()], 1):
    figure = fit.plot()
    once = figure.canvas.mpl_connect("draw_event", look_and_close)
    show(figure)
    assert seen == [1] * count
"""
    run(program, tmp_path, "tkagg", ["xvfb-run", "-a"])


def test_a_notebook_shows_each_figure_once(monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    cells = [
        OPENING + "fit.plot()",
        "import matplotlib.pyplot as plt\nfit.plot()",
        "fit.plot()",
        "display(fit.plot())",
        "fit.plot()\nplt.show()",
        "fit.plot().show()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(notebook, timeout=120).execute()
    pictures = [sum("image/png" in one.get("data", ()) for one in cell.outputs) for cell in notebook.cells]
    assert pictures == [1] * len(cells)
