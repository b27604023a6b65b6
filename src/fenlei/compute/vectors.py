"""Explicit vectors for kernels. LLVM lowers them to AVX-512, AVX2, NEON or whatever the CPU has.

A vector has an element type and a constant number of lanes. Arithmetic, bit and comparison operators work lane by
lane, and a scalar operand is cast to the element type and repeated. Offsets count elements from the start of a
contiguous array, whatever its shape.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_I32 = ir.IntType(32)
_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx2" in _FEATURES else 16
REGISTER_COUNT = 32 if REGISTER_BYTES == 64 or "+neon" in _FEATURES else 16
FLOAT_LANES = REGISTER_BYTES // 4
DOUBLE_LANES = REGISTER_BYTES // 8


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        self.is_float = isinstance(element, types.Float)
        self.is_signed = getattr(element, "signed", False)
        super().__init__(name=f"{element}x{lanes}")

    def lowered(self) -> Any:
        if self.is_float:
            return ir.VectorType(ir.FloatType() if self.element.bitwidth == 32 else ir.DoubleType(), self.lanes)
        return ir.VectorType(ir.IntType(getattr(self.element, "bitwidth", 1)), self.lanes)

    def suffix(self) -> str:
        """How LLVM's intrinsics spell this type."""
        return f"v{self.lanes}{'f' if self.is_float else 'i'}{getattr(self.element, 'bitwidth', 1)}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.lowered())


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, pointee: Any, span: int = 1) -> Any:
    """A pointer to `span` elements at `offset`, checked under NUMBA_BOUNDSCHECK as indexing is."""
    view = context.make_array(array_type)(context, builder, array)
    if config.BOUNDSCHECK and span:
        for index in (offset, builder.add(offset, offset.type(span - 1))):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    return builder.bitcast(builder.gep(view.data, [offset]), pointee.as_pointer())


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, vector.element)
    first = builder.insert_element(vector.lowered()(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.lanes)(None))


def _lanewise(operands: tuple[Any, ...], build: Callable[..., Any], result: Any = None) -> Any:
    """Type and emit `build(builder, vector, *values)` over vectors of one type, or scalars."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    if len(vectors) != 1:
        return None
    vector = vectors.pop()

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [_as_vector(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True)]
        return build(builder, vector, *values)

    return (vector if result is None else Vector(result, vector.lanes))(*operands), emit


def _define_operator(function: Any, build: Callable[..., Any], result: Any = None) -> None:
    """Emitted in place. As an overload, each pair of types would be a function to compile."""

    def typer(a: Any, b: Any) -> Any:
        return (typed := _lanewise((a, b), build, result)) and typed[0].return_type

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _lanewise(signature.args, build, result)[1](context, builder, signature, args)

    type_callable(function)(lambda context: typer)
    for operands in ((Vector, Vector), (Vector, types.Any), (types.Any, Vector)):
        lower_builtin(function, *operands)(emit)


def _define_arithmetic(name: str, floats: str, signed: str, unsigned: str) -> None:
    def build(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        return getattr(builder, floats if vector.is_float else signed if vector.is_signed else unsigned)(a, b)

    _define_operator(getattr(operator, name), build)
    _define_operator(getattr(operator, "i" + name.rstrip("_")), build)


def _compare(builder: Any, vector: Vector, symbol: str, a: Any, b: Any) -> Any:
    if vector.is_float:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if vector.is_signed else builder.icmp_unsigned)(symbol, a, b)


def _define_comparison(name: str, symbol: str) -> None:
    _define_operator(
        getattr(operator, name), lambda into, kind, a, b: _compare(into, kind, symbol, a, b), types.boolean
    )


for _row in (
    ("add", "fadd", "add", "add"),
    ("sub", "fsub", "sub", "sub"),
    ("mul", "fmul", "mul", "mul"),
    ("truediv", "fdiv", "", ""),
    ("and_", "", "and_", "and_"),
    ("or_", "", "or_", "or_"),
    ("xor", "", "xor", "xor"),
    ("lshift", "", "shl", "shl"),
    ("rshift", "", "ashr", "lshr"),
):
    _define_arithmetic(*_row)
for _pair in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_comparison(*_pair)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, array, args[0], args[1], vector.lowered(), vector.lanes), align=1)

    return vector(array, types.intp, lanes), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            args[2], address(context, builder, array, args[0], args[1], vector.lowered(), vector.lanes), align=1
        )

    return (types.void(array, types.intp, vector), emit) if vector.element == array.dtype else None


@intrinsic(prefer_literal=True)
def splat(_: Any, scalar: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(scalar), lanes.literal_value)
    return vector(scalar, lanes), lambda context, builder, _, args: _as_vector(
        context, builder, args[0], scalar, vector
    )


def _prefetcher(to_write: bool) -> Any:
    """Ask for a cache line, to read it or to own it. The offset may lie outside the array."""

    def typer(_: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            pointer = address(context, builder, array, args[0], args[1], ir.IntType(8), span=0)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, _I32(int(to_write)), _I32(3), _I32(1)])

        return types.void(array, types.intp), emit

    return intrinsic(typer)


prefetch, prefetch_to_write = _prefetcher(False), _prefetcher(True)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, vector, *args: _call(builder, f"llvm.{name}.{vector.suffix()}", vector.lowered(), [*args])


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: builder.select(_compare(builder, vector, symbol, a, b), a, b)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c."""
    return _lanewise((a, b, c), _llvm("fmuladd"))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise((a,), _llvm("sqrt"))


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanewise((a,), _llvm("fabs"))


