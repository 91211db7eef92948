import re

import numpy as np
import pytest
from recordings import RECORDED, arguments, has_plain_output, rows_of

import qpool_viz as qv


def evaluate(working):
    """Do the arithmetic that a line of a trace states."""
    return eval(
        re.sub(r"padding|overhang|samples?", "", working).replace("×", "*").replace("nothing", "0")
    )


@pytest.mark.parametrize("name", RECORDED)
def test_trace_ends_in_the_value_of_avg_pool_and_its_lines_are_true(name):
    for row in list(filter(has_plain_output, rows_of(name)))[::4]:
        how = {"dialect": name, "layout": row["layout"]}
        y = qv.avg_pool(*arguments(row), **how)
        for at in ((0,) * y.ndim, (-1,) * y.ndim):
            trace = qv.trace(*arguments(row), at=at, **how)
            np.testing.assert_equal(trace.value, y[at].item())
            for left, right in re.findall(r"^  .{10} (.*) = (\S+)", repr(trace), re.M):
                if trace.divisor and "more samples" not in left:
                    stated = evaluate(left.removesuffix(", fused"))
                    assert stated == pytest.approx(float(right), rel=1e-4, abs=1e-2), trace


def test_the_working_is_written_out():
    x = np.full((4, 4), 128, np.uint8)
    x[1:, 3] = 128, 133, 129
    trace = qv.trace(x, qv.Pool(3, 2, 1, ceil_mode=True), qv.Quant(0.25, 128), at=(1, 2))
    assert repr(trace).splitlines() == [
        "output[1, 2] = 129",
        "  sum        (128-128) + (133-128) + (129-128) + 3 padding × (128-128) = 6",
        "  divisor    3 samples + 3 padding = 6 (3 overhang not counted)",
        "  divide     6 / 6 = 1",
        "  round      1, ties to even -> 1",
        "  zero point 1 + 128 = 129",
        "  clamp      129 to 0..255 -> 129",
        "  real value (129-128) × 0.25 = 0.25",
    ]


def test_a_near_tie_is_not_shown_as_a_tie():
    trace = qv.trace([15, 16, 0], qv.Pool(2), qv.Quant(0.1, 0), at=0, dialect="onnxruntime-qlinear")
    assert "15.499999, ties to even -> 15" in repr(trace)


def test_a_huge_window_is_summarised():
    trace = qv.trace(np.ones((1000, 1000), "uint8"), qv.Pool(1000), qv.Quant(1, 0), at=(0, 0))
    assert "(999,992 more samples)" in repr(trace)
    assert len(repr(trace)) < 400


def test_a_large_float_trace_has_the_very_bits_of_avg_pool():
    x = np.random.default_rng(0).normal(size=(1, 64, 56, 56)).astype(np.float32)
    y = qv.avg_pool(x, qv.Pool(3, 1, 1))
    for i in range(8):
        assert qv.trace(x, qv.Pool(3, 1, 1), at=(0, i, i, 9)).value == y[0, i, i, 9]


def test_stand_ins_and_source_only_dialects_say_so():
    assert "(from source)" in repr(qv.trace([1, 2], qv.Pool(2), at=0, dialect="tvm-after-1163"))
    assert "(stand-in)" in repr(qv.DIALECTS["acl-after-1319"])


@pytest.mark.parametrize(
    ("codes", "pool", "scales", "dialect", "is_said"),
    [
        ([-1, -2], qv.Pool(2), (0.5, 0.1), "ideal", True),
        ([-1, -2], qv.Pool(2), (0.5, 0.1), qv.Dialect("a", rounding=qv.FixedPoint(30)), True),
        ([1, 1], qv.Pool(2), (0.5, 0.1), qv.Dialect("a", rounding="down"), True),
        ([1, 0], qv.MaxPool(2), (0.25, 0.1), "ideal", True),
        ([1, 1, 2], qv.Pool(3), (0.5, 0.1), "ideal", False),
        ([-1, -2], qv.Pool(2), (0.1, 0.1), "ideal", False),
        ([-1, -2], qv.Pool(2), (0.5, 0.125), "ideal", False),
    ],
)
def test_the_working_says_where_a_float32_scale_matters(codes, pool, scales, dialect, is_said):
    quants = (qv.Quant(scale, 0) for scale in scales)
    working = repr(qv.trace(np.int16(codes), pool, *quants, at=0, dialect=dialect))
    line = "  float32    the output scale 0.1 is held as 0.10000000149011612\n"
    assert (line in working, "float32" in working) == (is_said, is_said)
