"""Many models of one formula, each under a key, held as columns so that a million of them cost little."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fitline.covariance.covariance import FEW_DF, few_clusters_notes
from fitline.data.batch import Array
from fitline.data.cleaning.levels import label_of
from fitline.data.cleaning.numerals import number_label
from fitline.data.reading import ColumnReading
from fitline.data.split import GroupedRows
from fitline.data.table import Table, Wanted
from fitline.errors import FitlineError, UnavailableError, listing, suggestion
from fitline.estimation.goodness import UNCENTRED
from fitline.estimation.least_squares import has_constant
from fitline.fitting.frame import ModelFrame
from fitline.fitting.model import Model, coefficient_columns
from fitline.fitting.pipeline import fit_model
from fitline.fitting.procedure import Procedure
from fitline.formula.design import Design
from fitline.moments.by_group import group_numbers
from fitline.numerics.totals import numbered
from fitline.records import cached_property, record

COUNTS = ("n", "n_dropped", "df_residual")


class GroupEstimates(NamedTuple):
    """Of some groups that have the same terms. Every array has a row for each of them."""

    groups: Array
    terms: Sequence[str | None]
    coef: Array
    se: Array
    df: Array
    """Of each coefficient's t."""
    statistics: Mapping[str, Array]
    design: Design | None = None
    centres: Array | None = None
    """With `design`, for groups solved together: a point on each one's line, the response last."""
    clusters: Array | None = None
    """Likewise: how many clusters each has, if any."""
    own_df: bool = False
    """Whether the df differ from one coefficient to the next."""

    @classmethod
    def of(cls, group: int, model: Model) -> "GroupEstimates":
        goodness, unknown = model.goodness, np.full((1, len(model.coef)), np.nan)
        figures: dict[str, float] = {"n": model.n, "n_dropped": model.n_dropped}
        names = ("df_residual", "sigma", "r_squared", "adj_r_squared") if model.covariance else ("r_squared",)
        figures |= {name: getattr(goodness, name) for name in names if name not in model.estimate.lacks}
        figures |= {
            n: getattr(model.estimate, n)
            for n in ("alpha", "mse", "rmse", "loss")
            if n in model.estimate.public
        }
        if model.holdout:
            figures |= {"test_rmse": model.holdout.test.rmse, "test_r_squared": model.holdout.test.r_squared}
        se, df = unknown, unknown
        if model.covariance:
            se, df = model.se[None], np.full(unknown.shape, model.covariance.coefficient_df)
        statistics = {name: np.array([value]) for name, value in figures.items()}
        return cls(
            np.array([group]),
            model.terms,
            model.coef[None],
            se,
            df,
            statistics,
            own_df=bool(model.covariance and model.covariance.degrees),
        )

    def cluster_notes(self) -> Iterator[tuple[int, list[str]]]:
        """Each is worded once, for all the groups that it holds for."""
        if self.clusters is None or not self.clusters.any():
            return
        marks = np.packbits(self.df.T < FEW_DF, axis=0) if self.own_df else self.clusters[None]
        _, firsts, kinds = np.unique(
            numbered(marks.astype(np.intp))[1], return_index=True, return_inverse=True
        )
        dfs = (self.df[first] if self.own_df else int(self.df[first, 0]) for first in firsts)
        notes = [few_clusters_notes(self.terms, df) for df in dfs]
        yield from (
            (g, notes[kind])
            for g, kind in zip(self.groups.tolist(), kinds.tolist(), strict=True)
            if notes[kind]
        )

    @classmethod
    def unfitted(cls, group: int, rows: int) -> "GroupEstimates":
        nothing = np.full((1, 1), np.nan)
        return cls(np.array([group]), [None], nothing, nothing, nothing, {"n_dropped": np.array([rows])})


class SharedFacts(NamedTuple):
    formula: str
    title: str
    se_type: str | None
    pandas: bool
    readings: Mapping[str, ColumnReading]

    @classmethod
    def of(
        cls, frame: ModelFrame, procedure: Procedure, member: Model | None, wanted: Wanted
    ) -> "SharedFacts":
        """`member` is any that was fitted on its own."""
        return cls(
            frame.terms.formula,
            member.estimate.title if member else "Least squares",
            procedure.errors.name if procedure.method.default_se else None,
            frame.table.pandas_index is not None,
            frame.table.readings(wanted),
        )


