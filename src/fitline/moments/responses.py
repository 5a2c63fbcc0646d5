"""The pass for many responses: the design's moments once, and each response's products with the design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fitline.data.batch import Array, Batch, Kind
from fitline.formula.block import Block
from fitline.formula.evaluate import Evaluator
from fitline.formula.variables import Numeric
from fitline.moments.cells import add_cell_sums
from fitline.moments.moments import Moments
from fitline.moments.summarise import Summariser
from fitline.numerics import wide
from fitline.numerics.hashing import scrambled
from fitline.numerics.wide import Wide
from fitline.records import cached_property

_TILE_CELLS, _TALLEST_TILE = 1 << 16, 1024


@dataclass(frozen=True, eq=False)
class MatrixResponses:
    """Some columns of an array that has a row for each of the table's."""

    matrix: Array
    places: Array | None = None

    def __len__(self) -> int:
        return self.matrix.shape[1] if self.places is None else len(self.places)

    @property
    def wanted(self) -> Mapping[str, Kind]:
        return {}

    @property
    def inputs(self) -> Sequence[str]:
        return ()

    @property
    def widest_tile(self) -> int:
        return 2048 if self.matrix.flags.c_contiguous else 64

    def take(self, places: Array) -> "MatrixResponses":
        return MatrixResponses(self.matrix, places if self.places is None else self.places[places])

    def values(self, batch: Batch, span: slice) -> Array:
        rows = self.matrix[batch.start : batch.start + batch.size]
        return rows[:, span] if self.places is None else rows.take(self.places[span], axis=1)

    def strips(self, batch: Batch) -> list[Array]:
        return [self.values(batch, slice(None)).T]


@dataclass(frozen=True, eq=False)
class ColumnResponses:
    """Numeric columns of the table, or arithmetic on them."""

    variables: Sequence[Numeric]
    widest_tile = 64

    def __len__(self) -> int:
        return len(self.variables)

    @cached_property
    def wanted(self) -> Mapping[str, Kind]:
        return {name: Kind.NUMBER for variable in self.variables for name in variable.columns}

    @cached_property
    def inputs(self) -> Sequence[str]:
        """The columns that the computed ones use."""
        return list({name: None for one in self.variables if one.plain is None for name in one.columns})

    def take(self, places: Array) -> "ColumnResponses":
        return ColumnResponses([self.variables[place] for place in places.tolist()])

    def values(self, batch: Batch, span: slice) -> Array:
        return np.array([self._column(batch, variable) for variable in self.variables[span]]).T

    def strips(self, batch: Batch) -> list[Array]:
        return [self._column(batch, variable)[None] for variable in self.variables]

    def _column(self, batch: Batch, variable: Numeric) -> Array:
        """NaN only for a gap. What is undefined is made infinite, which no sum hides."""
        if variable.node.op == "name":
            return batch.numbers(variable.node.value)
        values = Evaluator(batch, {}).value(variable.node)[0]
        missing = np.logical_or.reduce([np.isnan(batch.numbers(name)) for name in variable.columns])
        return np.where(missing, np.nan, np.where(np.isfinite(values), values, np.inf))


Responses = MatrixResponses | ColumnResponses


class ResponseOrigin(NamedTuple):
    """As `Origin`, with a last axis of responses."""

    shift: Array
    pilot: Array | None = None
    """By dense slot, without the response's."""

    def take(self, places: Array) -> "ResponseOrigin":
        return ResponseOrigin(self.shift[places], None if self.pilot is None else self.pilot[:, places])


@dataclass(frozen=True, eq=False)
class ResponseSums:
    """The last axis of each array is the responses. They add with `+`."""

    shared: Moments
    """Of the design, with the response whose rows these are."""
    origin: ResponseOrigin
    products: Wide
    """With each slot. In the response's slot, each has its own sum of squares."""
    ends: Array
    """The least and the greatest."""
    gaps: Array
    """Three checksums of where each is missing."""
    input_ends: Mapping[str, Array]

    def __add__(self, other: "ResponseSums") -> "ResponseSums":
        with np.errstate(all="ignore"):
            return ResponseSums(
                self.shared + other.shared,
                self.origin,
                wide.total([*self.products, *other.products], 2),
                _wider(self.ends, other.ends),
                self.gaps + other.gaps,
                {name: _wider(ends, other.input_ends[name]) for name, ends in self.input_ends.items()},
            )

    def take(self, places: Array) -> "ResponseSums":
        arrays = {name: getattr(self, name)[..., places] for name in ("products", "ends", "gaps")}
        return replace(self, origin=self.origin.take(places), **arrays)


