"""PyTorch's own objects as arguments, and its indices and gradients. These need PyTorch."""

import random

import numpy as np
import pytest

import qpool_viz as qv

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
LAYER = nn.AvgPool2d(2, 1, 1)
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
DIALECT = "pytorch" if HAS_AVX512 else "pytorch-avx2"


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def quantized(*shape, dtype=torch.quint8):
    return torch.quantize_per_tensor(normal(*shape), 0.05, 37, dtype)


def random_layer(rng):
    rank = rng.randint(1, 3)
    kind = rng.choice(["AvgPool", "MaxPool", "AdaptiveAvgPool", "AdaptiveMaxPool"])
    kernel = [rng.randint(1, 4) for _ in range(rank)]
    settings = {
        "kernel_size": kernel,
        "stride": [rng.randint(1, 3) for _ in kernel],
        "padding": [rng.randint(0, size // 2) for size in kernel],
        "ceil_mode": rng.random() < 0.5,
    }
    if kind == "MaxPool":
        settings["dilation"] = [rng.randint(1, 2) for _ in kernel]
    elif kind == "AvgPool":
        settings["count_include_pad"] = rng.random() < 0.5
        settings |= {"divisor_override": rng.choice([None, None, 5])} if rank > 1 else {}
    else:
        settings = {"output_size": [rng.randint(1, 9) for _ in kernel]}
    shape = [2] * rng.randint(1, 2) + [rng.randint(7, 9) for _ in kernel]
    return getattr(nn, f"{kind}{rank}d")(**settings), shape


def test_gradients_and_indices_agree_with_pytorch_ties_included():
    rng, values = random.Random(0), np.random.default_rng(0)
    for _ in range(600):
        layer, shape = random_layer(rng)
        is_max = hasattr(layer, "return_indices")
        pick = [0, 1, 2] + [np.nan, -np.inf, np.inf] * (is_max and rng.random() < 0.3)
        x = torch.tensor(values.choice(pick, shape), dtype=torch.float64, requires_grad=True)
        upstream = torch.tensor(values.normal(size=(y := layer(x)).shape))
        [expected] = torch.autograd.grad(y, x, upstream)
        for dialect in "ideal", "pytorch":
            got = qv.gradient(x, layer, upstream, dialect=dialect)
            np.testing.assert_allclose(got, expected, atol=1e-12, err_msg=str(layer))
        if is_max:
            layer.return_indices = True
            for got, real in zip(qv.max_pool(x, layer, return_indices=True), layer(x), strict=True):
                np.testing.assert_array_equal(got, real.detach(), err_msg=str(layer))


@pytest.mark.parametrize(
    "x",
    [normal(1, 2, 5, 5).requires_grad_(), normal(1, 2, 5, 5).bfloat16(), normal(2, 5, 5).half()],
    ids=["needs gradients", "bfloat16", "float16 with no batch"],
)
def test_float_tensors_and_modules_are_taken_everywhere(x):
    y = LAYER(x.float())
    np.testing.assert_allclose(qv.avg_pool(x, LAYER), y.detach(), atol=1e-6)
    np.testing.assert_allclose(qv.avg_pool(x, torch.jit.script(LAYER)), y.detach(), atol=1e-6)
    assert qv.output_shape(x.shape, LAYER) == y.shape
    assert qv.divisors(x.shape, LAYER).shape == y.shape[-2:]
    assert qv.trace(x, LAYER, at=(0,) * x.ndim).divisor == 4
    assert qv.compare(x, LAYER, dialects=["ideal", "pytorch"]).agree
    assert qv.diagnose(x, y, LAYER).nothing_wrong
    assert qv.explore(x, LAYER, versus=y).result.shape == y.shape
    steps = qv.rewrite(x.shape, LAYER, source="pytorch", target="litert")
    np.testing.assert_allclose(steps.apply(x), y.detach(), atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.quint8, torch.qint8])
def test_a_quantized_tensor_brings_its_scale_and_its_memory_format(dtype):
    plain = quantized(2, 19, 6, 6, dtype=dtype)
    last = plain.contiguous(memory_format=torch.channels_last)
    assert not torch.equal(LAYER(plain).int_repr(), LAYER(last).int_repr())
    for x in plain, last:
        y = LAYER(x)
        codes = y.int_repr().numpy()
        assert np.array_equal(qv.avg_pool(x, LAYER, dialect=DIALECT), codes)
        bare = qv.avg_pool(x.int_repr(), LAYER, qv.Quant(0.05, 37), dialect=DIALECT)
        assert np.array_equal(bare, codes)
        assert np.array_equal(qv.compare(x, LAYER).outputs[DIALECT], codes)
        assert qv.diagnose(x, y, LAYER, dialect=DIALECT).nothing_wrong
        assert DIALECT in qv.diagnose(x, y, LAYER).runtimes
        for at in np.ndindex(1, 2, 7, 7):
            assert qv.trace(x, LAYER, at=at, dialect=DIALECT).value == codes[at]
        explorer = qv.explore(x, LAYER, dialect=DIALECT)
        assert np.array_equal(explorer.result, codes)
        exec(explorer.code, copied := {})
        assert np.array_equal(copied["qpool_viz_view"](), codes)


def test_a_large_channels_last_tensor_and_a_volume():
    large = quantized(4, 35, 64, 64).contiguous(memory_format=torch.channels_last)
    volume = quantized(1, 19, 4, 4, 4).contiguous(memory_format=torch.channels_last_3d)
    for x, layer in (large, LAYER), (volume, nn.AvgPool3d(2)), (volume, nn.AdaptiveAvgPool3d(1)):
        assert np.array_equal(qv.avg_pool(x, layer, dialect=DIALECT), layer(x).int_repr())


def test_an_observed_tensor_brings_its_own_quantization():
    x = quantized(1, 1, 4, 4)
    out_quant = qv.Quant(0.125, 3)
    codes = torch.tensor(qv.avg_pool(x, LAYER, out_quant=out_quant))
    y = torch._make_per_tensor_quantized_tensor(codes, 0.125, 3)
    assert qv.diagnose(x, y, LAYER).nothing_wrong
    assert qv.explore(x, LAYER, versus=y).out_quant == out_quant
    assert np.array_equal(out_quant.quantize(y), codes)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: qv.avg_pool(quantized(4, 4), LAYER, qv.Quant(1, 0)), "the call says"),
        (lambda: qv.avg_pool(quantized(4, 4, dtype=torch.qint32), LAYER), "qint32"),
        (lambda: qv.gradient(quantized(4, 4), LAYER), "Codes have no gradient"),
        (lambda: qv.avg_pool(normal(1, 1, 4, 4, 4), LAYER), "pools 2 axes"),
        (lambda: qv.avg_pool(normal(4, 4, 4), LAYER, layout="DHW"), "pools 2 axes"),
        (lambda: qv.avg_pool(normal(4, 4), nn.MaxPool2d(2)), "to qv.max_pool"),
        (lambda: qv.avg_pool(normal(4, 4), nn.AdaptiveMaxPool2d(2)), "to qv.max_pool"),
        (lambda: qv.max_pool(normal(4, 4), nn.AdaptiveAvgPool2d(2)), "to qv.avg_pool"),
        (lambda: qv.AdaptivePool.from_torch(nn.AdaptiveMaxPool2d(2)), "got AdaptiveMaxPool2d"),
        (lambda: qv.explore(normal(4, 4), nn.AdaptiveMaxPool2d(2)), "adaptive max"),
        (lambda: qv.explore(pool=nn.AdaptiveMaxPool2d(2)), "adaptive max"),
        (
            lambda: qv.rewrite((4, 4), nn.AdaptiveMaxPool2d(3), source="pytorch", target="litert"),
            "adaptive max",
        ),
        (lambda: qv.avg_pool(normal(4, 4), nn.AvgPool2d), "pool must be"),
        (lambda: qv.avg_pool(torch.ones(4, 4, device="meta"), LAYER), "cannot read"),
        (
            lambda: qv.avg_pool(
                torch.quantize_per_channel(
                    normal(2, 4, 4), torch.ones(2), torch.zeros(2, dtype=int), 0, torch.qint8
                ),
                LAYER,
            ),
            "one scale",
        ),
    ],
)
def test_what_cannot_be_taken_is_named(call, words):
    with pytest.raises(qv.PoolError, match=words):
        call()


