"""Taking a wide factor out of the moments by its level means, so that it costs only O(levels)."""

import numpy as np

from fitline.data.batch import Array
from fitline.moments.moments import Moments
from fitline.numerics import wide
from fitline.numerics.wide import Wide
from fitline.records import record

FEWEST_LEVELS = 64


def eliminable(moments: Moments, slots: Array) -> bool:
    """Whether the last slots are many plain indicators, and the model spans them all."""
    levels = moments.size - moments.core
    return (
        levels >= FEWEST_LEVELS
        and int((slots >= moments.core).sum()) + int((slots == 0).sum()) == levels
        and (slots[1:] != 0).all()
        and bool((moments.diagonal[0] > 0).all())
        and np.array_equal(moments.products[0, 0, moments.core :], moments.diagonal[0])
    )


@record
class AboutMeans:
    """Products of some slots about their level means."""

    products: Wide
    means: Wide
    """words x levels x slots"""
    precision: int
    scale: Array | None
    """What the slots of `means` are divided by, which wide products need."""

    def level_rows(self, combinations: Wide) -> Wide:
        """What each level must add to these combinations of the leading slots to centre them within it."""
        means = self.means[:, :, : combinations.shape[1]]
        if self.scale is not None:
            combinations = combinations * self.scale[: combinations.shape[1], None]
        if len(combinations) == 1 or not combinations.size:
            return (means[0] @ -combinations[0])[None]
        return wide.matmul(means, -combinations, self.precision)


def within_levels(moments: Moments, slots: Array, scale: Array) -> AboutMeans:
    products = moments.among(slots)
    sums = moments.products[:, :, moments.core :].take(slots, axis=1)
    if moments.precision == 0:
        means, balanced = sums[0] / moments.diagonal[0], sums[0] / np.sqrt(moments.diagonal[0])
        products[0] -= balanced @ balanced.T
        return AboutMeans(products[:1], means.T[None], 0, None)
    products, sums = products / np.outer(scale, scale), sums / scale[:, None]
    means = wide.quotient(sums, moments.diagonal, wide.words_for(moments.precision))
    balance = wide.power_of_two(np.sqrt(moments.diagonal[0]))
    between = wide.matmul(means * balance, (sums / balance).swapaxes(1, 2), moments.precision)
    return AboutMeans(
        wide.total([*products, *-between], len(between)) * np.outer(scale, scale),
        means.swapaxes(1, 2),
        moments.precision,
        scale,
    )
