"""Compile the loops of kernels.py with Numba, when an input is first large enough to need it."""

import contextlib
import functools
import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np

from .errors import PoolError

Function = TypeVar("Function", bound=Callable[..., Any])

HAS_NUMBA = bool(find_spec("numba")) and os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
# Python makes this many additions in a few milliseconds. Numba takes half a second to load.
FEW_ADDITIONS = 2**14

_steps: list[Callable[..., Any]] = []


def step(function: Function) -> Function:
    """Mark a function that kernels call. Numba compiles it into each of them."""
    _steps.append(function)
    return function


class Kernel:
    """A loop that Numba compiles. A tiny input runs it as plain Python, and so does not wait."""

    def __init__(self, function: Callable[..., None]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.compiled: Any = None
        self.compiled_types: set[tuple[Any, ...]] = set()

    def __call__(self, *arguments: Any, additions: int) -> None:
        types = _dtypes(arguments)
        if additions < FEW_ADDITIONS and types not in self.compiled_types:
            with np.errstate(all="ignore"):
                self.function(*arguments)
        else:
            self._run_compiled(arguments)
            self.compiled_types.add(types)

    def _run_compiled(self, arguments: tuple[Any, ...]) -> None:
        try:
            self.compiled = self.compiled or _compiler()(self.function, cache=True)
            self.compiled(*arguments)
        except (PoolError, MemoryError):
            raise
        except Exception:
            # The disk cache is full, read-only or damaged. Empty it if that is possible, and go on
            # without it. An error with any other cause comes again, and is not caught.
            with contextlib.suppress(Exception):
                self.compiled.recompile()
            self.compiled = _compiler()(self.function, cache=False)
            self.compiled(*arguments)


def _dtypes(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Numba compiles a kernel once for each combination of these."""
    firsts = [argument[0] if isinstance(argument, tuple) else argument for argument in arguments]
    return tuple(getattr(first, "dtype", None) for first in firsts)


@functools.cache
def _compiler() -> Callable[..., Any]:
    import numba
    from numba.extending import register_jitable

    # NumPy's error model has no test for a zero divisor, which would prevent vector instructions.
    for function in _steps:
        register_jitable(forceinline=True, error_model="numpy")(function)
    return functools.partial(numba.njit, nogil=True, error_model="numpy")
