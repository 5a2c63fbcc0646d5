"""Random tables in random dialects read back as they were written, whole or streamed."""

import csv
import gzip
import io
import random
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from fitline.data.source import open_table, read

WORDS = ["Oslo", "São Paulo", "a, b", "c;d", 'say "hi"', "None", "x|y", "two\nlines"]
DATE_FORMS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%S"]


def random_column(rng, kind, rows, decimal):
    """The values, and the cells that stand for them."""
    if kind == "text":
        values = rng.choices(rng.sample(WORDS, 3), k=rows)
        return values, values
    if kind == "date":
        values = [datetime(2024, 1, 31) + timedelta(days=3 * row) for row in range(rows)]
        form = rng.choice(DATE_FORMS)
        return values, [value.strftime(form) for value in values]
    places = 0 if kind == "whole" else rng.choice([1, 2, 4])
    values = [round(rng.gauss(0, 3000), places) for _ in range(rows)]
    grouping = rng.choice(["", ","]) if places else ""
    marks = str.maketrans(",.", rng.choice([".,", "\xa0,"]) if decimal == "," else ",.")
    sign = rng.choice(["{}", "{}", "${}", "{} €", "{}%"])
    cells = [sign.format(f"{value:{grouping}.{places}f}".translate(marks)) for value in values]
    if "%" in sign:
        values = [float(Decimal(str(value)) / 100) for value in values]
    for row in rng.sample(range(1, rows - 1), rng.choice([0, rows // 5])):
        values[row], cells[row] = None, rng.choice(["NA", "?", "n/a", "#N/A"])
    return values, cells


def random_file(rng, rows):
    sep, decimal = rng.choice(",;\t| "), rng.choice(".,")
    kinds = ["decimal", *rng.choices(["decimal", "whole", "text", "date"], k=rng.randint(1, 5))]
    rng.shuffle(kinds)
    values, cells = zip(*(random_column(rng, kind, rows, decimal) for kind in kinds), strict=True)
    names = [f"{kind} {place}" for place, kind in enumerate(kinds)]
    out = io.StringIO(newline="")
    writer = csv.writer(out, delimiter=sep, lineterminator="\n", quoting=rng.choice([0, csv.QUOTE_ALL]))
    out.write(rng.choice(["", "", "A survey of things\n\n", "# Exported: 2025-08-02\n"]))
    writer.writerow(names)
    lines, line, blanks = [], out.getvalue().count("\n") + 1, rng.choice([0, 0.01, 0.5])
    for row in zip(*cells, strict=True):
        line += out.write("\n" * (rng.random() < blanks))
        lines.append(line)
        writer.writerow(row)
        line += 1 + "".join(row).count("\n")
    out.write(rng.choice(["", "", "\n\n", "\nSource: made up\n"]))
    end = rng.choice(["\n", "\r\n", "\r"])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    content = out.getvalue().replace("\n", end).encode(encoding)
    return (
        gzip.compress(content, 1) if rng.random() < 0.2 else content,
        dict(zip(names, values, strict=True)),
        lines,
    )


@pytest.mark.parametrize("seed", range(160))
def test_round_trip(seed, save, small_chunks):
    rng = random.Random(seed)
    content, columns, lines = random_file(rng, rng.randint(5, 30) if seed % 4 else 1500)
    table = open_table(save(content))
    assert read(table).to_dict(as_series=False) == columns
    assert table.row_labels(np.arange(len(lines))).tolist() == lines
