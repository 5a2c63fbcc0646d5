"""The design on one batch, with factors as codes and never as dummy columns."""

from dataclasses import field, replace

import numpy as np

from fitline.data.batch import Array
from fitline.numerics import wide
from fitline.numerics.wide import Wide
from fitline.records import record


@record
class CodedColumns:
    """`width` design columns, from slot `offset`, of which each row fills one."""

    offset: int
    width: int
    codes: Array
    values: Array | None = None
    """What the row puts there; None for 1."""
    low: Array | None = None


@record
class Block:
    """Columns are numbered by slot: the constant is 0, then come the dense columns, then the cells.

    Arrays span the whole batch, and `rows` says which of their rows count.
    """

    strips: list[Array]
    """The dense columns as 2-D views (columns x rows) of any real dtype, the response last if present."""
    length: int
    rows: Array | None = None
    cells: list[CodedColumns] = field(default_factory=list)
    lows: dict[int, Array] = field(default_factory=dict)
    """The low words of dense columns, by slot."""
    weights: Array | None = None
    offset: Array | None = None
    """The part of the line that takes no coefficient. The response's strip is what it leaves."""

    @property
    def size(self) -> int:
        return self.length if self.rows is None else len(self.rows)

    @property
    def dense_slots(self) -> int:
        return 1 + sum(map(len, self.strips))

    @property
    def places(self) -> Array:
        return np.arange(self.length) if self.rows is None else self.rows

    def pick(self, values: Array) -> Array:
        """The counted rows of an array whose last axis spans the batch."""
        if self.rows is None:
            return values
        # `take` is twice as quick, but first copies the whole of an array that has strides.
        return values.take(self.rows, axis=-1) if values.flags.c_contiguous else values[..., self.rows]

    def response(self) -> Array:
        return self.pick(self.strips[-1][-1]).astype(np.float64)

    def with_offset(self, values: Array) -> Array:
        """From what the coefficients account for, or the response's strip, to the scale of the response."""
        return values if self.offset is None else values + self.pick(self.offset)

    def row_weights(self) -> Array:
        return np.ones(self.size) if self.weights is None else self.pick(self.weights).astype(np.float64)

    def only(self, rows: Array) -> "Block":
        return replace(self, rows=rows)

    def part(self, start: int, stop: int) -> "Block":
        """The counted rows from `start` to `stop`."""
        if start == 0 and stop >= self.size:
            return self
        if self.rows is not None:
            return self.only(self.rows[start:stop])
        span = slice(start, stop)

        def of(values: Array | None) -> Array | None:
            return None if values is None else values[span]

        return Block(
            [strip[:, span] for strip in self.strips],
            min(stop, self.length) - start,
            None,
            [CodedColumns(c.offset, c.width, c.codes[span], of(c.values), of(c.low)) for c in self.cells],
            {slot: low[span] for slot, low in self.lows.items()},
            of(self.weights),
            of(self.offset),
        )

    def dense(self) -> Array:
        """A new float64 array (slots x rows) of the constant and the dense columns."""
        slots, first = self.dense_slots, self.strips[0] if self.strips else None
        by_rows = first is not None and len(first) > 1 and first.strides[0] < first.strides[1]
        # Transposing a wide row-major input would cost more than all that follows.
        values = np.empty((slots, self.size), order="F" if slots > 32 and by_rows else "C")
        values[0] = 1.0
        slot = 1
        for strip in map(self.pick, self.strips):
            # A narrow one is swept once for each column, and so in pieces that stay in the cache.
            step = 65536 // slots if by_rows and len(strip) > 1 and slots <= 32 else self.size or 1
            for start in range(0, self.size, step):
                values[slot : slot + len(strip), start : start + step] = strip[:, start : start + step]
            slot += len(strip)
        return values

    def shifted(self, shift: Array, precise: bool = False, values: Array | None = None) -> Wide:
        """The dense slots less `shift`, in two words if `precise`. `values`, from `dense`, is used up."""
        if values is None and not precise and self.dense_slots <= 32:
            values, slot = np.empty((self.dense_slots, self.size)), 1
            values[0] = 1.0 - shift[0]
            for strip in self.strips:
                end = slot + len(strip)
                np.subtract(self.pick(strip), shift[slot:end, None], out=values[slot:end])
                slot = end
            return values[None]
        values = self.dense() if values is None else values
        shift = shift[: len(values), None]
        if not precise:
            values -= shift
            return values[None]
        high, low = wide.two_sum(values, -shift)
        for slot, rest in self.lows.items():
            high[slot], low[slot] = wide.two_sum(high[slot], low[slot] + self.pick(rest))
        return np.array([high, low])

    def expanded(self, shift: Array, slots: int, precise: bool = False) -> Wide:
        """Every slot as a dense column (words x slots x rows)."""
        dense = self.shifted(shift, precise)
        if dense.shape[1] == slots:
            return dense
        full = np.zeros((len(dense), slots, self.size))
        full[:, : dense.shape[1]] = dense
        for cells in self.cells:
            where = (cells.offset + self.pick(cells.codes), np.arange(self.size))
            full[0][where] = 1.0 if cells.values is None else self.pick(cells.values)
            if precise and cells.low is not None:
                full[1][where] = self.pick(cells.low)
        return full

    def times(self, shift: Array, matrix: Array, dense: Array | None = None) -> Array:
        """The shifted design times a matrix, or vector, with a row for each slot.

        `dense` is the first word of `shifted`, if that is made already.
        """
        dense = self.shifted(shift)[0] if dense is None else dense
        result = dense.T @ matrix[: len(dense)]
        for cells in self.cells:
            taken = matrix[cells.offset : cells.offset + cells.width].take(self.pick(cells.codes), axis=0)
            result += taken if cells.values is None else (taken.T * self.pick(cells.values)).T
        return result
