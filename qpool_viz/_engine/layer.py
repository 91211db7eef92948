"""A pooling layer as asked for, and the one place where the arguments of a call are checked."""

import dataclasses
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qpool_viz.errors import PoolError, is_sequence, whole_number
from qpool_viz.geometry import Axes, check_limits, place_windows
from qpool_viz.pools import AdaptivePool, AnyPool, check_rank, kind_of, per_axis, read_pool
from qpool_viz.quant import (
    Array,
    Quant,
    as_array,
    as_codes,
    as_reals,
    check_fits,
    is_tensor,
    quant_of,
    same_quant,
)

MAX_ELEMENTS = 2**31
_CHANNELS_LAST = "channels_last"
_STORAGE = re.compile(rf"({_CHANNELS_LAST}|u?int\d+|bool)$")
_BY_AXES = {1: "W", 2: "HW", 4: "NCHW", 5: "NCDHW"}
_THREE_AXES_BY_KERNEL = {1: "NCW", 3: "DHW"}


@dataclass(frozen=True)
class Layout:
    """An array's shape, with a letter for each axis."""

    letters: str
    shape: tuple[int, ...]
    # How a PyTorch tensor is stored, where that changes PyTorch's result: "channels_last" for
    # codes, or the type of integers that are not codes, such as "int64".
    storage: str = ""

    @classmethod
    def named(cls, name: str, shape: tuple[int, ...]) -> "Layout":
        letters, _, storage = name.partition(" ")
        return cls(letters, shape, storage)

    @property
    def name(self) -> str:
        """This layout as `layout=` takes it."""
        return f"{self.letters} {self.storage}".strip()

    @cached_property
    def spatial_letters(self) -> str:
        return "".join(letter for letter in self.letters if letter not in "NC")

    @cached_property
    def spatial(self) -> tuple[int, ...]:
        return tuple(self.size(letter) for letter in self.spatial_letters)

    @property
    def channels_last(self) -> bool:
        return self.letters.endswith("C")

    def size(self, letter: str) -> int:
        return self.shape[self.letters.index(letter)] if letter in self.letters else 1

    def join(self, batch: int, channel: int, spatial: Sequence[int]) -> tuple[int, ...]:
        """Put the parts of an index or a shape in this layout's order."""
        parts = dict(zip("NC" + self.spatial_letters, (batch, channel, *spatial), strict=True))
        return tuple(parts[letter] for letter in self.letters)

    def resized(self, spatial: Sequence[int]) -> "Layout":
        """Return this layout with other sizes on its spatial axes."""
        shape = self.join(self.size("N"), self.size("C"), spatial)
        return Layout(self.letters, shape, self.storage)

    def split(self, index: Sequence[int]) -> tuple[int, int, tuple[int, ...]]:
        """Take a full index apart into batch, channel and spatial position."""
        parts = dict(zip(self.letters, index, strict=True))
        return parts.pop("N", 0), parts.pop("C", 0), tuple(parts.values())

    def to_planes(self, x: Array) -> Array:
        """View an array in this layout as N, C, spatial."""
        missing = len(self._order) - len(self.letters)
        return x.reshape((1,) * missing + x.shape).transpose(self._order)

    def from_planes(self, planes: Array) -> Array:
        """View an N, C, spatial array in this layout."""
        missing = planes.ndim - len(self.letters)
        restored = planes.transpose([self._order.index(axis) for axis in range(planes.ndim)])
        return restored.reshape(restored.shape[missing:])

    @cached_property
    def _with_n_and_c(self) -> str:
        return "".join(letter for letter in "NC" if letter not in self.letters) + self.letters

    @cached_property
    def _order(self) -> list[int]:
        return [self._with_n_and_c.index(letter) for letter in "NC" + self.spatial_letters]


def read_layout(shape: tuple[int, ...], pool: AnyPool, letters: str | None) -> Layout:
    """Check the stated layout against the shape, or choose the usual one."""
    if not 1 <= len(shape) <= 5:
        raise PoolError(
            f"The input needs 1 to 3 spatial axes, with at most a batch and a channel axis "
            f"besides; got shape {shape}."
        )
    if min(shape) < 1:
        raise PoolError(f"The input has shape {shape}; every axis needs at least one element.")
    check_elements("input", shape)
    name = _usual_letters(shape, pool) if letters is None else _stated_letters(letters, shape)
    layout = Layout.named(name, shape)
    check_rank(pool, len(layout.spatial), f"layout {layout.letters!r} has")
    return layout


def _stated_letters(letters: str, shape: tuple[int, ...]) -> str:
    bare, *rest = _STORAGE.split(letters.strip().lower())
    storage = "".join(rest)
    upper = bare.strip().upper()
    if set(upper) - set("NCDHW") or len(set(upper)) < len(upper) or not upper.strip("NC"):
        raise PoolError(
            f"layout={letters!r} must name each axis once with N, C, D, H and W, and have a "
            "spatial axis: 'NCHW', 'NHWC', 'NCW' or 'HW', for example."
        )
    if len(upper) != len(shape):
        raise PoolError(f"layout={letters!r} needs one letter for each axis of shape {shape}.")
    return f"{upper} {storage}"


