"""Loops over a compressed sparse matrix, which is a list of lines: the rows of CSR, or the columns of CSC."""

from typing import Any, TypeAlias

import numpy as np

from fitline.numerics.arrays import Array, frozen
from fitline.numerics.on_demand import compiled_loops

Lines: TypeAlias = tuple[Array, Array, Array]
"""Where each line starts, and each entry's place in its line and its value."""


def lines_of(matrix: Any) -> Lines:
    """Unsigned, which spares every look-up a test for a negative index."""
    places = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return frozen(matrix.indptr, np.uint64), frozen(places, np.uint32), frozen(matrix.data, np.float64)


def line_times(lines: Lines, line: int, vector: Array) -> float:
    starts, places, values = lines
    total = 0.0
    for at in range(starts[line], starts[line + 1]):
        total += values[at] * vector[places[at]]
    return total


def add_line(lines: Lines, line: int, times: float, vector: Array) -> None:
    starts, places, values = lines
    for at in range(starts[line], starts[line + 1]):
        vector[places[at]] += times * values[at]


def product(lines: Lines, vector: Array, result: Array, across: bool) -> None:
    """Each line times the vector; or `across` the lines, their sum with the vector's weights."""
    if across:
        result[:] = 0.0
        for line in range(len(vector)):
            add_line(lines, line, vector[line], result)
    else:
        for line in range(len(result)):
            result[line] = line_times(lines, line, vector)


def gram(rows: Any) -> Array:
    """rows.T @ rows, of a CSR matrix that holds no cell twice."""
    half = np.zeros((rows.shape[1],) * 2)
    compiled_loops(_add_pairs)(lines_of(rows), half)
    whole = half + half.T
    np.fill_diagonal(whole, half.diagonal())
    return whole


def _add_pairs(lines: Lines, half: Array) -> None:
    starts, places, values = lines
    for line in range(len(starts) - 1):
        end = starts[line + 1]
        for first in range(starts[line], end):
            place, value = places[first], values[first]
            for second in range(first, end):
                half[place, places[second]] += value * values[second]
