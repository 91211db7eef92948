"""Floats beside a quantized pool may be its codes, or their real values. One rule tells which."""

import numpy as np

from qpool_viz.quant import Array, Quant

from .precision import Printed, distinct

_SAME_CODE = 0.01  # how far from a code's real value, in steps, a real number still stands for it


def is_whole(values: Array) -> bool:
    return bool((np.isfinite(values) & (values == np.rint(values))).all())


def are_codes(output: Array, quant: Quant, real_input: Array) -> bool:
    """Whole floats are codes, unless they are real values of codes and lie nearer the input."""
    if not is_whole(output) or not is_whole(to_codes(output, quant)):
        return is_whole(output)
    mean, typical_real = output.mean(dtype=np.float64), real_input.mean(dtype=np.float64)
    typical_code = typical_real / quant.scale + quant.zero_point
    return bool(abs(mean - typical_code) < abs(mean - typical_real))


@np.errstate(all="ignore")
def to_codes(reals: Array, quant: Quant) -> Array:
    """Return the codes that real values stand for. A value between two codes keeps its fraction."""
    steps = reals.astype(np.float64) / np.float32(quant.scale) + quant.zero_point
    last_digit = Printed.of(distinct(reals)).step(reals) / quant.scale
    allowed = _SAME_CODE + np.where(last_digit < 1, last_digit / 2, 0)
    return np.where(abs(steps - np.rint(steps)) <= allowed, np.rint(steps), steps)
