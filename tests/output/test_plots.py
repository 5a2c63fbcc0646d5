import subprocess
import sys
from functools import reduce
from operator import add

import numpy as np
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure

import fitline
from fitline.cli import main
from fitline.document.cloud import Cloud
from fitline.document.figures import figure_bytes, save_figure

pytestmark = pytest.mark.filterwarnings("error", "ignore::fitline.FitlineWarning")


def drawn(ax, name):
    (artist,) = (one for one in ax.get_children() if str(one.get_label()).startswith(name))
    return artist


def test_the_line_bands_and_points_are_the_models(twelve):
    ax = fitline.ols("y ~ x", twelve, test_size=0.25, shuffle=False).plot(level=0.9).axes[0]
    points = twelve.select("x", "y").to_numpy()
    assert np.array_equal(drawn(ax, "training").get_offsets(), points[:9])
    assert np.array_equal(drawn(ax, "test").get_offsets(), points[9:])
    peer = sm.OLS(points[:9, 1], sm.add_constant(points[:9, 0])).fit()
    x, y = drawn(ax, "fit").get_data()
    assert (x[0], x[-1]) == (1, 12)
    assert y == pytest.approx(peer.predict(sm.add_constant(x)))
    for name, observation in (("90% confidence", False), ("90% prediction", True)):
        x, y = drawn(ax, name).get_paths()[0].vertices.T
        bounds = peer.get_prediction(sm.add_constant(x)).conf_int(observation, 0.1)
        assert np.abs(bounds - y[:, None]).min(axis=1).max() < 1e-9
    assert f"R² = {peer.rsquared:.4f}" in ax.get_title()


@pytest.mark.parametrize("formula", ["y ~ x + z + I(x + z)", "y ~ g", "y ~ 1", "y ~ log(abs(x - 6.5) - 0.4)"])
def test_other_models_are_drawn_as_actual_against_predicted(twelve, formula):
    fit = fitline.ols(formula, twelve, weights="w")
    points = np.array(drawn(fit.plot().axes[0], "data").get_offsets())
    assert points == pytest.approx(np.column_stack([fit.predict(twelve), twelve["y"]]))


def test_many_points_become_a_density_that_counts_them_all():
    x, noise = np.random.default_rng(0).normal(size=(2, 200_000))
    ax = fitline.ols(x, x + noise, test_size=0.2).plot().axes[0]
    (mesh,) = (one for one in ax.collections if isinstance(one, QuadMesh))
    assert mesh.get_array().sum() == 160_000
    assert len(drawn(ax, "test").get_offsets()) == 400


@given(
    st.integers(0, 99),
    st.integers(1, 12),
    st.sampled_from([0, 1e-200, 1, 1e100]),
    st.sampled_from([0, -1e12]),
)
def test_clouds_add_up_however_the_points_are_cut(seed, count, scale, offset):
    random = np.random.default_rng(seed)
    x, y = np.sort(random.normal(size=7000)) * scale + offset, random.standard_cauchy(7000)
    cuts = np.sort(random.integers(0, 7000, count))
    cloud = reduce(add, map(Cloud.of, np.split(x, cuts), np.split(y, cuts)))
    assert np.array_equal(cloud.grid(), np.histogram2d(x, y, [cloud.across.edges, cloud.up.edges])[0])
    assert cloud.counts.sum() == 7000
    assert max(cloud.grid().shape) <= 258


def test_the_descent_crosses_true_contours(twelve):
    fit = fitline.ols("y ~ x", twelve, solver="gd", weights="w")
    losses, landscape = fit.plot("descent").axes
    assert np.array_equal(drawn(losses, "gradient descent").get_ydata(), fit.descent.loss)
    assert np.array_equal(drawn(landscape, "steps").get_xydata(), fit.descent.coef)
    x, y, w = twelve.select("x", "y", "w").to_numpy().T
    contours = landscape.collections[0]
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        squares = (y - path.vertices[:, :1] - path.vertices[:, 1:] * x) ** 2 @ w
        assert squares == pytest.approx(level, rel=0.01)


def test_coinciding_lines_each_show_around_the_next(twelve):
    comparison = fitline.compare("y ~ x", twelve)
    above, below = comparison.plot().axes
    widths = [drawn(above, name).get_linewidth() for name in comparison.methods]
    assert widths == sorted(set(widths), reverse=True)
    assert np.abs(drawn(below, "gd").get_ydata()).max() < 1e-11


