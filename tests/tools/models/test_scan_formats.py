"""Scanning LiteRT files and PyTorch modules."""

import copy
import threading
from importlib.util import find_spec

import flatbuffers
import numpy as np
import pytest
import tflite

import qpool_viz as qv


def table(builder, kind, **fields):
    getattr(tflite, f"{kind}Start")(builder)
    for name, value in fields.items():
        getattr(tflite, f"{kind}Add{name}")(builder, value)
    return getattr(tflite, f"{kind}End")(builder)


def tables(builder, *entries):
    builder.StartVector(4, len(entries), 4)
    for entry in reversed(entries):
        builder.PrependUOffsetTRelative(entry)
    return builder.EndVector()


def litert_file(folder, op, shape, dtype="FLOAT32", quants=(None, None), axes=None, **options):
    """Write a model of one operator. Its output's shape is left for the interpreter to set."""
    builder = flatbuffers.Builder()

    def numbers(values, kind=np.int32):
        return builder.CreateNumpyVector(np.array(values, kind))

    def tensor(name, sizes, kind, quant=None, **fields):
        if quant:
            scale, zero = numbers([quant.scale], np.float32), numbers([quant.zero_point], np.int64)
            fields["Quantization"] = table(
                builder, "QuantizationParameters", Scale=scale, ZeroPoint=zero
            )
        fields |= {"Name": builder.CreateString(name), "Shape": numbers(sizes)}
        return table(builder, "Tensor", Type=getattr(tflite.TensorType, kind), **fields)

    data = numbers(np.array(axes or [0], np.int32).view(np.uint8), np.uint8)
    axes_buffer = 0 if options.pop("computed_axes", False) else 1
    offset, content = options.pop("offset", 0), np.array(axes or [0], np.int32).tobytes()
    stored = {"Offset": offset, "Size": len(content)} if offset else {"Data": data}
    buffers = tables(builder, table(builder, "Buffer"), table(builder, "Buffer", **stored))
    fields = options.pop("code_fields", ["DeprecatedBuiltinCode", "BuiltinCode"])
    tensors = [tensor(name, shape, dtype, quant) for name, quant in zip("xy", quants, strict=True)]
    tensors.append(tensor("axes", [len(axes or [0])], "INT32", Buffer=axes_buffer))
    kind = "ReducerOptions" if axes else "Pool2DOptions"
    operator = table(
        builder,
        "Operator",
        Inputs=numbers([0, 2] if axes else [0]),
        Outputs=numbers([1]),
        BuiltinOptionsType=getattr(tflite.BuiltinOptions, kind),
        BuiltinOptions=table(builder, kind, **options),
    )
    graph = table(
        builder,
        "SubGraph",
        Tensors=tables(builder, *tensors),
        Inputs=numbers([0]),
        Outputs=numbers([1]),
        Operators=tables(builder, operator),
    )
    number = getattr(tflite.BuiltinOperator, op)
    code = table(builder, "OperatorCode", **dict.fromkeys(fields, number), Version=1)
    model = table(
        builder,
        "Model",
        Version=3,
        OperatorCodes=tables(builder, code),
        Subgraphs=tables(builder, graph),
        Buffers=buffers,
    )
    builder.Finish(model, file_identifier=b"TFL3")
    tail = content if offset else b""
    (folder / "model.tflite").write_bytes(builder.Output().ljust(offset, b"\0") + tail)
    return folder / "model.tflite"


def window(kernel, stride, **more):
    return {"FilterHeight": kernel, "FilterWidth": 3, "StrideH": stride, "StrideW": 1, **more}


def scanned(path, **options):
    """Scan a file, and let LiteRT confirm each prediction if it is installed."""
    [node] = qv.scan(path, run=find_spec("ai_edge_litert") is not None, **options).nodes
    assert all(v.measured.as_predicted is not False for v in node.runtimes if v.measured), node
    return node


QUANT, OTHER = qv.Quant(0.125, -7), qv.Quant(0.0625, 3)


def test_a_quantized_pool_with_a_fused_activation(tmp_path):
    options = window(2, 2, FusedActivationFunction=tflite.ActivationFunctionType.RELU6)
    node = scanned(
        litert_file(tmp_path, "AVERAGE_POOL_2D", (1, 5, 6, 3), "INT8", [QUANT] * 2, **options)
    )
    assert node.pool == qv.Pool((2, 3), (2, 1), "same", count_include_pad=False, clip=(0, 6))
    assert (node.op, node.layout, node.dtype, node.quant) == (
        "AVERAGE_POOL_2D",
        "NHWC",
        "int8",
        QUANT,
    )
    assert [v.dialect for v in node.runtimes] == ["litert", "litert-xnnpack", "tflite-micro"]
    assert ({v.output_shape for v in node.runtimes}, node.differs) == ({(1, 3, 6, 3)}, False)


