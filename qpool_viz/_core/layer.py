"""A pooling layer as asked for: everything but the values and the runtime."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .errors import PoolError
from .inputs import Array, as_array, as_codes, as_reals, check_fits, is_sequence, whole_number
from .layout import Layout, read_layout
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
    check_types(pool, layout, quant=quant, out_quant=out_quant)
    array = as_array(x)
    axes = _remembered_layout(array.shape, pool, layout)
    if quant is None:
        if out_quant is not None:
            raise PoolError(f"out_quant={out_quant} needs quant, the quantization of the input.")
        array = as_reals(array)
    else:
        out_quant = out_quant or quant
        array = as_codes(array, quant.zero_point, out_quant.zero_point)
        check_fits("Zero point", quant.zero_point, array.dtype)
        check_fits("Output zero point", out_quant.zero_point, array.dtype)
    return array, Layer(axes, pool, array.dtype, quant, out_quant)


def read_shape(shape: Any, pool: Pool, layout: str | None, dtype: DTypeLike = "float32") -> Layer:
    """Describe a layer from its input's shape. Codes get scale 1 and zero point 0."""
    check_types(pool, layout)
    sizes = tuple(
        whole_number("shape", size) for size in (shape if is_sequence(shape) else [shape])
    )
    kind = np.dtype(dtype)
    quant = None if kind.kind == "f" else Quant(1.0, 0)
    return Layer(read_layout(sizes, pool, layout), pool, kind, quant, quant)


_remembered_layout = lru_cache(maxsize=256)(read_layout)


def check_types(pool: object, layout: object, **quants: object) -> None:
    if not isinstance(pool, Pool):
        raise PoolError(f"pool must be a Pool, such as qv.Pool(3, stride=2); got {pool!r:.80}.")
    if not isinstance(layout, str | None):
        raise PoolError(f"layout must be a string, such as 'NHWC'; got {layout!r:.80}.")
    for name, quant in quants.items():
        if not isinstance(quant, Quant | None):
            raise PoolError(
                f"{name} must be a Quant, such as qv.Quant(0.25, 128); got {quant!r:.80}."
            )
