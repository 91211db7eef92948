"""Find the one array in some pasted text, whichever library printed it. Nothing is evaluated.

An array is a stretch of numbers, brackets and separators. The words around it may name it, and give
its type, but they may not compute with it. Every pattern here takes linear time.
"""

import json
import math
import re
import reprlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import PoolError

_DIGITS = r"(?:\d++\.?+\d*+|\.\d++)(?:e[-+]?\d++)?f?"
_NUMBER = rf"(?<![\w.+-])[-+]?(?i:{_DIGITS}|nan|inf|infinity)(?![\w.])"
_IN_BRACKETS = re.compile(rf"\[(?:{_NUMBER}|[\[\],\s])*+|\{{(?:{_NUMBER}|[{{}},\s])*+")
_BARE = re.compile(rf"{_NUMBER}(?:{_NUMBER}|[,\s])*+")
_NO_VALUES = re.compile(
    r"(?i:size|shape)[=:( ]{0,3}[\[(][\d, ]*+[\])]"  # shape=(3,) and torch.Size([3])
    r"|\b[a-zA-Z_]\w*+(?:[\[{][\d, ]*+[\]}])++"  # Out[3] and y[2][2]
    r"|\[\d++\]:"  # In [3]:
)
_ARITHMETIC = re.compile(  # with the array written as []
    r"[-+*/] *+(?:[\w.]++\()*+\[\]"  # 2 * array([])
    r"|[\])] *+(?:[-+*/] *+-?[\w.(]|[*/<>]{2} *+\d)"  # [] / 255 and [] ** 2
    r"|[\])] *+\.\w|\)\["  # array([]).T and array([])[::-1]
    r"|\b(?!\w*(?i:array|tensor|matrix|constant))\w++\((?:[\w.]*+\(|\d++, *+)*+\[\]"  # ones([])
)
_DTYPE = re.compile(r"(?:\bdtype *+[=:](?! *+<dtype)|,(?= *+np\.))[ '\"]*+([\w.<>]*\w)")
# The names that NumPy lacks, or reads otherwise. Float32 holds a 16-bit float's printed digits.
_TYPES = {"long": "int64", "torch.int": "int32", "torch.float": "float32", "bfloat16": "float32"}
_SEVERAL = "It holds two arrays or more, or other numbers too. Paste one alone."
_EXPRESSION = "It is an expression, and text is never evaluated. Paste its result."
_AMBIGUOUS = (
    "Its numbers could be read in two ways: 1,5 and 1,000 may each be one number or two, and 010 "
    "may be octal. Write fractions with a point, a space after each comma, and no leading zeros."
)


class PrintedArray(NamedTuple):
    values: NDArray[Any]
    words: list[str]  # the numbers, as they are written
    dtype: str  # as it is written, such as "torch.quint8", or empty
    around: str  # the text without the array

    @property
    def is_quantized(self) -> bool:
        return self.dtype.startswith("torch.q")

    @property
    def last_digit(self) -> float:
        """What the coarsest last digit is worth. PyTorch ends only whole numbers with a point."""
        parts = (word.partition("e") for word in self.words if word[-1].isdigit())
        places = (float(power or 0) - len(digits.partition(".")[2]) for digits, _, power in parts)
        return float(10.0 ** min(max(places, default=-np.inf), 99))


def is_printed(x: object) -> bool:
    """Tell an array's text from a link or a name, where either may be given."""
    if not isinstance(x, str) or "qpoolview" in re.sub(r"\W", "", x):
        return False
    return re.search(rf"(?m)(?:^|[\[{{(=#]|: )[ \t]*+{_NUMBER}", _plain(x)) is not None


def _plain(text: str) -> str:
    """Undo what editors do: a byte order mark, a typeset minus, and other line endings."""
    return "\n".join(text.replace("\ufeff", "").replace("\u2212", "-").splitlines())


