"""The Numba kernels. Every sum and every maximum in this package comes from these loops.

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

Neighbouring windows share most of their samples, so the kernels add in two passes. For each row of
outputs, they add the window's rows into one *line*. For each output in that row, they add its
window's part of the line into a *total*, and finish the output at once. Here is a 2x2 pool:

    row 0     1    2    3    4
    row 1     5    6    7    8
    line      6    8   10   12
    total       14        22

The channels of a pixel lie side by side in memory, and the innermost loops run over them. Numba
turns such a loop into vector instructions, which work on 8 to 32 channels at once.

The kernels come first, and trust their arguments. The functions after them do the checking.
"""

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _compile, _launch, _without_numba
from ._compile import Kernel, step
from ._launch import ONE_CELL, Launch, Scratch, per_output, read_samples
from .errors import PoolError
from .geometry import Axis, Runs
from .quant import (
    VALUE_TYPES,
    Array,
    Quant,
    as_array,
    as_codes,
    check_fits,
    code_type,
    lowest,
    quant_of,
)

__all__ = ["Codes", "Runs", "average", "average_codes", "maxima", "sums"]

FLOAT64_BITS = 52  # with no more, a division in float64 rounds to the right code
NUMBA_TYPES = {np.dtype(name) for name in (*VALUE_TYPES, "uint16", "int32", "int64")}


class Codes(NamedTuple):
    """The quantization of the input and the output, as whole numbers."""

    zero_point: Any
    numerator: Any  # scale / out_scale, as a fraction
    denominator: Any
    out_zero_point: Any
    low: Any  # the range of the output
    high: Any

    @classmethod
    def of(cls, quant: Quant, out_quant: Quant, dtype: DTypeLike) -> "Codes":
        scale = Fraction(float(np.float32(quant.scale)))
        out_scale = Fraction(float(np.float32(out_quant.scale)))
        ratio = (scale / out_scale).as_integer_ratio()
        limits = np.iinfo(code_type(dtype))
        return cls(quant.zero_point, *ratio, out_quant.zero_point, limits.min, limits.max)

    def check(self, dtype: np.dtype[Any]) -> None:
        check_fits("Zero point", self.zero_point, dtype)
        check_fits("Output zero point", self.out_zero_point, dtype)
        check_fits("The lower bound", self.low, dtype)
        check_fits("The upper bound", self.high, dtype)
        if min(self.numerator, self.denominator) < 1:
            raise PoolError(f"The ratio of the scales must be positive, got {self}.")

    def bits(self, runs: Sequence[Runs], divisors: Array, dtype: np.dtype[Any]) -> int:
        """Count the bits that a mean's fraction can need, above or below the line."""
        largest_total = _most_samples(runs) * (256**dtype.itemsize - 1)
        largest_divisor = max(int(divisors.max()), 1)
        largest = max(largest_total * self.numerator, largest_divisor * self.denominator)
        return int(largest).bit_length()


@Kernel
def _average(
    x: Array, rows: Runs, cols: Runs, work: Scratch, divisors: Array, q: Codes, out: Array
) -> None:
    real = type(q.numerator)  # float32 where that gives the exact result, and otherwise float64
    line, pixels, total, slides_down, slides_across = work
    for image in range(out.shape[0]):
        for i in range(out.shape[1]):
            # Add the samples. Padding is real zero, so it adds nothing.
            if slides_down and i > 0:
                _slide(x[image], rows, i, line)
            else:
                _combine(operator.add, 0, x[image], rows, i, line)
            for j in range(out.shape[2]):
                if slides_across and j > 0:
                    _slide(pixels, cols, j, total)
                else:
                    _combine(operator.add, 0, pixels, cols, j, total)
                zero_points = real(rows.length[i] * cols.length[j]) * q.zero_point
                divisor = real(max(divisors[i, j], 1)) * q.denominator
                for c in range(len(total)):
                    centred = real(total[c]) - zero_points
                    # Divide, in steps of the output's scale.
                    mean = centred * q.numerator / divisor
                    # Round to the nearest integer, and a tie to the even one.
                    code = np.rint(mean)
                    # Shift by the zero point, and clamp.
                    code = min(max(code + q.out_zero_point, q.low), q.high)
                    out[image, i, j, c] = np.int32(code)


