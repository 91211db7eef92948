"""Choose the arithmetic that gives a plan's outputs.

Sums are the same for nearly every dialect, and only the last step differs. For most roundings the
core's own steps are run on every total that a window can have, and the kernel looks the answer up.
A few have a formula in `means.py` too. If neither serves, there is no method.
"""

import dataclasses
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._engine.average import Terms, clamp, fills
from qpool_viz._engine.plan import Plan, Rules
from qpool_viz._engine.run import last
from qpool_viz.geometry import Axes, Axis, divide_up, per_window, window_taps
from qpool_viz.kernels import Codes
from qpool_viz.quant import Array, lowest

from . import means
from .means import Adder, Sum
from .tables import Order, group_starts, picked
from .vectors import LANES

LARGEST_TABLE = 2**18


class Method(NamedTuple):
    down: Adder  # adds samples
    across: Adder  # adds sums
    mean: means.Mean
    order: Order
    labels: list[Array]  # for each axis, the part of the label that each group of windows gives
    label_type: Any = np.int32
    combine: np.ufunc = np.multiply  # makes a label of its parts
    channel_labels: Any = 0  # added to a label, if the rounding differs between channels
    shortcuts: Array = means.NO_SHORTCUTS  # a row for each label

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
    if may_be_quick or not formula:
        # A user's rounding may fail on a total that the input does not have.
        with suppress(Exception), np.errstate(all="ignore"):
            table = _tabled(plan, groups)
            if table and (table.shortcuts[:, LANES].all() or not formula):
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
    # float64 has no wider type to hide the order of additions in, so it keeps the core's order.
    order: Order = "free" if is_single else "fixed"
    how = Adder(Sum(), real(0))
    return Method(how, how, means.RealMean(), order, divisors, real)


def _by_formula(plan: Plan, divisors: list[Array]) -> Method | None:
    layer, (_, rules), *others = plan.layer, *plan.channel_runs
    is_plain = rules.overflow is clamp and not any(fills(layer, rules))
    if layer.kind == "max" or others or not (is_plain and rules.rounding.formula):
        return None
    (direction, zero_point_first), adds = rules.rounding.formula, rules.rounding.adds
    zero_point, numerator, denominator, out_zero_point, low, high = codes_of(plan)
    if adds == "codes":
        numerator, denominator, out_zero_point = 1, 1, zero_point
    before, after = (out_zero_point, 0) if zero_point_first else (0, out_zero_point)
    codes, taps = (low - after, high - after, after), window_taps(plan.axes)
    if adds != "centred" and (layer.divisor_override or not all(map(np.all, divisors))):
        return None
    if adds == "reals":
        terms = _terms(plan)
        down = Adder(means.Dequantized(np.float32(zero_point), terms.scale), np.float32())
        mean: means.Mean = means.DequantizedMean(terms.out_scale, before, codes)
        method = Method(down, Adder(Sum(), np.float32()), mean, "fixed", divisors, np.float32)
        return method if _stays_finite(plan) else None

    nudge = {"half_even": -1.0, "half_away": 0.5, "toward_zero": 0.0}.get(direction)
    d = abs(layer.divisor_override or taps) * denominator
    n = taps * max(high - zero_point, zero_point - low) * numerator + abs(before) * d
    if nudge is None or (size := n if nudge < 0 else 2 * (n + d)) >= 2**52:
        return None
    offset, capped = before * denominator, min(denominator, 2**53)  # any larger gives 0 too
    mean = means.ExactMean(float(numerator), float(offset), float(capped), nudge, codes)
    divisors = [np.where(part, part, 1) for part in divisors]  # the empty sum gives the zero point
    real = np.float32 if size < 2**23 else np.float64
    return Method(*_adders(plan, zero_point), mean, "subtracts", divisors, real)


def _adders(plan: Plan, base: int) -> tuple[Adder, Adder]:
    """Add code − base in the narrowest integers that hold a column's sum, and then a window's."""
    limits, axes = np.iinfo(plan.layer.dtype), plan.axes
    largest = max(limits.max - base, base - limits.min)
    column = window_taps(axes[:-1] if len(axes) > 1 and axes[-1].size > 1 else axes)
    line, total = (np.min_scalar_type(-n * largest - 2**8) for n in (column, window_taps(axes)))
    return Adder(Sum(), line.type(0), base), Adder(Sum(), total.type(0))


