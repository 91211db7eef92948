"""Seeded ONNX models of one pool, in the forms that exporters and quantizers write."""

import random
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node

import qpool_viz as qv

OPS = ["AveragePool"] * 12 + ["MaxPool"] * 5 + ["GlobalAveragePool", "GlobalMaxPool", "ReduceMean"]


@dataclass
class Sample:
    model: onnx.ModelProto
    inputs: list
    intended: list  # real values, worked out from the settings and not from the model
    out_quant: qv.Quant | None

    def reals(self, y):
        return y if y.dtype.kind == "f" else self.out_quant.dequantize(y)

    def agree(self, first, second):
        """Whether two lists of outputs are within one code, or within float32 rounding."""
        tolerance = self.out_quant.scale * 1.01 if self.out_quant else 1e-5
        return all(
            a.shape == b.shape
            and np.allclose(self.reals(a), self.reals(b), 0, tolerance, equal_nan=True)
            for a, b in zip(first, second, strict=True)
        )


def window(rng, op, rank, opset):
    kernel = [rng.randint(1, 4) for _ in range(rank)]
    settings = {"kernel_shape": kernel, "strides": [rng.randint(1, 3) for _ in kernel]}
    dilations = [1] * rank
    if (op == "MaxPool" or opset >= 19) and rng.random() < 0.15:
        dilations = settings["dilations"] = [rng.randint(1, 2) for _ in kernel]
    style = rng.random()
    if style < 0.15:
        settings["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        settings["ceil_mode"] = rng.randint(0, 1)
    if 0.15 <= style < 0.5:
        settings["pads"] = [rng.randint(0, size // 2) for size in kernel] * 2
    elif 0.5 <= style < 0.8:
        settings["pads"] = [rng.randrange(size) for size in kernel * 2]
    if op == "AveragePool":
        settings["count_include_pad"] = rng.randint(0, 1)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    return settings, [span + rng.randint(0, rng.choice([3, 12])) for span in spans]


def quantization(rng, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    zero_point = rng.choice([0, low, (low + high + 1) // 2, rng.randint(low, high)])
    return qv.Quant(float(np.float32(rng.uniform(0.02, 0.1))), zero_point)


def random_model(seed):
    rng = random.Random(seed)
    op, opset = rng.choice(OPS), rng.choice([13, 17, 19, 21, 22])
    rank = 2 if op == "ReduceMean" else rng.choice([1, 2, 2, 2, 2, 3])
    constants, extra, settings = {}, [], {}
    if op in ("AveragePool", "MaxPool"):
        settings, spatial = window(rng, op, rank, opset)
        kind = qv.Pool if op == "AveragePool" else qv.MaxPool
        pool = kind.from_onnx(make_node(op, [], [], **settings))
    else:
        spatial = [rng.randint(1, 9) for _ in range(rank)]
        pool = qv.MaxPool(spatial) if op == "GlobalMaxPool" else qv.AdaptivePool(1)
    if op == "ReduceMean" and opset >= 18:
        constants["axes"], extra = np.array([2, 3]), ["axes"]
    elif op == "ReduceMean":
        settings["axes"] = [2, 3]
    shape = (rng.choice([1, 1, 2]), rng.choice([1, 3, 8, 16, 19]), *spatial)

    values = np.random.default_rng(seed)
    steps, quant, out_quant, has_relu = [(op, extra, settings)], None, None, False
    if rng.random() < 0.4:
        inputs = reals = [values.uniform(-1, 1, shape).astype(np.float32) for _ in range(2)]
    else:
        dtype = np.dtype(rng.choice(["uint8", "uint8", "int8"]))
        quant = quantization(rng, dtype)
        out_quant = rng.choice([quant, quantization(rng, dtype)])
        for name, each in (("in", quant), ("out", out_quant)):
            constants[f"{name}_scale"] = np.float32(each.scale)
            constants[f"{name}_zero"] = dtype.type(each.zero_point)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        inputs = [values.integers(low, high + 1, shape).astype(dtype) for _ in range(3)]
        inputs += [np.full(shape, code, dtype) for code in (quant.zero_point, low, high)]
        reals = [quant.dequantize(x).astype(np.float32) for x in inputs]
        has_relu = rng.random() < 0.2
        reading, writing = ["in_scale", "in_zero"], ["out_scale", "out_zero"]
        steps = [("DequantizeLinear", reading, {}), *steps, *[("Relu", [], {})] * has_relu]
        steps.append(("QuantizeLinear", writing, {}))
        if rng.random() < 0.5:  # as in the middle of a network
            steps = [("QuantizeLinear", reading, {}), *steps, ("DequantizeLinear", writing, {})]
            inputs = reals
    names = ["x", *(f"v{index}" for index in range(1, len(steps))), "y"]
    nodes = [
        make_node(name, [names[index], *more], [names[index + 1]], **attributes)
        for index, (name, more, attributes) in enumerate(steps)
    ]
    element = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    outputs = [helper.make_tensor_value_info("y", element, [None] * len(shape))]
    if quant and rng.random() < 0.15:
        pooled = next(node.output[0] for node in nodes if node.op_type == op)
        nodes.append(make_node("Neg", [pooled], ["second"]))
        outputs.append(helper.make_tensor_value_info("second", 1, [None] * len(shape)))
    graph = helper.make_graph(
        nodes,
        f"seed {seed}",
        [helper.make_tensor_value_info("x", element, shape)],
        outputs,
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)

    run = qv.max_pool if isinstance(pool, qv.MaxPool) else qv.avg_pool
    intended = [run(x, pool, layout="NC" + "DHW"[-rank:]) for x in reals]
    if out_quant:
        codes = (np.rint(y / out_quant.scale) + out_quant.zero_point for y in intended)
        least = out_quant.zero_point if has_relu else low
        intended = [(y.clip(least, high) - out_quant.zero_point) * out_quant.scale for y in codes]
    return Sample(model, inputs, intended, out_quant)
