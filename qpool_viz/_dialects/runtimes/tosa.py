"""TOSA, the operator set that Arm's NPUs and several compilers share."""

from functools import partial

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.fixed_point import multiply_and_shift
from qpool_viz._dialects.limits import any_axis, scale_ratio
from qpool_viz._dialects.rules import LIMITS, Limit, add_rounding
from qpool_viz._engine.average import Rounding

LIMITS.update(
    partial_stride=Limit(
        "windows that do not tile the padded input exactly",
        any_axis(lambda axis: axis.room < 0 or axis.room % axis.stride != 0),
        "kernel_size stride padding shape",
        "Change the padding at the end, or crop the input, until the last window ends with it.",
    ),
    rescaling=Limit(
        "an output scale that differs from the input's",
        lambda layer, axes: scale_ratio(layer) != 1,
        "quant out_quant",
        "Keep the scale, and rescale after the pool.",
    ),
)


def _reciprocal(divisor: int) -> tuple[int, int]:
    """Return a multiplier just above 2^shift / divisor, between 2^30 and 2^31, and that shift."""
    bits = (abs(divisor) - 1).bit_length()
    return ((2**30 + 1) << bits) // divisor, 30 + bits


add_rounding(
    "tosa",
    Rounding(
        "multiplies by a 31-bit integer just above the reciprocal, shifts right with rounding, "
        "then adds the zero point",
        partial(
            multiply_and_shift,
            constants=_reciprocal,
            origin="(2^30 + 1) × 2^({shift} - 30) / {divisor}, downward",
            direction="half_up",
        ),
    ),
)

_REFUSES = ("three_axes", "dilation", "uint8", "partial_stride", "pad_reaches_kernel")

TOSA = Dialect(
    "tosa",
    "The reference model: explicit padding that is never counted, and integer arithmetic.",
    "tosa-tools 2026.11.0",
    "recorded",
    rounding="tosa",
    types=("float", "int8", "int16"),
    refuses=(*_REFUSES, "divisor_override", "counted_padding", "rescaling", "int16_zero_point"),
    kinds={"average": {}, "max": {"refuses": (*_REFUSES, "requantization")}},
)

CURRENT = (TOSA,)
