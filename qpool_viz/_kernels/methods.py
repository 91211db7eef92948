"""Choose the arithmetic that gives a plan's outputs.

Sums are the same for nearly every dialect, and only the last step differs. No rounding but the
ideal one is written out here: the core's own steps are run on every total that a window can have,
and the kernel looks the answer up. Where that cannot be done, there is no method.
"""

import dataclasses
import math
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._core.average import Terms, clamp, fills
from qpool_viz._core.inputs import Array
from qpool_viz._core.maximum import lowest
from qpool_viz._core.plan import Plan
from qpool_viz._core.rules import Rules
from qpool_viz._core.windows import Axes, Axis, divide_up, per_window, window_taps

from . import means
from .means import Adder, Sum
from .plain import Codes, codes_of, is_ideal_mean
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
    if plan.layer.clip:
        unclipped = plan.layer.replace(pool=plan.layer.pool.replace(clip=None))
        plan = dataclasses.replace(plan, layer=unclipped)
    layer, groups = plan.layer, tuple(picked(axis, group_starts(axis)) for axis in plan.axes)
    divisors = [plan.counted(axis) for axis in groups]
    if layer.divisor_override:
        divisors = [np.ones_like(counted) for counted in divisors]
        divisors[0] *= layer.divisor_override
    if layer.kind == "max" and not layer.requantizes:
        is_usual = plan.rules.empty_max is lowest or all(a.counts.samples.all() for a in groups)
        if not layer.quant or (is_usual and plan.rules.overflow is clamp):
            return unrounded(plan.axes, lowest(layer.dtype), means.Largest())
    if layer.quant is None:
        return _for_reals(plan, divisors)
    exact = _exact(plan, divisors) if is_ideal_mean(plan) else None
    is_plain_mean = not (layer.requantizes or any(map(np.ptp, divisors)))
    if exact and not (is_plain_mean and layer.dtype.itemsize == 1 and window_taps(groups) <= 256):
        return exact  # dividing is quicker than a table that has no shortcut
    # A user's rounding may fail on a total that the input does not have.
    with suppress(Exception), np.errstate(all="ignore"):
        return _tabled(plan, groups) or exact or _stepped(plan, divisors)
    return None


def unrounded(axes: Axes, blank: Any, combine: means.Combine) -> Method:
    labels = [np.ones(len(group_starts(axis)), int) for axis in axes]
    order: Order = "subtracts" if isinstance(combine, Sum) else "free"
    return Method(Adder(combine, combine, blank, 0), means.Kept(), order, labels)


def _for_reals(plan: Plan, divisors: list[Array]) -> Method:
    # Each addition on a sample's way can lose 2^-24 of the sum, so 128 stay within 1e-5.
    # An override that is smaller than the window magnifies that loss.
    taps, is_single = window_taps(plan.axes), plan.layer.dtype == np.float32
    additions = window_taps(plan.axes[:-1]) + plan.axes[-1].kernel
    is_short = additions * taps / abs(plan.layer.divisor_override or taps) <= 128
    real = np.float32 if is_single and is_short else np.float64
    # float64 has no wider type to hide the order of additions in, so it keeps the core's order.
    order: Order = "free" if is_single else "fixed"
    return Method(Adder(Sum(), Sum(), real(0), 0), means.RealMean(), order, divisors, real)


def _exact(plan: Plan, divisors: list[Array]) -> Method | None:
    zero_point, numerator, denominator, out_zero_point, low, high = codes_of(plan)
    largest = window_taps(plan.axes) * max(high - zero_point, zero_point - low)
    if largest * numerator >= 2**52:
        return None
    ratio = float(numerator), float(min(denominator, 2**53))  # any larger one gives 0 too
    mean = means.ExactMean(*ratio, out_zero_point, low - out_zero_point, high - out_zero_point)
    how = Adder(Sum(), Sum(), np.min_scalar_type(-largest - 2**8).type(0), zero_point)
    divisors = [np.where(part, part, 1) for part in divisors]  # the empty sum gives the zero point
    real = np.float32 if largest * numerator < 2**23 else np.float64
    return Method(how, mean, "subtracts", divisors, real)


def _tabled(plan: Plan, groups: Axes) -> Method | None:
    layer, codes, is_max = plan.layer, codes_of(plan), plan.layer.kind == "max"
    kinds, indices = zip(*(_kinds_of_window(plan, axis) for axis in groups), strict=True)
    taps, base = window_taps(groups), codes.zero_point + fills(layer, plan.rules)[0]
    if is_max:
        taps, base = 1, 0
    least, count = taps * (codes.low - base), taps * (codes.high - codes.low) + 1
    shape = [*(axis.outputs for axis in kinds), count]
    if math.prod(shape) > LARGEST_TABLE:
        return None
    runs, of_kinds = list(plan.channel_runs()), dataclasses.replace(plan, axes=kinds)
    tables = np.empty((len(runs), *shape), np.int32)
    for table, (_, rules) in zip(tables, runs, strict=True):
        for at in np.array_split(np.arange(count), divide_up(table.size, 2**14)):
            if (outputs := _outputs(of_kinds, rules, least + at, base)) is None:
                return None
            table[..., at] = np.moveaxis(outputs, 0, -1)
    is_alike = np.array_equal(tables[0], tables[-1])
    divisor = taps if is_alike and layer.dtype.itemsize == 1 else 0
    inner = _shortcut(tables.ravel()[:count] - codes.low, divisor, codes)
    mean = means.TabledMean(tables.ravel(), least, 2**16 - 1 if count <= 2**16 else -1, inner)
    how = Adder(Sum(), Sum(), np.int16(0) if count <= 2**16 else np.int32(0), base)
    if is_max:
        how = Adder(means.Largest(), means.Largest(), lowest(layer.dtype), 0)
    labels = [index * math.prod(shape[at + 1 :]) for at, index in enumerate(indices)]
    by_channel = 0 if is_alike else (np.arange(runs[1][0].stop) >= runs[0][0].stop) * tables[0].size
    order: Order = "free" if is_max else "subtracts"
    return Method(how, mean, order, labels, np.int32, np.add, by_channel)


