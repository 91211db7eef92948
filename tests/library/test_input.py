import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz import Pool, Quant

X = np.arange(16, dtype=np.uint8).reshape(4, 4)
Q = Quant(0.5, 3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Pool(2, 0), "stride must be 1 or more, got 0"),
        (lambda: Pool(2.5), "kernel_size must be a whole number, got 2.5"),
        (lambda: Pool(True), "whole number"),
        (lambda: Pool("3"), "whole number"),
        (lambda: Pool(()), "1 to 3 spatial axes"),
        (lambda: Pool((2, 2, 2, 2)), "1 to 3 spatial axes"),
        (lambda: Pool((2, 2), (1, 1, 1)), "3-D pooling"),
        (lambda: Pool(2, padding=-1), "padding must be 0 or more, got -1"),
        (lambda: Pool(2, padding=[(0, 1, 2)]), "pair"),
        (lambda: Pool(2, padding="smae"), "Did you mean 'same'"),
        (lambda: Pool(2, padding=[0, 1, 2, 3]), r"\[\(0, 2\), \(1, 3\)\]"),
        (lambda: qv.avg_pool([1, 2], Pool(2, padding=[0, 1])), r"flat list.*\[\(0, 1\)\]"),
        (lambda: Pool(2, ceil_mode="False"), "True or False"),
        (lambda: Pool(2, divisor_override=0), "non-zero"),
        (lambda: Pool(2).replace(kernel=3), "Did you mean 'kernel_size'"),
        (lambda: Pool(2, clip=6), r"clip must be \(low, high\).*got 6"),
        (lambda: Pool(2, clip=(0, float("nan"))), "clip must be"),
        (lambda: Pool(2, clip=("0", 6)), "clip must be"),
        (lambda: qv.MaxPool(2, clip=(6, 0)), "6 is above 0"),
        (lambda: qv.MaxPool(0), "kernel_size must be 1 or more, got 0"),
        (lambda: qv.MaxPool(2).replace(count_include_pad=True), "Unknown setting"),
        (lambda: qv.AdaptivePool(0), "output_size must be 1 or more, got 0"),
        (lambda: qv.AdaptivePool([2, 2.5]), "whole number"),
        (lambda: qv.AdaptivePool([1] * 4), "1 to 3 spatial axes"),
        (lambda: qv.avg_pool(X, qv.AdaptivePool((2, 2, 2))), "3-D pooling"),
        (lambda: qv.avg_pool(X, qv.MaxPool(2)), "to qv.max_pool"),
        (lambda: qv.max_pool(X, Pool(2)), "to qv.avg_pool"),
        (lambda: qv.divisors((4, 4), qv.MaxPool(2)), "has no divisor"),
        (lambda: qv.max_pool(X, qv.MaxPool(5)), "No output on axis H"),
        (lambda: qv.avg_pool([1], qv.AdaptivePool(2**40)), r"outputs on one axis.*2\^24"),
        (lambda: qv.avg_pool([1], qv.AdaptivePool(10**30)), r"outputs on one axis.*2\^24"),
        (lambda: qv.output_shape((5000, 5000), qv.AdaptivePool(1)), r"taps.*2\^24"),
        (lambda: qv.output_shape((5000, 5000), qv.MaxPool(5000)), r"taps.*2\^24"),
        (lambda: qv.avg_pool(np.ma.masked_less([1, -9999], 0), Pool(2)), r"masked.*x.filled"),
        (lambda: Q.quantize(np.ma.masked_less([1, -9999], 0)), "masked"),
        (lambda: qv.Dialect("d", kinds=["mean"]), "Unknown kind"),
        (lambda: Quant(float("nan"), 0), "scale.*nan"),
        (lambda: Quant(0, 0), "positive"),
        (lambda: Quant(1e-60, 0), "float32"),
        (lambda: Quant([0.1, 0.2], 0), "one positive number"),
        (lambda: Quant(1, 0.5), "whole number"),
        (lambda: Q.quantize([np.nan]), "NaN"),
        (lambda: Q.quantize([1], "int32"), "uint8, int8 or int16"),
        (lambda: qv.avg_pool(X, Pool(5)), "No output on axis H"),
        (lambda: qv.avg_pool(X, 2), "must be a Pool"),
        (lambda: qv.avg_pool(X, Pool(2), (0.5, 3)), "must be a Quant"),
        (lambda: qv.avg_pool(X, Pool(2), None, Q), "needs quant"),
        (lambda: qv.avg_pool(X, Pool(2), Quant(1, 256)), "Zero point 256 is outside uint8"),
        (lambda: qv.avg_pool(X, Pool(2), Q, Quant(1, -1)), "Output zero point -1"),
        (lambda: qv.avg_pool([0, 300], Pool(2), Q), "Code 300 is outside uint8"),
        (lambda: qv.avg_pool([-1, 200], Pool(2), Q), "Code 200 is outside int8"),
        (lambda: qv.avg_pool([0.5, 1], Pool(2), Q), "quant.quantize"),
        (lambda: qv.avg_pool([[1, 2], [3]], Pool(1)), "ragged"),
        (lambda: qv.avg_pool(["a"], Pool(1)), "real numbers"),
        (lambda: qv.avg_pool([1j], Pool(1)), "real numbers"),
        (lambda: qv.avg_pool([], Pool(1)), "at least one element"),
        (lambda: qv.avg_pool(3, Pool(1)), "1 to 3 spatial axes"),
        (lambda: qv.avg_pool(np.ones((2, 2, 3)), Pool(1)), "'HWC' for a photograph"),
        (lambda: qv.avg_pool(X, Pool((2, 2, 2))), "3-D pooling"),
        (lambda: qv.avg_pool(X, Pool(2), layout="NCHW"), "one letter for each axis"),
        (lambda: qv.avg_pool(X, Pool(2), layout="HH"), "each axis once"),
        (lambda: qv.avg_pool(X, Pool(2), layout="NC"), "spatial axis"),
        (lambda: qv.avg_pool(X, Pool(2), dialect="pytroch"), "Did you mean 'pytorch'"),
        (lambda: qv.trace(X, Pool(2), at=(2, 0)), r"shape \(2, 2\)"),
        (lambda: qv.trace(X, Pool(2), at=0), "one entry for each axis"),
        (lambda: qv.DIALECTS["ideal"].replace(pading_fill=0), "Did you mean 'padding_fill'"),
        (lambda: qv.DIALECTS["ideal"].replace(padding_fill=0), "zero_point, code_zero"),
        (lambda: qv.avg_pool(np.broadcast_to(0, (2**16, 2**16)), Pool(1), Q), r"2\^31"),
        (lambda: qv.output_shape((1, 1), Pool(1, 1, 2**20)), r"output.*2\^31"),
        (lambda: qv.output_shape((5000, 5000), Pool(5000)), r"taps.*2\^24"),
        (lambda: qv.output_shape((2**25,), Pool(1)), r"outputs on one axis.*2\^24"),
        (lambda: qv.avg_pool([1], Pool(1, 2**30, 2**25)), r"padding.*2\^24"),
        (lambda: qv.avg_pool([1], Pool(1, 10**30)), r"stride.*2\^60"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(qv.PoolError, match=words):
        call()


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        X.astype(np.int64),
        X.astype(">i4"),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        read_only(X.copy()),
    ],
)
def test_any_form_of_the_input_gives_the_same(x):
    got = qv.avg_pool(x, Pool(2), Q)
    assert (got.tolist(), got.dtype) == ([[3, 5], [11, 13]], np.uint8)
    np.testing.assert_equal(x, X)


