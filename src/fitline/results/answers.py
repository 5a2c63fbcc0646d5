"""An answer as the user holds it: a table of their own library, or one row, that prints and plots itself."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from fitline.fitting.model import Model
from fitline.inference.answer import Answer
from fitline.output.summary import records
from fitline.results.values import Coefficient

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _plot(answer: Answer, **options: Any) -> "Figure":
    from fitline.output.plots.answers import plot_answer

    return plot_answer(answer, **options)


@cache
def _table_class(frame: Any) -> Any:
    """Made on demand, since neither pandas nor polars is imported before it is needed."""

    class AnswerTable(frame):
        """A data frame with `notes` and `plot()`. Once changed, or cut, it acts as any other."""

        _answer: Any = None
        _as_given: Any = None

        @property
        def _intact(self) -> bool:
            return self._answer is not None and self.equals(self._as_given)

        @property
        def notes(self) -> list[str]:
            """What was averaged over or held, and why any figure is undefined."""
            return list(self._answer.notes) if self._answer else []

        @property
        def plot(self) -> Callable[..., Any]:
            """`plot(ax=, xlabel=, ylabel=, title=)` draws the estimates with their intervals."""
            return partial(_plot, self._answer) if self._intact else frame(self).plot

        def __repr__(self) -> str:
            return repr(self._answer) if self._intact else super().__repr__()

        def __str__(self) -> str:
            return repr(self._answer) if self._intact else super().__str__()

        def _repr_html_(self, **options: Any) -> Any:
            return self._answer._repr_html_() if self._intact else super()._repr_html_(**options)

        def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
            return frame, (frame(self),)

    return AnswerTable


def answer_table(model: Model, answer: Answer) -> Any:
    given = model.result_table(answer.columns)
    table = _table_class(given.__class__)(model.result_table(answer.columns))
    table._answer, table._as_given = answer, given
    return table


class FunctionEstimate(Coefficient):
    """What `fit.estimate` returns: a row like `fit["x"]`, with `notes` and `plot()`.

    >>> import fitline
    >>> round(fitline.ols("Y ~ X", "example:auto_insurance").estimate("Intercept / X").std_error, 3)
    2.115
    """

    __slots__ = ("_answer",)

    def __init__(self, answer: Answer) -> None:
        super().__init__(**records(answer.columns)[0])
        self._answer = answer

    @property
    def notes(self) -> list[str]:
        """Which errors these are, and why any figure is undefined."""
        return list(self._answer.notes)

    def plot(self, **options: Any) -> "Figure":
        """The estimate with its interval. It takes `ax`, `xlabel`, `ylabel` and `title`."""
        return _plot(self._answer, **options)

    def __repr__(self) -> str:
        return repr(self._answer)

    def _repr_html_(self) -> str:
        return self._answer._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionEstimate, (self._answer,)
