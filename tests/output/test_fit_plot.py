import numpy as np
import pytest
from numpy.testing import assert_allclose

import fitline

RNG = np.random.default_rng(0)
X = np.exp(RNG.normal(3, 1, 60))
DATA = {"x": X, "g": np.repeat(["a", "b", "c"], 20), "y": X * np.exp(RNG.normal(size=60))}


@pytest.mark.parametrize(("formula", "scale"), [("y ~ x * g", "linear"), ("log10(y) ~ log(x) + g", "log")])
def test_each_group_has_its_points_and_its_line(formula, scale):
    fit = fitline.ols(formula, DATA)
    ax = fit.plot().axes[0]
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_ylabel()) == (scale, scale, "y")
    assert [line.get_label() for line in ax.lines] == ["a", "b", "c"]
    x, y = ax.lines[2].get_data()
    expected = fit.predict({"x": x, "g": ["c"] * len(x)})
    assert_allclose(y, 10**expected if scale == "log" else expected)
    assert_allclose([x[0], x[-1]], [X[40:].min(), X[40:].max()])
    assert_allclose(ax.collections[0].get_offsets(), np.column_stack([X, DATA["y"]])[:20])


def test_a_column_also_used_as_it_stands_keeps_its_axis():
    assert fitline.ols("y ~ x + log(x)", DATA).plot().axes[0].get_xscale() == "linear"


@pytest.mark.parametrize("kind", ["fit", "residuals", "coefficients"])
def test_plots_take_labels(kind):
    ax = fitline.ols("y ~ x", DATA).plot(kind, xlabel="$5 to $6", ylabel="kg", title="Mine").axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("$5 to $6", "kg", "Mine")
    assert not ax.xaxis.label.get_parse_math()


def test_a_pdf_embeds_truetype(tmp_path):
    fitline.ols("y ~ x", DATA).plot().savefig(tmp_path / "fit.pdf")
    content = (tmp_path / "fit.pdf").read_bytes()
    assert b"FontFile2" in content
    assert b"Type3" not in content
