from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_the_notebook_runs_and_agrees_with_the_other_libraries(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "diabetes.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 8
    printed = "".join(output.get("text", "") for output in outputs)
    assert (printed.count("True"), printed.count("False")) == (3, 0)
