"""Which rows sum others up. That takes both a label and the arithmetic."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array


class Claim(IntEnum):
    """What a row's label says of it."""

    NOTHING = 0
    """It has no label, or marks the edge of a file."""
    PERHAPS = 1
    """`All regions` and `North Total`, but also `All Saints` and `Total knee`."""
    SUM = 2
    MEAN = 3
    AVERAGE = 4
    """Also a grade."""
    MEDIAN = 5
    """Sums cannot check it."""
    STATISTIC = 6
    """Nor `Max` or `STD`, which are also names."""
    OF_GROUP = 7
    """`East Count`, but also `Pro Max`. It means something only above a `Grand Count`."""
    OF_TABLE = 8


LONGEST_LABEL = 80
ENDINGS = "total|totals|totale|totaal|totalt|totaux|summe|summa|gesamt|итого|всего|合计|合計|小計|小计|总计"
_SUMS = "sum|sums|carried forward|brought forward"
_MEANS, _AVERAGES = "mean|means|avg|mittelwert|moyenne", "average"
_STATISTICS = "minimum|maximum|min|max|std|stdev"
WORDS = f"{_SUMS}|{_MEANS}|{_AVERAGES}|{_STATISTICS}|median|stddev|count|var|all|overall|suma|somme"
"""Every label holds one of these words, or a word with one of those endings."""
_LABELS = {
    Claim.SUM: f"(?:grand|overall|sub|gesamt|zwischen|ins)?[- ]?(?:{ENDINGS})|{_SUMS}",
    Claim.MEAN: f"(?:grand |overall )?(?:{_MEANS})",
    Claim.AVERAGE: f"(?:.+ )?(?:{_MEANS}|{_AVERAGES})",
    Claim.OF_TABLE: "grand (?:count|max|min|stddev|var)",
    Claim.MEDIAN: r"median|std\.? ?dev\w*",
    Claim.STATISTIC: _STATISTICS,
    Claim.PERHAPS: rf"(?:all|overall|suma|somme|{ENDINGS}|{_SUMS})(?![-\w]).*|.*\b(?:sub)?totals?\b.*",
    Claim.OF_GROUP: ".+ (?:count|max|min|stddev|var)",
}
_CLAIMS = (Claim.NOTHING, *_LABELS)


@cache
def _label_pattern() -> re.Pattern[str]:
    return re.compile("|".join(f"({pattern})" for pattern in _LABELS.values()))


@lru_cache(maxsize=4096)
def claim_of(cell: str) -> Claim:
    if len(cell) >= LONGEST_LABEL or not cell.strip("0123456789.,-"):
        return Claim.NOTHING
    match = _label_pattern().fullmatch(cell.strip(" :*=.-").lower())
    return _CLAIMS[(match and match.lastindex) or 0]


class Marks(NamedTuple):
    """The rows that might be totals, in order. Each file's edges are marks too, with the label -1."""

    labels: Array
    claims: Array
    misplaced: Array
    """Whether the label stands where a number or date belongs, and so cannot be a level."""
    values: Array
    """Marks x columns."""
    gaps: Array
    """The `powers` of the unmarked rows just above each mark, summed."""
    lines: Array
    files: Array

    def reversed(self) -> "Marks":
        return Marks(*(field[::-1] for field in self))._replace(gaps=np.roll(self.gaps[::-1], 1, 0))


def powers(values: Array) -> Array:
    """Each cell's count, value and square: rows x 3 x columns."""
    present = np.isfinite(values)
    values = np.where(present, values, 0)
    return np.stack([present, values, values * values], axis=1)


def last_digit(values: Array) -> Array:
    """The worth of each number's last digit, as far as its value shows."""
    worth = np.zeros(values.shape)
    for places in range(8, -1, -1):
        worth[np.round(values, places) == values] = 10.0**-places
    return worth


def _previous(mask: Array) -> Array:
    return np.append(0, np.maximum.accumulate(np.arange(len(mask)) * mask)[:-1])


def _starts(marks: Marks, left_out: Array) -> Iterator[Array]:
    """For each mark, the marks after which the rows that it sums might start."""
    index, real = np.arange(len(left_out)), marks.labels >= 0
    for kept in (index[left_out], index[real]):
        # A total straight after a subtotal is of a higher rank, and reaches back to the last of its rank.
        rows_above, order = np.cumsum(marks.gaps[:, 0].sum(axis=1))[kept], np.arange(len(kept))
        rank = np.full(len(index), -1)
        rank[kept] = np.minimum(order - np.searchsorted(rows_above, rows_above), 3)
        yield np.choose(rank.clip(0), [_previous(rank >= least) for least in range(4)])
    order, same = np.argsort(marks.labels, kind="stable"), np.zeros_like(index)
    same[order[1:]] = order[:-1] * (np.diff(marks.labels[order]) == 0)
    yield from (same, _previous(~real), np.zeros_like(index))


