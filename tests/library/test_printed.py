"""The text that NumPy and PyTorch print is read as the array itself. test_pytorch.py has more."""

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz.quant import as_array

X = np.random.default_rng(0).standard_normal((2, 3, 30))
POOL, SAME = qv.Pool(3, 2, 1, ceil_mode=True), qv.Pool(3, 1, 1)
# As PyTorch prints the codes [[59, -19, -100], [17, -53, -67]].
QUANTIZED = """tensor([[ 1.5510, -0.2820, -2.1855],
        [ 0.5640, -1.0810, -1.4100]], size=(2, 3), dtype=torch.qint8,
       quantization_scheme=torch.per_tensor_affine, scale=0.0235, zero_point=-7)"""


@pytest.mark.parametrize("show", [str, repr, lambda array: f"\n  {array.tolist()}\n"])
@pytest.mark.parametrize(
    "array",
    [
        X,
        X * 1e-9,
        np.float32(X * 1e12),
        np.int8(X * 40),
        np.uint8(abs(X) * 40),
        np.int16(X * 4000),
        np.arange(-3, 40),
        np.array([[1, np.nan], [-np.inf, np.inf]]),
        np.ones((1, 1, 1, 1)),
    ],
)
def test_numpys_text(array, show):
    read = as_array(show(array))
    np.testing.assert_allclose(read, array, rtol=1e-5)
    assert read.shape == array.shape
    assert read.dtype.kind == "f" if array.dtype.kind == "f" else read.dtype.kind in "iu"
    assert show is not repr or read.dtype == array.dtype


def test_every_call_that_takes_an_array_takes_its_text():
    x, quant = "[6 12 18 24]", qv.Quant(0.5, 2)
    assert qv.avg_pool(x, POOL).tolist() == [6, 18, 12]
    assert qv.max_pool(x, qv.MaxPool(2), quant).tolist() == [12, 24]
    assert qv.gradient(x, qv.Pool(2), "[2. 4.]").tolist() == [1, 1, 2, 2]
    assert qv.trace(x, POOL, at=2).value == 12
    assert qv.compare(x, POOL, dialects=["pytorch", "tvm"]).agree
    assert quant.quantize(quant.dequantize(x)).tolist() == [6, 12, 18, 24]
    assert "counts overhang" in qv.diagnose(x, "[6. 18. 8.]", POOL).matches[0].reason
    explorer = qv.explore(x, POOL, versus="[6. 18. 8.]")
    assert repr(explorer) == repr(qv.explore([6, 12, 18, 24], POOL, versus=[6.0, 18, 8]))
    explorer.set(versus="array([ 6., 18., 12.])")
    assert "differ: none" in repr(explorer)
    rewrite = qv.rewrite([4], POOL, source="pytorch", target="openvino")
    assert rewrite.apply(x).tolist() == [6, 18, 12]


@pytest.mark.parametrize("size", [1e-9, 1e-3, 1, 1e6])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_right_output_is_cleared_from_its_text(dtype, size):
    x = (X[0, :, :6] * (1 if dtype == "float16" else size)).astype(dtype)
    y = qv.avg_pool(x, SAME).astype(dtype)
    assert qv.diagnose(str(x), repr(y), SAME).nothing_wrong


def test_a_quantized_tensors_text_brings_its_quantization():
    codes = qv.max_pool(QUANTIZED, qv.MaxPool(1))
    assert (codes.tolist(), codes.dtype) == ([[59, -19, -100], [17, -53, -67]], np.int8)
    assert qv.diagnose(QUANTIZED, QUANTIZED, qv.Pool(1)).matches[0].quant == qv.Quant(0.0235, -7)
    with pytest.raises(qv.PoolError, match="Make them agree"):
        qv.avg_pool(QUANTIZED, qv.Pool(1), qv.Quant(0.0235, 0))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (str(np.arange(2000)), "set_printoptions"),
        (repr(np.zeros((99, 99))), "set_printoptions"),
        ("[[1 2] [3]]", "equally long"),
        ("[[1 2] [3 4]", "brackets"),
        ("[1 2] [3 4]", "one array"),
        ("[1,5 2,5]", "one array"),
        ("1 2 3", "one array"),
        ("", "one array"),
        ("[1 2] / 255", "one array"),
        ("-array([1, 2])", "one array"),
        ("np.ones([2, 2])", "one array"),
        ("array([1, 2], dtype=int8).reshape(2, 1)", "one array"),
        ("[1+1, 2]", "one array"),
        ("[print(1)]", "one array"),
        ("array([300], dtype=int8)", "array of int8"),
        ("[" * 5000 + "1" + "]" * 5000, "one array"),
        (QUANTIZED.replace("qint8", "qint32"), "quint8 or qint8"),
        (QUANTIZED.replace("per_tensor", "per_channel"), "scale for each channel"),
        (QUANTIZED.replace("1.5510", "1.5610"), "do not determine its codes"),
        ("tensor([0.0100, 0.0102], dtype=torch.quint8, scale=5e-05, zero_point=0)", "int_repr"),
    ],
    ids=lambda value: value[:30],
)
def test_other_text_is_refused_with_its_cause(text, words):
    with pytest.raises(qv.PoolError, match=words):
        qv.avg_pool(text, qv.Pool(1))


def test_a_flat_list_is_read_in_the_expected_shape():
    x = X[0, :, :3]
    right = qv.avg_pool(x, SAME).ravel().tolist()
    wrong = qv.avg_pool(x, SAME.replace(count_include_pad=False)).ravel().tolist()
    assert qv.diagnose(x, right, SAME).nothing_wrong
    assert qv.diagnose(x, wrong, SAME).matches[0].reason == "count_include_pad is False, not True"
    assert "observed (8,)" in repr(qv.diagnose(x, right[:8], SAME))
    assert "differ: none" in repr(qv.explore(x, SAME, versus=right))
    assert np.array_equal(qv.gradient(x, SAME, [1] * 9), qv.gradient(x, SAME))
