"""Solve for a number in the arithmetic: a divisor, a scale, a zero point, a clamp or a width.

Before it is rounded, an output is linear in each of these. Every observed code therefore confines
the number to an interval, and the roundest number in all the intervals is the suspect.
"""

import dataclasses
import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from qpool_viz._engine.average import HALF_EVEN, clamp
from qpool_viz._engine.layer import Layer
from qpool_viz._engine.rounding import DIRECTIONS
from qpool_viz._engine.run import run
from qpool_viz._tools.models.rewrite.adaptive import fixed_pool
from qpool_viz.geometry import tap_counts
from qpool_viz.quant import Array, Quant

from . import bugs
from .evidence import View
from .suspects import code_bug, line_name, restore
from .theory import Settings, Suspect

_FINE = 2**16  # the steps for each code, in a mean that is not yet rounded
_WIDTHS = np.arange(2, 25)  # a wider multiplier is as good as a division
_ONES = 2.0 ** _WIDTHS[:, None]  # how 1 is stored at each width
_USUAL_WIDTHS = (8, 16, 15, 12, 10)
_MOST_POINTS = 2**14


def fitted_numbers(view: View) -> Iterator[Suspect]:
    """Yield changes to a prediction's numbers that bring most of it to the observed values."""
    layer = view.predicted.plan.layer
    finite = view.observed[np.isfinite(view.observed)]
    if not finite.size or (finite.size > 1 and finite.min() == finite.max()):
        return  # a constant output fits many numbers, and is evidence for none
    fit = _Fit(view)
    with np.errstate(all="ignore"):
        found = list(fit.clamps()) if finite.size > 1 else []  # any one value is some clamp
        if fit.y.size and layer.kind != "max":
            found += fit.divisors()
        if fit.y.size and not layer.quant:
            found += fit.padding_constants()
        if fit.y.size and layer.quant:
            found += map(fit.honoured, [*fit.zero_points(), *fit.scales()])
            found += fit.multipliers() if layer.kind != "max" else ()
    yield from found


def fitted_tails(layer: Layer, observed: Array) -> Iterator[Suspect]:
    """Yield the loops that would leave the constant end of an output unwritten."""
    planes = layer.layout.to_planes(observed)
    if not np.isfinite(stale := planes[(-1,) * planes.ndim].item()):
        return
    if layer.quant and not np.iinfo(layer.dtype).min <= stale <= np.iinfo(layer.dtype).max:
        return  # no buffer of codes holds that
    is_written = planes != stale
    for axis, size in enumerate(planes.shape):
        written = np.flatnonzero(is_written.any(tuple(set(range(planes.ndim)) - {axis})))
        if not written.size or not (tail := size - 1 - int(written[-1])):
            continue
        lines, widths = line_name(layer, axis), [8, 16, 4, 32, 2, 64]
        widths = [width for width in widths if size % width == tail]
        for rank, width in enumerate([*widths, -tail] if axis == 1 else [-tail, *widths]):
            bug = bugs.skips_tail(axis, lines, width, stale)
            yield code_bug(1.9 + rank / 50, bug, f"let the loop reach the last {lines}", 1)


def roundest(low: float, high: float) -> float:
    """Return the positive number with the fewest digits in an interval, or a power of 2 in it."""
    middle = (low + high) / 2
    power = 2.0 ** round(math.log2(middle))
    tried = [power, *(float(f"{middle:.{digits}g}") for digits in range(1, 9))]
    return next((number for number in tried if low <= number <= high), middle)


def _digits(number: float) -> int:
    is_power = math.frexp(number)[0] == 0.5
    return 1 if is_power else len(f"{number:.7e}".partition("e")[0].rstrip("0").replace(".", ""))


def _is_not(name: str) -> str:
    words = name.replace("out_", "output ") if "out_" in name else f"input {name}"
    return f"the {words.replace('_', ' ')} is {{now[{name}]}}, not {{was[{name}]}}"


def _number(cost: float, **settings: Any) -> Suspect:
    reason = ", and ".join(map(_is_not, settings))
    return Suspect(cost, reason, restore(*settings), settings, numbers=len(settings), brief=reason)


