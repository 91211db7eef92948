"""A pooling layer as asked for: everything but the values and the runtime."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .errors import PoolError
from .inputs import Array, as_array, as_codes, as_reals, check_fits, is_sequence, whole_number
from .layout import MAX_ELEMENTS, Layout, read_layout
from .pool import Pair, Pool, per_axis
from .quant import Quant, same_quant


@dataclass(frozen=True)
class Layer:
    """Checked settings. `quant` and `out_quant` are both set, or both None for real numbers."""

    layout: Layout
    pool: Pool
    dtype: np.dtype[Any]
    quant: Quant | None
    out_quant: Quant | None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:  # every call looks its plan up by this
        return hash((self.layout, self.pool, self.dtype, self.quant, self.out_quant))

    @cached_property
    def settings(self) -> list[tuple[int, int, int, int, int | str | Pair]]:
        """Size, kernel, stride, dilation and padding, for each spatial axis."""
        sizes = self.layout.spatial
        return list(zip(sizes, *per_axis(self.pool, len(sizes)), strict=True))

    @property
    def rank(self) -> int:
        return len(self.layout.spatial)

    @property
    def requantizes(self) -> bool:
        return not same_quant(self.quant, self.out_quant)


def read_input(
    x: ArrayLike, pool: Pool, quant: Quant | None, out_quant: Quant | None, layout: str | None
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
    pool: Pool,
    quant: Quant | None,
    out_quant: Quant | None,
    layout: str | None,
) -> Layer:
    axes = read_layout(shape, pool, layout)
    if quant and out_quant:
        check_fits("Zero point", quant.zero_point, dtype)
        check_fits("Output zero point", out_quant.zero_point, dtype)
    return Layer(axes, pool, dtype, quant, out_quant)


def read_shape(shape: Any, pool: Pool, layout: str | None, dtype: DTypeLike = "float32") -> Layer:
    """Describe a layer from its input's shape. Codes get scale 1 and zero point 0."""
    check_types(pool, layout)
    sizes = tuple(
        whole_number("Each entry of shape", size)
        for size in (shape if is_sequence(shape) else [shape])
    )
    kind = np.dtype(dtype)
    quant = None if kind.kind == "f" else Quant(1.0, 0)
    return Layer(read_layout(sizes, pool, layout), pool, kind, quant, quant)


def check_types(
    pool: object, layout: object, quant: object = None, out_quant: object = None
) -> None:
    if not isinstance(pool, Pool):
        raise PoolError(
            "pool must be a Pool, such as qv.Pool(3, stride=2) or qv.Pool.from_torch(module); "
            f"got {pool!r:.80}."
        )
    if not (layout is None or isinstance(layout, str)):
        raise PoolError(f"layout must be a string, such as 'NHWC'; got {layout!r:.80}.")
    for name, given in ("quant", quant), ("out_quant", out_quant):
        if not (given is None or isinstance(given, Quant)):
            raise PoolError(
                f"{name} must be a Quant, such as qv.Quant(0.25, 128); got {given!r:.80}."
            )
