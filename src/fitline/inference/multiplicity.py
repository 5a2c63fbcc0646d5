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
    figures: Mapping[str, Array], df: Array, level: float, adjust: str, means: int, families: int
) -> dict[str, Array]:
    """The comparisons come in `families` equal runs, each among so many `means`."""
    p_values, critical = figures["p_value"].copy(), t_critical(level, df)
    if adjust == "tukey" and means > 2:
        p_values = range_p_value(np.sqrt(2) * np.abs(figures["statistic"]), means, df)
        critical = range_critical(level, means, df) / np.sqrt(2)
    for family in np.arange(len(df)).reshape(families, -1) if adjust == "holm" else ():
        if len(rows := family[~np.isnan(p_values[family])]):
            order = rows[np.argsort(p_values[rows])]
            p_values[order] = np.maximum.accumulate(p_values[order] * np.arange(len(rows), 0, -1)).clip(0, 1)
            critical[rows] = t_critical(1 - (1 - level) / len(rows), df[rows])
    estimates, half_widths = figures["estimate"], critical * figures["std_error"]
    return {"p_value": p_values, "conf_low": estimates - half_widths, "conf_high": estimates + half_widths}