@intrinsic
def rint(_: Any, a: Any) -> Any:
    return _lanewise((a,), _llvm("rint"))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """`b` where either is NaN."""
    return _lanewise((a, b), _pick("<"))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """`b` where either is NaN."""
    return _lanewise((a, b), _pick(">"))


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `mask` holds, `b` in the rest. One of the two may be a scalar."""
    vector = a if isinstance(a, Vector) else b

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [_as_vector(context, builder, args[i], signature.args[i], vector) for i in (1, 2)]
        return builder.select(args[0], *values)

    return vector(mask, a, b), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an integer, lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return vector.element(vector, types.intp), lambda context, builder, _, args: builder.extract_element(*args)


def _reduction(floats: Callable[..., Any], signed: Callable[..., Any]) -> Any:
    """Fold halves together, in an order that is the same on every CPU."""

    def typer(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, lanes = args[0], vector.lanes
            while lanes := lanes // 2:
                halves = [ir.VectorType(_I32, lanes)(list(range(start, start + lanes))) for start in (0, lanes)]
                fold = floats if vector.is_float else signed
                value = fold(builder, vector, *(builder.shuffle_vector(value, value, half) for half in halves))
            return builder.extract_element(value, _I32(0))

        return vector.element(vector), emit

    return intrinsic(typer)


total = _reduction(lambda builder, _, a, b: builder.fadd(a, b), lambda builder, _, a, b: builder.add(a, b))
largest = _reduction(_pick(">"), _pick(">"))
smallest = _reduction(_pick("<"), _pick("<"))


@intrinsic(prefer_literal=True)
def shuffle(_: Any, a: Any, b: Any, picks: Any) -> Any:
    """The lanes of `a` followed by `b` that `picks` names. Write `picks` as `(*CONSTANT,)` or a tuple of literals."""
    if not all(isinstance(pick, types.IntegerLiteral) for pick in picks):
        return None
    order = ir.VectorType(_I32, len(picks))([pick.literal_value for pick in picks])
    return Vector(a.element, len(picks))(a, b, picks), lambda _, into, __, args: into.shuffle_vector(*args[:2], order)


@intrinsic
def permute(_: Any, vector: Any, picks: Any) -> Any:
    """Lane i becomes `vector`'s lane `picks[i]`, which must exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+avx2" in _FEATURES and vector.suffix() == picks.suffix() == "v8i32":  # LLVM does not find this by itself
            return _call(builder, "llvm.x86.avx2.permd", vector.lowered(), [*args])
        result = Vector(vector.element, picks.lanes).lowered()(ir.Undefined)
        for at in map(_I32, range(picks.lanes)):
            picked = builder.extract_element(args[0], builder.extract_element(args[1], at))
            result = builder.insert_element(result, picked, at)
        return result

    return Vector(vector.element, picks.lanes)(vector, picks), emit


@intrinsic
def convert(_: Any, vector: Any, element: Any) -> Any:
    """The same values in another element type, such as `np.float32`. Floats become integers by truncation."""
    target = Vector(element.instance_type, vector.lanes)
    widens = target.element.bitwidth > getattr(vector.element, "bitwidth", 1)
    if vector.is_float:
        how = ("fpext" if widens else "fptrunc") if target.is_float else "fptosi"
    elif target.is_float:
        how = "sitofp" if vector.is_signed else "uitofp"
    else:
        how = ("sext" if vector.is_signed else "zext") if widens else "trunc"
    return target(vector, element), lambda _, builder, __, args: getattr(builder, how)(args[0], target.lowered())


@intrinsic
def reinterpret(_: Any, vector: Any, element: Any) -> Any:
    """The same bits as another element type, in as many lanes as they fill."""
    target = Vector(element.instance_type, vector.lanes * vector.element.bitwidth // element.instance_type.bitwidth)
    return target(vector, element), lambda _, builder, __, args: builder.bitcast(args[0], target.lowered())


def aligned_zeros(shape: int | tuple[int, ...], dtype: type[np.generic], fill: Any = np.zeros) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two. `fill` may be `np.empty`."""
    raw = fill((math.prod(shape) if isinstance(shape, tuple) else shape) + 64, dtype)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % 64)