def _wider(first: Array, second: Array) -> Array:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


@dataclass(frozen=True, eq=False)
class ResponsePass:
    """Batch -> ResponseSums, on the rows of the summariser's own response. It must have an origin."""

    summariser: Summariser
    responses: Responses
    origin: ResponseOrigin
    compiled: bool = False
    """Only for a design with no cells and no offset."""

    def __call__(self, batch: Batch) -> ResponseSums:
        (block, shared), count = self.summariser.summed(batch), len(self.responses)
        with np.errstate(all="ignore"):
            products, ends = self._sums(batch, block, shared)
            gaps, doubtful = np.zeros((3, count)), ~np.isfinite(products[0]) | bool(shared.tally.dropped)
            checksums = self._checksums(batch) if doubtful.any() else None
            for span in self._spans() if checksums is not None else ():
                if doubtful[span].any():
                    gaps[:, span] = checksums @ np.isnan(self.responses.values(batch, span))
        inputs = {name: block.pick(batch.numbers(name)).astype(np.float64) for name in self.responses.inputs}
        input_ends = {n: np.array([v.min(initial=np.inf), v.max(initial=-np.inf)]) for n, v in inputs.items()}
        return ResponseSums(shared, self.origin, products[None], ends, gaps, input_ends)

    def _spans(self) -> list[slice]:
        width = self.responses.widest_tile
        return [slice(start, start + width) for start in range(0, len(self.responses), width)]

    def _sums(self, batch: Batch, block: Block, shared: Moments) -> tuple[Array, Array]:
        if self.compiled:
            from fitline.moments.response_kernel import compiled_response_sums

            return compiled_response_sums(
                block, shared.origin.shift, self.responses.strips(batch), *self.origin
            )
        count, columns = len(self.responses), block.shifted(shared.origin.shift)[0, :-1]
        products, ends = np.zeros((shared.size, count)), np.array([[np.inf], [-np.inf]]).repeat(count, axis=1)
        for span in self._spans():
            self._add(
                block, columns, self.responses.values(batch, span), span, products[:, span], ends[:, span]
            )
        return products, ends

    def _checksums(self, batch: Batch) -> Array:
        """Whole numbers of 20 bits for each row, whose sums are exact."""
        bits = scrambled(np.arange(batch.start + 1, batch.start + batch.size + 1, dtype=np.uint64))
        parts = np.array([(bits >> low) & 0xFFFFF for low in (0, 20, 40)], np.float64)
        return (1 + parts) * self.summariser.selection.considered(batch)

    def _add(
        self, block: Block, columns: Array, values: Array, span: slice, products: Array, ends: Array
    ) -> None:
        """In tiles that stay in the cache, and that are too short for rounding errors to pile up."""
        (shift, pilot), dense = self.origin, len(columns)
        width, weights = values.shape[1], None if block.weights is None else block.row_weights()
        places = block.places
        height = min(_TALLEST_TILE, max(32, _TILE_CELLS // width // 4 * 4))
        by_rows = values.strides[1] <= values.strides[0]
        room = np.empty(height * width)
        for start in range(0, block.size, height):
            run = slice(start, start + height)
            tile = values[run] if block.rows is None else values[places[run]]
            shifted = room[: tile.size].reshape(tile.shape, order="C" if by_rows else "F")
            np.minimum(ends[0], tile.min(axis=0), out=ends[0])
            np.maximum(ends[1], tile.max(axis=0), out=ends[1])
            left = tile if block.offset is None else tile - block.offset[places[run], None]
            np.subtract(left, shift[span], out=shifted)
            if pilot is not None:
                shifted -= (
                    columns[:, run].T @ pilot[:, span] if by_rows else (pilot[:, span].T @ columns[:, run]).T
                )
            scaled = shifted if weights is None else shifted * weights[run, None]
            products[dense] += np.einsum("ij,ij->j", shifted, scaled)
            products[:dense] += columns[:, run] @ scaled
            add_cell_sums(products, block.part(start, start + height), scaled)
