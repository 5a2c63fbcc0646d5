"""Adjusted means, and their comparisons in pairs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.data.batch import Array
from fitline.errors import FitlineError, UnavailableError, check_choice, listing
from fitline.fitting.model import Model
from fitline.inference import settings
from fitline.inference.answer import Answer, as_ratios, doubts, key_text, tested
from fitline.inference.combinations import Combinations
from fitline.inference.grid import ReferenceGrid, any_row, companions
from fitline.inference.multiplicity import ADJUSTMENTS, adjusted
from fitline.inference.scales import ResponseScale
from fitline.inference.settings import Settings
from fitline.records import cached_property


@dataclass(frozen=True, eq=False)
class AdjustedMeans:
    """The fitted means of the cells of `names` within each of `by`, averaged over the rest of the grid."""

    model: Model
    names: Sequence[str]
    by: Sequence[str]
    values: Settings
    """Of every predictor that matters."""

    @classmethod
    def asked(cls, model: Model, names: Any, by: Any, at: Any, compared: bool = False) -> "AdjustedMeans":
        """`compared` says that only differences of the means are wanted."""
        model.require_convergence("An adjusted mean")
        given = settings.given_settings(model, at)
        names, by = (settings.factor_names(model, *one, given) for one in ((names, "factor"), (by, "by")))
        if not names:
            raise FitlineError('Name the factor whose levels to compare, as in fit.means("dose").')
        if both := set(names) & set(by):
            raise FitlineError(f"{listing(sorted(both))} is in by too. Name it once.")
        if absorbed := {*names, *by} & {name for columns in model.design.terms.absorbed for name in columns}:
            raise FitlineError(f"{listing(absorbed)} is absorbed, so it has no means. Write it as a term.")
        inputs = settings.varied_inputs(model, [*names, *by, *given])
        needed, values = {*names, *by}.union(*(companions(model.design, name) for name in names)), {}
        for name in inputs:
            # A saved model may not know a mean, which is no matter if it cancels.
            with suppress(*[UnavailableError] * (compared and name not in needed)):
                values[name] = given.get(name) or settings.own_values(model, name)
        return cls(model, names, by, values)

    @cached_property
    def cells(self) -> Settings:
        return settings.crossed(self.model, {name: self.values[name] for name in (*self.by, *self.names)})

    @cached_property
    def combinations(self) -> Combinations:
        others = {name: own for name, own in self.values.items() if name not in self.cells}
        grid = ReferenceGrid(self.model, any_row(self.model) | {name: own[0] for name, own in others.items()})
        return grid.averages(self.cells, {name: own for name, own in others.items() if len(own) > 1})

    def keys(self, names: Sequence[str]) -> dict[str, list[Any]]:
        return settings.key_columns(self.model, {name: self.cells[name] for name in names})

    def answer(self, title: str, keys: Any, figures: Any, df: Array, notes: list[str], **rest: Any) -> Answer:
        model, others = self.model, [name for name in self.values if name not in self.cells]
        if averaged := [name for name in others if len(self.values[name]) > 1]:
            labels = (settings.written(model, name) for name in averaged)
            notes.append(f"Averaged with equal weights over the levels of {listing(labels)}.")
        if held := [name for name in others if name not in averaged]:
            shown = settings.key_columns(model, {name: self.values[name] for name in held})
            values = (key_text(value) for (value,) in shown.values())
            notes.append(f"At {listing(map('{} = {}'.format, held, values))}.")
        interacting = {other for name in self.names for other in companions(model.design, name)}
        if hidden := [name for name in others if name in interacting]:
            option = f"by={hidden[0]!r}" if hidden[0] in averaged else f"by= and at= for {hidden[0]}"
            notes.append(f"The differences depend on {listing(hidden)}. See how with {option}.")
        notes += [*settings.outside_notes(model, self.values), *doubts(model, keys, figures)]
        captions = {name: model.caption(name) for name in self.cells}
        return Answer(title, keys, figures, df, notes=notes, captions=captions, **rest)


def means(model: Model, names: Any, by: Any, at: Any, scale: str, level: float) -> Answer:
    asked, units = AdjustedMeans.asked(model, names, by, at), ResponseScale.of(model, scale)
    errors, df = asked.combinations.errors()
    figures = tested(model, asked.combinations.estimates, errors, df, level)
    figures = units.undone({n: values for n, values in figures.items() if n not in ("statistic", "p_value")})
    keys, quantity = asked.keys([*asked.names, *asked.by]), f"Adjusted mean of {units.caption}"
    title = f"Adjusted means of {units.name}"
    return asked.answer(title, keys, figures, df, units.notes("means"), level=level, quantity=quantity)


def pairwise(
    model: Model, names: Any, by: Any, at: Any, adjust: str, ref: Any, scale: str, level: float
) -> Answer:
    check_choice("adjust", adjust, ADJUSTMENTS)
    units = ResponseScale.of(model, scale)
    asked = AdjustedMeans.asked(model, names, by, at, compared=bool(units.rate) or not units.is_undone)
    count = int(np.prod([len(asked.values[name]) for name in asked.names]))
    families = len(asked.cells[asked.names[0]]) // count
    settings.check_size(model, families * (count * (count - 1) // 2 if ref is None else count - 1))
    first, second = _pairs(asked, count, ref)
    labels = [" ".join(map(key_text, cell)) for cell in zip(*asked.keys(asked.names).values(), strict=True)]
    starts = count * np.arange(families)[:, None]
    first, second = (starts + first).ravel(), (starts + second).ravel()

    combinations = asked.combinations
    if units.is_undone and not units.rate:
        # The delta method: each mean's part is weighted by the slope of the inverse there.
        values, slopes = units.inverse(combinations.estimates)
        differences = combinations.mapped(lambda parts: parts * slopes[:, None]).differences(first, second)
        estimates = values[first] - values[second]
    else:
        differences = combinations.differences(first, second)
        estimates = differences.estimates
    errors, df = differences.errors()
    figures, notes = tested(model, estimates, errors, df, level), units.notes("differences")
    if model.covariance:
        figures |= adjusted(figures, df, level, adjust, count, families)
        notes += [ADJUSTMENTS[adjust] + f" within each {' and '.join(asked.by)}" * bool(asked.by) + "."]
    sign, noun = ("/", "Ratio") if units.rate else ("-", "Difference")
    labels = [f"({label})" if f" {sign} " in label or label.startswith("-") else label for label in labels]
    keys = {"contrast": [f"{labels[a]} {sign} {labels[b]}" for a, b in zip(first, second, strict=True)]}
    for name, own in asked.keys(asked.by).items():
        keys[name + "_" * (name in keys)] = [own[place] for place in first]
    return asked.answer(
        f"{noun}s of {units.name} between the levels of {' and '.join(asked.keys(asked.names))}",
        keys,
        as_ratios(figures, units.rate) if units.rate else figures,
        df,
        notes,
        level=level,
        quantity=f"{noun} of {units.caption}" if units.rate else f"{noun} in {units.caption}",
        null=float(bool(units.rate)),
    )


def _pairs(asked: AdjustedMeans, count: int, ref: Any) -> tuple[Array, Array]:
    name = asked.names[0]
    if count < 2:
        raise FitlineError(
            f"{name} has one value here, so there is nothing to compare. For a number, give two or more, "
            f"as in at={{{name!r}: [1, 2]}}, or use fit.slopes({name!r})."
        )
    if ref is None:
        first, second = np.triu_indices(count, 1)
        return first, second
    given = list(ref) if isinstance(ref, list | tuple) else [ref]
    if len(given) != len(asked.names):
        raise FitlineError(f"ref needs one level for each of {listing(asked.names)}.")
    place = 0
    for name, one in zip(asked.names, given, strict=True):
        own = asked.values[name]
        if (value := settings.given_settings(asked.model, {name: [one]})[name][0]) not in own:
            raise FitlineError(f"ref is {one!r}, which is not among the values of {name}. Add it to at.")
        place = place * len(own) + own.index(value)
    return np.delete(np.arange(count), place), np.full(count - 1, place)
