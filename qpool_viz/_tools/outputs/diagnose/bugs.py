"""Mistakes that hand-written kernels have, as rules that `diagnose` can put in a dialect.

A `Bug` is written as a change to the input or the plan, after which the sound operator runs. It
gets the input as N, C, spatial, and `run`, which pools such an array by a plan.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from qpool_viz._dialects.accumulators import wraps
from qpool_viz._dialects.fixed_point import FixedPoint, multiply_and_shift
from qpool_viz._engine.average import HALF_EVEN, Rounding, Steps, Terms, clamp, round_once
from qpool_viz._engine.plan import Bug, Plan
from qpool_viz._engine.rounding import DIRECTIONS, toward_zero
from qpool_viz.geometry import AdaptiveAxis, Axis, per_window, tap_counts
from qpool_viz.pools import Pool
from qpool_viz.quant import Array, Quant, lowest

Run = Callable[[Array, Plan], Array]
Chosen = tuple[int, ...]  # the spatial axes that have the bug


def _bug(words: str, pool: Callable[[Array, Plan, Run], Array], in_plane: bool = True) -> Bug:
    def in_layout(x: Array, plan: Plan, run: Run) -> Array:
        layout = plan.layer.layout

        def run_planes(planes: Array, changed: Plan) -> Array:
            return layout.to_planes(run(layout.from_planes(planes), changed))

        with np.errstate(all="ignore"):
            planes = pool(layout.to_planes(x), plan, run_planes)
            return layout.from_planes(planes).astype(plan.layer.dtype)

    return Bug(words, in_layout, in_plane)


def _with_axes(plan: Plan, change: Callable[[Axis], Axis], chosen: Chosen = (0, 1, 2)) -> Plan:
    axes = tuple(change(a) if index in chosen else a for index, a in enumerate(plan.axes))
    return dataclasses.replace(plan, axes=axes)


def _with_layer(plan: Plan, **parts: Any) -> Plan:
    return dataclasses.replace(plan, layer=plan.layer.replace(**parts))


def _with_rules(plan: Plan, **rules: Any) -> Plan:
    return dataclasses.replace(plan, rules=dataclasses.replace(plan.rules, **rules))


def _moved(axis: Axis, /, **steps: int) -> Axis:
    moved: dict[str, Any] = {name: getattr(axis, name) + step for name, step in steps.items()}
    return dataclasses.replace(axis, **moved)


def _axes_bug(words: str, change: Callable[[Axis], Axis]) -> Bug:
    return _bug(words, lambda x, plan, run: run(x, _with_axes(plan, change)))


# Windows

COUNTS_ONE_END = (
    _axes_bug(
        "counts the padding before the input in the divisor, but not the padding after it",
        lambda axis: dataclasses.replace(axis, after=0),
    ),
    _axes_bug(
        "counts the padding after the input in the divisor, but not the padding before it",
        lambda axis: _moved(axis, before=-axis.before, shift=axis.before),
    ),
)
STARTS_AT_ZERO = _axes_bug(
    "does not subtract the padding from a window's start, so every window is shifted",
    lambda axis: _moved(axis, shift=-axis.before),
)
LOOPS_TOO_FAR = _axes_bug(
    "has a window loop that is off by one, and reads one tap too many on each axis",
    lambda axis: _moved(axis, kernel=1),
)


@dataclasses.dataclass(frozen=True)
class _RoundedDown(AdaptiveAxis):
    def window(self, output: Any) -> tuple[Any, Any]:
        start, stop = ((self.skipped + output + i) * self.whole // self.parts for i in (0, 1))
        return start - self.shift, stop - start


ENDS_ROUNDED_DOWN = _axes_bug(
    "rounds the end of an adaptive window down, not up, so that windows never overlap",
    lambda axis: (
        _RoundedDown(*dataclasses.astuple(axis)) if isinstance(axis, AdaptiveAxis) else axis
    ),
)


@cache
def fills_padding(mode: Any, into_overhang: bool, only_if_counted: bool) -> Bug:
    """Pad with a number, or by a mode of NumPy's, as a kernel does that clamps its indices."""

    def pool(x: Array, plan: Plan, run: Run) -> Array:
        def widths(axis: Axis) -> tuple[int, int]:
            return max(0, axis.before), max(0, axis.after) + axis.overhang * into_overhang

        def grown(axis: Axis) -> Axis:
            before, after = widths(axis)
            return _moved(axis, size=before + after, before=-before, after=-max(0, axis.after))

        if only_if_counted and not plan.counts_padding:
            return run(x, plan)
        way: Any = {"mode" if mode in modes else "constant_values": mode}
        padded = np.pad(x, [(0, 0), (0, 0), *map(widths, plan.axes)], **way)
        return run(padded, _with_axes(plan, grown))

    modes = {"edge": "by replicating the edge samples", "reflect": "by mirroring the input"}
    how = modes.get(mode) or f"with the constant {mode:g}"
    what = "padding and overhang" if into_overhang else "padding"
    return _bug(f"fills {'counted ' * only_if_counted}{what} {how}", pool)


