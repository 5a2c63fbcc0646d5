"""One model's moments, fold by fold. Its neighbours are scored by adding and removing a few columns."""

import math
from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from fitline.data.batch import Array
from fitline.data.threads import one_blas_thread
from fitline.numerics.distributions import f_p_value
from fitline.records import cached_property
from fitline.search.columns import Columns, Draft, Product, Values

_RIDGE = 1e-10
"""It settles aliased columns, and levels that a fold's training lacks, and moves nothing else."""
_WEAK = 0.02
"""A term with a larger p-value looks like noise."""


class Promise(NamedTuple):
    """What further columns would explain of the fitted rows."""

    share: float
    """Of the residual sum of squares, less what their coefficients cost in prediction."""
    p_value: float
    rank: int


class ErrorPair(NamedTuple):
    """Two models' cross-validated errors, in the response's own units."""

    before: float
    after: float
    margin: float
    """The fall in squared error, in standard errors of the paired differences."""
    df: int
    squares: Array
    """The second model's, row by row."""

    @property
    def gain(self) -> float:
        return 1 - self.after / self.before if self.before > 0 else 0.0


class Scorer:
    def __init__(self, columns: Columns, draft: Draft) -> None:
        self.columns, self.draft, self.rows = columns, draft, columns.rows
        self.n = n = self.rows.choosing
        self._targets: dict[str, tuple[Array, Array]] = {}
        self.weights = self.rows.weights[:n] / self.rows.weights[:n].sum()
        blocks = [np.ones((int(columns.has_constant), self.rows.batch.size))]
        blocks += map(columns.dense, (*columns.absorbed, *draft.terms))
        ends = np.cumsum([len(block) for block in blocks])[len(columns.absorbed) :]
        self.places = {term: np.arange(ends[k], ends[k + 1]) for k, term in enumerate(draft.terms)}
        whole = np.concatenate(blocks)
        self.x, self._final = np.ascontiguousarray(whole[:, :n].T), whole[:, n:].T.copy()
        self.grams = self._by_fold(self.x, self.x)
        values, vectors = np.linalg.eigh(self.grams.sum(axis=0))
        self._root = vectors[:, values > _RIDGE / 10] / np.sqrt(values[values > _RIDGE / 10])
        self.rank = self._root.shape[1]
        self.df = n - self.rank - columns.effect_count

    def _by_fold(self, left: Array, right: Array) -> Array:
        return np.array([left[own].T @ (right[own] * self.weights[own, None]) for own in self.rows.folds])

    def _training(self, sums: Array) -> Array:
        """For each tested fold, the sum over the folds that predict it."""
        own = sums.cumsum(axis=0) - sums if self.rows.in_time else sums.sum(axis=0) - sums
        return np.asarray(own[self._first :])

    @cached_property
    def _first(self) -> int:
        """In time order, a period is tested only if twice as many rows as coefficients precede it."""
        if not self.rows.in_time:
            return 0
        start, ends = (*self.columns.absorbed, *Draft.of(self.columns.start).terms), self.rows.ends
        width = 1 + sum(self.columns.product(term).width for term in start)
        return min(int(np.searchsorted(ends, 2 * width)), len(ends) - 2)

    def _target(self, response: str) -> tuple[Array, Array]:
        """What the coefficients are to explain, and what is added back to their predictions."""
        if response not in self._targets:
            self._targets[response] = self._parted(response)
        return self._targets[response]

    def _parted(self, response: str) -> tuple[Array, Array]:
        values = self.columns.response(response) - self.columns.offset
        if self.rows.demeaned:
            left = self.columns.within(values[None])[0]
            return left[: self.n], self.columns.response(response) - left
        centre = self.weights @ values[: self.n] if self.columns.has_constant else 0.0
        return (values - centre)[: self.n], self.columns.offset + centre

    def _kept(self, draft: Draft) -> Array:
        kept = np.ones(self.x.shape[1], bool)
        for term in self.places.keys() - set(draft.terms):
            kept[self.places[term]] = False
        return kept

    def squares(self, draft: Draft) -> Array:
        """The squared error in predicting each tested row from other folds."""
        with one_blas_thread():
            moments, kept, z = self._bordered(draft)
            return self._squares(draft.response, _solved(self._training(moments), kept), z)

    def fitted_squares(self, draft: Draft) -> float:
        """The mean squared residual on the scale of the draft's response, with no row held out."""
        moments, kept, _ = self._bordered(draft)
        whole = moments.sum(axis=0)
        return float(whole[-1, -1] - _solved(whole, kept) @ whole[-1, :-1])

    def with_response(self, response: str) -> "Scorer":
        other = copy(self)
        other.draft = Draft(response, self.draft.terms)
        for name in ("own_squares", "_residuals", "_moments"):
            vars(other).pop(name, None)
        return other

    def _bordered(self, draft: Draft) -> tuple[Array, Array, Array]:
        """Each fold's moments with the draft's new columns and response; which it keeps; the new ones."""
        new = [self.columns.dense(term)[:, : self.n] for term in draft.terms if term not in self.places]
        z = np.concatenate([*new, self._target(draft.response)[0][None]]).T
        cross, own = self._by_fold(self.x, z), self._by_fold(z, z)
        moments = np.block([[self.grams, cross], [cross.transpose(0, 2, 1), own]])
        kept = np.flatnonzero(np.append(self._kept(draft), np.ones(z.shape[1] - 1, bool)))
        return moments, kept, z[:, :-1]

    def _squares(self, response: str, coefs: Iterable[Array], z: Array) -> Array:
        width, folds = self.x.shape[1], self.rows.folds[self._first :]
        lines = [self.x[own] @ b[:width] + z[own] @ b[width:] for own, b in zip(folds, coefs, strict=True)]
        return self._missed(response, np.concatenate(lines), slice(folds[0].start, self.n))

    def _missed(self, response: str, line: Array, rows: slice) -> Array:
        with np.errstate(all="ignore"):
            predicted = self.columns.undone(response, line + self._target(response)[1][rows])
            return np.asarray((self.columns.observed[rows] - predicted) ** 2)

    @cached_property
    def own_squares(self) -> Array:
        return self.squares(self.draft)

    def compared(self, squares: Array, base: Array | None = None) -> ErrorPair:
        """With this model's own errors, or with `base`."""
        base = self.own_squares if base is None else base
        tested = slice(self.n - len(squares), self.n)
        weights = self.weights[tested] / self.weights[tested].sum()
        with np.errstate(all="ignore"):
            before, after = float(weights @ base), float(weights @ squares)
            parts = weights * (base - squares - (before - after)) / before
            if (units := self.rows.units) is not None:
                parts = np.bincount(np.unique(units[tested], return_inverse=True)[1], parts)
            df = max(len(parts) - 1, 1)
            margin = (1 - np.float64(after) / before) / np.sqrt(parts @ parts * (df + 1) / df)
        after = after if after >= 0 else math.inf
        return ErrorPair(math.sqrt(before), math.sqrt(after), float(np.nan_to_num(margin)), df, squares)

    def final_rmse(self) -> float:
        """Of the fit to all the folds, on the rows that none of them has."""
        coef = self._coef(self._target(self.draft.response)[0])
        squares = self._missed(self.draft.response, self._final @ coef, slice(self.n, None))
        return math.sqrt(np.average(squares, weights=self.rows.weights[self.n :]))

    def _coef(self, y: Array) -> Array:
        return np.asarray(self._root @ (self._root.T @ (self.x.T @ (self.weights * y))))

    @cached_property
    def _residuals(self) -> tuple[Array, float]:
        """Times their weights; and their mean square."""
        y = self._target(self.draft.response)[0]
        residuals = y - self.x @ self._coef(y)
        return residuals * self.weights, float(self.weights @ residuals**2)

    @property
    def is_exact(self) -> bool:
        return self._residuals[1] <= 1e-14 * (self.weights @ self._target(self.draft.response)[0] ** 2)

    def promise(self, terms: list[Product]) -> Promise:
        """The F test of adding these terms. It needs no folds, so every candidate can afford it."""
        (weighted, total), parts = self._residuals, [self._spread(term) for term in terms]
        if all(isinstance(part, np.ndarray) for part in parts):
            z = parts[0] if len(parts) == 1 else np.hstack(parts)
            heavy = z * self.weights[:, None]
            own = heavy.T @ z
        else:
            from scipy.sparse import csr_array, hstack

            z = hstack(list(map(csr_array, parts)), "csr") if len(parts) > 1 else parts[0]
            heavy = z.multiply(self.weights[:, None]).tocsr()
            own = (heavy.T @ z).toarray()
        known, sizes = (heavy.T @ self.x) @ self._root, np.sqrt(np.maximum(own.diagonal(), 1e-300))
        values, vectors = np.linalg.eigh((own - known @ known.T) / sizes / sizes[:, None])
        new = values > 1e-7
        rank = int(new.sum())
        if not rank or (df := self.df - rank) < 2:
            return Promise(-1.0, 1.0, rank)
        effects = (z.T @ weighted / sizes) @ vectors[:, new]
        share = min(float(effects**2 @ (1 / values[new])) / total, 1 - 1e-15)
        statistic, tested_df = share / rank / (1 - share) * df, df
        if statistic > 1.2:
            coef = vectors[:, new] @ (effects / values[new]) / sizes
            inflation, units = self._design_effect(z @ coef - self.x @ (self._root @ (coef @ known)))
            statistic, tested_df = statistic / inflation, min(df, max(units - 1, 1))
        p_value = float(f_p_value(statistic, rank, tested_df))
        return Promise(share - 2 * rank * (1 - share) / df, p_value, rank)

    def _design_effect(self, step: Array) -> tuple[float, int]:
        """How far clusters or an uneven spread inflate the variance of this step in the fitted values.

        With it comes the number of independent units.
        """
        left = self._residuals[0] - self.weights * step
        step = step / (np.abs(step).max() or 1.0)  # Its size cancels, and a fourth power could overflow.
        scores = left * step if self.rows.units is None else np.bincount(self.rows.units, left * step)
        units = max(int(np.count_nonzero(scores)), 2)
        plain = (left @ (left / self.weights)) * (self.weights @ step**2) / self.n
        spare = units / max(units - self.rank, units / 2)
        if self.rows.units is not None:  # As the jackknife does, since a few clusters have high leverage.
            spare *= spare
        return max(float(scores @ scores * spare / plain), 1.0) if plain > 0 else 1.0, units

    def _spread(self, term: Product) -> Any:
        """Rows x columns, sparse if the term has a factor. Centring keeps a product from cancelling."""
        values = Values(None)
        for numbers, codes, levels in map(self.columns.values, term):
            if numbers is not None:
                numbers = numbers[:, : self.n]
                numbers = numbers - numbers.mean(axis=1, keepdims=True) * self.columns.has_constant
            values = values.times(Values(numbers, None if codes is None else codes[: self.n], levels))
        if values.codes is None or self.rows.demeaned:
            return self.columns.within(values.dense()).T
        from scipy.sparse import csr_array

        numbers = np.ones((1, self.n)) if values.numbers is None else values.numbers
        places = values.codes[:, None] + values.levels * np.arange(len(numbers))
        starts = np.arange(self.n + 1) * len(numbers)
        return csr_array((numbers.T.ravel(), places.ravel(), starts), (self.n, values.width))

    @cached_property
    def _moments(self) -> Array:
        return self._bordered(self.draft)[0]

    def strengths(self) -> dict[Product, float]:
        """What dropping each term would add to the residual sum of squares."""
        inverse, coef = _inverted(self._moments.sum(axis=0))
        return {term: _wald(inverse, coef, own) for term, own in self.places.items()}

    def _without_noise(self, moments: Array, rows: int, within: dict[Product, set[Product]]) -> Draft:
        """Drop the weak terms, the weakest first, testing each again once those before it are gone."""
        inverse, coef = _inverted(moments)
        df, left = max(rows * (self.df + self.rank) / self.n - self.rank, 1), dict.fromkeys(self.draft.terms)
        variance = max(moments[-1, -1] - coef @ moments[-1, :-1], 1e-300) / df

        def p_value(term: Product) -> float:
            own = self.places[term]
            width = max(len(own) - any(self.columns.values(text).codes is not None for text in term), 1)
            return float(f_p_value(max(_wald(inverse, coef, own), 0) / width / variance, width, df))

        for term in sorted(left, key=lambda term: (-len(term), self.columns.is_mark(term), -p_value(term))):
            if within[term].isdisjoint(left) and p_value(term) > _WEAK and len(left) > 1:
                own = self.places[term]
                step = np.linalg.solve(inverse[np.ix_(own, own)], inverse[own]).T
                coef, inverse = coef - step @ coef[own], inverse - step @ inverse[own]
                del left[term]
        return Draft(self.draft.response, tuple(left))

    def pruned(self) -> tuple[Draft, ErrorPair] | None:
        """The model less its noise. Each fold picks the noise anew, or picking it would flatter the error."""
        within = self.columns.needed_by(self.draft)
        draft = self._without_noise(self._moments.sum(axis=0), self.n, within)
        if draft == self.draft:
            return None
        sizes = self._training(np.diff(self.rows.ends))
        coefs = [
            _solved(moments, np.flatnonzero(self._kept(self._without_noise(moments, rows, within))))
            for moments, rows in zip(self._training(self._moments), sizes, strict=True)
        ]
        return draft, self.compared(self._squares(draft.response, coefs, np.empty((self.n, 0))))


def _solved(moments: Array, kept: Array) -> Array:
    """The coefficients of the last column on those `kept`, with zero for the others; for each of a stack."""
    coef, rows = np.zeros(moments[..., -1, :-1].shape), moments[..., kept, :]
    coef[..., kept] = np.linalg.solve(rows[..., kept] + _RIDGE * np.eye(len(kept)), rows[..., -1:])[..., 0]
    return coef


def _inverted(moments: Array) -> tuple[Array, Array]:
    """With a larger ridge, since removing terms from an inverse subtracts its largest entries."""
    inverse = np.linalg.inv(moments[:-1, :-1] + 1e-7 * np.eye(len(moments) - 1))
    return inverse, inverse @ moments[:-1, -1]


def _wald(inverse: Array, coef: Array, own: Array) -> float:
    return float(coef[own] @ np.linalg.solve(inverse[np.ix_(own, own)], coef[own]))
