"""How kernels are compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

Kernel = TypeVar("Kernel", bound=Callable[..., object])

# Kernels allocate nothing, so they need not count references to their arrays (`_nrt`).
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINE_OPTIONS = {**_OPTIONS, "forceinline": True}

# Numba's cache notices an edit only in a kernel's own file. Its parts lie in others too, so the
# name that it is cached under includes their checksum.
_PART_NAMES = "compiler", "loops", "means", "strips", "vectors"
_PARTS = (Path(__file__).with_stem(name) for name in _PART_NAMES)
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, _PARTS)))


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, except that a damaged file is compiled again."""

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception as error:  # unpickling a damaged file can raise anything
            try:
                self.flush()
            except OSError:
                raise OSError(f"Numba's cache is damaged. Delete {self.cache_path}.") from error
            return None


def kernel(function: Kernel) -> Kernel:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    function.__qualname__ += f"_{_CHECKSUM:x}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # a read-only install with no writable cache folder
        compiled._cache = _Cache(function)
    return cast(Kernel, compiled)


def inlined(function: Kernel) -> Kernel:
    """Compile into the caller's own loop, so that the call costs nothing."""
    return cast(Kernel, register_jitable(**INLINE_OPTIONS)(function))


class Memory(NamedTuple):
    """A flat array. To a loop, `data` is a pointer to numbers; to its caller, only an address."""

    data: Any
    size: int


class Loop(NamedTuple):
    """The addresses of a loop's machine code and of its constants, or 0 and 0 for no loop."""

    code: int = 0
    constants: int = 0


class Literal(int):
    """A constant that is compiled into the code."""


def compiled_for(function: Any, *kinds: object) -> Any:
    """Compile a kernel. The result's `entry_point` trusts its arguments to have these types."""
    function.compile(kinds)
    return function.overloads[kinds]


def bind(function: Any, constants: Any, arguments: Any, kept: list[Any]) -> Loop:
    """Compile a loop that takes a pointer to `constants`, and then arguments like the examples.

    The first two are arrays, and arrive as `Memory`. The loop may be called while `kept` lives.
    """
    kind, dtype, plain = _native(constants)
    kept.append((constants, stored := np.array([plain], dtype).view("B").copy()))
    kinds = *(_native(array)[0] for array in arguments[:2]), *map(numba.typeof, arguments[2:])
    result = compiled_for(function, types.CPointer(kind), *kinds)
    code = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Loop(code, stored.ctypes.data)


def _native(value: Any) -> tuple[Any, Any, Any]:
    """Return a value's type in Numba, a dtype with the same bytes, and what to store in that."""
    if isinstance(value, np.ndarray):
        parts = types.CPointer(numba.from_dtype(value.dtype)), types.intp
        return (
            types.NamedTuple(parts, Memory),
            np.dtype("p,p", align=True),
            (value.ctypes.data, value.size),
        )
    if not isinstance(value, tuple):
        kind = types.literal(int(value)) if isinstance(value, Literal) else numba.typeof(value)
        return kind, np.asarray(value).dtype, value
    kinds, dtypes, plain = zip(*map(_native, value), strict=True)
    fields = np.dtype([("", dtype) for dtype in dtypes], align=True)
    return types.BaseTuple.from_types(kinds, type(value)), fields, plain


def _call(_: Any, loop: Any, arguments: Any) -> Any:
    """Call a loop by its address, so that the caller need not be compiled for the loop's types."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = types.boolean, (types.intp, *arguments)
        kind = context.call_conv.get_function_type(*shape).as_pointer()
        (code, constants), values = (cgutils.unpack_tuple(builder, arg) for arg in args)
        status, result = context.call_conv.call_function(
            builder, builder.inttoptr(code, kind), *shape, [constants, *values]
        )
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return types.boolean(loop, arguments), write


call = intrinsic(_call)
