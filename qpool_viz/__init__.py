"""See which samples and which divisor each output of a quantized average pool uses.

Importing the package loads only the core, which needs nothing but NumPy. Each tool loads when it
is first named, and Numba, matplotlib, the widget libraries and onnx when something needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._api import avg_pool, divisors, gradient, max_pool, output_shape
from ._dialects.catalogue import DIALECTS
from ._dialects.dialect import Dialect
from ._dialects.fixed_point import FixedPoint
from ._dialects.rules import When
from ._engine.rounding import Lanes
from .errors import NotModelled, PoolError, Refused
from .pools import AdaptivePool, MaxPool, Pool
from .quant import Quant

if TYPE_CHECKING:
    from ._course.exercise import Exercise
    from ._course.grading import grade
    from ._explorer.atlas import atlas
    from ._explorer.compare import Comparison, compare
    from ._explorer.trace import Trace, trace
    from ._explorer.widgets.explore import explore
    from ._tools.models.fix import Fix, fix
    from ._tools.models.rewrite import Rewrite, rewrite
    from ._tools.models.scan import Scan, scan
    from ._tools.outputs.check.report import Report, check
    from ._tools.outputs.diagnose.diagnosis import Diagnosis, diagnose

_LOADED_ON_USE = {
    "_explorer.atlas": ("atlas",),
    "_explorer.widgets.explore": ("explore",),
    "_course.exercise": ("Exercise",),
    "_course.grading": ("grade",),
    "_tools.outputs.check.report": ("Report", "check"),
    "_explorer.compare": ("Comparison", "compare"),
    "_tools.outputs.diagnose.diagnosis": ("Diagnosis", "diagnose"),
    "_tools.models.fix": ("Fix", "fix"),
    "_tools.models.rewrite": ("Rewrite", "rewrite"),
    "_tools.models.scan": ("Scan", "scan"),
    "_explorer.trace": ("Trace", "trace"),
}

__all__ = [
    "DIALECTS",
    "AdaptivePool",
    "Comparison",
    "Diagnosis",
    "Dialect",
    "Exercise",
    "Fix",
    "FixedPoint",
    "Lanes",
    "MaxPool",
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
    "fix",
    "grade",
    "gradient",
    "max_pool",
    "output_shape",
    "rewrite",
    "scan",
    "trace",
]


def __getattr__(name: str) -> Any:
    for module, names in _LOADED_ON_USE.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f".{module}", __name__), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
