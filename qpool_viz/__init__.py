"""See which samples and which divisor each output of a quantized average pool uses.

Numba, matplotlib, the widget libraries and onnx each load when something first needs them.
"""

from ._analysis.compare import Comparison, compare
from ._analysis.conformance.check import Report, check
from ._analysis.diagnosis.diagnose import Diagnosis, diagnose
from ._analysis.rewrite import Rewrite, rewrite
from ._analysis.trace import Trace, trace
from ._api import avg_pool, divisors, output_shape
from ._core.dialect import Dialect
from ._core.errors import NotModelled, PoolError, Refused
from ._core.pool import Pool
from ._core.quant import Quant
from ._core.rules import Lanes, When
from ._display.explorer.explore import atlas, explore
from ._exercises.exercise import Exercise
from ._exercises.grading import grade
from ._models.scan import Scan, scan
from ._runtimes.catalogue import DIALECTS

__all__ = [
    "DIALECTS",
    "Comparison",
    "Diagnosis",
    "Dialect",
    "Exercise",
    "Lanes",
    "NotModelled",
    "Pool",
    "PoolError",
    "Quant",
    "Refused",
    "Report",
    "Rewrite",
    "Scan",
    "Trace",
    "When",
    "atlas",
    "avg_pool",
    "check",
    "compare",
    "diagnose",
    "divisors",
    "explore",
    "grade",
    "output_shape",
    "rewrite",
    "scan",
    "trace",
]
