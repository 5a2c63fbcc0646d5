"""`fitline.compare`: one model fitted four ways."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from time import perf_counter
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitline.data.batch import Array, Batch
from fitline.document import numbers
from fitline.document.model import Grid, Heading, Part, bullets
from fitline.document.printable import Printable
from fitline.errors import FitlineError, check_options, install_hint
from fitline.estimation.agreement import ENOUGH_DIGITS, agreeing_digits, relative_differences
from fitline.fitting.model import Model
from fitline.formula.block import Block
from fitline.inference.grid import ReferenceGrid
from fitline.methods.descent import GradientDescent
from fitline.methods.method import Method
from fitline.methods.ols import LeastSquares
from fitline.moments.summarise import Summariser
from fitline.records import record
from fitline.resampling.holdout import held_out_blocks
from fitline.results.entry import HoldoutOptions, RowOptions, fit_with
from fitline.results.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CELLS = 100_000_000
"""The peers need the whole design matrix in memory, several times over."""
_TERMS_SHOWN = 30
_QUICK_SECONDS = 0.3


@dataclass(frozen=True)
class Contender:
    """What one method found."""

    coef: Array
    """In the order of the terms, the intercept first; NaN for an aliased term."""
    test_rmse: float
    seconds: float
    digits: int
    """On how many digits its worst coefficient agrees with the exact one."""


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """What `fitline.compare` returns. Print it, plot it, or look up `methods` by name."""

    fit: Fit
    """The exact fit of the training rows."""
    methods: Mapping[str, Contender]
    remarks: tuple[str, ...]

    @property
    def digits(self) -> int:
        """On how many digits all the methods agree."""
        return min(method.digits for method in self.methods.values())

    @property
    def notes(self) -> list[str]:
        return [*self.fit.notes, *self.remarks]

    def to_dict(self) -> dict[str, Any]:
        """The same as `fitline compare --json`.

        >>> import fitline
        >>> list(fitline.compare("Y ~ X", "example:gmc_pickup").to_dict()["methods"]["gd"])
        ['coef', 'test_rmse', 'seconds', 'digits']
        """
        fit = self.fit._model
        return numbers.plain(
            {
                "formula": fit.formula,
                "terms": fit.terms,
                "n_train": fit.estimate.tally.rows,
                "n_test": fit.holdout.n_test if fit.holdout else 0,
                "digits": self.digits,
                "methods": {name: vars(method) for name, method in self.methods.items()},
                "holdout": fit.holdout and fit.holdout.to_dict(),
                "notes": self.notes,
            }
        )

    def plot(self, *, ax: Any = None) -> "Figure":
        """Each method's line, or with several predictors its coefficients, above their differences.

        >>> import fitline
        >>> fitline.compare("Y ~ X", "example:gmc_pickup").plot().axes[1].get_ylabel()
        'Difference from exact'
        """
        from fitline.output.plots.comparison import coefficients_plot, lines_plot
        from fitline.output.plots.fitted import profile_of

        fit, (moments, solution) = self.fit._model, self.fit._model.least_squares("A comparison")
        kept = solution.kept
        exact, *others = (method.coef for method in self.methods.values())
        title = f"{fit.formula}\n{self._verdict}"
        if profile := profile_of(fit):
            scatter, predictor, x = profile
            design = _matrix(ReferenceGrid(fit, {}).rows({predictor: x})[1], fit.design.slots[kept])
            lines = {name: design @ method.coef[kept] for name, method in self.methods.items()}
            gaps = [design @ (coef - exact)[kept] for coef in others]
            return lines_plot(ax, scatter, x, lines, gaps, title)
        places = np.flatnonzero(kept & (fit.design.slots > 0))
        spreads = np.sqrt(moments.centred(fit.design.slots[places]).products.diagonal() / moments.weight)
        shown = np.sort(np.argsort(-np.abs(exact[places] * spreads))[:_TERMS_SHOWN])
        if len(shown) < len(places):
            title += f"; the {len(shown)} largest of {len(places):,} terms"
        places, spreads = places[shown], spreads[shown]
        return coefficients_plot(
            ax,
            [fit.terms[place] for place in places],
            {name: method.coef[places] * spreads for name, method in self.methods.items()},
            [relative_differences(coef, solution, moments)[places] for coef in others],
            f"Change in {fit.response} per SD of the term",
            title,
        )

    @property
    def _verdict(self) -> str:
        if self.digits >= ENOUGH_DIGITS:
            return f"The {len(self.methods)} methods agree to {self.digits} digits"
        astray = [name for name, method in self.methods.items() if method.digits < ENOUGH_DIGITS]
        return f"Fewer than {ENOUGH_DIGITS} digits agree with the exact fit for {', '.join(astray)}"

    def _parts(self) -> list[Part]:
        fit, methods = self.fit, self.methods.values()
        rows = [
            [term, *(numbers.number(m.coef[place], 9) if kept else "aliased" for m in methods)]
            for place, (term, kept) in enumerate(zip(fit.terms, ~np.isnan(fit.coef), strict=True))
        ]
        rows.append([""] * (1 + len(methods)))
        if fit.holdout:
            rows.append(["test RMSE", *(numbers.number(method.test_rmse, 9) for method in methods)])
        rows.append(["time, ms", *(f"{1000 * method.seconds:,.2f}" for method in methods)])
        rows.append(["digits agreeing", "", *(str(method.digits) for method in list(methods)[1:])])
        return [
            Heading(f"Methods compared: {fit.formula}"),
            Grid(["", *self.methods], rows),
            f"{self._verdict}.",
            *(fit.holdout._parts() if fit.holdout else ()),
            *bullets(self.notes, "Notes"),
        ]


@record
class _Inputs:
    """Some rows as every method gets them. `x` has no column for the intercept."""

    x: Array
    y: Array
    weights: Array | None
    intercept: bool

    def rmse(self, coef: Array) -> float:
        errors = self.y - self.x @ coef[self.intercept :] - coef[0] * self.intercept
        return math.sqrt(np.average(errors**2, weights=self.weights))


def _own(rows: _Inputs, method: type[Method]) -> Array:
    fit = fit_with(method, "ols", rows.x, rows.y, {"intercept": rows.intercept, "weights": rows.weights})
    return np.nan_to_num(fit.coef)


def _scikit_learn(rows: _Inputs) -> Array:
    from sklearn.linear_model import LinearRegression

    model = LinearRegression(fit_intercept=rows.intercept).fit(rows.x, rows.y, rows.weights)
    return np.append([model.intercept_] * rows.intercept, model.coef_)


def _statsmodels(rows: _Inputs) -> Array:
    from statsmodels.regression.linear_model import OLS, WLS

    x = np.column_stack([np.ones(len(rows.y)), rows.x]) if rows.intercept else rows.x
    return (OLS(rows.y, x) if rows.weights is None else WLS(rows.y, x, rows.weights)).fit().params


# Each with the module that it needs, which is imported before the clock starts.
_METHODS: dict[str, tuple[str, Callable[[_Inputs], Array]]] = {
    "exact": ("fitline", lambda rows: _own(rows, LeastSquares)),
    "gd": ("fitline", lambda rows: _own(rows, GradientDescent)),
    "scikit-learn": ("sklearn.linear_model", _scikit_learn),
    "statsmodels": ("statsmodels.regression.linear_model", _statsmodels),
}


class CompareOptions(RowOptions, HoldoutOptions, total=False):
    pass


def compare(formula: Any, data: Any = None, **options: Unpack[CompareOptions]) -> Comparison:
    """Fit the same rows exactly, by gradient descent, with scikit-learn and with statsmodels.

    The arguments are those of `fitline.ols`, but `test_size` is 0.2 by default. Every method is timed on the
    same ready-made matrix.

    >>> import fitline
    >>> comparison = fitline.compare("Y ~ X", "example:auto_insurance")
    >>> comparison.methods["gd"].coef.round(3), comparison.digits >= 6
    (array([19.285,  3.346]), True)
    """
    check_options(options, CompareOptions.__annotations__)
    result = fit_with(LeastSquares, "ols", formula, data, {"test_size": 0.2, **options})
    if not isinstance(result, Fit):
        raise FitlineError("compare takes one response. Name one.")
    fit, (moments, solution) = result._model, result._model.least_squares("A comparison")
    training, *test = _arrays(fit)
    methods, remarks = {}, []
    for name, (module, method) in _METHODS.items():
        try:
            import_module(module.partition(".")[0])
            import_module(module)
        except ImportError:
            remarks.append(f"{name} is not installed, so it was left out. {install_hint('compare')}")
            continue
        with warnings.catch_warnings(record=True, action="always") as caught:
            found, seconds = _timed(method, training)
        remarks += dict.fromkeys(f"{name}: {warning.message}" for warning in caught)
        if name == "exact":  # The fit itself has the low-order bits of powers, which the matrix has lost.
            found = fit.coef[solution.kept]
        coef = solution.padded(found)
        digits = agreeing_digits(relative_differences(coef, solution, moments))
        methods[name] = Contender(coef, test[0].rmse(found) if test else math.nan, seconds, digits)
    return Comparison(result, methods, tuple(remarks))


def _timed(method: Callable[[_Inputs], Array], rows: _Inputs) -> tuple[Array, float]:
    """A quick job is run three times, since its first call mostly measures warming up."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < _QUICK_SECONDS:
        start = perf_counter()
        coef = method(rows)
        times.append(perf_counter() - start)
    return coef, min(times)


