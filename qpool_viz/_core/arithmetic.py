"""From windows to outputs: add the samples, add what fills the other taps, divide and round."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .errors import NotModelled
from .inputs import Array
from .plan import Plan
from .quant import Quant
from .rounding import ROUNDINGS, Steps, Terms
from .windows import ONE_CELL, Axis, per_window


def pool_plainly(x: Array, plan: Plan) -> Array:
    """Pool under any dialect, step by step."""
    layout = plan.layer.layout
    output = np.empty(plan.shape, plan.layer.dtype)
    for channels, rounding in plan.roundings():
        run = np.s_[:, channels.start : channels.stop]
        with np.errstate(all="ignore"):
            steps = work_out(layout.to_planes(x)[run], plan, rounding)[1]
            layout.to_planes(output)[run] = deque(steps, maxlen=1)[0][2]
    return output


def work_out(planes: Array, plan: Plan, rounding: str) -> tuple[Array, Steps]:
    """Return the divisors and the steps for an N, C, spatial array. The first step is the sum."""
    divisors = plan.divisors()
    quant, out_quant = plan.layer.quant, plan.layer.out_quant
    if quant and out_quant:
        return divisors, _code_steps(planes, plan, divisors, rounding, quant, out_quant)
    if plan.rules["nan_samples"] == "skip" and (missing := np.isnan(planes)).any():
        planes = np.where(missing, 0, planes)
        if plan.layer.pool.divisor_override is None:
            divisors = divisors - sample_sums(missing.view(np.uint8), plan, np.int64)
    return divisors, _real_steps(planes, plan, divisors)


def sample_sums(planes: Array, plan: Plan, accumulator: DTypeLike) -> Array:
    """Add up the samples of every window, in row-major order."""
    from qpool_viz._kernels.plain import add_windows

    axes = (ONE_CELL,) * (3 - len(plan.axes)) + plan.axes
    volumes = np.ascontiguousarray(planes).reshape(-1, *(axis.size for axis in axes))
    volumes.flags.writeable = False  # so that read-only input needs no second compilation
    sums = np.zeros((len(volumes), *(axis.outputs for axis in axes)), accumulator)
    depth, height, width = ((axis.first_sample, axis.samples, axis.dilation) for axis in axes)
    add_windows(volumes, depth, height, width, sums)
    return sums.reshape(planes.shape[:2] + plan.spatial)


def fills(plan: Plan, zero_point: int) -> tuple[int, int]:
    """Return what one padding tap and one overhang tap add to a sum of code − zero point."""
    if not plan.counts_padding:
        return 0, 0
    padding = -zero_point if plan.rules["padding_fill"] == "code_zero" else 0
    if plan.counts_overhang:
        return padding, -zero_point if plan.rules["overhang_fill"] == "code_zero" else 0
    # Only counted taps have the zero point taken off again.
    return padding, zero_point if plan.rules["overhang_fill"] == "zero_point" else 0


def check_accumulator(planes: Array, plan: Plan) -> None:
    """Stop where a runtime that adds in the input's own type would overflow."""
    if plan.rules["accumulator"] != "input_type" or plan.layer.quant is None:
        return
    sums = sample_sums(planes, plan, np.int64)
    outside = sums[sums != sums.astype(planes.dtype)]
    if outside.size:
        raise NotModelled(
            f"{plan.dialect.label} is not modelled for a window whose sum, {outside[0]}, does "
            f"not fit {planes.dtype}: the real one adds in that type here, and wraps."
        )


def _real_steps(planes: Array, plan: Plan, divisors: Array) -> Steps:
    yield "sum", "", (total := sample_sums(planes, plan, np.float64))
    yield "divide", "{x} / {divisor}", (mean := (total / divisors).astype(planes.dtype))
    if plan.rules["overflow"] == "clamp_infinity" and np.isinf(mean).any():
        largest = np.finfo(mean.dtype).max
        yield "clamp", "{x} to the finite floats", (mean := np.clip(mean, -largest, largest))
    choice = plan.rules["empty_window"]
    if choice != "nan" and not divisors.all():
        is_zero = divisors == 0
        if choice == "nan_or_zero":
            is_zero &= per_window(_signed_samples(axis) != 0 for axis in plan.axes)
        yield "empty", "nothing to count", np.where(is_zero, 0, mean)


def _signed_samples(axis: Axis) -> Array:
    """Count samples as the kernel less the taps cut off at each end, with no floor of 0."""
    cut_before = np.maximum(0, -(axis.starts // axis.dilation))
    cut_after = np.maximum(0, -((axis.size - axis.starts - axis.span) // axis.dilation))
    return np.asarray(axis.kernel - cut_before - cut_after)


def _code_steps(
    planes: Array, plan: Plan, divisors: Array, name: str, quant: Quant, out_quant: Quant
) -> Steps:
    rounding, zero_point = ROUNDINGS[name], quant.zero_point
    samples, padding, overhang = plan.tap_counts()
    padding_fill, overhang_fill = fills(plan, zero_point)
    filled = padding * padding_fill + overhang * overhang_fill
    if rounding.adds == "reals":
        total = sample_sums(quant.dequantize(planes), plan, np.float32)
        yield "sum", "", (total := total + filled.astype(np.float32) * np.float32(quant.scale))
    else:
        centred = sample_sums(planes, plan, np.int64) + (filled - zero_point * samples)
        to_codes = zero_point * per_window(map(plan.counted, plan.axes))
        yield "sum", "", (total := centred + to_codes if rounding.adds == "codes" else centred)
        accumulator = plan.rules["accumulator"]
        if "16" in accumulator:
            kind, _, is_centred = accumulator.partition("_")
            held = centred if is_centred else centred + to_codes
            total = total + (held.astype(kind) - held)
            yield "overflow", f"{{x}} after a sum in {kind}", total

    is_empty = divisors == 0
    scales = np.float32(quant.scale), np.float32(out_quant.scale)
    terms = Terms(
        total, divisors + is_empty, scales[0], zero_point, scales[1], out_quant.zero_point
    )
    for step in rounding.steps(terms):
        yield step
    codes = step[2]
    if is_empty.any():
        # Arithmetic on plain integers knows no zero point.
        is_plain = rounding.adds == "codes" and plan.rules["empty_window"] == "zero"
        words, code = ("code 0", 0) if is_plain else ("the zero point", out_quant.zero_point)
        codes = np.where(is_empty, code, codes)
        yield "empty", f"nothing to count, so {words}", codes
    yield _fit(codes, plan.layer.dtype, plan.rules["overflow"])


def _fit(codes: Array, dtype: np.dtype[Any], overflow: str) -> tuple[str, str, Array]:
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if overflow == "wrap":
        wrapped = (codes - low) % (high - low + 1) + low
        return "wrap", f"{{x}} around {low}..{high}", wrapped.astype(dtype)
    return "clamp", f"{{x}} to {low}..{high}", np.clip(codes, low, high).astype(dtype)
