"""Text that fits its figure, legends that hide nothing, and numbers that read by themselves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitline
from fitline.document import canvas
from fitline.document.figures import new_figure
from fitline.document.names import abridged

PRICE = "Sale price of the property in Canadian dollars, adjusted for inflation"
LOT = "TOTAL_LOT_SIZE_OF_THE_PROPERTY_IN_SQUARE_FEET_AS_SURVEYED"


@pytest.mark.parametrize("kind", ["fit", "actual", "coefficients", "leverage"])
def test_long_text_stays_whole_and_inside_a_small_figure(kind):
    rng = np.random.default_rng(0)
    lot, side = rng.uniform(1e3, 2e4, 60), rng.choice(["North", "South"], 60)
    data = {PRICE: 90 * lot + rng.normal(0, 1e5, 60), LOT: lot, "side": side}
    ax = canvas.plain(new_figure((4.2, 4.2), showable=False).subplots())
    figure = fitline.ols(f"`{PRICE}` ~ {LOT} + side", data).plot(kind, ax=ax)
    names = [ax.get_xlabel(), ax.get_ylabel()]
    figure.draw_without_rendering()
    texts = [ax.title, ax.xaxis.label, ax.yaxis.label, *filter(None, [ax.get_legend()])]
    boxes = [text.get_window_extent() for text in texts if text.get_window_extent().width]
    for box in boxes:
        assert figure.bbox.contains(*box.p0) and figure.bbox.contains(*box.p1)
        assert box.count_overlaps([*boxes, ax.bbox]) == 1
    for name, shown in zip(names, [ax.get_xlabel(), ax.get_ylabel()], strict=True):
        assert "".join(shown.split()) == "".join(name.split())


@pytest.mark.parametrize(
    ("ends", "tick", "corner"),
    [
        ((0, 1.3e6), "1.2M", ""),
        ((-3e4, 3e4), "−20k", ""),
        ((2019, 2020), "2020", ""),
        ((2e6, 2e6 + 500), "2,000,100", ""),
        ((0, 5e-12), "3", "1e−12"),
    ],
)
def test_a_tick_reads_by_itself_unless_it_is_too_long(ends, tick, corner):
    figure, (ax,) = canvas.panels(None)
    ax.set_ylim(ends)
    figure.draw_without_rendering()
    assert tick in [text.get_text() for text in ax.get_yticklabels()]
    assert ax.yaxis.get_offset_text().get_text() == corner


@settings(max_examples=60, derandomize=True)
@given(*[st.text("ab _", max_size=50)] * 2, st.integers(14, 40), st.booleans())
def test_abridged_names_are_short_and_still_differ(before, after, width, mixed):
    names = [f"{before}{middle}{after}" for middle in ("North", "South", "Southeast")] + ["z"] * mixed
    short = abridged(names, width)
    assert len(set(short)) == len(names) and max(map(len, short)) <= width