def test_any_form_of_the_settings_gives_the_same():
    typed = Pool(np.array([3, 2]), [np.int8(1), 2.0], np.array([[0, 1], [1, 1]]), ceil_mode=1)
    assert typed == Pool((3, 2), (1, 2), ((0, 1), (1, 1)), ceil_mode=True)
    assert Pool(3, padding=" SAME ") == Pool(3, 3, "same_upper")
    assert Quant(np.float32(0.5), np.array(3)) == Q
    assert qv.output_shape(np.array([4, 4, 3]), Pool(2), dialect="PyTorch", layout="hwc") == (
        2,
        2,
        3,
    )


@pytest.mark.parametrize(
    ("shape", "kernel", "layout", "want"),
    [
        ((2, 4, 6), (2,), None, (2, 4, 3)),
        ((2, 4, 6), (2, 2, 2), None, (1, 2, 3)),
        ((2, 4, 6), 2, "CHW", (2, 2, 3)),
        ((2, 4, 6, 3), (1, 2), "HWCN", (2, 2, 6, 3)),
        ((4, 3), 2, "WN", (2, 3)),
    ],
)
def test_layouts(shape, kernel, layout, want):
    assert qv.avg_pool(np.ones(shape), Pool(kernel), layout=layout).shape == want


def test_result_types():
    assert qv.avg_pool(X, Pool(2)).dtype == np.float64
    assert qv.avg_pool(X.astype(np.float32), Pool(2)).dtype == np.float32
    assert qv.avg_pool([1, 2], Pool(2), Quant(1, -5)).dtype == np.int8


