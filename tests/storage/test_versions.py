"""Files that earlier releases wrote, and that this one writes, open with the figures that they gave."""

import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fitline

HERE = Path(__file__).parent
FIGURES = json.loads((HERE / "version-1" / "figures.json").read_text())
ROWS = pl.read_csv(HERE / "version-1" / "rows.csv")
pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


def assert_same(found, expected, path=""):
    """To the last few bits, which differ between processors."""
    if isinstance(expected, dict):
        added = {"adj_r_squared", "cp"} if path == ".path" else set()  # To the steps of a subset search.
        assert found.keys() - added == expected.keys() - added, path
        for key in expected:
            assert_same(found[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs, path)
    else:
        assert found == (pytest.approx(expected, rel=1e-12) if type(expected) is float else expected), path


@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_version_1_file_opens_whole(name, saved_again, tmp_path):
    fit, expected = fitline.load(HERE / "version-1" / f"{name}.json"), FIGURES[name]
    if saved_again:
        fit.save(tmp_path / "again.json")
        fit = fitline.load(tmp_path / "again.json")
    new = ROWS.select("x", "z", "c").to_numpy()[:3] if "arrays" in name else ROWS[:3]
    summary = fit.to_dict()
    if "se_type" in summary:
        assert summary["se_type"] == expected["summary"]["se_type"].replace("cluster:", "cr1:")
        summary["se_type"] = expected["summary"]["se_type"]
    assert_same(sorted(summary.pop("notes")), sorted(expected["summary"]["notes"]))
    assert_same(summary, {key: value for key, value in expected["summary"].items() if key != "notes"})
    assert_same(fit.predict(new).tolist(), expected["predictions"])
    if "intervals" in expected:
        assert_same(fit.predict_interval(new, "mean").fill_nan(None).rows(), expected["intervals"])
    assert str(fit)


def test_a_version_1_file_updates():
    formula = "log(y) ~ poly(x, 2) + scale(z) * g"
    updated = fitline.load(HERE / "version-1" / "classical.json").update(ROWS[:50])
    np.testing.assert_allclose(updated.coef, fitline.ols(formula, ROWS.vstack(ROWS[:50])).coef, rtol=1e-9)


def test_a_version_1_file_keeps_its_units():
    with pytest.raises(fitline.FitlineError, match="share"):
        fitline.load(HERE / "version-1" / "units.json").predict({"share": ["5 kg"]})


def keys(node):
    if isinstance(node, list):
        return set().union(*map(keys, node))
    if not isinstance(node, dict):
        return set()
    by_name = ("coefficients", "columns", "levels", "learned", "dropped", "required", "unscored")
    inner = [list(v.values()) if k == "readings" else v for k, v in node.items() if k not in by_name]
    return set(node).union(*map(keys, inner))


@pytest.mark.parametrize("name", FIGURES)
def test_the_manual_describes_every_key(name, tmp_path):
    fitline.load(HERE / "version-1" / f"{name}.json").save(tmp_path / "model.json")
    manual = (HERE.parents[1] / "docs" / "model-file.md").read_text("utf-8")
    assert keys(json.loads((tmp_path / "model.json").read_text())) - set(re.findall(r"\w+", manual)) == set()
