"""Choose the arithmetic that gives a plan's outputs.

Sums are the same for nearly every dialect, and only the last step differs. The roundings of
today's runtimes have a formula in `means.py`, and any rounding can be looked up in its table.
If neither serves, there is no method.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._engine.average import Terms, clamp, fills
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.table import group_starts, picked, stays_finite, tabulate
from qpool_viz.geometry import Axes, divide_up, window_taps
from qpool_viz.kernels import Codes
from qpool_viz.quant import Array, lowest

from . import means
from .means import Adder, Sum
from .strips import Order
from .vectors import LANES


class Method(NamedTuple):
    down: Adder  # adds samples
    across: Adder  # adds sums
    mean: means.Mean
    order: Order
    labels: list[Array]  # for each axis, the part of the label that each group of windows gives
    label_type: Any = np.int32
    combine: np.ufunc = np.multiply  # makes a label of its parts
    channel_labels: Any = 0  # added to a label, if the rounding differs between channels
    shortcuts: Sequence[means.Shortcut | None] = ()  # for each label, a quicker way than `mean`

    @property
    def direct(self) -> Adder:
        """Add a whole window of samples at once."""
        return self.down._replace(blank=self.across.blank)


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
    formula = _by_formula(plan, divisors)
    # A formula is quicker than a table, unless every vector can take a shortcut.
    is_wide = layer.layout.channels_last and layer.layout.size("C") >= LANES
    is_plain = layer.dtype.itemsize == 1 and window_taps(groups) <= 256 and not layer.requantizes
    may_be_quick = is_plain and (is_wide or not any(map(np.ptp, divisors)))
    table = _tabled(plan) if may_be_quick or not formula else None
    if table and (all(table.shortcuts or [None]) or not formula):
        return table
    return formula


def unrounded(axes: Axes, blank: Any, combine: means.Combine) -> Method:
    labels = [np.ones(len(group_starts(axis)), int) for axis in axes]
    order: Order = "subtracts" if isinstance(combine, Sum) else "free"
    return Method(Adder(combine, blank), Adder(combine, blank), means.Kept(), order, labels)


def _for_reals(plan: Plan, divisors: list[Array]) -> Method:
    # Each addition on a sample's way can lose 2^-24 of the sum, so 128 stay within 1e-5.
    # An override that is smaller than the window magnifies that loss.
    taps, is_single = window_taps(plan.axes), plan.layer.dtype == np.float32
    additions = window_taps(plan.axes[:-1]) + plan.axes[-1].kernel
    is_short = additions * taps / abs(plan.layer.divisor_override or taps) <= 128
    real = np.float32 if is_single and is_short else np.float64
    # float64 has no wider type to hide the order of additions in, so it keeps NumPy's order.
    order: Order = "free" if is_single else "fixed"
    how = Adder(Sum(), real(0))
    return Method(how, how, means.RealMean(), order, divisors, real)


def _by_formula(plan: Plan, divisors: list[Array]) -> Method | None:
    layer, (_, rules), *others = plan.layer, *plan.channel_runs
    is_plain = rules.overflow is clamp and not any(fills(layer, rules))
    if layer.kind == "max" or others or not (is_plain and rules.rounding.formula):
        return None
    (direction, zero_point_first), adds = rules.rounding.formula, rules.rounding.adds
    zero_point, numerator, denominator, out_zero_point, low, high = _codes_of(plan)
    if adds == "codes":
        numerator, denominator, out_zero_point = 1, 1, zero_point
    before, after = (out_zero_point, 0) if zero_point_first else (0, out_zero_point)
    codes, taps = (low - after, high - after, after), window_taps(plan.axes)
    if adds != "centred" and (layer.divisor_override or not all(map(np.all, divisors))):
        return None
    terms = Terms.of(np.zeros(1), np.ones(1), layer)
    if adds == "reals":
        down = Adder(means.Dequantized(np.float32(zero_point), terms.scale), np.float32())
        mean: means.Mean = means.DequantizedMean(terms.out_scale, before, codes)
        method = Method(down, Adder(Sum(), np.float32()), mean, "fixed", divisors, np.float32)
        return method if stays_finite(plan) else None

    divisors = [np.where(part, part, 1) for part in divisors]  # the empty sum gives the zero point
    factors = {
        "reciprocal": (terms.scale / terms.out_scale, np.float32(1)),
        "one_multiplier": (terms.scale, terms.out_scale),
    }
    if direction in factors and stays_finite(plan) and not layer.divisor_override:
        mean = means.ScaledMean(*factors[direction], before, codes)
        return Method(*_adders(plan, zero_point), mean, "subtracts", divisors, np.float32)
    if direction == "just_above_reciprocal" and taps < 2**13 and not layer.divisor_override:
        # A multiplier that is too large by under 2^-30 moves ties away from zero, and nothing else.
        direction, numerator, denominator = "half_away", 1, 1
    nudge = {"half_even": -1.0, "half_away": 0.5, "toward_zero": 0.0}.get(direction)
    d = abs(layer.divisor_override or taps) * denominator
    n = taps * max(high - zero_point, zero_point - low) * numerator + abs(before) * d
    if nudge is None or (size := n if nudge < 0 else 2 * (n + d)) >= 2**52:
        return None
    offset, capped = before * denominator, min(denominator, 2**53)  # any larger gives 0 too
    mean = means.ExactMean(float(numerator), float(offset), float(capped), nudge, codes)
    real = np.float32 if size < 2**23 else np.float64
    return Method(*_adders(plan, zero_point), mean, "subtracts", divisors, real)


def _adders(plan: Plan, base: int) -> tuple[Adder, Adder]:
    """Add code − base in the narrowest integers that hold a column's sum, and then a window's."""
    limits, axes = np.iinfo(plan.layer.dtype), plan.axes
    largest = max(limits.max - base, base - limits.min)
    column = window_taps(axes[:-1] if len(axes) > 1 and axes[-1].size > 1 else axes)
    line, total = (np.min_scalar_type(-n * largest - 2**8) for n in (column, window_taps(axes)))
    return Adder(Sum(), line.type(0), base), Adder(Sum(), total.type(0))


def _tabled(plan: Plan) -> Method | None:
    if (table := tabulate(plan)) is None:
        return None
    layer, (runs, kinds, count), labels = plan.layer, table.codes.shape, table.labels
    mask = 2**16 - 1 if count <= 2**16 else -1
    mean = means.TabledMean(table.codes.ravel().astype(np.int32), count, table.least, mask)
    if layer.kind == "max":
        how = Adder(means.Largest(), lowest(layer.dtype))
        return Method(how, how, mean, "free", labels, np.int32, np.add)
    down, across = _adders(plan, table.base)
    if count <= 2**16:  # a total may wrap around, since the table has no more than 16 bits
        down, across = down._replace(blank=np.int16(0)), across._replace(blank=np.int16(0))
    method = Method(down, across, mean, "subtracts", labels, np.int32, np.add)
    if runs > 1 and not np.array_equal(*table.codes):
        leftover = plan.channel_runs[1][0]
        return method._replace(channel_labels=(np.arange(leftover.stop) >= leftover.start) * kinds)
    if layer.dtype.itemsize > 1 or layer.divisor_override or count > 2**16:
        return method
    pairs = zip(table.codes[0], table.kinds.divisors().ravel().tolist(), strict=True)
    shortcut = partial(_shortcut, least=table.least, base=table.base, codes=_codes_of(plan))
    return method._replace(shortcuts=[shortcut(*pair) for pair in pairs])


def _shortcut(
    table: Array, divisor: int, least: int, base: int, codes: Codes
) -> means.Shortcut | None:
    """Try the usual ways to round a division, and keep one that gives what a table gives."""
    if not 2 <= divisor <= 256:
        return None
    lowest_total, half = divisor * (codes.low - base), divisor // 2
    totals = np.arange(lowest_total, divisor * (codes.high - base) + 1)
    shift = (divisor - 1).bit_length() - 1
    multiplier = divide_up(2 ** (16 + shift), divisor)
    ways = [(half, 0, 0, 0), (half - 1, 0, 0, 1), (half - 1, 0, 0, 2), (0, 0, 0, 0)]
    for zero in -codes.low * divisor, (codes.zero_point - codes.low) * divisor:
        ways += [(half, zero + half, -1, 0), (0, zero, divisor - 1, 0)]  # from or toward zero
    for bias, pivot, extra, ties in ways:
        n = totals - lowest_total + bias
        n += ((n * multiplier >> 16 + shift) ^ ties) & 1 if ties else extra * (n < pivot)
        code = n * multiplier >> 16 + shift
        if np.array_equal(code + codes.low, table[totals - least]):
            way = np.array([shift, bias - lowest_total, pivot, extra, ties, codes.low])
            return means.Shortcut(np.full(LANES, multiplier, np.uint16), *way.astype(np.uint16))
    return None


def _codes_of(plan: Plan) -> Codes:
    assert plan.layer.quant
    assert plan.layer.out_quant
    return Codes.of(plan.layer.quant, plan.layer.out_quant, plan.layer.dtype)