def test_plots_share_a_given_axes(twelve):
    figure = Figure()
    axes = figure.subplots(1, 4)
    fit = fitline.ols("y ~ x", twelve, solver="gd")
    assert fit.plot(ax=axes[0]) is figure
    assert fit.plot("descent", ax=axes[1]) is figure
    assert fitline.compare("y ~ x + g", twelve).plot(ax=axes[2]) is figure
    assert fitline.describe(twelve, ["x", "y"]).plot(ax=axes[3]) is figure
    assert len(figure.axes) == 7
    assert all(ax.has_data() for ax in figure.axes)


def test_users_text_is_not_mathematics():
    name = r"_$\frac{$"
    data = {name: [1, 2, 3, 5], "$y^$": [2, 1, 4, 4], "g": ["$a_$", "$a_$", "b", "b"]}
    figure = fitline.ols(f"`$y^$` ~ `{name}`", data).plot()
    assert figure.axes[0].get_xlabel() == name
    for one in (figure, fitline.describe(data).plot()):
        assert figure_bytes(one, dpi=30).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "data",
    [
        {"x": [1, 2], "y": [1, 3]},
        {"x": [1, 2, 3], "y": [0, 0, 0]},
        {"x": [1, 1, 1], "y": [1, 2, 4]},
        {"x": np.arange(4).astype("M8[D]"), "y": [2, 4, 6, 8]},
    ],
)
def test_degenerate_fits_draw_without_complaint(data):
    fit = fitline.ols("y ~ x", data, solver="gd")
    for kind in ("fit", "descent"):
        figure = fit.plot(kind)
        figure.draw_without_rendering()
        assert all(ax.get_xlabel() and ax.get_ylabel() for ax in figure.axes)


@pytest.mark.parametrize(
    ("command", "name", "start"),
    [("fit", "a.svg", b"<?xml"), ("compare", "a.PNG", b"\x89PNG"), ("describe", "a.pdf", b"%PDF")],
)
def test_each_command_draws_a_file(tmp_path, command, name, start):
    result = CliRunner().invoke(main, [command, "example:gmc_pickup", "--plot", str(tmp_path / name)])
    assert result.exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_mistakes(twelve, tmp_path):
    fit = fitline.ols("y ~ x", twelve)
    for mistake, message in [
        (lambda: fit.plot("fti"), "Choose from: fit"),
        (lambda: fit.plot(levle=0.9), "Did you mean 'level'"),
        (lambda: fit.plot("descent"), 'solver="gd"'),
        (lambda: fit.plot(ax="left"), "ax must be"),
        (lambda: save_figure(Figure(), tmp_path / "a.jpg"), r"\.png, \.svg or \.pdf"),
    ]:
        with pytest.raises(fitline.FitlineError, match=message):
            mistake()


def test_no_pyplot_and_no_change_of_settings():
    program = """
import sys, matplotlib, fitline
before = dict(dict.items(matplotlib.rcParams))
fitline.ols("Y ~ X", "example:gmc_pickup").plot()._repr_png_()
assert dict(dict.items(matplotlib.rcParams)) == before and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(("option", "drawn"), [("weights", False), ("frequency_weights", True)])
def test_precision_weights_have_no_prediction_band(twelve, option, drawn):
    labels = fitline.ols("y ~ x", twelve, **{option: "w"}).plot().axes[0].get_legend_handles_labels()[1]
    assert "95% confidence" in labels and any("prediction" in label for label in labels) == drawn


def test_cooks_contours_are_those_of_the_verdict():
    x, y = np.random.default_rng(0).normal(size=(2, 300))

    def seen():
        fit = fitline.ols(x, y)
        lines = [line for line in fit.plot("leverage").axes[0].lines if len(line.get_xdata())]
        return [line.get_label() for line in lines if "Cook" in line.get_label()], fit.check().for_plot(
            "leverage"
        ).verdict == "ok"

    assert seen() == ([], True)
    x[0], y[0] = 12, 12
    assert seen() == (["Cook's distance 0.5", "Cook's distance 1"], False)


def test_effects_promise_intervals_only_where_they_draw_them(twelve):
    titles = [fitline.ols(f, twelve).plot("effects").get_suptitle() for f in ("y ~ x + z", "y ~ x + z | g")]
    assert ["95% intervals" in title for title in titles] == [True, False]
