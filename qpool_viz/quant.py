"""Values: real numbers, and the integer codes that stand for `scale × (code − zero_point)`."""

import math
import numbers
import re
import reprlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._printed import read_printed
from .errors import PoolError, is_sequence, scalar, whole_number

__all__ = ["Quant"]

Array = NDArray[Any]
CODE_SCALARS = (np.uint8, np.int8, np.int16)
CODE_TYPES = tuple(np.dtype(scalar).name for scalar in CODE_SCALARS)
VALUE_TYPES = (*CODE_TYPES, "float32", "float64")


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
        reals = as_reals(as_output(x, None, "x"))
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
        steps = as_output(codes, self, "codes").astype(np.float32) - self.zero_point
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


def half_even(n: Array, d: Array) -> Array:
    """Round n / d to the nearest integer, and a tie to the even one: 2.5 to 2, and 3.5 to 4."""
    below = n // d
    rest = n - below * d
    # Go up if the rest is over half of d. After an odd integer, exactly half is enough.
    return np.asarray(below + (2 * rest + (below & 1) > d))


def lowest(dtype: np.dtype[Any]) -> Any:
    """Return the value that every sample beats or equals."""
    return dtype.type(-np.inf if dtype.kind == "f" else np.iinfo(dtype).min)


def as_array(x: ArrayLike, name: str = "x") -> Array:
    """Read real numbers without copying them, or their text. A quantized tensor gives codes."""
    if type(x) is np.ndarray and x.dtype.kind in "biuf":
        return x
    if isinstance(x, str):
        return _read_text(x, name)[0]
    if _has_masked_values(x):
        raise PoolError(
            f"{name} has masked values, and a pool has no way to skip them. Replace them first, "
            f"for example with {name}.filled(0), or with {name}.filled(np.nan) to see their reach."
        )
    try:
        array = np.asarray(_tensor_values(x) if is_tensor(x) else x)
    except (TypeError, RuntimeError) as error:
        raise PoolError(f"NumPy cannot read {name}, {reprlib.repr(x)}: {error}") from error
    except ValueError as error:
        raise PoolError(
            f"{name} is not a rectangular array; check that no row is ragged. "
            f"Got {reprlib.repr(x)} ({error})"
        ) from error
    if array.dtype.kind not in "biuf":
        raise PoolError(f"{name} must hold real numbers, got {array.dtype}: {reprlib.repr(x)}.")
    return array


def is_tensor(x: object) -> bool:
    """PyTorch is never imported here. Whoever holds a tensor has imported it already."""
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


def _tensor_values(tensor: Any) -> Any:
    if tensor.is_quantized:
        tensor = tensor.int_repr()
    elif str(tensor.dtype) == "torch.bfloat16":
        tensor = tensor.float()  # NumPy has no bfloat16, and float32 holds all its values
    return tensor.numpy(force=True)


def quant_of(x: Any, given: Quant | None = None, name: str = "x") -> Quant | None:
    """Return a quantized PyTorch tensor's own scale and zero point, or else those given."""
    if isinstance(x, str) and "zero_point=" in x:
        own = _read_text(x, name)[1] or given
    elif getattr(x, "is_quantized", False) and is_tensor(x):
        _check_scheme(str(x.dtype), str(x.qscheme()), name)
        own = Quant(x.q_scale(), x.q_zero_point())
    else:
        return given
    if given and not same_quant(own, given):
        raise PoolError(
            f"{name} is a tensor with {own}, but the call says {given}. Make them agree, "
            f"or pass {name}.int_repr() to use its codes alone."
        )
    return own


def _check_scheme(dtype: str, scheme: str, name: str) -> None:
    if "per_tensor" not in scheme or not dtype.endswith("int8"):
        raise PoolError(
            f"{name} must be quint8 or qint8 with one scale, got {dtype} with {scheme}. "
            f"Pass {name}.dequantize()."
        )


def _read_text(text: str, name: str) -> tuple[Array, Quant | None]:
    """PyTorch prints a quantized tensor's real values, rounded, so its codes are worked out."""
    printed = read_printed(text, name)
    values, dtype = printed.values, printed.dtype
    if not printed.is_quantized:
        return values, None
    settings = dict(re.findall(r"\b(\w+)=([^\s,()]+)", printed.around))
    _check_scheme(dtype, settings.get("quantization_scheme", "per_tensor"), name)
    try:
        quant = Quant(float(settings.get("scale", "")), int(settings.get("zero_point", "")))
    except ValueError as error:
        raise PoolError(f"{name} has no usable scale and zero point: {error}") from error
    codes = quant.quantize(values, "uint8" if dtype.endswith("quint8") else "int8")
    step = printed.last_digit
    is_near = np.allclose(quant.dequantize(codes), values, rtol=1e-6, atol=0.51 * step)
    if step > 1.001 * quant.scale or not is_near:
        raise PoolError(
            f"The printed values of {name} do not determine its codes. Print {name}.int_repr(), "
            f"and pass that with qv.{quant}."
        )
    return codes, quant


def as_output(y: Any, out_quant: Quant | None, name: str) -> Array:
    """Read an output that is to be judged as codes in `out_quant`, or else as real numbers."""
    own, values = quant_of(y, out_quant, name), as_array(y, name)
    return own.dequantize(values) if own and not out_quant else values


def in_shape(values: Array, shape: tuple[int, ...]) -> Array:
    """Read a flat list in the expected shape, if it has the right number of values."""
    is_flat = values.ndim == 1 and values.size == math.prod(shape)
    return values.reshape(shape) if is_flat else values


def _has_masked_values(x: Any, depth: int = 5) -> bool:
    """`np.asarray` drops a mask in silence, also that of a row in a list."""
    if hasattr(x, "mask"):
        return bool(np.ma.is_masked(x))
    is_nested = depth and isinstance(x, Sequence) and set(map(type, x)) - {int, float, str}
    return bool(is_nested) and any(_has_masked_values(row, depth - 1) for row in x)


def code_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = repr(dtype)
    if name not in CODE_TYPES:
        raise PoolError(f"Codes are uint8, int8 or int16, got {name}.")
    return np.dtype(name)


def check_fits(what: str, value: int, dtype: np.dtype[Any]) -> None:
    limits = np.iinfo(dtype)
    if not limits.min <= value <= limits.max:
        raise PoolError(
            f"{what} {value} is outside {dtype}, which holds {limits.min} to {limits.max}. "
            "Change it, or pass x as an array of a type that holds it: uint8, int8 or int16."
        )


def as_codes(x: Array, *zero_points: int) -> Array:
    """Give codes their type: their own, else uint8, or int8 if anything is negative."""
    if x.dtype.kind == "f":
        raise PoolError(
            f"With quant, x must hold integer codes, but it holds {x.dtype}. "
            "Leave quant out, or get codes with quant.quantize(x, dtype). Give your model's own "
            "type, such as 'int8' or 'uint8', because codes outside that type are clamped."
        )
    if x.dtype.type in CODE_SCALARS:  # dtype.name takes microseconds
        return x.astype(x.dtype.type, copy=False)
    lowest, highest = int(x.min()), int(x.max())
    dtype = np.dtype("int8" if min(lowest, *zero_points) < 0 else "uint8")
    check_fits("Code", lowest, dtype)
    check_fits("Code", highest, dtype)
    return x.astype(dtype)


def as_reals(x: Array) -> Array:
    """Give real numbers their type: float32 if they fit it by type, else float64."""
    single = x.dtype.kind == "f" and x.dtype.itemsize <= 4
    return x.astype(np.float32 if single else np.float64, copy=False)
