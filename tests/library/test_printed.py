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


@pytest.mark.parametrize(
    "show",
    [
        str,
        repr,
        lambda array: f"\n  {array.tolist()}\n",
        lambda array: np.array2string(array, separator=","),
    ],
)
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


@pytest.mark.parametrize(
    "text",
    [
        "[array([ 6., -18.,  8.], dtype=float32)]",
        "tf.Tensor([ 6. -18.  8.], shape=(3,), dtype=float32)",
        "<tf.Tensor: shape=(3,), dtype=float32, numpy=array([ 6., -18.,  8.], dtype=float32)>",
        "Array([ 6., -18.,  8.], dtype=float32, weak_type=True)",
        "Out[3]: array([ 6., -18.,  8.])",
        "In [3]: y[0]\nOut[3]:\narray([ 6., -18.,  8.])",
        ">>> y\ntensor([ 6., -18.,  8.], device='cuda:0', grad_fn=<AvgPool2DBackward0>)",
        "y = tensor([ 6., -18.,  8.])",
        "torch.Size([3]) tensor([ 6., -18.,  8.])",
        "(1, 3) [ 6. -18.  8.]",
        "{'output_0': [6, -18, 8]}",
        "layer 3, scale=0.5, zero_point=2: [6, -18, 8]",
        "{6, -18, 8}",
        "const float y[3] = {6.0f, -18.f, 8.0F,};",
        "6.0000 -18.0000 8.0000",
        "output: 6 -18 8\n",
        "6,-18,8",
        "6\t-18\t8",
        "(6, -18, 8)",
        "6\n-18\n8\n",
        "\ufeff6,\r\n-18,\r\n8,\r\n",
        "# 3 outputs of layer 1\n6\n-18\n8",
        "# 6 -18 8",
        "[6,  # the first\n# 7,\n-18, 8]",
        "print(y)\n# tensor([ 6., -18.,\n#   8.])",
        "```python\n[6, -18, 8]\n```",
        "\n[ 6. -18.  8.]\n<NDArray 3 @cpu(0)>",
        "[6E0, -1.8E+1, 8000E-3]",
        "[6,\u00a0\u221218, +8, ]",
        "6e\u22120 \u221218 8",
    ],
)
def test_the_one_array_is_found_in_any_text(text):
    assert as_array(text).tolist() == [6, -18, 8]
    assert qv.explore(text, qv.Pool(1), versus=text).result.tolist() == [6, -18, 8]


@pytest.mark.parametrize(
    "text",
    [
        "1 NaN\n-Inf 4",
        "1, nan,\n-infinity, 4,",
        "[[1,nan], [-inf, 4]]",
        "{{1, NAN}, {-INF, 4}}",
        "tf.Tensor(\n[[  1. nan]\n [-inf   4.]], shape=(2, 2), dtype=float32)",
    ],
)
def test_rows_are_kept(text):
    np.testing.assert_array_equal(as_array(text), [[1, np.nan], [-np.inf, 4]], strict=False)
    assert as_array(text).shape == (2, 2)


@pytest.mark.parametrize(
    ("written", "dtype"),
    [
        ("dtype=torch.long", "int64"),
        ("dtype=torch.int", "int32"),
        ("dtype=torch.short", "int16"),
        ("dtype=torch.double", "float64"),
        ("dtype=torch.float", "float32"),
        ("dtype=torch.half", "float32"),
        ("dtype=torch.bfloat16", "float32"),
        ("dtype=float", "float64"),
        ("dtype=int", "int64"),
        ("dtype='int8'", "int8"),
        ('dtype = "uint8"', "uint8"),
        ("dtype='>i2'", "int16"),
        ("dtype=<dtype: 'int8'>", "int8"),
        ("np.int8", "int8"),
    ],
)
def test_a_dtype_is_read_by_its_name(written, dtype):
    assert as_array(f"tensor([[1, 2, 3, 4]], {written})").dtype == dtype


