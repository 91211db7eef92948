"""Choose the arithmetic that gives a plan's outputs.

Sums are the same for nearly every dialect, and only the last step differs. No rounding but the
ideal one is written out here: the core's own steps are run on every total that a window can have,
and the kernel looks the answer up. Where that cannot be done, there is no method.
"""

import dataclasses
import math
from collections import deque
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._core.average import Terms, clamp, fills
from qpool_viz._core.inputs import Array
from qpool_viz._core.layer import Layer
from qpool_viz._core.maximum import lowest
from qpool_viz._core.plan import Plan
from qpool_viz._core.rules import Rules
from qpool_viz._core.windows import Axes, divide_up, per_window, window_taps

from . import means
from .means import Adder, Sum
from .plain import is_ideal_mean
from .tables import Order, group_starts, picked
from .vectors import LANES

LARGEST_TABLE = 2**18


class Method(NamedTuple):
    how: Adder
    mean: means.Mean
    order: Order
    labels: list[Array]  # for each axis, the part of the label that each group of windows gives
    label_type: Any = np.int32
    combine: np.ufunc = np.multiply  # makes a label of its parts
    channel_labels: Any = 0  # added to a label, if the rounding differs between channels


def choose_method(plan: Plan) -> Method | None:
    """The method leaves out the pool's `clip`."""
    layer = (
        plan.layer.replace(pool=plan.layer.pool.replace(clip=None))
        if plan.layer.clip
        else plan.layer
    )
    plan = dataclasses.replace(plan, layer=layer)
    groups = tuple(picked(axis, group_starts(axis)) for axis in plan.axes)
    divisors = [plan.counted(axis) for axis in groups]
    if layer.divisor_override:
        divisors = [np.ones_like(counted) for counted in divisors]
        divisors[0] *= layer.divisor_override
    if layer.kind == "max" and not layer.requantizes:
        is_usual = plan.rules.empty_max is lowest or all(
            axis.counts.samples.all() for axis in groups
        )
        if not layer.quant or (is_usual and plan.rules.overflow is clamp):
            return unrounded(plan.axes, lowest(layer.dtype), means.Largest())
    if layer.quant is None:
        return _for_reals(plan, divisors)
    divisors = [np.where(part, part, 1) for part in divisors]  # the empty sum gives the zero point
    exact = _exact(plan, divisors) if is_ideal_mean(plan) else None
    is_plain_mean = not (layer.requantizes or any(map(np.ptp, divisors)))
    if exact and not (is_plain_mean and layer.dtype.itemsize == 1 and window_taps(groups) <= 256):
        return exact  # dividing is quicker than a table that has no shortcut
    # A user's rounding may fail on a total that the input does not have.
    with suppress(Exception), np.errstate(all="ignore"):
        return _tabled(plan, groups) or exact or _stepped(plan, divisors)
    return None


def unrounded(axes: Axes, blank: Any, combine: means.Combine) -> Method:
    how, mean = Adder(combine, combine, blank, 0), means.Kept()
    labels = [np.ones(len(group_starts(axis)), int) for axis in axes]
    return Method(how, mean, "subtracts" if isinstance(combine, Sum) else "free", labels)


def _for_reals(plan: Plan, divisors: list[Array]) -> Method:
    # Each addition on a sample's way can lose 2^-24 of the sum, so 128 stay within 1e-5.
    # An override that is smaller than the window magnifies that loss.
    taps, is_single = window_taps(plan.axes), plan.layer.dtype == np.float32
    additions = window_taps(plan.axes[:-1]) + plan.axes[-1].kernel
    is_short = additions * taps / abs(plan.layer.divisor_override or taps) <= 128
    real = np.float32 if is_single and is_short else np.float64
    how, mean = Adder(Sum(), Sum(), real(0), 0), means.RealMean()
    # float64 has no wider type to hide the order of additions in, so it keeps the core's order.
    return Method(how, mean, "free" if is_single else "fixed", divisors, real)


