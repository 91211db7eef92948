"""The terms in which an importer is described, and the routes that several runtimes share."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from qpool_viz._dialects.dialect import Dialect, have_same_rules
from qpool_viz._tools.models.node import PoolNode
from qpool_viz.geometry import has_padding
from qpool_viz.pools import AdaptivePool, Pool


@dataclass(frozen=True)
class Route:
    """What becomes of the pools for which `when` holds."""

    when: Callable[[PoolNode], object]
    dialect: Dialect | None = None  # the default is the importer's own
    effect: Literal["runs", "refuses", "not modelled", "wrong"] = "runs"  # wrong: values unknown
    says: str = ""  # words that follow the runtime's name
    alters: Callable[[PoolNode], PoolNode] | None = None
    perhaps: str = ""  # "if ...", where the file cannot tell; the next route is then taken as well
    settles: bool = False  # the file settles what the dialect alone leaves not modelled
    optional: bool = False  # an optimization that the user can turn off


@dataclass(frozen=True)
class Runtime:
    """A dialect with the importer that takes a model to it. Without an engine, it has none."""

    dialect: Dialect
    formats: tuple[str, ...] = ()  # the files that it loads, and so that its routes apply to
    engine: str = ""  # the function of `live/engines.py` that runs the real one
    routes: tuple[Route, ...] = ()
    dequantizes: bool = False  # it pools a quantized model's real values, and never its codes
    unmodelled_types: tuple[str, ...] = ()  # it is known to mishandle these, but not how
    is_default: bool = True  # it is compared on its formats unless the user names others
    optimized: bool = True  # False once its optional routes are taken out

    def serves(self, dialect: Dialect) -> bool:
        return have_same_rules(dialect, self.dialect)

    def routes_for(self, node: PoolNode) -> Iterator[Route]:
        """Yield the routes that a pool may take. Only the last is not a `perhaps`."""
        routes = self._own_routes(node)
        return map(_after_wrong_fill, routes) if node.context.wrong_fill else routes

    def _own_routes(self, node: PoolNode) -> Iterator[Route]:
        if self.exports(node) and UNEVEN_EXPORT.when(node):
            yield UNEVEN_EXPORT
            return
        for route in self.routes:
            if route.when(self.receives(node)):
                yield route
                if not route.perhaps:
                    return
        yield DIRECT

    def exports(self, node: PoolNode) -> bool:
        return node.format == "torch" and "onnx" in self.formats

    def receives(self, node: PoolNode) -> PoolNode:
        return _as_exported(node) if self.exports(node) else node


DIRECT = Route(lambda node: True)


def _after_wrong_fill(route: Route) -> Route:
    if route.effect == "refuses":
        return route
    says = "averages in the cells of a Pad that should fill with the zero point"
    if route.effect == "wrong":
        says += f", and {route.says}"
    return dataclasses.replace(route, effect="wrong", says=says)


def refusal(when: Callable[[PoolNode], object], says: str) -> Route:
    return Route(when, effect="refuses", says=says)


def is_contrib(node: PoolNode) -> bool:
    """Whether it is one of ONNX Runtime's own operators, outside the ONNX standard."""
    return node.op.startswith("QLinear")


def misleads_inference(node: PoolNode) -> bool:
    """Before opset 22, ONNX shape inference keeps a last window that ceil mode drops."""
    return (node.opset or 22) < 22 and any(axis.dropped for axis in node.axes)


def can_absorb_pad(node: PoolNode) -> bool:
    """Whether the Pad before an average pool could become that pool's own, counted padding."""
    fits = node.kind == "average" and (node.layer.count_include_pad or not has_padding(node.axes))
    return node.context.zero_padded and fits


def _as_exported(node: PoolNode) -> PoolNode:
    """Return what torch.onnx.export writes for a PyTorch pool. It drops divisor_override."""
    pool = node.pool
    if isinstance(pool, Pool) and pool.divisor_override:
        return node.replace(pool=pool.replace(divisor_override=None))
    if isinstance(pool, AdaptivePool) and not node.is_global:
        return node.replace(pool=Pool([axis.kernel for axis in node.axes]))
    return node


def _is_uneven(node: PoolNode) -> bool:
    return node.kind == "adaptive" and any(axis.size % axis.outputs for axis in node.axes)


UNEVEN_EXPORT = Route(
    _is_uneven,
    effect="not modelled",
    says="gets other operators from the exporter in place of uneven windows.",
)
NO_CONTRIB = refusal(is_contrib, "does not import ONNX Runtime's QLinear operators.")
NO_FUNCTIONS = refusal(
    lambda node: node.context.in_function, "does not import local functions. Inline them first."
)