def test_a_dtype_that_another_library_adds_to_numpy_is_refused():
    pytest.importorskip("ml_dtypes")
    with pytest.raises(qv.PoolError, match="no known type"):
        as_array("array([1, 2], dtype=float8_e5m2)")


def test_a_quantized_tensor_without_decimals_is_read_if_they_are_not_needed():
    settings = "dtype=torch.quint8, scale={}, zero_point=3)"
    assert as_array("tensor([3, 21, 152], " + settings.format(1.5)).tolist() == [5, 17, 104]
    assert as_array("tensor([1., 2.], " + settings.format(0.25)).tolist() == [7, 11]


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
        ("[1 2] [3 4]", "two arrays"),
        ("[array([1, 2]), array([3, 4])]", "two arrays"),
        ("x = [1, 2]\n# [3 4]", "two arrays"),
        ("x: 1 2\ny: 3 4", "two arrays"),
        ("6 18 8 (axes [1, 3])", "two arrays"),
        pytest.param("array(" + "[1],a=1" * 20000, "two arrays", id="many arrays"),
        ("[1,5 2,5]", "two ways"),
        ("[1,5, 2,5]", "two ways"),
        ("0,5\n1,5", "two ways"),
        ("[1,000]", "two ways"),
        ("1,234.5 2,345.5", "two ways"),
        ("1 000 2 000", "two ways"),
        ("[1,25, 2,25]", "two ways"),
        ("int y[] = {010, 017};", "two ways"),
        ("06 12 18", "two ways"),
        ("[  12.345] output: 0.52", "other numbers"),
        ("expected [0.5], got 0.52", "other numbers"),
        ("0.52  # expected [0.5]", "other numbers"),
        ("torch.ones((1, 1, 4, 4))", "expression"),
        ("torch.FloatTensor(1, 1, 4, 4)", "expression"),
        ("0     6.0\n1    18.0\n2     8.0\ndtype: float64", "number the rows"),
        ("   a  b\n0  6  7\n1  8  9", "number the rows"),
        ("0     6.0\n1    18.0\n2     8.0", "number the rows"),
        ("int y[4] = {6, 18};", "declares 4 values, but lists 2"),
        ("torch.randint(255, [4, 4])", "expression"),
        ("np.array([1, 2]) ** 2", "expression"),
        ("np.array([1, 2]) // 2", "expression"),
        ("np.array([1, 2]) >> 2", "expression"),
        ("np.array([1, 2]) * -1", "expression"),
        ("np.array([1, 2])[::-1]", "expression"),
        (">>> pool(x)[0, 0]\ntensor(0.52)", "expression"),
        ("1 2\n\n3 4", "two arrays"),
        ("1 2\n3", "equally long"),
        ("layer 3\n6\n18", "share a line"),
        ("scale: 0.5\n6\n18", "share a line"),
        ("6 18 8x", "share a line"),
        ("1 2 3 4\n5 6 7 8x", "share a line"),
        ("0x12 0x13\n1 2", "other numbers"),
        ("[1 2; 3 4]", "other numbers"),
        ("[1, , 2]", "only numbers"),
        ("[[1, 2], [3, None]]", "only numbers"),
        ("[1.5+0.j]", "one array"),
        ("2 * np.array([1, 2])", "expression"),
        ("np.exp(np.array([1, 2]))", "expression"),
        ("torch.rand(4, 4)", "expression"),
        ("array([1, 2], dtype=complex64)", "'complex64', is no known type"),
        ("tensor([1, 2], dtype=torch.float8_e5m2)", "no known type"),
        ("tf.Tensor([1 2], shape=(2,), dtype=quint8)", "no known type"),
        ("array([1.5], dtype='int8')", "array of int8"),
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
        ("tensor([ 0,  1,  2, 10], dtype=torch.quint8, scale=0.1, zero_point=3)", "int_repr"),
        ("tensor([1e+01, 2e+04], dtype=torch.quint8, scale=100.0, zero_point=3)", "int_repr"),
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


def test_a_c_array_has_its_declared_shape():
    assert qv.avg_pool("int x[2][2] = {1, 2, 3, 6};", qv.Pool(2)).tolist() == [[3]]