def test_a_resized_file_is_not_told_to_give_a_shape(tmp_path):
    options = window(99, 99) | {"FilterWidth": 99, "StrideW": 99}
    path = litert_file(tmp_path, "AVERAGE_POOL_2D", (1, 99, 99, 3), **options)
    [note] = qv.scan(path, shapes={"x": (1, 198, 198, 3)}).nodes[0].notes
    assert note.startswith("Not compared")
    assert "convert the model with that input size" in note


def test_max_pool(tmp_path):
    options = window(2, 2, Padding=tflite.Padding.VALID)
    node = scanned(litert_file(tmp_path, "MAX_POOL_2D", (1, 5, 6, 3), **options))
    assert qv.MaxPool(**node.settings) == qv.MaxPool((2, 3), (2, 1), "valid")


def test_a_mean_requantizes_and_a_pool_does_not(tmp_path):
    shape, quants = (1, 5, 6, 3), (QUANT, OTHER)
    mean = scanned(litert_file(tmp_path, "MEAN", shape, "INT8", quants, axes=[1, 2]))
    assert (mean.kind, mean.runtimes[0].output_shape, mean.differs) == ("adaptive", (1, 3), False)
    pool = scanned(litert_file(tmp_path, "AVERAGE_POOL_2D", shape, "INT8", quants, **window(2, 2)))
    assert all(verdict.departs for verdict in pool.runtimes)
    assert "ignores" in pool.runtimes[0].reason
    assert not qv.scan(litert_file(tmp_path, "MEAN", shape, axes=[3])).nodes


def test_a_mean_over_computed_axes_is_not_passed_over(tmp_path):
    found = qv.scan(litert_file(tmp_path, "MEAN", (1, 4, 4, 3), axes=[1, 2], computed_axes=True))
    assert not found.complete
    assert "its axes are computed" in str(found)


def test_tflite_micro_refuses_uint8(tmp_path):
    quants = [qv.Quant(0.5, 128)] * 2
    node = scanned(
        litert_file(tmp_path, "MAX_POOL_2D", (1, 5, 6, 3), "UINT8", quants, **window(2, 2))
    )
    assert [verdict.status for verdict in node.runtimes] == ["runs", "runs", "refuses"]


def test_litert_alone_means_its_default_delegate(tmp_path):
    path = litert_file(tmp_path, "AVERAGE_POOL_2D", (1, 5, 5, 3), **window(7, 2))
    assert [verdict.departs for verdict in scanned(path).runtimes] == [False, True, False]
    [verdict] = scanned(path, dialects="litert").runtimes
    assert (verdict.dialect, "wrong rows" in verdict.reason) == ("litert-xnnpack", True)


def test_a_truncated_file_never_scans_clean(tmp_path):
    path = litert_file(tmp_path, "MAX_POOL_2D", (1, 5, 6, 3), **window(2, 2))
    content = path.read_bytes()
    for end in range(8, len(content), 7):
        path.write_bytes(content[:end])
        with pytest.raises(qv.PoolError, match="truncated"):
            qv.scan(path)


@pytest.mark.parametrize("field", ["BuiltinCode", "DeprecatedBuiltinCode"])
def test_either_field_names_the_operator(tmp_path, field):
    path = litert_file(tmp_path, "MAX_POOL_2D", (1, 5, 6, 3), code_fields=[field], **window(2, 2))
    assert scanned(path).op == "MAX_POOL_2D"


def test_a_buffer_that_is_stored_by_offset(tmp_path):
    assert not qv.scan(litert_file(tmp_path, "MEAN", (1, 4, 4, 3), axes=[3], offset=1024)).nodes
    path = litert_file(tmp_path, "MEAN", (1, 4, 4, 3), axes=[1, 2], offset=1024)
    assert scanned(path).runtimes[0].output_shape == (1, 3)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(qv.PoolError, match="truncated"):
        qv.scan(path)


def test_fix_takes_only_onnx(tmp_path):
    with pytest.raises(qv.PoolError, match="ONNX models only"):
        qv.fix(litert_file(tmp_path, "MEAN", (1, 2, 2, 1), axes=[1, 2]), targets="litert")