@cache
def misses_edge(end: str, chosen: Chosen, lines: str, as_padding: bool) -> Bug:
    """Test `i > 0` for `i >= 0`, or `i < size - 1` for `i < size`."""

    def pool(x: Array, plan: Plan, run: Run) -> Array:
        x, quant = x.copy(), plan.layer.quant
        nothing = lowest(x.dtype) if plan.layer.kind == "max" else quant.zero_point if quant else 0
        for axis in chosen:
            np.moveaxis(x, axis + 2, 0)[0 if end == "first" else -1] = nothing
        if not as_padding:
            return run(x, plan)
        shortened = tuple(axis for axis in chosen if x.shape[axis + 2] > 1)  # none may be empty
        for axis in shortened:
            x = np.delete(x, 0 if end == "first" else -1, axis + 2)
        side = "before" if end == "first" else "after"
        return run(x, _with_axes(plan, lambda a: _moved(a, size=-1, **{side: 1}), shortened))

    effect = f"takes the {end} {lines} for padding" if as_padding else f"skips the {end} {lines}"
    return _bug(f"has a bounds test that is off by one, and {effect}", pool)


@cache
def leaves_edge_out(end: str, chosen: Chosen, lines: str) -> Bug:
    """Miss an edge, and count only the samples read. Without padding, no setting asks for that."""
    missing = misses_edge(end, chosen, lines, True)

    def pool(x: Array, plan: Plan, run: Run) -> Array:
        uncounted = plan.layer.pool.replace(count_include_pad=False)
        return np.asarray(missing.run(x, _with_layer(plan, pool=uncounted), run))

    effect = f"leaves the {end} {lines} out of both the sum and the divisor"
    return Bug(f"has a bounds test that is off by one, and {effect}", pool)


@cache
def reads_past_end(chosen: Chosen, lines: str, into_overhang: bool) -> Bug:
    """Test `i <= size` for `i < size`. Past the whole tensor, memory is taken to hold 0."""

    def pool(x: Array, plan: Plan, run: Run) -> Array:
        layout = plan.layer.layout
        open_ends = tuple(i for i in chosen if into_overhang or plan.axes[i].after > 0)
        stored = np.ascontiguousarray(layout.from_planes(x))
        memory = np.pad(stored.ravel(), (0, 3 * x.size))
        shape = layout.resized([n + (i in open_ends) for i, n in enumerate(x.shape[2:])]).shape
        strides = [x.itemsize * math.prod(stored.shape[i + 1 :]) for i in range(stored.ndim)]
        seen = layout.to_planes(np.ndarray(shape, x.dtype, memory, strides=strides))
        grown = _with_axes(plan, lambda a: _moved(a, size=1, after=-(a.after > 0)), open_ends)
        return run(seen, grown)

    words = f"has a bounds test that is off by one, and reads one {lines} past the input's end"
    return _bug(words, pool, in_plane=False)


# Memory


@cache
def skips_tail(axis: int, lines: str, width: int, stale: float) -> Bug:
    """Leave what follows the last whole group unwritten. A negative width skips that many."""

    def pool(x: Array, plan: Plan, run: Run) -> Array:
        y = run(x, plan)
        size = y.shape[axis]
        np.moveaxis(y, axis, 0)[max(0, size + width) if width < 0 else size - size % width :] = (
            stale
        )
        return y

    tail = f"the tail {lines}s after the last whole group of {width}"
    if width < 0:
        tail = f"the last {lines}" if width == -1 else f"the last {-width} {lines}s"
    return _bug(f"skips {tail}, where the output stays {stale:g}", pool, in_plane=False)


