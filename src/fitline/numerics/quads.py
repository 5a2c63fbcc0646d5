"""Four float64 values as one Numba value, for sparse work on the rows of an n x 4 array."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), 4), ir.IntType(32)


class _QuadType(types.Type):
    pass


_QUAD = _QuadType("quad")
register_model(_QuadType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR))


def _row(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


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
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [pointer, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.intp), emit


@intrinsic
def quad(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _VECTOR(ir.Undefined)
        for place, value in enumerate(args):
            vector = builder.insert_element(vector, value, _INDEX(place))
        return vector

    return _QUAD(*[types.float64] * 4), emit


@intrinsic
def lane(_: Any, values: Any, place: Any) -> Any:
    return types.float64(_QUAD, types.intp), lambda _, builder, __, args: builder.extract_element(*args)


def _overload_operator(sign: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _QUAD(a, b), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    def choose(a: Any, b: Any) -> Any:
        implementations = {
            (_QUAD, _QUAD): lambda a, b: apply(a, b),
            (_QUAD, types.float64): lambda a, b: apply(a, quad(b, b, b, b)),
        }
        return implementations.get((a, b))

    choose.__annotations__ = {}
    overload(sign)(choose)


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")


def _choice(comparison: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, *args), *args)

    return intrinsic(lambda _, a, b: (_QUAD(a, b), emit))


lesser, greater = _choice("<"), _choice(">")
