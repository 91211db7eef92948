"""Check and arrange the arrays for a loop of kernels.py.

A compiled loop has no bounds test, so a wrong argument would read or write stray memory.
"""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._compile import FEW_ADDITIONS, Kernel
from .errors import PoolError
from .geometry import Axis, Runs, per_window
from .quant import CODE_SCALARS, Array, as_array


class Scratch(NamedTuple):
    """All the memory that a kernel needs besides its output."""

    line: Array  # 1 × (width × channels)
    pixels: Array  # the same memory as the line, as width × channels
    running: Array  # the total of the line up to each column
    totals: Array  # outputs in a row × channels
    is_exact: bool  # whether the sums are integers, which can be subtracted with no rounding error


def launch(
    kernel: Kernel, x: Array, rows: Runs, cols: Runs, dtype: Any, *settings: Any, out: Array
) -> None:
    """Run a kernel that works in `dtype`. `x` and `out` end in channels, height and width."""
    pixels, target = _channels_to_end(x), _channels_to_end(out)
    height, width, channels = pixels.shape[-3:]
    images = read_only(pixels, (-1, height, width * channels))
    result = target
    if not target.flags.c_contiguous or np.may_share_memory(x, out):
        result = np.empty(target.shape, out.dtype)
    line = np.empty((1, width * channels), dtype)
    work = Scratch(
        line=line,
        pixels=line.reshape(width, channels),
        running=np.zeros(width + 1, np.int64),
        totals=np.empty(target.shape[-2:], dtype),
        is_exact=line.dtype.kind != "f",
    )
    additions = out.size
    if additions < FEW_ADDITIONS:  # otherwise the rest need not be counted
        per_channel = int(rows.length.sum()) * width + len(rows.length) * int(cols.length.sum())
        additions += len(images) * channels * per_channel
    outputs = result.reshape(-1, *result.shape[-3:])
    kernel(images, rows, cols, work, *settings, outputs, additions=additions)
    if result is not target:
        target[...] = result


def channels_last(shape: tuple[int, ...], dtype: Any) -> Array:
    """Make an output that a kernel can fill with no copy."""
    if len(shape) == 2:
        return np.empty(shape, dtype)
    *leading, channels, height, width = shape
    return np.empty((*leading, height, width, channels), dtype).swapaxes(-1, -2).swapaxes(-2, -3)


def _channels_to_end(x: Array) -> Array:
    return x[..., None] if x.ndim == 2 else x.swapaxes(-3, -2).swapaxes(-2, -1)


def read_only(x: Array, shape: tuple[int, ...]) -> Array:
    """Numba compiles a kernel again for each kind of array, so give it only one kind."""
    view = np.ascontiguousarray(x).reshape(shape)
    view.flags.writeable = False
    return view


def read_samples(x: ArrayLike, axes: Sequence[Axis], most_axes: int = 3) -> Array:
    """Read the input, and check that the windows were made for it."""
    array = as_array(x)
    if not (isinstance(axes, tuple | list) and all(isinstance(axis, Axis) for axis in axes)):
        raise PoolError(f"axes must come from geometry.windows, got {axes!r:.80}.")
    sizes = tuple(axis.size for axis in axes)
    if not 1 <= len(axes) <= most_axes:
        raise PoolError(f"This kernel pools 1 to {most_axes} axes, got windows for sizes {sizes}.")
    if array.shape[-len(axes) :] != sizes or array.size == 0:
        raise PoolError(f"The windows are for last axes of sizes {sizes}, got shape {array.shape}.")
    if any(min(axis.outputs, axis.kernel, axis.dilation) < 1 for axis in axes):
        raise PoolError(f"Each axis needs at least one window, with at least one tap; got {axes}.")
    return array.astype(np.uint8) if array.dtype == bool else array


def read_sum_type(dtype: DTypeLike, x: Array) -> np.dtype[Any]:
    with contextlib.suppress(TypeError):
        if np.dtype(dtype).kind in ("f" if x.dtype.kind == "f" else "iuf"):
            return np.dtype(dtype)
    raise PoolError(f"dtype={dtype!r} cannot hold the sums of {x.dtype}. Use 'float64'.")


def check_arrays(x: Array, rows: Runs, cols: Runs, divisors: Array, out: Array) -> None:
    if not all(isinstance(array, np.ndarray) for array in (x, divisors, out)):
        raise PoolError("x, divisors and out must be NumPy arrays.")
    if x.dtype not in CODE_SCALARS or x.ndim < 2 or x.size == 0:
        raise PoolError(f"x must hold rows and columns of codes, got {x.dtype} of shape {x.shape}.")
    _check_runs("rows", rows, x.shape[-2])
    _check_runs("cols", cols, x.shape[-1])
    outputs = len(rows.first), len(cols.first)
    shape = (*x.shape[:-2], *outputs)
    if out.shape != shape or out.dtype != x.dtype or not out.flags.writeable:
        raise PoolError(
            f"out must be a writable array of {x.dtype} with shape {shape}, "
            f"got {out.dtype} with shape {out.shape}."
        )
    if divisors.shape != outputs or divisors.dtype.kind not in "iu":
        raise PoolError(f"divisors must be counts of shape {outputs}, got {divisors!r:.80}.")
    if divisors.min() < 1:
        least = per_window([rows.length > 0, cols.length > 0])
        if (divisors < least).any():
            raise PoolError(f"A window with samples needs a positive divisor: {divisors!r:.80}.")


def _check_runs(name: str, runs: Runs, size: int) -> None:
    if not (isinstance(runs, Runs) and _is_well_formed(runs)):
        raise PoolError(f"{name} must be the `runs` of an Axis, got {runs!r:.80}.")
    room = (size - 1 - runs.first) // runs.step + 1  # how many samples fit from each start
    is_inside = (runs.first >= 0) & (room > 0) & (runs.length >= 0) & (runs.length <= room)
    if not is_inside.all():
        raise PoolError(f"{name} has windows that reach outside an input of size {size}.")


def _is_well_formed(runs: Runs) -> bool:
    for array in runs.first, runs.length:
        if not (isinstance(array, np.ndarray) and array.dtype == np.int64 and array.ndim == 1):
            return False
    has_step = isinstance(runs.step, int) and 1 <= runs.step < 2**63
    return has_step and len(runs.first) == len(runs.length) > 0
