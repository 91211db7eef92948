"""The plain Numba kernels: one loop over the outputs, and one over each window's samples.

A quantized average takes four steps. Here they are for the corner of a 3x3 pool with padding 1,
on codes with scale 0.25 and zero point 128:

    padding  padding  padding     add       the samples less the zero point: 2 + 4 + 8 + 9 = 23
    padding    130      132       divide    by 4 samples + 5 of padding:     23 / 9 = 2.56
    padding    136      137       round     to the nearest integer:          3
                                  shift     by the zero point, and clamp:    3 + 128 = 131

>>> from qpool_viz import Pool, Quant, geometry
>>> x = np.array([[130, 132], [136, 137]], "uint8")
>>> axes = geometry.windows(x.shape, Pool(3, stride=2, padding=1))
>>> average(x, axes, geometry.divisors(axes, count_include_pad=True), Quant(0.25, 128))
array([[131]], dtype=uint8)

Padding is real zero, so it adds nothing and is never read: there is no padded copy and no bounds
test. If the output has a scale of its own, the mean is also multiplied by scale / out_scale.

The kernels trust their arguments, and the functions after them do the checking. Where Numba is
missing, the same loops run as plain Python.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .errors import PoolError
from .geometry import Axes, Axis, window_taps
from .quant import Array, Quant, as_array, as_codes, check_fits, lowest, quant_of

__all__ = ["Codes", "Runs", "average", "average_codes", "maxima", "reduce_windows", "sums"]

Kernel = TypeVar("Kernel", bound=Callable[..., None])
ONE_CELL = Axis(size=1, kernel=1, outputs=1)  # stands in for each axis that a pool lacks


def kernel(function: Kernel) -> Kernel:
    """Compile a function when it is first called."""
    if not find_spec("numba"):
        return function
    import numba

    return cast(Kernel, numba.njit(function, nogil=True))


class Runs(NamedTuple):
    """The samples of every window along one axis."""

    first: Array
    length: Array
    step: int


class Codes(NamedTuple):
    """The quantization of the input and the output, as integers."""

    zero_point: int
    numerator: int  # scale / out_scale, as a fraction
    denominator: int
    out_zero_point: int
    low: int  # the range of the type
    high: int

    @classmethod
    def of(cls, quant: Quant, out_quant: Quant, dtype: np.dtype[Any]) -> "Codes":
        scale, out_scale = (Fraction(float(np.float32(q.scale))) for q in (quant, out_quant))
        ratio, limits = (scale / out_scale).as_integer_ratio(), np.iinfo(dtype)
        return cls(quant.zero_point, *ratio, out_quant.zero_point, limits.min, limits.max)

    def fit_int64(self, taps: int, divisor: int) -> bool:
        """Say whether `average_codes` can work out windows of this size without overflow."""
        return max(taps * self.numerator << 16, divisor * self.denominator) < 2**62


@kernel
def average_codes(x: Array, rows: Runs, cols: Runs, divisors: Array, q: Codes, out: Array) -> None:
    for plane in range(out.shape[0]):
        for i in range(out.shape[1]):
            for j in range(out.shape[2]):
                # Add the samples. Padding is real zero, so it adds nothing.
                total = 0
                for a in range(rows.length[i]):
                    row = x[plane, rows.first[i] + a * rows.step]
                    for b in range(cols.length[j]):
                        total += int(row[cols.first[j] + b * cols.step]) - q.zero_point
                # Divide, as the exact fraction n / d in steps of the output's scale.
                n, d = total * q.numerator, max(divisors[i, j], 1) * q.denominator
                code, rest = n // d, n % d
                # Round to the nearest integer, and a tie to the even one.
                if 2 * rest > d or (2 * rest == d and code % 2 == 1):
                    code += 1
                # Add the zero point, and clamp to the type.
                out[plane, i, j] = min(max(code + q.out_zero_point, q.low), q.high)


@kernel
def reduce_windows(x: Array, depth: Runs, rows: Runs, cols: Runs, is_max: bool, out: Array) -> None:
    """Add each window's samples to `out`, or keep the largest, on three axes."""
    for plane in range(out.shape[0]):
        for d in range(out.shape[1]):
            for i in range(out.shape[2]):
                for j in range(out.shape[3]):
                    result = out[plane, d, i, j]
                    for c in range(depth.length[d]):
                        image = x[plane, depth.first[d] + c * depth.step]
                        for a in range(rows.length[i]):
                            row = image[rows.first[i] + a * rows.step]
                            for b in range(cols.length[j]):
                                sample = row[cols.first[j] + b * cols.step]
                                if not is_max:
                                    result += sample
                                elif sample > result or sample != sample:  # NaN wins
                                    result = sample
                    out[plane, d, i, j] = result


