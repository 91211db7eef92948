"""See which samples and which divisor each output of a quantized average pool uses.

Numba, matplotlib, the widget libraries and onnx each load when something first needs them.
"""

from ._api import avg_pool, divisors, output_shape
from ._core.dialect import Dialect
from ._core.errors import NotModelled, PoolError, Refused
from ._core.pool import Pool
from ._core.quant import Quant
from ._core.rules import Lanes, When
from ._dialects.catalogue import DIALECTS
from ._exercises.grading import grade
from ._tools.compare import Comparison, compare
from ._tools.conformance.check import Report, check
from ._tools.diagnosis.diagnose import Diagnosis, diagnose
from ._tools.rewrite import Rewrite, rewrite
from ._tools.scanning.scan import Scan, scan
from ._tools.trace import Trace, trace
from ._views.explorer.explore import atlas, explore

__all__ = [
    "DIALECTS",
    "Comparison",
    "Diagnosis",
    "Dialect",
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