@Kernel
def _look_up(
    x: Array, rows: Runs, cols: Runs, work: Scratch, offsets: Array, table: Array, out: Array
) -> None:
    """Average with another runtime's rounding, which is a table from each total to its code."""
    line, pixels, total, slides_down, slides_across = work
    for image in range(out.shape[0]):
        for i in range(out.shape[1]):
            if slides_down and i > 0:
                _slide(x[image], rows, i, line)
            else:
                _combine(operator.add, 0, x[image], rows, i, line)
            for j in range(out.shape[2]):
                if slides_across and j > 0:
                    _slide(pixels, cols, j, total)
                else:
                    _combine(operator.add, 0, pixels, cols, j, total)
                offset = offsets[i, j]
                for c in range(len(total)):
                    entry = offset + total[c]
                    if entry < 0 or entry >= len(table):
                        raise PoolError("The table lacks a total that this input has.")
                    out[image, i, j, c] = table[entry]


@Kernel
def _means(x: Array, rows: Runs, cols: Runs, work: Scratch, divisors: Array, out: Array) -> None:
    """Average float32. The line and the total are float64, so only the last step loses digits."""
    line, pixels, total, _, _ = work
    for image in range(out.shape[0]):
        for i in range(out.shape[1]):
            _combine(operator.add, 0, x[image], rows, i, line)
            for j in range(out.shape[2]):
                _combine(operator.add, 0, pixels, cols, j, total)
                divisor = np.float64(divisors[i, j])
                for c in range(len(total)):
                    out[image, i, j, c] = total[c] / divisor


@Kernel
def _maxima(x: Array, rows: Runs, cols: Runs, work: Scratch, blank: Any, out: Array) -> None:
    line, pixels, _, _, _ = work
    for image in range(out.shape[0]):
        for i in range(out.shape[1]):
            _combine(_larger, blank, x[image], rows, i, line)
            for j in range(out.shape[2]):
                _combine(_larger, blank, pixels, cols, j, out[image, i, j])


@Kernel
def _sums(x: Array, rows: Runs, cols: Runs, work: Scratch, out: Array) -> None:
    line, pixels, total, slides_down, slides_across = work
    for image in range(out.shape[0]):
        for i in range(out.shape[1]):
            if slides_down and i > 0:
                _slide(x[image], rows, i, line)
            else:
                _combine(operator.add, 0, x[image], rows, i, line)
            for j in range(out.shape[2]):
                if slides_across and j > 0:
                    _slide(pixels, cols, j, total)
                else:
                    _combine(operator.add, 0, pixels, cols, j, total)
                for c in range(len(total)):
                    out[image, i, j, c] = total[c]


@Kernel
def _sums_in_order(x: Array, depth: Runs, rows: Runs, cols: Runs, out: Array) -> None:
    """Add floats one at a time, as the runtimes do, since their order changes the rounding."""
    for image in range(out.shape[0]):
        for d in range(out.shape[1]):
            for i in range(out.shape[2]):
                for nth in range(depth.length[d]):
                    layer = x[image, depth.first[d] + nth * depth.step]
                    for a in range(rows.length[i]):
                        _add_in_order(layer[rows.first[i] + a * rows.step], cols, out[image, d, i])


@step
def _add_in_order(pixels: Array, cols: Runs, totals: Array) -> None:
    for j in range(len(totals)):
        for b in range(cols.length[j]):
            column = cols.first[j] + b * cols.step
            for c in range(pixels.shape[1]):
                totals[j, c] += pixels[column, c]


