"""This module defines a vector type for numba: 64 bytes of floats, which LLVM maps to the registers of whatever CPU it
runs on.

Left to itself, LLVM neither vectorises a loop that calls `exp` nor keeps a tile of a matrix product in registers.
With this type a kernel says so, and still reads as arithmetic. Scalars are broadcast wherever a vector is expected.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, cast

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, models, register_model
from numpy.typing import NDArray

from seqwright.ops.jit import inline

_BITS = 512
FLOAT_LANES = _BITS // 32
DOUBLE_LANES = _BITS // 64

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Int8s: TypeAlias = NDArray[np.int8]
Int16s: TypeAlias = NDArray[np.int16]
Index: TypeAlias = int | tuple[int, ...]
Operand: TypeAlias = "Vector | float"
_P = ParamSpec("_P")


def whole_vectors(count: int, lanes: int) -> int:
    """Return `count` rounded up to a multiple of `lanes`."""
    return count + -count % lanes


class Vector(Protocol):
    """A `Vector` is what a type checker should know of a vector. Real ones exist only inside compiled code."""

    def __add__(self, other: Operand) -> "Vector": ...
    def __sub__(self, other: Operand) -> "Vector": ...
    def __mul__(self, other: Operand) -> "Vector": ...
    def __truediv__(self, other: Operand) -> "Vector": ...
    def __radd__(self, other: float) -> "Vector": ...
    def __rsub__(self, other: float) -> "Vector": ...
    def __rmul__(self, other: float) -> "Vector": ...
    def __rtruediv__(self, other: float) -> "Vector": ...
    def __neg__(self) -> "Vector": ...
    def __abs__(self) -> "Vector": ...


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        lane = {types.float32: ir.FloatType(), types.float64: ir.DoubleType(), types.int32: cgutils.int32_t}[dtype]
        self.llvm = ir.VectorType(lane, _BITS // dtype.bitwidth)
        super().__init__(f"Vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)  # type: ignore[no-untyped-call]


@lower_cast(types.Number, _VectorType)  # type: ignore[untyped-decorator]
def _broadcast(context: Any, builder: Any, scalar: Any, vector: _VectorType, value: Any) -> Any:
    empty = vector.llvm(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, scalar, vector.dtype), cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, vector.llvm.count)(None))


def _declare(function: Any, signature_of: Callable[..., Any]) -> None:
    """Tell numba the signature of `function`, given the types of its arguments."""

    class Template(templates.AbstractTemplate):
        key = staticmethod(function)

        def generic(self, args: Any, _: Any) -> Any:
            return signature_of(*args)

    templates.infer_global(function, types.Function(Template))


def _lanewise_signature(*args: Any) -> Any:
    vectors = {arg for arg in args if not isinstance(arg, types.Number)}
    if len(vectors) == 1 and isinstance(vector := vectors.pop(), _VectorType):
        return vector(*[vector] * len(args))
    return None


def _lanewise(emit: Callable[Concatenate[Any, _P], Any], function: Any = None) -> Callable[_P, Vector]:
    """Make a function of vectors from `emit`, which takes an LLVM builder and the arguments, and writes its code."""
    function = function or emit
    _declare(function, _lanewise_signature)
    build = cast(Any, emit)
    lower_builtin(function, _VectorType, types.VarArg(_VectorType))(lambda _, builder, __, args: build(builder, *args))
    return cast(Callable[_P, Vector], function)


def _call(builder: Any, name: str, x: Any) -> Any:
    """Call one of LLVM's own functions of a vector."""
    full_name = f"llvm.{name}.v{x.type.count}{x.type.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), full_name), [x]
    )


_FUSE = ("contract",)  # a product and a sum may become one instruction, but nothing is reordered
for _operator in (operator.add, operator.iadd):
    _lanewise(lambda builder, a, b: builder.fadd(a, b, flags=_FUSE), _operator)
_lanewise(lambda builder, a, b: builder.fsub(a, b, flags=_FUSE), operator.sub)
_lanewise(lambda builder, a, b: builder.fmul(a, b, flags=_FUSE), operator.mul)
_lanewise(lambda builder, a, b: builder.fdiv(a, b), operator.truediv)
_lanewise(lambda builder, x: builder.fneg(x), operator.neg)
_lanewise(lambda builder, x: _call(builder, "fabs", x), abs)