class PadsFirst(nn.AvgPool2d):
    def forward(self, x):
        return nn.functional.avg_pool2d(nn.functional.pad(x, [0, 1, 0, 1]), 2)


class Renamed(nn.AvgPool2d):
    pass


def test_a_layer_with_its_own_forward_is_refused():
    patched = nn.MaxPool2d(2)
    patched.forward = lambda x: x
    same_name = type("AvgPool2d", (PadsFirst,), {})(2)
    for layer in PadsFirst(2), patched, same_name, torch.jit.script(same_name):
        with pytest.raises(qv.PoolError, match=r"forward of its own.*qv\.Pool"):
            qv.diagnose(normal(4, 4), normal(2, 2), layer)
    with pytest.raises(qv.PoolError, match="forward of its own"):
        qv.Pool.from_torch(PadsFirst(2))
    assert qv.Pool.from_torch(Renamed(2)) == qv.Pool(2)


@pytest.mark.parametrize(
    ("register", "hook"),
    [
        ("register_forward_pre_hook", lambda _, args: nn.functional.pad(args[0], (0, 1, 0, 1))),
        ("register_forward_hook", lambda _, args, y: y[..., 1:]),
    ],
)
@pytest.mark.parametrize("kind", [nn.AvgPool2d, nn.MaxPool2d, nn.AdaptiveAvgPool2d])
def test_a_layer_with_a_hook_is_refused_until_the_hook_is_removed(kind, register, hook):
    x, layer = normal(1, 5, 5), kind(2)
    unpadded = layer(x)
    with getattr(layer, register)(hook):
        assert not torch.equal(layer(x), unpadded)
        with pytest.raises(qv.PoolError, match=r"has a hook.*Remove it.*qv\.\w*Pool\("):
            qv.diagnose(x, unpadded, layer)
    assert qv.diagnose(x, unpadded, layer).nothing_wrong


