"""What fitline raises when the data or the model is at fault."""

from collections.abc import Collection, Hashable, Iterable, Sized
from numbers import Integral
from os import PathLike
from typing import Any

# What statsmodels, scikit-learn, pandas and R call our options.
_PEER_OPTIONS = {
    "cov_type": 'se=, as in se="hc3"',
    "cov_kwds": 'se=, as in se="cluster:firm"',
    "vcov": 'se=, as in se="hc3"',
    "cluster": 'se="cluster:COL"',
    "robust": 'se="hc3"',
    "random_state": "seed=",
    "sample_weight": "weights=",
    "freq_weights": "frequency_weights=",
    "fit_intercept": "intercept=",
    "add_constant": "intercept=",
    "groupby": "by=",
    "subset": "where=",
    "train_size": "test_size=",
    "max_iter": "max_steps=",
    "cv": "folds=",
    "tau": "q=",
    "quantile": "q=",
    "nfolds": "folds=",
    "n_splits": "folds=",
    "n_alphas": "alphas=",
    "lambda_": "alpha=",
    "L1_wt": "l1_ratio=",
    "normalize": "standardize=",
    "delimiter": "sep=",
    "na_values": "missing=",
    "skiprows": "skip_rows=",
    "sheet_name": "sheet=",
    "dayfirst": 'date_order="dmy"',
}


class FitlineError(ValueError):
    """A problem in the data or the model. The message names the cause and the remedy.

    >>> import fitline
    >>> try:
    ...     fitline.ols("Y ~ X +", "example:auto_insurance")
    ... except fitline.FitlineError as error:
    ...     print(str(error).splitlines()[0])
    The formula ends too early.
    """


class UnavailableError(FitlineError, AttributeError):
    """What a fit cannot give, with the reason. It is an AttributeError too, so that `hasattr` can tell."""


class WrongTypeError(FitlineError, TypeError):
    """An argument of a type that cannot be used."""


class FitlineWarning(UserWarning):
    """Something that changes what a result means, such as an aliased term.

    >>> import warnings, fitline
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     fit = fitline.ols("Y ~ X + I(2 * X)", "example:auto_insurance")
    >>> caught[0].category.__name__
    'FitlineWarning'
    """


class RowError(FitlineError):
    """A fault in one row. The pass that meets it replaces `{row}` with the row as the user knows it."""

    def __init__(self, template: str, position: int) -> None:
        super().__init__(template, position)
        self.template = template
        self.position = position


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, cut short after `most` of them."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(name: str, known: Collection[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest known name, or else says `otherwise`, or else lists them."""
    from difflib import get_close_matches

    by_folded = {other.casefold(): other for other in known}
    nearest = get_close_matches(name.casefold()[:200], by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return otherwise or f"Choose from: {listing(known, 16)}."


def check_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            ours = _PEER_OPTIONS.get(name, "")
            remedy = suggestion(name, known, "The function's help lists its options.")
            remedy = f"Here it is {ours}." if ours.partition("=")[0] in known else remedy
            raise FitlineError(f"There is no option {name!r}. {remedy}")


def install_hint(extra: str) -> str:
    """fitline is on no package index, so an extra is installed from the source."""
    return f'In a clone of fitline, run: pip install ".[{extra}]"'


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if not (isinstance(value, Hashable) and value in tuple(choices)):
        raise FitlineError(f"{option} cannot be {value!r}. Choose from: {listing(choices, 12)}.")


def check_path(path: object) -> None:
    if not isinstance(path, str | PathLike):
        raise WrongTypeError(f"Give the name of a file, not {type(path).__name__}.")


def one_or_more(option: str, value: Any) -> list[Any]:
    """An option that takes a value, or a list of them."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    if not all(isinstance(one, Hashable) for one in values):
        raise WrongTypeError(f"{option} takes one name, or a list of them.")
    return values


def is_vector(value: object) -> bool:
    """Unlike `numpy.ndim`, this neither copies the values nor fails on ragged ones."""
    return isinstance(value, Sized) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def is_whole(value: object) -> bool:
    return isinstance(value, int | Integral) and not isinstance(value, bool)


def check_whole(option: str, value: Any, least: int, most: int) -> None:
    if not (is_whole(value) and least <= value <= most):
        span = f"{least} up" if most >= 2**63 else f"{least} to {most:,}"
        raise FitlineError(f"{option} must be a whole number from {span}, not {value!r}.")
