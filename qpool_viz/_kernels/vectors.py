"""Vectors: LANES numbers of one type, which the processor works on at once.

Numba widens integer arithmetic to 64 bits, and ends each loop one number at a time, which is slow
on short rows. A vector keeps its type, so one instruction can add sixteen 16-bit sums. This file
teaches Numba that type, in portable LLVM instructions. To read the kernels, it is enough to know:

    load(array, at)              array[at : at + LANES], all of which must exist
    store(array, at, v)          array[at : at + LANES] = v, likewise
    store_clipped(array, at, v)  the same, in the array's type, and it stops at the array's end
    vector(value, dtype)         np.full(LANES, value, dtype); a vector can stand for its dtype
    evens(v, w)                  np.concatenate([v, w])[::2]
    nearest(v, low, high)        np.rint(v).clip(low, high).astype(np.int32)
    is_finite(v)                 np.isfinite(v).all()
    v + w, and - * / & >> >      lane by lane, in the type of v; w may be a number.
                                 >> shifts in zeros, and > compares with sign and gives 0 or 1

NUMBA_BOUNDSCHECK=1 checks `load` and `store`, as it does any indexing.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32
Vector: TypeAlias = Any  # it exists only in compiled code


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.is_real = isinstance(dtype, types.Float)
        super().__init__(f"Vector({dtype})")


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, models: Any, kind: _VectorType) -> None:
        lane = models.lookup(kind.dtype).get_value_type()
        super().__init__(models, kind, ir.VectorType(lane, LANES))


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A definition takes its arguments' types, and returns a signature and a writer of code."""
    return cast(Callable[..., Any], extending.intrinsic(definition))


@_intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return _VectorType(array.dtype)(array, types.intp), write


@_intrinsic
def store(_: Any, array: Any, at: Any, v: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=1)

    return types.none(array, types.intp, _VectorType(array.dtype)), write


@_intrinsic
def store_clipped(_: Any, array: Any, at: Any, v: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = _convert(context, builder, args[2], v, array.dtype)
        fields = context.make_array(array)(context, builder, args[0])
        target, room = builder.gep(fields.data, [args[1]]), builder.sub(fields.nitems, args[1])
        fits = builder.icmp_signed(">=", room, room.type(LANES))
        with builder.if_else(fits, likely=True) as (whole, clipped):
            with whole:
                builder.store(lanes, builder.bitcast(target, lanes.type.as_pointer()), align=1)
            with clipped:
                source = cgutils.alloca_once_value(builder, lanes)
                cgutils.raw_memcpy(builder, target, source, room, fields.itemsize)

    return types.none(array, types.intp, v), write


@_intrinsic
def vector(_: Any, value: Any, dtype: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _convert(context, builder, args[0], value, dtype.dtype)

    return _VectorType(dtype.dtype)(value, dtype), write


@_intrinsic
def evens(_: Any, v: Any, w: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.VectorType(ir.IntType(32), LANES)(list(range(0, 2 * LANES, 2)))
        return builder.shuffle_vector(*args, lanes)

    return v(v, v), write


@_intrinsic
def nearest(_: Any, v: Any, low: Any, high: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = args[0]
        for inside, number in (">", args[1]), ("<", args[2]):
            limit = _convert(context, builder, number, v.dtype, v.dtype)
            lanes = builder.select(builder.fcmp_ordered(inside, lanes, limit), lanes, limit)
        name, kind = f"llvm.rint.v{LANES}f{v.dtype.bitwidth}", lanes.type
        rint = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.fptosi(builder.call(rint, [lanes]), ir.VectorType(ir.IntType(32), LANES))

    return _VectorType(types.int32)(v, v.dtype, v.dtype), write


@_intrinsic
def is_finite(_: Any, v: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not v.is_real:
            return cgutils.true_bit
        zeros = builder.fsub(args[0], args[0])  # or NaN, from an infinity or a NaN
        flags = builder.bitcast(builder.fcmp_unordered("uno", zeros, zeros), ir.IntType(LANES))
        return cgutils.is_null(builder, flags)

    return types.boolean(v), write


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in at, builder.add(at, at.type(LANES - 1)):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    lanes = context.get_value_type(_VectorType(kind.dtype))
    return builder.bitcast(builder.gep(fields.data, [at]), lanes.as_pointer())


def _convert(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Turn a number or a vector into a vector of `dtype`."""
    lanes = context.get_value_type(_VectorType(dtype))
    if not isinstance(kind, _VectorType):
        number = context.cast(builder, value, kind, dtype)
        first = builder.insert_element(lanes(None), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
    widens = dtype.bitwidth > kind.dtype.bitwidth
    if kind.is_real:
        return (builder.fpext if widens else builder.fptrunc)(value, lanes)
    if isinstance(dtype, types.Float):
        return builder.sitofp(value, lanes)
    extend = builder.sext if kind.dtype.signed else builder.zext
    return (extend if widens else builder.trunc)(value, lanes)


def _define(operation: Any, on_integers: Any, on_reals: Any = None) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return left if isinstance(left, _VectorType) else None

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = signature.args
        other = _convert(context, builder, args[1], right, left.dtype)
        return (on_reals if left.is_real else on_integers)(builder, args[0], other)

    extending.type_callable(operation)(lambda context: result_type)
    extending.lower_builtin(operation, _VectorType, types.Any)(write)


_define(operator.add, ir.IRBuilder.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.mul, ir.IRBuilder.fmul)
_define(operator.truediv, None, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(operator.gt, lambda builder, v, w: builder.zext(builder.icmp_signed(">", v, w), v.type))
