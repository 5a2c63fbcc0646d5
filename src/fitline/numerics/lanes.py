"""Eight float64 values as one Numba value, and memory by address.

The compiler's own vectoriser gives up on minima and on compensated sums, and cannot prefetch. With these
few operations the kernel states what it wants; LLVM maps them onto whatever registers the machine has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import pack_array, unpack_tuple
from numba.extending import intrinsic

from fitline.numerics.compiled import LANES
from fitline.numerics.vectors import VectorType, call, from_values, hint_read
from fitline.numerics.vectors import greater as greater
from fitline.numerics.vectors import lesser as lesser

_LANES = VectorType(LANES)
_SQUARE = types.UniTuple(_LANES, LANES)
_DOUBLE, _VECTOR = ir.DoubleType(), _LANES.llvm


def _operation(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turns a function of an IR builder and up to three IR values into one that compiled code can call."""

    def define(emit: Callable[..., Any]) -> Any:
        typed = signature, lambda context, builder, _, args: emit(builder, *args)
        by_arity = [lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed]
        return intrinsic(by_arity[len(signature.args) - 1])

    return define


@_operation(_LANES(types.float64))
def splat(builder: Any, value: Any) -> Any:
    return from_values(builder, [value] * LANES)


@_operation(_LANES(types.int64))
def load(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _VECTOR.as_pointer()), align=1)


@_operation(_LANES(types.int64, types.int64))
def gather(builder: Any, address: Any, stride: Any) -> Any:
    places = [builder.add(address, builder.mul(stride, stride.type(lane))) for lane in range(LANES)]
    pointers = [builder.inttoptr(place, _DOUBLE.as_pointer()) for place in places]
    return from_values(builder, [builder.load(pointer, align=1) for pointer in pointers])


@_operation(types.void(types.int64, _LANES))
def store(builder: Any, address: Any, values: Any) -> None:
    builder.store(values, builder.inttoptr(address, _VECTOR.as_pointer()), align=1)


@_operation(types.void(types.int64))
def prefetch(builder: Any, address: Any) -> None:
    """A hint only, so any address is safe."""
    hint_read(builder, builder.inttoptr(address, ir.IntType(8).as_pointer()), 2)


@_operation(_LANES(_LANES, _LANES, _LANES))
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, "llvm.fmuladd.v8f64", _VECTOR, a, b, c)


@_operation(_LANES(_LANES))
def root(builder: Any, values: Any) -> Any:
    return call(builder, "llvm.sqrt.v8f64", _VECTOR, values)


@_operation(types.float64(_LANES))
def total(builder: Any, values: Any) -> Any:
    return call(
        builder, "llvm.vector.reduce.fadd.v8f64", _DOUBLE, _DOUBLE(-0.0), values, fastmath=("reassoc",)
    )


def _interleaved(builder: Any, a: Any, b: Any, run: int) -> list[Any]:
    """The even runs of lanes from `a` and `b` by turns, and the odd runs likewise."""
    even = [LANES + lane - run if lane & run else lane for lane in range(LANES)]
    order = ir.VectorType(ir.IntType(32), LANES)
    return [builder.shuffle_vector(a, b, order([lane + odd for lane in even])) for odd in (0, run)]


@_operation(_LANES(_SQUARE))
def totals(builder: Any, square: Any) -> Any:
    """The `total` of each of eight values, at a third of the cost."""
    rows = unpack_tuple(builder, square)
    for run in (1, 2, 4):
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows = [builder.fadd(*_interleaved(builder, a, b, run)) for a, b in pairs]
    return rows[0]


@_operation(_SQUARE(_SQUARE))
def transposed(builder: Any, square: Any) -> Any:
    rows = unpack_tuple(builder, square)
    for run in (1, 2, 4):
        for at in (at for at in range(LANES) if not at & run):
            rows[at], rows[at + run] = _interleaved(builder, rows[at], rows[at + run], run)
    return pack_array(builder, rows)


@_operation(types.float64(_LANES))
def leading_power(builder: Any, values: Any) -> Any:
    """The greatest power of two that is no greater than the largest magnitude."""
    integer = ir.IntType(64)
    bits = builder.bitcast(values, ir.VectorType(integer, LANES))
    exponents = builder.and_(bits, bits.type([0x7FF << 52] * LANES))
    return builder.bitcast(call(builder, "llvm.vector.reduce.umax.v8i64", integer, exponents), _DOUBLE)


@intrinsic
def in_one_register(_: Any) -> Any:
    """Whether the processor holds the eight values in one register, and so has room for 32 such."""

    def generate(context: Any, *_: Any) -> Any:
        return ir.IntType(1)("+avx512f" in context.codegen().magic_tuple()[2])

    return types.boolean(), generate


@intrinsic
def load_one(_: Any, address: Any, dtype: Any) -> Any:
    """One value of any real dtype, as a float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], context.get_value_type(dtype.instance_type).as_pointer())
        return context.cast(builder, builder.load(pointer, align=1), dtype.instance_type, types.float64)

    return types.float64(types.int64, dtype), generate


@_operation(types.int64(types.int64))
def load_index(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, address.type.as_pointer()))


@_operation(types.void(types.int64, types.float64))
def store_one(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, _DOUBLE.as_pointer()))
