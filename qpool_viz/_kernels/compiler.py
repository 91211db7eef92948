"""How kernels are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., object])


def kernel(function: Kernel) -> Kernel:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Kernel, numba.njit(function, cache=True, **options))
    except RuntimeError:  # a read-only install with no writable cache folder
        return cast(Kernel, numba.njit(function, **options))
