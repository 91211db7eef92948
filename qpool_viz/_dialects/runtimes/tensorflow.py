"""TensorFlow's own float kernels on the CPU, which Keras's pooling layers call."""

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.limits import same_or_valid, undilated_same_total
from qpool_viz._dialects.rules import CONDITIONS, LIMITS, Condition, Limit, When
from qpool_viz._engine.layer import Layer
from qpool_viz.geometry import Axes


def _is_same_3d(layer: Layer) -> bool:
    return layer.rank == 3 and layer.named_padding == "same_upper"


def _needs_cropping_same(layer: Layer, axes: Axes) -> bool:
    crops = layer.rank == 3 and min(map(undilated_same_total, axes)) < -1
    return crops and not _is_same_3d(layer) and same_or_valid(layer) == "same"


CONDITIONS.update(
    three_axes=Condition("the pool has three axes", lambda layer: layer.rank == 3),
    same_3d=Condition("the pool is SAME on three axes", _is_same_3d),
)

LIMITS["needs_cropping_same"] = Limit(
    "3-D windows that only SAME gives, where its own SAME would crop the input",
    _needs_cropping_same,
    "padding kernel_size stride shape",
    "Pad the input first.",
)

TENSORFLOW = Dialect(
    "tensorflow",
    "tf.nn and Keras in float: SAME or VALID, with padding never counted.",
    "TensorFlow 2.20.0",
    "recorded",
    same_padding=When("same_3d", "undilated", "dilated"),
    nan_samples=When("three_axes", "not_modelled", "spread"),
    types=("float",),
    refuses=("dilation", "divisor_override", "neither_same_nor_valid", "counted_padding"),
    not_modelled=("needs_cropping_same",),
    kinds={
        "average": {},
        "max": {"nan_samples": "not_modelled", "overflow": "lowest_float"},
        "adaptive": {"nan_samples": "spread", "refuses": ("not_global",), "not_modelled": ()},
    },
)

CURRENT = (TENSORFLOW,)
