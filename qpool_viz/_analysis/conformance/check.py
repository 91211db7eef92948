"""A conformance test for someone's own kernel."""

from dataclasses import dataclass

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.diagnosis.diagnose import PlainDiagnosis
from qpool_viz._core.inputs import Array

from .outcomes import Kernel, Outcome, attempt
from .shrink import distractions, shrink
from .suite import Suite


class PlainCounterexample:
    def __init__(self, outcome: Outcome) -> None:
        self._case = case = outcome.vector.case
        self.x, self.pool, self.quant, self.out_quant = (
            case.x,
            case.pool,
            case.quant,
            case.out_quant,
        )
        self.expected: Array = outcome.vector.expected.output
        self.got: Array | None = outcome.got
        self.error: Exception | None = outcome.error

    def __repr__(self) -> str:
        parts = {
            "x": _briefly(self.x),
            "pool": self.pool,
            "quant": self.quant,
            "out_quant": self.out_quant != self.quant and self.out_quant,
            "expected": _briefly(self.expected),
            "got": repr(self.error) if self.got is None else _briefly(self.got),
        }
        return "\n".join(f"  {name:<9} {value}" for name, value in parts.items() if value)


@dataclass(frozen=True, repr=False)
class PlainReport:
    run: int
    skipped: int
    failed: int
    failures_by_aim: dict[str, int]
    counterexample: PlainCounterexample | None = None
    diagnosis: PlainDiagnosis | None = None
    doubt: str = ""  # why the diagnosis may not be the whole story

    @property
    def passed(self) -> bool:
        return self.run > 0 and not self.failed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if not self.run:
            return f"Not passed: the kernel skipped all {self.skipped} cases."
        if self.passed:
            return f"Passed: {self.run} cases run, {self.skipped} skipped."
        aims = ", ".join(f"{aim} ({n})" for aim, n in list(self.failures_by_aim.items())[:4])
        lines = [
            f"Failed: {self.failed} of {self.run} cases run, {self.skipped} skipped.",
            f"Most failures are in the cases aimed at: {aims}.",
            f"Smallest counterexample:\n{self.counterexample}",
        ]
        if self.diagnosis:
            lines += [*self.diagnosis._findings(), self.doubt]
        if self.counterexample and self.failed > 0.9 * self.run:
            letters = self.counterexample._case.layout
            lines.append(f"Nearly all fail. x comes as {letters}; pass layout= if that is wrong.")
        return "\n".join(filter(None, lines))


def smallest_failure(fn: Kernel, suite: Suite, failures: list[Outcome]) -> Outcome:
    """Shrink the plainest of the failures, for as long as the kernel fails in the same way."""
    failure = min(failures, key=lambda outcome: distractions(outcome.vector.case))

    def still_fails(case: Case) -> bool:
        nonlocal failure
        vector = suite.answer(case)
        outcome = attempt(fn, vector) if vector else None
        if outcome is None or outcome.verdict != failure.verdict:
            return False
        failure = outcome
        return True

    shrink(failure.vector.case, still_fails)
    return failure


def _briefly(array: Array) -> str:
    if array.size <= 64:
        return str(array.tolist())
    return f"shape {array.shape}, from {array.min()} to {array.max()}"
