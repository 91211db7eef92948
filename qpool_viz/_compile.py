"""Compile the loops of kernels.py with Numba, when an input is first large enough to need it."""

import contextlib
import functools
import hashlib
import os
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

HAS_NUMBA = bool(find_spec("numba")) and os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
# Python makes this many additions in a few milliseconds. Numba takes half a second to load.
FEW_ADDITIONS = 2**14
# NumPy's error model has no test for a zero divisor, which would prevent vector instructions.
_OPTIONS = {"nogil": True, "error_model": "numpy"}

_steps: list[Callable[..., Any]] = []
_may_wait = ContextVar("may_wait", default=True)


@contextlib.contextmanager
def may_wait(is_allowed: bool) -> Iterator[None]:
    """Say whether pools may wait for Numba. If not, NumPy stands in for a kernel not yet loaded."""
    token = _may_wait.set(is_allowed)
    try:
        yield
    finally:
        _may_wait.reset(token)


def step(function: Function) -> Function:
    """Mark a function that kernels call. Numba compiles it into each of them."""
    _steps.append(function)
    return function


class Kernel:
    """A loop that Numba compiles. A tiny input runs it as plain Python, and so does not wait."""

    def __init__(self, function: Callable[..., None]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.compiled: dict[tuple[Any, ...], Callable[..., None]] = {}

    def __call__(self, *arguments: Any, additions: int) -> bool:
        """Run the loop, or return False if NumPy has to do the work."""
        dtypes = _dtypes(arguments)
        if dtypes in self.compiled:
            self.compiled[dtypes](*arguments)
        elif additions < FEW_ADDITIONS:
            with np.errstate(all="ignore"):
                self.function(*arguments)
        elif _may_wait.get() and (numba := _load_numba()):
            self.compiled[dtypes] = _compile_and_run(numba, self.function, arguments)
        else:
            return False
        return True


def _dtypes(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """These decide Numba's types, since _launch.py gives each argument one layout."""
    firsts = [argument[0] if isinstance(argument, tuple) else argument for argument in arguments]
    return tuple([getattr(first, "dtype", None) for first in firsts])


def _compile_and_run(numba: Any, function: Callable[..., None], arguments: tuple[Any, ...]) -> Any:
    signature = tuple(map(numba.typeof, arguments))
    try:
        named = _with_own_cache_files(function, f"{signature} {_OPTIONS} {numba.__version__}")
        compiled = numba.njit(named, cache=True, **_OPTIONS)
        compiled(*arguments)
    except Exception:
        # The disk cache is full, read-only or damaged. It is Numba's, so go on without it. An
        # error with any other cause comes again, and is not caught.
        compiled = numba.njit(function, cache=False, **_OPTIONS)
        compiled(*arguments)
    return compiled


def _with_own_cache_files(function: Callable[..., None], settings: str) -> Callable[..., None]:
    """Copy a function under a name that only this source with these settings has.

    Numba names its files after the function, and writes their index before the code. If the code
    then cannot be written, the index points to whatever an older file of that name holds.
    """
    source = Path(function.__code__.co_filename).read_bytes()
    digest = hashlib.sha256(source + settings.encode()).hexdigest()[:16]
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{digest}"
    return named


@functools.cache
def _load_numba() -> Any:
    global HAS_NUMBA
    try:
        import numba
        from numba.extending import register_jitable
    except (ImportError, OSError) as error:  # llvmlite raises OSError if its library does not load
        HAS_NUMBA = False
        message = f"Numba does not import ({error}). Pools run in NumPy, which is slower."
        warnings.warn(message, stacklevel=2)
        return None
    for function in _steps:
        register_jitable(forceinline=True, error_model=_OPTIONS["error_model"])(function)
    return numba