def _matrix(block: Block, slots: Array) -> Array:
    """These slots as columns. The block may lack the response."""
    count = max(
        int(slots.max()) + 1, block.dense_slots, *(cells.offset + cells.width for cells in block.cells)
    )
    return block.expanded(np.zeros(block.dense_slots), count)[0, slots].T


def _arrays(fit: Model) -> list[_Inputs]:
    """The training rows and any test rows, without the aliased columns, which the peers would share out."""
    design, selection, slots = fit.design, fit.selection, fit.design.slots[~np.isnan(fit.coef)]
    intercept, slots = design.terms.intercept, slots[slots > 0]
    if not len(slots):
        raise FitlineError("There is no slope to compare. Add a predictor that varies.")
    rows = fit.estimate.tally.rows + (fit.holdout.n_test if fit.holdout else 0)
    if rows * design.slot_count > MAX_CELLS:
        raise FitlineError(
            f"The peers need the whole design in memory, and {rows:,} rows by {design.slot_count:,} columns "
            f"is over the limit of {MAX_CELLS:,} cells. Compare a sample, or use fitline fit."
        )
    training = Summariser(design, selection)

    def work(batch: Batch) -> list[tuple[Array, Array, Array]]:
        blocks = [training.block(batch)[0], *held_out_blocks(fit.estimate, batch)]
        return [(_matrix(block, slots), block.response(), block.row_weights()) for block in blocks]

    parts = []
    for pieces in zip(*fit.data("A comparison").map(training.wanted, work), strict=True):
        x, y, weights = map(np.concatenate, zip(*pieces, strict=True))
        parts.append(_Inputs(x, y, None if selection.weights is None else weights, intercept))
    return parts
