"""What a pool in a model file meets before the operator runs: an importer and its optimizations.

An importer is a list of routes, and a pool takes the first route whose condition holds. With no
route, it runs under the importer's own dialect.
"""

from qpool_viz._dialects.dialect import Dialect, choices_for
from qpool_viz._dialects.runtimes.pytorch import PYTORCH
from qpool_viz._engine.layer import Layer

from . import litert, onnx, onnxruntime, openvino, tvm
from .routes import Importer

IMPORTERS = (
    Importer(PYTORCH, ("torch",), "pytorch"),
    onnx.IMPORTER,
    onnxruntime.IMPORTER,
    *litert.IMPORTERS,
    openvino.IMPORTER,
    tvm.IMPORTER,
)


def dialect_for(dialect: Dialect, layer: Layer) -> Dialect:
    """Return the dialect that a runtime uses for a layer's type, where its own lacks that type."""
    routes = (r for importer in IMPORTERS if importer.serves(dialect) for r in importer.routes)
    options = (dialect, *(route.dialect for route in routes if route.dialect))
    return next((d for d in options if layer.type_name in choices_for(d, layer)["types"]), dialect)
