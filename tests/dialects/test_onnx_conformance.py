"""ONNX's own AveragePool cases, from the installed package."""

import warnings
from functools import cache

import numpy as np
from onnx.backend.test.case.node import collect_testcases

import qpool_viz as qv


@cache
def onnx_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # collecting runs the examples of every operator
        return collect_testcases("AveragePool")


def test_onnx_reference_passes_every_case():
    assert len(onnx_cases()) >= 24
    for case in onnx_cases():
        [node] = case.model.graph.node
        assert case.data_sets
        for [x], [expected] in case.data_sets:
            layout = "NC" + "DHW"[2 - x.ndim :]
            y = qv.avg_pool(x, qv.Pool.from_onnx(node), dialect="onnx-reference", layout=layout)
            np.testing.assert_allclose(y, expected, case.rtol, 1e-6, err_msg=case.name, strict=True)
