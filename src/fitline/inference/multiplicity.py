"""p-values and intervals that hold for a whole family of comparisons at once."""

from collections.abc import Mapping

import numpy as np

from fitline.data.batch import Array
from fitline.numerics.distributions import t_critical
from fitline.numerics.studentized import range_critical, range_p_value

ADJUSTMENTS = {
    "tukey": "Tukey's p-values and intervals, which hold for all pairs at once",
    "holm": "Holm's p-values and Bonferroni's intervals, which hold for all these comparisons at once",
    "none": "The p-values and intervals are not adjusted for the number of comparisons",
}


def adjusted(
    figures: Mapping[str, Array], df: Array, level: float, adjust: str, pairs: Array, families: int
) -> dict[str, Array]:
    """`pairs` is 2 x comparisons, of the means compared. The families are equal runs of them.

    A comparison that cannot be tested does not count against the others.
    """
    p_values, critical = figures["p_value"].copy(), t_critical(level, df)
    alike: dict[int, list[Array]] = {}
    for family in np.arange(len(df)).reshape(families, -1):
        rows = family[~np.isnan(p_values[family])]
        if adjust == "tukey" and len(rows) > 1:
            alike.setdefault(len(np.unique(pairs[:, rows])), []).append(rows)
        elif adjust == "holm" and len(rows) > 1:
            order = rows[np.argsort(p_values[rows])]
            p_values[order] = np.maximum.accumulate(p_values[order] * np.arange(len(rows), 0, -1)).clip(0, 1)
            critical[rows] = t_critical(1 - (1 - level) / len(rows), df[rows])
    for count, runs in alike.items():
        rows = np.concatenate(runs)
        p_values[rows] = range_p_value(np.sqrt(2) * np.abs(figures["statistic"][rows]), count, df[rows])
        critical[rows] = range_critical(level, count, df[rows]) / np.sqrt(2)
    estimates, half_widths = figures["estimate"], critical * figures["std_error"]
    return {"p_value": p_values, "conf_low": estimates - half_widths, "conf_high": estimates + half_widths}