def _arithmetic(marks: Marks, left_out: Array, digits: Array, asked: Array) -> Array:
    """Against the rows above, whether each `asked` mark adds up, partly, nearly, and past chance."""
    found = np.zeros((4, len(left_out)), bool)
    if not asked.any():
        return found
    own = powers(marks.values) * ~left_out[:, None, None]
    through = np.cumsum(marks.gaps + own, axis=0)
    above, rounding = through - own, last_digit(marks.values) / 2
    usual = (marks.gaps[:, 2].sum(axis=0) / marks.gaps[:, 0].sum(axis=0)) ** 0.5
    tried: list[Array] = []
    for start in _starts(marks, left_out):
        if not (unproved := asked & ~found[0]).any():
            break
        rows = np.flatnonzero(unproved & np.all([start != other for other in tried], axis=0))
        tried.append(start)
        count, total, squares = np.moveaxis(above[rows] - through[start[rows]], 1, 0)
        value, claims, shown = marks.values[rows], marks.claims[rows, None], rounding[rows]
        absent, noise = np.isnan(value), 1e-13 * np.sqrt(above[rows, 0] * above[rows, 2])
        # The parts may be rounded too, but small whole numbers must add up exactly.
        drift = digits * np.minimum(count / 2, 2 * count**0.5)
        slack = np.minimum(shown + drift, (count * squares) ** 0.5 / 100)
        sums = (abs(value - total) <= np.nan_to_num(slack) + noise) & (claims <= Claim.SUM)
        mean, spread = total / count, (squares / count - (total / count) ** 2).clip(0) ** 0.5
        near = abs(value - mean) <= shown + digits * (digits < 1) / count**0.5 + noise
        means = near & (shown < spread / 4) & (claims >= Claim.SUM) & (claims <= Claim.AVERAGE)
        constant = (spread <= 1e-6 * abs(mean)) & (abs(value - mean) <= 1e-6 * abs(mean))
        # A small whole number is often a sum by chance, so it must also be larger than other rows' are.
        slack_used = np.where(abs(value - total) <= shown + noise, np.minimum(slack, shown), slack)
        precise = (slack_used + shown < abs(value) / 50) | (marks.misplaced[rows, None] & (value != 0))
        several = count >= np.where(claims == Claim.NOTHING, 4, 2)
        firm = sums & several & (precise | (abs(value) > 1.8 * usual))
        agrees = (sums | means | constant | absent).all(axis=1) & ~absent.all(axis=1)
        found[0, rows] |= agrees & (firm | means).any(axis=1)
        telling = (firm & precise).any(axis=1)
        found[1, rows] |= telling | (2 * firm.sum(axis=1) >= np.maximum(2, (~absent).sum(axis=1)))
        found[2, rows] |= agrees | ((near | absent).all(axis=1) & (claims[:, 0] == Claim.AVERAGE))
        found[3, rows] |= agrees & ((firm.sum(axis=1) > 1) | telling) & (count.max(axis=1) >= 10)
    return found


def judge(marks: Marks, digits: Array, known_level: Array) -> tuple[Array, Array, Array]:
    """Which marks are proved to be totals, which are in doubt, and which bear an ordinary level.

    `digits` is the worth of each column's last digit. Totals are left out of each other's sums, so the
    verdicts are revised until they hold.
    """
    claims, real = marks.claims, marks.labels >= 0
    _, label, count = np.unique(marks.labels, return_inverse=True, return_counts=True)
    count, last = count[label], real & (np.cumsum(real) == real.sum())
    follows = (marks.gaps[:, 0].sum(axis=1) == 0) & real
    crowded = (follows & np.roll(real, 1)) | np.roll(follows, -1)
    columns = np.isfinite(marks.values).sum(axis=1)
    weak = (claims == Claim.PERHAPS) | (claims == Claim.AVERAGE)
    named = np.isin(claims, (Claim.SUM, Claim.MEAN, Claim.MEDIAN)) | (crowded & (claims == Claim.STATISTIC))
    named |= (claims >= Claim.OF_GROUP) & (claims == Claim.OF_TABLE).any()
    # A label that comes once at the foot of each file is no level for that.
    above = np.cumsum(marks.gaps[:, 0].sum(axis=1))
    at_foot = real & (above == above[::-1][_previous(~real[::-1])][::-1])
    feet = np.bincount(
        np.unique((label * len(label) + marks.files)[at_foot]) // len(label), minlength=len(label)
    )
    repeated = count > np.maximum(1, feet[label])

    def share(flags: Array) -> Array:
        return np.bincount(label, flags)[label] / count

    left_out = real & ((claims == Claim.SUM) | (claims == Claim.MEAN) | marks.misplaced)
    for _ in range(6):
        with np.errstate(all="ignore"):
            upward = _arithmetic(marks, left_out, digits, real)
            left = real & ~upward[0] & (claims != Claim.NOTHING)
            downward = _arithmetic(marks.reversed(), left_out[::-1], digits, left[::-1])[:, ::-1]
        adds_up, partly, near, exactly = upward | downward
        evident = adds_up | partly
        by_chance = (share(evident) == 0) | ((share(evident) < 0.5) & (share(near) < 1))
        # Where each group is one row, each total only repeats it.
        kind = np.bincount(claims[real], minlength=len(Claim))[claims]
        echoes = (kind >= 5) & (np.bincount(claims, near)[claims] == kind) & (claims > 0)
        echoes &= np.bincount(claims, evident)[claims] == 0
        level = known_level | (real & repeated & by_chance & ~echoes & ~marks.misplaced)
        # One row can add up by chance, so it needs the rest of its label with it, or a long sum.
        backed = (share(near) >= 0.8) & ~level & (claims != Claim.NOTHING)
        kin = np.bincount(claims, adds_up & backed)[claims]
        proved = (adds_up & backed & (~weak | (columns > 1) | (kin > 1) | marks.misplaced)) | (
            exactly & ~level & (claims > 0)
        )
        # Beside proved totals of its kind, a label is believed, and a group may be of one row.
        believed = (np.bincount(claims, proved)[claims] > 0) & (claims <= Claim.SUM)
        proved |= (near & believed & backed) | (marks.misplaced & named & (claims >= Claim.MEDIAN))
        suspect = named | believed | echoes | (share(evident) > 0) | (near & (claims == Claim.AVERAGE))
        suspect = np.where(claims == Claim.NOTHING, adds_up, marks.misplaced | (suspect & (columns > 0)))
        doubted = real & ~proved & np.where(level, last & exactly, suspect)
        if (left_out == (proved | doubted)).all():
            break
        left_out = proved | doubted
    return proved, doubted, level & ~doubted