def _exact(plan: Plan, divisors: list[Array]) -> Method | None:
    quant, out_quant, codes = plan.layer.quant, plan.layer.out_quant, np.iinfo(plan.layer.dtype)
    assert quant
    assert out_quant
    largest = window_taps(plan.axes) * max(
        codes.max - quant.zero_point, quant.zero_point - codes.min
    )
    scale, out_scale = (Fraction(float(np.float32(q.scale))) for q in (quant, out_quant))
    numerator, denominator = (scale / out_scale).as_integer_ratio()
    if largest * numerator >= 2**52:
        return None
    real, low, high = (
        np.float32 if largest * numerator < 2**23 else np.float64,
        codes.min,
        codes.max,
    )
    denominator = min(denominator, 2**53)  # any larger one gives 0 too, and might not be finite
    zero_point = out_quant.zero_point
    mean = means.ExactMean(
        float(numerator), float(denominator), zero_point, low - zero_point, high - zero_point
    )
    how = Adder(Sum(), Sum(), np.min_scalar_type(-largest - 2**8).type(0), quant.zero_point)
    return Method(how, mean, "subtracts", divisors, real)


def _outputs(plan: Plan, axes: Axes, rules: Rules, totals: Array) -> Array:
    """Run the core's steps, as if the windows of `axes` had these sums or maxima."""
    no_samples, plan = np.zeros((1, 1), plan.layer.dtype), dataclasses.replace(plan, axes=axes)
    steps = plan.steps(no_samples, rules, lambda *_: totals, lambda *_: totals)
    return np.broadcast_to(deque(steps, maxlen=1)[0][2], totals.shape)


def _tabled(plan: Plan, groups: Axes) -> Method | None:
    layer, limits, is_max = plan.layer, np.iinfo(plan.layer.dtype), plan.layer.kind == "max"
    assert layer.quant
    # Windows with equally many taps that count, and taps in all, turn a total into the same code.
    kinds, indices = [], []
    for axis in groups:
        counts = np.stack(
            [
                plan.counted(axis),
                axis.counts.taps * plan.counts_padding,
                axis.counts.padded * plan.counts_padding,
                is_max * (axis.counts.samples > 0),
            ]
        )
        _, first, index = np.unique(-counts, True, True, axis=1)  # the fullest window first
        kinds.append(picked(axis, first))
        indices.append(index.ravel())
    taps = 1 if is_max else window_taps(groups)
    base = layer.quant.zero_point + fills(layer, plan.rules)[0] if not is_max else 0
    totals = np.arange(taps * (limits.min - base), taps * (limits.max - base) + 1)
    shape = [len(totals), *(axis.outputs for axis in kinds)]
    if math.prod(shape) > LARGEST_TABLE:
        return None
    sums = np.add.outer(totals, base * per_window(axis.counts.samples for axis in kinds))
    tables = []
    for _, rules in plan.channel_runs():
        outputs = partial(_outputs, plan, tuple(kinds), rules)
        if is_max or rules.rounding.adds != "reals":
            tables.append(outputs(sums.astype(layer.dtype) if is_max else sums))
            continue
        # A sum of real values strays from the integer total. That is harmless away from ties.
        scale, largest = float(np.float32(layer.quant.scale)), taps * (limits.max - limits.min)
        stray = largest * (taps + 3) * 2.0**-24 * (math.frexp(scale)[0] != 0.5)
        reals = np.add.outer(totals, np.zeros(shape[1:]))
        low, high = (outputs(((reals + e) * scale).astype(np.float32)) for e in (-stray, stray))
        if not _adds_plain_reals(plan, rules) or (low != high).any():
            return None
        tables.append(low)
    tables = tables[:1] if np.array_equal(tables[0], tables[-1]) else tables
    codes = np.moveaxis(np.array(tables, np.int32), 1, -1)
    is_common = len(tables) == 1 and limits.bits == 8 and not is_max
    inner = _shortcut(codes.reshape(-1, len(totals))[0] - limits.min, taps * is_common, layer)
    mask = 2**16 - 1 if len(totals) <= 2**16 else -1
    mean = means.TabledMean(np.ascontiguousarray(codes).ravel(), int(totals[0]), mask, inner)
    combine, blank = (
        (means.Largest(), lowest(layer.dtype))
        if is_max
        else (Sum(), np.int16(0) if mask > 0 else np.int32(0))
    )
    labels = [index * math.prod(shape[at + 2 :]) * len(totals) for at, index in enumerate(indices)]
    edge, channels = next(plan.channel_runs())[0].stop, layer.layout.size("C")
    by_channel = (np.arange(channels) >= edge) * math.prod(shape) if len(tables) > 1 else 0
    how = Adder(combine, combine, blank, base)
    return Method(
        how, mean, "free" if is_max else "subtracts", labels, np.int32, np.add, by_channel
    )


