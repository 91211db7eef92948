"""Vectors: LANES numbers of one type, which the processor works on at once.

Numba widens integer arithmetic to 64 bits, and ends each loop one number at a time, which is slow
on short rows. A vector keeps its type, so one instruction can add sixteen 16-bit sums. This file
teaches Numba that type, in portable LLVM instructions. Each docstring gives the NumPy equivalent.

Operators work lane by lane, in the type of the vector on the left. The right side may be a number.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 32
Vector: TypeAlias = Any  # it exists only in compiled code
_INT32S = ir.VectorType(ir.IntType(32), LANES)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, like: Any) -> None:
        like = like[0] if isinstance(like, types.BaseTuple) else like  # a `Memory`
        self.dtype = getattr(like, "dtype", like)
        self.is_real = isinstance(self.dtype, types.Float)
        super().__init__(f"Vector({self.dtype})")


@extending.register_model(_Vector)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, models: Any, kind: _Vector) -> None:
        lane = models.lookup(kind.dtype).get_value_type()
        super().__init__(models, kind, ir.VectorType(lane, LANES))


class _Code:
    """Writes the instructions of one operation, whose arguments have the types `kinds`."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.ir, self.args = context, builder, args
        self.kinds, self.result = signature.args, signature.return_type

    def lanes(self, index: int, like: Any) -> Any:
        """Turn an argument, which is a number or a vector, into a vector of another's type."""
        value, kind, dtype = self.args[index], self.kinds[index], like.dtype
        lanes = self.context.get_value_type(_Vector(dtype))
        if not isinstance(kind, _Vector):
            number = self.context.cast(self.ir, value, kind, dtype)
            first = self.ir.insert_element(lanes(None), number, ir.IntType(32)(0))
            return self.ir.shuffle_vector(first, first, _INT32S(None))
        widens = dtype.bitwidth > kind.dtype.bitwidth
        if isinstance(dtype, types.Float):
            resize = self.ir.fpext if widens else self.ir.fptrunc
            from_integer = self.ir.sitofp if getattr(kind.dtype, "signed", 0) else self.ir.uitofp
            return (resize if kind.is_real else from_integer)(value, lanes)
        if kind.is_real:
            return self.ir.fptosi(value, lanes)
        extend = self.ir.sext if kind.dtype.signed else self.ir.zext
        return (extend if widens else self.ir.trunc)(value, lanes)

    def compare(self, relation: str, v: Any, w: Any) -> Any:
        if self.kinds[0].is_real:
            return self.ir.fcmp_ordered(relation, v, w)
        signed = self.kinds[0].dtype.signed
        return (self.ir.icmp_signed if signed else self.ir.icmp_unsigned)(relation, v, w)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), args)

    def access(self, may_end: bool) -> Any:
        """Load or store at array[at]. NUMBA_BOUNDSCHECK=1 checks this, as it does any indexing."""
        (data, size), at = cgutils.unpack_tuple(self.ir, self.args[0]), self.args[1]
        lanes = self.context.get_value_type(kind := _Vector(self.kinds[0]))
        for ahead in (0, 0 if may_end else LANES - 1) if self.context.enable_boundscheck else ():
            cgutils.do_boundscheck(self.context, self.ir, self.ir.add(at, at.type(ahead)), size)
        place = address = self.ir.bitcast(self.ir.gep(data, [at]), lanes.as_pointer())
        if may_end:  # the array's last few numbers go by way of a spare vector
            room, spare = self.ir.sub(size, at), cgutils.alloca_once(self.ir, lanes)
            ends = self.ir.icmp_signed("<", room, at.type(LANES))
            place = self.ir.select(ends, spare, address)
        if stores := len(self.args) > 2:
            self.ir.store(self.lanes(2, kind), place, align=1)
        if may_end:
            with self.ir.if_then(ends, likely=False):
                target, source = (address, spare) if stores else (spare, address)
                cgutils.raw_memcpy(self.ir, target, source, room, kind.dtype.bitwidth // 8)
        return None if stores else self.ir.load(place, align=1)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A definition takes its arguments' types, and returns a signature and a writer of code."""
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(definition))


def _writes(signature: Any, write: Callable[[_Code], Any]) -> Any:
    return signature, lambda *arguments: write(_Code(*arguments))


def _load(may_end: bool) -> Callable[..., Any]:
    def load(_: Any, array: Any, at: Any) -> Any:
        return _writes(_Vector(array)(array, types.intp), lambda code: code.access(may_end))

    return _intrinsic(load)


