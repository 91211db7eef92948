"""Max pooling: the windows of geometry.py, with the largest sample in place of the mean.

Padding and overhang never win. Padding with 0 would be a bug, since 0 beats every negative sample.
A larger code always means a larger real value, so the largest code wins, and it needs rounding
only if the output has a quantization of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qpool_viz import kernels
from qpool_viz.geometry import Axes, tap_counts
from qpool_viz.quant import Array, lowest

from .average import AverageRules, Steps, Terms, finish
from .layer import Layer


def maximum(x: Array, axes: Axes, layer: Layer, rules: "MaxRules") -> Steps:
    """Max-pool an array whose axes are batch, channel and then the spatial ones."""
    if rules.nan_samples == "skip" and layer.quant is None:
        x = np.where(np.isnan(x), -np.inf, x)
    best = kernels.maxima(x, axes)
    yield "max", "", best
    is_empty = tap_counts(axes)[0] == 0
    if rules.max_padding:
        rival = rules.max_padding(x, axes, layer).astype(x.dtype)
        best = np.maximum(best, rival)
        yield "padding", "{x} against the padding", best
        is_empty = is_empty & (rival == lowest(x.dtype))
    if layer.quant and layer.requantizes:
        total = best.astype(np.int64)
        if rules.rounding.adds == "reals":
            total = layer.quant.dequantize(best)
            yield "dequantize", "({x} - {zero_point}) × {scale}", total
        elif rules.rounding.adds == "centred":
            total = total - layer.quant.zero_point
            yield "centre", "{x} - {zero_point}", total
        for stage, words, best in rules.rounding.steps(Terms.of(total, np.ones(1, int), layer)):
            if words != "{x} / {divisor}":  # the divisor is 1
                yield stage, words, best
    if is_empty.any():
        best = np.where(is_empty, rules.empty_max(x.dtype), best)
        yield "empty", "no sample", best
    if layer.quant is None or layer.requantizes or layer.clip:
        yield from finish(best, layer, rules)


@dataclass(frozen=True)
class MaxRules(AverageRules):
    """The decisions that only a max pool has. The defaults are the ideal rules."""

    max_padding: Callable[[Array, Axes, Layer], Array] | None = None  # its best in each window
    empty_max: Callable[[np.dtype[Any]], Any] = lowest
