"""The ideal dialect, tap by tap in exact fractions. It shares no code with the library."""

import itertools
import math
from fractions import Fraction

import numpy as np

import qpool_viz as qv


def axis_windows(size, kernel, stride, dilation, padding, ceil_mode):
    """Return each window as a list of (position, kind)."""
    span = dilation * (kernel - 1) + 1
    if isinstance(padding, str):
        total = max(0, (math.ceil(size / stride) - 1) * stride + span - size) * (padding != "valid")
        before = total - total // 2 if padding == "same_lower" else total // 2
        padding = before, total - before
    before, after = padding
    steps = Fraction(size + before + after - span, stride)
    count = (math.ceil(steps) if ceil_mode else math.floor(steps)) + 1
    if ceil_mode and (count - 1) * stride - before >= size:
        count -= 1

    def kind(at):
        return "sample" if 0 <= at < size else "padding" if at < size + after else "overhang"

    starts = (i * stride - before for i in range(count))
    return [[(at, kind(at)) for at in range(start, start + span, dilation)] for start in starts]


def windows(sizes, pool):
    """Map each output index to its taps by kind. `pool` is spelt per axis."""
    paddings = [pool.padding] * len(sizes) if isinstance(pool.padding, str) else pool.padding
    settings = zip(sizes, pool.kernel_size, pool.stride, pool.dilation, paddings, strict=True)
    axes = [axis_windows(*axis, pool.ceil_mode) for axis in settings]
    found = {}
    for index in itertools.product(*(range(len(axis)) for axis in axes)):
        found[index] = taps = {"sample": [], "padding": [], "overhang": []}
        for tap in itertools.product(*(axis[i] for axis, i in zip(axes, index, strict=True))):
            position, kinds = zip(*tap, strict=True)
            taps[next(k for k in ("overhang", "padding", "sample") if k in kinds)].append(position)
    return found


def divisor(taps, pool):
    return (
        pool.divisor_override or len(taps["sample"]) + len(taps["padding"]) * pool.count_include_pad
    )


def avg_pool(x, pool, quant=None, out_quant=None):
    """Pool an N, C, spatial array. Return None if there is no output."""
    found = windows(x.shape[2:], pool)
    if not found:
        return None
    y = np.empty(x.shape[:2] + tuple(i + 1 for i in max(found)), x.dtype)
    for plane, (index, taps) in itertools.product(np.ndindex(x.shape[:2]), found.items()):
        values, count = [x[plane + at].item() for at in taps["sample"]], divisor(taps, pool)
        if quant is None:
            y[plane + index] = sum(map(Fraction, values)) / count if count else math.nan
            continue
        out = out_quant or quant
        ratio = Fraction(float(np.float32(quant.scale))) / Fraction(float(np.float32(out.scale)))
        mean = Fraction(sum(code - quant.zero_point for code in values), count) if count else 0
        limits = np.iinfo(x.dtype)
        y[plane + index] = min(max(round(mean * ratio) + out.zero_point, limits.min), limits.max)
    return y


def random_case(rng, dtype):
    """Draw x, pool, quant and out_quant, with every feature in play."""
    rank = rng.choice([1, 1, 2, 2, 3])

    def each(low, high):
        return [rng.randint(low, high) for _ in range(rank)]

    pairs = list(zip(each(0, 3), each(0, 3), strict=True))
    even = [(pad, pad) for pad in each(0, 1)]
    pool = qv.Pool(
        each(1, 4 if rank < 3 else 3),
        each(1, 3),
        rng.choice([pairs, pairs, even, even, even, "same", "same_lower", "valid"]),
        dilation=each(1, rng.choice([1, 1, 3])),
        ceil_mode=rng.random() < 0.5,
        count_include_pad=rng.random() < 0.5,
        divisor_override=rng.choice([None] * 6 + [1, 6, -2]),
    )
    shape = (rng.randint(1, 2), rng.randint(1, 3), *each(1, 8 - rank))
    values = np.random.default_rng(rng.getrandbits(32))
    if np.dtype(dtype).kind == "f":
        return values.normal(0, 10, shape).astype(dtype), pool, None, None
    limits = np.iinfo(dtype)

    def quant():
        scale = rng.choice([1.0, 0.25, 0.1, 0.3, 1 / 255, 1e-20, 3e12])
        return qv.Quant(scale, rng.choice([limits.min, limits.max, rng.randint(0, 127)]))

    x = values.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return x, pool, quant(), rng.choice([None, quant()])
