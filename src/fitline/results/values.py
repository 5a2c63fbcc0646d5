"""The small things that a fit hands back."""

from types import SimpleNamespace
from typing import Any

from fitline.document.printable import Printable


class Coefficient(SimpleNamespace):
    """One row of `fit.coefficients()`. Its fields can be read as attributes or by name.

    >>> import fitline
    >>> row = fitline.ols("Y ~ X", "example:auto_insurance")["X"]
    >>> round(row.estimate, 4), round(row["std_error"], 4)
    (3.4138, 0.1955)
    """

    def __repr__(self) -> str:
        from fitline.console import allow_any_character

        allow_any_character()
        return super().__repr__()

    def keys(self) -> list[str]:
        return list(vars(self))

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Summary(str):
    """Text that shows itself without quotes at a prompt, and as HTML in a notebook."""

    _html: str

    @classmethod
    def of(cls, result: Printable) -> "Summary":
        summary = cls(result)
        summary._html = result._repr_html_()
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html