class LayoutSwap(Bug):
    """A bug that scrambles the whole output."""


@cache
def swaps_layout(given: str, taken: str, of_input: bool, of_output: bool) -> Bug:
    order = [given.index(letter) for letter in taken]

    def misread(array: Array) -> Array:
        return array.reshape([array.shape[i] for i in order]).transpose(np.argsort(order))

    def pool(x: Array, plan: Plan, run: Run) -> Array:
        y = run(misread(x) if of_input else x, plan)
        return y.transpose(order).reshape(y.shape) if of_output else y

    verbs = ["reads the input"] * of_input + ["writes the output"] * of_output
    words = f"swaps the layout: it {' and '.join(verbs)} as {taken}, not {given}"
    return LayoutSwap(words, pool, stays_in_plane=False)


@cache
def misreads_sign(dtype: str, throughout: bool) -> Bug:
    other = np.dtype(dtype[1:] if dtype.startswith("u") else f"u{dtype}")

    def recast(quant: Quant | None) -> Quant | None:
        if quant is None or other.itemsize > 1:  # Quant has no uint16 zero points
            return quant
        return Quant(quant.scale, int(np.array(quant.zero_point).astype(other)))

    def pool(x: Array, plan: Plan, run: Run) -> Array:
        if throughout:
            quants = recast(plan.layer.quant), recast(plan.layer.out_quant)
            plan = _with_layer(plan, dtype=other, quant=quants[0], out_quant=quants[1])
        return run(x.view(other).astype(other if throughout else np.int32), plan)

    signs = ("unsigned", "signed") if other.kind == "i" else ("signed", "unsigned")
    verb = "reads and writes" if throughout else "reads"
    return _bug(f"{verb} the {signs[0]} {dtype} codes as {signs[1]} {other}", pool)


# Sums and divisions


@cache
def divides_each(direction: str, centred: bool) -> Bug:
    words, to_integer = DIRECTIONS[direction]

    def pool(x: Array, plan: Plan, run: Run) -> Array:
        assert plan.layer.quant
        zero_point, divisors = plan.layer.quant.zero_point, plan.divisors()
        offset, plain = zero_point * centred, Quant(1.0, 0)
        adding = _with_layer(
            plan,
            pool=Pool(1, divisor_override=1),
            dtype=np.dtype(int),
            quant=plain,
            out_quant=plain,
        )
        choices = {**plan.choices, "rounding": "half_even"}
        adding = dataclasses.replace(adding, choices=choices, vector_rounding=None)
        adding, means = (
            _with_rules(adding, rounding=HALF_EVEN, overflow=clamp),
            np.array(zero_point),
        )
        padding = tap_counts(plan.axes)[1] * plan.counts_padding
        for divisor in np.unique(divisors[divisors != 0]):
            share, fill = (
                to_integer((codes - offset) * np.sign(divisor), abs(divisor))
                for codes in (x.astype(int), np.array(zero_point))
            )
            total = run(share, adding) + padding * fill + offset
            means = np.where(divisors == divisor, total, means)
        # A pool of single cells does the requantizing and the clamp.
        cells = _with_axes(plan, lambda axis: Axis(axis.outputs, 1, outputs=axis.outputs))
        single = Pool(1, clip=getattr(plan.layer.pool, "clip", None))
        means = np.broadcast_to(means, (*x.shape[:2], *plan.spatial))
        return run(means, _with_layer(cells, pool=single))

    what = "sample" if centred else "sample's stored code"
    rounding = "down" if direction == "down" else words
    return _bug(f"divides each {what} before the sum, rounding {rounding}", pool)


@cache
def adds_in(dtype: str) -> Bug:
    return _bug(
        f"adds the codes in {dtype}, which overflows and wraps",
        lambda x, plan, run: run(x, _with_rules(plan, accumulator=wraps(dtype))),
    )


def _by_running_sum(x: Array, plan: Plan, run: Run) -> Array:
    sums = x.astype(np.float32)
    for index, axis in enumerate(plan.axes, 2):
        running = np.insert(sums.cumsum(index), 0, 0, index)
        start = axis.counts.first_sample.clip(0, axis.size)
        sums = running.take(start + axis.counts.samples, index) - running.take(start, index)
    return np.clip(sums / plan.divisors(), *plan.layer.clip or (-np.inf, np.inf))


