"""Tabulate an output code for every total, so that a large pool need not round each output.

The operator's own steps fill the table, so it serves any rounding. Windows that lie wholly inside
the input form one *group*, and each other window is a group of its own. Groups with equal counts
are of one *kind*, and share a part of the table.
"""

import dataclasses
import math
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from qpool_viz.geometry import AdaptiveAxis, Axes, Axis, divide_up, per_window, window_taps
from qpool_viz.quant import Array

from .average import clamp, fills, last
from .blocks import sample_range
from .plan import Plan, Rules

LARGEST_TABLE = 2**18
MOST_GROUPS = 2**16


@dataclass(frozen=True)
class Picked(Axis):
    """Only some of an axis's windows."""

    whole: Axis = Axis(1, 1)  # noqa: RUF009
    picks: tuple[int, ...] = ()

    def window(self, output: Any) -> tuple[Any, Any]:
        return self.whole.window(np.array(self.picks)[output])


def picked(axis: Axis, outputs: Array) -> Picked:
    settings = axis.size, axis.kernel, axis.stride, axis.dilation, axis.before, axis.after
    return Picked(*settings, len(outputs), whole=axis, picks=tuple(outputs.tolist()))


def _alike_windows(axis: Axis) -> range:
    """Return the outputs that belong to the group of the output before them."""
    cells = sample_range(axis)
    first = max(0, divide_up(cells.start - axis.origin, axis.stride))
    stop = min(axis.outputs, (cells.stop - axis.span - axis.origin) // axis.stride + 1)
    return range(0) if isinstance(axis, AdaptiveAxis) else range(first + 1, stop) or range(0)


def has_few_groups(axes: Axes) -> bool:
    groups = [axis.outputs - len(_alike_windows(axis)) for axis in axes]
    return max(math.prod([a.outputs for a in axes[:-2]] + groups[-2:-1]), *groups) <= MOST_GROUPS


def group_starts(axis: Axis) -> Array:
    alike = _alike_windows(axis)
    return np.concatenate([np.arange(alike.start), np.arange(alike.stop, axis.outputs)])


def for_outputs(axis: Axis, by_group: Array, outputs: Any) -> Array:
    """Give each of some outputs the entry of its group."""
    return np.asarray(by_group[np.searchsorted(group_starts(axis), outputs, "right") - 1])


class Table(NamedTuple):
    codes: Array  # by run of channels, by the window's label, and by total − least
    base: int  # a total adds code − base
    least: int
    labels: list[Array]  # for each axis and group; a window's label is the sum over the axes
    kinds: Plan  # has one window for each label

    def look_up(self, run: int, sums: Array, axes: Axes, block: Axes, place: Any) -> Array:
        """Return the codes of a block of outputs, from the sums of their samples."""
        starts = [part.start for part in place[2:]] or [0] * len(axes)
        outputs = [start + np.arange(a.outputs) for start, a in zip(starts, block, strict=True)]
        labels = reduce(np.add.outer, map(for_outputs, axes, self.labels, outputs))
        samples = per_window(axis.counts.samples for axis in block)
        sums += labels * self.codes.shape[-1] - self.least - self.base * samples
        return np.asarray(self.codes[run].take(sums))


@lru_cache(maxsize=8)
@np.errstate(all="ignore")
def tabulate(plan: Plan, most: float = math.inf) -> Table | None:
    """Return the table of a plan on codes, if it has at most `most` entries and leaves no doubt."""
    layer, limits = plan.layer, np.iinfo(plan.layer.dtype)
    assert layer.quant
    taps, base = window_taps(plan.axes), layer.quant.zero_point + fills(layer, plan.rules)[0]
    if layer.kind == "max":
        taps, base = 1, 0
    least, count = taps * (limits.min - base), taps * (limits.max - limits.min) + 1
    if count > (most := min(most, LARGEST_TABLE)) or not has_few_groups(plan.axes):
        return None
    axes, indices = zip(*(_kinds_of_window(plan, axis) for axis in plan.axes), strict=True)
    shape, kinds = [axis.outputs for axis in axes], dataclasses.replace(plan, axes=axes)
    if math.prod(shape) * count > most:
        return None
    codes = np.empty((len(plan.channel_runs), math.prod(shape), count), layer.dtype)
    for part, (_, rules) in zip(codes, plan.channel_runs, strict=True):
        for at in np.array_split(np.arange(count), divide_up(part.size, 2**14)):
            try:
                part[:, at] = _outputs(kinds, rules, least + at, base).reshape(len(at), -1).T
            except Exception:  # a user's rounding may fail on a total that the input does not have
                return None
    labels = [index * math.prod(shape[at + 1 :]) for at, index in enumerate(indices)]
    return Table(codes, base, least, labels, kinds)


def _kinds_of_window(plan: Plan, whole: Axis) -> tuple[Axis, Array]:
    """Pick one window of each kind. Also return the kind of each group."""
    axis = picked(whole, group_starts(whole))
    counts = [plan.counted(axis), (axis.counts.samples > 0) * (plan.layer.kind == "max")]
    counts += [axis.counts.padded, axis.counts.taps] if plan.counts_padding else []
    _, first, kind = np.unique(counts, True, True, axis=1)
    return picked(axis, first), kind.ravel()


def _outputs(plan: Plan, rules: Rules, totals: Array, base: int) -> Array:
    """Run the operator's steps, as if each window had each total."""
    layer = plan.layer
    assert layer.quant

    def last_step(sums: Any) -> Array:
        return last(plan.steps(np.zeros(1, layer.dtype), rules, lambda *_: sums, lambda *_: sums))

    sums = np.add.outer(totals, base * per_window(axis.counts.samples for axis in plan.axes))
    if layer.kind == "max":
        return last_step(sums.astype(layer.dtype))
    if rules.rounding.adds != "reals":
        return last_step(sums)
    # A float32 sum of real values strays from the integer total. That is harmless away from ties.
    scale, taps = float(np.float32(layer.quant.scale)), window_taps(plan.axes)
    stray = 256**layer.dtype.itemsize * taps * (taps + 3) * 2.0**-24
    reals = np.add.outer(totals, np.zeros(sums.shape[1:]))
    low, high = (last_step(np.float32((reals + by) * scale)) for by in (-stray, stray))
    is_plain = rules.overflow is clamp and not any(fills(layer, rules))
    if not (is_plain and stays_finite(plan) and (low == high).all()):
        raise ArithmeticError("The code depends on the order of the additions.")
    return low


def stays_finite(plan: Plan) -> bool:
    """Say whether the scales are far from the limits of float32."""
    quants = plan.layer.quant, plan.layer.out_quant
    return all(quant and 2.0**-40 < quant.scale < 2.0**40 for quant in quants)
