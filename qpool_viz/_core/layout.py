"""Which axis of an array is which."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .errors import PoolError
from .inputs import Array
from .pool import AnyPool, check_rank

MAX_ELEMENTS = 2**31
_BY_AXES = {1: "W", 2: "HW", 4: "NCHW", 5: "NCDHW"}
_THREE_AXES_BY_KERNEL = {1: "NCW", 3: "DHW"}


@dataclass(frozen=True)
class Layout:
    """An array's shape, with a letter for each axis."""

    letters: str
    shape: tuple[int, ...]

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
        return Layout(self.letters, self.join(self.size("N"), self.size("C"), spatial))

    def split(self, index: Sequence[int]) -> tuple[int, int, tuple[int, ...]]:
        """Take a full index apart into batch, channel and spatial position."""
        parts = dict(zip(self.letters, index, strict=True))
        return parts.pop("N", 0), parts.pop("C", 0), tuple(parts.values())

    def to_planes(self, x: Array) -> Array:
        """View an array in this layout as N, C, spatial."""
        missing = self._with_n_and_c[: -len(self.letters)]
        return x[(None,) * len(missing)].transpose(self._order)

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
    layout = Layout(
        _usual_letters(shape, pool) if letters is None else _stated_letters(letters, shape), shape
    )
    check_rank(pool, len(layout.spatial), f"layout {layout.letters!r} has")
    return layout


def _stated_letters(letters: str, shape: tuple[int, ...]) -> str:
    upper = letters.strip().upper()
    if set(upper) - set("NCDHW") or len(set(upper)) < len(upper) or not upper.strip("NC"):
        raise PoolError(
            f"layout={letters!r} must name each axis once with N, C, D, H and W, and have a "
            "spatial axis: 'NCHW', 'NHWC', 'NCW' or 'HW', for example."
        )
    if len(upper) != len(shape):
        raise PoolError(f"layout={letters!r} needs one letter for each axis of shape {shape}.")
    return upper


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
