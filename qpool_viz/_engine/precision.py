"""How finely some floats are known: printed to a few digits, or stored in 16 bits.

Pasted text shows its digits. An array does not say where its values have been, so this is read from
the values: if all lie on a coarse grid, each may have been rounded by up to half a step of it.
Exact values can lie on such a grid too, so it counts only where that is unlikely to be chance.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from qpool_viz._printed import read_printed
from qpool_viz.quant import Array

# The bits of each type's significand, and the exponent of its smallest step.
HALF_TYPES = {"float16": (11, -24), "bfloat16": (8, -133)}
_MOST_DIGITS = 6  # as %g prints
_MOST_DECIMALS = 8  # as NumPy prints


@np.errstate(all="ignore")
def to_half(values: Array, name: str) -> Array:
    """Round to float16 or bfloat16, and give the result as float32."""
    if name == "float16":
        return values.astype(np.float16).astype(np.float32)
    step = _step_in_type(values, name)
    return np.asarray(np.rint(values / step) * step, np.float32)


def stored_as(x: Array, name: str) -> Array:
    """Round an input to a 16-bit type. An overflow is no rounding, so such a sample is kept."""
    rounded = to_half(x, name)
    return np.where(np.isfinite(rounded), rounded, x)


def _step_in_type(values: Array, name: str) -> Array:
    bits, least = HALF_TYPES[name]
    exponent = np.where(values == 0, least, np.frexp(values)[1] - bits)
    return np.asarray(np.ldexp(1.0, np.maximum(exponent, least)))


class Printed(NamedTuple):
    """The digits that some values show. None means more than a printout has."""

    decimals: int | None = None
    digits: int | None = None  # significant ones, as in 1.2345e+03

    @classmethod
    def of(cls, values: Array) -> "Printed":
        """Read distinct, finite values. Whole numbers, such as 2 for 1.5, are not a printout."""
        has_fractions, are_many = (values % 1).any(), values.size >= 8  # a few may all end in 0
        counts = range(1 if are_many else 2, _MOST_DECIMALS + 1) if has_fractions else ()
        decimals = next((n for n in counts if cls(n).holds(values)), None)
        counts = range(3 if are_many and has_fractions else 5, _MOST_DIGITS + 1)
        return cls(decimals, next((n for n in counts if cls(None, n).holds(values)), None))

    @classmethod
    def shown_in(cls, given: object) -> "Printed":
        """Read the digits of a text. NumPy and people write an exact 0.25 with no more digits."""
        if not isinstance(given, str):
            return cls()
        text = read_printed(given, "text")
        words = text.words
        numbers = [word.partition("e")[0] for word in words if "." in word]
        decimals = {len(number.partition(".")[2]) for number in numbers} or {0}
        digits = max((len(number.replace(".", "").lstrip("+-0")) for number in numbers), default=0)
        is_padded = "tensor(" in given or any(re.search(r"\.\d+0$", word) for word in words)
        is_whole = text.last_digit <= 1 and all(float(word).is_integer() for word in words)
        is_long = min(max(decimals), digits) >= 3 and not is_whole  # 3.9745e+04 is just 39745
        if max(decimals) < 2 or not (is_padded or is_long):
            return cls()
        if any("e" in word for word in words):
            return cls(None, digits or None)
        return cls(max(decimals), digits if len(decimals) > 1 else None)  # as %g prints

    @np.errstate(all="ignore")
    def step(self, values: Array) -> Any:
        step = np.float64(0 if self.decimals is None else 10.0**-self.decimals)
        if self.digits is None:
            return step
        return np.maximum(step, 10.0 ** (np.floor(np.log10(abs(values))) + 1 - self.digits))

    @np.errstate(all="ignore")
    def is_on_grid(self, values: Array) -> Array:
        step = self.step(values)
        rounded = np.rint(values / step) * step
        return np.asarray((np.float32(rounded) == np.float32(values)) | (values == 0))

    def holds(self, values: Array) -> bool:
        values = values[values != 0]
        is_coarse = (self.step(values) > 1e-6 * abs(values)).any()  # any float32 fits a finer grid
        return bool(is_coarse and self.is_on_grid(values).all())

    @property
    def words(self) -> str:
        if self.decimals is None or (self.digits and self.decimals > self.digits):
            return f"{self.digits} significant digits"
        return "1 decimal" if self.decimals == 1 else f"{self.decimals} decimals"


class Precision(NamedTuple):
    """What an output and its input may have been through. The default is nothing."""

    half: str = ""  # the 16-bit type of the device
    output: Printed = Printed()
    input: Printed = Printed()
    is_shortest: bool = False  # NumPy prints the fewest digits that tell two float16 apart
    is_stated: bool = False  # by pasted text, and so not a guess

    @classmethod
    def stated_by(cls, x: object, observed: object) -> "Precision":
        """Read what the caller's arguments state, if either of them is text."""
        text = read_printed(observed, "text") if isinstance(observed, str) else None
        dtype = text.dtype if text else ""
        half = name if (name := dtype.rpartition(".")[2]) in HALF_TYPES else ""
        of_output, of_input = Printed.shown_in(observed), Printed.shown_in(x)
        fixed = [word for word in text.words if "e" not in word] if text else []
        decimals = max((len(word.partition(".")[2]) for word in fixed), default=0)
        fewest = min(4, decimals) if text else 4
        if (of_input.decimals or of_input.digits or 0) < fewest:  # it was typed, and not printed
            of_input = Printed()
        is_stated = any([half, *of_output, *of_input])
        return cls(half, of_output, of_input, is_shortest=dtype == "float16", is_stated=is_stated)

    @property
    def printed(self) -> Printed:
        """An output that shows no digits of its own is taken to be printed like its input."""
        return self.output if any(self.output) else self.input

    @property
    def words(self) -> str:
        if self.is_shortest:
            return f"{self.half} as NumPy prints it"
        if any(self.printed):
            is_input_coarser = (self.input.decimals or np.inf) < (self.output.decimals or 0)
            coarser = self.input if self.is_stated and is_input_coarser else self.printed
            return f"{self.half or 'values'} printed to {coarser.words}"
        return self.half

    def is_on_grid(self, values: Array) -> Array:
        """Mark the values that this precision can give."""
        if self.is_shortest:
            written = to_half(values, "float16").astype(np.float16).astype(str)
            return np.asarray(written.astype(np.float32) == np.float32(values))
        if any(self.output):
            return self.output.is_on_grid(values)
        return np.asarray(to_half(values, self.half) == values)

    def output_error(self, observed: Array) -> Any:
        """Return how far rounding may have moved each value."""
        stored = _step_in_type(observed, self.half) if self.half else 0
        return (stored * (1 + self.is_shortest) + self.printed.step(observed)) / 2

    @np.errstate(all="ignore")
    def input_error(self, x: Array) -> Array:
        """Return how far each sample may lie from the one that was really pooled."""
        stored = abs(x - stored_as(x, self.half)) if self.half else np.zeros(x.shape)
        # A whole half step on every sample would excuse a whole last digit, so a guess gets less.
        error = stored + (0.5 if self.is_stated else 0.45) * self.input.step(x)
        return np.where(np.isfinite(error), error, 0)


