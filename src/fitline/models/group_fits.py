"""What `fitline.ols(..., by=)` returns."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.data.batch import Array, Kind
from fitline.data.cleaning.convert import Converter
from fitline.data.cleaning.numerals import number_label
from fitline.data.cleaning.spelling import Spelling
from fitline.data.split import GroupedRows
from fitline.data.table import Table, result_frame
from fitline.document import numbers
from fitline.document.parts import Bullets, Facts, Grid, Heading, Part, Printable
from fitline.errors import FitlineError, listing, suggestion
from fitline.inference.by_group import STATISTICS
from fitline.inference.covariance import Errors
from fitline.models.fit import Fit, fit_problem
from fitline.models.problem import Problem
from fitline.moments.by_group import group_numbers
from fitline.numerics.distributions import t_critical, t_p_value
from fitline.output.summary import Coefficient, coefficient_grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS_SHOWN = 200
_MOST_NOTES_SHOWN = 12
_DEFAULT_PANELS, _MOST_PANELS = 25, 100
_COUNTS = ("n", "n_dropped", "df_residual")
_SCORES = ("sigma", "r_squared", "adj_r_squared")


@dataclass(frozen=True)
class GroupSource:
    """What it takes to fit some of the groups on their own."""

    problem: Problem
    by: Sequence[str]
    errors: Errors

    def split(self, labels: Sequence[Hashable], sizes: Array) -> GroupedRows:
        table, places = self.problem.table, dict(zip(labels, range(len(labels)), strict=True))
        wanted = self.problem.selection.wanted(self.problem.terms.kinds)
        return GroupedRows(table, wanted, partial(group_numbers, self.by, places), sizes)

    def fit(self, rows: Table) -> Fit:
        selection = replace(self.problem.selection, required=self.errors.required)
        return fit_problem(replace(self.problem, table=rows, selection=selection), self.errors)


@dataclass(frozen=True, eq=False, repr=False)
class GroupFits(Printable):
    """One fit for each group. It reads like a dict from the groups that could be fitted to their `Fit`s.

    >>> import fitline
    >>> fits = fitline.ols("y ~ bmi", "example:diabetes", by="sex")
    >>> list(fits), fits[2].n
    ([1, 2], 207)
    """

    formula: str
    by: tuple[str, ...]
    se_type: str
    _labels: list[Hashable]
    """Every group in order, as a label or a tuple of labels."""
    _numeric: tuple[bool, ...]
    _sizes: Array
    _statistics: Array
    """groups x `STATISTICS`"""
    _starts: Array
    """Where each group's terms begin in the three arrays that follow."""
    _terms: Array
    _coef: Array
    _se: Array
    _reasons: dict[int, str]
    _group_notes: dict[int, list[str]]
    _remarks: tuple[str, ...]
    _pandas: bool
    _source: GroupSource | None

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: None if name == "_source" else getattr(self, name) for name in self.__dataclass_fields__
        }

    @cached_property
    def _key_columns(self) -> list[list[Any]]:
        columns = [self._labels] if len(self.by) == 1 else list(zip(*self._labels, strict=True))
        return [
            _as_numbers(c) if numeric else _as_truths(c)
            for c, numeric in zip(columns, self._numeric, strict=True)
        ]

    @cached_property
    def groups(self) -> list[Any]:
        """The key of every group, fitted or not: a value, or a tuple if there are several `by` columns."""
        return self._key_columns[0] if len(self.by) == 1 else list(zip(*self._key_columns, strict=True))

    @property
    def failed(self) -> dict[Any, str]:
        """The groups that could not be fitted, each with the reason."""
        return {self.groups[group]: reason for group, reason in self._reasons.items()}

    @property
    def notes(self) -> list[str]:
        own = {group: self._note(group) for group in sorted({*self._reasons, *self._group_notes})}
        return [*self._remarks, *(f"{self._name(group)}: {note}" for group, note in own.items())]

    def _note(self, group: int) -> str | None:
        if group in self._reasons:
            return f"Not fitted. {self._reasons[group]}"
        return " ".join(self._group_notes[group]) if group in self._group_notes else None

    def _name(self, group: int) -> str:
        return ", ".join(
            f"{name} = {keys[group]}" for name, keys in zip(self.by, self._key_columns, strict=True)
        )

    @cached_property
    def _fitted(self) -> list[int]:
        return [group for group in range(len(self._labels)) if group not in self._reasons]

    def __len__(self) -> int:
        return len(self._fitted)

    def __iter__(self) -> Iterator[Any]:
        return (self.groups[group] for group in self._fitted)

    def keys(self) -> list[Any]:
        return list(self)

    def values(self) -> Iterator[Fit]:
        """Every fitted group's `Fit`, from one more pass over the data."""
        return self._fits(self._fitted)

    def items(self) -> Iterator[tuple[Any, Fit]]:
        return zip(self, self.values(), strict=True)

    def __contains__(self, key: Any) -> bool:
        return (group := self._places.get(_label(key))) is not None and group not in self._reasons

    def __getitem__(self, key: Any) -> Fit:
        group = self._place(key)
        if group in self._reasons:
            raise FitlineError(f"{self._name(group)} could not be fitted. {self._reasons[group]}")
        return next(self._fits([group]))

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return {label: group for group, label in enumerate(self._labels)}

    def _place(self, key: Any) -> int:
        if (group := self._places.get(_label(key))) is None:
            known = list(map(str, self.groups[:2000]))
            raise FitlineError(
                f"There is no group {key!r} in {listing(self.by)}. {suggestion(str(key), known)}"
            )
        return group

    @cached_property
    def _all_split(self) -> GroupedRows:
        assert self._source is not None
        return self._source.split(self._labels, self._sizes)

    def _fits(self, groups: Sequence[int]) -> Iterator[Fit]:
        if (source := self._source) is None:
            raise FitlineError(
                "A group's own fit needs the rows, and pickled fits hold none. Fit the data again."
            )
        # Data in memory is dealt out once and for all, since a loop may go on to ask for every group.
        whole = source.problem.table.in_memory
        split = (
            self._all_split if whole else source.split([self._labels[g] for g in groups], self._sizes[groups])
        )
        for place, group in enumerate(groups):
            fit = source.fit(split[group if whole else place])
            span = slice(self._starts[group], self._starts[group + 1])
            coef, slack = self._coef[span], 1e-6 * np.nan_to_num(self._se[span]) + 1e-300
            if (
                len(coef) != len(fit.coef)
                or not np.isclose(fit.coef, coef, 1e-6, slack, equal_nan=True).all()
            ):
                raise FitlineError("The data has changed since the groups were fitted. Fit them again.")
            yield fit

    def _term_columns(self, level: float) -> dict[str, Array]:
        df = np.repeat(self._statistics[:, STATISTICS.index("df")], np.diff(self._starts))
        distinct, places = np.unique(df, return_inverse=True)
        reach = t_critical(level, distinct)[places] * self._se
        statistic = self._coef / np.where(self._se > 0, self._se, np.nan)
        values = (self._terms, self._coef, self._se, statistic, t_p_value(statistic, df))
        fields = Coefficient.__dataclass_fields__
        return dict(zip(fields, (*values, self._coef - reach, self._coef + reach), strict=True))

    def _group_columns(self, names: Sequence[str]) -> dict[str, Array]:
        columns = {name: self._statistics[:, STATISTICS.index(name)] for name in names}
        return {n: c.astype(np.int64) if n in _COUNTS else c.copy() for n, c in columns.items()}

    def _frame(self, groups: Array, columns: dict[str, Array]) -> Any:
        notes = np.full(len(self._labels), None, object)
        for group in (*self._reasons, *self._group_notes):
            notes[group] = self._note(group)
        columns = columns | {"note": notes[groups]}
        keys = {}
        for name, values in zip(self.by, self._key_columns, strict=True):
            while name in columns or name in keys:
                name += "_"
            keys[name] = np.array(values, object if isinstance(values[0], str) else None)[groups]
        frame = result_frame(keys | columns, self._pandas)
        return frame if self._pandas else frame.cast({"note": str})

    def coefficients(self, level: float = 0.95) -> Any:
        """One table with a row for each group and term. A group that was not fitted has one, with the reason.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").coefficients().columns[:4]
        ['sex', 'term', 'estimate', 'std_error']
        """
        groups = np.repeat(np.arange(len(self._labels)), np.diff(self._starts))
        overall = {name: values[groups] for name, values in self._group_columns(["n", "r_squared"]).items()}
        return self._frame(
            groups, {name: c.copy() for name, c in self._term_columns(level).items()} | overall
        )

    def statistics(self) -> Any:
        """A table with a row for each group: its rows, sigma, R² and any note.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").statistics()["n"].to_list()
        [235, 207]
        """
        return self._frame(np.arange(len(self._labels)), self._group_columns([*_COUNTS, *_SCORES]))

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with None for what is undefined.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").to_dict()["groups"][0]["group"]
        {'sex': 1}
        """
        terms, overall = (
            _records(self._term_columns(0.95)),
            _records(self._group_columns([*_COUNTS, *_SCORES])),
        )
        groups = [
            {
                "group": {name: keys[group] for name, keys in zip(self.by, self._key_columns, strict=True)},
                **overall[group],
                "reason": self._reasons.get(group),
                "notes": self._group_notes.get(group, []),
                "terms": []
                if group in self._reasons
                else terms[self._starts[group] : self._starts[group + 1]],
            }
            for group in range(len(self._labels))
        ]
        head = {"formula": self.formula, "by": list(self.by), "se_type": self.se_type}
        return head | {"notes": list(self._remarks), "groups": groups}

    def plot(self, groups: Sequence[Any] | None = None, *, shared: bool = True, ax: Any = None) -> "Figure":
        """Small multiples of these groups, or of the first 25. `shared` gives them all the same scales.

        >>> import fitline
        >>> [ax.get_title() for ax in fitline.ols("y ~ bmi", "example:diabetes", by="sex").plot().axes]
        ['sex = 1', 'sex = 2']
        """
        from fitline.models.group_plot import picture_of
        from fitline.output.plots.groups import small_multiples

        everyone = range(len(self._labels))
        chosen = list(
            everyone[:_DEFAULT_PANELS] if groups is None else dict.fromkeys(map(self._place, groups))
        )
        if not 0 < len(chosen) <= _MOST_PANELS:
            raise FitlineError(f"A plot shows 1 to {_MOST_PANELS} groups, not {len(chosen):,}. Choose some.")
        fitted = [group for group in chosen if group not in self._reasons]
        pictures = dict(zip(fitted, map(picture_of, self._fits(fitted)) if fitted else (), strict=True))
        panels = [(self._name(group), pictures.get(group) or self._reasons[group]) for group in chosen]
        part = f" ({len(chosen)} of {len(everyone):,} groups)" if len(chosen) < len(everyone) else ""
        return small_multiples(panels, self.formula + part, shared, ax)

    def _parts(self) -> list[Part]:
        shown = max(1, int(np.searchsorted(self._starts, _MOST_ROWS_SHOWN, "right")) - 1)
        columns = [column[: self._starts[shown]].tolist() for column in self._term_columns(0.95).values()]
        grid = coefficient_grid([Coefficient(*row) for row in zip(*columns, strict=True)])
        n, r_squared = self._group_columns(["n", "r_squared"]).values()
        rows = []
        for group in range(shown):
            keys = [str(column[group]) for column in self._key_columns]
            if group in self._reasons:
                rows.append([*keys, "not fitted", *[""] * (len(grid.headers) + 1)])
                continue
            first, *rest = grid.rows[self._starts[group] : self._starts[group + 1]]
            rows.append([*keys, *first, f"{n[group]:,}", numbers.share(r_squared[group])])
            rows += [[*[""] * len(keys), *row, "", ""] for row in rest]
        hidden, notes = len(self._labels) - shown, self.notes
        dropped = int(self._group_columns(["n_dropped"])["n_dropped"].sum())
        if len(notes) > _MOST_NOTES_SHOWN:
            notes[_MOST_NOTES_SHOWN:] = [f"There are {len(notes) - _MOST_NOTES_SHOWN:,} more notes."]
        facts = [
            ("Groups", f"{len(self):,} fitted" + f", {len(self._reasons):,} not" * bool(self._reasons)),
            ("Rows", f"{n.sum():,} observations" + f", {dropped:,} dropped" * bool(dropped)),
            ("Errors", self.se_type),
        ]
        more = f"{numbers.count(hidden, 'more group')} not shown: see .coefficients(), or use --json."
        return [
            Heading(f"Least squares by {listing(self.by)}: {self.formula}"),
            Grid([*self.by, *grid.headers, "n", "R²"], rows, len(self.by) + 1),
            *[more] * bool(hidden),
            Facts(facts),
            *((Heading("Notes"), Bullets(notes)) if notes else ()),
        ]


def _records(columns: dict[str, Array]) -> list[dict[str, Any]]:
    listed = (np.where(np.isfinite(c), c, None) if c.dtype.kind == "f" else c for c in columns.values())  # type: ignore[call-overload]
    return [dict(zip(columns, row, strict=True)) for row in zip(*(c.tolist() for c in listed), strict=True)]


def _label(key: Any) -> Hashable:
    if isinstance(key, tuple):
        return _label(key[0]) if len(key) == 1 else tuple(map(_label, key))
    return Converter("", Spelling(Kind.TEXT), (), typed=True).label(key)


def _as_truths(labels: Sequence[Any]) -> list[Any]:
    return [label == "True" for label in labels] if {"False", "True"}.issuperset(labels) else list(labels)


def _as_numbers(labels: Sequence[Any]) -> list[Any]:
    """Labels as the numbers that they spell, unless that would lose something, as with 007."""
    for kind in (int, float):
        with suppress(ValueError):
            values = list(map(kind, labels))
            if (
                list(map(str if kind is int else number_label, values)) == list(labels)
                and max(map(abs, values)) < 2**63
            ):
                return values
    return list(labels)