class _Fit:
    """The usable outputs of a view: `y` as observed, and `mean` before any rounding or clamp."""

    def __init__(self, view: View) -> None:
        self.view, self.tolerance, self.plan = view, view.tolerance, view.predicted.plan
        self.layer = layer = self.plan.layer
        self.quant, self.out = layer.quant or Quant(1.0, 0), layer.out_quant or Quant(1.0, 0)
        self.ratio = float(np.float32(self.quant.scale)) / float(np.float32(self.out.scale))
        observed = layer.layout.to_planes(view.observed).astype(float)
        means = layer.layout.to_planes(self._unrounded) / (_FINE if layer.quant else 1)
        divisors = np.ones(1) if layer.kind == "max" else self.plan.divisors()
        samples = np.ones(1) if layer.kind == "max" else tap_counts(self.plan.axes)[0]
        padding = tap_counts(self.plan.axes)[1]
        low, high = layer.clip or self._limits
        usable = (low < observed) & (observed < high) & np.isfinite(means) & (divisors != 0)
        step = 1 + int(usable.sum()) // _MOST_POINTS
        self.y, self.mean, self.divisor, self.samples, self.padding = (
            np.broadcast_to(values, usable.shape)[usable][::step]
            for values in (observed - self.out.zero_point, means, divisors, samples, padding)
        )
        # For floats: the largest error that the caller's tolerance and coarse data allow.
        self.allowed_error = view.tolerance + np.max(view.precision.output_error(self.y), initial=0)
        self.allowed_error += np.max(view.predicted.input_error(view.precision))
        self.steps = self.mean * self.ratio  # what `y` would be, if nothing were wrong

    @property
    def _limits(self) -> tuple[float, float]:
        dtype = self.layer.dtype
        return (np.iinfo(dtype).min, np.iinfo(dtype).max) if self.layer.quant else (-np.inf, np.inf)

    @cached_property
    def _unrounded(self) -> Array:
        plan, layer = self.plan, self.layer
        if layer.clip:
            layer = layer.replace(pool=layer.pool.replace(clip=None))
        if layer.quant:
            quants = {"quant": Quant(_FINE, layer.quant.zero_point), "out_quant": Quant(1.0, 0)}
            layer = layer.replace(dtype=np.dtype(np.int64), **quants)
        rules = dataclasses.replace(plan.rules, rounding=HALF_EVEN, overflow=clamp)
        choices = {**plan.choices, "rounding": "half_even"}
        plan = dataclasses.replace(plan, layer=layer, rules=rules, choices=choices)
        return run(self.view.predicted.x, plan)

    def _solve(self, target: Array, weight: Array) -> tuple[float, float] | None:
        """Return the interval of t in which t × weight rounds to most of the targets."""
        target, weight = target[abs(weight) > 1e-9], weight[abs(weight) > 1e-9]
        if not weight.size:
            return None
        guess = np.median((target / weight)[abs(weight) >= np.median(abs(weight))])
        errors = np.array([0.5, 1.0]) + self.tolerance + 1e-4  # to nearest, or by truncation
        if not self.layer.quant:
            errors = np.array([1e-4]) * np.median(abs(target)) + self.allowed_error
        is_near = abs(target - guess * weight) <= 2.5 * errors[-1]
        for kept in (np.ones_like(is_near), is_near) if is_near.mean() > 0.5 else ():
            centres = target[kept] / weight[kept]
            for reach in errors[:, None] / abs(weight[kept]):
                if (low := (centres - reach).max()) <= (high := (centres + reach).min()):
                    return float(low), float(high)
        return None

    def divisors(self) -> Iterator[Suspect]:
        adds_codes, zero_point = self.plan.rules.rounding.adds == "codes", self.quant.zero_point
        if not (adds_codes and zero_point):
            yield from self._divisors(self.y, self.steps, "sum", {})
        if zero_point and not self.layer.requantizes:
            roundings = bugs.CODES_HALF_EVEN, "codes_half_away", "codes_toward_zero"
            for rules in [{}] if adds_codes else [{"rounding": way} for way in roundings]:
                codes = self.y + zero_point, self.mean + zero_point
                yield from self._divisors(*codes, "sum of stored codes", rules)

    def _divisors(self, y: Array, mean: Array, what: str, rules: Settings) -> Iterator[Suspect]:
        solved = self._solve(y, mean * self.divisor)
        if not solved or solved[0] * solved[1] <= 0:
            return
        usual, near = max(1, int(np.median(abs(self.divisor)))), 2 / sum(solved)
        for divisor in {math.floor(near), math.ceil(near)} - {0}:
            if solved[0] <= 1 / divisor <= solved[1] and (self.divisor != divisor).any():
                # Where a scale is in play, a multiple of the right divisor is more likely that.
                is_scale = self.layer.requantizes and not (divisor % usual and usual % divisor)
                reason = f"every {what} is divided by the constant divisor {divisor}"
                fix = "In the kernel, divide each sum by the count of its own window."
                if self.layer.divisor_override:
                    fix = restore("divisor_override")
                settings, cost = partial(_with_divisor, divisor), 2.6 if is_scale else 1.9
                yield Suspect(cost, reason, fix, settings, rules, numbers=1, brief=reason)

    def padding_constants(self) -> Iterator[Suspect]:
        is_max, gain = self.layer.kind == "max", self.y - self.mean
        if is_max:
            won = self.y[(self.padding > 0) & (gain > self.allowed_error)]
            solved = self._solve(won, np.ones_like(won))
        else:
            solved = self._solve(gain, self.padding / self.divisor * self.plan.counts_padding)
        if solved and solved[0] * solved[1] > 0:
            low, high = sorted(map(abs, solved))
            fix = "let padding never win" if is_max else "pad with 0"
            for cost, size in (1.9, roundest(low, high)), (2.2, (low + high) / 2):
                bug = bugs.fills_padding(math.copysign(size, solved[0]), False, False)
                yield code_bug(cost, bug, fix, 1)

    def honoured(self, suspect: Suspect) -> Suspect:
        """Give a wrong quantization an effect, where the expected runtime ignores quantization."""
        rounding = self.plan.rules.rounding
        if "out_quant" not in self.plan.choices["ignores"] or rounding.adds != "codes":
            return suspect
        rules = {"ignores": (), "rounding": bugs.then_requantizes(rounding)}
        return dataclasses.replace(suspect, rules=rules)

    def zero_points(self) -> Iterator[Suspect]:
        through = -self.ratio * self.samples / self.divisor  # what the input's zero point adds
        own, out = self.quant.zero_point, self.out.zero_point
        for shift in self._shifts(np.ones_like(through)):
            yield _number(2.0 - 0.1 * (out + shift == 0), out_zero_point=out + shift)
        for shift in self._shifts(through):
            yield _number(2.05 - 0.2 * (own + shift == 0), zero_point=own + shift)
        for shift in self._shifts(through + 1) if own == out else ():
            both = dict.fromkeys(("zero_point", "out_zero_point"), own + shift)
            reason = "the zero point is {now[zero_point]}, not {was[zero_point]}"
            fix = restore(*both)
            if own + shift == 0:
                reason = "{who} ignores the zero point, as if it were 0 and not {was[zero_point]}"
                fix = "Subtract the zero point from each code, and add it back after rounding."
            yield Suspect(2.1, reason, fix, both, numbers=1, brief=reason)

    def _shifts(self, weight: Array) -> set[int]:
        if not (solved := self._solve(self.y - self.steps, weight)):
            return set()
        middle = sum(solved) / 2
        inside = range(math.ceil(solved[0]), math.floor(solved[1]) + 1)
        return {math.floor(middle), math.ceil(middle), *(inside if len(inside) < 6 else ())} - {0}

    def scales(self) -> Iterator[Suspect]:
        if found := list(self._scales(0)):
            yield from found
        elif len(np.unique(self.steps)) > 4 and np.corrcoef(self.steps, self.y)[0, 1] > 0.98:
            shift = round(np.polyfit(self.steps, self.y, 1)[1])
            pairs = [pair for near in range(shift - 3, shift + 4) for pair in self._scales(near)]
            yield from sorted(pairs, key=lambda suspect: suspect.cost)[:6]

    def _scales(self, shift: int) -> Iterator[Suspect]:
        solved = self._solve(self.y - shift, self.steps)
        if not solved or solved[0] <= 0 or solved[0] <= 1 <= solved[1]:
            return
        (low, high), also = solved, {"out_zero_point": self.out.zero_point + shift} if shift else {}
        scale, out_scale = self.quant.scale, self.out.scale
        for cost, name, number in (
            (1.85, "out_scale", roundest(out_scale / high, out_scale / low)),
            (1.9, "scale", roundest(scale * low, scale * high)),
            (2.2, "out_scale", float(f"{2 * out_scale / (low + high):.7g}")),
        ):
            yield _number(cost + 0.2 * _digits(number) + 1.5 * len(also), **{name: number}, **also)

    def clamps(self) -> Iterator[Suspect]:
        layer, observed = self.layer, self.view.observed
        unclamped = self._unrounded / (_FINE if layer.quant else 1) * self.ratio
        unclamped = np.clip(unclamped + self.out.zero_point, *self._limits)
        ends = np.nanmin(observed).item(), np.nanmax(observed).item()
        errors = 1.0 + self.tolerance if layer.quant else 1e-4 * abs(observed) + self.allowed_error
        if np.mean(abs(np.clip(unclamped, *ends) - observed) <= errors) <= 0.5:
            return
        margin = 0.5 if layer.quant else errors
        beyond = [bool(np.any(gap > margin)) for gap in (ends[0] - unclamped, unclamped - ends[1])]
        low, high = codes = [
            end if binds else None for end, binds in zip(ends, beyond, strict=True)
        ]
        if low is None and high is None:
            return
        reals = _real_bounds(codes, layer)
        name = {(0, None): " (a ReLU)", (0, 6): " (a ReLU6)", (None, 6): " (as by a ReLU6)"}
        fix = "Take the fused activation out, or give the expected pool the same clip."
        if layer.clip:
            fix = restore("clip")
        reason = f"the output is clamped {_span(*reals)}{name.get(reals, '')}"
        lifted = unclamped[ends[0] - unclamped > margin]
        if layer.kind == "max" and high is None and np.isneginf(lifted).all():
            reason = f"the kernel starts each maximum at {low:g}, and so never gives -inf"
            fix = "In the kernel, start each maximum at -inf."
        count = sum(beyond)
        yield Suspect(1.9, reason, fix, partial(_with_clip, reals), numbers=count)
        if layer.quant:
            yield Suspect(
                1.95 if reals in name else 1.85,
                f"the output codes are clamped {_span(low, high)}",
                "In the kernel, clamp only to the range of the type, and to the pool's own clip.",
                lambda layer: _with_clip(_real_bounds(codes, layer), layer),
                numbers=count,
            )

    def multipliers(self) -> Iterator[Suspect]:
        step = 1 + self.y.size // 1024
        y, mean, divisor = self.y[::step], self.mean[::step], self.divisor[::step]
        if not np.std(y - self.steps[::step]) < 1 + np.std(y) / 2 + abs(y).max() / 4:
            return
        counts, which = np.unique(divisor, return_inverse=True)
        total, zero_point = np.rint(mean * divisor), self.quant.zero_point
        sums = [(True, total, self.ratio, 0)]
        if zero_point and not self.layer.requantizes:
            sums.append((False, total + zero_point * divisor, 1.0, zero_point))
        for rank, (made_by, to_multiplier) in enumerate(bugs.TO_MULTIPLIER.items()):
            for centred, total, ratio, offset in sums:
                multipliers = np.vectorize(to_multiplier, [float])(ratio * _ONES / counts)
                products = multipliers[:, which] * total
                for shift in ("half_up", "down", "half_away", "toward_zero"):
                    codes = DIRECTIONS[shift][1](products, _ONES) - offset
                    is_right = (abs(codes - y) <= self.tolerance).all(axis=1)
                    if is_right[-3:].all():
                        continue  # the width plays no part
                    base = (
                        2.0 + 0.2 * bool(rank) + 0.1 * (shift != "half_up") + 0.05 * (not centred)
                    )
                    for bits in _WIDTHS[is_right].tolist():
                        order = (*_USUAL_WIDTHS, bits).index(bits)
                        rounding = bugs.short_multiplier(bits, made_by, shift, centred)
                        fix = "use a wider multiplier, such as Q31 with a 64-bit product"
                        if shift in ("down", "toward_zero"):
                            fix += ", and round the shift to the nearest integer"
                        brief = f"a width of {bits} bits" * (not rank and shift == "half_up")
                        yield code_bug(base + order / 50, rounding, fix, 1, brief)


def _sliding(layer: Layer) -> Settings:
    """An adaptive pool has no divisor or clip to set, but its fixed-kernel form has."""
    pool = fixed_pool(layer.axes) if layer.kind == "adaptive" else None
    return {"pool": pool} if pool else {}


def _with_divisor(divisor: int, layer: Layer) -> Settings:
    return {**_sliding(layer), "divisor_override": divisor}


def _with_clip(clip: Any, layer: Layer) -> Settings:
    return {**_sliding(layer), "clip": clip}


def _real_bounds(codes: list[Any], layer: Layer) -> tuple[Any, Any]:
    def real(code: Any) -> float | None:
        if code is None or layer.out_quant is None:
            return code if code is None else float(str(layer.dtype.type(code)))
        steps, scale = code - layer.out_quant.zero_point, layer.out_quant.scale
        low, high = (abs(steps) - 0.499) * scale, (abs(steps) + 0.499) * scale
        return steps and math.copysign(roundest(low, high), steps)

    return real(codes[0]), real(codes[1])


def _span(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"from above at {high:g}" if low is None else f"from below at {low:g}"
    return f"to {low:g}..{high:g}"
