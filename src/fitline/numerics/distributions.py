"""Tail areas and quantiles. They come from scipy.special, which loads in half the time of scipy.stats."""

from numbers import Real
from typing import Any

import numpy as np

from fitline.errors import FitlineError


def t_p_value(statistic: Any, df: Any) -> Any:
    """Two-sided."""
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(statistic))


def t_critical(level: float, df: Any) -> Any:
    """The half-width of a two-sided interval, in standard errors."""
    from scipy.special import stdtrit

    if not isinstance(level, Real) or not 0 < level < 1:
        raise FitlineError(f"level must be between 0 and 1, not {level}. For 95%, write 0.95.")
    if np.ndim(df) == 0:
        return -stdtrit(df, (1 - level) / 2)
    distinct, places = np.unique(df, return_inverse=True)  # Quantiles are dear, and most df repeat.
    return -stdtrit(distinct, (1 - level) / 2)[places]


def f_p_value(statistic: Any, df_tested: Any, df_residual: Any) -> Any:
    from scipy.special import fdtrc

    return fdtrc(df_tested, df_residual, statistic)


def f_critical(level: float, df_tested: Any, df_residual: Any) -> Any:
    from scipy.special import fdtri

    return fdtri(df_tested, df_residual, level)


def chi_squared_critical(level: float, df: Any) -> Any:
    from scipy.special import chdtri

    return chdtri(df, 1 - level)


def chi_squared_p_value(statistic: Any, df: Any) -> Any:
    from scipy.special import chdtrc

    return chdtrc(df, statistic)