def test_quantize_rounds_ties_to_even_and_clamps():
    assert Q.quantize([0.25, 0.75, -100, np.inf], "uint8").tolist() == [3, 5, 0, 255]
    assert Q.dequantize(np.uint8([0, 3])).tolist() == [-1.5, 0]


def test_from_torch_reads_the_module():
    settings = {"stride": 2, "padding": 1, "ceil_mode": True, "count_include_pad": False}
    assert Pool.from_torch(SimpleNamespace(kernel_size=3, **settings)) == Pool(3, **settings)
    with pytest.raises(qv.PoolError, match="AvgPool"):
        Pool.from_torch(SimpleNamespace(kernel_size=3))


def test_settings_that_pytorch_takes():
    expected = qv.avg_pool(X, Pool(3, 1, 1))
    for pool in Pool((3, 3), 1, (1,)), Pool(3, [1], [1]), Pool((3,), (1, 1), 1):
        np.testing.assert_equal(qv.avg_pool(X, pool), expected)
    assert Pool(2, stride=[]) == Pool(2)
    assert qv.MaxPool((2, 3), stride=()) == qv.MaxPool((2, 3))


def test_one_element_arrays_and_an_empty_mask():
    assert Quant(np.array([0.5], np.float32), np.array([3], np.uint8)) == Q
    assert qv.avg_pool(np.ma.masked_less([1, 3], 0), Pool(2)).tolist() == [2]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_from_torch_never_pools_other_axes_than_the_module():
    torch = pytest.importorskip("torch")
    nn = torch.nn
    layers = {
        Pool: [nn.AvgPool1d(2), nn.AvgPool2d(2), nn.AvgPool2d((2,)), nn.AvgPool3d(2)],
        qv.MaxPool: [nn.MaxPool1d(2), nn.MaxPool2d((2,)), nn.MaxPool3d(3, 2, 1)],
        qv.AdaptivePool: [nn.AdaptiveAvgPool1d(3), nn.AdaptiveAvgPool3d(3)],
    }
    for kind, modules in layers.items():
        run = qv.max_pool if kind is qv.MaxPool else qv.avg_pool
        for module in modules:
            letters = "NC" + "DHW"[-int(type(module).__name__[-2]) :]
            x = torch.randn((2, 2, 4, 6, 8)[: len(letters)])
            for pool in kind.from_torch(module), kind.from_torch(torch.jit.script(module)):
                np.testing.assert_allclose(run(x, pool), module(x), atol=1e-6)
                unbatched = run(x[0], pool, layout=letters[1:])
                np.testing.assert_allclose(unbatched, module(x[0]), atol=1e-6)
                with pytest.raises(qv.PoolError, match="layout"):
                    run(x[0], pool)
    with pytest.raises(qv.PoolError, match="AdaptiveAvgPool"):
        qv.AdaptivePool.from_torch(nn.AdaptiveMaxPool2d(1))


