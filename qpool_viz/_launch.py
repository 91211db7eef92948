"""Check and arrange the arrays for a loop of kernels.py.

A compiled loop has no bounds test, so a wrong argument would read or write stray memory.
"""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _compile
from .errors import PoolError
from .geometry import Axis, Runs, per_window
from .quant import CODE_SCALARS, Array, as_array

ONE_CELL = Axis(size=1, kernel=1, outputs=1).runs  # stands in for each axis that a pool lacks


class Scratch(NamedTuple):
    """All the memory that a kernel needs besides its output, and how it may use that."""

    line: Array  # width × channels numbers in a row
    pixels: Array  # the same memory as the line, with a row for each pixel
    total: Array  # one number for each channel
    slides_down: bool  # whether a window's sum is made from that of the window before
    slides_across: bool


class Launch:
    """A kernel with its windows and settings, which it trusts. It adds or compares in `dtype`."""

    def __init__(
        self, kernel: _compile.Kernel, runs: Sequence[Runs], dtype: np.dtype[Any], *settings: Any
    ) -> None:
        self.kernel, self.dtype, self.settings = kernel, dtype, settings
        self.is_signal = len(runs) == 1  # a signal is an image with one row
        self.rows, self.cols = map(_plain_runs, [ONE_CELL, *runs][-2:])
        # Subtracting a float would leave its rounding error, or its NaN, in later windows.
        is_exact = dtype.kind != "f"
        self.slides = is_exact and _slides(self.rows), is_exact and _slides(self.cols)
        self.row_visits = int(self.rows.length.sum())
        self.pixel_visits = len(self.rows.length) * int(self.cols.length.sum())

    def __call__(self, x: Array, out: Array) -> bool:
        """Fill `out`, or return False where there is no Numba. Both end in the pooled axes."""
        if not _compile.HAS_NUMBA:
            return False
        if self.is_signal:
            x, out = x[..., None, :], out[..., None, :]
        pixels, target = _channels_to_end(x), _channels_to_end(out)
        height, width, channels = pixels.shape[-3:]
        images = read_only(pixels, (-1, height, width * channels))
        result = target
        if not target.flags.c_contiguous or np.may_share_memory(x, out):
            result = np.empty(target.shape, out.dtype)
        line = np.empty(width * channels, self.dtype)
        total = np.empty(channels, self.dtype)
        work = Scratch(line, line.reshape(width, channels), total, *self.slides)
        per_channel = self.row_visits * width + self.pixel_visits
        additions = out.size + len(images) * channels * per_channel
        outputs = result.reshape(-1, *result.shape[-3:])
        arguments = images, self.rows, self.cols, work, *self.settings, outputs
        has_run = self.kernel(*arguments, additions=additions)
        if has_run and result is not target:
            target[...] = result
        return has_run


def launch_on_volumes(kernel: _compile.Kernel, x: Array, runs: Sequence[Runs]) -> Array | None:
    """Run a kernel that adds into zeros on three axes. Return None if Numba does not import."""
    leading, missing = x.shape[: -len(runs)], 3 - len(runs)  # an image has one layer
    channels = leading[-1] if leading else 1
    planes = x.reshape(-1, channels, *[1] * missing, *x.shape[-len(runs) :])
    pixels = np.moveaxis(planes, 1, -1)
    volumes = read_only(pixels, pixels.shape)
    outputs = [len(along.first) for along in runs]
    out = np.zeros((len(volumes), *[1] * missing, *outputs, channels), x.dtype)
    samples = math.prod(int(along.length.sum()) for along in runs)
    additions = out.size + samples * math.prod(leading)
    all_runs = map(_plain_runs, [*[ONE_CELL] * missing, *runs])
    if not kernel(volumes, *all_runs, out, additions=additions):
        return None
    return np.moveaxis(out, -1, 1).reshape(*leading, *outputs)


def _slides(runs: Runs) -> bool:
    """Say whether the windows only move forward, and share so much that sliding is less work."""
    if runs.step > 1 or len(runs.first) == 1:
        return False
    # Sliding visits each row twice, as it enters and as it leaves, and is slower to set up.
    visits = 2 * (runs.first[-1] - runs.first[0]) + 2 * len(runs.first)
    if visits >= runs.length.sum():
        return False
    leaving = np.diff(runs.first)
    entering = leaving + np.diff(runs.length)
    return bool(leaving.min() >= 0 and entering.min() >= 0)


def _plain_runs(runs: Runs) -> Runs:
    return Runs(_plain(runs.first), _plain(runs.length), int(runs.step))


def per_output(numbers: Array) -> Array:
    """Arrange one whole number for each output position as the kernels take them."""
    return _plain(np.atleast_2d(numbers))


def _plain(numbers: Array) -> Array:
    return np.require(numbers, np.int64, ["C_CONTIGUOUS", "WRITEABLE"])


def channels_last(shape: tuple[int, ...], rank: int, dtype: Any) -> Array:
    """Make an output with `rank` pooled axes that a kernel can fill with no copy."""
    if len(shape) == rank:
        return np.empty(shape, dtype)
    leading, channels, spatial = shape[: -rank - 1], shape[-rank - 1], shape[-rank:]
    return np.moveaxis(np.empty((*leading, *spatial, channels), dtype), -1, -rank - 1)


def _channels_to_end(x: Array) -> Array:
    return x[..., None] if x.ndim == 2 else x.swapaxes(-3, -2).swapaxes(-2, -1)


def read_only(x: Array, shape: tuple[int, ...]) -> Array:
    """A kernel is compiled for one kind of array. This copies only an `x` that is out of order."""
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
