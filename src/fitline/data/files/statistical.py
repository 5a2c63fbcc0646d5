"""Stata and SPSS files."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fitline.data.files.limits import check_unpacked
from fitline.data.files.text import reading_errors
from fitline.data.frames import from_columns
from fitline.data.options import ReadOptions
from fitline.data.origin import Provenance
from fitline.data.table import Table
from fitline.errors import FitlineError, install_hint

_DURATION = re.compile(r"[DM]?TIME")
_PERIOD = re.compile("MOYR|QYR|WKYR")
_NUMBER_TYPES = {"float": np.float32, **dict.fromkeys(("double", "int8", "int16", "int32"), np.float64)}


def open_statistical(path: Path, stata: bool, options: ReadOptions, origin: Provenance) -> Table:
    try:
        import pyreadstat
    except ImportError:
        raise FitlineError(f"Stata and SPSS files need an extra. {install_hint('stata')}") from None
    reader: Any = pyreadstat.read_dta if stata else pyreadstat.read_sav
    read = partial(reader, str(path), output_format="dict", encoding=options.encoding)
    with reading_errors(origin.source):
        about = read(metadataonly=True)[1]
        size = 8 * (about.number_rows or 0) * len(about.column_names)
        check_unpacked(origin.source, max(path.stat().st_size, size))
        forms = about.original_variable_types.values()
        cells, about = read(extra_date_formats=[form for form in forms if _PERIOD.match(form or "")])
        # As times of day, SPSS's durations would start again after 24 hours.
        spans = [name for name, form in about.original_variable_types.items() if _DURATION.match(form or "")]
        seconds = read(usecols=spans, disable_datetime_conversion=True)[0] if spans else {}
    columns = {}
    for name, values in cells.items():
        is_number = isinstance(next((value for value in values if value is not None), 0), int | float)
        dtype = _NUMBER_TYPES.get(about.readstat_variable_types[name]) if is_number else object
        columns[name] = np.array(values, dtype)
    for name, values in seconds.items():
        columns[name] = (np.array(values, float) * 1e6).round().astype("m8[us]")
    remarks = {
        name: f"{name} has value labels but was read as numbers; write C({name}) for categories."
        for name in about.variable_value_labels
    }
    table = from_columns(columns, options, replace(origin, first_row=1, remarks=remarks))
    table.captions = {name: label for name, label in about.column_names_to_labels.items() if label}
    return table
