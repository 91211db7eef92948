"""Affine quantization: real = scale × (code − zero_point)."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .errors import PoolError
from .inputs import (
    Array,
    as_array,
    as_reals,
    check_fits,
    code_type,
    is_sequence,
    scalar,
    whole_number,
)

_SMALLEST_SCALE = float(np.finfo(np.float32).smallest_subnormal)
_LARGEST_SCALE = float(np.finfo(np.float32).max)


@dataclass(frozen=True, repr=False)
class Quant:
    """How integer codes stand for real numbers: `real = scale * (code - zero_point)`.

    >>> quant = Quant(scale=0.25, zero_point=128)
    >>> quant.quantize([-1.0, 0.0, 2.5], "uint8")
    array([124, 128, 138], dtype=uint8)
    >>> quant.dequantize([0, 128])
    array([-32.,   0.], dtype=float32)

    Args:
        scale: The real distance between neighbouring codes. All arithmetic takes it as float32,
            as runtimes store it.
        zero_point: The code that stands for real zero.
    """

    scale: float
    zero_point: int

    def __post_init__(self) -> None:
        scale = _only_element(self.scale)
        is_real = isinstance(scale, numbers.Real) and not isinstance(scale, bool)
        if not (is_real and _SMALLEST_SCALE <= scale <= _LARGEST_SCALE):
            raise PoolError(
                f"scale must be one positive number that float32 can hold, got {self.scale!r}."
            )
        zero_point = whole_number("zero_point", _only_element(self.zero_point))
        if not -(2**15) <= zero_point < 2**15:
            raise PoolError(f"zero_point must be a uint8, int8 or int16 code, got {zero_point}.")
        object.__setattr__(self, "scale", float(scale))
        object.__setattr__(self, "zero_point", zero_point)

    def __repr__(self) -> str:
        return f"Quant(scale={np.float32(self.scale)!s}, zero_point={self.zero_point})"

    def quantize(self, x: ArrayLike, dtype: DTypeLike = "uint8") -> Array:
        """Return the nearest codes, with ties to even, clamped to `dtype`.

        Args:
            x: Real numbers.
            dtype: The type of the codes: uint8, int8 or int16.
        """
        kind = code_type(dtype)
        check_fits("Zero point", self.zero_point, kind)
        reals = as_reals(as_array(x))
        if np.isnan(reals).any():
            raise PoolError("x holds NaN, which has no code. Replace it first: np.nan_to_num(x).")
        with np.errstate(over="ignore"):
            codes = np.rint(reals / np.float32(self.scale)) + self.zero_point
        return np.asarray(np.clip(codes, np.iinfo(kind).min, np.iinfo(kind).max), kind)

    def dequantize(self, codes: ArrayLike) -> Array:
        """Return the float32 numbers that codes stand for.

        Args:
            codes: Integers in this quantization.
        """
        steps = as_array(codes, "codes").astype(np.float32) - self.zero_point
        with np.errstate(over="ignore"):
            return np.asarray(steps * np.float32(self.scale))


def _only_element(value: Any) -> Any:
    """Unwrap a one-element array, which is how model files hold a scale or a zero point."""
    if is_sequence(value) and len(value) == 1:
        return _only_element(value[0])
    return scalar(value)


def same_quant(a: Quant | None, b: Quant | None) -> bool:
    """Compare as the arithmetic does, with scales as float32."""
    if a is None or b is None:
        return a is b
    return a.zero_point == b.zero_point and bool(np.float32(a.scale) == np.float32(b.scale))
