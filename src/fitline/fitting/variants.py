"""Fits that share their rows and differ in one thing, such as the response or the quantile."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from fitline.errors import FitlineError
from fitline.fitting.family import Family, GroupSource, SharedFacts
from fitline.fitting.frame import ModelFrame
from fitline.fitting.model import Model, formula_notes
from fitline.fitting.pipeline import fit_model, reading_notes
from fitline.fitting.procedure import Procedure
from fitline.records import cached_property, record


@record
class Variants(Family):
    """The last of `by` names what varies and is not a column. Each group has every variant, in one order."""

    sources: Sequence[GroupSource] = field(default=(), repr=False)
    """One for each variant, if the data is at hand."""
    together: Sequence[Any] = field(default=(), repr=False)
    """For each of `batched` if there are no groups: what holds some variants, and makes each one's model."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"sources": ()}

    @property
    def origin(self) -> GroupSource | None:
        return self.sources[0] if self.sources else None

    @cached_property
    def names(self) -> list[Any]:
        return list(dict.fromkeys(self.key_columns[-1]))

    @cached_property
    def _made(self) -> dict[int, Model]:
        return dict(self.models)

    def model(self, variant: int) -> Model | None:
        """Where there are no groups, a variant's model without its rows; None if it was not fitted."""
        for make in self.together:
            if variant not in self._made and variant in make:
                self._made[variant] = make(variant)
        return self._made.get(variant)

    def each(self) -> Iterator[Model | Family | None]:
        """Every variant as it would be had it been fitted alone; None if it could not be."""
        return map(self._alone, range(len(self.names)))

    def members(self, groups: Sequence[int]) -> Iterator[Model]:
        count = len(self.names)
        for group in groups:
            alone = self._alone(group % count)
            model = next(alone.members([group // count])) if isinstance(alone, Family) else alone
            assert model
            then = f"[{self.keys[group]!r}]"
            yield replace(model, procedure=model.procedure and replace(model.procedure, then=then))

    def _alone(self, variant: int) -> Model | Family | None:
        source, count = self.sources[variant] if self.sources else None, len(self.names)
        if len(self.by) == 1:
            if not ((model := self.model(variant)) and source):
                return model
            frame = source.frame
            if model.holdout:  # The test rows stay out of any later folds.
                frame = replace(
                    frame, selection=replace(frame.selection, subset=model.selection.first_subset)
                )
            return replace(model, frame=frame, procedure=source.procedure)

        def own(by_member: Mapping[int, Any]) -> dict[int, Any]:
            return {at // count: one for at, one in by_member.items() if at % count == variant}

        keys: Sequence[Any] = self.labels[variant::count]
        return Family(
            self.by[:-1],
            [key[0] if len(key) == 2 else key[:-1] for key in keys],
            self.numeric[:-1],
            self.sizes[variant::count],
            own(self.reasons),
            self.remarks,
            own(self.models),
            self.shared,
            [p._replace(groups=p.groups // count) for p in self.batched if p.groups[0] % count == variant],
            source,
        )


def fit_variants(
    name: str, calls: Mapping[str, tuple[ModelFrame, Procedure]], by: Sequence[str], numeric: bool = False
) -> Variants:
    """One fit for each of `calls`, in each group of `by`. `numeric` says that their labels are numbers."""
    sources = [GroupSource(frame, by, procedure) for frame, procedure in calls.values()]
    if by:
        from fitline.fitting.groups import fit_groups

        families = [fit_groups(frame, by, procedure) for frame, procedure in calls.values()]
        return _interleaved(name, dict(zip(calls, families, strict=True)), numeric, sources)
    models, reasons = {}, {}
    for place, (frame, procedure) in enumerate(calls.values()):
        try:
            models[place] = fit_model(frame, procedure).without_rows()
        except FitlineError as error:
            reasons[place] = str(error)
    if not models:
        raise FitlineError(reasons[0])
    frames = [(one.frame, one.frame.selection.wanted(one.frame.terms.kinds)) for one in sources]
    shared = SharedFacts.of(frames[0][0], sources[0].procedure, next(iter(models.values())), {})
    shared = shared._replace(
        readings={n: r for one, own in frames for n, r in one.table.readings(own).items()}
    )
    notes = ((*one.notes, *reading_notes(one.table, own), *formula_notes(one.terms)) for one, own in frames)
    remarks = list({note: None for own in notes for note in own})
    sizes = np.full(len(calls), max(model.estimate.tally.rows + model.n_dropped for model in models.values()))
    return Variants([name], list(calls), [numeric], sizes, reasons, remarks, models, shared, sources=sources)


def _interleaved(
    name: str, families: Mapping[str, Family], numeric: bool, sources: Sequence[GroupSource]
) -> Variants:
    first, count, placed = next(iter(families.values())), len(families), list(enumerate(families.values()))
    keys: Sequence[Any] = first.labels if len(first.by) > 1 else [(label,) for label in first.labels]
    return Variants(
        [*first.by, name],
        [(*key, label) for key in keys for label in families],
        [*first.numeric, numeric],
        np.repeat(first.sizes, count),
        {group * count + at: why for at, one in placed for group, why in one.reasons.items()},
        list(dict.fromkeys(note for _, one in placed for note in one.remarks)),
        {group * count + at: model for at, one in placed for group, model in one.models.items()},
        first.shared._replace(readings={n: r for _, one in placed for n, r in one.shared.readings.items()}),
        [part._replace(groups=part.groups * count + at) for at, one in placed for part in one.batched],
        sources=sources,
    )
