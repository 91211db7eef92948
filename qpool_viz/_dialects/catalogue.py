"""Every dialect by name."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType

from qpool_viz.errors import PoolError, unknown

from .dialect import Dialect
from .runtimes import (
    acl,
    caffe2,
    flax,
    litert,
    onnx,
    onnxruntime,
    openvino,
    pytorch,
    tensorflow,
    tosa,
    tvm,
)

IDEAL = Dialect("ideal", "The textbook rules, in exact arithmetic, rounded once.")
CURRENT: tuple[Dialect, ...] = (
    *pytorch.CURRENT,
    *onnx.CURRENT,
    *onnxruntime.CURRENT,
    *litert.CURRENT,
    *openvino.CURRENT,
    *tvm.CURRENT,
    *tosa.CURRENT,
    *tensorflow.CURRENT,
    *flax.CURRENT,
)
_HISTORICAL = (*pytorch.HISTORICAL, *caffe2.HISTORICAL, *tvm.HISTORICAL, *acl.HISTORICAL)
ALIASES = {"tflite": litert.LITERT, "keras": tensorflow.TENSORFLOW}


class _WithAliases(dict[str, Dialect]):
    def __missing__(self, name: str) -> Dialect:
        return ALIASES[name]


DIALECTS: Mapping[str, Dialect] = MappingProxyType(
    _WithAliases({dialect.name: dialect for dialect in (IDEAL, *CURRENT, *_HISTORICAL)})
)


def find_dialect(dialect: str | Dialect) -> Dialect:
    if isinstance(dialect, Dialect):
        return dialect
    try:
        return DIALECTS[str(dialect).strip().lower().replace("_", "-")]
    except KeyError:
        raise unknown("dialect", dialect, [*DIALECTS, *ALIASES]) from None


def find_dialects(dialects: str | Dialect | Iterable[str | Dialect]) -> list[Dialect]:
    listed = [dialects] if isinstance(dialects, str | Dialect) else dialects
    found = list(dict.fromkeys(map(find_dialect, listed)))
    names = [dialect.name for dialect in found]
    if not found or len(set(names)) < len(names):
        raise PoolError(f"dialects needs at least one dialect, and no name twice; got {names}.")
    return found
