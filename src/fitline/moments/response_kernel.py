"""What NumPy would take four sweeps over a tile of responses to do."""

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.compiled import kernel


@kernel
def shift_and_measure(
    values: Array, shift: Array, shifted: Array, squares: Array, lowest: Array, highest: Array
) -> None:
    """Rows x responses, row-major. Four rows at a time keep each response's three tallies in registers."""
    rows, width = values.shape
    for row in range(0, rows - 3, 4):
        for at in range(width):
            a, b, c, d = values[row, at], values[row + 1, at], values[row + 2, at], values[row + 3, at]
            lowest[at] = min(lowest[at], min(min(a, b), min(c, d)))
            highest[at] = max(highest[at], max(max(a, b), max(c, d)))
            a, b, c, d = a - shift[at], b - shift[at], c - shift[at], d - shift[at]
            shifted[row, at], shifted[row + 1, at], shifted[row + 2, at], shifted[row + 3, at] = a, b, c, d
            squares[at] += (a * a + b * b) + (c * c + d * d)
    for row in range(rows - rows % 4, rows):
        for at in range(width):
            lowest[at], highest[at] = min(lowest[at], values[row, at]), max(highest[at], values[row, at])
            shifted[row, at] = values[row, at] - shift[at]
            squares[at] += shifted[row, at] ** 2


@kernel(fastmath={"nnan", "nsz", "reassoc"})
def _ends(values: Array, lowest: float, highest: float) -> tuple[float, float]:
    """Meaningless if there is a gap, which the sum of squares then shows."""
    for row in range(len(values)):
        lowest, highest = min(lowest, values[row]), max(highest, values[row])
    return lowest, highest


@kernel(fastmath={"reassoc", "contract"})
def _squares(values: Array) -> float:
    total = 0.0
    for row in range(len(values)):
        total += values[row] * values[row]
    return total


@kernel
def shift_and_measure_columns(
    values: Array, shift: Array, shifted: Array, squares: Array, lowest: Array, highest: Array
) -> None:
    """The same for responses x rows."""
    for at in range(len(values)):
        own, out, mean = np.ascontiguousarray(values[at]), shifted[at], shift[at]
        for row in range(len(own)):
            out[row] = own[row] - mean
        lowest[at], highest[at] = _ends(own, lowest[at], highest[at])
        squares[at] += _squares(out)