def average(
    x: ArrayLike, axes: Axes, divisors: ArrayLike, quant: Quant, out_quant: Quant | None = None
) -> Array:
    """Average codes over their last one or two axes, with `average_codes`.

    Args:
        x: The codes. Any leading axes, such as batch and channel, are kept.
        axes: The windows, from `geometry.windows`.
        divisors: One for each output position, from `geometry.divisors`.
        quant: The scale and zero point of `x`.
        out_quant: The scale and zero point of the result. The default is `quant`.
    """
    quant_of(x, quant)
    out_quant, outputs = out_quant or quant, tuple(axis.outputs for axis in axes)
    array = as_codes(as_array(x), quant.zero_point, out_quant.zero_point)
    check_fits("Zero point", quant.zero_point, array.dtype)
    check_fits("Output zero point", out_quant.zero_point, array.dtype)
    images, (rows, cols), shape = _flatten(array, axes, rank=2)
    counts = as_array(divisors, "divisors")
    if counts.shape != outputs or counts.dtype.kind not in "iu" or counts.min() < 0:
        raise PoolError(f"divisors must be counts of shape {outputs}, got {counts!r:.80}.")
    codes = Codes.of(quant, out_quant, array.dtype)
    if not codes.fit_int64(window_taps(axes), max(1, int(counts.max()))):
        raise PoolError(f"From {quant} to {out_quant}, 64 bits could overflow. Use qv.avg_pool.")
    out = np.empty(shape, array.dtype)
    average_codes(images, rows, cols, counts.astype(np.int64).reshape(shape[1:]), codes, out)
    return out.reshape(array.shape[: -len(axes)] + outputs)


def sums(x: ArrayLike, axes: Axes, dtype: DTypeLike = "float64") -> Array:
    """Add each window's samples, row by row, over the last one to three axes of `x`.

    >>> from qpool_viz import Pool, geometry
    >>> sums([6, 12, 18, 24], geometry.windows([4], Pool(3, stride=2, padding=1)))
    array([18., 54.])
    """
    return _reduce(as_array(x), axes, np.zeros((), dtype), is_max=False)


def maxima(x: ArrayLike, axes: Axes) -> Array:
    """Find each window's largest sample, over the last one to three axes of `x`."""
    array = as_array(x)
    return _reduce(array, axes, lowest(array.dtype), is_max=True)


def _reduce(x: Array, axes: Axes, start: Any, is_max: bool) -> Array:
    volumes, (depth, rows, cols), shape = _flatten(x, axes, rank=3)
    out = np.full(shape, start)
    reduce_windows(volumes, depth, rows, cols, is_max, out)
    return out.reshape(*x.shape[: -len(axes)], *(axis.outputs for axis in axes))


def _flatten(x: Array, axes: Axes, rank: int) -> tuple[Array, list[Runs], tuple[int, ...]]:
    """Give the input one axis of planes and `rank` spatial ones. Also return the output's shape."""
    sizes = tuple(axis.size for axis in axes)
    if len(axes) > rank:
        raise PoolError(f"This kernel pools at most {rank} axes, got windows for sizes {sizes}.")
    if x.shape[-len(axes) :] != sizes:
        raise PoolError(f"The windows are for last axes of sizes {sizes}, got shape {x.shape}.")
    count, axes = math.prod(x.shape[: -len(axes)]), (ONE_CELL,) * (rank - len(axes)) + axes
    planes = np.ascontiguousarray(x).reshape(count, *(axis.size for axis in axes))
    planes.flags.writeable = False  # so that read-only input needs no second compilation
    runs = [Runs(a.counts.first_sample, a.counts.samples, a.dilation) for a in axes]
    return planes, runs, (count, *(axis.outputs for axis in axes))
