"""What a search found, as users hold and print it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

from fitline.data.progress import counting
from fitline.data.table import result_frame
from fitline.data.threads import one_blas_thread
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Part, bullets
from fitline.document.printable import Printable
from fitline.errors import FitlineError, check_options
from fitline.fitting.model import Model
from fitline.resampling.scheme import FoldScheme
from fitline.search.climb import FULL, Effort, Search, starting_scorer
from fitline.search.rows import own_scheme

_FEW_FINAL_ROWS = 30


class Step(NamedTuple):
    change: str
    kind: str
    cv_rmse: float
    gain: float
    """The share of the cross-validated error before it that it removed."""
    formula: str


@dataclass(frozen=True, repr=False)
class Suggestion(Printable):
    """What `fit.suggest` returns. All its errors are in the units of the response's own column.

    `rmse` and `start_rmse` are those of `formula` and `start_formula` on rows that took no part in choosing.
    If the `steps` do no better on those rows, `formula` stays as it was fitted.

    >>> import fitline
    >>> found = fitline.ols("y ~ bmi + s5", "example:diabetes").suggest()
    >>> found.formula, found.rmse == found.start_rmse, len(found.steps())
    ('y ~ bmi + s5', True, 0)
    """

    formula: str
    rmse: float
    start_formula: str
    start_rmse: float
    start_cv_rmse: float
    unit: str
    folds: str
    n_choosing: int
    n_test: int
    tried: int
    notes: list[str]
    _steps: tuple[Step, ...]
    _pandas: bool = field(default=False, compare=False)

    def steps(self) -> Any:
        """A table of the changes in order: `change`, `kind`, `cv_rmse`, `gain` and the `formula` so far.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes").suggest().steps().columns
        ['change', 'kind', 'cv_rmse', 'gain', 'formula']
        """
        columns = {name: [getattr(step, name) for step in self._steps] for name in Step._fields}
        return result_frame(columns, self._pandas)

    def to_dict(self) -> dict[str, Any]:
        """As plain data, which `fitline suggest --json` prints.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes").suggest().to_dict()["steps"]
        []
        """
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return numbers.plain(public | {"steps": [step._asdict() for step in self._steps]})  # type: ignore[no-any-return]

    def _verdict(self) -> str:
        start, final = numbers.significant(self.start_rmse), numbers.significant(self.rmse)
        unseen = f"On {numbers.count(self.n_test, 'row')} that took no part in the choosing"
        if not self._steps:
            return f"No change beats luck. {unseen}, the model misses {self.unit} by {start}."
        if self.formula == self.start_formula:
            return f"Keep the formula. {unseen}, it misses {self.unit} by {start}, and no change helps."
        return (
            f"{unseen}, the formula below misses {self.unit} by {final}, against {start} as fitted: "
            f"{percent(1 - self.rmse / self.start_rmse)} less."
        )

    def _table(self) -> list[Part]:
        rows = [["as fitted", numbers.significant(self.start_cv_rmse), ""]]
        rows += [[step.change, numbers.significant(step.cv_rmse), percent(step.gain)] for step in self._steps]
        return [Grid(["Change", "Cross-validated error", "Gain"], rows)] if self._steps else []

    def _parts(self) -> list[Part]:
        how = f"Tried {numbers.count(self.tried, 'change')} on {self.n_choosing:,} rows, in {self.folds}."
        formula = Facts([("Formula", self.formula)])
        return [self._verdict(), formula, *self._table(), f"{how} Errors are RMSE.", *bullets(self.notes)]


def percent(share: float) -> numbers.Number:
    """With a decimal place where whole percents would hide a small gain."""
    return numbers.percent(share) if abs(share) >= 0.095 else numbers.Number(f"{share:z.1%}", share, "0.0%")


def _scheme(model: Model, options: Mapping[str, Any]) -> FoldScheme:
    own, given = own_scheme(model), FoldScheme.of(options, "({} held out)")
    if given.column or given.in_time or given.leaves_one_out:
        return given
    return replace(own, seed=given.seed, count=given.count if "folds" in options else own.count)


def suggest(model: Model, options: Mapping[str, Any], effort: Effort = FULL) -> Suggestion:
    check_options(options, ("folds", "groups", "time", "seed", "test_size"))
    options = {name: value for name, value in options.items() if value is not None}
    size: Any = options.get("test_size")
    if size is not None and not (isinstance(size, Real) and 0 < float(size) <= 0.5):
        raise FitlineError(
            f"test_size must be above 0 and at most 0.5, not {size!r}. For a fifth, write 0.2."
        )
    start = starting_scorer(model, _scheme(model, options), effort, options.get("test_size"))
    rows, terms, steps = start.rows, model.design.terms, list[Step]()
    with counting("changes tried") as tick, one_blas_thread():
        search = Search(start, effort, tick)
        for change, errors, _ in search.steps():
            steps.append(
                Step(change.text, change.kind, errors.after, errors.gain, change.draft.formula(terms))
            )
    start_rmse, rmse, n_test = start.final_rmse(), search.scorer.final_rmse(), rows.batch.size - rows.choosing
    # A few wild rows can decide a cross-validation, so changes that the final rows do not bear out are left.
    advised = bool(steps) and rmse < start_rmse
    goes_on = advised and search.cut_short and effort is FULL
    notes = {
        f"The search ran on a random {percent(rows.share)} of the rows.": rows.share < 1,
        "The errors are weighted, as the fit is.": model.selection.weights is not None,
        "Each held-out level gets its own absorbed effect: errors are within levels.": rows.demeaned,
        "Gaps were filled, so fit the formula with impute=True too.": model.selection.impute and advised,
        "The fit is exact, so there is nothing to improve.": start.is_exact,
        "The search stopped at its limit. Run it again from this formula.": goes_on,
        f"With the changes, those rows are missed by {numbers.significant(rmse)}.": steps and not advised,
        f"With only {n_test} final rows, their error is rough.": n_test < _FEW_FINAL_ROWS,
        "The p-values of a formula that was chosen on the same rows are too small.": advised,
    }
    return Suggestion(
        steps[-1].formula if advised else model.formula,
        rmse if advised else start_rmse,
        model.formula,
        start_rmse,
        start.compared(start.own_squares).before,
        start.columns.unit,
        rows.description,
        rows.choosing,
        n_test,
        len(search.tried),
        [note for note, holds in notes.items() if holds],
        tuple(steps),
        model.pandas,
    )