@_lanewise
def if_less(builder: Any, a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_lanewise
def maximum(builder: Any, a: Operand, b: Operand) -> Any:
    """Return the greater of each pair, or NaN where `a` is."""
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


@_lanewise
def minimum(builder: Any, a: Operand, b: Operand) -> Any:
    """Return the lesser of each pair, or NaN where `a` is."""
    return builder.select(builder.fcmp_ordered(">", a, b), b, a)


@_lanewise
def rounded(builder: Any, x: Vector) -> Any:
    return _call(builder, "rint", x)


def _format(x: Any) -> tuple[Any, int, int]:
    """Return a float vector's integer vector of the same size, the bits of its fraction, and its exponent's bias."""
    width = _BITS // x.type.count
    return ir.VectorType(ir.IntType(width), x.type.count), *((23, 127) if width == 32 else (52, 1023))


@_lanewise
def power_of_two(builder: Any, n: Any) -> Any:
    """Return 2 ** n, for whole numbers within the range of normal exponents. One below that range gives zero."""
    integers, fraction, bias = _format(n)
    in_low_bits = builder.fadd(n, n.type(2.0**fraction + bias))
    return builder.bitcast(builder.shl(builder.bitcast(in_low_bits, integers), integers(fraction)), n.type)


@_lanewise
def exponent_of(builder: Any, x: Any) -> Any:
    """Return floor(log2(x)), for positive x."""
    integers, fraction, bias = _format(x)
    biased = builder.lshr(builder.bitcast(x, integers), integers(fraction))
    shifted = builder.bitcast(builder.or_(biased, integers((bias + fraction) << fraction)), x.type)
    return builder.fsub(shifted, x.type(2.0**fraction + bias))


@_lanewise
def mantissa_of(builder: Any, x: Any) -> Any:
    """Return x / 2 ** exponent_of(x)."""
    integers, fraction, bias = _format(x)
    bits = builder.and_(builder.bitcast(x, integers), integers((1 << fraction) - 1))
    return builder.bitcast(builder.or_(bits, integers(bias << fraction)), x.type)


def _primitive(signature_of: Callable[..., Any], emit: Callable[..., Any]) -> Any:
    """Make a function from its signature and from `emit(context, builder, signature, arguments)`."""
    _declare(emit, signature_of)
    lower_builtin(emit, types.VarArg(types.Any))(emit)
    return emit


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    """Return the address of `array[index]`, from a call's first two arguments, as that of a vector."""
    array, index = signature.args[:2]
    indices = cgutils.unpack_tuple(builder, args[1]) if isinstance(index, types.BaseTuple) else [args[1]]
    pointer = cgutils.get_item_pointer(
        context, builder, array, context.make_array(array)(context, builder, args[0]), indices
    )
    return builder.bitcast(pointer, vector.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = signature.return_type.llvm
    return builder.load(_address(context, builder, signature, args, vector), align=4, typ=vector)


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    scalar = context.get_value_type(signature.return_type)
    return builder.load(_address(context, builder, signature, args, scalar), typ=scalar)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=4)
    return context.get_dummy_value()


def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _address(context, builder, signature, args, cgutils.int8_t)
    flags = [cgutils.int32_t(flag) for flag in (0, 2, 1)]  # to read, into the second-level cache, as data
    declared = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
    builder.call(cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0"), [address, *flags])
    return context.get_dummy_value()


def _gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    table, columns = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 2))
    result = signature.return_type.llvm(ir.Undefined)
    for lane in range(result.type.count):
        column = builder.load(builder.gep(columns.data, [builder.add(args[3], cgutils.intp_t(lane))]))
        pointer = cgutils.get_item_pointer(context, builder, signature.args[0], table, [args[1], column])
        result = builder.insert_element(result, builder.load(pointer), cgutils.int32_t(lane))
    return result


def _lanes(builder: Any, vector: Any, chosen: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, len(chosen))(list(chosen)))


def _any_above(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    flags = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(args[0].type.count))
    return builder.icmp_unsigned("!=", flags, flags.type(0))


