"""Round numbers along an axis, each of which can be read by itself."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axis import Axis
from matplotlib.ticker import AutoLocator, LogLocator, MaxNLocator, ScalarFormatter

_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_LONGEST = 11


def compact(value: float, largest: float = 0.0) -> str:
    """Four digits may be a year, so they count in thousands only on an axis whose `largest` has five.

    >>> [compact(value) for value in (1_200_000, -50_000, 2020, 0.25, 2_000_100)]
    ['1.2M', '−50k', '2020', '0.25', '2,000,100']
    """
    size, text = abs(value), f"{value + 0.0:.12g}"
    if 1e3 <= size < 1e15 and max(size, largest) >= 1e4:
        unit, letter = next(one for one in _UNITS if size >= one[0])
        text = f"{value / unit:.13g}{letter}"
        text = text if len(text.lstrip("-")) <= 6 else f"{value:,.15g}"
    return text.replace("-", "−")


class _CompactFormatter(ScalarFormatter):
    """matplotlib's "1e6" in the corner is easily missed. It stays only for numbers too long to write."""

    is_whole = False

    def format_ticks(self, values: list[float]) -> list[str]:
        usual, largest = super().format_ticks(values), max(map(abs, self.axis.get_view_interval()))  # type: ignore[union-attr]
        texts = [compact(value if abs(value) > 1e-12 * largest else 0.0, largest) for value in values]
        self.is_whole = (
            (largest >= 1e4 or bool(super().get_offset()))
            and len(set(texts)) == len(texts)
            and all(len(text) <= _LONGEST and "e" not in text for text in texts)
        )
        return texts if self.is_whole else usual

    def get_offset(self) -> str:
        return "" if self.is_whole else super().get_offset()


def _is_crowded(axis: Any, ticks: Sequence[float], low: float, high: float) -> bool:
    """A unit of tick space is three times the font's size, which holds between four and five digits."""
    lengths = [min(len(compact(round(tick, 12))), _LONGEST) for tick in ticks if low <= tick <= high]
    return (
        axis.axis_name == "x" and len(lengths) * (max(lengths, default=0) + 1) > 4.7 * axis.get_tick_space()
    )


class _RoomyLocator(AutoLocator):
    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = super().tick_values(vmin, vmax)
        for bins in (6, 4, 3, 2):
            if _is_crowded(self.axis, ticks, *sorted((vmin, vmax))):
                ticks = min(
                    ticks, MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(vmin, vmax), key=len
                )
        return ticks


class PlainLogLocator(LogLocator):
    """Round numbers, as many as the span has room for."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted((vmin, vmax))
        if not 0 < low < high / 12:
            return [tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high) if tick > 0]
        self.set_params(subs=(1, 2, 5) if high < 1500 * low else (1,))
        if _is_crowded(self.axis, super().tick_values(low, high), low, high):
            self.set_params(subs=(1, 3) if high < 1500 * low else (1,))
        return super().tick_values(low, high)


def use_plain_numbers(axis: Axis) -> None:
    axis.set_major_formatter(_CompactFormatter())
    axis.set_major_locator(_RoomyLocator())
    # Dates that are drawn later bring their own ticks, but only in place of default ones.
    axis.isDefault_majfmt = axis.isDefault_majloc = True