def test_from_onnx_reads_the_other_kinds():
    helper = pytest.importorskip("onnx.helper")
    node = helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[3], pads=[0, 1], ceil_mode=1)
    assert qv.MaxPool.from_onnx(node) == qv.MaxPool((3,), 1, [(0, 1)], ceil_mode=True)
    node = helper.make_node("GlobalAveragePool", ["x"], ["y"])
    assert qv.AdaptivePool.from_onnx(node) == qv.AdaptivePool(1)
    with pytest.raises(qv.PoolError, match="MaxPool node, got 'GlobalAveragePool'"):
        qv.MaxPool.from_onnx(node)


def test_from_onnx_brings_onnx_defaults():
    helper = pytest.importorskip("onnx.helper")
    node = helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[3, 2], pads=[0, 1, 2, 3])
    assert Pool.from_onnx(node) == Pool((3, 2), 1, [(0, 2), (1, 3)], count_include_pad=False)


def test_settings_and_dialects_survive_pickling():
    things = (Pool(3, 2, [(0, 1)]), qv.MaxPool(2), qv.AdaptivePool(1), Q, *qv.DIALECTS.values())
    assert pickle.loads(pickle.dumps(things)) == things


def test_importing_loads_nothing_heavy():
    heavy = "{'numba', 'matplotlib', 'ipywidgets', 'anywidget', 'onnx', 'IPython'}"
    code = f"import sys, qpool_viz.cli; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def explored(x, pool):
    qv.explore(x, qv.Pool(2) if isinstance(pool, Pool) else qv.AdaptivePool(2)).set(**vars(pool))


ENTRY_POINTS = {
    "avg_pool": qv.avg_pool,
    "trace": lambda x, pool: qv.trace(x, pool, at=(0, 0)),
    "compare": lambda x, pool: qv.compare(x, pool),
    "diagnose": lambda x, pool: repr(qv.diagnose(x, [[1, 2], [3, 4]], pool)),
    "explore": lambda x, pool: qv.explore(x, pool),
    "set": explored,
    "output_shape": lambda x, pool: qv.output_shape(np.shape(x), pool),
    "divisors": lambda x, pool: qv.divisors(np.shape(x), pool),
    "rewrite": lambda x, pool: qv.rewrite(np.shape(x), pool, source="ideal", target="tvm"),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
@pytest.mark.parametrize(
    "pool",
    [
        Pool(3, 1, 10**9),
        Pool(3, 1, 10**6),
        Pool(2, 10**30),
        Pool(10**30),
        Pool(2, 1, "same", dilation=10**30),
        qv.AdaptivePool(10**9),
    ],
    ids=str,
)
def test_every_entry_point_refuses_a_huge_pool_in_the_same_words(name, pool):
    with pytest.raises(qv.PoolError, match="past the limit") as expected:
        qv.avg_pool(X, pool)
    with pytest.raises(qv.PoolError) as refusal:
        ENTRY_POINTS[name](X, pool)
    assert str(refusal.value).partition(" has ")[2] == str(expected.value).partition(" has ")[2]


MASKED = np.ma.masked_equal(X, 5)


@pytest.mark.parametrize(
    "hidden", [MASKED, list(MASKED), tuple(MASKED), [[list(MASKED)]], [list(r) for r in MASKED]]
)
def test_a_masked_value_is_refused_wherever_it_hides(hidden):
    calls = [ENTRY_POINTS[name] for name in ("avg_pool", "compare", "diagnose", "explore")]
    calls += [
        lambda y, pool: qv.diagnose(X, y, pool),
        lambda y, pool: qv.explore(X, pool, versus=y),
        lambda y, pool: Q.quantize(y),
    ]
    for call in calls:
        with pytest.raises(qv.PoolError, match="masked"):
            call(hidden, Pool(1))


def test_rows_with_nothing_masked_are_pooled():
    assert qv.avg_pool(list(np.ma.masked_equal(X, 99)), Pool(4)).tolist() == [[7.5]]