RUNNING_SUM = _bug(
    "takes differences of a float32 running sum, which loses small samples after a huge one",
    _by_running_sum,
)


def _on_codes(steps: Callable[[Terms], Steps], terms: Terms) -> Steps:
    """Average the stored codes, and requantize that rounded mean if there is a need."""
    for step in steps(terms._replace(out_scale=terms.scale, out_zero_point=0)):
        if step[0] != "zero point":
            yield step
    if terms.requantizes:
        yield "centre", "{x} - {zero_point}", (centred := step[2] - terms.zero_point)
        rest = round_once(terms._replace(total=centred, divisor=np.ones(1, int)))
        yield from (step for step in rest if step[0] != "divide")


def _rounding(words: str, steps: Callable[[Terms], Steps], centred: bool) -> Rounding:
    if centred:
        return Rounding(words, steps)
    return Rounding(f"adds the stored codes, and {words}", partial(_on_codes, steps), "codes")


CODES_HALF_EVEN = _rounding("rounds their mean, ties to even", round_once, centred=False)


@cache
def then_requantizes(rounding: Rounding) -> Rounding:
    """Extend a rounding of the stored codes, which knows no scale or zero point."""
    words = f"{rounding.words}, then requantizes"
    return Rounding(words, partial(_on_codes, rounding.steps), "codes")


@cache
def adds_half(in_integers: bool, centred: bool) -> Rounding:
    """Add half and truncate, which rounds to the nearest integer only from 0 upward."""

    def to_integer(n: Array, d: Array) -> Array:
        return toward_zero(n + d // 2, d) if in_integers else toward_zero(2 * n + d, 2 * d)

    code = "(sum + n / 2) / n" if in_integers else "(int)(mean + 0.5)"
    steps = partial(round_once, words=f"as {code}", to_integer=to_integer)
    words = f"computes {code} in C, which truncates toward zero and so is wrong for negative sums"
    return _rounding(words, steps, centred)


TO_MULTIPLIER: dict[str, Callable[[Any], int]] = {
    "round": lambda exact: math.floor(2 * exact + 1) // 2,
    "floor": math.floor,
    "ceil": math.ceil,
}


@cache
def short_multiplier(bits: int, made_by: str, shift: str, centred: bool) -> Rounding:
    """`FixedPoint`, or a variation with another multiplier or on the stored codes."""
    if made_by == "round" and centred:
        return FixedPoint(bits, shift)

    def steps(terms: Terms) -> Steps:
        exact = terms.ratio * 2**bits
        return multiply_and_shift(
            terms, lambda divisor: (TO_MULTIPLIER[made_by](exact / divisor), bits), origin, shift
        )

    origin = f"{made_by}(2^{bits} / {{divisor}})"
    words = f"multiplies by {made_by}(2^{bits} / divisor), shifts right by {bits} and rounds "
    return _rounding(words + DIRECTIONS[shift][0], steps, centred)


# Maxima


@cache
def starts_at(start: float, name: str) -> Bug:
    return _bug(
        f"starts each maximum at {name}, so no output is lower",
        lambda x, plan, run: run(np.maximum(x, x.dtype.type(start)), plan),
    )


STARTS_AT_LOWEST_FLOAT32 = _bug(
    "starts each maximum at -3.4e38, the lowest finite float32, and so never gives -inf",
    lambda x, plan, run: np.maximum(run(x, plan), np.finfo(np.float32).min),
)


@cache
def zero_outside(is_real_zero: bool) -> Bug:
    def pool(x: Array, plan: Plan, run: Run) -> Array:
        zero = plan.layer.quant.zero_point if plan.layer.quant and is_real_zero else 0
        reaches_out = per_window(a.counts.samples == a.counts.taps for a in plan.axes) == 0
        rival = np.where(reaches_out, zero, lowest(x.dtype))
        return run(x, _with_rules(plan, max_padding=lambda *_: rival))

    zero = "real zero" if is_real_zero else "code 0"
    return _bug(f"pads a max pool with {zero}, in the overhang too, which can win", pool)