EXACT = Precision()


def precisions(x: Array, observed: Array, stated: Precision = EXACT) -> list[Precision]:
    """List the precisions that an output of floats may have, from exact to the coarsest."""
    known = [EXACT, stated] if stated.is_stated and x.dtype.kind == "f" else [EXACT]
    if observed.dtype.kind != "f" or x.dtype.kind != "f":
        return known
    values = distinct(observed)
    if not values.any():
        return known
    if observed.dtype == np.float16:
        return [*known, Precision("float16")]
    grids = _grids(x, values) or _input_grid(x)
    found = [each for each in grids if not _may_be_chance(each, x, observed)]
    if any(stated.output):  # 0.5000 was not rounded to one decimal
        found = [p._replace(output=stated.output) if any(p.output) else p for p in found]
    return [*known, *sorted(found, key=lambda each: np.mean(each.output_error(values)))]


def _grids(x: Array, values: Array) -> list[Precision]:
    """List the precisions whose grid holds every one of the values."""
    found = [half for half in map(Precision, HALF_TYPES) if half.is_on_grid(values).all()]
    shortest = Precision("float16", is_shortest=True)
    if not found and (values % 1).any() and shortest.is_on_grid(_some(values)).all():
        found.append(shortest)
    output = Printed.of(values)
    if any(output):
        # An input with fewer digits than the output was typed, and not printed with it.
        digits = output.digits or _MOST_DIGITS + 1
        is_fixed = output.step(values).max() < 2 * 10.0 ** -(output.decimals or 99)
        fewest = min(4, output.decimals or 4 if is_fixed else digits - 1), digits
        given = zip(Printed.of(distinct(x)), fewest, strict=True)
        rounded = Printed(*(n if n and n >= least else None for n, least in given))
        found.append(Precision("", output, rounded))
        found += [Precision(n, output, rounded) for n in HALF_TYPES if _was_half(values, output, n)]
    return found


