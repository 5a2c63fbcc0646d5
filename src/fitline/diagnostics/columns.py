"""Each column's summary, and the columns' correlations, from one pass in bounded memory."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from fitline.data.batch import Array, Batch, Coded, Kind
from fitline.data.threads import map_in_order
from fitline.diagnostics.ranked import ranked
from fitline.formula.block import Block
from fitline.formula.design import as_coded
from fitline.formula.evaluate import Evaluator
from fitline.formula.selection import Selection
from fitline.moments.moments import Origin
from fitline.numerics.compiled import worth_compiling
from fitline.numerics.hashing import draws
from fitline.numerics.scatter import MeanAndSquares

MOST_CORRELATED = 200
MOST_LEVELS = 100_000
_MOST_CELLS_KEPT = 1 << 24
_SECONDS_A_CELL = 2e-9
_COMMONEST = 8
_ROWS_WORTH_SWEEP, _ROWS_WORTH_THREADS = 5_000, 100_000


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """NaN stands for what does not apply. Dates are in days since 1970. Infinities count as missing."""

    name: str
    kind: Kind
    count: int
    missing: int
    mean: float = math.nan
    sd: float = math.nan
    minimum: float = math.nan
    lower_quartile: float = math.nan
    median: float = math.nan
    upper_quartile: float = math.nan
    maximum: float = math.nan
    distinct: int | None = None
    """How many levels a text column has; None past MOST_LEVELS."""
    commonest: tuple[tuple[str, int], ...] = ()
    bins: Array = field(default_factory=lambda: np.empty(0))
    heights: Array = field(default_factory=lambda: np.empty(0))
    """A histogram: the edges of its bins, and the rows in each."""


@dataclass(frozen=True)
class Pairwise:
    """Entry (i, j) is about column i, on the rows where column j is present too. These add with `+`."""

    counts: Array
    means: Array
    squares: Array
    products: Array

    @classmethod
    def of(cls, values: Array) -> "Pairwise":
        """`values` is columns x rows, with NaN for missing."""
        present = ~np.isnan(values)
        # Measuring from one of the values makes a constant column exactly zero.
        shift = np.nan_to_num(np.take_along_axis(values, present.argmax(axis=1)[:, None], axis=1))
        values = values - shift
        if present.all():
            return cls.of_complete(values.shape[1], shift, values.sum(axis=1), values @ values.T)
        values[~present] = 0.0
        mask = present.astype(np.float64)
        return cls._of_sums(mask @ mask.T, shift, values @ mask.T, values**2 @ mask.T, values @ values.T)

    @classmethod
    def of_complete(cls, rows: int, shift: Array, sums: Array, products: Array) -> "Pairwise":
        counts = np.full(products.shape, float(rows))
        return cls._of_sums(counts, shift, sums[:, None] + 0 * counts, products.diagonal()[:, None], products)

    @classmethod
    def _of_sums(
        cls, counts: Array, shift: Array, sums: Array, squares: Array, products: Array
    ) -> "Pairwise":
        means = sums / np.maximum(counts, 1)
        scatter = squares - sums * means
        # What is left of a column that is constant on the shared rows is only rounding.
        scatter[scatter < 1e-13 * squares] = 0.0
        return cls(counts, means + shift, scatter, products - sums * means.T)

    def __add__(self, other: "Pairwise") -> "Pairwise":
        both = MeanAndSquares(self.counts, self.means, self.squares) + MeanAndSquares(
            other.counts, other.means, other.squares
        )
        step = other.means - self.means
        between = step * step.T * self.counts * other.counts / np.maximum(both.weight, 1)
        return Pairwise(both.weight, both.mean, both.squares, self.products + other.products + between)

    def correlations(self) -> Array:
        lengths = np.sqrt(np.where((self.squares > 0) & (self.squares < np.inf), self.squares, np.nan))
        return np.clip(self.products / lengths / lengths.T, -1, 1)


@dataclass(frozen=True)
class ThinnedRows:
    """Every row, or once they are too many, those whose draw is below `share`."""

    pieces: tuple[tuple[Array, Sequence[Array] | Array], ...]
    """Each is the rows' draw, and their values (columns x rows)."""
    share: float = 1.0

    def __add__(self, other: "ThinnedRows") -> "ThinnedRows":
        share = min(self.share, other.share)
        sample = ThinnedRows(self._thinned(share).pieces + other._thinned(share).pieces, share)
        while sum((len(values) + 1) * draw.size for draw, values in sample.pieces) > _MOST_CELLS_KEPT:
            sample = sample._thinned(sample.share / 2)
        return sample

    def _thinned(self, share: float) -> "ThinnedRows":
        if share == self.share:
            return self
        pieces = []
        for draw, values in self.pieces:
            rows = np.flatnonzero(draw < share)
            taken = np.empty((len(values), len(rows)))
            for column, into in zip(values, taken, strict=True):
                column.take(rows, out=into, mode="clip")
            pieces.append((draw[rows], taken))
        return ThinnedRows(tuple(pieces), share)

    def few(self, rows: int) -> Array:
        """About this many rows at most (columns x rows)."""
        share = self.share * min(1.0, rows / max(1, sum(len(draw) for draw, _ in self.pieces)))
        return np.concatenate([values for _, values in self._thinned(share).pieces], axis=1)


