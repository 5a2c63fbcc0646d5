"""An awkward table gives one result, be it small, large, a workbook or cut into several files.

FITLINE_TABLES sets how many tables are tried.
"""

import os
import random
import re
from dataclasses import dataclass, field

import numpy as np
import pytest
import xlsxwriter

import fitline
from fitline.data.files import delimited, text

HEADER = ["g", "x", "y", "remark"]


@dataclass
class Case:
    """`data` is what should be fitted, perhaps only with `options`, after a stop that matches `stop`."""

    rows: list
    data: list
    stop: str = ""
    options: dict = field(default_factory=dict)
    can_be_cut: bool = True


def total(label, rows, of=sum):
    return [label, *(round(float(of([row[place] for row in rows])), 2) for place in (1, 2)), ""]


def blocks(rng, rows):
    cuts = sorted(rng.sample(range(2, len(rows) - 1, 2), min(len(rows) // 5, rng.randint(1, 30))))
    return [rows[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(rows)], strict=True)]


def anywhere(rng, rows):
    return rng.choice([1, len(rows) - 2, rng.randint(1, len(rows) - 2)])


def inserted(rng, rows, *others):
    place = anywhere(rng, rows)
    return [*rows[:place], *others, *rows[place:]]


def grand_total(rng, rows):
    row = total(rng.choice(["Total", "TOTAL:", "Sum", "All regions", "Grand total"]), rows)
    means = [total("Mean", rows, np.mean)] * rng.randint(0, 1)
    return Case(rng.choice([[*rows, row, *means], [row, *rows], [*rows, [], row]]), rows)


def subtotals(rng, rows):
    label, on_top = rng.choice(["Total", "SUBTOTAL", "Area {} Total", "Total area {}"]), rng.random() < 0.2
    written = []
    for number, block in enumerate(blocks(rng, rows)):
        row = total(label.format(number), block)
        written += [row, *block] if on_top else [*block, row]
    return Case(written + [total("Grand Total", rows)] * rng.randint(0, 1), rows)


def nested_totals(rng, rows):
    written, groups = [], blocks(rng, rows)
    for start in range(0, len(groups), 3):
        for number, block in enumerate(groups[start : start + 3], start):
            written += [*block, total(f"Town {number} total", block)]
        written.append(
            total(f"Land {start} total", [row for block in groups[start : start + 3] for row in block])
        )
    return Case([*written, total("Total", rows)], rows)


def level(rng, rows):
    label = rng.choice(["Total knee", "Subtotal gastrectomy", "Subtotal", "Average", "All", "Max"])
    start = rng.choice([0, len(rows) // 2])
    for row in rng.sample(rows[start:], rng.choice([3, len(rows) // 3])):
        row[0] = label
    return Case(rows + [total("Total", rows)] * rng.randint(0, 1), rows)


def false_total(rng, rows):
    row, choice = ["Total", 1e5 + 0.37, -1e5 - 0.11, ""], rng.choice(["skip", "keep"])
    written = rng.choice([[*rows, row], inserted(rng, rows, row)])
    return Case(written, written if choice == "keep" else rows, "may be data or a total", {"totals": choice})


def foreign_subtotals(rng, rows):
    written, on_top = [], rng.random() < 0.4
    for number, block in enumerate(blocks(rng, rows)):
        row = total(f"Gebiet {number}", block)
        written += [row, *block] if on_top else [*block, row]
    written.append(total(rng.choice(["", "Grand Total"]), rows))
    return Case(written, rows, "may be data or a total", {"totals": "skip"})


def statistics(rng, rows):
    figures = [total("Mean", rows, np.mean), total("St. Dev.", rows, np.std), total("n", rows, len)]
    return Case(rows + figures[: rng.randint(2, 3)], rows, "may be data or a total", {"totals": "skip"})


def notes(rng, rows):
    intruder = rng.choice([[HEADER], [["# recalibrated"]], [[], HEADER], [[], []], [["Page 2"], HEADER]])
    foot = rng.choice([[], [[], ["Source: a survey"]], [["* provisional"]]])
    return Case(inserted(rng, rows, *intruder) + foot, rows, can_be_cut=intruder[0] == HEADER and not foot)


def second_table(rng, rows):
    first, second = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    number = rng.randint(1, 2)
    between = rng.choice([[[], ["By year"], HEADER], [[], ["h", "x", "y", "aside"]]])
    chosen = first if number == 1 else second
    return Case([*first, *between, *second], chosen, "more than one table", {"table": number}, False)


def quotes(rng, rows):
    for row in rng.sample(rows, rng.choice([1, 3, len(rows)])):
        row[3] = rng.choice(
            ['5" nail', '"a, b; c"', '"due\nSubtotal due"', '"say ""hi"""', '"Big" Jim', ' "x,;y"']
        )
    return Case(rows, rows)


def stray_word(rng, rows):
    rows[anywhere(rng, rows)][2] = "oops"
    return Case(rows, [row for row in rows if row[2] != "oops"], "'oops'", {"missing": ["oops"]})


def gaps(rng, rows):
    for row in rng.sample(rows, len(rows) // 5):
        row[rng.randint(1, 2)] = rng.choice(["", "NA"])
    return Case(rows, [row for row in rows if not {"", "NA"} & set(row[1:3])])


HABITS = [
    grand_total,
    subtotals,
    nested_totals,
    level,
    false_total,
    foreign_subtotals,
    statistics,
    notes,
    second_table,
    quotes,
    stray_word,
    gaps,
]


def written(rows, sep, end):
    def cell(value):
        return str(value).replace(".", ",") if isinstance(value, float) and sep == ";" else str(value)

    return "".join(sep.join(map(cell, row)) + "\n" for row in [HEADER, *rows]).replace("\n", end)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FITLINE_TABLES", 96))))
def test_one_result(seed, save, tmp_path, monkeypatch):
    rng = random.Random(seed)
    centre, count = rng.choice([0, 50]), rng.choice([16, 60, 500, 1500])
    xs = [round(rng.gauss(centre, 9), 2) for _ in range(count)]
    rows = [[rng.choice("abc"), x, round(2 * x + rng.gauss(0, 9), 2), "fine"] for x in xs]
    case = HABITS[seed % len(HABITS)](rng, rows)
    dialect = rng.choice(",;\t"), rng.choice(["\n", "\r\n"])
    expected = np.polyfit([row[1] for row in case.data], [row[2] for row in case.data], 1)[::-1]

    def check(source):
        if case.stop:
            with pytest.raises(fitline.FitlineError, match=re.escape(case.stop)):
                fitline.ols("y ~ x", source)
        fit = fitline.ols("y ~ x", source, **case.options)
        assert fit.n == len(case.data)
        assert list(fit.coef) == pytest.approx(expected, rel=1e-7, abs=1e-9)

    path = save(written(case.rows, *dialect))
    check(path)
    if count < 1000:
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([HEADER, *case.rows]):
                sheet.write_row(number, 0, row)
        check(tmp_path / "book.xlsx")
    with monkeypatch.context() as patch:
        patch.setattr(delimited, "polars_is_stuck", lambda: True)
        check(path)
    monkeypatch.setattr(text, "SMALL_FILE", 12_000)
    monkeypatch.setattr(text, "CHUNK", rng.randint(1000, 9000))
    padding = [
        [*row[:3], row[3] + " " * (24_000 // count) * (row[3] == "fine")] if len(row) > 3 else row
        for row in case.rows
    ]
    check(save(written(padding, *dialect), "large.csv"))
    if case.can_be_cut:
        cuts = sorted({rng.randint(4, len(case.rows) - 4), rng.choice([4, len(case.rows) - 4])})
        cuts = cuts[:1] if cuts[-1] - cuts[0] < 4 else cuts
        parts = zip([0, *cuts], [*cuts, None], strict=True)
        check([save(written(case.rows[start:stop], *dialect), f"part{start}.csv") for start, stop in parts])