@pytest.fixture
def module():
    nn = pytest.importorskip("torch.nn")

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.down = nn.BatchNorm2d(3), nn.MaxPool2d(2, 2, 1, ceil_mode=True)

        def forward(self, image):
            x = self.down(self.down(self.norm(image + 1)))
            x = nn.functional.avg_pool2d(x, 2, 1, divisor_override=3)
            x = nn.functional.adaptive_avg_pool2d(nn.functional.adaptive_avg_pool2d(x, 2), 3)
            return x.mean((2, 3))

    return Network()


def test_a_module_with_functional_calls(module):
    found = qv.scan(module, shapes={"image": (1, 3, 15, 15)})
    assert [
        (node.name, node.shape[2], node.differences, node.complete) for node in found.nodes
    ] == [
        ("down", 15, ("shape",), True),
        ("down (call 2)", 8, (), True),
        ("avg_pool2d", 5, ("divisor",), True),
        ("adaptive_avg_pool2d", 4, (), True),
        ("adaptive_avg_pool2d (call 2)", 2, (), False),
        ("mean", 3, (), True),
    ]
    assert [v.runtime for v in found.nodes[0].runtimes] == [
        "pytorch",
        "onnxruntime",
        "openvino",
        "tvm",
    ]
    assert (module.training, module.norm.running_mean.any().item()) == (True, False)


def test_a_module_is_run_and_exported(module):
    pytest.importorskip("onnxscript")
    pytest.importorskip("onnxruntime")
    found = qv.scan(
        module, shapes={"image": (1, 3, 15, 15)}, dialects=["pytorch", "onnxruntime"], run=True
    )
    assert "11 predictions confirmed by running; 1 run neither" in str(found)


@pytest.mark.parametrize(
    ("shapes", "message"), [(None, "Give a shape"), ({"image": (1, 5, 8, 8)}, "does not run")]
)
def test_a_module_needs_a_shape_that_fits(module, shapes, message):
    with pytest.raises(qv.PoolError, match=message):
        qv.scan(module, shapes=shapes)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


IMAGE = {"x": (2, 3, 8, 8)}
quiet = pytest.mark.filterwarnings("ignore")  # that TorchScript and eager quantization are old


def sizes(module, shapes=IMAGE):
    nodes = qv.scan(module, shapes=shapes, dialects="pytorch").nodes
    return [node.shape[2] for node in nodes if node.kind]  # an observer branches on its input


@quiet
@pytest.mark.parametrize("form", ["observed", "traced", "holds a traced one", "closure"])
def test_a_scan_leaves_a_modules_state_alone(torch, form):
    nn, x = torch.nn, torch.ones(2, 3, 8, 8)
    layers = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.Dropout(), nn.AvgPool2d(2))
    if "traced" in form:
        module = torch.jit.trace(layers, x, check_trace=False)
        module = module if form == "traced" else nn.Sequential(module)
    else:
        module = layers.append(torch.ao.quantization.HistogramObserver())
    if form == "closure":
        module = nn.ModuleList([layers])
        module.forward = lambda x: layers(x)
    before, seed = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    assert sizes(module) == [8]
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training
    assert torch.equal(seed, torch.get_rng_state())


def test_a_module_that_caches_can_be_trained_after_a_scan(torch):
    shared = {}

    class Caching(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.mask = torch.nn.Parameter(torch.ones(1)), None
            self.lock, self.seen = threading.Lock(), [self.weight * 2]  # neither can be copied

        def forward(self, x):
            self.mask = torch.ones_like(x) if self.mask is None else self.mask
            self.seen.append(x)
            scale = shared.setdefault("scale", torch.ones(1))
            return torch.nn.functional.avg_pool2d(self.weight * self.mask * scale, 2)

    module = Caching()
    assert (sizes(module), module.mask, len(module.seen)) == ([8], None, 1)
    module(torch.ones(1, 1, 2, 2)).sum().backward()
    assert module.weight.grad.item() == 1


@quiet
def test_frozen_and_lazy_modules(torch):
    nn = torch.nn
    lazy = nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.AvgPool2d(2))
    assert (sizes(lazy), type(lazy[0])) == ([6], nn.LazyConv2d)
    lazy(torch.ones(2, 5, 8, 8)).sum().backward()  # the scan has not settled its channels
    assert sizes(torch.jit.freeze(torch.jit.script(lazy.eval())), {"x": (1, 5, 8, 8)}) == [6]