@pytest.mark.parametrize("dtype", ["int64", "int32", "int16", "uint8", "int8", "bool"])
def test_tensors_of_plain_integers_give_what_pytorch_gives(dtype):
    rng, refused = random.Random(0), 0
    for _ in range(80):
        layer, shape = random_layer(rng)
        x = (normal(*shape) * 40).to(getattr(torch, dtype))
        pool = qv.max_pool if hasattr(layer, "return_indices") else qv.avg_pool
        try:
            expected = layer(x)
        except RuntimeError:
            refused += 1
            with pytest.raises(qv.Refused):
                pool(x, layer, dialect="pytorch")
        else:
            np.testing.assert_array_equal(pool(x, layer, dialect="pytorch"), expected, str(layer))
    assert refused


def test_every_tool_knows_that_pytorch_truncates_int64():
    x, layer = torch.tensor([[2, 3, -2, -3]]), nn.AvgPool1d(2)
    assert qv.avg_pool(x, layer).tolist() == [[2.5, -2.5]]
    assert qv.compare(x, layer).outputs["pytorch"].tolist() == layer(x).tolist() == [[2, -2]]
    assert qv.trace(x, layer, at=(0, 0), dialect="pytorch").value == 2
    assert qv.diagnose(x, layer(x), layer, dialect="pytorch").nothing_wrong
    explorer = qv.explore(x, layer, dialect="pytorch")
    assert explorer.result.tolist() == qv.explore(explorer.link).result.tolist() == [[2, -2]]


def test_the_gradient_of_a_clip_is_that_of_relu6():
    x = torch.tensor([[-1.0, 1, 5, 7, 1, 3, 9, 9]], requires_grad=True)
    nn.functional.relu6(nn.AvgPool1d(2)(x)).sum().backward()
    assert qv.gradient(x[0], qv.Pool(2, clip=(0, 6))).tolist() == x.grad[0].tolist()


def test_an_adaptive_max_module_is_traced_and_compared():
    x, layer = torch.arange(25.0).reshape(1, 5, 5), nn.AdaptiveMaxPool2d(3)
    assert qv.output_shape(x.shape, layer) == (1, 3, 3)
    assert qv.trace(x, layer, at=(0, 1, 1)).value == layer(x)[0, 1, 1]
    comparison = qv.compare(x, layer)
    assert np.array_equal(comparison.outputs["pytorch"], layer(x))
    assert "onnxruntime" not in comparison.outputs
    for result in comparison, qv.trace(x, layer, at=(0, 1, 1)):
        assert str(result)
        assert result._repr_html_()
    with pytest.raises(qv.Refused, match="adaptive max pool of codes"):
        qv.max_pool(quantized(1, 5, 5), layer, dialect="pytorch")


