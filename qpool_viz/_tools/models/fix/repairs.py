"""Choose the smallest change with which every target gives a pool's intended result."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpool_viz._dialects.catalogue import IDEAL
from qpool_viz._dialects.planning import plan_shapes
from qpool_viz._tools.models.candidates import matching_outputs, paddings, variants
from qpool_viz._tools.models.importers.routes import Runtime, misleads_inference
from qpool_viz._tools.models.node import PoolNode
from qpool_viz._tools.models.scan.sizes import trial_sizes
from qpool_viz._tools.models.scan.trial import Trial
from qpool_viz.errors import PoolError
from qpool_viz.pools import AnyPool, Pair
from qpool_viz.quant import Array

_MAX_FACTORS = 2**22


@dataclass(frozen=True, eq=False)
class Repair:
    """Trim the input or pad it, pool it with other settings, then multiply it."""

    pool: AnyPool
    pads: tuple[Pair, ...] = ()  # with real zero, or with the lowest value for a max pool
    ends: tuple[int, ...] = ()  # the sizes to trim the input to
    barrier: bool = False  # a node that changes nothing, and keeps an optimizer from fusing
    factor: Array | None = None
    pads_codes: bool = False  # quantize and dequantize after the Pad, so that it is not absorbed

    def applied_to(self, node: PoolNode) -> PoolNode:
        """Return the node that the reader will find in the repaired model."""
        context, sizes = node.context, self.ends or node.spatial
        if self.pads:
            sizes = [size + sum(pad) for size, pad in zip(sizes, self.pads, strict=True)]
        before = ("Sum",) * self.barrier + ("Slice",) * bool(self.ends) + ("Pad",) * bool(self.pads)
        after = ("Mul",) * (self.factor is not None)
        if self.pads_codes:
            context = dataclasses.replace(context, quantized_in_graph=True)
        elif before and context.dequantized:
            is_zero = node.kind != "max" if self.pads else context.zero_padded
            context = dataclasses.replace(
                context, before=context.before + before, zero_padded=is_zero
            )
        if context.out_dtype:
            context = dataclasses.replace(context, after=after + context.after)
        return node.replace(
            pool=self.pool,
            context=context,
            states_dilations=node.states_dilations and not self.drops_dilations(node),
            out_quant=node.out_quant if self.factor is None else None,
        ).resized(sizes)

    def drops_dilations(self, node: PoolNode) -> bool:
        """Even dilations of 1 stop a fused pool from loading."""
        is_fusible = node.kind == "average" and node.context.dequantized
        return node.states_dilations and is_fusible and np.max(vars(self.pool)["dilation"]) == 1

    def effort(self, pool: AnyPool) -> tuple[int, bool, int]:
        added = (self.pads, self.ends, self.barrier, self.factor is not None)
        changed = sum(value != vars(pool)[name] for name, value in vars(self.pool).items())
        return sum(map(bool, added)) + 2 * self.pads_codes, self.factor is not None, changed


def find_repair(
    node: PoolNode, targets: Sequence[Runtime], is_allowed: Callable[[Repair], bool]
) -> Repair | None:
    """Prefer a repair that is known to work on every target to one that is not modelled."""
    assert node.pool
    sized = [node.resized(sizes) for sizes in trial_sizes(node)]
    fitted = (_fit(repair, sized, node.is_sized) for repair in _candidates(node, sized[0]))
    allowed, fallback = filter(is_allowed, filter(None, fitted)), None
    for repair in sorted(allowed, key=lambda r: r.effort(sized[0].pool or r.pool)):
        is_known = True
        for trial in (Trial(repair.applied_to(each), targets) for each in sized):
            if trial.differences or any(map(trial.departs, trial.outcomes)):
                break
            is_known &= all(outcome.status == "runs" for outcome in trial.outcomes)
        else:
            if is_known:
                return repair
            fallback = fallback or repair
    return fallback


def _candidates(node: PoolNode, example: PoolNode) -> Iterator[Repair]:
    """Yield ways to pad and to set the flags, whether or not they give the wanted windows."""
    pool: Any = example.pool
    if node.is_global:
        yield Repair(pool, barrier=True)
        return
    axes = example.axes
    declared, reached = paddings(axes)
    # At any size, floor mode with this much padding has the windows of ceil mode.
    as_floor = tuple((a.before, min(a.after + a.stride, a.span) - 1) for a in axes)
    amounts = list(dict.fromkeys([declared, reached, as_floor]))
    ways: list[tuple[Any, Any, Any]] = [((), (), padding) for padding in (pool.padding, *amounts)]
    read = tuple(min(a.size, a.end) for a in axes)
    if node.is_sized and list(read) != node.spatial and min(read) > 0:
        ways.append(((), read, reached))
    for pads, padding in itertools.product(amounts, amounts):
        rest = tuple((0, whole[1] - pad[1]) for pad, whole in zip(pads, padding, strict=True))
        if any(map(any, pads)) and np.min(rest) >= 0:
            ways.append((pads, (), rest))
    flags = {
        name: (False, True)
        for name, opset in _FLAGS
        if hasattr(pool, name) and (node.opset or 1) >= opset
    }
    for pads, ends, padding in ways:
        for changed in variants(pool, padding=[padding], **flags):
            yield Repair(changed, pads, ends)
            if node.context.dequantized:
                yield Repair(changed, pads, ends, barrier=True)
            if pads and node.kind == "average" and node.quant and not node.context.before:
                yield Repair(changed, pads, pads_codes=True)


_FLAGS = (("ceil_mode", 10), ("count_include_pad", 7))  # and the opset that brought each


def _fit(repair: Repair, sized: Sequence[PoolNode], may_scale: bool) -> Repair | None:
    """Add the factor that a repair needs, if it has the wanted windows at every size."""
    for node in sized:
        changed = repair.applied_to(node)
        try:
            wanted, got = (plan_shapes(each.layer, IDEAL) for each in (node, changed))
        except PoolError:
            return None
        has_windows = matching_outputs(wanted, got, repair.pads or [(0, 0)] * len(got.axes))
        if not has_windows or got.spatial != wanted.spatial or misleads_inference(changed):
            return None
        if node.kind == "max":
            if not all(axis.counts.samples.all() for axis in wanted.axes):
                return None
            continue
        pairs = [
            (got.counted(a), wanted.counted(b)) for a, b in zip(got.axes, wanted.axes, strict=True)
        ]
        if not all(theirs.all() and ours.all() for theirs, ours in pairs):
            return None
        if any((theirs != ours).any() for theirs, ours in pairs):
            if not may_scale or np.prod(got.spatial, dtype=float) > _MAX_FACTORS:
                return None
            return dataclasses.replace(repair, factor=got.divisors() / wanted.divisors())
    return repair