def read_printed(text: str, name: str) -> PrintedArray:
    if "..." in text or "…" in text:
        raise PoolError(
            f'{name} leaves out some values, where it says "...". Print it again after '
            "np.set_printoptions(threshold=sys.maxsize) or torch.set_printoptions(profile='full')."
        )
    if "per_channel" in text:
        raise PoolError(f"{name} has a scale for each channel. Print {name}.dequantize().")
    try:
        numbers, around = _find_array(text)
        words = _as_declared(_nested_words(numbers), text)
        stated, dtype = _read_type(numbers, around)
        return PrintedArray(_as_type(words, dtype), list(words.flat), stated, around)
    except ValueError as error:
        got = reprlib.repr(text)
        raise PoolError(f"{name} is not the text of one array. {error} Got {got}.") from error


def _find_array(text: str) -> tuple[str, str]:
    """Return the array, in square brackets, and the text around it."""
    text = _NO_VALUES.sub(":", _plain(text))
    # A comment is a heading or a remark, unless it holds the only array.
    readings = re.sub(r"#.*", "", text), re.sub(r"(?m)^[ \t]*+(?:#|//)++", "", text)
    bracketed = [[m for m in _IN_BRACKETS.finditer(t) if _BARE.search(m[0])] for t in readings]
    bare = (list(_BARE.finditer(each)) for each in readings)
    found = bracketed[0] or bracketed[1] or next(bare) or next(bare)
    if not found:
        raise ValueError("It holds no numbers such as '[[1 2] [3 4]]'.")
    numbers = found[0][0].rstrip().removesuffix(",").translate(str.maketrans("{}", "[]"))
    before = found[0].string[: found[0].start()]
    after = found[0].string[found[0].start() + len(numbers) :]
    others = re.sub(r"\([\d, ]*+\)", "", f"{before}[]{after}")  # print(y.shape, y) is one array
    is_in_comment_too = bracketed[0] and re.search(r"(?m)^[^#\n]*+#.*[\[{] *+[-+.\d]", text)
    if len(found) > 1 or is_in_comment_too or re.search(rf"{_NUMBER}[\s,]++{_NUMBER}", others):
        raise ValueError(_SEVERAL)
    if len(re.findall(_NUMBER, numbers)) == 1 and re.search(rf"(?<!\S){_NUMBER}", others):
        raise ValueError(_SEVERAL)  # either may be the value, as in "[12.345] output: 0.52"
    if _ARITHMETIC.search(f"{before[-99:]}[]{after[:999]}"):
        raise ValueError(_EXPRESSION)
    return numbers if any(bracketed) else _in_rows(numbers, before, after), f"{before}[]{after}"


def _in_rows(numbers: str, before: str, after: str) -> str:
    """Put brackets around each line of bare numbers. One row, or one column, has one axis."""
    rows, label = numbers.split("\n"), before.rpartition("\n")[2].strip()
    is_labelled = label.endswith((":", "=", "(")) and len(rows) == 1
    if (label and not is_labelled) or after.partition("\n")[0].strip(" \t,;)"):
        raise ValueError("Its numbers share a line with other text. Put brackets around them.")
    if re.search(r"\b\d", before + after) or not all(map(str.strip, rows)):  # 0x12, or a gap
        raise ValueError(_SEVERAL)
    if label.endswith("Tensor(") and "," in numbers:  # these are sizes
        raise ValueError(_EXPRESSION)
    first_column = [row.split()[0] for row in rows]
    is_numbered = len(rows) > 1 and first_column == [str(n) for n in range(len(rows))]
    looks_like_pandas = bool((before + after).strip()) or "." in numbers
    if is_numbered and len(rows[0].split()) > 1 and looks_like_pandas:
        raise ValueError("Its first column may only number the rows. Print its .to_numpy().")
    if all(re.fullmatch(r"\s*+[-+]?\d++,\d++\s*+", row) for row in rows):
        raise ValueError(_AMBIGUOUS)
    if len(rows) == 1 or all(re.fullmatch(rf"\s*+{_NUMBER}[\s,]*+", row) for row in rows):
        return f"[{numbers}]"
    return f"[[{'] ['.join(rows)}]]"


