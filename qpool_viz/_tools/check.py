"""`check`: a conformance test for someone's own kernel."""

from dataclasses import dataclass

from numpy.typing import DTypeLike

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.conformance.check import PlainCounterexample, PlainReport
from qpool_viz._analysis.conformance.outcomes import Kernel, Outcome, attempt
from qpool_viz._analysis.conformance.suite import make_suite
from qpool_viz._analysis.diagnosis.diagnose import read_tolerance
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._display.pictures.picture import Picture
from qpool_viz._display.results import Result, state_of
from qpool_viz._display.scene.state import State
from qpool_viz._progress import progress

from .diagnose import Diagnosis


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