@dataclass(frozen=True)
class ColumnSums:
    """What a pass gathers. The number and date columns are the `measured` ones."""

    rows: int
    groups: list[Pairwise]
    """For each MOST_CORRELATED of the measured columns."""
    lowest: Array
    highest: Array
    infinite: Array
    sample: ThinnedRows
    filled: Counter[str]
    levels: dict[str, Counter[str] | None]

    def __add__(self, other: "ColumnSums") -> "ColumnSums":
        with np.errstate(all="ignore"):
            groups = list(map(Pairwise.__add__, self.groups, other.groups))
        return ColumnSums(
            self.rows + other.rows,
            groups,
            np.fmin(self.lowest, other.lowest),
            np.fmax(self.highest, other.highest),
            self.infinite + other.infinite,
            self.sample + other.sample,
            self.filled + other.filled,
            {name: _merged(mine, other.levels[name]) for name, mine in self.levels.items()},
        )


def _merged(first: Counter[str] | None, second: Counter[str] | None) -> Counter[str] | None:
    if first is None or second is None:
        return None
    both = first.copy()
    both.update(second)
    return both if len(both) <= MOST_LEVELS else None


@dataclass(frozen=True)
class ColumnPass:
    """Batch -> ColumnSums, of the rows that `selection` would fit, or else of all."""

    kinds: Mapping[str, Kind]
    selection: Selection | None = None
    complete: bool = True
    """Whether the selection also drops the rows with a gap in `kinds`."""
    in_memory: bool = False
    """Whether a batch's columns outlast it, and so need no copy."""

    @property
    def measured(self) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind is not Kind.TEXT]

    def __call__(self, batch: Batch) -> ColumnSums:
        rows = (
            self.selection.choose(batch, self.kinds if self.complete else {}).rows if self.selection else None
        )
        picked = slice(None) if rows is None else rows
        positions = batch.start + np.arange(batch.size)[picked]
        columns = [Evaluator(batch, {}).column(name)[0][picked] for name in self.measured]
        if found := _swept(columns):
            values: Any = list(map(np.ascontiguousarray, columns)) if self.in_memory else np.array(columns)
        else:
            found = _scanned(values := np.array(columns).reshape(len(columns), len(positions)))
        texts = {
            name: as_coded(batch, name)[picked] for name, kind in self.kinds.items() if kind is Kind.TEXT
        }
        return ColumnSums(
            len(positions),
            *found,
            ThinnedRows(((draws(positions).astype(np.float32), values),)),
            Counter({name: int((column.codes >= 0).sum()) for name, column in texts.items()}),
            {name: _level_counts(column) for name, column in texts.items()},
        )

    def summaries(self, survey: ColumnSums) -> list[ColumnSummary]:
        places = {name: place for place, name in enumerate(self.measured)}

        def summary(name: str) -> ColumnSummary:
            if name not in places:
                return _text_summary(survey, name)
            with np.errstate(all="ignore"):
                return _number_summary(survey, name, self.kinds[name], places[name])

        run = map_in_order if survey.rows > _ROWS_WORTH_THREADS else map
        return list(run(summary, self.kinds))


_Figures: TypeAlias = tuple[list[Pairwise], Array, Array, Array]
"""The groups, lowest, highest and infinite of `ColumnSums`."""


def _swept(columns: list[Array]) -> _Figures | None:
    """In one sweep of the fits' kernel, if the columns are long and have no gap."""
    width, rows = len(columns), len(columns[0]) if columns else 0
    if rows < _ROWS_WORTH_SWEEP or width > MOST_CORRELATED:
        return None
    head = np.array([column[:64] for column in columns])
    if not (np.isfinite(head).all() and worth_compiling(width * rows * _SECONDS_A_CELL, "sums")):
        return None
    from fitline.moments.kernel import compiled_sums

    origin = Origin(np.append(0.0, head[:, 0]), np.zeros(width + 1))
    with np.errstate(all="ignore"):
        sums = compiled_sums(Block([column[None] for column in columns], rows), origin, 0)
    if not np.isfinite(products := sums.products[0]).all():
        return None
    group = Pairwise.of_complete(rows, head[:, :1], products[0, 1:], products[1:, 1:])
    return [group], sums.lowest[1:], sums.highest[1:], np.zeros(width, int)


