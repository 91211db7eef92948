"""Turn what users type into integers and arrays, or say why that cannot be done."""

import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .errors import PoolError

Array = NDArray[Any]
CODE_TYPES = ("uint8", "int8", "int16")
VALUE_TYPES = (*CODE_TYPES, "float32", "float64")


def scalar(value: Any) -> Any:
    """Unwrap a NumPy scalar or an array without axes."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def whole_number(name: str, value: object, least: int | None = None) -> int:
    number = scalar(value)
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if isinstance(number, bool) or not isinstance(number, numbers.Integral):
        raise PoolError(f"{name} must be a whole number, got {reprlib.repr(value)}.")
    if least is not None and int(number) < least:
        raise PoolError(f"{name} must be {least} or more, got {number}.")
    return int(number)


def flag(name: str, value: object) -> bool:
    if is_sequence(value) or scalar(value) not in (True, False):
        raise PoolError(f"{name} must be True or False, got {reprlib.repr(value)}.")
    return bool(value)


def read_index(at: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Check a full index into the output. Negative entries count from the end."""
    index = tuple(whole_number("at", entry) for entry in (at if is_sequence(at) else [at]))
    if len(index) != len(shape) or not all(-n <= i < n for i, n in zip(index, shape, strict=True)):
        raise PoolError(
            f"at={index} is not an index into the output, which has shape {shape}. "
            "Give one entry for each axis."
        )
    return tuple(i % n for i, n in zip(index, shape, strict=True))


def as_array(x: ArrayLike, name: str = "x") -> Array:
    """Read real numbers without copying them."""
    if _has_masked_values(x):
        raise PoolError(
            f"{name} has masked values, and a pool has no way to skip them. Replace them first, "
            f"for example with {name}.filled(0), or with {name}.filled(np.nan) to see their reach."
        )
    try:
        array = np.asarray(x)
    except (TypeError, RuntimeError) as error:
        raise PoolError(
            f"NumPy cannot read {name} ({error}). For a PyTorch tensor t, pass t.detach().float(), "
            "or if it is quantized, t.int_repr() with qv.Quant(t.q_scale(), t.q_zero_point())."
        ) from error
    except ValueError as error:
        raise PoolError(
            f"{name} is not a rectangular array; check that no row is ragged. "
            f"Got {reprlib.repr(x)} ({error})"
        ) from error
    if array.dtype.kind not in "biuf":
        raise PoolError(f"{name} must hold real numbers, got {array.dtype}: {reprlib.repr(x)}.")
    return array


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
            "Use quant.quantize(x, 'uint8') to get codes, or leave quant out."
        )
    if x.dtype.type in (np.uint8, np.int8, np.int16):  # dtype.name takes microseconds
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