@quiet
@pytest.mark.parametrize("exported", [False, True])
def test_both_branches_of_a_cond_are_scanned(torch, exported):
    pools = torch.nn.functional

    class Branching(torch.nn.Module):
        def forward(self, x):
            branches = lambda x: pools.avg_pool2d(x, 1), lambda x: pools.max_pool2d(x, 1)
            return torch.cond(x.sum() > 0, *branches, (x,))

    module, x = Branching(), torch.ones(IMAGE["x"])
    module = torch.export.export(module, (x,)).module() if exported else module
    assert [node.kind for node in qv.scan(module, shapes=IMAGE).nodes] == ["average", "max"]
    assert torch.equal(module(x), x)


def test_a_layer_that_zeros_do_not_reach_is_not_passed_over(torch):
    module = torch.nn.ModuleDict({"pool": torch.nn.AvgPool2d(2)})
    module.forward = lambda x: module.pool(x) if x.sum() > 0 else x
    found = qv.scan(module, shapes=IMAGE)
    assert ([node.name for node in found.nodes], found.complete) == (["pool"], False)


def written_through_a_view(torch, x):
    flags = torch.zeros(2)
    flags[:1].copy_(x.sum())
    return flags.sum() > 0


CONDITIONS = {
    "bool": lambda torch, x: x.sum() > 0,
    "item": lambda torch, x: x.max().item() > 0,
    "list": lambda torch, x: x.flatten().tolist()[0],
    "array": lambda torch, x: np.any(x.numpy()),
    "allclose": lambda torch, x: not torch.allclose(x, x * 2),
    "mask": lambda torch, x: len(x[x > 0]),
    "nonzero": lambda torch, x: len(x.nonzero()),
    "where": lambda torch, x: len(torch.where(x > 0)[0]),
    "random": lambda torch, x: torch.rand(1) > 2,
    "view": written_through_a_view,
}


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_functional_pool_that_zeros_do_not_reach_is_not_passed_over(torch, name):
    module, pool = torch.nn.Module(), torch.nn.functional.avg_pool2d
    module.forward = lambda x: pool(x, 3, 2, 1, True) if CONDITIONS[name](torch, x) else pool(x, 2)
    found = qv.scan(module, shapes=IMAGE)
    assert str(found).startswith("INCOMPLETE: 1 of 2 pools not compared")
    assert "may branch on its input's values" in found.nodes[1].notes[0]


@quiet
def test_a_scripted_branch_is_not_passed_over(torch):
    class Branching(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.avg_pool2d(x, 2) if x.sum() > 0 else x

    assert not qv.scan(torch.jit.script(Branching()), shapes=IMAGE).complete


@quiet
def test_reading_a_stored_value_is_no_branch_on_the_input(torch):
    codes = torch.ao.nn.quantized.Quantize(0.25, 128, torch.quint8)  # it calls float(self.scale)
    module = torch.nn.Sequential(codes, torch.nn.AvgPool2d(2))
    assert qv.scan(module, shapes=IMAGE, dialects="pytorch").passed


@quiet
@pytest.mark.parametrize("form", ["plain", "script", "trace", "compile", "parallel"])
def test_shapes_are_bound_by_name(torch, form):
    class Two(torch.nn.Module):
        def forward(self, a, b):
            return torch.nn.functional.avg_pool2d(a, 2).sum() + b.sum()

    module = {
        "plain": lambda module: module,
        "script": torch.jit.script,
        "trace": lambda module: torch.jit.trace(module, (torch.ones(1, 1, 4, 4),) * 2),
        "compile": lambda module: torch.compile(module, backend="eager"),
        "parallel": torch.nn.DataParallel,
    }[form](Two())
    assert sizes(module, {"b": (1, 1, 9, 9), "a": (1, 1, 4, 4)}) == [4]
    with pytest.raises(qv.PoolError, match="typo"):
        sizes(module, {"b": (1, 1, 9, 9), "typo": (1, 1, 4, 4)})


def test_an_optional_argument_may_be_skipped(torch):
    class Optional(torch.nn.Module):
        def forward(self, a, mask=None, b=None):
            return torch.nn.functional.avg_pool2d(a if b is None else b, 2)

    assert sizes(Optional(), {"a": (1, 1, 4, 4), "b": (1, 1, 9, 9)}) == [9]
