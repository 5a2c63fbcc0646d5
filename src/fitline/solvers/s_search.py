"""The S-estimate, whose residuals have the least robust scale, by Salibian-Barrera and Yohai's search.

Lines through random sets of rows are improved on a few rows, and the best of them on more and more.
"""

import numpy as np

from fitline.numerics.arrays import Array
from fitline.solvers import thin
from fitline.solvers.m_estimation import (
    HALF_BREAKDOWN,
    Cases,
    inverse_root,
    minimise,
    sums_over,
)
from fitline.solvers.passes import held, weighted_median

_SUBSETS = 500
_MOST_CELLS = 1 << 17


def s_loss(n: float, rank: int) -> float:
    """The total loss that defines the scale: half of the most that the spare rows could have."""
    return HALF_BREAKDOWN.ceiling * (n - rank) / 2


def s_estimate(cases: Cases, n: float, least_scale: float, seed: int) -> tuple[Array, float]:
    """The line and its scale. `cases` may be a sample of `n` observations, with columns of like sizes."""
    rank, share = len(cases.x), (n - len(cases.x)) / (2 * n)
    few = fewer(cases, max(400, 10 * rank), 1)
    # A random set of many rows is seldom free of outliers, and is dear, so wide models rely on the medians.
    count = min(_SUBSETS, int(4e7 / rank**3))
    medians = _median_lines(few, least_scale)
    lines = np.vstack([medians, _through_rows(few, count, np.random.default_rng(seed))])
    best = _best(few, lines, share, least_scale, 2, 10)[0]
    more = fewer(cases, max(2000, 40 * rank), 2)
    lines, scales = _best(more, np.vstack([best, medians]), share, least_scale, 12, 3)
    sums_at, total = sums_over(held(cases), HALF_BREAKDOWN), HALF_BREAKDOWN.ceiling * cases.n * share
    gaps = np.abs((lines - lines[0]) @ more.x).mean(axis=1) / scales[0]
    rivals = [at for at in range(len(lines)) if at == 0 or (gaps[at] > 0.05 and scales[at] < 1.2 * scales[0])]
    ends = [minimise(sums_at, lines[at], scales[at], least_scale, total) for at in rivals]
    return min(ends, key=lambda end: end[1])


def rough_s_estimate(few: Cases, n: float, least_scale: float) -> tuple[Array, float]:
    """The best of a short search, not run to convergence."""
    share = (n - len(few.x)) / (2 * n)
    lines = np.vstack([np.zeros(len(few.x)), _through_rows(few, 100, np.random.default_rng(0))])
    lines, scales = _best(few, _best(few, lines, share, least_scale, 1, 4)[0], share, least_scale, 4, 1)
    return lines[0], scales[0]


def fewer(cases: Cases, wanted: int, salt: int) -> Cases:
    """About so many rows, and enough of any rare kind, such as a level, to estimate its coefficient."""
    if len(cases.y) <= 1.25 * wanted:
        return cases
    # Far rows count as usual ones, or a cloud of them would fill the sample.
    units = cases.x / np.maximum(cases.lengths, 1e-300)
    leverages = ((inverse_root((units * cases.counts) @ units.T).T @ units) ** 2).sum(axis=0)
    return cases.thinned(cases.counts * np.maximum(wanted / cases.n, 8 * leverages), salt)


def _through_rows(cases: Cases, count: int, random: np.random.Generator) -> Array:
    """Lines through random rows. Each row is drawn from those outside the span of the ones before it."""
    (rank, rows), units = cases.x.shape, cases.x / np.maximum(cases.lengths, 1e-300)
    lines, free = np.zeros((count, rank)), np.tile(np.eye(rank), (count, 1, 1))
    chances = cases.counts / cases.n
    for picks in random.choice(rows, (rank, count), p=chances):
        news = np.einsum("kij,jk->ki", free, units[:, picks])
        if len(spanned := np.flatnonzero(np.einsum("ki,ki->k", news, news) < 1e-12)):
            outside = np.abs(free[spanned] @ random.standard_normal(rank) @ units) > 1e-7
            picks[spanned] = (outside * chances / random.standard_exponential(outside.shape)).argmax(axis=1)
            news[spanned] = np.einsum("kij,jk->ki", free[spanned], units[:, picks[spanned]])
        squares = np.einsum("ki,ki->k", news, news)
        along = news / np.where(squares > 1e-20, squares, np.inf)[:, None]
        misses = cases.y[picks] - np.einsum("ki,ik->k", lines, cases.x[:, picks])
        lines += along * (misses / np.maximum(cases.lengths[picks], 1e-100))[:, None]
        free -= along[:, :, None] * news[:, None]
    return lines


def _median_lines(cases: Cases, least_scale: float) -> Array:
    """Rough least absolute deviations, with and without the far rows held back. No level is left behind."""
    usual = max(weighted_median(cases.lengths, cases.counts), 1e-100)
    trust = np.array([cases.counts, cases.counts * (usual / np.maximum(cases.lengths, usual)) ** 3])
    lines = np.zeros((2, len(cases.x)))
    for _ in range(20):
        residuals = cases.y - lines @ cases.x
        sizes = np.abs(residuals)
        floor = np.maximum(0.2 * np.median(sizes, axis=1, keepdims=True), least_scale)
        lines = lines + _steps(cases, trust * floor / np.maximum(sizes, floor), residuals)
    return lines


def _steps(cases: Cases, weights: Array, residuals: Array) -> Array:
    """The weighted least squares line of each row of residuals."""
    x, rank = cases.x, len(cases.x)
    if rank <= min(len(weights), 40):
        grams = (weights @ (x[:, None] * x).reshape(rank * rank, -1).T).reshape(-1, rank, rank)
    else:
        grams = np.array([thin.gram(cases.design, own) for own in weights])
    diagonal = np.arange(rank)
    grams[:, diagonal, diagonal] *= 1 + 1e-11
    grams[:, diagonal, diagonal] += 1e-13 * cases.n
    return np.linalg.solve(grams, ((weights * residuals) @ x.T)[:, :, None])[:, :, 0]


def _best(
    cases: Cases, lines: Array, share: float, least_scale: float, steps: int, count: int
) -> tuple[Array, Array]:
    """The `count` lines of least scale after so many steps of reweighting, in order, with their scales."""
    parts = np.array_split(lines, min(len(lines), 1 + len(lines) * len(cases.y) // _MOST_CELLS))
    improved = [_improved(cases, part, share, least_scale, steps) for part in parts]
    lines, scales = map(np.concatenate, zip(*improved, strict=True))
    order = np.argsort(scales, kind="stable")[:count]
    return lines[order], scales[order]


def _improved(
    cases: Cases, lines: Array, share: float, least_scale: float, steps: int
) -> tuple[Array, Array]:
    residuals, chances = cases.y - lines @ cases.x, cases.counts / cases.n
    middle = min(int(len(cases.y) * (1 - share)), len(cases.y) - 1)
    scales = np.maximum(np.sort(np.abs(residuals), axis=1)[:, middle] / 0.6745, least_scale)
    for step in range(steps + 3):
        room = HALF_BREAKDOWN.room(residuals / scales[:, None])
        weights = room * room
        squares, cubes = weights @ chances, (weights * room) @ chances
        stretch = (1 - cubes - share) / np.maximum(6 * (squares - cubes), 1e-9)
        scales = np.maximum(scales * np.exp(stretch.clip(-0.7, 0.7)), least_scale)
        if step < steps:
            lines = lines + _steps(cases, weights * cases.counts, residuals)
            residuals = cases.y - lines @ cases.x
    return lines, scales