@step
def _slide(source: Array, runs: Runs, window: int, total: Array) -> None:
    """Turn `total` from the sum of the window before into this one's. Long windows share much."""
    old_first, first = runs.first[window - 1], runs.first[window]
    for leaving in range(old_first, first):
        for k in range(len(total)):
            total[k] -= source[leaving, k]
    for entering in range(old_first + runs.length[window - 1], first + runs.length[window]):
        for k in range(len(total)):
            total[k] += source[entering, k]


@step
def _combine(combine: Any, blank: Any, source: Array, runs: Runs, window: int, out: Array) -> None:
    """Combine one window's rows of `source` into `out`. A window with none gives `blank`."""
    first, length = runs.first[window], runs.length[window]
    second, third = first + runs.step, first + 2 * runs.step
    widen = out.dtype.type
    # Most windows have two or three rows, and one loop over them all is quicker than one for each.
    if length < 2:
        for k in range(len(out)):
            out[k] = source[first, k] if length else blank
    elif length == 2:
        for k in range(len(out)):
            out[k] = combine(widen(source[first, k]), source[second, k])
    else:
        for k in range(len(out)):
            two = combine(widen(source[first, k]), source[second, k])
            out[k] = combine(two, source[third, k])
    for nth in range(3, length):
        row = first + nth * runs.step
        for k in range(len(out)):
            out[k] = combine(out[k], source[row, k])


@step
def _larger(best: Any, sample: Any) -> Any:
    is_nan = sample != sample
    return sample if (sample > best) | is_nan else best


def average(
    x: ArrayLike,
    axes: Sequence[Axis],
    divisors: ArrayLike,
    quant: Quant,
    out_quant: Quant | None = None,
) -> Array:
    """Average codes over their last one or two axes.

    Args:
        x: The codes. Any leading axes, such as batch and channel, are kept.
        axes: The windows, from `geometry.windows`.
        divisors: One for each output position, from `geometry.divisors`. Only a window with no
            samples may have 0, and it gives the zero point.
        quant: The scale and zero point of `x`.
        out_quant: The scale and zero point of the result. The default is `quant`.
    """
    out_quant = out_quant or quant
    if not (isinstance(quant, Quant) and isinstance(out_quant, Quant)):
        raise PoolError(f"quant and out_quant must each be a Quant, got {quant} and {out_quant}.")
    quant_of(x, quant)
    codes = as_codes(read_samples(x, axes, most_axes=2), quant.zero_point, out_quant.zero_point)
    outputs = [axis.outputs for axis in axes]
    out = np.empty((*codes.shape[: -len(axes)], *outputs), codes.dtype)
    q = Codes.of(quant, out_quant, codes.dtype)
    counts = as_array(divisors, "divisors")
    if len(axes) == 1:  # a signal is an image with one row
        row, out_row = codes[..., None, :], out[..., None, :]
        average_codes(row, ONE_CELL, axes[0].runs, counts[None], q, out_row)
    else:
        average_codes(codes, axes[0].runs, axes[1].runs, counts, q, out)
    return out


def average_codes(x: Array, rows: Runs, cols: Runs, divisors: Array, q: Codes, out: Array) -> None:
    """Do the work of `average`, and write the codes to `out`. `rows` and `cols` are `Axis.runs`."""
    _launch.check_arrays(x, rows, cols, divisors, out)
    if not isinstance(q, Codes):
        raise PoolError(f"q must come from Codes.of, got {q!r:.80}.")
    q.check(x.dtype)
    runs = [rows, cols]
    if q.bits(runs, divisors, x.dtype) > 62:
        raise PoolError(f"With {q}, 64 bits could overflow. Use qv.avg_pool.")
    launch = _prepare_average(runs, divisors, q, x.dtype)
    if not (launch and launch(x, out)):
        totals = _pool(x, runs, _sum_type(x.dtype, runs))
        out[...] = _without_numba.to_codes(totals, runs, divisors, q)


