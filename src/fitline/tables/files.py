"""Opening files by name."""

import csv
from pathlib import Path

import numpy as np

from fitline.tables.examples import find_example
from fitline.tables.frames import from_columns
from fitline.tables.options import ReadOptions
from fitline.tables.origin import Origin
from fitline.tables.table import Table


def open_paths(names: list[str], options: ReadOptions) -> Table:
    name = names[0]
    example = find_example(name.removeprefix("example:")) if name.startswith("example:") else None
    path = example.path if example else Path(name)
    header, *rows = csv.reader(path.read_text().splitlines())
    columns = dict(zip(header, np.array(rows, object).T, strict=True))
    table = from_columns(columns, options, Origin(name, [path], typed=False, row_word="line", first_row=2))
    table.captions = example.captions if example else {}
    return table
