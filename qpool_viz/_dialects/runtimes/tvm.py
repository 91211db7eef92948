"""TVM: today's Relax, and the changes of pull requests 1163 and 4738."""

import dataclasses

import numpy as np

from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.limits import is_unpadded
from qpool_viz._dialects.rules import CONDITIONS, LIMITS, Condition, Limit, When, add_choice
from qpool_viz._engine.blocks import blocks
from qpool_viz._engine.layer import Layer
from qpool_viz._engine.plan import Plan
from qpool_viz.errors import NotModelled
from qpool_viz.geometry import Axes, WindowRules, slide
from qpool_viz.kernels import sums
from qpool_viz.quant import Array


def _makes_no_padded_copy(layer: Layer) -> bool:
    may_overhang = layer.ceil_mode and any(axis.stride > 1 for axis in layer.axes)
    return is_unpadded(layer) and not may_overhang


CONDITIONS["no_padded_copy"] = Condition(
    "there is no padding, and either floor mode or stride 1", _makes_no_padded_copy
)

LIMITS["reads_outside"] = Limit(
    "overhang without explicit padding: the real one is inferred to read outside its row",
    lambda layer, axes: is_unpadded(layer) and any(axis.overhang for axis in axes),
    "kernel_size stride ceil_mode shape",
    "Use floor mode.",
)


def _check_narrow_sum(planes: Array, plan: Plan) -> None:
    if plan.layer.quant is None or plan.layer.kind == "max":
        return
    for part, axes, _ in blocks(planes, plan.axes):
        totals = sums(part, axes, np.int64)
        outside = totals[totals != totals.astype(planes.dtype)]
        if outside.size:
            raise NotModelled(
                f"{plan.dialect.label} is not modelled for a window whose sum, {outside[0]}, does "
                f"not fit {planes.dtype}: the real one adds in that type here, and wraps. "
                "Use a wider type."
            )


def _size_from_depth_padding(axes: Axes, layer: Layer, rules: WindowRules) -> list[int]:
    if len(axes) == 3:
        depth = axes[0]
        axes = tuple(dataclasses.replace(a, before=depth.before, after=depth.after) for a in axes)
        axes = tuple(slide(axis, layer.ceil_mode, rules) for axis in axes)
    return [axis.outputs for axis in axes]


add_choice(
    "accumulator",
    "input_type",
    "adds in the input's own type; a sum that overflows it is not modelled",
    None,
    check=_check_narrow_sum,
)
add_choice(
    "declared_size",
    "depth_padding",
    "declares a 3-D size that uses the depth padding on every axis",
    _size_from_depth_padding,
)

TVM = Dialect(
    "tvm",
    "Relax: float, and codes as plain integers with no scale or zero point.",
    "TVM 0.27.0.post1",
    "recorded",
    padding_fill="code_zero",
    empty_window="zero",
    accumulator=When("no_padded_copy", "input_type", "wide"),
    rounding="codes_toward_zero",
    refuses=("divisor_override", "requantization", "negative_size"),
    kinds={
        "average": {},
        "max": {"nan_samples": "not_modelled", "overflow": "lowest_float"},
        "adaptive": {},
    },
)

TVM_BEFORE_FLAG = Dialect(
    "tvm-before-1163",
    "TOPI when it always divided by the full kernel.",
    "TVM, the parent of commit 07f1223",
    "source",
    ceil_last_window="keep",
    padding_counts="always",
    overhang_counts="with_padding",
    empty_window="zero",
    types=("float",),
    refuses=("three_axes", "uneven_padding", "dilation", "divisor_override"),
    not_modelled=("reads_outside",),
    clip_bounds="not_modelled",
)

TVM_AFTER_FLAG = TVM_BEFORE_FLAG.replace(
    name="tvm-after-1163",
    summary="TOPI with count_include_pad as merged, still counting overhang.",
    version="TVM, commit 07f1223",
    evidence="source",
    padding_counts="if_asked",
)

TVM_BEFORE_SHAPE = Dialect(
    "tvm-before-4738",
    "Relay when 3-D shape inference used the depth padding on every axis.",
    "TVM, the parent of commit 4dbe4d9",
    "source",
    ceil_last_window="keep",
    declared_size="depth_padding",
    overhang_counts="with_padding",
    empty_window="zero",
    types=("float",),
    refuses=("dilation", "divisor_override"),
    clip_bounds="not_modelled",
)

TVM_AFTER_SHAPE = TVM_BEFORE_SHAPE.replace(
    name="tvm-after-4738",
    summary="Relay with each axis sized by its own padding.",
    version="TVM, commit 4dbe4d9",
    evidence="source",
    declared_size="computed",
)

CURRENT = (TVM,)
HISTORICAL = TVM_BEFORE_FLAG, TVM_AFTER_FLAG, TVM_BEFORE_SHAPE, TVM_AFTER_SHAPE