@record
class GroupSource:
    """What it takes to fit some of the groups on their own."""

    frame: ModelFrame
    by: Sequence[str]
    procedure: Procedure

    def split(self, labels: Sequence[Hashable], sizes: Array) -> GroupedRows:
        places = dict(zip(labels, range(len(labels)), strict=True))
        wanted = self.frame.selection.wanted(self.frame.terms.kinds)
        return GroupedRows(self.frame.table, wanted, partial(group_numbers, self.by, places), sizes)

    def fit(self, rows: Table | None = None) -> Model:
        return fit_model(replace(self.frame, table=rows or self.frame.table), self.procedure)


@record
class Family:
    by: Sequence[str]
    labels: Sequence[Hashable]
    """Every group in order, as a label or a tuple of labels."""
    numeric: Sequence[bool]
    """For each of `by`, whether its labels stand for numbers."""
    sizes: Array
    reasons: Mapping[int, str]
    """Why some groups were not fitted."""
    remarks: Sequence[str]
    models: Mapping[int, Model]
    """The groups that were fitted one by one, without their rows."""
    shared: SharedFacts
    batched: Sequence[GroupEstimates] = ()
    source: GroupSource | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if name == "source" else getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def parts(self) -> list[GroupEstimates]:
        unfitted = (GroupEstimates.unfitted(group, self.sizes[group]) for group in self.reasons)
        return [*self.batched, *(GroupEstimates.of(*pair) for pair in self.models.items()), *unfitted]

    @cached_property
    def statistics(self) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for part in self.parts:
            for name, values in part.statistics.items():
                if name not in columns:
                    columns[name] = np.full(len(self.labels), 0 if name in COUNTS else np.nan)
                columns[name][part.groups] = values
        return columns

    def coefficients(self, level: float) -> tuple[Array, dict[str, Array]]:
        """The table of every group's coefficients, and the group of each of its rows."""
        parts = self.parts
        owners = np.concatenate([np.repeat(part.groups, len(part.terms)) for part in parts])
        rows = np.argsort(owners, kind="stable")
        terms = np.concatenate([np.tile(np.array(part.terms, object), len(part.groups)) for part in parts])[
            rows
        ]
        coef, se, df = (
            np.concatenate([getattr(p, n).ravel() for p in parts])[rows] for n in ("coef", "se", "df")
        )
        columns = coefficient_columns(terms, coef, se if self.shared.se_type else None, df, level)
        return owners[rows], columns | ({"df": df} if any(part.own_df for part in parts) else {})

    @cached_property
    def terms(self) -> list[str]:
        parts = sorted(self.parts, key=lambda part: -len(part.terms))
        return list({term: None for part in parts for term in part.terms if term is not None})

    def by_term(self, name: str) -> Array:
        """`coef` or `se`, as fitted groups x terms."""
        places = {term: place for place, term in enumerate([*self.terms, None])}
        values = np.full((len(self.labels), len(places)), np.nan)
        for part in self.parts:
            values[part.groups[:, None], [places[term] for term in part.terms]] = getattr(part, name)
        return values[self.fitted, :-1]

    @cached_property
    def key_columns(self) -> list[list[Any]]:
        columns = [self.labels] if len(self.by) == 1 else list(zip(*self.labels, strict=True))
        return [
            _as_numbers(c) if numeric else _as_truths(c)
            for c, numeric in zip(columns, self.numeric, strict=True)
        ]

    @cached_property
    def keys(self) -> list[Any]:
        return self.key_columns[0] if len(self.by) == 1 else list(zip(*self.key_columns, strict=True))

    @cached_property
    def fitted(self) -> list[int]:
        return [group for group in range(len(self.labels)) if group not in self.reasons]

    @cached_property
    def places(self) -> dict[Hashable, int]:
        return {label: group for group, label in enumerate(self.labels)}

    def find(self, key: Any) -> int | None:
        group = self.places.get(_label(key))
        return self.keys.index(key) if group is None and any(self.numeric) and key in self.keys else group

    def place(self, key: Any) -> int:
        if (group := self.find(key)) is None:
            known = list(map(str, self.keys[:2000]))
            raise FitlineError(
                f"There is no group {key!r} in {listing(self.by)}. {suggestion(str(key), known)}"
            )
        return group

    def name(self, group: int) -> str:
        return ", ".join(
            f"{name} = {keys[group]}" for name, keys in zip(self.by, self.key_columns, strict=True)
        )

    @cached_property
    def group_notes(self) -> dict[int, list[str]]:
        def own(model: Model) -> list[str]:
            return [*(note for note in model.remarks if note not in self.remarks), *model.own_notes]

        uncentred = [p.groups for p in self.batched if p.design and not has_constant(p.design.terms)]
        found = {group: [UNCENTRED] for groups in uncentred for group in groups.tolist()}
        for part in self.batched:
            for group, notes in part.cluster_notes():
                found[group] = found.get(group, []) + notes
        return found | {group: notes for group, model in self.models.items() if (notes := own(model))}

    @cached_property
    def common_notes(self) -> list[str]:
        """Those that every group has, which are said once."""
        own = list(self.group_notes.values())
        return (
            [note for note in own[0] if all(note in o for o in own)]
            if len(own) == len(self.fitted) > 1
            else []
        )

    @cached_property
    def noted(self) -> dict[int, str]:
        """One note for each group that has something of its own to say."""
        notes = {
            g: " ".join(n for n in own if n not in self.common_notes) for g, own in self.group_notes.items()
        }
        notes |= {group: f"Not fitted. {reason}" for group, reason in self.reasons.items()}
        return {group: note for group, note in sorted(notes.items()) if note}

    @property
    def notes(self) -> list[str]:
        own = (f"{self.name(group)}: {note}" for group, note in self.noted.items())
        return [*self.remarks, *self.common_notes, *own]

    @property
    def origin(self) -> GroupSource | None:
        """The rows and the call behind the fits, if they are at hand."""
        return self.source

    def data(self, purpose: str) -> GroupSource:
        if self.source is None:
            raise UnavailableError(
                f"{purpose} needs the rows, and saved or pickled fits hold none. Fit the data again."
            )
        return self.source

    @cached_property
    def _all_split(self) -> GroupedRows:
        return self.data("A group's own fit").split(self.labels, self.sizes)

    @cached_property
    def _first_figures(self) -> tuple[Array, Array, Array]:
        owners, columns = self.coefficients(0.95)
        errors = np.nan_to_num(columns.get("std_error", np.zeros(len(owners))))
        return np.searchsorted(owners, np.arange(len(self.labels) + 1)), columns["estimate"], errors

    def first_member(self) -> Model:
        return next(self.members(self.fitted[:1]))

    def members(self, groups: Sequence[int]) -> Iterator[Model]:
        """These groups' own models: with their rows, from one more pass, if the data is at hand."""
        if self.source is None and all(group in self.models for group in groups):
            yield from (self.models[group] for group in groups)
            return
        source, (starts, coef, errors) = self.data("A group's own fit"), self._first_figures
        # Data in memory is split once and for all, since a loop may go on to ask for every group.
        whole = source.frame.table.in_memory
        split = (
            self._all_split if whole else source.split([self.labels[g] for g in groups], self.sizes[groups])
        )
        for place, group in enumerate(groups):
            model, span = (
                source.fit(split[group if whole else place]),
                slice(starts[group], starts[group + 1]),
            )
            slack = 1e-6 * errors[span] + 1e-300
            if (
                len(coef[span]) != len(model.coef)
                or not np.isclose(model.coef, coef[span], 1e-6, slack, True).all()
            ):
                raise FitlineError("The data has changed since the groups were fitted. Fit them again.")
            yield replace(model, procedure=replace(source.procedure, then=f"[{self.keys[group]!r}]"))


def _label(key: Any) -> Hashable:
    if isinstance(key, tuple):
        return _label(key[0]) if len(key) == 1 else tuple(map(_label, key))
    return label_of(key)


def _as_truths(labels: Sequence[Any]) -> list[Any]:
    return [label == "True" for label in labels] if {"False", "True"}.issuperset(labels) else list(labels)


def _as_numbers(labels: Sequence[Any]) -> list[Any]:
    """Labels as the numbers that they spell, unless that would lose something, as with 007."""
    for kind in (int, float):
        with suppress(ValueError):
            values = list(map(kind, labels))
            # 0.50 may stand for 0.5, as long as no other label does.
            spelt = (label.rstrip("0").rstrip(".") if "." in label else label for label in labels)
            same = list(map(str if kind is int else number_label, values)) == list(spelt)
            if same and len({*values}) == len({*labels}) and max(map(abs, values)) < 2**63:
                return values
    return list(labels)
