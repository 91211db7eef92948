"""`check`: a conformance test for someone's own kernel."""

from collections import Counter
from dataclasses import dataclass

from numpy.typing import DTypeLike

from qpool_viz._analysis.conformance.check import PlainCounterexample, PlainReport, smallest_failure
from qpool_viz._analysis.conformance.outcomes import Kernel, Outcome, Witnesses, attempt
from qpool_viz._analysis.conformance.suite import Suite
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._display.pictures.picture import Picture
from qpool_viz._display.results import Result, state_of
from qpool_viz._display.scene.state import State

from .diagnose import Diagnosis


class Counterexample(PlainCounterexample, Result, Picture):
    """A call on which the kernel fails. `got` is None if it raised `error`."""

    def __init__(self, outcome: Outcome, diagnosis: Diagnosis | None) -> None:
        super().__init__(outcome)
        self._diagnosis = diagnosis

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

    Args:
        fn: The kernel. Its `pool` has a tuple for each setting, with padding as (before, after)
            pairs. It may raise `NotImplementedError` to skip a case.
        dialect: The runtime that the kernel should agree with.
        dtype: The type of `x`: uint8, int8, int16, float32 or float64.
        rank: The number of spatial axes.
        layout: The order of the axes of `x`. The default is N, C and then the spatial axes.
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

    smallest, witnesses, diagnosis = smallest_failure(fn, suite, failures), Witnesses(ran), None
    if smallest.got is not None:
        diagnosis = Diagnosis(smallest.vector.case, smallest.got, witnesses.narrow)
        diagnosis.matches  # noqa: B018 - the search sets the doubt
    return Report(*counts, aims, Counterexample(smallest, diagnosis), diagnosis, witnesses.doubt)
