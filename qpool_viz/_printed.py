"""Read an array from the text that NumPy or PyTorch prints for it. Nothing is evaluated."""

import json
import re
import reprlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import PoolError

_START = re.compile(r"(Parameter containing:)?\s*([\w.]+\()?\[[\s\[]*([-+.\d]|nan|inf)")
_SETTING = r",\s*(\w+)=(\([^()]*\)|[^\s,()]+)"  # such as dtype=int8, or size=(1, 4)
_CALL = re.compile(
    r"(?:Parameter containing:\s*)?(?:\w+\.)?(?P<kind>array|tensor)\(\s*"
    rf"(?P<numbers>\[.*\])(?P<settings>(?:{_SETTING})*)\s*\)",
    re.DOTALL,
)


class PrintedArray(NamedTuple):
    values: NDArray[Any]
    settings: dict[str, str]  # what follows the numbers, such as {"dtype": "torch.quint8"}


def is_printed(x: object) -> bool:
    """Tell an array's text from a link or a dialect's name, where either may be given."""
    return isinstance(x, str) and _START.match(x.strip()) is not None


def read_printed(text: str, name: str) -> PrintedArray:
    if "..." in text or "…" in text:
        raise PoolError(
            f'{name} leaves out some values, where it says "...". Print it again after '
            "np.set_printoptions(threshold=sys.maxsize) or torch.set_printoptions(profile='full')."
        )
    if "per_channel" in text:
        raise PoolError(f"{name} has a scale for each channel. Print {name}.dequantize().")
    call = _CALL.fullmatch(text.strip())
    numbers = call["numbers"] if call else text.strip()
    settings = dict(re.findall(_SETTING, call["settings"])) if call else {}
    dtype = settings.get("dtype", "").rpartition(".")[2]
    if not re.fullmatch(r"u?int\d+|float64", dtype):
        is_tensor = call is not None and call["kind"] == "tensor"
        has_fractions = re.search(r"[.en]", numbers) is not None  # 1.5, 1e3, nan or inf
        real_type = "float32" if dtype or is_tensor else "float64"
        dtype = real_type if dtype or has_fractions else "int64"
    try:
        with np.errstate(over="ignore"):
            return PrintedArray(np.array(_nested_words(numbers), str).astype(dtype), settings)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise PoolError(
            f"{name} is not the text of one array of {dtype}, such as '[[1 2] [3 4]]'. Check that "
            f"its brackets match and its rows are equally long. Got {reprlib.repr(text)}."
        ) from error


def _nested_words(numbers: str) -> list[Any]:
    """Turn '[[1. nan]]' into [['1.', 'nan']]."""
    if "," not in numbers:
        numbers = re.sub(r"(?<=[^\s\[])\s+(?=[^\s\]])", ",", numbers)
    words = json.loads(re.sub(r"[^\s,\[\]]+", lambda word: json.dumps(word[0]), numbers))
    if not isinstance(words, list):
        raise ValueError("There are no brackets.")
    return words


def last_digit(text: str) -> float:
    """Return what the coarsest last decimal is worth: 0.01 for '[1.25 3.]', or 0 if none shows."""
    numbers = re.findall(r"\.(\d+)(?:e([-+]\d+))?", text[: text.rindex("]")])
    return max(
        (float(f"1e{int(power or 0) - len(digits)}") for digits, power in numbers), default=0
    )
