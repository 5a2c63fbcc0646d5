"""Groups of rows as stacks of small matrices, so that one batched product serves many groups."""

from collections.abc import Iterator

import numpy as np

from fitline.numerics.arrays import Array
from fitline.numerics.totals import Grouped, Totals, numbered
from fitline.records import record

_STACK_CELLS = 1 << 17
_PATIENCE_CELLS = 1 << 23


@record
class Stack:
    """Some groups of about one size, and where their rows are."""

    groups: Array
    rows: Array
    """groups x height"""
    padding: Array | None

    def of(self, values: Array) -> Array:
        """groups x height x ..., with zeros where a group has fewer rows."""
        taken = values.take(self.rows, axis=0)
        if self.padding is not None:
            taken[self.padding] = 0
        return taken

    def put(self, values: Array, stacked: Array) -> None:
        real = slice(None) if self.padding is None else ~self.padding
        values[self.rows[real]] = stacked[real]


def stacks(codes: Array, width: int, among: Array | None = None) -> Iterator[Stack]:
    """The groups of all rows, or `among` some, in stacks whose rows of `width` numbers fit in the cache."""
    codes = codes if among is None else codes[among]
    counts = np.bincount(codes)
    order, starts = stable_order(codes, len(counts)), np.cumsum(counts) - counts
    order, groups = order if among is None else among[order], np.flatnonzero(counts)
    step = 1 << np.maximum(np.frexp(counts[groups])[1] - 3, 0)
    classes = -(-counts[groups] // step) * step
    for size in np.unique(classes).tolist():
        alike, most = groups[classes == size], max(1, _STACK_CELLS // (size * width))
        for start in range(0, len(alike), most):
            some = alike[start : start + most]
            sizes = counts[some, None]
            steps = np.arange(sizes.max())
            padding = steps >= sizes if sizes.min() < len(steps) else None
            yield Stack(some, order.take(starts[some, None] + steps, mode="clip"), padding)


def stable_order(codes: Array, count: int) -> Array:
    """NumPy sorts 16 bits in linear time, and plain integers far faster than it finds their order."""
    if count <= 1 << 16:
        return np.argsort(codes.astype(np.uint16), kind="stable")
    return np.sort((codes.astype(np.int64) << 32) | np.arange(len(codes))) & 0xFFFFFFFF


def transposed(matrices: Array) -> Array:
    """A copy, since on small matrices BLAS's general product is far faster than its symmetric one."""
    return np.ascontiguousarray(matrices.swapaxes(-1, -2))


def group_products(codes: Array, values: Array, count: int, among: Array | None = None) -> Array:
    """From rows x ... x width, each group's cross-products: groups x ... x width x width."""
    result = np.zeros((count, *values.shape[1:], values.shape[-1]))
    for stack in stacks(codes, values[0].size, among):
        some = stack.of(values).swapaxes(1, -2)
        result[stack.groups] = some.swapaxes(-1, -2) @ (some.copy() if values.shape[-1] < 32 else some)
    return result


def folded(rows: Grouped, also: Array | None = None) -> tuple[Grouped, Grouped]:
    """The rows of the short groups, and the flattened cross-products of the tall and of the keys `also`."""
    width, given = rows.sums.shape[1], len(rows.sums)
    keys, codes = numbered(rows.keys if also is None else np.hstack([rows.keys, also]))
    counts = np.bincount(codes[:given], minlength=keys.shape[1])
    tall = counts > width
    if 16 * counts[tall].sum() < given and counts.max() <= 2 * width:  # Too few to be worth copying the rest.
        tall[:] = False
    tall[codes[given:]] = counts[codes[given:]] > 0
    products, codes = np.empty((0, width, width)), codes[:given]
    if tall.any():
        chosen = tall[codes]
        places, short = (np.cumsum(tall) - 1)[codes], np.flatnonzero(~chosen)
        products = group_products(
            places, rows.sums, tall.sum(), np.flatnonzero(chosen) if len(short) else None
        )
        rows = Grouped(rows.keys.take(short, axis=1), rows.sums.take(short, axis=0))
    return rows, Grouped(keys[:, tall], products.reshape(-1, width * width))


class Condensed:
    """Each group's cross-products, in the smaller of two forms: the products, or the rows themselves."""

    def __init__(self) -> None:
        self._short: list[Grouped] = []
        self._waiting = self._kept = 0
        self._products: Totals | None = None

    def add(self, short: Grouped, products: Grouped) -> None:
        """A batch, as `folded` gives it."""
        self._products = self._products or Totals(_PATIENCE_CELLS // products.sums.shape[1])
        self._products.add(products)
        self._short.append(short)
        self._waiting += short.sums.size
        if self._waiting > max(2 * self._kept, _PATIENCE_CELLS):
            self._fold()

    def _fold(self) -> tuple[Grouped, Grouped]:
        assert self._products
        short, products = folded(joined(self._short), self._products.merged().keys)
        self._products.add(products)
        self._short, self._waiting, self._kept = [short], short.sums.size, short.sums.size
        return short, self._products.merged()

    def rows(self) -> list[Grouped]:
        """About as many rows a group as columns, or fewer. Each group is whole in one of the parts."""
        short, products = self._fold()
        if not len(products.sums):
            return [short]
        width = short.sums.shape[1]
        roots = _roots(products.sums.reshape(-1, width, width)).reshape(-1, width)
        return [short] * bool(len(short.sums)) + [Grouped(np.repeat(products.keys, width, axis=1), roots)]


def joined(parts: list[Grouped]) -> Grouped:
    if len(parts := [part for part in parts if len(part.sums)] or parts[:1]) == 1:
        return parts[0]
    return Grouped(np.hstack([part.keys for part in parts]), np.vstack([part.sums for part in parts]))


def _roots(products: Array) -> Array:
    """R with R'R = products. A ridge the size of their rounding lets Cholesky's method take singular ones."""
    lengths = np.sqrt(np.einsum("gii->gi", products))
    scale = np.where(lengths > 0, lengths, 1.0)
    scaled = products / (scale[:, :, None] * scale[:, None])
    try:
        lower = np.linalg.cholesky(scaled + 2.0**-48 * np.eye(products.shape[1]))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        lower = vectors * np.sqrt(np.maximum(values, 0.0))[:, None]
    return lower.swapaxes(1, 2) * lengths[:, None]
