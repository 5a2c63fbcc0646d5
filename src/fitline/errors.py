"""What fitline raises when the data or the model is at fault."""

from collections.abc import Collection, Iterable


class FitlineError(ValueError):
    """A problem in the data or the model. The message names the cause and the remedy.

    >>> import fitline
    >>> try:
    ...     fitline.ols("Y ~ X +", "example:auto_insurance")
    ... except fitline.FitlineError as error:
    ...     print(str(error).splitlines()[0])
    The formula ends too early.
    """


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
            remedy = suggestion(name, known, "The function's help lists its options.")
            raise FitlineError(f"There is no option {name!r}. {remedy}")


def install_hint(extra: str) -> str:
    """fitline is on no package index, so an extra is installed from the source."""
    return f'In a clone of fitline, run: pip install ".[{extra}]"'


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if not any(value == choice for choice in choices):
        raise FitlineError(f"{option} cannot be {value!r}. Choose from: {listing(choices, 12)}.")
