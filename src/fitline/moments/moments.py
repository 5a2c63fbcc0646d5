"""The cross-products of a design: all that least squares needs to know about the rows."""

from collections import Counter
from dataclasses import replace

import numpy as np

from fitline.data.batch import Array
from fitline.numerics import wide
from fitline.numerics.wide import Wide
from fitline.records import cached_property, record

FEW_ROWS = 100
"""A textbook-sized table. It is held to more digits, and no kernel changes its last bits."""
MANY_SLOTS = 64
"""Beyond this, a pass that multiplies every pair of slots costs many times one that only reads the rows."""
# Beyond this many entries, plain moments come in few enough pieces to be added in one word.
_MANY_ENTRIES = 1 << 16


def relative_error(precision: int) -> float:
    """The error of a cross-product summed with `precision` slices, relative to its two columns' lengths."""
    return 2.0 ** -(49 + 20 * precision)


def summing_words(precision: int, entries: int) -> int:
    return 1 if precision == 0 and entries > _MANY_ENTRIES else max(2, wide.words_for(precision))


@record
class Origin:
    """What is taken off the dense columns before they are multiplied, so that little cancels later.

    Each column loses its `shift`; the response also loses `pilot` times the shifted columns, a rough
    first fit. Both arrays have an entry for each dense slot, 0 for the constant.
    """

    shift: Array
    pilot: Array

    def matches(self, other: "Origin") -> bool:
        return self is other or bool((self.shift == other.shift).all() and (self.pilot == other.pilot).all())


