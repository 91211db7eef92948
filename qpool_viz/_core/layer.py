"""A pooling layer as asked for: everything but the values and the runtime."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .errors import PoolError
from .inputs import Array, as_array, as_codes, as_reals, check_fits, is_sequence, whole_number
from .layout import MAX_ELEMENTS, Layout, check_elements, read_layout
from .pool import AnyPool, kind_of, per_axis
from .quant import Quant, same_quant
from .windows import Axes, window_taps, windows

MAX_TAPS = MAX_OUTPUTS = MAX_PADDING = 2**24
MAX_REACH = 2**60  # keeps every coordinate inside int64

ClipBounds = Callable[[Array, np.float32, int], Array]


def bounds_to_codes(bounds: Array, scale: np.float32, zero_point: int) -> Array:
    """Follow LiteRT: divide in float32, round ties away from zero, and add the zero point."""
    steps = (bounds / scale).astype(float)
    return np.asarray(np.trunc(steps + np.copysign(0.5, steps)) + zero_point)


@dataclass(frozen=True)
class Layer:
    """Checked settings. `quant` and `out_quant` are both set, or both None for real numbers."""

    layout: Layout
    pool: AnyPool
    dtype: np.dtype[Any]
    quant: Quant | None
    out_quant: Quant | None
    clip_quant: Quant | None = None  # the `out_quant` that was given, if a runtime ignores it
    clip_bounds: ClipBounds = bounds_to_codes

    def replace(self, **parts: Any) -> "Layer":
        return dataclasses.replace(self, **parts)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:  # every call looks its plan up by this
        return hash((self.layout, self.pool, self.dtype, self.quant, self.out_quant))

    @cached_property
    def settings(self) -> list[tuple[Any, ...]]:
        """For each axis: size, kernel, stride, dilation and padding, or size and output size."""
        sizes = self.layout.spatial
        return list(zip(sizes, *per_axis(self.pool, len(sizes)), strict=True))

    @cached_property
    def axes(self) -> Axes:
        """The windows that the ideal rules give."""
        return windows(self.layout.spatial, self.pool)

    @property
    def rank(self) -> int:
        return len(self.layout.spatial)

    @cached_property
    def kind(self) -> str:
        """This is "average", "max" or "adaptive"."""
        return kind_of(self.pool)

    @property
    def type_name(self) -> str:
        """The type as the rule `types` names it."""
        return self.dtype.name if self.quant else "float"

    # A kind of pool that lacks one of the next five settings acts as if it were off.

    @property
    def named_padding(self) -> str:
        """This is "valid", "same_upper" or "same_lower", or nothing if the padding is numbers."""
        padding = getattr(self.pool, "padding", 0)
        return padding if isinstance(padding, str) else ""

    @property
    def ceil_mode(self) -> bool:
        return getattr(self.pool, "ceil_mode", False)

    @property
    def count_include_pad(self) -> bool:
        return getattr(self.pool, "count_include_pad", False)

    @property
    def divisor_override(self) -> int | None:
        return getattr(self.pool, "divisor_override", None)

    @cached_property
    def clip(self) -> tuple[Any, Any] | None:
        """The pool's bounds in the output's own type."""
        if not (bounds := getattr(self.pool, "clip", None)):
            return None
        low = -np.inf if bounds[0] is None else bounds[0]
        high = np.inf if bounds[1] is None else bounds[1]
        with np.errstate(over="ignore"):
            if (quant := self.clip_quant or self.out_quant) is None:
                return self.dtype.type(low), self.dtype.type(high)
            reals = np.array([low, high], np.float32)
            codes = self.clip_bounds(reals, np.float32(quant.scale), quant.zero_point)
        low, high = codes.clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max).astype(int)
        return int(low), int(high)

    @property
    def requantizes(self) -> bool:
        return not same_quant(self.quant, self.out_quant)


def read_input(
    x: ArrayLike, pool: AnyPool, quant: Quant | None, out_quant: Quant | None, layout: str | None
) -> tuple[Array, Layer]:
    """Check the arguments of a public call, and give `x` the type that it is pooled in."""
    check_types(pool, layout, quant, out_quant)
    array = as_array(x)
    if not 0 < array.size <= MAX_ELEMENTS:
        read_layout(array.shape, pool, layout)  # raises, before any value is read
    if quant is None:
        if out_quant is not None:
            raise PoolError(f"out_quant={out_quant} needs quant, the quantization of the input.")
        array = as_reals(array)
    else:
        out_quant = out_quant or quant
        array = as_codes(array, quant.zero_point, out_quant.zero_point)
    return array, _checked_layer(array.shape, array.dtype, pool, quant, out_quant, layout)


@lru_cache(maxsize=256)  # these checks would take as long as a tuned global pool
def _checked_layer(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    pool: AnyPool,
    quant: Quant | None,
    out_quant: Quant | None,
    layout: str | None,
) -> Layer:
    axes = read_layout(shape, pool, layout)
    if quant and out_quant:
        check_fits("Zero point", quant.zero_point, dtype)
        check_fits("Output zero point", out_quant.zero_point, dtype)
    return check_limits(Layer(axes, pool, dtype, quant, out_quant))


def read_shape(
    shape: Any, pool: AnyPool, layout: str | None, dtype: DTypeLike = "float32"
) -> Layer:
    """Describe a layer from its input's shape. Codes get scale 1 and zero point 0."""
    check_types(pool, layout)
    sizes = tuple(
        whole_number("Each entry of shape", size)
        for size in (shape if is_sequence(shape) else [shape])
    )
    kind = np.dtype(dtype)
    quant = None if kind.kind == "f" else Quant(1.0, 0)
    return _checked_layer(sizes, kind, pool, quant, quant, layout)


def check_types(
    pool: object, layout: object, quant: object = None, out_quant: object = None
) -> None:
    if not isinstance(pool, AnyPool):
        raise PoolError(
            "pool must be a Pool, a MaxPool or an AdaptivePool, such as qv.Pool(3, stride=2) or "
            f"qv.Pool.from_torch(module); got {pool!r:.80}."
        )
    if not (layout is None or isinstance(layout, str)):
        raise PoolError(f"layout must be a string, such as 'NHWC'; got {layout!r:.80}.")
    for name, given in ("quant", quant), ("out_quant", out_quant):
        if not (given is None or isinstance(given, Quant)):
            raise PoolError(
                f"{name} must be a Quant, such as qv.Quant(0.25, 128); got {given!r:.80}."
            )


def check_limits(layer: Layer, axes: Axes = ()) -> Layer:
    """Refuse a layer whose windows, by default the ideal ones, are too many or too large."""
    axes = axes or layer.axes
    outputs = [axis.outputs for axis in axes]
    reach = max(max(axis.stride, axis.span, axis.dilation) for axis in axes)
    for what, amount, limit in (
        ("taps in a window", window_taps(axes), MAX_TAPS),
        ("cells of padding on one axis", max(a.before + a.after for a in axes), MAX_PADDING),
        ("outputs on one axis", max(outputs), MAX_OUTPUTS),
        ("cells in a stride or a window", reach, MAX_REACH),
    ):
        if amount > limit:
            raise PoolError(
                f"{layer.pool} on shape {layer.layout.shape} has {amount:,} {what}, "
                f"past the limit of 2^{int(math.log2(limit))}. Use smaller settings."
            )
    if min(outputs) > 0:
        check_elements("output", layer.layout.resized(outputs).shape)
    return layer
