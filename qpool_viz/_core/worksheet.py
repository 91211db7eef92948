"""The working behind a block of outputs, written out with its real numbers."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .arithmetic import fills, work_out
from .inputs import Array
from .plan import Plan
from .rounding import ROUNDINGS

Index = tuple[int, ...]
Line = tuple[str, str]  # the stage, and its working
MOST_TERMS = 16
_EQUALITIES = ("divide", "rescale", "zero point")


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


class Worksheet:
    """Works out some outputs of one plane, and keeps every step."""

    def __init__(self, plane: Array, plan: Plan, channel: int, block: Sequence[range]) -> None:
        self.plane, self.block, self.plan = plane, block, plan.crop(block)
        self._rounding = plan.rounding_of(channel)
        with np.errstate(all="ignore"):
            divisors, steps = work_out(plane[None, None], self.plan, self._rounding)
            self._steps = [(stage, words, values.ravel()) for stage, words, values in steps]
        self.divisors: list[int] = divisors.ravel().tolist()
        self.values: Array = self._steps[-1][2]
        self.indices: list[Index] = list(itertools.product(*block))
        self._write = number if plan.layer.quant else real

    def lines(self, position: int) -> list[Line]:
        """Write out the output at `indices[position]`."""
        divisor = self.divisors[position]
        value = self._texts[0][position]
        lines = [
            ("sum", f"{self._terms(position)} = {value}"),
            ("divisor", self._divisor_words[self._tap_counts[position], divisor]),
        ]
        for (stage, words), texts in zip(self._wordings, self._texts[1:], strict=True):
            previous, value = value, texts[position]
            if stage == "empty" and divisor:
                continue
            if divisor or not self.plan.layer.quant or stage == "empty":
                lines.append((stage, words.format(x=previous, divisor=divisor, value=value)))
        if quant := self.plan.layer.out_quant:
            meaning = real((int(value) - quant.zero_point) * self._scales["out_scale"])
            steps = _minus(value, quant.zero_point)
            lines.append(("means", f"{steps} × {self._constants['out_scale']} = {meaning}"))
        return lines

    @cached_property
    def _texts(self) -> list[list[str]]:
        texts = []
        for _, _, values in self._steps:
            # float32 keeps its type so that it prints with its own digits.
            items = values if values.dtype == np.float32 else values.tolist()
            written = {item: self._write(item) for item in set(items)}
            texts.append([written.get(item, "NaN") for item in items])
        return texts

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
    def _wordings(self) -> list[Line]:
        fixed = {"x": "{x}", "divisor": "{divisor}", **self._constants}
        return [
            (stage, f"{words.format(**fixed)} {'=' if stage in _EQUALITIES else '->'} {{value}}")
            for stage, words, _ in self._steps[1:]
        ]

    @cached_property
    def _tap_counts(self) -> list[tuple[int, int, int]]:
        return list(zip(*(taps.ravel().tolist() for taps in self.plan.tap_counts()), strict=True))

    @cached_property
    def _first_samples(self) -> list[tuple[range, ...]]:
        """For each window, its leading samples along each axis."""
        runs = [
            [
                range(first, first + min(taps, MOST_TERMS) * axis.dilation, axis.dilation)
                for first, taps in zip(
                    axis.first_sample.tolist(), axis.samples.tolist(), strict=True
                )
            ]
            for axis in self.plan.axes
        ]
        return list(itertools.product(*runs))

    @cached_property
    def _sample_terms(self) -> dict[Index, str]:
        return {}

    def _terms(self, position: int) -> str:
        samples, padding, overhang = self._tap_counts[position]
        shown = samples if samples <= MOST_TERMS else MOST_TERMS // 2
        known = self._sample_terms
        terms = [
            known.get(index) or known.setdefault(index, self._term(self.plane.item(index)))
            for index in itertools.islice(itertools.product(*self._first_samples[position]), shown)
        ]
        if shown < samples:
            terms.append(f"... ({samples - shown:,} more samples)")
        for kind, taps in (("padding", padding), ("overhang", overhang)):
            if taps and (fill := self._fill_terms[kind]):
                terms.append(f"{taps:,} {kind} × {fill}")
        return " + ".join(filter(None, terms)) or "nothing"

    def _term(self, value: float) -> str:
        quant = self.plan.layer.quant
        if quant is None:
            skipped = math.isnan(value) and self.plan.rules["nan_samples"] == "skip"
            return "" if skipped else _bracket(real(value))
        adds = ROUNDINGS[self._rounding].adds
        if adds == "reals":
            return _bracket(real((value - quant.zero_point) * self._scales["scale"]))
        return _minus(value, quant.zero_point) if adds == "centred" else _bracket(value)

    @cached_property
    def _fill_terms(self) -> dict[str, str]:
        """What one tap of each kind adds, or nothing if it stays out of the sum."""
        plan = self.plan
        zero_point = plan.layer.quant.zero_point if plan.layer.quant else 0
        padding, overhang = fills(plan, zero_point)
        terms = {
            "padding": self._term(padding + zero_point) if plan.counts_padding else "",
            "overhang": self._term(overhang + zero_point) if plan.counts_overhang else "",
        }
        if overhang and not plan.counts_overhang:
            is_real = ROUNDINGS[self._rounding].adds == "reals"
            terms["overhang"] = _bracket(
                real(overhang * self._scales["scale"]) if is_real else overhang
            )
        return terms

    @cached_property
    def _divisor_words(self) -> dict[tuple[tuple[int, int, int], int], str]:
        kinds_of_window = set(zip(self._tap_counts, self.divisors, strict=True))
        return {kind: self._divisor_in_words(*kind[0], kind[1]) for kind in kinds_of_window}

    def _divisor_in_words(self, samples: int, padding: int, overhang: int, divisor: int) -> str:
        plan = self.plan
        counted, uncounted, total = [count(samples, "sample")], list[str](), samples
        for kind, taps, counts in (
            ("padding", padding, plan.counts_padding),
            ("overhang", overhang, plan.counts_overhang),
        ):
            if taps:
                (counted if counts else uncounted).append(f"{taps:,} {kind}")
                total += taps * counts
        if plan.layer.pool.divisor_override is not None:
            return f"{divisor}, from divisor_override (taps: {', '.join(counted + uncounted)})"
        skipped = f" - {total - divisor} NaN" if total != divisor else ""
        rest = f" ({' and '.join(uncounted)} not counted)" if uncounted else ""
        return f"{' + '.join(counted)}{skipped} = {divisor}{rest}"


def _bracket(value: object) -> str:
    text = str(value)
    return f"({text})" if text.startswith("-") else text


def _minus(code: object, zero_point: int) -> str:
    return f"({code}{-zero_point:+})" if zero_point else _bracket(code)