def _may_have_decimal_comma(row: str) -> bool:
    """Find 1,5 2,5 and 1,5, 2,5. NumPy's [ 37,145, 93] has columns of one width instead."""
    widths = {len(column) for column in re.findall(r"[\[,] *+[-+]?\d++", row)}
    comma = ",?" if len(widths) > 1 else ""
    is_spaced = re.search(rf"[\d.]{comma}[ \t]++[-+]?\.?\d", row)
    return bool(is_spaced and re.search(r"(?<![\d.])\d++,\d", row))


def _nested_words(numbers: str) -> NDArray[Any]:
    """Turn '[[1. NaN]]' into [['1.', 'nan']]."""
    has_leading_zero = re.search(r"[\[,\s][-+]?0\d", numbers)  # 1,000 and 010
    if has_leading_zero or any(map(_may_have_decimal_comma, numbers.split("]"))):
        raise ValueError(_AMBIGUOUS)
    quoted = re.sub(_NUMBER, lambda word: f' "{word[0].lower()}" ', numbers)
    quoted = re.sub(r'(?<=[\d.])f"', '"', "".join(quoted.split()))  # C writes 1.5f
    quoted = re.sub(r'(?<=["\]])(?=["\[])', ",", quoted).replace(",]", "]")
    try:
        first, *others = json.loads(f"[{quoted}]")
    except (ValueError, RecursionError) as error:
        raise ValueError("Check that its brackets match, and hold only numbers.") from error
    if others:
        raise ValueError(_SEVERAL)
    words = np.array(first, object)
    if words.ndim > 32 or not all(isinstance(word, str) for word in words.flat):
        raise ValueError("Check that its rows are equally long.")
    return words


def _as_declared(words: NDArray[Any], text: str) -> NDArray[Any]:
    """Give the numbers the shape of a declaration in C, such as y[2][2] = {1, 2, 3, 4}."""
    declared = re.search(r"\w((?:\[\d++\])++)\s*+=\s*+\{", text)
    if declared is None:
        return words
    shape = [int(size) for size in re.findall(r"\d+", declared[1])]
    if math.prod(shape) != words.size:
        raise ValueError(f"It declares {math.prod(shape)} values, but lists {words.size}.")
    return words.reshape(shape)


def _read_type(numbers: str, around: str) -> tuple[str, np.dtype[Any]]:
    """Return the type that the text names, if it names one, and the type to read it in."""
    names = _DTYPE.findall(around)
    if not names:
        has_fractions = re.search(r"(?i)[.en]", numbers)  # 1.5, 1e3, nan or inf
        real_type = "float32" if "tensor(" in around else "float64"
        return "", np.dtype(real_type if has_fractions else "int64")
    if len({name.rpartition(".")[2] for name in names}) > 1:
        raise ValueError(f"It names several types: {reprlib.repr(names)}.")
    if "zero_point=" in around and names[0].startswith("torch.q"):  # it prints real values
        return names[0], np.dtype("float32")
    short = names[0].rpartition(".")[2]
    try:
        dtype = np.dtype(_TYPES.get(names[0]) or _TYPES.get(short, short))
    except TypeError:
        dtype = np.dtype(object)
    if dtype.kind not in "iuf" or dtype.isbuiltin == 2:  # importing onnx adds float8 to NumPy
        raise ValueError(f"Its dtype, {names[0]!r:.40}, is no known type of integer or float.")
    return names[0], np.dtype("float32" if dtype == np.float16 else dtype.name)


def _as_type(words: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        with np.errstate(over="ignore"):
            return words.astype(dtype)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"An array of {dtype} cannot hold all of its numbers.") from error