def _prepare_average(
    runs: Sequence[Runs], divisors: Array, q: Codes, dtype: np.dtype[Any]
) -> Launch | None:
    """Choose the narrowest float that gives the exact codes, if there is one."""
    bits = q.bits(runs, divisors, dtype)
    if bits > FLOAT64_BITS:
        return None
    # A mean n / d that is no tie is at least 1 / 2d from one. A division in float32 errs by at
    # most n / d × 2^-24, which is less than that if n has 23 bits. So it rounds to the right code.
    real = np.float32 if bits <= 23 else np.float64
    in_floats = Codes(*map(real, q))
    return Launch(_average, runs, _sum_type(dtype, runs), per_output(divisors), in_floats)


def sums(x: ArrayLike, axes: Sequence[Axis], dtype: DTypeLike = "float64") -> Array:
    """Add each window's samples, over the last one to three axes of `x`.

    >>> from qpool_viz import Pool, geometry
    >>> sums([6, 12, 18, 24], geometry.windows([4], Pool(3, stride=2, padding=1)))
    array([18., 54.])

    Floats are added one at a time, row by row, unless `dtype` is wider than their own type.
    """
    array = read_samples(x, axes)
    kind = _launch.read_sum_type(dtype, array)
    runs = [axis.runs for axis in axes]
    if array.dtype.kind != "f" and array.itemsize < 8:
        narrow = _sum_type(array.dtype, runs)  # narrow integers fit more in a vector
        return _pool(array, runs, narrow).astype(kind, copy=False)
    if kind.itemsize > array.itemsize:
        return _pool(array, runs, kind)
    return _pool_in_order(array.astype(kind, copy=False), runs)


def maxima(x: ArrayLike, axes: Sequence[Axis]) -> Array:
    """Find each window's largest sample, over the last one to three axes of `x`. NaN wins."""
    array = read_samples(x, axes)
    return _pool(array, [axis.runs for axis in axes], array.dtype, is_max=True)


def _pool(x: Array, runs: list[Runs], dtype: np.dtype[Any], is_max: bool = False) -> Array:
    """Find sums or maxima, one axis after the other."""
    blank = lowest(dtype) if is_max else dtype.type(0)
    if _compile.HAS_NUMBA and {x.dtype, dtype} <= NUMBA_TYPES:
        if len(runs) == 3:  # pool the depth first, as a signal at every pixel
            layers = _pool(np.moveaxis(x, -3, -1), runs[:1], dtype, is_max)
            return _pool(np.moveaxis(layers, -1, -3), runs[1:], dtype, is_max)
        shape = (*x.shape[: -len(runs)], *(len(along.first) for along in runs))
        out = _launch.channels_last(shape, len(runs), dtype)
        launch = Launch(_maxima, runs, dtype, blank) if is_max else Launch(_sums, runs, dtype)
        if launch(x, out):
            return out
    return _without_numba.axis_by_axis(np.maximum if is_max else np.add, x, runs, blank)


def _pool_in_order(x: Array, runs: list[Runs]) -> Array:
    if _compile.HAS_NUMBA and x.dtype in NUMBA_TYPES:
        out = _launch.launch_on_volumes(_sums_in_order, x, runs)
        if out is not None:
            return out
    return _without_numba.in_order(np.add, x, runs, x.dtype.type(0))


def _most_samples(runs: Sequence[Runs]) -> int:
    return math.prod(max(int(along.length.max()), 1) for along in runs)


def _sum_type(dtype: np.dtype[Any], runs: Sequence[Runs]) -> np.dtype[Any]:
    """Return the narrowest integer type that holds the sum of any of these windows."""
    largest = _most_samples(runs) * 256**dtype.itemsize
    return np.dtype("int16" if largest < 2**15 else "int32" if largest < 2**31 else "int64")
