"""See which samples and which divisor each output of a quantized average pool uses.

Importing the package loads only the core, which needs nothing but NumPy. Each tool loads when it
is first named, and Numba, matplotlib, the widget libraries and onnx when something needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._api import avg_pool, divisors, max_pool, output_shape
from ._core.dialect import Dialect
from ._core.errors import NotModelled, PoolError, Refused
from ._core.pool import AdaptivePool, MaxPool, Pool
from ._core.quant import Quant
from ._core.rules import Lanes, When
from ._runtimes.catalogue import DIALECTS
from ._runtimes.fixed_point import FixedPoint

if TYPE_CHECKING:
    from ._display.explorer.explore import atlas, explore
    from ._exercises.exercise import Exercise
    from ._exercises.grading import grade
    from ._tools.check import Report, check
    from ._tools.compare import Comparison, compare
    from ._tools.diagnose import Diagnosis, diagnose
    from ._tools.fix import Fix, fix
    from ._tools.rewrite import Rewrite, rewrite
    from ._tools.scan import Scan, scan
    from ._tools.trace import Trace, trace

_TOOLS = {
    "_display.explorer.explore": ("atlas", "explore"),
    "_exercises.exercise": ("Exercise",),
    "_exercises.grading": ("grade",),
    "_tools.check": ("Report", "check"),
    "_tools.compare": ("Comparison", "compare"),
    "_tools.diagnose": ("Diagnosis", "diagnose"),
    "_tools.fix": ("Fix", "fix"),
    "_tools.rewrite": ("Rewrite", "rewrite"),
    "_tools.scan": ("Scan", "scan"),
    "_tools.trace": ("Trace", "trace"),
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
    "max_pool",
    "output_shape",
    "rewrite",
    "scan",
    "trace",
]


def __getattr__(name: str) -> Any:
    for module, names in _TOOLS.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f".{module}", __name__), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
