"""How kernels are compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable

Kernel = TypeVar("Kernel", bound=Callable[..., object])

# Kernels allocate nothing, so they need not count references to their arrays (`_nrt`).
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINE_OPTIONS = {**_OPTIONS, "forceinline": True}

# Numba's cache notices an edit only in a kernel's own file. Its parts lie in others too, so the
# name that it is cached under includes their checksum.
_PART_NAMES = "compiler", "loops", "means", "tables", "vectors"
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


def part(function: Kernel) -> Kernel:
    """Compile with each kernel that calls it."""
    return cast(Kernel, register_jitable(**_OPTIONS)(function))


def inlined(function: Kernel) -> Kernel:
    """Compile into the caller's own loop, so that the call costs nothing."""
    return cast(Kernel, register_jitable(**INLINE_OPTIONS)(function))


def compiled_for(function: Any, *examples: object) -> Any:
    """Compile a kernel for the types of these arguments. The first is an array that it only reads.

    Its `entry_point` must get the same types. It skips Numba's own look at them, which takes as
    long as a small pool.
    """
    x, *others = map(numba.typeof, examples)
    function.compile(kinds := (x.copy(readonly=True), *others))
    return function.overloads[kinds]


def address_of(function: Any, *examples: object) -> int:
    result = compiled_for(function, *examples)
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at an address. Called by name, it would be compiled again in each caller."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = numba.types.boolean, tuple(arguments)
        kind = context.call_conv.get_function_type(*shape).as_pointer()
        values = cgutils.unpack_tuple(builder, args[1])
        status, result = context.call_conv.call_function(
            builder, builder.inttoptr(args[0], kind), *shape, values
        )
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return numba.types.boolean(address, arguments), write


call = intrinsic(_call)
