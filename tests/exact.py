"""Least squares in exact rational arithmetic: the reference for every claim about digits."""

import math
from fractions import Fraction

import numpy as np


def as_integers(column):
    """A column of floats or Fractions as integers over one denominator."""
    values = column.tolist() if isinstance(column, np.ndarray) else column
    ratios = [value.as_integer_ratio() for value in values]
    denominator = math.lcm(*{d for _, d in ratios})
    return np.array([n * (denominator // d) for n, d in ratios], dtype=object), denominator


def exact_fit(columns, y, weights=None):
    """Coefficients and classical standard errors, rounded to float only at the end."""
    scaled = [as_integers(column) for column in (*columns, y)]
    w, w_denominator = as_integers(np.ones(len(y), int) if weights is None else weights)
    size = len(columns)
    weighted = [a * w for a, _ in scaled]
    matrix = [[None] * (size + 1) for _ in scaled]
    for i, (_, d) in enumerate(scaled):
        for j, (b, e) in enumerate(scaled[: i + 1]):
            matrix[i][j] = matrix[j][i] = Fraction(weighted[i].dot(b), d * e * w_denominator)
    for k in range(size):  # The sweep operator.
        pivot = matrix[k][k]
        matrix[k] = [value / pivot for value in matrix[k]]
        for i, row in enumerate(matrix):
            if i != k:
                factor = row[k]
                matrix[i] = [a - factor * b for a, b in zip(row, matrix[k], strict=True)]
                matrix[i][k] = -factor / pivot
        matrix[k][k] = 1 / pivot
    variance = matrix[size][size] / (len(y) - size)
    coef = np.array([float(matrix[k][size]) for k in range(size)])
    return coef, np.array([math.sqrt(variance * matrix[k][k]) for k in range(size)])


def correct_digits(fit, coef, se):
    """A coefficient's error counts against the larger of its size and its standard error."""
    errors = [*(np.abs(fit.coef - coef) / np.maximum(np.abs(coef), se)), *(np.abs(fit.se - se) / se)]
    assert np.isfinite(errors).all()
    return -math.log10(max(*errors, 1e-17))
