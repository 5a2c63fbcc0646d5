"""Least angle regression and its lasso variant (Efron, Hastie, Johnstone and Tibshirani, 2004)."""

from dataclasses import dataclass

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError
from fitline.solvers.products import Products

_DEPENDENT = 1e-12
_NEGLIGIBLE = 1e-13


@dataclass(frozen=True)
class Knots:
    """The corners of the path, from no columns to least squares. Between them it is straight."""

    alphas: Array
    """The common correlation of the active columns, in the units of the lasso's alpha."""
    coefs: Array
    """Columns x knots."""
    entered: tuple[int, ...]
    """The columns in the order in which they first enter."""

    def at(self, alphas: Array) -> Array:
        """The coefficients at any alphas, as columns x alphas."""
        place = np.interp(alphas, self.alphas[::-1], np.arange(len(self.alphas))[::-1])
        before = place.astype(np.intp)
        after = np.minimum(before + 1, len(self.alphas) - 1)
        return self.coefs[:, before] + (place - before) * (self.coefs[:, after] - self.coefs[:, before])


class _ActiveColumns:
    """Some columns, with the inverse of the Cholesky factor of their correlations."""

    def __init__(self, products: Products, most: int) -> None:
        self._products = products
        self._inverse = np.zeros((most, most))
        self._links = np.zeros((most, products.width))
        self.columns: list[int] = []

    def is_new(self, column: int) -> bool:
        """Whether the column adds a direction to those of the active ones."""
        return self._split(column)[1] > _DEPENDENT

    def _split(self, column: int) -> tuple[Array, float]:
        count = len(self.columns)
        row = self._inverse[:count, :count] @ self._links[:count, column]
        return row, float(1 - row @ row)

    def add(self, column: int) -> None:
        count, lengths = len(self.columns), self._products.lengths
        inverse = self._inverse[:count, :count]
        row, pivot = self._split(column)
        self._inverse[count, : count + 1] = np.append(-row @ inverse, 1.0) / np.sqrt(pivot)
        self._links[count] = self._products.times(np.array([column]), 1 / lengths[[column]]) / lengths
        self.columns.append(column)

    def remove(self, place: int) -> None:
        del self.columns[place]
        count = len(self.columns)
        self._links[place:count] = self._links[place + 1 : count + 1]
        factor = np.linalg.cholesky(self._links[:count, self.columns])
        self._inverse[:count, :count] = np.tril(np.linalg.inv(factor))

    def direction(self, rates: Array) -> tuple[Array, Array]:
        """The move that lowers the active columns' correlations by `rates`, and its effect on all columns."""
        count = len(self.columns)
        inverse = self._inverse[:count, :count]
        move = inverse @ rates @ inverse
        return move, move @ self._links[:count]


def lars_path(products: Products, scales: Array, most: int, lasso: bool = False) -> Knots:
    """The path for columns divided by `scales`, with at most `most` active: the rank that the rows allow."""
    usable = products.squares > 0
    bounds = np.where(usable, scales / products.lengths, 1.0)
    correlation = np.where(usable, products.xy / products.lengths, 0.0)
    level = float(np.abs(correlation / bounds).max(initial=0.0))
    if np.abs(correlation).max(initial=0.0) <= _NEGLIGIBLE * np.sqrt(products.yy):
        return Knots(np.zeros(1), np.zeros((products.width, 1)), ())
    active = _ActiveColumns(products, min(most, products.width))
    coef, signs, waiting = np.zeros(products.width), np.zeros(products.width), usable.copy()
    levels, coefs, entered = [level], [coef.copy()], {}
    entering: int | None = int(np.abs(correlation / bounds).argmax())
    for _ in range(100 + 20 * products.width):
        if entering is not None:
            waiting[entering] = False
            if active.is_new(entering):
                active.add(entering)
                signs[entering], entered[entering] = np.sign(correlation[entering]), True
        columns = np.array(active.columns, dtype=np.intp)
        move, effect = active.direction(signs[columns] * bounds[columns])
        # A column whose correlation would end at zero with the others' has nothing to add.
        useful = waiting & (np.abs(correlation - level * effect) > _NEGLIGIBLE * np.sqrt(products.yy))
        useful &= len(columns) < most
        catches = _steps_to_catch_up(correlation, effect, bounds, level, useful)
        entering = int(catches.argmin())
        step, leaving = min(float(catches[entering]), level), None
        if lasso:
            shrinking = move * signs[columns] < 0
            crossings = np.divide(-coef[columns], move, out=np.full(len(move), np.inf), where=shrinking)
            if crossings.min(initial=np.inf) < step:
                step, leaving, entering = float(crossings.min()), int(crossings.argmin()), None
        coef[columns] += step * move
        correlation -= step * effect
        finished, level = step >= level, level - step
        if leaving is not None:
            coef[columns[leaving]] = signs[columns[leaving]] = 0.0
            active.remove(leaving)
            waiting = usable & (signs == 0)
        # A column that could not enter, or a tie, makes no corner.
        if finished or (step > _NEGLIGIBLE * level and (entering is None or active.is_new(entering))):
            levels.append(level)
            coefs.append(coef.copy())
        if finished:
            path = np.array(coefs).T / products.lengths[:, None]
            return Knots(np.array(levels) / products.weight, path, tuple(entered))
    raise FitlineError(
        "The LARS path does not end, as several columns are nearly alike. Use lasso() instead."
    )


def _steps_to_catch_up(
    correlation: Array, effect: Array, bounds: Array, level: float, waiting: Array
) -> Array:
    """How far the level falls before each waiting column is as correlated as the active ones."""
    steps = np.full(len(correlation), np.inf)
    for sign in (1.0, -1.0):
        closing = bounds - sign * effect
        gap = np.maximum(level * bounds - sign * correlation, 0.0)
        found = np.divide(
            gap, closing, out=np.full(len(correlation), np.inf), where=waiting & (closing > 1e-12 * bounds)
        )
        steps = np.minimum(steps, found)
    return steps
