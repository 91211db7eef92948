"""The pools of flax.linen, on JAX's CPU backend."""

from flax import linen
from jax import numpy as jnp

from qpool_viz._tools.live.question import Question, Unsupported
from qpool_viz.quant import Array


def eager(case: Question) -> Array:
    x = jnp.asarray(case.channels_last)
    if case.layer.kind == "adaptive":
        case.require_global()
        y = x.mean(range(1, x.ndim - 1), keepdims=True)
    else:
        in_floor_mode = case.replace(pool=case.pool.replace(ceil_mode=False)).layer
        outputs = [axis.outputs for axis in in_floor_mode.axes]
        if case.is_dilated or outputs != case.per_axis("outputs"):
            raise Unsupported("dilation or ceil mode")
        windows = tuple(case.per_axis("kernel")), tuple(case.per_axis("stride"))
        names = {"same_upper": "SAME", "same_lower": "SAME_LOWER", "valid": "VALID"}
        padding = names[case.auto_pad] if case.auto_pad else case.pads
        if case.layer.kind == "max":
            y = linen.max_pool(x, *windows, padding)
        else:
            y = linen.avg_pool(x, *windows, padding, case.layer.count_include_pad)
    if case.clip:
        y = jnp.clip(y, *case.clip)
    return case.to_planes(y)
