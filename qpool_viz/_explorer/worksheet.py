"""The working behind a block of outputs, written out with its real numbers."""

import itertools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from qpool_viz._engine.average import fills
from qpool_viz._engine.plan import Plan
from qpool_viz._engine.run import run, steps
from qpool_viz.geometry import tap_counts
from qpool_viz.quant import Array

Index = tuple[int, ...]
# Its text and its kind: "", a kind of tap, "divisor", "value", or "same" for an unchanged one.
Term = tuple[str, str]
Line = tuple[str, list[Term]]  # a stage, and the terms whose texts make up its working
MOST_TERMS = 16
_FLOAT32_STEP = 2.0**-23  # between neighbours, relative to their size
_EQUALITIES = ("divide", "rescale", "zero point", "centre", "dequantize", "multiply")


def number(value: Any) -> str:
    """Write a number briefly, but never so that it passes for a tie or a whole number."""
    if isinstance(value, int | np.integer):
        return str(value)
    brief = f"{value + 0.0:.6g}"
    if math.isfinite(value) and (2 * float(brief)).is_integer() and float(brief) != float(value):
        return str(value).removesuffix(".0")
    return "NaN" if brief == "nan" else brief


def real(value: Any) -> str:
    return f"{value + 0.0:.6g}".replace("nan", "NaN")


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def terms_text(terms: Iterable[Term]) -> str:
    return "".join(text for text, _ in terms)


def working_text(title: str, lines: Iterable[Line]) -> str:
    rows = (f"  {stage:<10} {terms_text(terms)}" for stage, terms in lines)
    return "\n".join([title, *rows])


