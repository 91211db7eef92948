"""`compare` and `rewrite` against the real runtimes, from a model file with default settings.

QPOOL_VIZ_MODELS sets the number of seeded layers, and `pytest -s` prints the counts.
"""

import os
import random
import sys
from collections import Counter
from importlib.util import find_spec

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz._dialects.case import Case
from qpool_viz._tools.live import engines
from qpool_viz._tools.live.question import Question

pytestmark = pytest.mark.skipif(
    not all(map(find_spec, ["onnxruntime", "openvino", "ai_edge_litert"])),
    reason="needs onnxruntime, openvino and LiteRT",
)
RUNTIMES = ["onnxruntime", "openvino", "litert"]
SEEDS = range(int(os.environ.get("QPOOL_VIZ_MODELS", 100)))
FILLS = {"real_zero": 0, "lowest": -np.inf}


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # importing it would start that


def random_layer(seed):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    kernel = [rng.randint(1, 4) for _ in range(rng.choice([1, 2, 2, 2]))]
    stride = [rng.randint(1, 3) for _ in kernel]
    even = [rng.randint(0, size // 2) for size in kernel]
    uneven = [(rng.randrange(size), rng.randrange(size)) for size in kernel]
    padding = rng.choice([even, even, even, uneven, "same_upper", "valid"])
    window = {
        "ceil_mode": not isinstance(padding, str) and rng.random() < 0.6,
        "dilation": rng.choice([1] * 9 + [2]),
    }
    pool = qv.Pool(kernel, stride, padding, count_include_pad=rng.random() < 0.5, **window)
    pool = rng.choice([*[pool] * 7, qv.MaxPool(kernel, stride, padding, **window)])
    pool = qv.AdaptivePool(1) if rng.random() < 0.05 else pool
    shape = (1, rng.choice([3, 16, 19]), *(max(1, size + rng.randint(-2, 5)) for size in kernel))
    dtype, layout = rng.choice(["float32", "uint8", "int8"]), "NC" + "HW"[-len(kernel) :]
    if dtype == "float32":
        return Case.read(values.uniform(-1, 1, shape).astype(dtype), pool, layout=layout)
    codes = values.integers(0, 256, shape).astype(dtype)
    return Case.read(codes, pool, qv.Quant(0.25, rng.choice([0, 37, 101])), layout=layout)


def on_runtime(runtime, case, pads=(), fill=0):
    """Run a pool from a file, with any padding of its input as a node of the same model."""
    from qpool_viz._tools.live.adapters import litert, onnx

    amounts = [(0, 0), (0, 0), *(pads or [(0, 0)] * case.layer.rank)]
    if case.quant:
        fill = case.quant.quantize(fill, case.x.dtype)
    cut = [slice(max(0, -before), min(0, after) or None) for before, after in amounts]
    x = np.pad(case.x[tuple(cut)], np.maximum(0, amounts), constant_values=fill)
    question = Question.of(x, case.replace(x=x).layer, case.dialect)
    if runtime == "litert":  # its converter alone would merge a PAD into a pool
        return litert.xnnpack(question)
    model = onnx.model(question)
    if np.any(amounts):
        put_pad_before(model, case.x, amounts, fill)
    return getattr(engines, runtime)(model.SerializeToString())(case.x)


def put_pad_before(model, x, amounts, fill):
    from onnx import helper, numpy_helper

    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.transpose(amounts).ravel(), "pads"))
    graph.initializer.append(numpy_helper.from_array(np.array(fill, x.dtype), "fill"))
    graph.node[0].input[0] = "padded"
    graph.node.insert(0, helper.make_node("Pad", ["x", "pads", "fill"], ["padded"]))
    for dim, size in zip(graph.input[0].type.tensor_type.shape.dim, x.shape, strict=True):
        dim.dim_value = size


def attempt(*arguments):
    try:
        return np.asarray(on_runtime(*arguments))
    except Exception:  # each runtime refuses with types of its own
        return None


def is_close(got, wanted, codes):
    if got is None or got.shape != wanted.shape:
        return False
    tolerance = 1e-5 if wanted.dtype.kind == "f" else codes
    return np.allclose(got.astype(float), wanted, 0, tolerance, equal_nan=True)


def compared(case, runtime):
    layer = case.x, case.pool, case.quant
    found = qv.compare(*layer, dialects=["ideal", runtime], layout=case.layout)
    # The dialect of the default comes last, if it is added.
    last = list(found._dialects)[-1]
    if last not in found.outputs:
        return "no output is claimed"
    real, codes = attempt(runtime, case), int("either way" in repr(found))
    if found.agree and not is_close(real, found.outputs["ideal"], codes):
        return "FALSE AGREEMENT"
    if not is_close(real, found.outputs[last], codes):
        return "THE REAL ANSWER IS NOT SHOWN"
    return "agree" if found.agree else "differ" if last == runtime else "the default is shown"


def rewritten_for(case, runtime):
    wanted = case.try_predict()
    names = {"source": "ideal", "target": runtime, "layout": case.layout}
    if not wanted or not (rewrite := qv.rewrite(case.x.shape, case.pool, **names)):
        return "no steps"
    recipe = rewrite._recipes.get(case.layer.type_name)
    if runtime == "openvino" and case.quant and "these steps fail" not in repr(rewrite):
        recipe = rewrite._recipes["float"]
    if recipe is None:
        return "no steps"
    y = attempt(runtime, case.replace(pool=recipe.pool), recipe.pads, FILLS[recipe.fill])
    if y is not None and recipe.crop:
        y = y[:, :, *recipe.crop]
    if y is not None and recipe.factor is not None and y.shape == wanted.output.shape:
        zero_point = case.quant.zero_point if case.quant else 0
        y = (y.astype(float) - zero_point) * recipe.factor + zero_point
    if not is_close(y, wanted.output, recipe.tolerance):
        return "THE STEPS FAIL"
    return "the same pool" if len(rewrite.steps) == 1 and recipe.pool == case.pool else "steps hold"


def rewritten_from(case, runtime):
    names = {"source": runtime, "target": "ideal", "layout": case.layout}
    try:
        rewrite = qv.rewrite(case.x.shape, case.pool, **names)
        y = rewrite and rewrite.apply(case.x, case.quant)
    except qv.PoolError:
        return "no steps"
    if y is None:
        return "no steps"
    if "the runtime's may differ" in repr(rewrite):
        return "the default is named"
    if not is_close(attempt(runtime, case), y, rewrite._recipes[case.layer.type_name].tolerance):
        return "ANOTHER RESULT"
    return "steps hold"


@pytest.mark.parametrize(
    ("judge", "usual"),
    [(compared, "agree"), (rewritten_for, "steps hold"), (rewritten_from, "steps hold")],
)
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_seeded_layers(runtime, judge, usual):
    events = {seed: judge(random_layer(seed), runtime) for seed in SEEDS}
    counts = Counter(events.values())
    print(f"\n{judge.__name__} {runtime}: {dict(counts)}")
    assert {seed: event for seed, event in events.items() if event.isupper()} == {}
    assert counts[usual] > 0
