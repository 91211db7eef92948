"""The plain questions about any pool: its output, its shape and its divisors."""

from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike

from ._dialects.catalogue import find_dialect
from ._dialects.dialect import Dialect, choices_for
from ._dialects.planning import make_plan, plan_shapes
from ._engine.layer import Layer, read_input, read_shape
from ._engine.plan import Plan
from ._engine.run import run
from .errors import PoolError
from .pools import AdaptivePool, AnyPool, MaxPool, Pool
from .quant import Array, Quant


def avg_pool(
    x: ArrayLike,
    pool: Pool | AdaptivePool,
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
    >>> avg_pool([6, 12, 18, 24], AdaptivePool(3))
    array([ 9., 15., 21.])

    Args:
        x: The input: real numbers, or integer codes if `quant` is given.
        pool: The settings, as a `Pool` or an `AdaptivePool`.
        quant: The scale and zero point of the codes in `x`. The result then holds codes too.
        out_quant: The scale and zero point of the result. The default is `quant`.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        layout: A letter for each axis of `x`, such as "NHWC". The result keeps it. The default is
            "W", "HW", "NCHW" or "NCDHW", by the number of axes.
    """
    if isinstance(pool, MaxPool):
        raise PoolError(f"avg_pool takes a Pool or an AdaptivePool. Pass {pool} to qv.max_pool.")
    array, layer = read_input(x, pool, quant, out_quant, layout)
    return run(array, make_plan(layer, find_dialect(dialect), array))


def max_pool(
    x: ArrayLike,
    pool: MaxPool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
) -> Array:
    """Max-pool `x` as the runtime named by `dialect` would.

    >>> max_pool([-6, -2, -8, -4], MaxPool(3, stride=2, padding=1))  # padding never wins
    array([-2., -2.])

    Args:
        x: The input: real numbers, or integer codes if `quant` is given.
        pool: The settings, as a `MaxPool`.
        quant: The scale and zero point of the codes in `x`. The result then holds codes too.
        out_quant: The scale and zero point of the result. The default is `quant`.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        layout: A letter for each axis of `x`, such as "NHWC". The result keeps it.
    """
    if isinstance(pool, Pool | AdaptivePool):
        raise PoolError(f"max_pool takes a qv.MaxPool. Pass {pool} to qv.avg_pool.")
    array, layer = read_input(x, pool, quant, out_quant, layout)
    return run(array, make_plan(layer, find_dialect(dialect), array))


def output_shape(
    shape: Sequence[int],
    pool: AnyPool,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
) -> tuple[int, ...]:
    """Return the shape that the runtime declares for its output.

    >>> output_shape((1, 3, 5, 5), Pool(2, ceil_mode=True))
    (1, 3, 3, 3)

    Args:
        shape: The shape of the input. Its dtype is taken to be the first that the runtime supports.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        layout: A letter for each entry of `shape`, such as "NHWC".
    """
    return _plan_any_type(shape, pool, dialect, layout, plan_shapes).declared_shape


def divisors(
    shape: Sequence[int],
    pool: Pool | AdaptivePool,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
) -> Array:
    """Return the divisor of each output position, over the spatial axes.

    >>> divisors((2, 3), Pool(2, 1, padding=1, count_include_pad=False))
    array([[1, 2, 2, 1],
           [2, 4, 4, 2],
           [1, 2, 2, 1]])

    Args:
        shape: The shape of the input. Its dtype is taken to be the first that the runtime supports.
        pool: A `Pool` or an `AdaptivePool`. A max pool has no divisor.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        layout: A letter for each entry of `shape`, such as "NHWC".
    """
    if isinstance(pool, MaxPool):
        raise PoolError(f"{pool} has no divisor. qv.trace shows which sample wins each window.")
    return _plan_any_type(shape, pool, dialect, layout, make_plan).divisors()


def _plan_any_type(
    shape: Sequence[int],
    pool: AnyPool,
    dialect: str | Dialect,
    layout: str | None,
    planner: Callable[[Layer, Dialect], Plan],
) -> Plan:
    """Plan for the first of the dialect's types that the runtime accepts."""
    runtime = find_dialect(dialect)
    errors = []
    for name in choices_for(runtime, read_shape(shape, pool, layout))["types"] or ["float"]:
        try:
            return planner(read_shape(shape, pool, layout, name), runtime)
        except PoolError as error:
            errors.append(error)
    raise errors[0]
