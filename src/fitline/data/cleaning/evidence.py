"""Gathering as much of a column's cells as it takes to decide how to read it."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

import numpy as np

from fitline.data.batch import Kind
from fitline.data.cleaning.decide import DATE_NAME
from fitline.data.cleaning.spelling import Spelling, Tally
from fitline.data.options import ReadOptions
from fitline.data.stored import BULK_CELLS, Stored

_FEW = 12


def first_look(
    name: str, tally: Tally, cells: list[Any], later: Callable[[], list[Any]], cheap: bool
) -> bool:
    """Tally the first cells, and say if they are enough to go on. `cheap` describes the `later` ones."""
    began_as_text = tally.add(cells).kind is Kind.TEXT
    if began_as_text:
        look_further = cheap
    else:  # Sorted rows can start with levels that happen to be numbers.
        look_further = len(tally.distinct_numbers) < _FEW and len(list(groupby(map(str, cells)))) < _FEW
    if look_further:
        tally.add(later())
    if tally.kind is Kind.TEXT:
        return began_as_text and tally.words > 10 * (tally.numbers + tally.dates)
    may_be_serials = 0 < tally.numbers == tally.compact_dates and not DATE_NAME.search(name)
    return not (tally.is_empty or tally.words or may_be_serials)


def consult(tally: Tally, blocks: Iterable[Stored], so_far: Spelling | None) -> bool:
    """Tally the whole column, and say so, or only as much as makes a choice that was open `so_far`."""
    for column in blocks:
        if (
            len(column) > BULK_CELLS
            and column.text is not None
            and column.text.approx_n_unique() > BULK_CELLS
        ):
            from fitline.data.cleaning.bulk import tally_in_bulk

            tally_in_bulk(tally, column.text)
        else:
            codes, cells = column.distinct
            step = len(cells) // (2 * BULK_CELLS) + 1 if tally.words else 1
            tally.add(cells[::step], (step * np.bincount(codes + 1, None, len(cells) + 1)[1::step]).tolist())
        if so_far and not so_far.decimal and tally.marks:
            return False
        if so_far and not so_far.date_order and tally.date_order(None, False):
            return False
    return True


def is_sure_of(mark: str, cells: list[Any], options: ReadOptions) -> bool:
    """Whether these are numbers with this decimal mark."""
    try:
        shown = mark in "".join(cells)
    except TypeError:
        shown = any(isinstance(cell, str) and mark in cell for cell in cells)
    tally = Tally(options).add(cells if shown else [])
    return tally.kind is Kind.NUMBER and 2 * tally.marks[mark] > tally.marks.total()
