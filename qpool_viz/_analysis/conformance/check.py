"""A conformance test for someone's own kernel."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from numpy.typing import DTypeLike

from qpool_viz._analysis.diagnosis.diagnose import Diagnosis
from qpool_viz._analysis.result import Result
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import Array
from qpool_viz._core.pool import Pool
from qpool_viz._core.quant import Quant
from qpool_viz._display.pictures.picture import Picture
from qpool_viz._display.scene.state import State
from qpool_viz._display.scene.values import Values

from .cases import Case
from .outcomes import Kernel, Outcome, Witnesses, attempt
from .shrink import distractions, shrink
from .suite import Suite


class Counterexample(Picture):
    """A call on which the kernel fails. `got` is None if it raised `error`."""

    def __init__(self, outcome: Outcome, state: State) -> None:
        vector, self._state = outcome.vector, state
        self.x: Array = vector.x
        self.pool: Pool = vector.case.pool
        self.quant: Quant | None = vector.case.quant
        self.out_quant: Quant | None = vector.case.out_quant
        self.expected: Array = vector.expected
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

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._picture_bundle()

    def _pictured(self) -> State:
        return self._state


@dataclass(frozen=True, repr=False)
class Report(Result):
    """Counts of the cases `run`, `skipped` and `failed`. It is true if the kernel passed."""

    run: int
    skipped: int
    failed: int
    failures_by_aim: dict[str, int]
    counterexample: Counterexample | None = None
    diagnosis: Diagnosis | None = None
    doubt: str = ""  # why the diagnosis may not be the whole story

    @property
    def passed(self) -> bool:
        return self.run > 0 and not self.failed

    def __bool__(self) -> bool:
        return self.passed

    def _text(self) -> str:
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
            letters = self.counterexample._pictured().values.layout.letters
            lines.append(f"Nearly all fail. x comes as {letters}; pass layout= if that is wrong.")
        return "\n".join(filter(None, lines))

    def _illustration(self) -> State | None:
        return self.counterexample._pictured() if self.counterexample else None


def check(
    fn: Kernel,
    *,
    dialect: str | Dialect = "ideal",
    dtype: DTypeLike = "uint8",
    rank: int = 2,
    layout: str | None = None,
) -> Report:
    """Test `fn(x, pool, quant, out_quant)` against a dialect.

    >>> import qpool_viz as qv
    >>> def mine(x, pool, quant, out_quant):
    ...     return qv.avg_pool(x, pool, quant, out_quant, dialect="pytorch-after-28260")
    >>> check(mine, dialect="pytorch-after-28260").passed
    True

    `x` is N, C, spatial unless `layout` says otherwise. `pool` has a tuple for each setting, with
    padding as (before, after) pairs. Raising `NotImplementedError` skips a case.
    """
    if not callable(fn):
        raise PoolError(f"fn must be a function fn(x, pool, quant, out_quant), got {fn!r:.80}.")
    suite = Suite(dialect, dtype, rank, layout)
    outcomes = [attempt(fn, vector) for vector in suite.vectors]
    ran = [outcome for outcome in outcomes if outcome.verdict != "skipped"]
    failures = [outcome for outcome in ran if outcome.verdict != "passed"]
    aims = dict(Counter(failure.vector.case.aim for failure in failures).most_common())
    counts = len(ran), len(outcomes) - len(ran), len(failures)
    if not failures:
        return Report(*counts, aims)

    smallest = _smallest(fn, suite, min(failures, key=lambda f: distractions(f.vector.case)))
    layer = smallest.vector.layer
    state = State(Values.of(smallest.vector.x, layer), layer.pool, layer.out_quant, suite.dialect)
    if smallest.got is None:
        return Report(*counts, aims, Counterexample(smallest, state))
    witnesses = Witnesses(ran, suite.dialect)
    diagnosis = Diagnosis(state, smallest.got, witnesses.narrow)
    counterexample = Counterexample(smallest, diagnosis._pictured())
    return Report(*counts, aims, counterexample, diagnosis, witnesses.doubt)


def _smallest(fn: Kernel, suite: Suite, failure: Outcome) -> Outcome:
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
