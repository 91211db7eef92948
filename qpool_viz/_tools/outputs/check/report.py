"""`check`: a conformance test for someone's own kernel."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from qpool_viz._dialects.case import Case
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._explorer.pictures.picture import Picture
from qpool_viz._explorer.results import Result, state_of
from qpool_viz._explorer.scene.state import State
from qpool_viz._explorer.worksheet import count
from qpool_viz._progress import progress
from qpool_viz._tools.outputs.diagnose.diagnosis import Diagnosis, PlainDiagnosis, read_tolerance
from qpool_viz.errors import PoolError
from qpool_viz.quant import Array

from .inquiry import Inquiry, Rerun
from .outcomes import Kernel, Outcome, attempt
from .shrink import distractions, shrink
from .suite import make_suite


class PlainCounterexample:
    def __init__(self, outcome: Outcome, diagnosis: Any) -> None:
        self._case = case = outcome.vector.case
        self._id, self._diagnosis = outcome.vector.id, diagnosis
        self.x, self.pool = case.x.copy(), case.pool
        self.quant, self.out_quant = case.quant, case.out_quant
        self.expected: Array = outcome.vector.expected.output.copy()
        self.got: Array | None = outcome.got
        self.error: Exception | None = outcome.error

    def __repr__(self) -> str:
        parts = {
            "id": self._id,
            "x": _briefly(self.x),
            "pool": self.pool,
            "quant": self.quant,
            "out_quant": self.out_quant != self.quant and self.out_quant,
            "expected": _briefly(self.expected),
            "got": repr(self.error) if self.got is None else _briefly(self.got),
        }
        return "\n".join(f"  {name:<9} {value}" for name, value in parts.items() if value)


@dataclass(frozen=True)
class Deviations:
    """How often, and in which direction, the codes of passed cases are off."""

    outputs: int = 0
    high: int = 0
    low: int = 0
    outward: int = 0  # those that are farther from real zero than expected
    largest: int = 0

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> "Deviations":
        errors, signs = [np.zeros(0)], [np.zeros(0)]
        for outcome in outcomes:
            expected, quant = outcome.vector.expected.output, outcome.vector.case.out_quant
            if quant and outcome.got is not None:
                errors.append((outcome.got - expected.astype(float)).ravel())
                signs.append(np.sign(expected.astype(float) - quant.zero_point).ravel())
        error, sign = np.concatenate(errors), np.concatenate(signs)
        high, low = int((error > 0).sum()), int((error < 0).sum())
        outward = int(((error != 0) & (error * sign >= 0)).sum())
        return cls(error.size, high, low, outward, int(abs(error).max(initial=0)))

    def __str__(self) -> str:
        if not (off := self.high + self.low):
            return f"All {self.outputs:,} of their outputs are exact."
        return (
            f"{off:,} of their {self.outputs:,} outputs ({off / self.outputs:.1%}) are off, "
            f"by at most {count(self.largest, 'code')}: {self.high:,} too high and {self.low:,} "
            f"too low; {self.outward:,} away from real zero and {off - self.outward:,} toward it."
        )


@dataclass(frozen=True, repr=False)
class PlainReport:
    run: int
    skipped: int
    failed: int
    failures_by_aim: dict[str, int]
    counterexample: PlainCounterexample | None = None
    diagnosis: PlainDiagnosis | None = None
    doubt: str = ""  # why the diagnosis may not be the whole story
    too_high: int = 0  # outputs of the passed cases that are off, within the tolerance
    too_low: int = 0
    _tolerance_note: str = ""

    _counterexample_type = PlainCounterexample
    _diagnosis_type = PlainDiagnosis

    @classmethod
    def _of(
        cls,
        outcomes: list[Outcome],
        rerun: Rerun | None = None,
        on_shrink: Callable[[], object] = lambda: None,
    ) -> Self:
        """Judge a kernel's answers. With `rerun`, also shrink a failure and run experiments."""
        ran = [outcome for outcome in outcomes if outcome.verdict != "skipped"]
        failures = [outcome for outcome in ran if outcome.verdict != "passed"]
        aims = dict(Counter(failure.vector.case.aim for failure in failures).most_common())
        counterexample, diagnosis, doubt = None, None, ""
        if failures:
            example = _smallest_failure(failures, rerun, on_shrink)
            if example.got is not None:
                verdict, doubt = Inquiry(example, ran, rerun).conclude()
                diagnosis = cls._diagnosis_type(example.evidence, verdict)
            counterexample = cls._counterexample_type(example, diagnosis)
        off, note = Deviations.of([o for o in ran if o.verdict == "passed"]), ""
        if off.outputs and (tolerance := ran[0].tolerance):
            passes = count(len(ran) - len(failures), "case")
            note = f"{passes} passed with tolerance={tolerance}. {off}"
        elif failures and all(map(_is_within_one, failures)):
            note = "No output is off by more than one code. A tolerance of 1 would accept that."
        counts = len(ran), len(outcomes) - len(ran), len(failures)
        return cls(*counts, aims, counterexample, diagnosis, doubt, off.high, off.low, note)

    @property
    def passed(self) -> bool:
        return self.run > 0 and not self.failed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(filter(None, [*self._findings(), self._tolerance_note]))

    def _findings(self) -> list[str]:
        if not self.run:
            return [f"Not passed: the kernel skipped all {self.skipped} cases."]
        if self.passed:
            return [f"Passed: {self.run} cases run, {self.skipped} skipped."]
        aims = ", ".join(f"{aim} ({n})" for aim, n in list(self.failures_by_aim.items())[:4])
        lines = [
            f"Failed: {self.failed} of {self.run} cases run, {self.skipped} skipped.",
            f"Most failures are in the cases aimed at: {aims}.",
            f"Smallest counterexample:\n{self.counterexample}",
        ]
        if self.diagnosis:
            lines += [*self.diagnosis._findings(), self.doubt]
        is_explained = self.diagnosis and self.diagnosis.matches and not self.doubt
        if self.counterexample and self.failed > 0.9 * self.run and not is_explained:
            letters = self.counterexample._case.layout
            lines.append(f"Nearly all fail. x comes as {letters}; pass layout= if that is wrong.")
        return lines