def _scanned(values: Array) -> _Figures:
    """Infinities become NaN where they stand."""
    some = values if values.shape[1] else np.full((len(values), 1), np.nan)
    lowest, highest, infinite = some.min(axis=1), some.max(axis=1), np.zeros(len(values), int)
    # A gap or an infinity shows in the extremes, so clean columns need no scan.
    for place in np.flatnonzero(~(np.isfinite(lowest) & np.isfinite(highest))).tolist():
        endless = np.isinf(column := some[place])
        column[endless], infinite[place] = np.nan, endless.sum()
        lowest[place], highest[place] = np.fmin.reduce(column), np.fmax.reduce(column)
    with np.errstate(all="ignore"):
        groups = [Pairwise.of(some[at : at + MOST_CORRELATED]) for at in range(0, len(some), MOST_CORRELATED)]
    return groups, lowest, highest, infinite


def _level_counts(column: Coded) -> Counter[str] | None:
    counts = np.bincount(column.codes[column.codes >= 0])
    used = np.flatnonzero(counts)
    if len(used) > MOST_LEVELS:
        return None
    return Counter(
        dict(zip([column.labels[code] for code in used.tolist()], counts[used].tolist(), strict=True))
    )


def _text_summary(survey: ColumnSums, name: str) -> ColumnSummary:
    count, levels = survey.filled[name], survey.levels[name]
    summary = ColumnSummary(name, Kind.TEXT, count, survey.rows - count)
    if levels is None:
        return summary
    commonest = sorted(levels.items(), key=lambda pair: (-pair[1], pair[0]))[:_COMMONEST]
    return replace(summary, distinct=len(levels), commonest=tuple(commonest))


def _number_summary(survey: ColumnSums, name: str, kind: Kind, place: int) -> ColumnSummary:
    group, at = survey.groups[place // MOST_CORRELATED], (place % MOST_CORRELATED,) * 2
    count = int(group.counts[at])
    summary = ColumnSummary(name, kind, count, survey.rows - count)
    if not count:
        return summary
    lowest, highest = float(survey.lowest[place]), float(survey.highest[place])
    underflowed = lowest < highest and not group.squares[at]
    sd = math.sqrt(group.squares[at] / (count - 1)) if count > 1 and not underflowed else math.nan
    mean = float(group.means[at]) if np.isfinite(group.means[at]) else math.nan
    summary = replace(summary, mean=mean, sd=sd, minimum=lowest, maximum=highest)
    pieces = [values[place] for _, values in survey.sample.pieces]
    kept = count if survey.sample.share == 1 else sum(int((piece == piece).sum()) for piece in pieces)
    if not kept:
        return summary
    bins = _bins(np.concatenate([piece[:: kept // 500 + 1] for piece in pieces]), kept, lowest, highest)
    # The quartiles are as R and NumPy define them by default.
    places = (kept - 1) * np.array([0.25, 0.5, 0.75])
    ranks = np.append(np.floor(places), np.ceil(places)).astype(np.intp)
    values, below = ranked(pieces, (lowest, highest), ranks, bins[:-1])
    lower, median, upper = (values[:3] + places % 1 * (values[3:] - values[:3])).tolist()
    heights = np.diff(np.append(below, kept)) * (count / kept)
    return replace(
        summary, lower_quartile=lower, median=median, upper_quartile=upper, bins=bins, heights=heights
    )


def _bins(some: Array, rows: int, lowest: float, highest: float) -> Array:
    """Whole numbers get bins of a whole width, or else some bins would catch more of them than others."""
    count, span = min(40, max(5, round(2 * rows ** (1 / 3)))), highest - lowest
    if span and max(-lowest, highest) < 2**50 and not (some % 1 > 0).any() and lowest.is_integer():
        width = math.ceil((span + 1) / count) if span > 20 else 1
        return lowest - 0.5 + width * np.arange(math.ceil((span + 1) / width) + 1.0)
    if not span:
        return lowest + np.array([-0.5, 0.5]) * max(1.0, abs(lowest) / 1000)
    shares = np.linspace(0, 1, count + 1)
    return lowest * (1 - shares) + highest * shares