def _store(may_end: bool) -> Callable[..., Any]:
    def store(_: Any, array: Any, at: Any, v: Any) -> Any:
        return _writes(types.none(array, types.intp, v), lambda code: code.access(may_end))

    return _intrinsic(store)


load, store = _load(False), _store(False)  # array[at : at + LANES], all of which must exist
load_clipped, store_clipped = _load(True), _store(True)  # these stop at the array's end


@_intrinsic
def vector(_: Any, value: Any, like: Any) -> Any:
    """np.full(LANES, value, like), where `like` is a type or anything that has one."""
    return _writes(_Vector(like)(value, like), lambda code: code.lanes(0, code.result))


@_intrinsic
def numbers(_: Any) -> Any:
    """np.arange(LANES)"""
    lanes = ir.VectorType(ir.IntType(16), LANES)(list(range(LANES)))
    return _writes(_Vector(types.int16)(), lambda code: lanes)


@_intrinsic
def pick(_: Any, v: Any, w: Any, start: Any, step: Any) -> Any:
    """np.concatenate([v, w])[start::step][:LANES], for a constant start and step."""
    lanes = _INT32S([start.literal_value + step.literal_value * at for at in range(LANES)])
    return _writes(v(v, v, start, step), lambda code: code.ir.shuffle_vector(*code.args[:2], lanes))


@_intrinsic
def lane(_: Any, v: Any, at: Any) -> Any:
    """v[at]"""
    return _writes(v.dtype(v, types.intp), lambda code: code.ir.extract_element(*code.args))


@_intrinsic
def if_less(_: Any, v: Any, w: Any, then: Any, otherwise: Any) -> Any:
    """np.where(v < w, then, otherwise), in the type of the vector `otherwise`."""

    def write(code: _Code) -> Any:
        is_less = code.compare("<", code.args[0], code.lanes(1, v))
        return code.ir.select(is_less, code.lanes(2, otherwise), code.args[3])

    return _writes(otherwise(v, w, then, otherwise), write)


@_intrinsic
def maximum(_: Any, v: Any, w: Any) -> Any:
    """np.maximum(v, w), in which a NaN wins."""

    def write(code: _Code) -> Any:
        ours, theirs = code.args
        keeps = code.compare(">", ours, theirs)
        if v.is_real:
            keeps = code.ir.or_(keeps, code.ir.fcmp_unordered("uno", ours, ours))
        return code.ir.select(keeps, ours, theirs)

    return _writes(v(v, v), write)


@_intrinsic
def rint(_: Any, v: Any) -> Any:
    """np.rint(v)"""
    name = f"llvm.rint.v{LANES}f{v.dtype.bitwidth}"
    return _writes(v(v), lambda code: code.call(name, code.args[0].type, *code.args))


@_intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for the 128 bytes at an address to be brought near. Any address is harmless."""

    def write(code: _Code) -> None:
        for ahead in 0, 64:
            at = code.ir.add(code.args[0], code.args[0].type(ahead))
            hints = map(ir.IntType(32), (0, 2, 1))  # to read, into the second cache, as data
            code.call(
                "llvm.prefetch.p0", ir.VoidType(), code.ir.inttoptr(at, cgutils.voidptr_t), *hints
            )

    return _writes(types.none(types.intp), write)


@_intrinsic
def look_up(_: Any, table: Any, v: Any) -> Any:
    """table[v], for a table of 32-bit numbers."""

    def write(code: _Code) -> Any:
        data = code.ir.extract_value(code.args[0], 0)
        addresses = code.ir.gep(data, [ir.IntType(32)(0)])  # llvmlite builds only one address
        addresses.indices, addresses.type = [code.args[1]], ir.VectorType(data.type, LANES)
        lanes, every = code.context.get_value_type(code.result), ir.VectorType(ir.IntType(1), LANES)
        name = f"llvm.masked.gather.v{LANES}{lanes.element.intrinsic_name}.v{LANES}p0"
        return code.call(name, lanes, addresses, ir.IntType(32)(4), every([1] * LANES), lanes(None))

    return _writes(_Vector(table)(table, _Vector(types.int32)), write)


def _define(operation: Any, on_integers: str, on_reals: str = "") -> None:
    def result_type(left: Any, right: Any) -> Any:
        return left if isinstance(left, _Vector) else None

    def write(code: _Code) -> Any:
        instruction = getattr(code.ir, on_reals if code.result.is_real else on_integers)
        return instruction(code.args[0], code.lanes(1, code.result))

    extending.type_callable(operation)(lambda context: result_type)
    extending.lower_builtin(operation, _Vector, types.Any)(_writes(None, write)[1])


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.and_, "and_")
_define(operator.xor, "xor")
_define(operator.rshift, "lshr")
