"""Run each pool of a scan on the real runtimes, and set the result beside the prediction."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qpool_viz._progress import progress
from qpool_viz._tools.live import engines
from qpool_viz._tools.live.children import Children, Crashed
from qpool_viz._tools.models.importers.routes import Route, Runtime, is_contrib
from qpool_viz._tools.models.node import PoolNode
from qpool_viz._tools.models.reading import load
from qpool_viz.quant import Array

from .probes import PROBES, Probes, Size
from .trial import Outcome, Trial
from .verdicts import Measured, ScannedNode, Verdict

_FLOAT16_ROUNDING = 2**-8  # the runtimes round at different steps


def measure_all(nodes: Sequence[ScannedNode], runtimes: Sequence[Runtime]) -> list[ScannedNode]:
    distinct = {node._node: node for node in nodes}
    runs = list(itertools.product(distinct.values(), runtimes))
    known: dict[PoolNode, list[Verdict]] = {key: [] for key in distinct}
    with Children() as children:
        for node, runtime in progress("run", "run", runs):
            known[node._node] += _with_measurement(node, runtime, children)
    return [dataclasses.replace(node, runtimes=tuple(known[node._node])) for node in nodes]


def _with_measurement(node: ScannedNode, runtime: Runtime, children: Children) -> Iterator[Verdict]:
    """Of a runtime's possible outcomes, the one that it really has gets the measurement."""
    if node._trial is None:
        return
    whole = Trial(node._trial.node, [runtime], shorten=False, whole=True)
    pairs = zip(node.runtimes, node._trial.outcomes, strict=True)
    own = {outcome.route: verdict for verdict, outcome in pairs if outcome.runtime is runtime}
    measured, route = _measure(whole, runtime, list(own), children)
    for each, verdict in own.items():
        yield dataclasses.replace(verdict, measured=measured) if each is route else verdict


def _measure(
    trial: Trial, runtime: Runtime, routes: list[Route], children: Children
) -> tuple[Measured, Route]:
    node, probes = trial.node, trial.probes
    answer = _ask(trial, runtime, children)
    if "missing" in answer:
        return Measured("not run", answer["missing"]), routes[-1]
    version, values = answer.get("version", ""), None
    if "refused" in answer or not answer["outputs"][0].size:
        measured = Measured("refuses", answer.get("refused", "its output is empty"), version)
    else:
        y = np.concatenate(answer["outputs"])
        if not node.keeps_axes:
            y = y.reshape(probes.layer.layout.join(len(y), -1, [1] * len(node.spatial)))
        values = _as_output(y, node, probes)
        is_comparable = trial.intended.plan and values.shape == probes.intended.shape
        size = probes.size(_less_rounding(values, probes)) if is_comparable else Size()
        measured = Measured("runs", "", version, answer["outputs"][0].shape, *size)
    predicted = [trial.outcome(runtime, route) for route in reversed(routes)]
    for outcome in predicted:
        if outcome.status == measured.status and (values is None or _fits(values, outcome, probes)):
            # A bug of unknown size fits any output, so only an error confirms it.
            is_unseen = outcome.route.effect == "wrong" and measured.share == 0
            confirmed = measured if is_unseen else dataclasses.replace(measured, as_predicted=True)
            return confirmed, outcome.route
    if any(outcome.status == "not modelled" for outcome in predicted):
        return measured, routes[-1]
    return dataclasses.replace(measured, as_predicted=False), routes[-1]


def _less_rounding(values: Array, probes: Probes) -> Array:
    is_near = np.isclose(values, probes.intended, atol=_FLOAT16_ROUNDING)
    return np.where(is_near & (probes.node.dtype == "float16"), probes.intended, values)


def _fits(values: Array, outcome: Outcome, probes: Probes) -> bool:
    pairs = zip(outcome.shape, values.shape, strict=True)
    if any(size not in (0, measured) for size, measured in pairs):
        return False
    if outcome.values is None:
        return True
    if probes.node.dtype == "float16":
        return bool(np.allclose(values, outcome.values, atol=_FLOAT16_ROUNDING, equal_nan=True))
    return not probes.difference(outcome.values, values, outcome.plan)


def _as_output(y: Array, node: PoolNode, probes: Probes) -> Array:
    quant = node.out_quant or node.quant
    if quant and y.dtype.kind != "f":
        y = (y.astype(float) - quant.zero_point) * quant.scale
    codes = probes.layer.out_quant
    if codes and node.out_quant and codes.scale == node.out_quant.scale:
        # The runtime has quantized it. Clamping here would hide a failure to saturate.
        return np.asarray(np.rint(y.astype(float) / codes.scale) + codes.zero_point)
    return probes.from_reals(y)


def _inputs(trial: Trial, dtype: str) -> list[Array]:
    node, probes = trial.node, trial.probes
    if node.quant and probes.layer.quant and "int" in dtype:
        x = probes.x.astype(int) + (node.quant.zero_point - probes.layer.quant.zero_point)
    else:
        x = probes.reals
    return np.split(x.astype(dtype), PROBES)


def _depends_on_pad(node: PoolNode, runtime: Runtime) -> bool:
    alone = node.replace(context=dataclasses.replace(node.context, zero_padded=False))
    is_changed = list(runtime.routes_for(node)) != list(runtime.routes_for(alone))
    return is_changed or node.context.wrong_fill


def _ask(trial: Trial, runtime: Runtime, children: Children) -> dict[str, Any]:
    node, layout = trial.node, trial.node.layer.layout
    if not runtime.engine:
        return {"missing": "this dialect is no runtime that loads the model"}
    if not trial.probes.fit:
        return {"missing": "the input is too large"}
    if node.quant is None and (node.context.dequantized or is_contrib(node)):
        return {"missing": "the input has no single known quantization"}
    if _depends_on_pad(node, runtime):
        return {"missing": "the result depends on the Pad before the pool, which is not cut out"}
    engine, dtype = runtime.engine, node.dtype or "float32"
    model: Any
    if node.format == "onnx":
        model, dtype = load("onnx", "onnx.excerpt").excerpt(node, node.source, layout.shape)
    elif node.format == "tflite":
        output = layout.resized([max(0, axis.outputs) for axis in node.axes]).shape
        kept = output if node.keeps_axes else (layout.size("N"), layout.size("C"))
        model = *node.source, (layout.shape, kept)
    else:
        model = node.source, node.quant and (node.quant.scale, node.quant.zero_point)
    if dtype == "bfloat16" or (node.quant is None and "int" in dtype):
        return {"missing": f"no probes are made of plain {dtype} values"}
    inputs = _inputs(trial, dtype)
    if runtime.exports(node):
        if node.quant:
            return {"missing": "a quantized module is not exported; scan its ONNX file"}
        exported = _run(children, "export", model, inputs[:1])
        if "outputs" not in exported:
            return {
                "missing": exported.get("missing") or f"the export failed: {exported['refused']}"
            }
        model = exported["outputs"][0].tobytes()
    return _run(children, engine, model, inputs, runtime.optimized)


def _run(children: Children, engine: str, *request: Any) -> dict[str, Any]:
    try:
        return dict(children.call(engine, engines.answer, engine, *request))
    except Crashed as crash:
        return {"refused": f"it {crash}"}
    except OSError as error:
        return {"missing": f"no child process can start here: {error}"}
