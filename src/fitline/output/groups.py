"""The tables and the summary of one fit a group."""

from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.data.table import result_frame
from fitline.document import numbers
from fitline.document.model import Facts, Grid, Heading, Part, bullets
from fitline.errors import listing
from fitline.fitting.family import Family
from fitline.fitting.variants import Variants
from fitline.output.summary import coefficient_grid, records, selection_facts

_MOST_ROWS_SHOWN = 200
_MOST_NOTES_SHOWN = 12


def keyed_table(family: Family, groups: Array, columns: dict[str, Array]) -> Any:
    """The columns between their groups' keys and notes."""
    notes, keys = np.full(len(family.labels), None, object), {}
    notes[list(family.noted)] = list(family.noted.values())
    columns = columns | {"note": notes[groups]}
    for name, values in zip(family.by, family.key_columns, strict=True):
        while name in columns or name in keys:
            name += "_"
        keys[name] = np.array(values, object if isinstance(values[0], str) else None)[groups]
    frame = result_frame(keys | columns, family.shared.pandas)
    return frame if family.shared.pandas else frame.cast({"note": str})


def _plain_records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    nothing: Any = None
    return records(
        {n: np.where(np.isfinite(c), c, nothing) if c.dtype.kind == "f" else c for n, c in columns.items()}
    )


def family_data(family: Family) -> dict[str, Any]:
    owners, columns = family.coefficients(0.95)
    starts = np.searchsorted(owners, np.arange(len(family.labels) + 1))
    terms, overall = _plain_records(columns), _plain_records(family.statistics)
    groups = [
        {
            "group": {name: keys[group] for name, keys in zip(family.by, family.key_columns, strict=True)},
            **overall[group],
            "reason": family.reasons.get(group),
            "notes": family.group_notes.get(group, []),
            "terms": [] if group in family.reasons else terms[starts[group] : starts[group + 1]],
        }
        for group in range(len(family.labels))
    ]
    head = {"formula": family.shared.formula, "by": list(family.by), "se_type": family.shared.se_type}
    return head | {"notes": list(family.remarks), "groups": groups}


def _chosen_rows(family: Family) -> list[tuple[str, str]]:
    """The condition and the weights, which all the fits share."""
    known = family.origin.frame if family.origin else next(iter(family.models.values()), None)
    return selection_facts(known.selection) if known else []


def family_parts(family: Family) -> list[Part]:
    (owners, columns), statistics, shared = family.coefficients(0.95), family.statistics, family.shared
    starts = np.searchsorted(owners, np.arange(len(family.labels) + 1))
    shown = max(1, int(np.searchsorted(starts, _MOST_ROWS_SHOWN, "right")) - 1)
    grid = coefficient_grid({name: column[: starts[shown]] for name, column in columns.items()})
    scores = {"r_squared": "R²", "test_r_squared": "test R²"} if "r_squared" in statistics else {}
    scores = {name: label for name, label in scores.items() if name in statistics}
    rows = []
    for group in range(shown):
        keys = [str(column[group]) for column in family.key_columns]
        if group in family.reasons:
            rows.append([*keys, "not fitted", *[""] * (len(grid.headers) + len(scores))])
            continue
        first, *rest = grid.rows[starts[group] : starts[group + 1]] or [[""] * len(grid.headers)]
        shares = [numbers.share(statistics[name][group]) for name in scores]
        rows.append([*keys, *first, f"{statistics['n'][group]:,}", *shares])
        rows += [[*[""] * len(keys), *row, *[""] * (1 + len(scores))] for row in rest]

    hidden, notes, dropped = len(family.labels) - shown, family.notes, int(statistics["n_dropped"].sum())
    if len(notes) > _MOST_NOTES_SHOWN:
        notes[_MOST_NOTES_SHOWN:] = [f"There are {len(notes) - _MOST_NOTES_SHOWN:,} more notes."]
    fitted = f"{len(family.fitted):,} fitted" + f", {len(family.reasons):,} not" * bool(family.reasons)
    facts = [
        ("Groups", fitted),
        ("Rows", f"{statistics['n'].sum():,} observations" + f", {dropped:,} dropped" * bool(dropped)),
        *_chosen_rows(family),
        *([("Errors", shared.se_type)] if shared.se_type else []),
    ]
    by, noun = family.by, "group"
    if isinstance(family, Variants):  # They share their rows, which are not to be counted again for each.
        by, noun = by[:-1] if by[-1] == "response" else by, "fit"
        facts[:2] = [("Fits", fitted)]
    return [
        Heading(f"{shared.title}{f' by {listing(by)}' * bool(by)}: {shared.formula}"),
        Grid([*family.by, *grid.headers, "n", *scores.values()], rows, len(family.by) + 1),
        *[f"{numbers.count(hidden, f'more {noun}')} not shown: see .coefficients(), or use --json."]
        * bool(hidden),
        Facts(facts),
        *bullets(notes, "Notes"),
    ]
