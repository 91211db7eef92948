"""`check`: a conformance test for someone's own kernel."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz._course.compiled import compilers_refusal
from qpool_viz._dialects.case import Case
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._explorer.pictures.picture import Picture
from qpool_viz._explorer.results import Result, state_of
from qpool_viz._explorer.scene.state import State
from qpool_viz._explorer.worksheet import count
from qpool_viz._progress import progress
from qpool_viz._tools.outputs.cases.large import is_large
from qpool_viz._tools.outputs.diagnose.diagnosis import Diagnosis, read_tolerance
from qpool_viz.errors import PoolError
from qpool_viz.quant import Array

from .features import untested
from .inquiry import Inquiry
from .shrink import distractions, shrink
from .suite import Kernel, Outcome, Rerun, attempt, make_suite


class Counterexample(Result, Picture):
    """A call on which the kernel fails. `got` is None if it raised `error`."""

    def __init__(self, outcome: Outcome, diagnosis: Diagnosis | None) -> None:
        self._case = case = outcome.vector.case
        self._id, self._diagnosis = outcome.vector.id, diagnosis
        self.x, self.pool = outcome.vector.x, case.pool
        self.quant, self.out_quant = case.quant, case.out_quant
        self.expected: Array = outcome.vector.expected.output.copy()
        self.got: Array | None = outcome.got
        self.error: Exception | None = outcome.error

    def __repr__(self) -> str:
        error = compilers_refusal(self.error) or repr(self.error)
        parts = {
            "id": self._id,
            "x": _briefly(self.x),
            "pool": self.pool,
            "quant": self.quant,
            "out_quant": self.out_quant != self.quant and self.out_quant,
            "expected": _briefly(self.expected),
            "got": error if self.got is None else _briefly(self.got),
        }
        return "\n".join(f"  {name:<9} {value}" for name, value in parts.items() if value)

    def _pictured(self) -> State:
        return self._diagnosis._pictured() if self._diagnosis else state_of(self._case)

    def _illustration(self) -> State:
        return self._pictured()

    def _html(self) -> str:
        return ""


@dataclass(frozen=True, repr=False)
class Report(Result):
    """Counts of the cases `run`, `skipped` and `failed`. It is true if the kernel passed.

    The counts include the large cases only if one of them fails.
    """

    run: int
    skipped: int
    failed: int
    failures_by_aim: dict[str, int]
    counterexample: Counterexample | None = None
    diagnosis: Diagnosis | None = None
    doubt: str = ""  # why the diagnosis may not be the whole story
    too_high: int = 0  # outputs of the passed cases that are off, within the tolerance
    too_low: int = 0
    untested: tuple[str, ...] = ()  # the features that no case that ran has
    _needed: tuple[str, ...] = ()  # those of them that a kernel may not skip
    _tolerance_note: str = ""
    _size_note: str = ""

    @property
    def passed(self) -> bool:
        return self.run > 0 and not self.failed and not self._needed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(filter(None, [*self._findings(), self._tolerance_note]))

    def _findings(self) -> list[str]:
        if not self.run:
            return [f"Not passed: the kernel skipped all {self.skipped} cases."]
        if not self.failed:
            counts = f"{self.run} cases run, {self.skipped} skipped."
            lines = [f"Passed: {counts}"]
            if self._needed:
                needed = " or ".join(self._needed)
                lines = [f"Not passed: {counts}", f"The kernel skipped every case with {needed}."]
            if self.untested:
                lines.append(f"Not tested: {', '.join(self.untested)}.")
            return [*lines, self._size_note]
        aims = ", ".join(f"{aim} ({n})" for aim, n in list(self.failures_by_aim.items())[:4])
        lines = [
            f"Failed: {self.failed} of {self.run} cases run, {self.skipped} skipped.",
            f"Most failures are in the cases aimed at: {aims}.",
            self._size_note,
            f"Smallest counterexample:\n{self.counterexample}",
        ]
        if self.diagnosis:
            lines += [*self.diagnosis._findings(), self.doubt]
        is_explained = self.diagnosis and self.diagnosis.matches and not self.doubt
        example = self.counterexample
        if example and self.failed > 0.9 * self.run and not is_explained:
            hint = f"x comes as {example._case.layout}; pass layout= if that is wrong."
            if not (isinstance(example.error, BufferError) or compilers_refusal(example.error)):
                lines.append(f"Nearly all fail. {hint}")
        return lines

    def _illustration(self) -> State | None:
        return self.counterexample._pictured() if self.counterexample else None


def judge(outcomes: list[Outcome], rerun: Rerun | None = None) -> Report:
    """Judge a kernel's answers. With `rerun`, also shrink a failure and run experiments.

    The large cases count only if the rest pass. If they pass too, they get just a line.
    """
    small = [outcome for outcome in outcomes if not is_large(outcome.vector.case)]
    large = [outcome for outcome in outcomes if is_large(outcome.vector.case)]
    report = _judge(small or large, rerun)
    if not report.passed:
        return report
    if all(outcome.verdict in ("passed", "skipped") for outcome in large):
        return dataclasses.replace(report, _size_note=_largest(outcomes, large))
    note = f"All {report.run} small cases pass, so the bug needs a real network's sizes or values."
    return dataclasses.replace(_judge(outcomes, rerun), _size_note=note)


def _largest(outcomes: list[Outcome], large: list[Outcome]) -> str:
    """Say how far the cases that passed reach."""
    cases = [outcome.vector.case for outcome in outcomes if outcome.verdict == "passed"]
    longest = np.max([case.x.shape for case in cases], axis=0)
    axes = zip(cases[0].layer.layout.letters, longest, strict=True)
    line = f"Largest case: {max(case.x.size for case in cases):,} samples. "
    line += f"Longest axes: {', '.join(f'{letter} {size}' for letter, size in axes)}. "
    if not large:
        return f"{line}Write the vectors with --large to go further."
    passed = sum(outcome.verdict == "passed" for outcome in large)
    return f"{line}Also run: {count(passed, 'large case')}, {len(large) - passed} skipped."


def _judge(outcomes: list[Outcome], rerun: Rerun | None) -> Report:
    ran = [outcome for outcome in outcomes if outcome.verdict != "skipped"]
    failures = [outcome for outcome in ran if outcome.verdict != "passed"]
    aims = dict(Counter(failure.vector.case.aim for failure in failures).most_common())
    counterexample, diagnosis, doubt = None, None, ""
    if failures:
        example = min(failures, key=lambda outcome: distractions(outcome.vector.case))
        example = shrink(example, rerun) if rerun else example
        if example.got is not None:
            # A bug that only large cases show is narrow, so the cases that pass rule out no cause.
            answers = failures if is_large(example.vector.case) else ran
            diagnosis, doubt = Inquiry(example, answers, rerun).conclude()
        counterexample = Counterexample(example, diagnosis)
    high, low, note = _deviations([outcome for outcome in ran if outcome.verdict == "passed"])
    if not note and failures and all(map(_is_within_one, failures)):
        note = "No output is off by more than one code. A tolerance of 1 would accept that."
    skipped = [outcome.vector.case for outcome in outcomes if outcome.verdict == "skipped"]
    missing, needed = untested([outcome.vector.case for outcome in ran], skipped)
    counts = len(ran), len(skipped), len(failures)
    return Report(*counts, aims, counterexample, diagnosis, doubt, high, low, missing, needed, note)


def _deviations(passed: list[Outcome]) -> tuple[int, int, str]:
    """Count the outputs that are too high and too low within the tolerance, and describe them."""
    errors, signs = [], []
    for outcome in passed:
        expected, quant = outcome.vector.expected.output, outcome.vector.case.out_quant
        if outcome.tolerance and quant and outcome.got is not None:
            errors.append((outcome.got - expected.astype(float)).ravel())
            signs.append(np.sign(expected.astype(float) - quant.zero_point).ravel())
    if not errors:
        return 0, 0, ""
    error, sign = np.concatenate(errors), np.concatenate(signs)
    high, low = int((error > 0).sum()), int((error < 0).sum())
    outward = int(((error != 0) & (error * sign >= 0)).sum())
    note = f"{count(len(passed), 'case')} passed with tolerance={passed[0].tolerance}. "
    if not (off := high + low):
        return 0, 0, f"{note}All {error.size:,} of their outputs are exact."
    note += (
        f"{off:,} of their {error.size:,} outputs ({off / error.size:.1%}) are off, by at most "
        f"{count(int(abs(error).max()), 'code')}: {high:,} too high and {low:,} too low; "
        f"{outward:,} away from real zero and {off - outward:,} toward it."
    )
    return high, low, note


def _is_within_one(outcome: Outcome) -> bool:
    if outcome.got is None or outcome.vector.case.quant is None:
        return False
    return not outcome.vector.expected.difference(outcome.got, 1)


def _briefly(array: Array) -> str:
    if array.size > 64:
        return f"shape {array.shape}, from {array.min()} to {array.max()}"
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    # Through a string, a float32 keeps its own few digits.
    return str((array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist())


def check(
    fn: Kernel,
    *,
    dialect: str | Dialect = "ideal",
    dtype: DTypeLike = "uint8",
    rank: int = 2,
    layout: str | None = None,
    tolerance: float = 0,
    kind: str = "average",
) -> Report:
    """Test `fn(x, pool, quant, out_quant)` against a dialect.

    >>> import qpool_viz as qv
    >>> def mine(x, pool, quant, out_quant):
    ...     return qv.avg_pool(x, pool, quant, out_quant, dialect="pytorch-after-28260")
    >>> check(mine, dialect="pytorch-after-28260").passed
    True

    Args:
        fn: The kernel. Its `pool` has a tuple for each setting, with padding as (before, after)
            pairs. It may raise `NotImplementedError` to skip a case.
        dialect: The runtime that the kernel should agree with.
        dtype: The type of `x`: uint8, int8, int16, float16, float32 or float64.
        rank: The number of spatial axes.
        layout: The order of the axes of `x`. The default is N, C and then the spatial axes.
        tolerance: How far an output may be off: in codes, or for floats in real units. Use 1 for
            a fixed-point kernel.
        kind: "average", "max" or "adaptive". `pool` is then a `Pool`, a `MaxPool` or an
            `AdaptivePool`.
    """
    if not callable(fn):
        raise PoolError(f"fn must be a function fn(x, pool, quant, out_quant), got {fn!r:.80}.")
    suite = make_suite(dialect, dtype, rank, layout, kind)
    gap = read_tolerance(tolerance, suite.dtype.kind != "f")

    def rerun(case: Case) -> Outcome | None:
        vector = suite.answer(case)
        return attempt(fn, vector, gap) if vector else None

    outcomes = [attempt(fn, vector, gap) for vector in progress("check", "case", suite.vectors)]
    if not (report := judge(outcomes, rerun)):
        return report
    large = progress("check", "large case", suite.large_vectors)
    return judge(outcomes + [attempt(fn, vector, gap) for vector in large], rerun)
