"""`fitline.rolling`, and the result that it returns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.table import result_frame
from fitline.document.model import Part
from fitline.document.printable import Printable
from fitline.errors import FitlineError, check_options, check_whole
from fitline.fitting.frame import model_frame
from fitline.fitting.rolling import WindowFits, fit_windows
from fitline.numerics.distributions import t_p_value
from fitline.output.rolling import rolling_parts, window_columns
from fitline.resampling.windows import Window
from fitline.results.attributes import missing_attribute
from fitline.results.entry import RowOptions, group_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNSAID: Any = object()


def _by_row(name: str, doc: str) -> Any:
    """A view that cannot be written to, since a copy would cost as much as the fits."""

    def view(fits: "Rolling") -> Array:
        values = getattr(fits._fits, name).T
        values.flags.writeable = False
        return values

    return property(view, doc=doc)


class Rolling(Printable):
    """The fit of the window that ends at each row. Arrays follow the data's rows; NaN marks no fit.

    >>> import fitline
    >>> fits = fitline.rolling("Y ~ X", "example:auto_insurance", window=30)
    >>> fits.terms, fits.coef.shape, int(fits.n[-1])
    (['Intercept', 'X'], (63, 2), 30)
    """

    __slots__ = ("_fits",)

    def __init__(self, fits: WindowFits) -> None:
        self._fits = fits

    coef: Array = _by_row("coef", "The coefficients: rows x terms.")
    se: Array = _by_row("se", "Their classical standard errors.")
    r_squared: Array = _by_row("r_squared", "Each window's R².")
    sigma: Array = _by_row("sigma", "Each window's residual standard error.")
    n: Array = _by_row("n", "The observations in each window.")
    predicted: Array = _by_row("predicted", "Each row's prediction from the window that ends just before it.")

    @property
    def formula(self) -> str:
        """The model's formula."""
        return self._fits.formula

    @property
    def terms(self) -> list[str]:
        """The name of each column of `coef`."""
        return list(self._fits.terms)

    @property
    def notes(self) -> list[str]:
        """How the data was read, rows left out, and windows that could not be fitted."""
        return list(self._fits.notes)

    @property
    def t_values(self) -> Array:
        """Each coefficient over its standard error."""
        return self.coef / np.where(self.se > 0, self.se, np.nan)

    @property
    def p_values(self) -> Array:
        """The two-sided p-value of each coefficient, in its window taken alone."""
        return t_p_value(self.t_values, (self.n - len(self.terms)).clip(1)[:, None])

    def table(self) -> Any:
        """A table with a row for each of the data's: unit and time, n, coefficients, errors and the rest.

        >>> import fitline
        >>> fitline.rolling("Y ~ X", "example:auto_insurance", window=30).table().columns
        ['row', 'n', 'Intercept', 'X', 'se_Intercept', 'se_X', 'sigma', 'r_squared', 'predicted_Y']
        """
        index = self._fits.pandas_index
        return result_frame(
            {n: own.copy() for n, own in window_columns(self._fits).items()}, index is not None, index
        )

    def plot(
        self, terms: str | Sequence[str] | None = None, *, level: float = 0.95, ax: Any = None
    ) -> "Figure":
        """Each coefficient through time, with its interval; or with several units, one line each.

        >>> import fitline
        >>> fitline.rolling("Y ~ X", "example:auto_insurance", window=30).plot("X").axes[0].get_ylabel()
        'X'
        """
        from fitline.output.plots.rolling import plot_windows

        return plot_windows(self._fits, [terms] if isinstance(terms, str) else terms, level, ax)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rolling, (self._fits,)

    def _parts(self) -> list[Part]:
        return rolling_parts(self._fits)

    def __getattr__(self, name: str) -> Any:
        missing_attribute(self, name)


def rolling(
    formula: Any,
    data: Any = None,
    *,
    window: Any = _UNSAID,
    min_rows: int | None = None,
    by: str | Sequence[str] | None = None,
    **options: Unpack[RowOptions],
) -> Rolling:
    """Fit least squares to the window that ends at each row, within each unit of `panel` and group of `by`.

    Args:
        formula: As for `fitline.ols`, and so are `data`, the weights, `where`, `time` and `panel`.
        window: A number of rows; a time such as "90d" or "6mo", with `time`; or None to expand.
        min_rows: The fewest complete rows that a window is fitted on. By default that is the number of
            coefficients, but a window of rows is not fitted until it has its full length.

    >>> import fitline
    >>> fits = fitline.rolling("Y ~ X", "example:auto_insurance", window=None)
    >>> fits.coef[-1].round(2)
    array([19.99,  3.41])
    """
    given: dict[str, Any] = dict(options)
    if given.pop("se", "classical") != "classical":
        raise FitlineError("Rolling fits have classical errors: others need every window's own residuals.")
    check_options(given, [*RowOptions.__annotations__, "window", "min_rows", "by"])
    if given.get("impute", False) is not False:
        raise FitlineError(
            "rolling cannot impute: a median of all the rows would let each window see the future. "
            "Leave out impute, and a window then skips its rows with gaps."
        )
    if window is _UNSAID:
        raise FitlineError('Give a window: a number of rows, a time such as "90d", or None to expand.')
    if min_rows is not None:
        check_whole("min_rows", min_rows, 1, 2**63)
    length, groups = Window.of(window), group_columns(by)
    frame = model_frame(formula, data, dict.fromkeys(groups, Kind.TEXT), by=groups, **given)
    if frame.terms.absorbed:
        raise FitlineError(
            "rolling cannot absorb factors: each window has means of its own. Use by=, or diff()."
        )
    return Rolling(fit_windows(frame, length, groups, min_rows))
