"""What the random recordings do not pin down: known bugs, fixed-point steps, and limits."""

import math
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest

import qpool_viz as qv

UNIT = qv.Quant(1.0, 0)


def with_rounding(rounding):
    return qv.DIALECTS["ideal"].replace(rounding=rounding)


def stages(trace):
    return [line.split(maxsplit=1) for line in str(trace).splitlines()[1:]]


@pytest.mark.parametrize(("alias", "name"), [("tflite", "litert"), ("keras", "tensorflow")])
def test_other_names(alias, name):
    assert qv.DIALECTS[alias] is qv.DIALECTS[name]
    assert alias not in list(qv.DIALECTS)


def test_openvino_pads_with_code_0_only_in_floor_mode():
    zeros, quant = np.full((3, 3), 128, np.uint8), qv.Quant(0.25, 128)
    floor = qv.avg_pool(zeros, qv.Pool(3, 1, 1), quant, dialect="openvino-qdq")
    ceil = qv.avg_pool(zeros, qv.Pool(3, 1, 1, ceil_mode=True), quant, dialect="openvino-qdq")
    assert floor[0].tolist() == [57, 85, 57]
    assert (ceil == 128).all()


def test_openvino_makes_no_claim_where_it_may_scale_twice():
    def pool(channels):
        x = np.full((1, channels, 7, 7), 100, np.uint8)
        return qv.avg_pool(x, qv.Pool(7), UNIT, qv.Quant(2.0, 0), dialect="openvino-qdq")

    assert (pool(16) == 50).all()
    with pytest.raises(qv.NotModelled, match="scale twice"):
        pool(3)
    trace = qv.trace(np.ones((7, 7), np.uint8), qv.Pool(7), UNIT, dialect="openvino-qdq", at=(0, 0))
    assert "scale it twice" in str(trace)


def test_qnnpack_reads_the_nearest_sample_for_padding():
    x, pool = np.array([9, 1, 2, 3], np.uint8), qv.MaxPool(2, 1, 1, dilation=2)
    assert qv.max_pool(x, pool, UNIT, dialect="pytorch-qnnpack").tolist() == [9, 9, 3, 3]
    assert qv.max_pool(x, pool, UNIT, dialect="pytorch").tolist() == [1, 9, 3, 2]


def test_xnnpack_departs_from_the_builtin_kernels():
    assert qv.avg_pool([6.0, 12.0], qv.Pool(3, 2), dialect="litert-xnnpack").tolist() == [6]
    tall = qv.Pool(7, 2, "same", count_include_pad=False)
    assert (qv.avg_pool(np.ones((5, 5)), tall, dialect="litert") == 1).all()
    with pytest.raises(qv.NotModelled, match="wrong rows"):
        qv.avg_pool(np.ones((5, 5)), tall, dialect="litert-xnnpack")


def test_mean_requantizes_and_the_average_pool_does_not():
    x, out_quant = np.array([[10, 20], [30, 40]], np.int8), qv.Quant(2.0, 5)
    assert qv.avg_pool(x, qv.Pool(2), UNIT, out_quant, dialect="litert").item() == 25
    assert qv.avg_pool(x, qv.AdaptivePool(1), UNIT, out_quant, dialect="litert").item() == 18


@pytest.mark.parametrize(
    ("dialect", "code"), [("litert", 4), ("onnxruntime", 3), ("litert-xnnpack", 4), ("pytorch", 4)]
)
def test_a_clip_bound_between_two_codes(dialect, code):
    """The bound 1 is 2.5 steps above the zero point 1."""
    x, pool = np.array([50, 60], np.int8), qv.MaxPool(2, clip=(-1, 1))
    assert qv.max_pool(x, pool, qv.Quant(0.4, 1), dialect=dialect).item() == code


