"""What intervals for predictions need to know of absorbed effects, apart from the rows behind them."""

from collections.abc import Sequence
from dataclasses import dataclass

from fitline.data.batch import Array
from fitline.estimation.leverage import ExactLeverages
from fitline.estimation.within import Within


@dataclass(frozen=True, eq=False)
class LevelErrors:
    order: Sequence[int]
    """The places of the formula's absorbed factors, the largest first. All else follows this order."""
    starts: Sequence[int]
    shift: Array
    table: Array
    """As `moments.levels` has them: each shifted column's effects, with each factor's from its start."""
    leverages: ExactLeverages

    @classmethod
    def of(cls, within: Within) -> "LevelErrors":
        reader = within.demeaner.reader
        order = [reader.design.terms.absorbed.index(factor.columns) for factor in reader.factors]
        return cls(order, list(reader.starts), reader.shift, within.demeaner.effects, within.exact_leverages)
