"""What every fitting function does with its arguments."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache, lru_cache
from numbers import Real
from typing import Any, TypedDict

import numpy as np

from fitline.covariance.kind import covariance_type
from fitline.data.batch import Kind
from fitline.data.options import ReadKeywords
from fitline.errors import FitlineError, check_choice, check_options, check_whole
from fitline.fitting.frame import ModelFrame, model_frame
from fitline.fitting.pipeline import fit_model
from fitline.fitting.procedure import Procedure
from fitline.methods.method import FoldingMethod, Method
from fitline.resampling.scheme import FoldOptions, FoldScheme
from fitline.results.fit import announced


class RowOptions(ReadKeywords, total=False):
    intercept: bool | None
    weights: Any
    frequency_weights: Any
    where: str | None
    time: Any
    panel: Any
    impute: bool
    y: str | None
    x: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    factor: str | Sequence[str] | None


class HoldoutOptions(TypedDict, total=False):
    test_size: float | None
    seed: int
    shuffle: bool


class SharedOptions(RowOptions, HoldoutOptions, total=False):
    """What every fitting function takes. `fitline.ols` describes them."""

    by: str | Sequence[str] | None


@cache
def _options_of(kind: type[Method]) -> tuple[list[str], list[str]]:
    """The method's own options, and all that its function takes."""
    own = [field.name for field in fields(kind) if field.name not in ("scheme", "subject")]
    folding = list(FoldOptions.__annotations__) * issubclass(kind, FoldingMethod)
    return own, [
        *own,
        *folding,
        *["se"] * bool(kind.default_se),
        *SharedOptions.__annotations__,
        *kind.also_takes,
    ]


def fit_with(kind: type[Method], function: str, formula: Any, data: Any, options: Mapping[str, Any]) -> Any:
    """A `Fit`, or with `by` a `Fits`. `function` is the public name that was called."""
    if _may_be_several(formula, data) and (fits := _fit_several(kind, function, formula, data, options)):
        return fits
    presume = formula is None and not any(options.get(name) is not None for name in ("by", "test_size"))
    frame, procedure, by = bound_call(kind, function, formula, data, options, presume=presume)
    if frame.choice and frame.choice.is_presumed:
        # The fit's own pass shows whether there were gaps, which spares a clean table a pass to count them.
        with suppress(FitlineError):
            if not (model := fit_model(frame, procedure)).n_dropped:
                return announced(model, stacklevel=4)
        rest = {name: value for name, value in options.items() if name not in ReadKeywords.__annotations__}
        frame = bound_call(kind, function, None, frame.table, rest)[0]
    if not by:
        return announced(fit_model(frame, procedure), stacklevel=4)
    from fitline.fitting.groups import fit_groups
    from fitline.results.fits import announced_fits

    return announced_fits(fit_groups(frame, by, procedure), stacklevel=4)


def _may_be_several(formula: Any, y: Any) -> bool:
    if isinstance(formula, str | None):
        return formula is not None and "cbind" in formula
    if isinstance(y, list | tuple):
        return bool(y) and isinstance(y[0], list | tuple | np.ndarray) and np.size(y[0]) > 1
    shape: Any = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _fit_several(
    kind: type[Method], function: str, formula: Any, data: Any, options: Mapping[str, Any]
) -> Any:
    """One fit for each response; None if there is only one after all."""
    from fitline.fitting.response_input import many_responses
    from fitline.fitting.responses import fit_responses
    from fitline.results.fits import announced_fits

    reading: Any = {name: value for name, value in options.items() if name in ReadKeywords.__annotations__}
    rest = {name: value for name, value in options.items() if name not in reading}
    calls: list[Any] = []

    def bind(model: Any, data: Any, **naming: Any) -> ModelFrame:
        frame, *call = bound_call(kind, function, model, data, rest, **naming)
        calls[:] = call
        return frame

    if (many := many_responses(formula, data, reading, bind)) is None:
        return None
    _ = many.frames[0]
    procedure, by = calls
    return announced_fits(fit_responses(many, replace(procedure, options=options), by), stacklevel=5)


def _procedure(kind: type[Method], function: str, options: Mapping[str, Any]) -> Procedure:
    own, known = _options_of(kind)
    if "se" in options and not kind.default_se:
        raise FitlineError(
            f"{function} gives no standard errors, so it takes no se. Use fitline.ols for tests."
        )
    check_options(options, known)
    settings = {name: options[name] for name in own if name in options}
    if folding := issubclass(kind, FoldingMethod):
        settings["scheme"] = FoldScheme.of(options)
    method, errors = kind(**settings), covariance_type(options.get("se", kind.default_se or "classical"))
    if errors.kind != kind.default_se:
        method.check_errors(errors.kind, errors.allows_dependence)
    return Procedure(method, errors, *_holdout(options, folding or "seed" in own), function, options)


@lru_cache(maxsize=32)
def _default_procedure(kind: type[Method], function: str) -> Procedure:
    return _procedure(kind, function, {})


def bound_call(
    kind: type[Method], function: str, formula: Any, data: Any, options: Mapping[str, Any], **naming: Any
) -> tuple[ModelFrame, Procedure, list[str]]:
    """The checked arguments: the rows, what to do with them, and the columns to group them by."""
    procedure = _procedure(kind, function, options) if options else _default_procedure(kind, function)
    method, errors = procedure.method, procedure.errors
    by = group_columns(options.get("by"))
    required = {**dict.fromkeys(by, Kind.TEXT), **errors.required, **method.required}
    rows = {name: value for name, value in options.items() if name in RowOptions.__annotations__}
    frame = model_frame(
        formula, data, required, method.vectors, by=by, instrumented=kind.instrumented, **naming, **rows
    )
    if frame.terms.absorbed and not kind.absorbs:
        name = "Gradient descent" if function == "ols" else function
        raise FitlineError(
            f"{name} cannot absorb the factors after |: taking out each level's mean is right only for exact "
            "least squares. Write them as terms, as in + C(firm), or use fitline.ols with its exact solver."
        )
    return frame, procedure, by


def group_columns(by: Any) -> list[str]:
    if by is None:
        return []
    names = list(by) if isinstance(by, list | tuple) else [by]
    if not all(isinstance(name, str) for name in names):
        raise FitlineError("by names a column, or several. Add the groups to the data as a column.")
    return list(dict.fromkeys(names))


def _holdout(options: Mapping[str, Any], seeded: bool) -> tuple[float | None, int | None]:
    size, seed, shuffle = options.get("test_size"), options.get("seed", 0), options.get("shuffle", True)
    check_whole("seed", seed, 0, 2**63)
    check_choice("shuffle", shuffle, (True, False))
    if size is None:
        if (seed and not seeded) or not shuffle:
            raise FitlineError("The seed and the shuffle choose the rows to hold out. Give a test size too.")
        return None, None
    if not (isinstance(size, Real) and 0 < float(size) < 1):
        raise FitlineError(f"test_size must be between 0 and 1, not {size!r}. For a fifth, write 0.2.")
    check_whole("seed", seed, 0, 2**32 - 1)
    return float(size), int(seed) if shuffle else None