def _kinds_of_window(plan: Plan, axis: Axis) -> tuple[Axis, Array]:
    """Pick one window of each kind, the fullest first. Also return the kind of each window."""
    counts = [plan.counted(axis), (axis.counts.samples > 0) * (plan.layer.kind == "max")]
    counts += [axis.counts.padded, axis.counts.taps] if plan.counts_padding else []
    _, first, kind = np.unique(-np.array(counts), True, True, axis=1)
    return picked(axis, first), kind.ravel()


def _outputs(plan: Plan, rules: Rules, totals: Array, base: int) -> Array | None:
    """Run the core's steps, as if each window had each total. Return None if that leaves doubt."""

    def last_step(sums: Any) -> Array:
        steps = plan.steps(np.zeros(1, plan.layer.dtype), rules, lambda *_: sums, lambda *_: sums)
        return deque(steps, maxlen=1)[0][2]

    sums = np.add.outer(totals, base * per_window(axis.counts.samples for axis in plan.axes))
    if plan.layer.kind == "max":
        return last_step(sums.astype(plan.layer.dtype))
    if rules.rounding.adds != "reals":
        return last_step(sums)
    # A float32 sum of real values strays from the integer total. That is harmless away from ties.
    scale, taps = float(_terms(plan).scale), window_taps(plan.axes)
    stray = 256**plan.layer.dtype.itemsize * taps * (taps + 3) * 2.0**-24
    reals = np.add.outer(totals, np.zeros(sums.shape[1:]))
    low, high = (last_step(np.float32((reals + by) * scale)) for by in (-stray, stray))
    return low if _rises_with_real_sum(plan, rules) and (low == high).all() else None


def _shortcut(quotients: Array, divisor: int, codes: Codes) -> means.Shortcut:
    """Try the usual ways to round a division, and keep one that gives every entry of a table."""
    shift, half = max(0, (divisor - 1).bit_length() - 1), divisor // 2
    multiplier = divide_up(2 ** (16 + shift), max(divisor, 2))
    multipliers = np.full(LANES, multiplier % 2**16, np.uint16)
    ways = [(half, 0, 0, -1), (half, 0, 0, 0), (half, 0, 0, 1), (0, 0, 0, -1)]
    for zero in -codes.low * divisor, (codes.zero_point - codes.low) * divisor:
        ways += [(half, zero + half, -1, -1), (0, zero, divisor - 1, -1)]  # from or toward zero
    for bias, pivot, extra, parity in ways if 2 <= divisor <= 256 else ():
        n = np.arange(len(quotients)) + bias
        code = (n := n + extra * (n < pivot)) * multiplier >> 16 + shift
        code -= (parity >= 0) & (n == code * divisor) & (code + parity)
        if np.array_equal(code, quotients):
            way = shift, bias, pivot, extra, parity
            return means.Shortcut(divisor, multipliers, *way, codes.low)
    return means.Shortcut(0, multipliers, 0, 0, 0, 0, 0, 0)


def _terms(plan: Plan) -> Terms:
    return Terms.of(np.zeros(1), np.ones(1), plan.layer)


def _rises_with_real_sum(plan: Plan, rules: Rules) -> bool:
    is_plain = rules.overflow is clamp and not any(fills(plan.layer, rules))
    is_finite = bool(_terms(plan).out_scale > 2.0**-90 and _terms(plan).scale < 2.0**80)
    return is_plain and is_finite and rules.rounding.adds == "reals" and plan.layer.kind != "max"


def _stepped(plan: Plan, divisors: list[Array]) -> Method | None:
    """Find by bisection the float32 total at which each code gives way to the next."""
    (_, rules), *others = plan.channel_runs()
    used = np.unique(per_window(map(np.unique, divisors)))[:, None]
    fits = plan.layer.dtype.itemsize == 1 and 0 < used.min() <= used.max() < LARGEST_TABLE // 256
    if others or not (fits and _rises_with_real_sum(plan, rules)):
        return None
    terms, least, below = _terms(plan), codes_of(plan).low, np.arange(255)
    offset, out_scale = terms.out_zero_point - least, float(terms.out_scale)

    def rise(totals: Any) -> Array:
        steps = rules.rounding.steps(terms._replace(total=totals, divisor=used))
        return np.asarray(deque(steps, maxlen=1)[0][2] - least - below)

    bounds = np.multiply.outer([0.25, 0.75], np.ones_like(used)) + below - offset
    low, high = (bounds * used * out_scale).astype(np.float32)
    if (rise(low) != 0).any() or (rise(high) != 1).any():
        return None
    while (np.nextafter(low, high) < high).any():
        is_up = rise(middle := low + (high - low) / 2) > 0
        low, high = np.where(is_up, low, middle), np.where(is_up, middle, high)
    thresholds = np.zeros((used.max() + 1, 256), np.float32)
    thresholds[used, below] = high
    mean = means.SteppedMean(thresholds.ravel(), 1 / out_scale, offset, least)
    take = means.Dequantized(np.float32(terms.zero_point), terms.scale)
    return Method(Adder(take, Sum(), np.float32(), 0), mean, "fixed", divisors, np.float32)
