"""The three questions about any pool: its output, its shape and its divisors."""

from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike

from ._core.dialect import Dialect, rules_for
from ._core.errors import PoolError
from ._core.inputs import Array
from ._core.layer import Layer, read_input, read_shape
from ._core.plan import Plan, declare, make_plan
from ._core.pool import Pool
from ._core.pooling import plan_for, run
from ._core.quant import Quant
from ._runtimes.catalogue import find_dialect


def avg_pool(
    x: ArrayLike,
    pool: Pool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
) -> Array:
    """Average-pool `x` as the runtime named by `dialect` would.

    >>> pool = Pool(3, stride=2, padding=1, ceil_mode=True)
    >>> avg_pool([6, 12, 18, 24], pool)
    array([ 6., 18., 12.])
    >>> avg_pool([6, 12, 18, 24], pool, dialect="openvino")
    array([ 6., 18.,  8.])
    >>> avg_pool([134, 140, 146, 152], pool, Quant(1.0, 128))
    array([134, 146, 140], dtype=uint8)

    With `quant`, `x` and the result hold codes, and `out_quant` defaults to `quant`. `layout`
    spells the axes, as in `"NHWC"`; the result keeps it.
    """
    array, layer = read_input(x, pool, quant, out_quant, layout)
    return run(array, plan_for(array, layer, find_dialect(dialect)))


def output_shape(
    shape: Sequence[int], pool: Pool, *, dialect: str | Dialect = "ideal", layout: str | None = None
) -> tuple[int, ...]:
    """Return the shape that the runtime declares for its output.

    >>> output_shape((1, 3, 5, 5), Pool(2, ceil_mode=True))
    (1, 3, 3, 3)
    """
    return plan_for_shape(shape, pool, dialect, layout, declare).declared_shape


def divisors(
    shape: Sequence[int], pool: Pool, *, dialect: str | Dialect = "ideal", layout: str | None = None
) -> Array:
    """Return the divisor of each output position, over the spatial axes.

    >>> divisors((2, 3), Pool(2, 1, padding=1, count_include_pad=False))
    array([[1, 2, 2, 1],
           [2, 4, 4, 2],
           [1, 2, 2, 1]])
    """
    return plan_for_shape(shape, pool, dialect, layout).divisors()


def plan_for_shape(
    shape: Sequence[int],
    pool: Pool,
    dialect: str | Dialect,
    layout: str | None,
    planner: Callable[[Layer, Dialect], Plan] = make_plan,
) -> Plan:
    """Plan for the first of the dialect's types that the runtime accepts."""
    runtime = find_dialect(dialect)
    errors = []
    for name in rules_for(runtime, read_shape(shape, pool, layout))["types"] or ["float"]:
        try:
            return planner(read_shape(shape, pool, layout, name), runtime)
        except PoolError as error:
            errors.append(error)
    raise errors[0]
