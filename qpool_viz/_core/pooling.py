"""Pool a checked input, by the quickest way that follows the plan."""

import math
from collections.abc import Callable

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

Kernel = Callable[[Array], Array]


def plan_for(x: Array, layer: Layer, dialect: Dialect) -> Plan:
    """Plan a layer, and check the limits that depend on its values."""
    plan = make_plan(layer, dialect)
    if plan.rules["accumulator"] == "input_type":
        check_accumulator(layer.layout.to_planes(x), plan)
    return plan


def run(x: Array, plan: Plan) -> Array:
    tuned = _tuned_kernel(plan)
    return tuned(x) if tuned else pool_plainly(x, plan)


def takes_tuned_path(plan: Plan) -> bool:
    """Say whether `run` uses the tuned kernel, whose float sums differ in their last bits."""
    return _tuned_kernel(plan) is not None


def _tuned_kernel(plan: Plan) -> Kernel | None:
    if "kernel" not in plan.memo:
        plan.memo["kernel"] = _choose_kernel(plan)
    kernel: Kernel | None = plan.memo["kernel"]
    return kernel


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


def _choose_kernel(plan: Plan) -> Kernel | None:
    if not (_is_large(plan) and _is_ideal_mean(plan)):
        return None
    from qpool_viz._kernels.launch import TunedPool, can_pool

    return TunedPool(plan) if can_pool(plan) else None