def _is_within_one(outcome: Outcome) -> bool:
    if outcome.got is None or outcome.vector.case.quant is None:
        return False
    return not outcome.vector.expected.difference(outcome.got, 1)


def _smallest_failure(
    failures: list[Outcome], rerun: Rerun | None, on_shrink: Callable[[], object]
) -> Outcome:
    """Shrink the plainest of the failures, for as long as the kernel fails in the same way."""
    failure = min(failures, key=lambda outcome: distractions(outcome.vector.case))

    def still_fails(case: Case) -> bool:
        nonlocal failure
        outcome = rerun(case) if rerun else None
        on_shrink()
        if outcome is None or outcome.verdict != failure.verdict:
            return False
        failure = outcome
        return True

    if rerun:
        shrink(failure.vector.case, still_fails)
    return failure


def _briefly(array: Array) -> str:
    if array.size > 64:
        return f"shape {array.shape}, from {array.min()} to {array.max()}"
    # Through a string, a float32 keeps its own few digits.
    return str((array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist())


class Counterexample(PlainCounterexample, Result, Picture):
    """A call on which the kernel fails. `got` is None if it raised `error`."""

    _diagnosis: Diagnosis | None

    def _pictured(self) -> State:
        return self._diagnosis._pictured() if self._diagnosis else state_of(self._case)

    def _illustration(self) -> State:
        return self._pictured()

    def _html(self) -> str:
        return ""


@dataclass(frozen=True, repr=False)
class Report(PlainReport, Result):
    """Counts of the cases `run`, `skipped` and `failed`. It is true if the kernel passed."""

    counterexample: Counterexample | None = None
    diagnosis: Diagnosis | None = None

    _counterexample_type = Counterexample
    _diagnosis_type = Diagnosis

    def _illustration(self) -> State | None:
        return self.counterexample._pictured() if self.counterexample else None


def check(
    fn: Kernel,
    *,
    dialect: str | Dialect = "ideal",
    dtype: DTypeLike = "uint8",
    rank: int = 2,
    layout: str | None = None,
    tolerance: int = 0,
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
        dtype: The type of `x`: uint8, int8, int16, float32 or float64.
        rank: The number of spatial axes.
        layout: The order of the axes of `x`. The default is N, C and then the spatial axes.
        tolerance: How many codes an output may be off by. Use 1 for a fixed-point kernel.
        kind: "average", "max" or "adaptive". `pool` is then a `Pool`, a `MaxPool` or an
            `AdaptivePool`.
    """
    if not callable(fn):
        raise PoolError(f"fn must be a function fn(x, pool, quant, out_quant), got {fn!r:.80}.")
    suite = make_suite(dialect, dtype, rank, layout, kind)
    codes = read_tolerance(tolerance, suite.dtype.kind != "f")

    def rerun(case: Case) -> Outcome | None:
        vector = suite.answer(case)
        return attempt(fn, vector, codes) if vector else None

    outcomes = [attempt(fn, vector, codes) for vector in progress("check", "case", suite.vectors)]
    with progress("shrink", "case") as bar:
        return Report._of(outcomes, rerun, on_shrink=bar.update)
