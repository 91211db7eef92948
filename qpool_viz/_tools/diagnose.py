"""`diagnose`: I expected this pool and got that output. Why?"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.diagnosis.diagnose import PlainDiagnosis, read_tolerance
from qpool_viz._analysis.diagnosis.evidence import Evidence
from qpool_viz._core.dialect import Dialect
from qpool_viz._core.errors import PoolError
from qpool_viz._core.inputs import as_array
from qpool_viz._core.pool import AnyPool
from qpool_viz._core.quant import Quant
from qpool_viz._display.explorer.explore import open_explorer
from qpool_viz._display.results import Result, state_of
from qpool_viz._display.scene.state import Rival, State

if TYPE_CHECKING:
    from qpool_viz._display.explorer.widget import Explorer


class Diagnosis(PlainDiagnosis, Result):
    """Everything that reproduces an observed output. Each part is worked out when first read."""

    def explore(self) -> "Explorer":
        """Open the expected output beside the observed one, at the first difference."""
        return open_explorer(self._pictured())

    def _pictured(self) -> State:
        evidence, case = self._evidence, self._case
        observed = evidence.observed
        is_drawable = observed.ndim == case.x.ndim and observed.size
        state = state_of(case, self._rival() or (observed if is_drawable else None))
        if evidence.first_difference:
            return state.at(evidence.first_difference)
        if state.rival and evidence.as_given and not self.nothing_wrong:
            # Only the shapes differ, so pin the first output that one side lacks.
            ours, theirs = evidence.as_given.plan.shape, observed.shape
            corner = [min(a, b) if a != b else 0 for a, b in zip(ours, theirs, strict=True)]
            return state.but(pinned=case.layer.layout.split(corner)[2])
        return state

    def _rival(self) -> Rival | None:
        """Return the first cause as a second side, if that side can show its working."""
        if self.nothing_wrong or not self.matches or self._evidence.tolerance:
            return None
        match, case = self.matches[0], self._case
        is_same_kind = type(match.pool) is type(case.pool) and match.dialect.bug == "none"
        if not is_same_kind or (match.quant, match.out_quant) != (case.quant, case.out_quant):
            return None
        given, dialect = vars(case.pool), match.dialect
        changes = {name: value for name, value in vars(match.pool).items() if value != given[name]}
        if dialect.evidence == "variation":
            dialect = dialect.replace(name="the observed side")
        return Rival("observed", dialect, changes)


def diagnose(
    x: ArrayLike,
    observed: ArrayLike,
    pool: AnyPool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
    tolerance: int = 0,
) -> Diagnosis:
    """Explain why `observed` is not what `pool` gives for `x` under `dialect`.

    >>> import qpool_viz as qv
    >>> found = qv.diagnose([6, 12, 18, 24], [9, 12, 18, 21], qv.Pool(3, 1, 1))
    >>> found.matches[0].reason
    'count_include_pad is False, not True'

    Args:
        x: The input: real numbers, or integer codes if `quant` is given.
        observed: The output that the kernel or the runtime gave.
        pool: A `Pool`, a `MaxPool` or an `AdaptivePool`.
        quant: The scale and zero point of the codes in `x`.
        out_quant: The scale and zero point of the output. The default is `quant`.
        dialect: The runtime whose rules to follow: a name from `DIALECTS`, or a `Dialect`.
        layout: A letter for each axis of `x`, such as "NHWC".
        tolerance: How many codes an output may be off by, and still count as explained.
    """
    case = Case.read(x, pool, quant, out_quant, dialect, layout)
    seen = as_array(observed, "observed")
    if quant and seen.dtype.kind == "f" and not np.array_equal(seen, np.rint(seen)):
        raise PoolError(
            "With quant, observed must hold codes, but it holds fractions. "
            "Use quant.quantize(observed, x.dtype), or the output's quantization if it has one."
        )
    codes = read_tolerance(tolerance, quant is not None)
    return Diagnosis(Evidence(case.replace(x=case.x.copy(order="K")), np.array(seen), codes))