@record
class Tally:
    """What is counted beside the products."""

    rows: int
    observations: int
    """The rows, or the total of their frequency weights."""
    log_weights: float
    """The sum of the logarithms of the precision weights."""
    dropped: Counter[str]
    lowest: Array
    highest: Array
    """The range of each of `Design.measured`."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.observations + other.observations,
            self.log_weights + other.log_weights,
            self.dropped + other.dropped if other.dropped else self.dropped,
            np.minimum(self.lowest, other.lowest),
            np.maximum(self.highest, other.highest),
        )


@record
class Centred:
    """Plain weighted means, and cross-products about them, by slot and with the response as it was given."""

    weight: float
    means: Array
    products: Array


@record
class Moments:
    """Weighted cross-products of every pair of a design's slots, taken about `origin`. They add with `+`.

    The last `diagonal.shape[1]` slots are the cells of one factor. No row is in two of them, so only
    the diagonal of their block is stored.
    """

    products: Wide
    """words x core slots x all slots"""
    diagonal: Wide
    origin: Origin
    precision: int
    product_error: Array
    """By slot: the error of product (i, j) is about product_error[i] * product_error[j]."""
    column_error: Array
    """By slot: the length of the rounding errors made in computing the column."""
    rounding: Array
    """By slot: the relative precision in which the inputs were stored."""
    tally: Tally

    @property
    def response(self) -> int:
        return len(self.origin.shift) - 1

    @property
    def core(self) -> int:
        return self.products.shape[1]

    @property
    def size(self) -> int:
        return self.products.shape[2]

    @property
    def weight(self) -> float:
        return self.products.item(0)

    @cached_property
    def lengths(self) -> Array:
        """The length of each slot's column, about the origin."""
        return np.sqrt(np.abs(np.concatenate([self.products[0].diagonal(), self.diagonal[0]])))

    def among(self, slots: Array) -> Wide:
        """The square matrix of these slots' products."""
        if len(slots) == self.core > MANY_SLOTS and (slots == np.arange(self.core)).all():
            return self.products[:, :, : self.core].copy()
        if self.core == self.size or slots.max() < self.core:
            return self.products.take(slots, axis=1).take(slots, axis=2)
        inner, outer = np.flatnonzero(slots < self.core), np.flatnonzero(slots >= self.core)
        matrix = np.zeros((len(self.products), len(slots), len(slots)))
        matrix[:, inner] = self.products.take(slots[inner], axis=1).take(slots, axis=2)
        matrix[:, :, inner] = matrix[:, inner].swapaxes(1, 2)
        matrix[:, outer, outer] = self.diagonal[:, slots[outer] - self.core]
        return matrix

    def __add__(self, other: "Moments") -> "Moments":
        if not self.tally.rows or not other.tally.rows:
            return replace(self if self.tally.rows else other, tally=self.tally + other.tally)
        if other.weight > self.weight and not self.origin.matches(other.origin):
            return other + self
        other = other.about(self.origin)
        words = summing_words(max(self.precision, other.precision), self.products[0].size)
        cells = self.diagonal.size
        return Moments(
            wide.total([*self.products, *other.products], words),
            wide.total([*self.diagonal, *other.diagonal], words) if cells else np.zeros((words, 0)),
            self.origin,
            min(self.precision, other.precision),
            np.hypot(self.product_error, other.product_error),
            np.hypot(self.column_error, other.column_error),
            np.maximum(self.rounding, other.rounding),
            self.tally + other.tally,
        )

    def about(self, origin: Origin) -> "Moments":
        """The same moments about another origin."""
        if origin.matches(self.origin):
            return self
        dense = self.response + 1
        change = np.zeros((3, dense, dense))
        change[0] = np.eye(dense)
        steps = np.array(wide.two_sum(self.origin.shift, -origin.shift))
        change[:2, 0, 1:] = steps[:, 1:]
        change[:2, 1:-1, -1] = wide.two_sum(self.origin.pilot[1:-1], -origin.pilot[1:-1])
        change[:, 0, -1] = wide.dot(steps, np.append(-origin.pilot[:-1], 1.0))
        return replace(self.combined(change), origin=origin)

    def combined(self, change: Wide) -> "Moments":
        """The moments of new leading slots, each a column of `change` times the present leading slots."""
        count, precision = change.shape[1], self.precision + 1
        moved = np.flatnonzero((change[0] != np.eye(count)).any(axis=0) | change[1:].any(axis=(0, 1)))
        change, scale = change[:, :, moved], wide.power_of_two(self.lengths[:count])
        scaled = change * np.where(self.lengths[:count] > 0, scale, 0.0)[:, None]
        left = wide.matmul(scaled.swapaxes(1, 2), self.products[:, :count] / scale[:, None], precision)
        products = np.zeros((len(left), self.core, self.size))
        products[: len(self.products)] = self.products[: len(left)]
        products[:, moved], products[:, :, moved] = left, left[:, :, : self.core].swapaxes(1, 2)
        products[:, moved[:, None], moved] = wide.matmul(left[:, :, :count] / scale, scaled, precision)
        diagonal = np.zeros((len(left), self.size - self.core))
        diagonal[: len(self.diagonal)] = self.diagonal[: len(left)]

        def carried(errors: Array) -> Array:
            errors = errors.copy()
            errors[moved] = np.hypot.reduce(errors[:count, None] * change[0])
            return errors

        return replace(
            self,
            products=products,
            diagonal=diagonal,
            product_error=carried(self.product_error),
            column_error=carried(self.column_error),
        )

    def means(self) -> Array:
        """The weighted mean of each slot, with the response as it was given."""
        means = self.products[0, 0] / self.weight
        dense = self.response + 1
        means[self.response] += self.origin.pilot @ means[:dense]
        means[:dense] += self.origin.shift
        return means

    def centred(self, slots: Array) -> Centred:
        """For the methods that work in plain float64. Slot 0 must not be among `slots`."""
        means = self.means()
        dense = self.response + 1
        moments = self
        offsets = self.products[0, 0, 1:dense] ** 2 / self.weight
        if (offsets > 0.99 * self.lengths[1:dense] ** 2).any() or self._plain_response_spread() is None:
            moments = self.about(Origin(np.append(0.0, means[1:dense]), np.zeros(dense)))
        everything = np.concatenate([np.arange(dense), slots[slots >= dense]])
        products = moments.among(everything)[0]
        products[self.response] += moments.origin.pilot @ products[:dense]
        products[:, self.response] += products[:, :dense] @ moments.origin.pilot
        places = np.where(slots < dense, slots, dense - 1 + np.cumsum(slots >= dense))
        sums = products[0, places]
        about_means = products.take(places, axis=0).take(places, axis=1) - np.outer(sums, sums / self.weight)
        return Centred(self.weight, means[slots], about_means)

    def _plain_response_spread(self) -> tuple[float, float] | None:
        """`response_spread`, unless plain arithmetic would lose its digits."""
        last, weight = self.response, self.weight
        total, squares = self.products.item(0, 0, last), self.products.item(0, last, last)
        terms = squares
        if np.count_nonzero(self.origin.pilot):
            response = self.origin.pilot.copy()
            response[-1] = 1.0
            # Not by BLAS, whose threads would spin on through the next fit.
            products = np.einsum("ij,j->i", self.products[0, : last + 1, : last + 1], response)
            sizes = response * self.lengths[: last + 1]
            total, squares, terms = products.item(0), float(response.dot(products)), sizes.dot(sizes)
        offset = total / weight
        squares -= offset * offset * weight
        return None if terms > 100 * squares else (self.origin.shift.item(last) + offset, squares)

    @cached_property
    def response_spread(self) -> tuple[float, float]:
        """The response's mean and centred sum of squares."""
        if spread := self._plain_response_spread():
            return spread
        centred = self.centred(np.array([self.response]))
        return float(centred.means[0]), max(float(centred.products[0, 0]), 0.0)

    @property
    def response_mean(self) -> float:
        return self.response_spread[0]

    def total_squares(self, centred: bool) -> float:
        """The weighted sum of squares of the response, about its mean or about zero."""
        mean, squares = self.response_spread
        return squares if centred else squares + self.weight * mean * mean

    def column_squares(self, centred: bool) -> Array:
        """By slot, the weighted sum of squares about the mean, or about zero."""
        dense = self.response + 1
        means, squares = self.means(), self.lengths**2
        squares[0] = 0.0
        squares[1:dense] = self.centred(np.arange(1, dense)).products.diagonal()
        squares[dense:] -= self.weight * means[dense:] ** 2
        squares = np.maximum(squares, 0.0)
        return squares if centred else squares + self.weight * means**2
