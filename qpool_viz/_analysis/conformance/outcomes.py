"""Run a kernel on a case, and weigh theories against many of its answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._analysis.diagnosis.search import Search
from qpool_viz._analysis.diagnosis.suspects import Theory
from qpool_viz._core.inputs import Array, as_array

from .suite import Vector

Kernel = Callable[[Array, Any, Any, Any], ArrayLike]


@dataclass(frozen=True, eq=False)
class Outcome:
    vector: Vector
    verdict: str  # "passed", "skipped", "wrong", or the name of an exception
    got: Array | None = None
    error: Exception | None = None


def attempt(fn: Kernel, vector: Vector) -> Outcome:
    case = vector.case
    try:
        result = fn(case.x.copy(), case.pool, case.quant, case.out_quant)
        got = as_array(result, "The result").copy()
    except NotImplementedError:
        return Outcome(vector, "skipped")
    except Exception as error:
        return Outcome(vector, type(error).__name__, error=error)
    return Outcome(vector, "wrong" if vector.expected.difference(got) else "passed", got)


class Witnesses:
    """Many theories fit a tiny case. A sample of the kernel's other answers chooses among them."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        groups: dict[tuple[str, str], list[Outcome]] = {}
        for outcome in outcomes:
            if outcome.got is not None:
                groups.setdefault((outcome.vector.case.aim, outcome.verdict), []).append(outcome)
        self._sample = [o for group in groups.values() for o in group[:: 1 + len(group) // 7]]
        self.doubt = ""  # set by `narrow`, if its choice leaves answers unexplained

    def narrow(self, theories: list[Theory]) -> list[Theory]:
        """Keep the theories that best predict the sample, starting with its right answers."""
        misses = [[0, 0] for _ in theories]  # of right answers, and of wrong ones
        for witness in self._sample:
            search = Search(witness.vector.case, np.asarray(witness.got))
            by_kind = {suspect.kind: suspect for suspect in search.suspects}
            for theory, missed in zip(theories, misses, strict=True):
                here = tuple(by_kind[suspect.kind] for suspect in theory if suspect.kind in by_kind)
                missed[witness.verdict != "passed"] += not search.fits(here)
        rated = list(zip(theories, misses, strict=True))
        # A runtime can stand for several bugs at once, so it must not crowd out a plain rule.
        plain = [missed for theory, missed in rated if not any(s.runtime for s in theory)]
        best = min(plain or misses, default=[0, 0])
        if best[0]:
            self.doubt = (
                "The kernel passes other cases that this would break, so the real bug is "
                "narrower, or another one that looks alike here."
            )
        elif best[1]:
            self.doubt = "This does not explain every failure, so expect a second bug."
        return [theory for theory, missed in rated if missed <= best]
