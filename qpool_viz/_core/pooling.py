"""Pool a checked input, by the quickest way that follows the plan."""

import math
from weakref import WeakKeyDictionary

from .arithmetic import check_accumulator, fills, pool_plainly
from .dialect import Dialect
from .inputs import Array
from .layer import Layer
from .plan import Plan, make_plan
from .windows import window_taps

# Below both of these, the plain kernel takes a few milliseconds. Compiling the tuned one takes
# seconds, which no small example should wait for.
MANY_ELEMENTS = 2**15
MANY_ADDITIONS = 2**22

_is_tuned: WeakKeyDictionary[Plan, bool] = WeakKeyDictionary()


def plan_for(x: Array, layer: Layer, dialect: Dialect) -> Plan:
    """Plan a layer, and check the limits that depend on its values."""
    plan = make_plan(layer, dialect)
    check_accumulator(layer.layout.to_planes(x), plan)
    return plan


def takes_tuned_path(plan: Plan) -> bool:
    """Say whether `run` uses the tuned kernel, whose float sums differ in their last bits."""
    verdict = _is_tuned.get(plan)
    if verdict is None:
        verdict = _is_tuned[plan] = _is_large(plan) and _is_ideal_mean(plan) and _is_in_reach(plan)
    return verdict


def run(x: Array, plan: Plan) -> Array:
    if not takes_tuned_path(plan):
        return pool_plainly(x, plan)
    from qpool_viz._kernels.launch import pool_tuned

    return pool_tuned(x, plan)


def _is_large(plan: Plan) -> bool:
    outputs = math.prod(plan.shape)
    elements = max(math.prod(plan.layer.layout.shape), outputs)
    return elements >= MANY_ELEMENTS or outputs * window_taps(plan.axes) >= MANY_ADDITIONS


def _is_ideal_mean(plan: Plan) -> bool:
    """The tuned kernel takes any windows and divisors, but only the ideal arithmetic."""
    rules, quant = plan.rules, plan.layer.quant
    if rules["overflow"] != "clamp":
        return False
    if quant is None:
        return rules["nan_samples"] == "spread" and (
            rules["empty_window"] == "nan" or all(plan.counted(axis).all() for axis in plan.axes)
        )
    is_exact = rules["rounding"] == "half_even" and rules["accumulator"] == "wide"
    return is_exact and fills(plan, quant.zero_point) == (0, 0)


def _is_in_reach(plan: Plan) -> bool:
    from qpool_viz._kernels.launch import can_pool

    return can_pool(plan)