def _input_grid(x: Array) -> list[Precision]:
    """The input may show fewer digits than the output, as when PyTorch printed only the input."""
    samples = distinct(x)
    printed = Printed.of(samples)
    # Whole numbers, and those with fewer decimals, were typed.
    if any(printed) and (samples % 1).any() and np.max(printed.step(samples)) < 2e-4:
        return [Precision("", printed, printed)]
    return []


def _may_be_chance(precision: Precision, x: Array, observed: Array) -> bool:
    """Say whether a faulty kernel could well give exact values that pass for rounded ones."""
    values = _independent(observed)
    steps = 2 * precision.output_error(values)
    # A kernel that drops the fraction is always close, and hits a step of 8 once in 8 times.
    if not (values % 1).any() and np.minimum(1, 1 / steps).prod() > 1e-4:
        return True
    # One that reads the wrong samples hits the grid about as often as the samples do. It also has
    # to come close, which is likely only if neighbouring samples are close.
    samples = _some(distinct(x))
    on_grid = (np.count_nonzero(precision.is_on_grid(samples)) + 1) / (samples.size + 1)
    width = np.max(steps + 2 * precision.input.step(values))
    close = min(1, width / _usual_gap(x))
    return bool((on_grid * close) ** values.size > 0.005)


def _independent(observed: Array) -> Array:
    """Leave out 0, which is on every grid, and the rest of a ramp, which follows its start."""
    values = observed[np.isfinite(observed) & (observed != 0)].astype(np.float64)
    _, first_with_each_gap = np.unique(np.diff(values, prepend=0), return_index=True)
    return np.unique(values[first_with_each_gap])


@np.errstate(all="ignore")
def _usual_gap(x: Array) -> float:
    """Return the median gap between unequal neighbours, along the axis where it is smallest."""
    medians = [abs(distinct(x)).max(initial=0)]  # a constant differs only from the padding
    for axis in range(x.ndim):
        gaps = abs(np.diff(x, axis=axis))
        gaps = gaps[np.isfinite(gaps) & (gaps > 0)]
        if gaps.size:
            medians.append(np.median(gaps))
    return float(min(medians)) or 1.0


def distinct(array: Array) -> Array:
    return np.unique(array[np.isfinite(array)]).astype(np.float64)


def _some(values: Array) -> Array:
    return values[:: 1 + values.size // 1000]


def _was_half(values: Array, printed: Printed, name: str) -> bool:
    """Say whether printed values lie nearer to a type's own than chance would put them."""
    step, stored = printed.step(values), to_half(values, name)
    is_near = abs(stored - values) <= 0.501 * step + 1e-7 * abs(values)
    chance = np.minimum(1, step / _step_in_type(values, name)).prod()
    return bool(chance < 0.01 and is_near.all() and (stored != values).any())