@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_the_text_of_a_float_tensor(size):
    x = nn.Parameter(normal(1, 2, 5, 6) * size)
    assert "grad_fn=" in str(LAYER(x))
    assert qv.diagnose(str(x), str(LAYER(x)), LAYER).nothing_wrong
    assert not qv.diagnose(str(x), str(LAYER(x) * 1.01), LAYER).nothing_wrong


@pytest.mark.parametrize("scale", [1e-7, 1.1e-4, 0.0235, 1 / 3, 1.0, 7e5])
@pytest.mark.parametrize(("dtype", "zero_point"), [(torch.quint8, 131), (torch.qint8, -7)])
def test_the_text_of_a_quantized_tensor(scale, dtype, zero_point):
    x = torch.quantize_per_tensor(normal(1, 2, 5, 6) * 60 * scale, scale, zero_point, dtype)
    codes = qv.max_pool(str(x), qv.MaxPool(1))
    assert codes.dtype == x.int_repr().numpy().dtype
    assert np.array_equal(codes, x.int_repr())
    assert np.array_equal(qv.avg_pool(str(x), LAYER), qv.avg_pool(x, LAYER))


def test_diagnose_names_the_fixed_kernel_for_an_adaptive_max_module():
    x, layer = torch.arange(25.0).reshape(1, 5, 5), nn.AdaptiveMaxPool2d(3)
    assert qv.diagnose(str(x), str(layer(x)), layer, dialect="pytorch").nothing_wrong
    found = qv.diagnose(str(x), str(nn.MaxPool2d(3, 1)(x)), layer, dialect="pytorch")
    assert found.matches[0].reason.startswith("a fixed kernel stands in")


@pytest.mark.parametrize("leading", [(1, 1), (2, 1), (1,), (2,), (1, 2)])
def test_adaptive_pools_of_codes_that_are_full_of_ties(leading):
    codes = (normal(*leading, 81, 79, 82) > 0).to(torch.uint8) * 255
    x = torch._make_per_tensor_quantized_tensor(codes, 0.1, 3)
    layer = nn.AdaptiveAvgPool3d((54, 52, 1))
    assert np.array_equal(qv.avg_pool(x, layer, dialect=DIALECT), layer(x).int_repr())


def test_long_adaptive_pools_are_right_or_not_modelled():
    rng, refused = random.Random(0), []
    for _ in range(60):
        size, outputs = rng.randint(3000, 9000), rng.randint(2000, 5000)
        x, layer = quantized(1, 2, size), nn.AdaptiveAvgPool1d(outputs)
        for real_layer, pool in (layer, qv.avg_pool), (nn.AdaptiveMaxPool1d(outputs), qv.max_pool):
            predicted = pool(x.dequantize(), real_layer, dialect=DIALECT)
            assert np.allclose(predicted, real_layer(x.dequantize()), atol=1e-5)
        try:
            assert np.array_equal(qv.avg_pool(x, layer, dialect=DIALECT), layer(x).int_repr())
        except qv.NotModelled:
            refused.append(size)
    assert 0 < len(refused) < 50


def test_a_layer_as_the_explorers_second_pool():
    layer = torch.nn.AvgPool1d(3, 1, 1, count_include_pad=False)
    explorer = qv.explore([9, 9, 9], qv.Pool(3, 1, 1), versus=layer)
    assert "Output of 3 · count_include_pad=False\n  9 9 9" in repr(explorer)
    with pytest.raises(qv.PoolError, match="pools 2 axes, but the input has 1"):
        explorer.set(versus=torch.nn.AvgPool2d(3))


def test_the_text_of_a_single_right_output_is_cleared():
    layer = nn.AdaptiveAvgPool2d(1)
    for seed in range(20):
        torch.manual_seed(seed)
        x = torch.rand(1, 1, 4, 4)
        assert qv.diagnose(str(x), str(layer(x)), layer).nothing_wrong, seed


@pytest.mark.parametrize("scale", [0.1, 0.5])
def test_a_quantized_tensor_without_decimals_is_refused(scale):
    x = torch.quantize_per_tensor(torch.tensor([0.3, 1.7, 2.2, 12.6]), scale, 3, torch.quint8)
    with torch._tensor_str.printoptions(precision=0), pytest.raises(qv.PoolError, match="int_repr"):
        qv.avg_pool(str(x), qv.Pool(2))
