"""The one judge of difference, through the tools that use it."""

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz._dialects.case import Case


def test_a_huge_sample_elsewhere_hides_nothing():
    x, pool = [1e6, 1, 2, 3, 4, 5, 6, 7], qv.Pool(3, 2, 1, ceil_mode=True)
    found = qv.compare(x, pool, dialects=["pytorch", "openvino"])
    assert found.groups[1].differs.tolist() == [False] * 4 + [True]
    assert not qv.diagnose(x, found.outputs["openvino"], pool).nothing_wrong


def test_a_running_sum_that_drifts_is_not_passed():
    x = np.float32([1e8, 1, 2, 3, 4, 5, 6])
    totals = np.cumsum([0, *x], dtype=np.float32)
    assert not qv.diagnose(x, (totals[2:] - totals[:-2]) / 2, qv.Pool(2, 1)).nothing_wrong


@pytest.mark.parametrize("taps", [3, 49, 800])
def test_float32_sums_pass_in_any_order(taps):
    rng = np.random.default_rng(taps)
    windows = (rng.normal(size=(40, taps)) * 10.0 ** rng.integers(0, 7, (40, taps))).astype("f")
    windows[:, -1] = -windows[:, :-1].sum(axis=1)  # so that nearly everything cancels
    predicted = Case.read(windows.ravel(), qv.Pool(taps)).predict()
    for ordered in windows, windows[:, ::-1], rng.permuted(windows, axis=1):
        assert not predicted.difference(ordered.cumsum(axis=1)[:, -1] / np.float32(taps))


def test_nan_infinity_and_huge_values():
    predicted = Case.read([np.nan, 1, np.inf, 1, 1e308, -1e308], qv.Pool(2)).predict()
    assert not predicted.difference(np.array([np.nan, np.inf, 0]))
    assert predicted.difference(np.array([1, 1e308, 1e307])).count == 3
    assert predicted.difference(np.array([np.inf, -np.inf, np.nan])).count == 3


def test_shapes_and_a_tolerance_in_codes():
    predicted = Case.read([[0, 255, 7]], qv.Pool(1), qv.Quant(1, 0)).predict()
    assert predicted.difference(np.uint8([[1, 254, 9]])).count == 3
    assert predicted.difference(np.uint8([[1, 254, 9]]), codes=1).first == (0, 2)
    assert not predicted.difference(np.uint8([[0, 255, 7]]), reals=9)
    assert predicted.difference(np.uint8([[1, 255, 7]]), reals=9)
    transposed = predicted.difference(np.uint8([[0], [255], [7]]))
    assert (bool(transposed), transposed.count, transposed.total) == (True, 4, 5)
    assert predicted.difference(np.uint8([0, 255, 7]))
