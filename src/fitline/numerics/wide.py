"""Arithmetic with more bits than float64.

A wide array is a float64 array whose first axis holds words of falling size; its value is their sum.
Wide matrix products run on BLAS: each operand is cut into slices so short that their products add up
with no rounding at all (Ozaki's splitting). `precision` counts those slices, and each adds about 20 bits.
"""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Wide: TypeAlias = NDArray[np.float64]
Pair: TypeAlias = tuple[Any, Any]
"""A two-word number or array, high word first."""

ROUNDING = 2.0**-53
PAIR_ROUNDING = 2.0**-104


def two_sum(a: Any, b: Any) -> Pair:
    """a + b, and exactly what rounding lost of it."""
    high = a + b
    part = high - a
    return high, (a - (high - part)) + (b - part)


def two_product(a: Any, b: Any) -> Pair:
    """a * b, and exactly what rounding lost of it."""
    a_scaled, b_scaled = a * 134217729.0, b * 134217729.0
    a_high, b_high = a_scaled - (a_scaled - a), b_scaled - (b_scaled - b)
    a_low, b_low = a - a_high, b - b_high
    high = a * b
    return high, ((a_high * b_high - high) + a_high * b_low + a_low * b_high) + a_low * b_low


def pair_sum(a: Pair, b: Pair) -> Pair:
    high, low = two_sum(a[0], b[0])
    return two_sum(high, low + (a[1] + b[1]))


def pair_product(a: Pair, b: Pair) -> Pair:
    high, low = two_product(a[0], b[0])
    return two_sum(high, low + (a[0] * b[1] + a[1] * b[0]))


def pair_quotient(a: Pair, b: Pair) -> Pair:
    first = a[0] / b[0]
    left = pair_sum(a, pair_product((-first, 0.0), b))
    return two_sum(first, left[0] / b[0])


def words_for(precision: int) -> int:
    return 1 if precision == 0 else 2 if precision < 3 else 3


def total(parts: Iterable[Any], words: int) -> Wide:
    """The sum of float arrays of one shape, in `words` words."""
    if words == 1:
        return np.asarray(reduce(np.add, parts))[None]
    sums: list[Any] = []
    for part in parts:
        for index in range(min(len(sums), words - 1)):
            sums[index], part = two_sum(sums[index], part)
        if len(sums) < words:
            sums.append(part)
        else:
            sums[-1] = sums[-1] + part
    # After cancellation the first word need not be the largest; each sweep settles one more.
    for _ in range(len(sums) - 1):
        for index in reversed(range(len(sums) - 1)):
            sums[index], sums[index + 1] = two_sum(sums[index], sums[index + 1])
    sums += [np.zeros(np.shape(sums[0])) for _ in range(words - len(sums))]
    return np.array(sums)


def product(a: Wide, b: Wide, words: int) -> Wide:
    """a * b, entry by entry."""
    if words == 1:
        return a[:1] * b[0]
    exact = [two_product(x, y) for i, x in enumerate(a) for y in b[: max(words - 1 - i, 0)]]
    smallest = [x * b[words - 1 - i] for i, x in enumerate(a) if 0 <= words - 1 - i < len(b)]
    return total([*(word for pair in exact for word in pair), *smallest], words)


def quotient(a: Wide, b: Wide, words: int) -> Wide:
    """a / b, entry by entry, by long division."""
    digits = [a[0] / b[0]]
    while len(digits) < words:
        a = total([*a, *-product(digits[-1][None], b, words)], words)
        digits.append(a[0] / b[0])
    return total(digits, words)


def dot(a: Wide, b: NDArray[np.float64], words: int = 3) -> Wide:
    """The inner product of a wide vector and a plain one, whatever their scales."""
    parts = np.concatenate(two_product(a, b), axis=None).tolist()
    result = []
    for _ in range(words):
        result.append(math.fsum(parts))
        parts.append(-result[-1])
    return np.array(result)


def slice_bits(terms: int) -> int:
    """The most bits that two factors may have if `terms` products are to add up exactly."""
    return (53 - max(terms - 1, 1).bit_length()) // 2


def cut(a: Wide, precision: int, bits: int) -> tuple[list[Any], list[Any]]:
    """`precision` slices of `bits` bits on a grid for each row, and what is left after 0, 1, ... of them."""
    words = list(a)
    slices, rests = [], [words[0]]
    if precision:
        largest = np.maximum(a[0].max(axis=-1, keepdims=True), -a[0].min(axis=-1, keepdims=True))
        rounder = np.ldexp(1.5, np.frexp(largest)[1] + (52 - bits))
    for remaining in reversed(range(precision)):
        piece = words[0] + rounder
        piece -= rounder
        words[0] = words[0] - piece
        for index in range(len(words) - 1 if remaining else 0):
            words[index], words[index + 1] = two_sum(words[index], words[index + 1])
        slices.append(piece)
        rests.append(words[0] if remaining else sum(words[1:], words[0]))
        rounder = rounder * 2.0**-bits
    return slices, rests


def matmul(a: Wide, b: Wide, precision: int) -> Wide:
    """a @ b, accurate relative to the largest entries of each row of `a` and column of `b`."""
    bits = slice_bits(a.shape[-1])
    a_slices, a_rests = cut(a, precision, bits)
    b_slices, b_rests = cut(b.swapaxes(1, 2), precision, bits)

    def products() -> Iterator[Any]:
        small = a_rests[precision] @ b_rests[0].T
        for index, piece in enumerate(a_slices):
            for other in b_slices[: precision - index]:
                yield piece @ other.T
            small += piece @ b_rests[precision - index].T
        yield small

    return total(products(), words_for(precision))


def gram(a: Wide, precision: int) -> Wide:
    """a @ a.T, at about half the cost of `matmul`."""
    if not precision:
        return a[0].dot(a[0].T)[None]
    slices, rests = cut(a, precision, slice_bits(a.shape[-1]))
    half = (precision + 1) // 2

    def times(left: Any, right: Any) -> Any:
        # Dummies and small integers are all in the first slice, and leave rows of zeros in the others.
        live = right.any(axis=1) if len(right) > 32 else np.True_
        if live.all():
            return left @ right.T
        result = np.zeros((len(left), len(right)))
        result[:, live] = left @ right[live].T
        return result

    def products() -> Iterator[Any]:
        for index, piece in enumerate(slices[:half]):
            yield times(piece, piece)
            for other in (*slices[index + 1 : precision - index], rests[precision - index]):
                yield (product := times(piece, other))
                yield product.T
        yield times(rests[half], rests[half])

    return total(products(), words_for(precision))


def power_of_two(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scales near `values` (1 for zero) that multiply and divide without rounding."""
    return np.ldexp(1.0, np.frexp(values)[1])
