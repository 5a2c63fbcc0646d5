"""The functions that users call. Each names its method and its options, and the rest is shared."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, Unpack

import numpy as np

from fitline.errors import FitlineError, check_choice
from fitline.methods.ols import LeastSquares
from fitline.resampling.scheme import FoldOptions
from fitline.results.entry import SharedOptions, bound_call, fit_with
from fitline.results.fit import Fit

Result: TypeAlias = Fit | Any
"""A `Fit`, or with `by` a `Fits`."""


class OlsOptions(SharedOptions, total=False):
    se: str
    solver: str
    learning_rate: float | None
    max_steps: int | None


class IvOptions(SharedOptions, total=False):
    se: str


class ChoiceOptions(SharedOptions, FoldOptions, total=False):
    pass


class PenaltyOptions(ChoiceOptions, total=False):
    alpha: float | None
    alphas: Any
    rule: str
    standardize: bool
    penalty_factors: Any
    positive: bool


class ElasticNetOptions(PenaltyOptions, total=False):
    l1_ratio: float


class LarsOptions(ChoiceOptions, total=False):
    method: str
    criterion: str | None
    standardize: bool


class SubsetOptions(ChoiceOptions, total=False):
    criterion: str | None
    method: str | None
    keep: str | Sequence[str]
    max_size: int | None
    rule: str


class RobustOptions(SharedOptions, total=False):
    method: str
    se: str


class QuantileOptions(SharedOptions, total=False):
    se: str


def ols(formula: Any, data: Any = None, **options: Unpack[OlsOptions]) -> Result:
    """Fit a linear model by least squares: `ols(formula, data)` or `ols(X, y)`.

    Args:
        formula: R's notation, such as "log(price) ~ area * city"; None for the default; or X.
        data: A path, a glob, a list of paths, a frame or a dict of columns; or y. Several columns of y, or
            "cbind(a, b) ~ x", give a `Fits` with one fit for each response.
        intercept: For X and y, False leaves the intercept out.
        y: With None for the formula, the response's column. It is otherwise guessed.
        x: Likewise the predictors, which are otherwise all the usable columns.
        exclude: Columns to leave out of those, or out of a formula's ".".
        factor: With None for the formula, columns whose numbers are codes.
        weights: Precision weights, as a column's name or a vector. Rows of weight 0 are dropped.
        frequency_weights: Instead of those, how many times each row was observed.
        where: A condition that the rows to use meet, such as 'year >= 1990 & region != "West"'.
        time: The order of the rows, for lags, Newey-West errors, checks and folds: a column's name, a
            vector, or True for the order that they come in.
        panel: The column of units, such as firms, that each have their own times.
        impute: Fill the predictors' gaps, in place of dropping their rows: a number with the training
            median and an indicator, and a factor with a level of its own.
        by: The column, or columns, to make one fit a group by.
        test_size: The share of rows to hold out, and to score the fit on.
        seed: Which rows are held out (0).
        shuffle: False holds out the last rows, or with `time` the latest.
        se: "classical" (the default), "hc0" to "hc3", "cluster:COL" (CR2), "cr1:COL" (as in Stata),
            "cr3:COL" (the jackknife), "cluster:COL1,COL2" or "hac:LAGS".
        solver: "exact" (the default), or "gd" for gradient descent.
        learning_rate: The step of gradient descent, which otherwise picks its own.
        max_steps: The most steps that gradient descent may take.

    Every fitting function takes the options up to `shuffle`, and those of `fitline.read`.

    >>> import fitline
    >>> fit = fitline.ols("y ~ bmi * sex + log(s5)", "example:diabetes")
    >>> fit.terms
    ['Intercept', 'bmi', 'sex', 'log(s5)', 'bmi:sex']
    >>> fitline.ols([1, 2, 3, 4], [3.1, 4.9, 7.1, 8.9]).coef.round(2)
    array([1.1 , 1.96])
    """
    check_choice("solver", solver := options.get("solver", "exact"), ("exact", "gd"))
    if solver == "gd":
        from fitline.methods.descent import GradientDescent

        return fit_with(GradientDescent, "ols", formula, data, options)
    if options.get("learning_rate") is not None or options.get("max_steps") is not None:
        raise FitlineError('learning_rate and max_steps belong to gradient descent. Add solver="gd".')
    return fit_with(LeastSquares, "ols", formula, data, options)


def iv(formula: str, data: Any = None, **options: Unpack[IvOptions]) -> Result:
    """Fit by two-stage least squares, where some terms are endogenous and others instrument them.

    The fit also has `first_stage`, `anderson_rubin`, `wu_hausman` and `overidentification`.

    Args:
        formula: "y ~ w | x ~ z1 + z2", where x is endogenous, and w is not. With no w, write 1. To absorb
            effects, write "y ~ w | firm | x ~ z".
        data: As for `fitline.ols`, and so are `se` and the options that all fitting functions share.

    >>> import fitline
    >>> fit = fitline.iv("y ~ age | bmi ~ s3 + s5", "example:diabetes", se="hc1")
    >>> fit.terms, round(fit["bmi"].estimate, 1)
    (['Intercept', 'age', 'bmi'], 21.2)
    """
    from fitline.methods.iv import TwoStageLeastSquares

    return fit_with(TwoStageLeastSquares, "iv", formula, data, options)


def cross_validate(formula: Any, data: Any = None, **options: Unpack[ChoiceOptions]) -> Result:
    """Estimate the error of least squares on new rows. For any other method, call `fit.cross_validate`.

    Args:
        formula: As for `fitline.ols`, and so are `data` and the options that all fitting functions share.
        folds: How many (10); "loo" to leave out each row, or each group, in turn; or each row's fold, as a
            column's name or a vector.
        groups: A column's name or a vector. Rows with the same value stay in one fold.
        time: A column's name, a vector, or True for row order. Each fold is predicted from earlier rows only.
        seed: Which rows share a fold.

    >>> import fitline
    >>> result = fitline.cross_validate("y ~ bmi + bp + s5", "example:diabetes", folds=10)
    >>> round(result.rmse), len(result.fold_mse)
    (56, 10)
    """
    from fitline.methods.cross_validation import CrossValidation

    return fit_with(CrossValidation, "cross_validate", formula, data, options)


def lasso(formula: Any, data: Any = None, **options: Unpack[PenaltyOptions]) -> Result:
    """Fit the lasso, which minimises MSE / 2 + alpha * sum(|b|) and so leaves some terms out.

    Args:
        formula: As for `fitline.ols`, and so are `data` and the options that all fitting functions share.
        alpha: The penalty, as in scikit-learn. By default, cross-validation chooses it.
        alphas: The penalties of the path, or how many to lay out (100).
        rule: "min" for the least held-out error, or "1se" for the largest alpha within its standard error.
        standardize: False penalises the coefficients in their own units. They are always returned in those.
        penalty_factors: A multiple of alpha by term, such as {"age": 0}, or one for each slope in order.
        positive: True allows no slope below zero.
        folds: As for `fitline.cross_validate`, and so are `groups`, `time` and `seed`.

    >>> import fitline
    >>> fitline.lasso("y ~ .", "example:diabetes", rule="1se").selected
    ['sex', 'bmi', 'bp', 's3', 's5']
    """
    from fitline.methods.penalised import LassoMethod

    return fit_with(LassoMethod, "lasso", formula, data, options)


def ridge(formula: Any, data: Any = None, **options: Unpack[PenaltyOptions]) -> Result:
    """Fit ridge regression, which minimises RSS + alpha * sum(b²). The options are those of `fitline.lasso`.

    >>> import fitline
    >>> fitline.ridge("Y ~ X", "example:auto_insurance", alpha=63).equation
    'Y = 59.0909 + 1.70691 X'
    """
    from fitline.methods.penalised import RidgeMethod

    return fit_with(RidgeMethod, "ridge", formula, data, options)


def elastic_net(formula: Any, data: Any = None, **options: Unpack[ElasticNetOptions]) -> Result:
    """Fit a mix of the lasso and ridge, which keeps correlated terms together.

    It minimises MSE / 2 + alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) * sum(b²) / 2), with `l1_ratio` 0.5
    by default. The other options are those of `fitline.lasso`.

    >>> import fitline
    >>> fitline.elastic_net("y ~ .", "example:diabetes", alpha=30, l1_ratio=0.9).selected
    ['bmi', 'bp', 's4', 's5']
    """
    from fitline.methods.penalised import ElasticNetMethod

    return fit_with(ElasticNetMethod, "elastic_net", formula, data, options)


def lars(formula: Any, data: Any = None, **options: Unpack[LarsOptions]) -> Result:
    """Fit least angle regression, in which terms enter one at a time, and choose a step of its path.

    Args:
        formula: As for `fitline.ols`, and so are `data` and the options that all fitting functions share.
        method: "lar", or "lasso" for the variant that drops a term when its coefficient reaches zero.
        criterion: "cp" or "cv". The default is Cp, unless there are too few rows for it.
        standardize: False compares the columns in their own units.
        folds: As for `fitline.cross_validate`, and so are `groups`, `time` and `seed`.

    >>> import fitline
    >>> fit = fitline.lars("y ~ .", "example:diabetes")
    >>> fit.entry_order[:4], fit.choice, round(fit.l1_norms[-1].item())
    (['bmi', 's5', 'bp', 's3'], 7, 3460)
    """
    from fitline.methods.lars import LeastAngle

    return fit_with(LeastAngle, "lars", formula, data, options)


def best_subset(formula: Any, data: Any = None, **options: Unpack[SubsetOptions]) -> Result:
    """Find the subset of a formula's terms that fits best. The fit's `formula` has only those.

    A factor enters whole, and an interaction only with its main effects.

    Args:
        formula: As for `fitline.ols`, and so are `data` and the options that all fitting functions share.
        criterion: "bic", "aic" or "cv". The default is BIC, or cross-validation if columns outnumber rows.
        method: "exact", "forward" or "backward". The default is exact up to 32 terms, then forward.
        keep: Terms that every model must have.
        max_size: The most slopes that a model may have.
        rule: With cross-validation, "1se" takes the smallest model within a standard error of the best.
        folds: As for `fitline.cross_validate`, and so are `groups`, `time` and `seed`.

    >>> import fitline
    >>> fitline.best_subset("y ~ .", "example:diabetes").formula
    'y ~ sex + bmi + bp + s3 + s5'
    """
    from fitline.methods.subset import BestSubset

    return fit_with(BestSubset, "best_subset", formula, data, options)


def robust(formula: Any, data: Any = None, **options: Unpack[RobustOptions]) -> Result:
    """Fit a line that outliers cannot bend. `robust_weights` and `set_aside` show what each row counted for.

    Args:
        formula: As for `fitline.ols`, and so are `data` and the options that all fitting functions share.
        method: "mm" (the default), which withstands outliers of any kind in almost half the rows, or "huber",
            which is faster but withstands them only in the response.
        se: "sandwich" (the default), which allows for uneven spread, or any kind that `fitline.ols` takes.
            "classical" gives the errors of R's lmrob and rlm.
        seed: Of MM's random search (0), and of any rows held out.

    >>> import fitline
    >>> fit = fitline.robust([1, 2, 3, 4, 5, 6, 7], [2.1, 3.9, 6.2, 7.9, 10.0, 12.1, 1.4])
    >>> fit.coef.round(2), fit.set_aside
    (array([0.03, 2.  ]), [6])
    """
    from fitline.methods.robust import Robust

    return fit_with(Robust, "robust", formula, data, options)


def quantile(
    formula: Any, data: Any = None, q: float | Iterable[float] = 0.5, **options: Unpack[QuantileOptions]
) -> Result:
    """Fit the line that has a share `q` of the responses below it: the exact minimiser of the check loss.

    Args:
        formula: As for `fitline.ols`, and so are `data` and the options that all fitting functions share.
        q: Between 0 and 1; 0.5 is the median. A list gives a `Fits`, with one fit for each.
        se: "kernel" (the default), which allows for uneven spread, or clustered errors, as for `fitline.ols`.

    >>> import fitline
    >>> fitline.quantile("Y ~ X", "example:auto_insurance").equation
    'Y = 21.669 + 3.23009 X'
    >>> fitline.quantile("Y ~ X", "example:auto_insurance", q=[0.25, 0.75]).coef.shape
    (2, 2)
    """
    from fitline.methods.quantile import Quantile, checked_quantiles

    if isinstance(q, str) or not np.iterable(q):
        return fit_with(Quantile, "quantile", formula, data, {"q": q, **options})
    from fitline.fitting.variants import fit_variants
    from fitline.results.fits import announced_fits

    levels = checked_quantiles(q)
    given = {"q": list(levels.values()), **options}
    frame, procedure, by = bound_call(Quantile, "quantile", formula, data, given | {"q": 0.5})
    calls = {
        label: (frame, replace(procedure, method=Quantile(one), options=given))
        for label, one in levels.items()
    }
    return announced_fits(fit_variants("q", calls, by, numeric=True), stacklevel=3)


def deming(formula: Any, data: Any = None, ratio: float = 1.0, **options: Unpack[SharedOptions]) -> Result:
    """Fit a straight line between two measurements that both have errors, with jackknife intervals.

    Args:
        formula: As in "new ~ old". `data` and the shared options are as for `fitline.ols`.
        ratio: The variance of y's error over that of x's. Swap x and y, and invert it, for the same line.

    >>> import fitline
    >>> fitline.deming([1, 2, 3, 4, 5], [1.1, 1.9, 3.2, 3.9, 5.1]).coef.round(3)
    array([0.029, 1.004])
    """
    from fitline.methods.deming import Deming

    return fit_with(Deming, "deming", formula, data, {"ratio": ratio, **options})


def anova(*fits: Fit) -> Any:
    """A table that tests each of several nested models against the one before it, smallest first.

    F follows the errors of the largest model. If that model dropped rows that a smaller one used, the
    smaller one is refitted without them, with a warning.

    >>> import fitline
    >>> small = fitline.ols("y ~ bmi", "example:diabetes")
    >>> large = fitline.ols("y ~ bmi + bp + s5", "example:diabetes")
    >>> fitline.anova(small, large)["df"].to_list()
    [None, 2]
    """
    from fitline.inference.nested import nested_anova

    listed: list[Any] = list(fits[0]) if len(fits) == 1 and isinstance(fits[0], list | tuple) else list(fits)
    if len(listed) < 2 or not all(isinstance(fit, Fit) for fit in listed):
        raise FitlineError(
            "fitline.anova compares two or more results of fitline.ols. For one, use fit.anova()."
        )
    return nested_anova([fit._model for fit in listed])


def load(path: str | os.PathLike[str]) -> Result:
    """The fit that `save` wrote. It predicts and updates, but holds no rows to plot or diagnose.

    >>> import fitline
    >>> fitline.ols("Y ~ X", "example:auto_insurance").save("model.json")
    >>> fitline.load("model.json").predict({"X": [10]}).round(2)
    array([54.13])
    """
    from fitline.fitting.family import Family
    from fitline.results.fits import Fits
    from fitline.storage.files import read_file

    return Fits(found) if isinstance(found := read_file(path), Family) else Fit(found)
