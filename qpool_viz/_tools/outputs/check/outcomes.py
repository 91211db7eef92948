"""What a kernel gave for one case."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from qpool_viz._tools.outputs.diagnose.evidence import Evidence
from qpool_viz.quant import Array, as_output

from .suite import Vector

Kernel = Callable[[Array, Any, Any, Any], ArrayLike]


@dataclass(frozen=True, eq=False)
class Outcome:
    """With neither `got` nor `error`, the kernel skipped the case."""

    vector: Vector
    tolerance: int
    got: Array | None = None
    error: Exception | None = None

    @cached_property
    def verdict(self) -> str:
        """This is "passed", "skipped", "wrong", or the name of an exception."""
        if self.got is None:
            return "skipped" if self.error is None else type(self.error).__name__
        return "wrong" if self.vector.expected.difference(self.got, self.tolerance) else "passed"

    @cached_property
    def evidence(self) -> Evidence:
        assert self.got is not None
        return Evidence(self.vector.case, self.got, self.tolerance)


def attempt(fn: Kernel, vector: Vector, tolerance: int) -> Outcome:
    case = vector.case
    try:
        result = fn(case.x.copy(), case.pool, case.quant, case.out_quant)
        return Outcome(vector, tolerance, as_output(result, case.out_quant, "result").copy())
    except NotImplementedError:
        return Outcome(vector, tolerance)
    except Exception as error:
        return Outcome(vector, tolerance, error=error)
