"""Four float64 values as one Numba value, for sparse work on the rows of an n x 4 array."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fitline.numerics.vectors import VectorType, from_values, hint_read
from fitline.numerics.vectors import greater as greater
from fitline.numerics.vectors import lesser as lesser

_QUAD = VectorType(4)


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _QUAD.llvm.as_pointer()), [row])


def _holds_quads(array: Any) -> bool:
    return bool(array.dtype == types.float64 and array.layout == "C")


@intrinsic
def get(_: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row(context, builder, array, *args), align=8)

    return (_QUAD(array, types.intp), emit) if _holds_quads(array) else None


@intrinsic
def put(_: Any, array: Any, row: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row(context, builder, array, *args[:2]), align=8)

    return (types.void(array, types.intp, _QUAD), emit) if _holds_quads(array) else None


@intrinsic
def prefetch(_: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_row(context, builder, array, *args), ir.IntType(8).as_pointer())
        hint_read(builder, pointer, 3)

    return types.void(array, types.intp), emit


@intrinsic
def quad(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return _QUAD(*[types.float64] * 4), lambda _, builder, __, args: from_values(builder, args)


@intrinsic
def lane(_: Any, values: Any, place: Any) -> Any:
    return types.float64(_QUAD, types.intp), lambda _, builder, __, args: builder.extract_element(*args)
