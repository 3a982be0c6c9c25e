"""Eight float32 values as one, for compiled kernels. LLVM maps them to whatever SIMD the processor has.

numba vectorises only long, simple loops; the contour works on scattered runs of eight pixels. `+ - * /` act
lane by lane, and a plain number stands for eight of itself. Every operation is exactly rounded, with no fused
multiply-add, so results do not depend on the processor. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer, infer_global
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import lower_builtin, models, register_model

WIDTH = 8
Lanes = Any
lowest_bit: Any = trailing_zeros  # the position of an integer's lowest set bit
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), WIDTH)(order))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    return _shuffle(builder, builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0)), [0] * WIDTH)


def _define(function: Any, result: Any, emit: Callable[..., Any], *, only_lanes: bool = False) -> None:
    """Make `function` callable in kernels. `emit` gets lanes for numbers, and an address for array, y, x."""

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, kinds: Any, _: Any) -> Any:
            return result(*kinds) if _LANES in kinds or not only_lanes else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments, operands = list(zip(values, signature.args, strict=True)), []
        if isinstance(signature.args[0], types.Array):
            (value, kind), *arguments = arguments
            array = context.make_array(kind)(context, builder, value)
            at = [context.cast(builder, *arguments.pop(0), types.intp) for _ in range(kind.ndim)]
            pointer = cgutils.get_item_pointer(context, builder, kind, array, at)
            run = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
            operands.append(builder.bitcast(pointer, run.as_pointer()))
        return emit(builder, *operands, *(_as_lanes(context, builder, *pair) for pair in arguments))

    infer_global(function, types.Function(infer(Template)))
    if only_lanes:
        for pair in ((_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)):
            lower_builtin(function, *pair)(lower)
    else:
        lower_builtin(function, types.VarArg(types.Any))(lower)


def _primitive(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        _define(emit, result, emit)
        return emit

    return define


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, _LANES, getattr(ir.IRBuilder, _emit), only_lanes=True)


def _call(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8f32"), [value])


def _fold(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    for distance in (4, 2, 1):
        value = combine(builder, value, _shuffle(builder, value, [i ^ distance for i in range(WIDTH)]))
    return builder.extract_element(value, ir.IntType(32)(0))


@_primitive(_LANES)
def load(builder: Any, address: Any) -> Lanes:
    """`load(array, y, x)`: eight neighbours in a C-contiguous float32 or uint8 array."""
    values = builder.load(address, align=1)
    return values if values.type == _VECTOR else builder.uitofp(values, _VECTOR)


@_primitive(types.none)
def store(builder: Any, address: Any, value: Lanes) -> Any:
    """`store(array, y, x, value)`, for float32."""
    builder.store(value, address, align=1)
    return cgutils.voidptr_t(None)


@_primitive(_LANES)
def spread(builder: Any, number: Lanes) -> Lanes:
    return number


@_primitive(_LANES)
def counting_from(builder: Any, first: Lanes) -> Lanes:
    return builder.fadd(first, _VECTOR([float(i) for i in range(WIDTH)]))


@_primitive(_LANES)
def root(builder: Any, value: Lanes) -> Lanes:
    return _call(builder, "sqrt", value)


@_primitive(_LANES)
def absolute(builder: Any, value: Lanes) -> Lanes:
    return _call(builder, "fabs", value)


@_primitive(_LANES)
def if_above(builder: Any, a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_primitive(_LANES)
def larger(builder: Any, a: Lanes, b: Lanes) -> Lanes:
    return if_above(builder, a, b, a, b)


@_primitive(_LANES)
def smaller(builder: Any, a: Lanes, b: Lanes) -> Lanes:
    return if_above(builder, b, a, a, b)


@_primitive(types.int64)
def bits_above(builder: Any, a: Lanes, b: Lanes) -> Any:
    """Bit i is set where a[i] > b[i]."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH)), ir.IntType(64))


@_primitive(types.float32)
def total(builder: Any, value: Lanes) -> Any:
    return _fold(builder, value, ir.IRBuilder.fadd)


@_primitive(types.float32)
def largest(builder: Any, value: Lanes) -> Any:
    return _fold(builder, value, larger)


@_primitive(types.float32)
def smallest(builder: Any, value: Lanes) -> Any:
    return _fold(builder, value, smaller)
