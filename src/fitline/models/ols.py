"""`fitline.ols`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from fitline.data.batch import Kind
from fitline.data.options import ReadKeywords
from fitline.errors import FitlineError, check_choice, check_options
from fitline.inference.covariance import parse_errors
from fitline.models.fit import Fit, fit_problem, warn_if_aliased
from fitline.models.problem import pose

if TYPE_CHECKING:
    from fitline.models.groups import GroupFits


class _Keywords(ReadKeywords, total=False):
    intercept: bool | None
    weights: Any
    frequency_weights: Any
    se: str
    solver: str
    learning_rate: float | None
    max_steps: int | None
    test_size: float | None
    seed: int
    shuffle: bool


@overload
def ols(formula: Any, data: Any, *, by: None = None, **options: Unpack[_Keywords]) -> Fit: ...
@overload
def ols(formula: Any, data: Any, *, by: str | Sequence[str], **options: Unpack[_Keywords]) -> "GroupFits": ...
def ols(
    formula: Any,
    data: Any = None,
    *,
    intercept: bool | None = None,
    weights: Any = None,
    frequency_weights: Any = None,
    se: str = "classical",
    by: str | Sequence[str] | None = None,
    solver: str = "exact",
    learning_rate: float | None = None,
    max_steps: int | None = None,
    test_size: float | None = None,
    seed: int = 0,
    shuffle: bool = True,
    **reading: Unpack[ReadKeywords],
) -> "Fit | GroupFits":
    """Fit a linear model by least squares: `ols(formula, data)` or `ols(X, y)`.

    Args:
        formula: R's notation, such as "log(price) ~ area * city"; None for the default; or X.
        data: A path, a glob, a list of paths, a frame or a dict of columns; or y.
        intercept: For X and y, False leaves the intercept out.
        weights: Precision weights, as a column's name or a vector. Rows of weight 0 are dropped.
        frequency_weights: Instead of those, how many times each row was observed.
        se: "classical", "hc0" to "hc3", "cluster:COL", "cluster:COL1,COL2" or "hac:LAGS".
        by: The column, or columns, to make one fit a group by.
        solver: "exact", or "gd" for gradient descent.
        learning_rate: The step of gradient descent, which otherwise picks its own.
        max_steps: The most steps that gradient descent may take.
        test_size: The share of rows to hold out, and to score the fit on.
        seed: Which rows are held out.
        shuffle: False holds out the last rows.
        **reading: How to read a file, as for `fitline.read`.

    >>> import fitline
    >>> fit = fitline.ols("y ~ bmi * sex + log(s5)", "example:diabetes")
    >>> fit.terms
    ['Intercept', 'bmi', 'sex', 'log(s5)', 'bmi:sex']
    >>> fitline.ols([1, 2, 3, 4], [3.1, 4.9, 7.1, 8.9]).coef.round(2)
    array([1.1 , 1.96])
    """
    check_options(reading, _Keywords.__annotations__)
    if test_size is None and (seed or not shuffle):
        raise FitlineError("The seed and the shuffle choose the rows to hold out. Give a test size too.")
    check_choice("solver", solver, ("exact", "gd"))
    if solver != "gd" and (learning_rate is not None or max_steps is not None):
        raise FitlineError('learning_rate and max_steps belong to gradient descent. Add solver="gd".')
    errors = parse_errors(se)
    groups: list[Any] = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if not all(isinstance(name, str) for name in groups):
        raise FitlineError("by names a column, or several. Add the groups to the data as a column.")
    problem = pose(
        formula,
        data,
        intercept=intercept,
        weights=weights,
        frequency_weights=frequency_weights,
        required=errors.required | dict.fromkeys(groups, Kind.TEXT),
        **reading,
    )
    if groups:
        if solver == "gd" or test_size is not None:
            raise FitlineError(
                "Fits by group are exact and use every row. Leave out the solver and the test size."
            )
        from fitline.models.groups import fit_groups

        return fit_groups(problem, groups, errors)
    if test_size is not None:
        from fitline.models.holdout import scored, training_part

        problem = training_part(problem, test_size, seed, shuffle)
    fit = fit_problem(problem, errors)
    warn_if_aliased(fit)
    if solver == "gd":
        from fitline.models.descent import descended

        fit = descended(fit, learning_rate, max_steps)
    return fit if test_size is None else scored(fit)
