"""The model file: versioned JSON that holds a fitted model, none of its rows, and nothing that runs."""

import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fitline.atomic import refuse_inputs, replacing
from fitline.errors import FitlineError, check_path
from fitline.fitting.family import Family
from fitline.fitting.model import Model
from fitline.formula.block import Block, CodedColumns
from fitline.output.groups import family_parts
from fitline.output.summary import summary_data, summary_parts
from fitline.schema import MismatchError
from fitline.storage.families import family_content, read_family
from fitline.storage.version_1 import migrated
from fitline.storage.version_2 import model_content, read_model
from fitline.version import __version__

FORMAT, VERSION = "fitline model", 2
MOST_BYTES = 1 << 33
_ENVELOPE = ("format", "version", "written_by", "sha256")


def save(fitted: Model | Family, path: str | os.PathLike[str]) -> None:
    check_path(path)
    origin = fitted if isinstance(fitted, Model) else fitted.origin
    refuse_inputs([path], origin.frame.table.paths if origin and origin.frame else ())
    content = {"format": FORMAT, "version": VERSION, "written_by": f"fitline {__version__}"}
    content |= model_content(fitted) if isinstance(fitted, Model) else family_content(fitted)
    text = json.dumps(content | {"sha256": checksum(content)}, indent=1, allow_nan=False)
    if len(text) > MOST_BYTES:
        raise FitlineError(
            f"The model would take over {MOST_BYTES >> 30} GB, the limit for a file. Save fewer groups."
        )
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="ascii")


def checksum(content: dict[str, Any]) -> str:
    """Of the data and not of its layout, so that a file survives new line ends or indentation."""
    covered = {key: value for key, value in content.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(covered, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def read_file(path: str | os.PathLike[str]) -> Model | Family:
    content = _content(path)
    version = content.get("version")
    if type(version) is int and version > VERSION:
        raise FitlineError(
            f"{path} is in version {version} of the model format, which is newer than this fitline reads "
            f"(version {VERSION}). Upgrade fitline."
        )
    if type(version) is not int or version < 1:
        raise _damaged(path, "it has no valid version")
    try:
        if content.get("sha256") != checksum(content):
            raise MismatchError("its checksum")
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            if version == 1:
                return _tried(read_model(migrated(content)))
            content = {key: value for key, value in content.items() if key not in _ENVELOPE}
            if "groups" not in content:
                return _tried(read_model(content))
            family = read_family(content)
            family_parts(family)
            for model in family.models.values():
                _tried(model)
            return family
    except MismatchError as error:
        raise _damaged(path, f"{error} is wrong") from None
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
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


def _tried(model: Model) -> Model:
    """Parts that do not belong together fail here, and not in the user's hands."""
    design = model.design
    cells = [
        CodedColumns(at, design.width(block), np.zeros(1, np.intp))
        for block, at in design.cell_blocks.items()
    ]
    if model.covariance:
        model.covariance.of_predictions(Block([np.ones((len(design.dense_blocks), 1))], 1, None, cells))
    summary_data(model)
    summary_parts(model)
    return model
