"""Linear combinations of a fit's coefficients: their values, their errors, and whether the data can tell."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fitline.covariance.meat import Whitener, whitened_contrasts
from fitline.data.batch import Array
from fitline.estimation.estimable import Relation, aliasing_relation
from fitline.fitting.model import Model
from fitline.formula.block import Block
from fitline.numerics.totals import group_sums

_HEIGHT, _CONSTANT, _BREACH, _DIRECTIONS = 0, 1, 2, 3
_AT_ONCE = 128


def _relation(model: Model) -> Relation:
    """What a combination must leave at zero to be estimable."""
    estimate, design = model.estimate, model.design
    moments, unknown = estimate.moments, np.zeros(design.slot_count, bool)
    if moments and estimate.solution and estimate.aliased:
        return aliasing_relation(moments, estimate.plain_solution)
    unknown[design.slots[np.isnan(model.coef)]] = True
    for part, first in design.cell_blocks.items():
        if moments and not part.powers:  # A penalty gives even an empty cell a coefficient.
            cells = slice(first, first + design.width(part))
            unknown[cells] |= moments.products[0, 0, cells] == 0
    return Relation(model.predictor.shift, unknown * np.sqrt(2 + np.arange(len(unknown)) * np.pi), 1e-9)


def heights_of(model: Model, block: Block) -> Array:
    """The predictions less the response's shift, which would only take digits from a difference."""
    predictor = model.predictor
    return replace(predictor, shift=np.append(predictor.shift[:-1], 0.0)).predict(block)


@dataclass(frozen=True, eq=False)
class Combinations:
    model: Model
    parts: Array
    """A row for each: its value less the response's shift, how much of that shift it holds, its breach of
    the aliasing relation in tolerances, and its whitened direction. All four add as the combinations do."""

    @classmethod
    def of_rows(cls, model: Model, block: Block, groups: Array, count: int) -> "Combinations":
        """The sum of the fitted means of each group of a block's rows."""
        heights, relation = heights_of(model, block), model.once(_relation)
        breaches = block.times(relation.shift, relation.weights) / relation.tolerance
        rows = Whitener(model.covariance.solution if model.covariance else None)(block)
        own = np.column_stack([heights, np.ones(block.size), breaches, rows.within])
        levels = np.zeros((count, rows.levels))
        if rows.levels:
            np.add.at(levels, (groups, rows.codes), rows.own)
        return cls(model, np.hstack([group_sums(groups, own, count), levels]))

    @classmethod
    def of_slots(cls, model: Model, weights: Array, known: Array, span: float) -> "Combinations":
        """Rates of change: `weights` (m x slots) times the coefficients, plus what is `known`.

        The relation is judged on the change over `span`.
        """
        relation, contrasts = model.once(_relation), weights[:, model.design.slots]
        parts = [
            contrasts @ np.nan_to_num(model.coef) + known,
            np.zeros(len(weights)),
            span * weights @ relation.weights / relation.tolerance,
        ]
        if model.covariance:
            solution = model.covariance.solution
            parts.append(whitened_contrasts(solution, contrasts[:, solution.kept]))
        return cls(model, np.column_stack(parts))

    def __len__(self) -> int:
        return len(self.parts)

    def mapped(self, linear: Callable[[Array], Array]) -> "Combinations":
        """Combinations of these combinations. `linear` takes and gives an array with a row for each."""
        return Combinations(self.model, linear(self.parts))

    def differences(self, first: Array, second: Array) -> "Combinations":
        return self.mapped(lambda parts: parts[first] - parts[second])

    @property
    def estimable(self) -> Array:
        return np.abs(self.parts[:, _BREACH]) <= 1

    @property
    def estimates(self) -> Array:
        """NaN where the answer would depend on which aliased column was left out."""
        values = self.parts[:, _HEIGHT] + self.parts[:, _CONSTANT] * self.model.predictor.shift[-1]
        return np.where(self.estimable, values, np.nan)

    def errors(self) -> tuple[Array, Array]:
        """Each one's standard error and degrees of freedom; NaN where the fit has none."""
        errors, df = np.full((2, len(self)), math.nan)
        if covariance := self.model.covariance:
            # A level, unlike a difference, would carry the absorbed effects' errors, which are not known.
            holds_effects = bool(self.model.design.terms.absorbed) & (np.abs(self.parts[:, _CONSTANT]) > 1e-9)
            places = np.flatnonzero(self.estimable & ~holds_effects)
            for start in range(0, len(places), _AT_ONCE):
                some = places[start : start + _AT_ONCE]
                directions = self.parts[some, _DIRECTIONS:]
                errors[some] = np.where(directions.any(axis=1), covariance.se_of_directions(directions), 0.0)
                df[some] = covariance.df_of_directions(directions)
        return errors, df
