"""Tabulate an output code for every total, so that a kernel can serve any runtime's rounding.

The operator's own steps fill the table. A 3x3 window of uint8 has only 2,296 totals. Windows of
one *kind* have equal divisors, padding and overhang, and share a part of the table.
"""

import dataclasses
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from qpool_viz import kernels
from qpool_viz._launch import Launch, per_output
from qpool_viz.geometry import Axis, per_window, window_taps
from qpool_viz.quant import Array

from .average import clamp, fills, last
from .plan import Plan, Rules

LARGEST_TABLE = 2**18


class Table(NamedTuple):
    """A window's code is `codes[its offset + the sum of its samples]`."""

    codes: Array
    offsets: Array  # for each output position
    launch: Launch | None  # the kernel that adds and looks up, which takes one or two axes


@dataclass(frozen=True, kw_only=True)
class _Picked(Axis):
    """Only some of an axis's windows."""

    whole: Axis
    picks: tuple[int, ...]

    def window(self, output: Any) -> tuple[Any, Any]:
        return self.whole.window(np.array(self.picks)[output])


def average_by_table(planes: Array, plan: Plan, rules: Rules, out: Array) -> bool:
    """Average codes into `out`, unless a table would be more work than its outputs."""
    table = tabulate(plan, rules, out.size)
    if table is None:
        return False
    if not (table.launch and table.launch(planes, out)):
        out[...] = table.codes.take(table.offsets + kernels.sums(planes, plan.axes, np.int64))
    return True


def tabulate(plan: Plan, rules: Rules, outputs: int) -> Table | None:
    most = min(outputs, LARGEST_TABLE)
    if _totals_of_a_window(plan) > most:
        return None
    if rules.rounding.is_own:  # it may read a global, and so round otherwise the next time
        return _tabulate(plan, rules, most)
    return _remembered(plan, rules, most)


def _totals_of_a_window(plan: Plan) -> int:
    return int(window_taps(plan.axes) * (256**plan.layer.dtype.itemsize - 1) + 1)


def _tabulate(plan: Plan, rules: Rules, most: int) -> Table | None:
    layer = plan.layer
    assert layer.quant
    # Count each sample from the code that padding holds. A total then says nothing of how many
    # samples there are, so that more windows are of one kind.
    base = layer.quant.zero_point + fills(layer, rules)[0]
    least = window_taps(plan.axes) * (np.iinfo(layer.dtype).min - base)
    count = _totals_of_a_window(plan)
    examples, kinds = zip(*(_kinds_of_window(plan, axis) for axis in plan.axes), strict=True)
    shape = [axis.outputs for axis in examples]
    if math.prod(shape) * count > most:
        return None
    try:
        codes = _codes(
            dataclasses.replace(plan, axes=examples), rules, least + np.arange(count), base
        )
    except Exception:  # a user's rounding may fail on a total that the input does not have
        return None
    if codes is None:
        return None
    labels = np.arange(math.prod(shape)).reshape(shape)[np.ix_(*kinds)]
    samples = per_window(axis.counts.samples for axis in plan.axes)
    offsets = labels * count - base * samples - least
    codes = np.moveaxis(codes, 0, -1).flatten()
    if layer.rank == 3:
        return Table(codes, offsets, None)
    sum_type = kernels._sum_type(layer.dtype, plan.runs)
    launch = Launch(kernels._look_up, plan.runs, sum_type, per_output(offsets), codes)
    return Table(codes, offsets, launch)


_remembered = lru_cache(maxsize=16)(_tabulate)


def _kinds_of_window(plan: Plan, axis: Axis) -> tuple[Axis, Array]:
    """Pick one window of each kind along an axis. Also return the kind of every window."""
    counts = [plan.counted(axis)]
    if plan.counts_padding:
        counts += [axis.counts.padded, axis.counts.taps]
    _, picks, kinds = np.unique(counts, return_index=True, return_inverse=True, axis=1)
    settings = axis.size, axis.kernel, axis.stride, axis.dilation, axis.before, axis.after
    return _Picked(*settings, len(picks), whole=axis, picks=tuple(picks.tolist())), kinds.ravel()


def _codes(plan: Plan, rules: Rules, totals: Array, base: int) -> Array | None:
    """Run the operator's steps, as if each window had each total."""
    layer = plan.layer
    assert layer.quant
    assert layer.out_quant

    def last_step(sums: Array) -> Array:
        return last(plan.steps(np.zeros(1, layer.dtype), rules, add=lambda *_: sums))

    samples = per_window(axis.counts.samples for axis in plan.axes)
    if rules.rounding.adds != "reals":
        return last_step(np.add.outer(totals, base * samples))
    # A float32 sum of real values strays from the integer total, by an amount that depends on the
    # samples. The table holds only if no total is so near a tie that this changes its code.
    is_plain = rules.overflow is clamp and not any(fills(layer, rules))
    stays_finite = all(2.0**-40 < quant.scale < 2.0**40 for quant in (layer.quant, layer.out_quant))
    if not (is_plain and stays_finite):
        return None
    scale = float(np.float32(layer.quant.scale))
    taps = window_taps(plan.axes)
    stray = 256**layer.dtype.itemsize * taps * (taps + 3) * 2.0**-24
    reals = np.add.outer(totals, np.zeros(samples.shape))
    low = last_step(((reals - stray) * scale).astype(np.float32))
    high = last_step(((reals + stray) * scale).astype(np.float32))
    return low if (low == high).all() else None