def _add_pair_products(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Write the very pattern that LLVM turns into `pmaddwd` on any x86. Elsewhere it is plain integer arithmetic."""

    def loaded(first: int, lane: Any, count: int) -> Any:
        vector, own = ir.VectorType(lane, count), signature.replace(args=signature.args[first:])
        return builder.load(_address(context, builder, own, args[first:], vector), align=1, typ=vector)

    count = 2 * FLOAT_LANES
    factors = loaded(1, cgutils.int8_t, count), _lanes(builder, loaded(3, ir.IntType(16), 2), [0, 1] * FLOAT_LANES)
    products = builder.mul(*(builder.sext(each, ir.VectorType(cgutils.int32_t, count)) for each in factors))
    evens, odds = (_lanes(builder, products, range(first, count, 2)) for first in (0, 1))
    return builder.add(args[0], builder.add(evens, odds))


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            vector = combine(builder, *(_lanes(builder, vector, range(first, first + half)) for first in (0, half)))
        return builder.extract_element(vector, cgutils.int32_t(0))

    return _primitive(lambda vector: vector.dtype(vector), emit)


load: Callable[[Floats | Doubles, Index], Vector] = _primitive(
    lambda array, index: _VectorType(array.dtype)(array, index), _load
)
"""`load(array, index)`: the elements from that one on. The last axis must be contiguous, and long enough."""

element: Callable[[Floats | Doubles, Index], float] = _primitive(
    lambda array, index: array.dtype(array, index), _element
)
"""`element(array, index)`: `array[index]`, without the test for a negative index."""

store: Callable[[Floats | Doubles, Index, Operand], None] = _primitive(
    lambda array, index, _: types.none(array, index, _VectorType(array.dtype)), _store
)
"""`store(array, index, vector)`: the reverse of `load`."""

prefetch: Callable[[Floats | Doubles, Index], None] = _primitive(
    lambda array, index: types.none(array, index), _prefetch
)
"""`prefetch(array, index)`: start to fetch that cache line. The index may lie outside the array."""

gather: Callable[[Doubles, int, Integers, int], Vector] = _primitive(
    lambda table, _, columns, __: _VectorType(table.dtype)(table, types.intp, columns, types.intp), _gather
)
"""`gather(table, row, columns, start)`: `table[row, columns[start : start + lanes]]`."""

floats: Callable[[float], Vector] = _primitive(
    lambda _: _VectorType(types.float32)(_VectorType(types.float32)), lambda _, __, ___, args: args[0]
)
doubles: Callable[[float], Vector] = _primitive(
    lambda _: _VectorType(types.float64)(_VectorType(types.float64)), lambda _, __, ___, args: args[0]
)
"""`floats(x)`, `doubles(x)`: x in every lane."""

_SUMS = _VectorType(types.int32)
zero_sums: Callable[[], Vector] = _primitive(lambda: _SUMS(), lambda *_: _SUMS.llvm(None))
"""`zero_sums()`: a vector of int32, which only the next two functions take."""

add_pair_products: Callable[[Vector, Int8s, Index, Int16s, Index], Vector] = _primitive(
    lambda *args: _SUMS(*args), _add_pair_products
)
"""`add_pair_products(sums, a, i, b, j)`: `sums[n] + a[i + 2 * n] * b[j] + a[i + 2 * n + 1] * b[j + 1]` in lane n."""

as_floats: Callable[[Vector], Vector] = _primitive(
    lambda _: _VectorType(types.float32)(_SUMS),
    lambda _, builder, signature, args: builder.sitofp(args[0], signature.return_type.llvm),
)

any_above: Callable[[Vector, float], bool] = _primitive(lambda vector, _: types.boolean(vector, vector), _any_above)
"""`any_above(vector, x)`: whether some lane is greater than x."""

lane_sum: Callable[[Vector], float] = _reduction(lambda builder, a, b: builder.fadd(a, b))
lane_max: Callable[[Vector], float] = _reduction(cast(Any, maximum))


_LOG2_E = math.log2(math.e)
_LN2_HIGH = 0.693359375  # few bits, so that its product with an exponent is exact (Cody and Waite)
_LN2_LOW = math.log(2) - _LN2_HIGH


@inline
def _split_exp(x: Vector) -> tuple[Vector, Vector]:
    """Return (scale, rest) such that exp(x) = scale * (1 + rest). For x up to 88; the scale is zero below -87.7."""
    x = maximum(x, -88.0)
    n = rounded(x * _LOG2_E)
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
    return power_of_two(n), r + r * r * series


@inline
def exp(x: Vector) -> Vector:
    """Return exp(x), for x up to 88.

    This and the functions below take float32 vectors, and are good to a few units in the last place. NaN passes
    through.
    """
    scale, rest = _split_exp(x)
    return scale * rest + scale


@inline
def expm1(x: Vector) -> Vector:
    """Return exp(x) - 1, for x up to 88."""
    scale, rest = _split_exp(x)
    return scale * rest + (scale - 1.0)


@inline
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(minimum(-x, 80.0)))


@inline
def tanh(x: Vector) -> Vector:
    grown = expm1(minimum(x + x, 40.0))
    return grown / (grown + 2.0)


@inline
def softplus(x: Vector) -> Vector:
    """Return max(x, 0) + log(1 + u) with u = exp(-|x|), by the series of log(1 + u) = 2 atanh(u / (2 + u))."""
    u = exp(-abs(x))
    s = u / (2.0 + u)
    q = s * s
    return maximum(x, 0.0) + s * (
        2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13))))))
    )
