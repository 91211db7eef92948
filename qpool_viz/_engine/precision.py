"""How finely some floats are known: printed to a few digits, or stored in 16 bits.

An array does not say where its values have been, so this is read from the values themselves. If
every one of them lies on a coarse grid, each may have been rounded by up to half a step of it.
"""

from typing import Any, NamedTuple

import numpy as np

from qpool_viz.quant import Array

# The bits of each type's significand, and the exponent of its smallest step.
HALF_TYPES = {"float16": (11, -24), "bfloat16": (8, -133)}
_MOST_DIGITS = 6  # as %g prints


@np.errstate(all="ignore")
def to_half(values: Array, name: str) -> Array:
    """Round to float16 or bfloat16, and give the result as float32."""
    if name == "float16":
        return values.astype(np.float16).astype(np.float32)
    step = _step_in_type(values, name)
    return np.asarray(np.rint(values / step) * step, np.float32)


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
        counts = range(1 if are_many else 2, _MOST_DIGITS + 1) if has_fractions else ()
        decimals = next((n for n in counts if cls(n).holds(values)), None)
        counts = range(3 if are_many and has_fractions else 5, _MOST_DIGITS + 1)
        return cls(decimals, next((n for n in counts if cls(None, n).holds(values)), None))

    @np.errstate(all="ignore")
    def step(self, values: Array) -> Any:
        step = np.float64(0 if self.decimals is None else 10.0**-self.decimals)
        if self.digits is None:
            return step
        return np.maximum(step, 10.0 ** (np.floor(np.log10(abs(values))) + 1 - self.digits))

    @np.errstate(all="ignore")
    def holds(self, values: Array) -> bool:
        step = self.step(values := values[values != 0])
        is_coarse = (step > 1e-6 * abs(values)).any()  # any float32 fits a finer grid
        rounded = np.rint(values / step) * step
        return is_coarse and np.array_equal(np.float32(rounded), np.float32(values))

    @property
    def words(self) -> str:
        if self.decimals is None or (self.digits and self.decimals > self.digits):
            return f"{self.digits} significant digits"
        return f"{self.decimals} decimal{'s' * (self.decimals > 1)}"


class Precision(NamedTuple):
    """What an output and its input may have been through. The default is nothing."""

    half: str = ""  # the 16-bit type of the device
    output: Printed = Printed()
    input: Printed = Printed()
    is_shortest: bool = False  # NumPy prints the fewest digits that tell two float16 apart

    @property
    def words(self) -> str:
        printed = f"printed to {self.output.words}" * any(self.output)
        printed += "as NumPy prints it" * self.is_shortest
        return " ".join(filter(None, (self.half or "values" * bool(printed), printed)))

    def output_error(self, observed: Array) -> Any:
        """Return how far rounding may have moved each value."""
        stored = _step_in_type(observed, self.half) if self.half else 0
        return (stored * (1 + self.is_shortest) + self.output.step(observed)) / 2

    @np.errstate(all="ignore")
    def input_error(self, x: Array) -> Array:
        """Return how far each sample may lie from the one that was really pooled."""
        stored = abs(x - to_half(x, self.half)) if self.half else np.zeros(x.shape)
        # A whole half step on every sample would excuse a whole last digit, and never happens.
        return np.where(np.isfinite(error := stored + 0.45 * self.input.step(x)), error, 0)


EXACT = Precision()


def precisions(x: Array, observed: Array) -> list[Precision]:
    """List the precisions that an output of floats may have, from exact to the coarsest."""
    if observed.dtype.kind != "f" or x.dtype.kind != "f":
        return [EXACT]
    if not (values := _distinct(observed)).any():
        return [EXACT]
    if observed.dtype == np.float16:
        return [EXACT, Precision("float16")]
    found = [Precision(name) for name in HALF_TYPES if _is_half(values, name)]
    if not found and (values % 1).any() and _is_shortest(values[:: 1 + values.size // 1000]):
        found.append(Precision("float16", is_shortest=True))
    if any(output := Printed.of(values)):
        # An input with fewer digits than the output was typed, and not printed with it.
        digits = output.digits or _MOST_DIGITS + 1
        is_fixed = output.step(values).max() < 2 * 10.0 ** -(output.decimals or 99)
        fewest = min(4, output.decimals or 4 if is_fixed else digits - 1), digits
        given = zip(Printed.of(_distinct(x)), fewest, strict=True)
        rounded = Printed(*(n if n and n >= least else None for n, least in given))
        found.append(printed := Precision("", output, rounded))
        found += [printed._replace(half=n) for n in HALF_TYPES if _was_half(values, output, n)]
    return [EXACT, *sorted(found, key=lambda found: np.mean(found.output_error(values)))]


def _distinct(array: Array) -> Array:
    return np.unique(array[np.isfinite(array)]).astype(np.float64)


def _is_half(values: Array, name: str) -> bool:
    """Small whole numbers fit a 16-bit type by themselves, so they are no sign of one."""
    is_sign = (values % 1).any() or _chance(values, 1, name) < 1e-4
    return bool(is_sign and (to_half(values, name) == values).all())


def _is_shortest(values: Array) -> bool:
    written = to_half(values, "float16").astype(np.float16).astype(str)
    return np.array_equal(written.astype(np.float32), np.float32(values))


def _chance(values: Array, step: Any, name: str) -> float:
    """Return how likely it is that values on a grid of this step all fit a 16-bit type."""
    return float(np.minimum(1, step / _step_in_type(values, name)).prod())


def _was_half(values: Array, printed: Printed, name: str) -> bool:
    """Say whether printed values lie nearer to a type's own than chance would put them."""
    step, stored = printed.step(values), to_half(values, name)
    is_near = abs(stored - values) <= 0.501 * step + 1e-7 * abs(values)
    return bool(_chance(values, step, name) < 0.01 and is_near.all() and (stored != values).any())
