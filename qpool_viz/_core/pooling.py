"""Pool a checked input, by the quickest way that follows the plan."""

from .arithmetic import check_accumulator, pool_plainly
from .dialect import Dialect
from .inputs import Array
from .layer import Layer
from .plan import Plan, make_plan


def plan_for(x: Array, layer: Layer, dialect: Dialect) -> Plan:
    """Plan a layer, and check the limits that depend on its values."""
    plan = make_plan(layer, dialect)
    check_accumulator(x, plan)
    return plan


def takes_tuned_path(plan: Plan) -> bool:
    return False


def run(x: Array, plan: Plan) -> Array:
    return pool_plainly(x, plan)
