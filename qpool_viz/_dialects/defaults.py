"""A runtime's name stands for one dialect, but with default settings it may run another."""

from qpool_viz._engine.layer import Layer

from .case import Case
from .dialect import Default, Dialect, choices_for, have_same_rules
from .runtimes import litert, onnxruntime, openvino

DEFAULTS = (
    onnxruntime.FUSED,
    onnxruntime.BLOCKED,
    litert.DELEGATED,
    openvino.IMPORTED_CODES,
    openvino.IMPORTED_CEIL,
)


def default_for(runtime: Dialect, layer: Layer) -> Default | None:
    """Return what the runtime runs this layer as by default, unless that is its own dialect."""
    for default in DEFAULTS:
        if not have_same_rules(runtime, default.runtime):
            continue
        if layer.type_name in choices_for(default.dialect, layer)["types"] and default.when(layer):
            return default
    return None


def differing_default(case: Case) -> Default | None:
    """Return the default of the case's runtime, unless it is known to give the same answer."""
    default = default_for(case.dialect, case.layer)
    return default if default and answers_differ(case, default.dialect) else None


def answers_differ(case: Case, dialect: Dialect, codes: int = 0) -> bool:
    """Say whether another dialect is over `codes` off, or only one of the two gives an output."""
    own = case.try_predict()
    other = case.replace(dialect=dialect).try_predict()
    if own and other:
        return bool(own.difference(other.output, codes))
    return bool(own or other)