class Worksheet:
    """Works out some outputs of one plane, and keeps every step.

    A step's wording may name `{x}`, `{divisor}`, the scales and the zero points. A step whose
    stage starts with "_" prints no line: it gives later wordings a value, as "_shift" does
    for `{shift}`.
    """

    def __init__(self, plane: Array, plan: Plan, channel: int, block: Sequence[range]) -> None:
        self.plane, self.block, self.plan = plane, block, plan.plane(channel).crop(block)
        shape = (1, 1, *self.plan.spatial)
        with np.errstate(all="ignore"):
            worked = [
                (stage, words, np.broadcast_to(values, shape).ravel())
                for stage, words, values in steps(plane[None, None], self.plan)
            ]
        if bug := self.plan.rules.bug:
            worked += [("bug", f"but it {bug.words}", run(plane, self.plan).ravel())]
        self._steps = [s for s in worked if s[0] != "divisor" and not s[0].startswith("_")]
        self._named = {
            s.strip("_"): v.tolist() for s, _, v in worked if s == "divisor" or s[0] == "_"
        }
        self.divisors: list[int] = self._named.get("divisor", [])  # a max pool has none
        self.values: Array = self._steps[-1][2]
        self.indices: list[Index] = list(itertools.product(*block))
        self._write = number if plan.layer.quant else real
        self.zero_point = plan.layer.quant.zero_point if plan.layer.quant else 0
        self.winners = [] if self.divisors else list(map(self._winner, range(len(self.indices))))

    def small_print(self, position: int) -> str:
        if self.divisors:
            return f"÷{self.divisors[position]}"
        return "★" + ",".join(map(str, self.winners[position] or ["none"]))

    def lines(self, position: int) -> list[Line]:
        """Write out the output at `indices[position]`."""
        value, layer = self._texts[0][position], self.plan.layer
        if layer.kind == "max":
            is_empty = not self.tap_counts[position][0]
            lines = self._maximum_lines(position, value)
        else:
            is_empty = not self.divisors[position]
            lines = [
                ("sum", [*self._summands(position), (" = ", ""), (value, "value")]),
                ("divisor", self._divisor_terms(position)),
            ]
        if not is_empty and self._is_moved_by_float32(position):
            lines += self._float32_lines
        named = {name: values[position] for name, values in self._named.items()}
        for (stage, words), texts in zip(self._wordings, self._texts[1:], strict=True):
            previous, value = value, texts[position]
            # An empty window has no mean to round, and the others need no stand-in for one.
            is_skipped = is_empty and layer.quant and stage not in ("clip", "bug")
            if is_empty if stage == "empty" else not is_skipped:
                result = value, "same" if value == previous else "value"
                lines.append((stage, [(words.format(x=previous, **named), ""), result]))
        if quant := layer.out_quant:
            meaning = real((int(value) - quant.zero_point) * self._scales["out_scale"])
            working = f"{_minus(value, quant.zero_point)} × {self._constants['out_scale']} = "
            lines.append(("real value", [(working, ""), (meaning, "value")]))
        return lines

    def _is_moved_by_float32(self, position: int) -> bool:
        """Say whether the mean misses a tie or a whole number by only the scales' own rounding."""
        if not self._float32_lines:
            return False
        scale, out_scale = map(Fraction, self._scales.values())
        total = float(self._steps[0][2][position])
        if not math.isfinite(total):
            return False
        mean = Fraction(total) / (self.divisors[position] if self.divisors else 1)
        adds = self.plan.rules.rounding.adds if self.divisors else "codes"
        if adds == "codes":
            mean -= self.zero_point
        halves = 2 * mean * (1 if adds == "reals" else scale) / out_scale
        return 0 < abs(halves - round(halves)) <= abs(halves) * _FLOAT32_STEP

    @cached_property
    def _float32_lines(self) -> list[Line]:
        """Write out each scale that float32 cannot hold, unless the two scales cancel."""
        if len(set(self._scales.values())) < 2:
            return []
        held = [
            f"the {name} {np.float32(scale)!s} is held as {scale!r}"
            for name, scale in zip(("scale", "output scale"), self._scales.values(), strict=True)
            if float(str(np.float32(scale))) != scale
        ]
        return [("float32", [(", and ".join(held), "")])] if held else []

    def _winner(self, position: int) -> Index | None:
        """Return the index of a window's largest sample, or the first of several, if one wins."""
        runs = self.sample_runs(position)
        window = self.plane[tuple(slice(run.start, run.stop, run.step) for run in runs)]
        if not all(runs):
            return None
        if self.plan.rules.nan_samples == "skip":
            window = np.where(np.isnan(window), -np.inf, window)
        results = {stage: values[position] for stage, _, values in self._steps}
        if results.get("padding", results["max"]) > results["max"]:
            return None  # a runtime has let the padding win
        nans = np.flatnonzero(np.isnan(window))  # as in PyTorch, the last of these wins
        best = np.unravel_index(nans[-1] if nans.size else window.argmax(), window.shape)
        return tuple(run[i] for run, i in zip(runs, best, strict=True))

    @cached_property
    def _texts(self) -> list[list[str]]:
        # float32 keeps its type so that it prints with its own digits.
        columns = (v if v.dtype == np.float32 else v.tolist() for _, _, v in self._steps)
        return [list(map(self._write, values)) for values in columns]

    @cached_property
    def _scales(self) -> dict[str, float]:
        layer = self.plan.layer
        named = {"scale": layer.quant, "out_scale": layer.out_quant}
        return {name: float(np.float32(quant.scale)) for name, quant in named.items() if quant}

    @cached_property
    def _constants(self) -> dict[str, object]:
        layer = self.plan.layer
        named = {"zero_point": layer.quant, "out_zero_point": layer.out_quant}
        zero_points = {name: _bracket(quant.zero_point) for name, quant in named.items() if quant}
        return zero_points | {name: real(scale) for name, scale in self._scales.items()}

    @cached_property
    def _wordings(self) -> list[tuple[str, str]]:
        fixed = {"divisor": 1, **{n: f"{{{n}}}" for n in ("x", *self._named)}, **self._constants}
        return [
            (stage, f"{words.format(**fixed)} {'=' if stage in _EQUALITIES else '->'} ")
            for stage, words, _ in self._steps[1:]
        ]

    @cached_property
    def tap_counts(self) -> list[tuple[int, int, int]]:
        counts = (taps.ravel().tolist() for taps in tap_counts(self.plan.axes))
        return list(zip(*counts, strict=True))

    def sample_runs(self, position: int) -> list[range]:
        """Return a window's samples along each axis."""
        runs = []
        for axis, at, block in zip(self.plan.axes, self.indices[position], self.block, strict=True):
            first, samples = axis.counts.first_sample, axis.counts.samples
            start, length = first.item(at - block.start), samples.item(at - block.start)
            runs.append(range(start, start + length * axis.dilation, axis.dilation))
        return runs

    def _samples(self, position: int) -> list[str]:
        """Write a window's samples, or the first few of a large window."""
        samples = self.tap_counts[position][0]
        shown = samples if samples <= MOST_TERMS else MOST_TERMS // 2
        indices = itertools.product(*(run[:shown] for run in self.sample_runs(position)))
        texts = [self._term(self.plane.item(at)) for at in itertools.islice(indices, shown)]
        rest = [f"... ({samples - shown:,} more samples)"] if shown < samples else []
        return [*filter(None, texts), *rest]

    def _summands(self, position: int) -> list[Term]:
        _, padding, overhang = self.tap_counts[position]
        terms = [(text, "sample")] if (text := " + ".join(self._samples(position))) else []
        for kind, taps in (("padding", padding), ("overhang", overhang)):
            if taps and (fill := self._fill_terms[kind]):
                terms.append((f"{taps:,} {kind} × {fill}", kind))
        return joined(terms, " + ") or [("nothing", "")]

    def _maximum_lines(self, position: int, value: str) -> list[Line]:
        _, padding, overhang = self.tap_counts[position]
        samples, winner = ", ".join(self._samples(position)), self.winners[position]
        can_win = bool(padding and self.plan.rules.max_padding)
        outcome: list[Term] = [("the padding", "padding") if can_win else ("none", "")]
        if winner:
            outcome = [(f"the sample at {list(winner)}", "sample")]
        taps = {"padding": 0 if can_win else padding, "overhang": overhang}
        losers = [(f"{amount:,} {kind}", kind) for kind, amount in taps.items() if amount]
        if losers:
            outcome += [(" (", ""), *joined(losers, " and "), (" cannot win)", "")]
        working = [("max(", ""), (samples, "sample"), (") = ", ""), (value, "value")]
        return [("maximum", working), ("winner", outcome)]

    def _term(self, value: float) -> str:
        quant, rules = self.plan.layer.quant, self.plan.rules
        if quant is None and math.isnan(value) and rules.nan_samples == "skip":
            return ""
        if self.plan.layer.kind == "max":
            return self._write(value)
        if quant is None:
            return _bracket(real(value))
        if rules.rounding.adds == "reals":
            return _bracket(real((value - quant.zero_point) * self._scales["scale"]))
        is_centred = rules.rounding.adds == "centred"
        return _minus(value, quant.zero_point) if is_centred else _bracket(value)

    @cached_property
    def _fill_terms(self) -> dict[str, str]:
        """What one tap of each kind adds, or nothing if it stays out of the sum."""
        plan, zero_point = self.plan, self.zero_point
        padding, overhang = fills(plan.layer, plan.rules)
        terms = {
            "padding": self._term(padding + zero_point) if plan.counts_padding else "",
            "overhang": self._term(overhang + zero_point) if plan.counts_overhang else "",
        }
        if overhang and not plan.counts_overhang:
            is_real = plan.rules.rounding.adds == "reals"
            terms["overhang"] = _bracket(
                real(overhang * self._scales["scale"]) if is_real else overhang
            )
        return terms

    def _divisor_terms(self, position: int) -> list[Term]:
        samples, padding, overhang = self.tap_counts[position]
        plan, divisor = self.plan, self.divisors[position]
        value = str(divisor), "divisor"
        counted, uncounted, total = [(count(samples, "sample"), "sample")], list[Term](), samples
        for kind, taps, counts in (
            ("padding", padding, plan.counts_padding),
            ("overhang", overhang, plan.counts_overhang),
        ):
            if taps:
                (counted if counts else uncounted).append((f"{taps:,} {kind}", kind))
                total += taps * counts
        if plan.layer.divisor_override is not None:
            every = joined(counted + uncounted, ", ")
            return [value, (", from divisor_override (taps: ", ""), *every, (")", "")]
        skipped = f" - {total - divisor} NaN" if total != divisor else ""
        rest = [(" (", ""), *joined(uncounted, " and "), (" not counted)", "")] if uncounted else []
        return [*joined(counted, " + "), (f"{skipped} = ", ""), value, *rest]


def joined(terms: list[Term], separator: str) -> list[Term]:
    return [part for term in terms for part in ((separator, ""), term)][1:]


def _bracket(value: object) -> str:
    text = str(value)
    return f"({text})" if text.startswith("-") else text


def _minus(code: object, zero_point: int) -> str:
    return f"({code}{-zero_point:+})" if zero_point else _bracket(code)