def _shortcut(quotients: Array, divisor: int, layer: Layer) -> means.Shortcut:
    """Try the usual ways to round a division, and keep one that gives every entry of a table."""
    assert layer.quant
    least, shift = np.iinfo(layer.dtype).min, max(0, (divisor - 1).bit_length() - 1)
    multiplier, half = divide_up(2 ** (16 + shift), max(divisor, 2)), divisor // 2
    multipliers = np.full(LANES, multiplier % 2**16, np.uint16)
    ways = [(half, 0, 0, -1), (half, 0, 0, 0), (half, 0, 0, 1), (0, 0, 0, -1)]
    for zero in (-least * divisor, (layer.quant.zero_point - least) * divisor):
        ways += [(half, zero + half, -1, -1), (0, zero, divisor - 1, -1)]  # from or toward zero
    for bias, pivot, extra, parity in ways if 2 <= divisor <= 256 else ():
        n = np.arange(len(quotients)) + bias
        code = (n := n + extra * (n < pivot)) * multiplier >> 16 + shift
        code -= (parity >= 0) & (n == code * divisor) & (code + parity)
        if np.array_equal(code, quotients):
            return means.Shortcut(divisor, multipliers, shift, bias, pivot, extra, parity, least)
    return means.Shortcut(0, multipliers, *[0] * 6)


def _adds_plain_reals(plan: Plan, rules: Rules) -> bool:
    """Say whether codes rise with a finite float32 sum of the samples alone."""
    assert plan.layer.quant
    is_finite = plan.layer.quant.scale * window_taps(plan.axes) < 2.0**100
    return (
        is_finite
        and rules.rounding.adds == "reals"
        and rules.overflow is clamp
        and not any(fills(plan.layer, rules))
    )


def _stepped(plan: Plan, divisors: list[Array]) -> Method | None:
    layer, taps = plan.layer, window_taps(plan.axes)
    assert layer.quant
    assert layer.out_quant
    (_, rules), *others = plan.channel_runs()
    is_plain = _adds_plain_reals(plan, rules) and not (
        others or layer.divisor_override or layer.kind == "max"
    )
    if (
        not is_plain
        or layer.dtype.itemsize > 1
        or taps * 256 > LARGEST_TABLE
        or layer.out_quant.scale < 2.0**-100
    ):
        return None
    least, out_scale = np.iinfo(layer.dtype).min, float(np.float32(layer.out_quant.scale))
    offset, below = layer.out_quant.zero_point - least, np.arange(255)
    used = np.unique(per_window(map(np.unique, divisors)))[:, None]
    if any(not plan.counted(picked(axis, group_starts(axis))).all() for axis in plan.axes):
        return None

    def goes_up(totals: Array) -> Array:
        return (
            deque(rules.rounding.steps(Terms.of(totals, used, layer)), maxlen=1)[0][2]
            - least
            - below
        )

    low, high = (
        ((below - offset + part) * used * out_scale).astype(np.float32) for part in (0.25, 0.75)
    )
    if (goes_up(low) != 0).any() or (goes_up(high) != 1).any():
        return None
    while (np.nextafter(low, high) < high).any():
        is_up = goes_up(middle := low + (high - low) / 2) > 0
        low, high = np.where(is_up, low, middle), np.where(is_up, middle, high)
    thresholds = np.zeros((taps + 1, 256), np.float32)
    thresholds[used, below] = high
    mean = means.SteppedMean(thresholds.ravel(), 1 / out_scale, offset, least)
    take = means.Dequantized(np.float32(layer.quant.zero_point), np.float32(layer.quant.scale))
    return Method(Adder(take, Sum(), np.float32(0), 0), mean, "fixed", divisors, np.float32)
