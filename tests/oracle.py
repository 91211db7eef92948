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
    """Map each output index to its taps by kind. `pool` has an entry for each axis."""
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


def adaptive_windows(sizes, pool):
    axes = [
        [
            range(math.floor(Fraction(o * n, m)), math.ceil(Fraction((o + 1) * n, m)))
            for o in range(m)
        ]
        for n, m in ((n, m or n) for n, m in zip(sizes, pool.output_size, strict=True))
    ]
    return {
        index: {"sample": list(itertools.product(*map(list.__getitem__, axes, index)))}
        for index in itertools.product(*(range(len(axis)) for axis in axes))
    }


def pool_any(x, pool, quant=None, out_quant=None):
    """Pool an N, C, spatial array with any kind of pool. Return None if there is no output."""
    is_adaptive, out = isinstance(pool, qv.AdaptivePool), out_quant or quant
    found = (adaptive_windows if is_adaptive else windows)(x.shape[2:], pool)
    if not found:
        return None
    y = np.empty(x.shape[:2] + tuple(i + 1 for i in max(found)), x.dtype)
    zero_point, scale = (quant.zero_point, exact(quant.scale)) if quant else (0, 1)
    for plane, (index, taps) in itertools.product(np.ndindex(x.shape[:2]), found.items()):
        reals = [(Fraction(x[plane + at].item()) - zero_point) * scale for at in taps["sample"]]
        if isinstance(pool, qv.MaxPool):
            value = max(reals, default=-math.inf)
        else:
            count = len(reals) if is_adaptive else divisor(taps, pool)
            value = Fraction(sum(reals), count) if count else 0 if quant else math.nan
        low, high = getattr(pool, "clip", None) or (None, None)
        if quant:
            limits = np.iinfo(x.dtype)
            code = round(value / exact(out.scale)) + out.zero_point if value > -math.inf else value
            low, high = (None if b is None else bound_code(b, out) for b in (low, high))
            y[plane + index] = clamp(clamp(code, low, high), limits.min, limits.max)
        else:
            y[plane + index] = clamp(value, low, high)
    return y


avg_pool = pool_any


def exact(scale):
    return Fraction(float(np.float32(scale)))


def clamp(value, low, high):
    value = low if low is not None and value < low else value
    return high if high is not None and value > high else value


def bound_code(bound, quant):
    steps = exact(np.float32(bound) / np.float32(quant.scale))
    return quant.zero_point + math.floor(abs(steps) + Fraction(1, 2)) * (1 if steps > 0 else -1)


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
