"""`diagnose`: I expected this pool and got that output. Why?"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpool_viz._analysis.cases.case import Case
from qpool_viz._analysis.diagnosis.diagnose import PlainDiagnosis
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
        state, search = state_of(self._case), self._search
        if self._theories and not self.nothing_wrong:
            theory, dialect = self._theories[0], self.matches[0].dialect
            changes = {
                name: value for suspect in theory for name, value in suspect.settings.items()
            }
            if dialect.evidence == "variation":
                dialect = dialect.replace(name="the observed side")
            state = state_of(self._case, Rival("observed", dialect, changes))
        elif search.observed.ndim == search.x.ndim and search.observed.size:
            state = state_of(self._case, search.observed)
        if search.first_difference:
            return state.at(search.first_difference)
        if state.rival and search.expected is not None and not self.nothing_wrong:
            # Only the shapes differ, so pin the first output that one side lacks.
            ours, theirs = search.expected.shape, search.observed.shape
            corner = [min(a, b) if a != b else 0 for a, b in zip(ours, theirs, strict=True)]
            return state.but(pinned=state.values.layout.split(corner)[2])
        return state


def diagnose(
    x: ArrayLike,
    observed: ArrayLike,
    pool: AnyPool,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    *,
    dialect: str | Dialect = "ideal",
    layout: str | None = None,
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
    """
    case = Case.read(x, pool, quant, out_quant, dialect, layout)
    seen = as_array(observed, "observed")
    if quant and seen.dtype.kind == "f" and not np.array_equal(seen, np.rint(seen)):
        raise PoolError(
            "With quant, observed must hold codes, but it holds fractions. "
            "Use quant.quantize(observed, x.dtype), or the output's quantization if it has one."
        )
    return Diagnosis(case.replace(x=case.x.copy(order="K")), seen)
