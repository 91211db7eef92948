"""The public geometry and the plain kernels, against the exact oracle."""

import random
import subprocess
import sys

import numpy as np
import oracle
import pytest

import qpool_viz as qv
from qpool_viz import geometry, kernels

X = np.arange(16, dtype=np.uint8).reshape(4, 4)
AXES = geometry.windows(X.shape, qv.Pool(2))
QUANT = qv.Quant(1, 0)


def test_the_two_public_modules_make_a_whole_pool():
    rng, compared = random.Random(1), 0
    for dtype in ["uint8", "int8"] * 150:
        x, pool, quant, out_quant = oracle.random_case(rng, dtype)
        if (
            x.ndim > 4
            or pool.divisor_override
            or not 1e-3 < quant.scale / (out_quant or quant).scale < 1e3
        ):
            continue
        layout = "NC" + "DHW"[5 - x.ndim :]
        try:
            expected = qv.avg_pool(x, pool, quant, out_quant, layout=layout)
        except qv.PoolError:
            with pytest.raises(qv.PoolError, match="No output"):
                geometry.windows(x.shape[2:], pool)
            continue
        axes = geometry.windows(x.shape[2:], pool)
        divisors = geometry.divisors(axes, pool.count_include_pad)
        assert np.array_equal(kernels.average(x, axes, divisors, quant, out_quant), expected)
        compared += 1
    assert compared > 60


def test_sums_and_maxima():
    assert kernels.sums(X, AXES, "int64").tolist() == [[10, 18], [42, 50]]
    assert kernels.maxima(X, AXES).tolist() == [[5, 7], [13, 15]]


@pytest.mark.parametrize("dtype", ["float16", ">f4", "longdouble", "uint32", "uint64", ">i2"])
def test_any_real_type_and_a_list_of_axes(dtype):
    x = X.astype(dtype)
    assert kernels.sums(x, list(AXES)).tolist() == [[10, 18], [42, 50]]
    assert kernels.sums(x, list(AXES), "float16").tolist() == [[10, 18], [42, 50]]
    assert kernels.maxima(x, list(AXES)).tolist() == [[5, 7], [13, 15]]


def test_a_window_with_nothing_to_count_gives_the_zero_point():
    axes = geometry.windows([1], qv.Pool(1, 1, 1))
    divisors = geometry.divisors(axes, count_include_pad=False)
    assert kernels.average([9], axes, divisors, qv.Quant(1, 5)).tolist() == [5, 9, 5]


def average_codes(**changes):
    arguments = {
        "x": X.astype("uint8")[None],
        "rows": AXES[0].runs,
        "cols": AXES[1].runs,
        "divisors": np.full((2, 2), 4),
        "q": kernels.Codes.of(QUANT, QUANT, "uint8"),
        "out": np.zeros((1, 2, 2), "uint8"),
    } | changes
    kernels.average_codes(**arguments)
    return arguments["out"]


def test_average_codes_writes_to_any_view():
    x = X.astype("uint8")[None]
    assert average_codes().tolist() == [[[2, 4], [10, 12]]]
    assert average_codes(x=x, out=x[:, 2:, 1::2]).tolist() == [[[2, 4], [10, 12]]]


def test_a_quirk_is_a_plain_parameter():
    pool = qv.Pool(1, 2, ceil_mode=True)
    keeps = geometry.WindowRules(ceil_last_window=lambda axis: False)
    assert geometry.windows([4], pool)[0].outputs == 2
    assert geometry.windows([4], pool, keeps)[0].outputs == 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: geometry.windows((1, 3, 4, 4), qv.Pool(2)), "1 to 3 spatial axes"),
        (lambda: geometry.windows((4, 0), qv.Pool(2)), "1 or more"),
        (lambda: geometry.windows((4, 4), 2), "must be a Pool"),
        (lambda: geometry.windows((4,), qv.Pool((2, 2))), "2-D pooling"),
        (lambda: geometry.windows((4,), qv.Pool(3, 1, 10**9)), "past the limit"),
        (lambda: kernels.sums(X[:3], AXES), r"got shape \(3, 4\)"),
        (lambda: kernels.average(X, AXES, [[4, 4]], QUANT), r"of shape \(2, 2\)"),
        (lambda: kernels.average(X / 2, AXES, [[4, 4]] * 2, QUANT), "integer codes"),
        (lambda: kernels.average(X, AXES, [[4, 4]] * 2, QUANT, qv.Quant(1e30, 0)), "overflow"),
        (lambda: kernels.average(X, AXES, [[4, 0]] * 2, QUANT), "positive divisor"),
        (lambda: kernels.average(X, AXES, [[4, -4]] * 2, QUANT), "positive divisor"),
        (lambda: kernels.average(X, AXES, [[4, 4]] * 2, None), "must each be a Quant"),
        (lambda: kernels.average(X, AXES, [[4, 4]] * 2, qv.Quant(1, 999)), "outside uint8"),
        (lambda: kernels.sums(X, qv.Pool(2)), "from geometry.windows"),
        (lambda: kernels.sums(X, []), "1 to 3 axes"),
        (lambda: kernels.sums(X, [geometry.Axis(4, 2)]), "at least one window"),
        (lambda: kernels.sums(X / 2, AXES, "int64"), "cannot hold"),
        (lambda: kernels.sums(X, AXES, "wide"), "cannot hold"),
        (lambda: kernels.maxima(np.zeros((0, 4, 4)), AXES), "got shape"),
        (lambda: average_codes(x=np.zeros((1, 3, 3), "uint8")), "outside an input of size 3"),
        (lambda: average_codes(x=np.zeros((1, 4, 4))), "of codes"),
        (lambda: average_codes(out=np.zeros((1, 900, 900), "uint8")), r"shape \(1, 2, 2\)"),
        (lambda: average_codes(out=np.zeros((1, 2, 2))), "writable array of uint8"),
        (lambda: average_codes(out=None), "NumPy arrays"),
        (lambda: average_codes(rows=AXES[0]), "`runs` of an Axis"),
        (lambda: average_codes(rows=AXES[0].runs._replace(step=-1)), "`runs` of an Axis"),
        (lambda: average_codes(cols=AXES[0].runs._replace(step=2**62)), "outside an input"),
        (lambda: average_codes(q=QUANT), "Codes.of"),
    ],
)
def test_bad_input_never_reaches_a_kernel(call, words):
    with pytest.raises(qv.PoolError, match=words):
        call()


def test_the_kernels_work_without_numba():
    code = """
import sys; sys.modules["numba"] = None
import numpy as np
from qpool_viz import Pool, Quant, geometry, kernels
axes = geometry.windows([3], Pool(3))
print(kernels.average(np.uint8([250, 251, 0]), axes, [3], Quant(1, 200)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[167]\n"


def test_changing_the_divisors_changes_no_window():
    axes = geometry.windows([4], qv.Pool(3, 2, 1))
    geometry.divisors(axes, count_include_pad=False)[:] = 1
    assert kernels.sums([6, 12, 18, 24], axes).tolist() == [18, 54]
