"""Several fits under keys, as `by=` gives them."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fitline.data.batch import Array
from fitline.data.options import ReadKeywords
from fitline.data.table import result_frame
from fitline.document.model import Part
from fitline.document.printable import Printable
from fitline.errors import FitlineError, FitlineWarning, UnavailableError, listing
from fitline.fitting.family import Family
from fitline.fitting.model import Model
from fitline.fitting.variants import Variants
from fitline.output.groups import family_data, family_parts, keyed_table
from fitline.results.attributes import missing_attribute
from fitline.results.fit import Fit
from fitline.results.values import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fits(Printable):
    """One fit for each group or response. It reads like a dict from those that were fitted to their `Fit`s.

    >>> import fitline
    >>> fits = fitline.ols("y ~ bmi", "example:diabetes", by="sex")
    >>> list(fits), fits[2].n, fits.terms, fits.coef.shape
    ([1, 2], 207, ['Intercept', 'bmi'], (2, 2))
    """

    __slots__ = ("_family",)

    def __init__(self, family: Family) -> None:
        self._family = family

    @property
    def formula(self) -> str:
        """The formula that every group was fitted with."""
        return self._family.shared.formula

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that make the groups."""
        return tuple(self._family.by)

    @property
    def se_type(self) -> str:
        """The kind of standard errors."""
        if (kind := self._family.shared.se_type) is None:
            raise UnavailableError(
                f"These fits ({self._family.shared.title.lower()}) have no standard errors."
            )
        return kind

    @property
    def groups(self) -> list[Any]:
        """The key of every group, fitted or not: a value, or a tuple if there are several `by` columns."""
        return self._family.keys

    @property
    def failed(self) -> dict[Any, str]:
        """The groups that could not be fitted, each with the reason."""
        return {self.groups[group]: reason for group, reason in self._family.reasons.items()}

    @property
    def notes(self) -> list[str]:
        """The notes on the data, and then each group's own."""
        return self._family.notes

    @property
    def terms(self) -> list[str]:
        """Every term that some group has."""
        return self._family.terms

    @property
    def coef(self) -> Array:
        """Fitted groups x `terms`; NaN where a group lacks the term or cannot estimate it."""
        return self._family.by_term("coef")

    @property
    def se(self) -> Array:
        """The standard errors of `coef`."""
        _ = self.se_type  # It refuses if there are none.
        return self._family.by_term("se")

    @property
    def fitted(self) -> Array:
        """For each row of the data, the value of its group's line; NaN for a row that was not used."""
        return self._by_row()[0]

    @property
    def residuals(self) -> Array:
        """The response less `fitted`."""
        return self._by_row()[1]

    def __len__(self) -> int:
        return len(self._family.fitted)

    def __iter__(self) -> Iterator[Any]:
        return (self.groups[group] for group in self._family.fitted)

    def __contains__(self, key: Any) -> bool:
        return (group := self._family.find(key)) is not None and group not in self._family.reasons

    def __getitem__(self, key: Any) -> Fit:
        family = self._family
        if (group := family.place(key)) in family.reasons:
            raise FitlineError(f"{family.name(group)} could not be fitted. {family.reasons[group]}")
        return Fit(next(family.members([group])))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(Fits, name):
            missing_attribute(self, name)
        if hasattr(Fit, name) or any(name in one.estimate.public for one in self._family.models.values()):
            raise self._pick_one(name)
        missing_attribute(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fits, (self._family,)

    def _pick_one(self, name: str) -> UnavailableError:
        return UnavailableError(
            f"{name} belongs to one fit. Pick one first, as in fits[{next(iter(self))!r}].{name}."
        )

    def _by_row(self) -> Array:
        """Variants share their rows, so each is a further column."""
        from fitline.fitting.group_prediction import group_residuals
        from fitline.fitting.prediction import fitted_and_residuals

        if not isinstance(self._family, Variants):
            return group_residuals(self._family)
        each = filter(None, self._family.each())
        return np.stack(
            [fitted_and_residuals(m) if isinstance(m, Model) else group_residuals(m) for m in each], -1
        )

    def _parts(self) -> list[Part]:
        return family_parts(self._family)

    def keys(self) -> list[Any]:
        """The fitted groups."""
        return list(self)

    def values(self) -> Iterator[Fit]:
        """Every fitted group's `Fit`, from one more pass over the data."""
        return map(Fit, self._family.members(self._family.fitted))

    def items(self) -> Iterator[tuple[Any, Fit]]:
        """Each fitted group with its `Fit`."""
        return zip(self, self.values(), strict=True)

    def summary(self) -> Summary:
        """What `print(fits)` shows, as text."""
        return Summary.of(self)

    def coefficients(self, level: float = 0.95) -> Any:
        """One table with a row for each group and term. A group that was not fitted has one, with the reason.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").coefficients().columns[:4]
        ['sex', 'term', 'estimate', 'std_error']
        """
        groups, columns = self._family.coefficients(level)
        statistics = self._family.statistics
        overall = {name: statistics[name][groups] for name in ("n", "r_squared") if name in statistics}
        return keyed_table(self._family, groups, columns | overall)

    def statistics(self) -> Any:
        """A table with a row for each group: its rows, its overall figures and any note.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").statistics()["n"].to_list()
        [235, 207]
        """
        columns = {name: values.copy() for name, values in self._family.statistics.items()}
        return keyed_table(self._family, np.arange(len(self.groups)), columns)

    def to_dict(self) -> dict[str, Any]:
        """Plain data, with None for what is undefined.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").to_dict()["groups"][0]["group"]
        {'sex': 1}
        """
        return family_data(self._family)

    def predict(
        self, new: Any, *, scale: str = "model", unseen: str = "error", **reading: Unpack[ReadKeywords]
    ) -> Array:
        """One prediction for each row of `new`, from the fit of the row's own group.

        With several responses or quantiles there is a column for each. `scale` and `unseen` are as for one
        fit, and a group that has no fit counts as an unseen level.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").predict({"sex": [1, 2], "bmi": 25}).round()
        array([140., 134.])
        """
        from fitline.fitting.group_prediction import predict_groups
        from fitline.fitting.variant_prediction import predict_variants

        if isinstance(self._family, Variants):
            return predict_variants(self._family, new, reading, scale, unseen)
        return predict_groups(self._family, new, reading, scale, unseen)

    def predict_interval(
        self,
        new: Any,
        kind: str = "prediction",
        level: float = 0.95,
        weights: Any = None,
        *,
        scale: str = "model",
        unseen: str = "error",
        **reading: Unpack[ReadKeywords],
    ) -> Any:
        """As for one fit, from the fit of each row's own group.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").predict_interval({"sex": 1, "bmi": 25}).shape
        (1, 3)
        """
        from fitline.fitting.group_prediction import group_intervals, new_group_table

        if isinstance(self._family, Variants):
            raise self._pick_one("predict_interval")
        table = new_group_table(self._family, new, reading)
        columns = group_intervals(self._family, table, kind, level, weights, scale, unseen)
        index = table.pandas_index
        return result_frame(columns, self._family.shared.pandas or index is not None, index)

    def to_sql(self, *, scale: str = "model", unseen: str = "blank", table: str | None = None) -> str:
        """As for one fit, with each row under its own group's line. A group with no fit gives NULL.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").to_sql()[:4]
        'CASE'
        """
        from fitline.output.sql import to_sql

        if isinstance(self._family, Variants):
            raise self._pick_one("to_sql")
        return to_sql(self._family, scale, unseen, table)

    def plot(
        self, groups: Sequence[Any] | None = None, *, shared: bool = True, ax: Any = None, **labels: str
    ) -> "Figure":
        """Small multiples of these groups, or of the first 25. `shared` gives them all the same scales.

        For several quantiles, the default is each coefficient against q.

        >>> import fitline
        >>> [ax.get_title() for ax in fitline.ols("y ~ bmi", "example:diabetes", by="sex").plot().axes]
        ['sex = 1', 'sex = 2']
        """
        from fitline.output.plots.groups import plot_groups
        from fitline.output.plots.quantiles import plot_quantiles

        if groups is None and isinstance(self._family, Variants) and self.by[-1] == "q":
            return plot_quantiles(self._family, ax, **labels)
        return plot_groups(self._family, groups, shared, ax, **labels)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> Path:
        """Write each fit's findings and coefficients, or one table of over 12, as .html, .xlsx or .md.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").report("groups.xlsx").name
        'groups.xlsx'
        """
        from fitline.output.report import write_report

        return write_report(self._family, path, title)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every group's model in one file, for `fitline.load`.

        >>> import fitline
        >>> fitline.ols("y ~ bmi", "example:diabetes", by="sex").save("groups.json")
        >>> fitline.load("groups.json")[2].n
        207
        """
        from fitline.storage.files import save

        save(self._family, path)


def announced_fits(family: Family, stacklevel: int) -> Fits:
    """New fits, after warning of whatever must not go unseen."""
    if doubtful := [group for group, model in family.models.items() if model.estimate.warnings]:
        what = "aliased terms" if all(family.models[g].estimate.aliased for g in doubtful) else "a warning"
        message = f"These groups have {what}: {listing(family.labels[g] for g in doubtful)}. See their notes."
        warnings.warn(message, FitlineWarning, stacklevel=stacklevel)
    if isinstance(family, Variants) and len(family.by) == 1 and family.reasons:
        names, reason = (
            listing(family.labels[at] for at in family.reasons),
            next(iter(family.reasons.values())),
        )
        warnings.warn(
            f"Not fitted, and so left out: {names}. {reason}", FitlineWarning, stacklevel=stacklevel
        )
    return Fits(family)