def check_elements(what: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise PoolError(
            f"The {what} has shape {shape}, past the limit of 2^31 elements. Pool it in parts."
        )


def _usual_letters(shape: tuple[int, ...], pool: AnyPool) -> str:
    if len(shape) in _BY_AXES:
        return _BY_AXES[len(shape)]
    window = next(iter(vars(pool).values()))  # the kernel's size, or the output's
    entries = len(window) if isinstance(window, tuple) else None
    if entries in _THREE_AXES_BY_KERNEL:
        return _THREE_AXES_BY_KERNEL[entries]
    raise PoolError(
        f"Shape {shape} can be read in several ways. Pass layout='HWC' for a photograph, "
        "'CHW' for a tensor, 'NCW' for a batch of signals or 'DHW' for a volume."
    )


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
        return place_windows(self.layout.spatial, self.pool)

    def check_size(self, axes: Axes = ()) -> None:
        """Refuse a layer whose windows, by default the ideal ones, are past a limit."""
        axes = axes or self.axes
        check_limits(axes, self.pool)
        outputs = [axis.outputs for axis in axes]
        if min(outputs) > 0:
            check_elements("output", self.layout.resized(outputs).shape)

    @property
    def rank(self) -> int:
        return len(self.layout.spatial)

    @cached_property
    def kind(self) -> str:
        """This is "average", "max" or "adaptive"."""
        return kind_of(self.pool)

    @property
    def is_adaptive(self) -> bool:
        """Whether the pool is an adaptive one, of kind "adaptive" or "max"."""
        return isinstance(self.pool, AdaptivePool)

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
        bounds = getattr(self.pool, "clip", None)
        if not bounds:
            return None
        low = -np.inf if bounds[0] is None else bounds[0]
        high = np.inf if bounds[1] is None else bounds[1]
        with np.errstate(over="ignore"):
            quant = self.clip_quant or self.out_quant
            if quant is None:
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
    check_types(layout, quant, out_quant)
    pool, rank = read_pool(pool)
    quant = quant_of(x, quant)
    array = as_array(x)
    if rank:
        layout = _module_layout(array.shape, pool, rank, layout)
    if quant and is_tensor(x) and _is_in_channels_last_format(x):
        layout = _in_channels_last_format(layout or _BY_AXES[array.ndim])
    if not 0 < array.size <= MAX_ELEMENTS:
        read_layout(array.shape, pool, layout)  # raises, before any value is read
    if quant is None:
        if out_quant is not None:
            raise PoolError(f"out_quant={out_quant} needs quant, the quantization of the input.")
        is_from_pytorch = is_tensor(x) or (isinstance(x, str) and "tensor(" in x)
        if is_from_pytorch and array.dtype.kind != "f":
            layout = f"{read_layout(array.shape, pool, layout).letters} {array.dtype}"
        array = as_reals(array)
    else:
        out_quant = out_quant or quant
        array = as_codes(array, quant.zero_point, out_quant.zero_point)
    return array, _checked_layer(array.shape, array.dtype, pool, quant, out_quant, layout)


@lru_cache(maxsize=256)  # these checks would take as long as a global pool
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
    layer = Layer(axes, pool, dtype, quant, out_quant)
    layer.check_size()
    return layer


def read_shape(
    shape: Any, pool: AnyPool, layout: str | None, dtype: DTypeLike = "float32"
) -> Layer:
    """Describe a layer from its input's shape. Codes get scale 1 and zero point 0."""
    check_types(layout)
    pool, rank = read_pool(pool)
    sizes = tuple(
        whole_number("Each entry of shape", size)
        for size in (shape if is_sequence(shape) else [shape])
    )
    if rank:
        layout = _module_layout(sizes, pool, rank, layout)
    kind = np.dtype(dtype)
    quant = None if kind.kind == "f" else Quant(1.0, 0)
    return _checked_layer(sizes, kind, pool, quant, quant, layout)


def _module_layout(shape: tuple[int, ...], pool: AnyPool, rank: int, layout: str | None) -> str:
    """A PyTorch layer pools the last axes, unless the layout says otherwise."""
    if layout is None and rank <= len(shape) <= rank + 2:
        return ("NC" + "DHW"[-rank:])[-len(shape) :]
    if layout is None or len(read_layout(shape, pool, layout).spatial) != rank:
        raise PoolError(
            f"This layer pools {rank} axes. It cannot take {layout or 'shape'} {shape}."
        )
    return layout


def _is_in_channels_last_format(tensor: Any) -> bool:
    is_image = tensor.ndim in (4, 5) and not tensor.is_contiguous()
    return bool(is_image and tensor.permute(0, *range(2, tensor.ndim), 1).is_contiguous())


def _in_channels_last_format(layout: str) -> str:
    is_pytorchs = layout.strip().upper() in ("NCHW", "NCDHW", "CDHW")
    return f"{layout} {_CHANNELS_LAST}" if is_pytorchs else layout


def check_types(layout: object, quant: object = None, out_quant: object = None) -> None:
    if not (layout is None or isinstance(layout, str)):
        raise PoolError(f"layout must be a string, such as 'NHWC'; got {layout!r:.80}.")
    for name, given in ("quant", quant), ("out_quant", out_quant):
        if not (given is None or isinstance(given, Quant)):
            raise PoolError(
                f"{name} must be a Quant, such as qv.Quant(0.25, 128); got {given!r:.80}."
            )


def read_index(at: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Check a full index into the output. Negative entries count from the end."""
    index = tuple(whole_number("at", entry) for entry in (at if is_sequence(at) else [at]))
    if len(index) != len(shape) or not all(-n <= i < n for i, n in zip(index, shape, strict=True)):
        raise PoolError(
            f"at={index} is not an index into the output, which has shape {shape}. "
            "Give one entry for each axis."
        )
    return tuple(i % n for i, n in zip(index, shape, strict=True))