@pytest.mark.parametrize(
    ("dialect", "x", "pool"),
    [
        ("tosa", [1.0, 2.0], qv.AdaptivePool(1)),
        ("onnxruntime", [1.0, math.nan], qv.MaxPool(2)),
        ("caffe2-after-9458", [1.0, 2.0], qv.MaxPool(2)),
        ("caffe2-after-9458", [1.0, 2.0], qv.Pool(2, clip=(0, 6))),
        ("openvino-qdq", [1.0, 2.0], qv.Pool(2)),
    ],
)
def test_unmeasured_ground_is_not_modelled(dialect, x, pool):
    run = qv.max_pool if isinstance(pool, qv.MaxPool) else qv.avg_pool
    with pytest.raises(qv.NotModelled):
        run(x, pool, dialect=dialect)


@pytest.mark.parametrize("shift", ["half_up", "down"])
def test_fixed_point_agrees_with_integer_arithmetic(shift):
    rng = random.Random(0)
    for bits in range(1, 63):
        codes = [rng.randint(-32768, 32767) for _ in range(rng.randint(1, 12))]
        quant, out_quant = qv.Quant(0.75, -9), qv.Quant(rng.choice((0.75, 0.5, 8.0)), 4)
        divisor = rng.choice((len(codes), -3, 1000))
        factor = Fraction(quant.scale) / Fraction(out_quant.scale) / divisor
        product = sum(code + 9 for code in codes) * math.floor(factor * 2**bits + Fraction(1, 2))
        expected = ((product + (shift == "half_up") * 2 ** (bits - 1)) >> bits) + 4
        pool = qv.Pool(len(codes), divisor_override=divisor)
        dialect = with_rounding(qv.FixedPoint(bits, shift))
        got = qv.avg_pool(np.array(codes, np.int16), pool, quant, out_quant, dialect=dialect)
        assert got.item() == min(max(expected, -32768), 32767), bits


def test_fixed_point_is_a_value():
    assert qv.FixedPoint(8) == pickle.loads(pickle.dumps(qv.FixedPoint(8))) != qv.FixedPoint(9)
    assert with_rounding(qv.FixedPoint(8, "down")).name.endswith("FixedPoint(8, 'down')")


@pytest.mark.parametrize("arguments", [(0,), (63,), (7.5,), ("8",), (8, "up"), (8, [])])
def test_fixed_point_shows_a_bad_argument(arguments):
    with pytest.raises(qv.PoolError) as error:
        qv.FixedPoint(*arguments)
    assert repr(arguments[-1]) in str(error.value)


def test_a_trace_writes_out_the_multiplier_and_the_shift():
    x = np.array([[10, 20, 31], [5, -7, 100]], np.int8)
    tosa = stages(qv.trace(x, qv.Pool((2, 3)), UNIT, dialect="tosa", at=(0, 0)))
    multiplier = ((2**30 + 1) << 3) // 6
    assert ["multiply", f"159 × {multiplier} = {159 * multiplier}"] in tosa
    assert ["shift", f"({159 * multiplier} + {2**32}) >> 33 -> 27"] in tosa
    micro = stages(qv.trace(x, qv.AdaptivePool(1), UNIT, dialect="tflite-micro", at=(0, 0)))
    assert [words for stage, words in micro if stage == "shift"] == [
        f"{159 * (2**32 // 6)} / 2^31, ties upward -> 53",
        "53 / 2^1, ties away from zero -> 27",
    ]


@pytest.mark.parametrize("rounding", ["tosa", "q31", "q31_codes_half_up", "q31_codes_half_away"])
@pytest.mark.parametrize("divisor", [-7, 1, 3, 2**24])
def test_fixed_point_roundings_stay_near_the_exact_mean(rounding, divisor):
    x = np.random.default_rng(0).integers(-128, 128, 300).astype(np.int8)
    pool = qv.Pool(3, divisor_override=divisor)
    got = qv.avg_pool(x, pool, UNIT, dialect=with_rounding(rounding))
    assert abs(got.astype(int) - qv.avg_pool(x, pool, UNIT)).max() <= 1