def _tabled(plan: Plan, groups: Axes) -> Method | None:
    layer, codes, is_max = plan.layer, codes_of(plan), plan.layer.kind == "max"
    kinds, indices = zip(*(_kinds_of_window(plan, axis) for axis in groups), strict=True)
    taps, base = window_taps(groups), codes.zero_point + fills(layer, plan.rules)[0]
    if is_max:
        taps, base = 1, 0
    least, count = taps * (codes.low - base), taps * (codes.high - codes.low) + 1
    shape = [axis.outputs for axis in kinds]
    if math.prod(shape) * count > LARGEST_TABLE:
        return None
    runs, of_kinds = plan.channel_runs, dataclasses.replace(plan, axes=kinds)
    tables = np.empty((len(runs), *shape, count), np.int32)
    for table, (_, rules) in zip(tables, runs, strict=True):
        for at in np.array_split(np.arange(count), divide_up(table.size, 2**14)):
            if (outputs := _outputs(of_kinds, rules, least + at, base)) is None:
                return None
            table[..., at] = np.moveaxis(outputs, 0, -1)

    mean = means.TabledMean(tables.ravel(), count, least, 2**16 - 1 if count <= 2**16 else -1)
    labels = [index * math.prod(shape[at + 1 :]) for at, index in enumerate(indices)]
    if is_max:
        how = Adder(means.Largest(), lowest(layer.dtype))
        return Method(how, how, mean, "free", labels, np.int32, np.add)
    down, across = _adders(plan, base)
    if count <= 2**16:  # a total may wrap around, since the table has no more than 16 bits
        down, across = down._replace(blank=np.int16(0)), across._replace(blank=np.int16(0))
    method = Method(down, across, mean, "subtracts", labels, np.int32, np.add)
    if not np.array_equal(tables[0], tables[-1]):
        is_leftover = np.arange(runs[1][0].stop) >= runs[0][0].stop
        return method._replace(channel_labels=is_leftover * math.prod(shape))
    if layer.dtype.itemsize > 1 or layer.divisor_override or count > 2**16:
        return method
    pairs = zip(tables[0].reshape(-1, count), of_kinds.divisors().ravel().tolist(), strict=True)
    shortcuts = [_shortcut(table, divisor, least, base, codes) for table, divisor in pairs]
    return method._replace(shortcuts=np.array(shortcuts, int).astype(np.uint16))


def _kinds_of_window(plan: Plan, axis: Axis) -> tuple[Axis, Array]:
    """Pick one window of each kind. Also return the kind of each window."""
    counts = [plan.counted(axis), (axis.counts.samples > 0) * (plan.layer.kind == "max")]
    counts += [axis.counts.padded, axis.counts.taps] if plan.counts_padding else []
    _, first, kind = np.unique(counts, True, True, axis=1)
    return picked(axis, first), kind.ravel()


def _outputs(plan: Plan, rules: Rules, totals: Array, base: int) -> Array | None:
    """Run the core's steps, as if each window had each total. Return None if that leaves doubt."""

    def last_step(sums: Any) -> Array:
        unread = np.zeros(1, plan.layer.dtype)
        return last(plan.steps(unread, rules, lambda *_: sums, lambda *_: sums))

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
    is_plain = rules.overflow is clamp and not any(fills(plan.layer, rules))
    return low if is_plain and _stays_finite(plan) and (low == high).all() else None


def _shortcut(table: Array, divisor: int, least: int, base: int, codes: Codes) -> Array:
    """Try the usual ways to round a division, and keep one that gives what a table gives."""
    if not 2 <= divisor <= 256:
        return np.asarray(means.NO_SHORTCUTS[0])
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
            way = divisor, shift, bias - lowest_total, pivot, extra, ties, codes.low
            return np.array([multiplier] * LANES + [*way])
    return np.asarray(means.NO_SHORTCUTS[0])


def _terms(plan: Plan) -> Terms:
    return Terms.of(np.zeros(1), np.ones(1), plan.layer)


def _stays_finite(plan: Plan) -> bool:
    return bool(_terms(plan).out_scale > 2.0**-90 and _terms(plan).scale < 2.0**80)


def codes_of(plan: Plan) -> Codes:
    assert plan.layer.quant
    assert plan.layer.out_quant
    return Codes.of(plan.layer.quant, plan.layer.out_quant, plan.layer.dtype)
