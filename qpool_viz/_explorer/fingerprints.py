"""The fingerprint of pools on an input: all their outputs, divisors and windows, in view or not."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from qpool_viz import _compile
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.run import run
from qpool_viz._fingerprint import Fingerprint, fingerprint
from qpool_viz.errors import PoolError
from qpool_viz.geometry import TAP_KINDS, Axis
from qpool_viz.quant import Array

from .scene.side import both_sides
from .scene.state import State

MOST_OUTPUTS, MOST_ADDITIONS = 2**26, 2 * 10**9  # a picture does not wait for more
_QUICK_IN_NUMPY = 10**8  # additions


def of_state(state: State) -> Fingerprint:
    x = state.values.x
    plans = [side.plan for side in both_sides(state) if side.plan]
    outputs = [_output(x, plan) for plan in plans]
    if state.versus and state.versus.observed is not None:
        outputs.append(state.versus.observed)
    found = of_plans(x, plans, [output for output in outputs if output is not None])
    if any(output is None for output in outputs):
        found["not compared"] = []
    return found


def of_plans(x: Array, plans: Sequence[Plan], outputs: Sequence[Array]) -> Fingerprint:
    return fingerprint(
        input=[x],
        windows=[np.concatenate([*map(_windows, plan.axes)]) for plan in plans],
        divisors=[_divisors(plan) for plan in plans if plan.layer.kind != "max"],
        outputs=outputs,
    )


def _output(x: Array, plan: Plan) -> Array | None:
    """Work out the whole output, unless that takes too long, or fails outside the picture."""
    additions = _additions(plan)
    if math.prod(plan.shape) > MOST_OUTPUTS or additions > MOST_ADDITIONS:
        return None
    with contextlib.suppress(PoolError), _compile.may_wait(additions > _QUICK_IN_NUMPY):
        return run(x, plan)
    return None


def _additions(plan: Plan) -> int:
    """Estimate the work. Most sums are made one axis at a time, but some need every tap."""
    layer, rules = plan.layer, plan.rules
    lengths = [min(axis.kernel, axis.size) for axis in plan.axes]
    adds_reals = layer.quant and rules.rounding.adds == "reals"
    outputs = math.prod(plan.shape)
    if layer.dtype == np.float64 or adds_reals or rules.accumulator:
        return outputs * math.prod(lengths)
    return outputs * sum(lengths) + math.prod(layer.layout.shape)


def _windows(axis: Axis) -> Array:
    counts = axis.counts
    edges = -axis.before, 0, axis.size, axis.size + axis.after
    kinds = [TAP_KINDS.index(axis.kind(edge + step)) for edge in edges for step in (-1, 0)]
    parts = counts.starts, counts.taps, counts.samples, counts.padded, [axis.dilation], kinds
    return np.concatenate(parts, dtype=np.int64)


def _divisors(plan: Plan) -> Array | str:
    if plan.layer.divisor_override is not None:
        return str(plan.layer.divisor_override)
    return np.concatenate([plan.counted(axis) for axis in plan.axes], dtype=np.int64)
