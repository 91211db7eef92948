"""The pools of Flax, which are JAX's reduce_window."""

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.limits import any_axis
from qpool_viz._dialects.rules import LIMITS, Limit

LIMITS["ceil_mode"] = Limit(
    "ceil mode, where it changes the number of outputs",
    any_axis(lambda axis: axis.outputs != axis.room // axis.stride + 1),
    "ceil_mode kernel_size stride padding shape",
    "qv.rewrite can add padding at the end instead.",
)

FLAX = Dialect(
    "flax",
    "flax.linen in float: any padding, but neither ceil mode nor dilation.",
    "Flax 0.12.8",
    "recorded",
    types=("float",),
    refuses=("dilation", "divisor_override", "ceil_mode"),
    kinds={"average": {}, "max": {}, "adaptive": {"refuses": ("not_global",)}},
)

CURRENT = (FLAX,)
