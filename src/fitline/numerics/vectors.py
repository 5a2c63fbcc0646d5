"""Several float64 values as one Numba value, and the arithmetic that `lanes` and `quads` share."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_INDEX = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(f"float64x{width}")
        self.width = width

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.DoubleType(), self.width)


register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def call(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args, **flags)


def from_values(builder: Any, values: Sequence[Any]) -> Any:
    vector = ir.VectorType(ir.DoubleType(), len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(lane))
    return vector


def hint_read(builder: Any, pointer: Any, locality: int) -> None:
    """A prefetch, so any pointer to a byte is safe. A `locality` of 3 asks for the nearest cache."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INDEX(0), _INDEX(locality), _INDEX(1))


def _applies(a: Any, b: Any) -> bool:
    return isinstance(a, VectorType) and b in (a, types.float64)


def _lane_by_lane(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on a vector and either another or one number for every lane."""

    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, args[0], args[1] if b == a else from_values(builder, [args[1]] * a.width))

        return (a(a, b), generate) if _applies(a, b) else None

    return apply


lesser = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
greater = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _overload_operator(sign: Any, instruction: str) -> None:
    apply = _lane_by_lane(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(sign)(lambda a, b: (lambda a, b: apply(a, b)) if _applies(a, b) else None)


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")
