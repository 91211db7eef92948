"""The plain questions about any pool: its output, its shape, its divisors and its gradient."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from ._dialects.catalogue import find_dialect
from ._dialects.dialect import Dialect, choices_for
from ._dialects.planning import make_plan, plan_shapes
from ._engine.backward import backward, winners
from ._engine.layer import Layer, read_input, read_shape
from ._engine.plan import Plan
from ._engine.run import run
from .errors import PoolError, flag
from .pools import AdaptiveMaxPool, AdaptivePool, AnyPool, MaxPool, Pool, kind_of, read_pool
from .quant import Array, Quant, as_output, in_shape, quant_of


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
    array, layer = read_input(x, pool, quant, out_quant, layout)
    if layer.kind == "max":
        raise PoolError(f"avg_pool takes a Pool or an AdaptivePool. Pass {pool} to qv.max_pool.")
    return run(array, _plan(array, layer, dialect))


@overload
def max_pool(
    x: ArrayLike,
    pool: MaxPool | AdaptivePool,
    quant: Quant | None = ...,
    out_quant: Quant | None = ...,
    *,
    dialect: str | Dialect = ...,
    layout: str | None = ...,
    return_indices: Literal[False] = ...,
) -> Array: ...
@overload
def max_pool(
    x: ArrayLike,
    pool: MaxPool | AdaptivePool,
    quant: Quant | None = ...,
    out_quant: Quant | None = ...,
    *,
    dialect: str | Dialect = ...,
    layout: str | None = ...,
    return_indices: Literal[True],
) -> tuple[Array, Array]: ...
def max_pool(
    x: ArrayLike,
    pool: MaxPool | AdaptivePool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
    return_indices: bool = False,
) -> Array | tuple[Array, Array]:
    """Max-pool `x` as the runtime named by `dialect` would.

    >>> max_pool([-6, -2, -8, -4], MaxPool(3, stride=2, padding=1))  # padding never wins
    array([-2., -2.])
    >>> max_pool([1, 7, 7, 3], MaxPool(2, stride=1), return_indices=True)
    (array([7., 7., 7.]), array([1, 1, 2]))
    >>> max_pool([0, 1, 2, 3, 4], AdaptivePool(3))
    array([1., 3., 4.])

    Args:
        x: The input: real numbers, or integer codes if `quant` is given.
        pool: The settings, as a `MaxPool` or an `AdaptivePool`.
        quant: The scale and zero point of the codes in `x`. The result then holds codes too.
        out_quant: The scale and zero point of the result. The default is `quant`.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        layout: A letter for each axis of `x`, such as "NHWC". The result keeps it.
        return_indices: Whether to return `(output, indices)`. As in PyTorch, an index counts the
            samples of one channel row by row, and the first of equal samples wins.
    """
    if isinstance(pool, AdaptivePool):
        pool = AdaptiveMaxPool(pool.output_size)
    array, layer = read_input(x, pool, quant, out_quant, layout)
    if layer.kind != "max":
        raise PoolError(f"max_pool takes a MaxPool or an AdaptivePool. Pass {pool} to qv.avg_pool.")
    plan = _plan(array, layer, dialect)
    if not flag("return_indices", return_indices):
        return run(array, plan)
    indices = layer.layout.from_planes(winners(layer.layout.to_planes(array), plan))
    return run(array, plan), np.ascontiguousarray(indices)


def gradient(
    x: ArrayLike,
    pool: AnyPool,
    upstream: ArrayLike | None = None,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
) -> Array:
    """Return the gradient of `sum(upstream * output)` with respect to `x`, in the shape of `x`.

    >>> gradient([6, 12, 18, 24, 30], Pool(2, stride=1))  # 1/2 from each window that reads it
    array([0.5, 1. , 1. , 1. , 0.5])
    >>> gradient([1, 7, 7, 3], MaxPool(2, stride=1), upstream=[1, 10, 100])
    array([  0.,  11., 100.,   0.])

    Args:
        x: The input, as real numbers.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`. An output at a bound of its `clip` passes
            no gradient on, as with ReLU6.
        upstream: The gradient of the loss with respect to each output. The default is all ones.
        dialect: The runtime whose windows and divisors to use.
        layout: A letter for each axis of `x`, such as "NHWC".
    """
    if isinstance(upstream, Quant) or quant_of(x):
        raise PoolError("Codes have no gradient. Pass their real values, with no Quant.")
    array, layer = read_input(x, pool, None, None, layout)
    plan = make_plan(layer, find_dialect(dialect), array)
    weights = np.ones(plan.shape) if upstream is None else as_output(upstream, None, "upstream")
    weights = in_shape(weights, plan.shape)
    if weights.shape != plan.shape:
        raise PoolError(f"upstream needs the output's shape, {plan.shape}; got {weights.shape}.")
    if layer.clip:
        output = run(array, plan)
        for bound in filter(np.isfinite, layer.clip):
            weights = np.where(output == bound, 0, weights)
    to_planes = layer.layout.to_planes
    with np.errstate(all="ignore"):
        totals = backward(to_planes(array), plan, to_planes(weights).astype(np.float64))
        return np.ascontiguousarray(layer.layout.from_planes(totals), array.dtype)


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
    if kind_of(read_pool(pool)[0]) == "max":
        raise PoolError(f"{pool} has no divisor. qv.trace shows which sample wins each window.")
    return _plan_any_type(shape, pool, dialect, layout, make_plan).divisors()


def _plan(x: Array, layer: Layer, dialect: str | Dialect) -> Plan:
    if isinstance(dialect, Dialect):
        return make_plan(layer, dialect, x)
    plan = _plan_for(layer, str(dialect))
    if plan.value_checks:
        plan.check_values(x)
    return plan


@lru_cache(maxsize=256)  # a loop then gets the same plan, with its divisors, at any size
def _plan_for(layer: Layer, name: str) -> Plan:
    return make_plan(layer, find_dialect(name))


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
