"""The model file: versioned JSON that holds a fitted model, none of its rows, and nothing that runs."""

import hashlib
import json
import os
import re
import warnings
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fitline import __version__
from fitline.atomic import refuse_inputs, replacing
from fitline.data.batch import Kind
from fitline.document import numbers
from fitline.errors import FitlineError
from fitline.formula.learn import checked_design, states_from_version_1
from fitline.formula.selection import Selection
from fitline.formula.terms import terms_with_kinds
from fitline.models.descent import Descent
from fitline.models.holdout import Holdout
from fitline.models.model import Model
from fitline.models.saving.codec import Decoder, Encoder, MismatchError
from fitline.models.saving.soundness import check_sound

FORMAT, VERSION = "fitline model", 1
MOST_BYTES = 1 << 33

# The only classes that a file can ask for: each kind's module in fitline.models, and its name there.
_KINDS = {
    "least squares": ("fit", "Fit"),
    "cross-validated": ("choice.cross_validation", "CrossValidation"),
    "penalised": ("choice.penalised", "PenalisedFit"),
    "least angle": ("choice.lars", "LarsFit"),
    "subset": ("choice.subset", "SubsetFit"),
}
_SAVED_APART = ("design", "selection", "table")
_QUOTED_LINE = re.compile(r"""(Skipped .*?): ['"].*""", re.DOTALL)


@dataclass(frozen=True)
class Recipe:
    """What it takes to turn new rows into the model's columns."""

    formula: str
    expanded: str
    kinds: dict[str, Kind]
    levels: dict[str, tuple[str, ...]]
    spreads: dict[str, Any]
    weights: str | None
    frequency: bool
    required: dict[str, Kind]


def save(model: Model, path: str | os.PathLike[str]) -> None:
    refuse_inputs([path], model.table.paths if model.table else ())
    design, selection, terms = model.design, model.selection, model.design.terms
    recipe = Recipe(
        terms.formula,
        terms.expanded,
        terms.kinds,
        dict(design.levels),
        dict(design.states),
        selection.weights,
        selection.frequency,
        dict(selection.required),
    )
    # A note on a skipped line quotes it, and so may hold cells of any column.
    model = replace(model, remarks=tuple(_QUOTED_LINE.sub(r"\1.", remark) for remark in model.remarks))
    encoder = Encoder()
    content = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"fitline {__version__}",
        "kind": {name: kind for kind, (_, name) in _KINDS.items()}[type(model).__name__],
        "coefficients": numbers.plain(dict(zip(model.terms, model.coef, strict=True))),
        "recipe": encoder.fields_of(recipe, "recipe"),
        "model": encoder.fields_of(model, "model", without=_SAVED_APART),
    }
    text = json.dumps(content | {"sha256": checksum(content)}, indent=1, allow_nan=False)
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="ascii")


def checksum(content: dict[str, Any]) -> str:
    """Of the data and not of its layout, so that a file survives new line ends or indentation."""
    covered = {key: value for key, value in content.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(covered, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. It predicts and updates, but holds no rows to plot or diagnose.

    >>> import fitline
    >>> fitline.ols("Y ~ X", "example:auto_insurance").save("model.json")
    >>> fitline.load("model.json").predict({"X": [10]}).round(2)
    array([54.13])
    """
    content = _content(path)
    version = content.get("version")
    if type(version) is int and version > VERSION:
        raise FitlineError(
            f"{path} is in version {version} of the model format, which is newer than this fitline reads "
            f"(version {VERSION}). Upgrade fitline."
        )
    if version != VERSION:
        raise _damaged(path, "it has no valid version")
    try:
        if content.get("sha256") != checksum(content):
            raise MismatchError("its checksum")
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return _model(content)
    except MismatchError as error:
        raise _damaged(path, f"{error} is wrong") from None
    except (ArithmeticError, AssertionError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise _damaged(path, "its parts do not fit together") from error


def _content(path: str | os.PathLike[str]) -> dict[str, Any]:
    if not isinstance(path, str | os.PathLike):
        raise FitlineError(f"load takes the name of a model file, not {type(path).__name__}.")
    foreign = FitlineError(f"{path} is not a fitline model. Make one with --save, or fit.save() in Python.")
    try:
        with Path(path).expanduser().open("rb") as stream:
            if os.fstat(stream.fileno()).st_size > MOST_BYTES:
                raise FitlineError(f"{path} is over {MOST_BYTES >> 30} GB, the limit for a model file.")
            # Data named by mistake is refused before it is read.
            start = stream.read(256)
            if not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                raise foreign
            text = start + stream.read()
    except OSError as error:
        raise FitlineError(f"Cannot read the model {path}: {error.strerror}. Check its name.") from None
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise (_damaged(path, "it is not complete JSON") if FORMAT.encode() in start else foreign) from None
    if content.get("format") != FORMAT:
        raise foreign
    return content


def _damaged(path: str | os.PathLike[str], cause: str) -> FitlineError:
    return FitlineError(
        f"The model file {path} is damaged: {cause}. Use another copy, or fit and save again."
    )


def _model(content: dict[str, Any]) -> Model:
    if str(content.get("kind")) not in _KINDS:
        raise MismatchError("its kind")
    module, name = _KINDS[content["kind"]]
    kind = getattr(import_module(f"fitline.models.{module}"), name)
    decoder = Decoder({"Descent": Descent, "Holdout": Holdout})
    recipe: Recipe = decoder.built(Recipe, content.get("recipe"), "recipe")
    terms = replace(terms_with_kinds(recipe.expanded, recipe.kinds), formula=recipe.formula)
    states = states_from_version_1(terms, recipe.spreads)
    model: Model = decoder.built(
        kind,
        content.get("model"),
        "model",
        design=checked_design(
            terms, recipe.levels, states if len(states) == len(terms.learners) else recipe.spreads
        ),
        selection=Selection(recipe.weights, recipe.frequency, recipe.required),
        table=None,
    )
    check_sound(model)
    return model
