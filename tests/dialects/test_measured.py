"""Figures measured on the real runtimes, or read from their source, one small case each."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from recordings import arguments, has_plain_output, recorded_output, rows_of

import qpool_viz as qv
from qpool_viz import Pool, Quant

ORT, ORT11, QLINEAR = "onnxruntime", "onnxruntime-opset11", "onnxruntime-qlinear"
REFERENCE, QNNPACK = "onnx-reference", "pytorch-qnnpack"
EXCLUDED = {"count_include_pad": False}
CEIL = {"ceil_mode": True}
ZERO, ONE = Quant(1, 0), Quant(1, 1)
CORNERS = Pool(2, 1, 1)  # on a constant 2x2 input, gives a corner, an edge and a centre


def case(x, pool, *quants, results):
    """Make one test for each dialect. A key names one or several, separated by spaces."""
    return [
        pytest.param(x, pool, quants, dialect, expected, id=f"{dialect}-{x}-{pool}")
        for dialects, expected in results.items()
        for dialect in dialects.split()
    ]


DISAGREEMENTS = [
    *case(
        [6, 12, 18, 24],
        Pool(3, 2, 1, **CEIL),
        results={f"pytorch {ORT} tvm": [6, 18, 12], f"{REFERENCE} openvino": [6, 18, 8]},
    ),
    *case(
        [6, 12, 18, 24],
        Pool(3, 2, **CEIL),
        results={REFERENCE: [12, 14], f"pytorch {ORT} tvm openvino": [12, 21]},
    ),
    *case(
        [3, 6, 9, 12],
        Pool(3, 3, **CEIL, **EXCLUDED),
        results={REFERENCE: [4.5, 10.5], f"pytorch {ORT} tvm openvino": [6, 12]},
    ),
    *case(
        [2, 4, 6],
        Pool(2, 2, 1, **CEIL, **EXCLUDED),
        results={
            f"pytorch {ORT} {REFERENCE} tvm openvino-ceil-torch": [2, 5],
            "openvino": [2, 5, nan],
        },
    ),
    *case(
        [6, 12],
        Pool(3, 2),
        results={
            ORT: [9],
            ORT11: [6],
            "litert tvm": qv.PoolError,  # an empty output
            f"pytorch {REFERENCE} openvino": qv.Refused,
        },
    ),
    *case(
        [4, 8],
        Pool(2, 1, 2, **EXCLUDED),
        results={
            REFERENCE: [nan, 4, 6, 8, nan],
            "tvm": [0, 4, 6, 8, 0],
            f"pytorch {ORT} openvino litert": qv.Refused,
        },
    ),
    *case(
        [1, 2, 3, 4, 5, 6],
        Pool(1, 3, "same"),
        results={"openvino": [1, 4], ORT: [2, 5], f"{ORT11} {REFERENCE}": qv.Refused},
    ),
    *case([2, nan, 4], Pool(3, **EXCLUDED), results={REFERENCE: [3], f"pytorch {ORT}": [nan]}),
    *case(
        [0, 1, 1, 2, 2, 3],
        Pool(2),
        ZERO,
        results={f"pytorch {ORT}": [0, 2, 2], "litert": [1, 2, 3], "tvm": [0, 1, 2]},
    ),
    *case(
        [0, 1, 1, 2, 2, 3],
        Pool(2),
        ONE,
        results={
            f"pytorch {QLINEAR}": [0, 2, 2],
            f"{QNNPACK} {ORT}": [1, 1, 3],
            "litert": [1, 2, 3],
        },
    ),
    *case([0, -1, -1, -2, -2, -3], Pool(2), ZERO, results={"litert": [-1, -2, -3]}),
    *case(
        [128, 127, 127, 126, 126, 125], Pool(2), Quant(1, 128), results={"litert": [128, 127, 126]}
    ),
    *case([2, 3], Pool(2), ONE, results={QLINEAR: [3]}),
    *case([2, 3, 2, 3], Pool(2), ONE, results={QLINEAR: [2, 2]}),
    *case([15, 16, 0, 0], Pool(2), ZERO, results={QLINEAR: [16, 0]}),
    *case([15, 16, 0, 0], Pool(2), Quant(0.1, 0), results={QLINEAR: [15, 0]}),
    *case([[1, 1, 1], [2, 2, 2]], Pool((2, 3)), ZERO, results={f"{QNNPACK} pytorch": [[2]]}),
    *case(
        [[1, 1, 1], [2, 2, 2]],
        Pool((2, 3)),
        Quant(0.1, 0),
        results={QNNPACK: [[1]], "pytorch": [[2]]},
    ),
    *case(
        [10, 20, 30, 40],
        Pool(2),
        ZERO,
        Quant(2, 5),
        results={QLINEAR: [12, 22], "litert": [15, 35]},
    ),
]

FAULTS = [
    *case([10, 20, 30], Pool(2, **CEIL), ZERO, results={ORT: [15, 30], QLINEAR: [15, 15]}),
    *case([10, 20, 30], Pool(2, dilation=2), ZERO, results={ORT: [20], QLINEAR: qv.Refused}),
    *case(
        [90, 90], Pool(3, 1, 1, **EXCLUDED), ZERO, results={QNNPACK: [60, 60], "pytorch": [90, 90]}
    ),
    *case([10, 20], Pool(2, divisor_override=1), ZERO, results={QNNPACK: [15], "pytorch": [30]}),
    *case([200, 200], Pool(2), ZERO, results={"tvm": qv.NotModelled}),
    *case([200, 200], Pool(2, **CEIL), ZERO, results={"tvm": [200]}),
    *case(
        [2, 4, 6, 8, 10],
        Pool(2, 1, "same", dilation=2, **EXCLUDED),
        results={ORT: [4, 6, 8, 8], REFERENCE: [4, 4, 6, 8, 8]},
    ),
]

CORNER_CASES = [
    *case([1, inf, -inf, 1], Pool(2), results={"litert": [3.4028235e38, -3.4028235e38]}),
    *case([7], Pool(2, 1, "same_lower", **EXCLUDED), results={"litert": [7]}),
    *case([7, 9], Pool(2, 1, "same_lower", **EXCLUDED), results={"litert": qv.Refused}),
    *case([1, 1], Pool(2), Quant(511, 0), ZERO, results={QLINEAR: [255]}),
    *case([1, 1], Pool(2), Quant(512, 0), ZERO, results={QLINEAR: qv.Refused, ORT: [255]}),
    *case(
        [1, 1], Pool(1), Quant(2**31, 0), ZERO, results={QLINEAR: qv.NotModelled, ORT: [255] * 2}
    ),
    *case([9], Pool(1, 1, 1, **EXCLUDED), Quant(1, 5), results={"tvm": [0, 9, 0]}),
]


@pytest.mark.parametrize(
    ("x", "pool", "quants", "dialect", "expected"), DISAGREEMENTS + FAULTS + CORNER_CASES
)
def test_small_case(x, pool, quants, dialect, expected):
    x = x if quants else np.float32(x)
    if isinstance(expected, list):
        assert_allclose(qv.avg_pool(x, pool, *quants, dialect=dialect), expected)
        return
    with pytest.raises(qv.PoolError) as raised:
        qv.avg_pool(x, pool, *quants, dialect=dialect)
    assert raised.type is expected


def test_pytorch_rounds_whole_vectors_of_channels_differently():
    x = np.tile(np.uint8([2, 3]), (1, 17, 1))
    contiguous = qv.avg_pool(x, Pool(2), ONE, dialect="pytorch", layout="NCW")
    channels_last = qv.avg_pool(x.mT, Pool(2), ONE, dialect="pytorch", layout="NWC")
    assert contiguous.ravel().tolist() == [2] * 17
    assert channels_last.ravel().tolist() == [3] * 16 + [2]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pytorch_mixes_the_channels_of_one_pixel(rank):
    x, layout = np.uint8([40, 80]).reshape(1, 2, *[1] * rank), "NC" + "DHW"[-rank:]
    with pytest.raises(qv.NotModelled, match="mixes up the channels"):
        qv.avg_pool(x, Pool(2, 1, 1), ZERO, dialect="pytorch", layout=layout)
    one_output = qv.avg_pool(x, Pool(3, 1, 1, **EXCLUDED), ZERO, dialect="pytorch", layout=layout)
    assert one_output.ravel().tolist() == [40, 80]


@pytest.mark.parametrize(("layout", "message"), [("WC", "SIGFPE"), ("WN", "No output")])
def test_qlinear_crashes_on_an_empty_output_only_if_channels_last(layout, message):
    with pytest.raises(qv.PoolError, match=message):
        qv.avg_pool([[1], [2]], Pool(3, 1), ZERO, dialect=QLINEAR, layout=layout)


# The five upstream changes.


def corner_edge_centre(dialect, value, *quants, pool=CORNERS):
    y = qv.avg_pool(np.full((2, 2), value), pool, *quants, dialect=dialect)
    return [y[0, 0], y[0, 1], y[1, 1]]


def plain_rows(dialect):
    return list(filter(has_plain_output, rows_of(dialect)))


def replay(row, dialect):
    return qv.avg_pool(*arguments(row), dialect=dialect, layout=row["layout"])


def changed_rows(before, after):
    rows = plain_rows(before)
    return sum(not np.array_equal(replay(row, after), recorded_output(row)) for row in rows)


@pytest.mark.parametrize(
    ("code", "before", "after"),
    [(128, [32, 64, 128], [128, 128, 128]), (168, [42, 84, 168], [138, 148, 168])],
)
def test_pytorch_padding_acted_as_code_zero(code, before, after):
    assert corner_edge_centre("pytorch-before-28260", code, Quant(0.25, 128)) == before
    assert corner_edge_centre("pytorch-after-28260", code, Quant(0.25, 128)) == after


@pytest.mark.parametrize(
    ("pool", "zero_point"),
    [
        (Pool(2, 1), 128),
        (CORNERS, 0),
        (CORNERS.replace(count_include_pad=False), 128),
        (CORNERS.replace(divisor_override=4), 128),
    ],
)
def test_pytorch_fault_needed_all_four_conditions(pool, zero_point):
    before, after = (
        qv.avg_pool(
            np.full((2, 2), 168), pool, Quant(1, zero_point), dialect=f"pytorch-{when}-28260"
        )
        for when in ("before", "after")
    )
    assert_array_equal(before, after)


def test_pytorch_fix_changes_64_recordings():
    assert changed_rows("pytorch-before-28260", "pytorch-after-28260") == 64


def old_reference(x, pool, quant, **options):
    return np.rint(qv.avg_pool(x.astype(np.float32), pool, **options))


def new_reference(x, pool, quant, **options):
    return quant.quantize(qv.avg_pool(quant.dequantize(x), pool, **options), x.dtype)


@pytest.mark.parametrize(
    ("reference", "dialect", "accepted"),
    [
        (old_reference, "pytorch-before-28260", 133),
        (old_reference, "pytorch-after-28260", 72),
        (new_reference, "pytorch-before-28260", 72),
        (new_reference, "pytorch-after-28260", 133),
    ],
)
def test_pytorch_old_test_shared_the_fault(reference, dialect, accepted):
    geometry = qv.DIALECTS["ideal"].replace(ceil_last_window="drop_if_padded")

    def passes(row):
        expected = reference(*arguments(row)[:3], dialect=geometry, layout=row["layout"])
        return np.abs(replay(row, dialect).astype(int) - expected).max() <= 1

    rows = [row for row in plain_rows(dialect) if row["pool"]["divisor_override"] is None]
    assert (len(rows), sum(map(passes, rows))) == (133, accepted)


def test_caffe2_learns_to_count_padding_in_2d_only():
    assert corner_edge_centre("caffe2-before-9458", 4.0) == [4, 4, 4]
    assert corner_edge_centre("caffe2-after-9458", 4.0) == [1, 2, 4]
    for shape, layout in [((2,), "W"), ((2, 2, 2), "DHW")]:
        with pytest.raises(qv.Refused, match="PadImage"):
            qv.avg_pool(np.ones(shape), CORNERS, dialect="caffe2-after-9458", layout=layout)


def pad_then_pool(x, pool, *quants, fill=0):
    padded = np.pad(x, pool.padding, constant_values=fill)
    return qv.avg_pool(padded, pool.replace(padding=0, count_include_pad=False), *quants)


def test_padding_first_equals_counting_it_in_floor_mode():
    x, pool = np.random.default_rng(0).normal(size=(5, 6)), Pool(3, 2, 1)
    assert_allclose(pad_then_pool(x, pool), qv.avg_pool(x, pool, dialect="caffe2-after-9458"))


def test_padding_first_accepts_a_pad_as_large_as_the_kernel():
    x, pool = np.full((2, 2), 4.0), Pool(2, 2, 2)
    assert qv.avg_pool(x, pool, dialect="caffe2-after-9458").diagonal().tolist() == [0, 4, 0]
    with pytest.raises(qv.Refused):
        qv.avg_pool(x, pool, dialect="caffe2-before-9458")


def test_padding_first_in_ceil_mode():
    x, overhanging = np.full((4, 4), 4.0), Pool(3, 2, 1, **CEIL)
    assert pad_then_pool(x, overhanging)[-1, -1] == 1
    assert qv.avg_pool(x, overhanging, dialect="pytorch")[-1, -1] == 1
    full_kernel = qv.DIALECTS["ideal"].replace(overhang_counts="with_padding")
    assert qv.avg_pool(x, overhanging, dialect=full_kernel)[-1, -1] == pytest.approx(4 / 9)

    x, starting_in_padding = np.full((3, 3), 4.0), Pool(2, 2, 1, **CEIL)
    assert pad_then_pool(x, starting_in_padding).diagonal().tolist() == [1, 4, 0]
    assert qv.avg_pool(x, starting_in_padding).diagonal().tolist() == [1, 4]


def test_padding_codes_first_needs_the_zero_point():
    x, quant = np.full((2, 2), 168), Quant(0.25, 128)
    assert pad_then_pool(x, CORNERS, quant, fill=128)[0].tolist() == [138, 148, 138]
    assert pad_then_pool(x, CORNERS, quant, fill=0)[0].tolist() == [42, 84, 42]


@pytest.mark.parametrize("dialect", ["caffe2-before-9458", "caffe2-after-9458"])
def test_caffe2_ignores_ceil_mode_and_same(dialect):
    for pool in (Pool(2, **CEIL), Pool(2, padding="same")):
        assert qv.output_shape((5, 5), pool, dialect=dialect) == (2, 2)


def test_tvm_gains_the_flag():
    excluded = CORNERS.replace(**EXCLUDED)
    assert corner_edge_centre("tvm-before-1163", 4.0, pool=excluded) == [1, 2, 4]
    assert corner_edge_centre("tvm-after-1163", 4.0, pool=excluded) == [4, 4, 4]
    assert corner_edge_centre("tvm-after-1163", 4.0) == [1, 2, 4]


@pytest.mark.parametrize(
    ("dialect", "corner", "side"), [("tvm-after-1163", 4 / 9, 3), ("tvm", 1, 2)]
)
def test_tvm_ceil_mode_as_merged_and_today(dialect, corner, side):
    y = qv.avg_pool(np.full((4, 4), 4.0), Pool(3, 2, 1, **CEIL), dialect=dialect)
    assert y[-1, -1] == pytest.approx(corner)
    assert qv.output_shape((3, 3), Pool(2, 2, 1, **CEIL), dialect=dialect) == (side, side)


@pytest.mark.parametrize(
    ("padding", "before", "after"),
    [
        ((2, 0, 0), (18, 18, 18), (18, 16, 16)),
        ((0, 3, 0), (16, 16, 16), (16, 19, 16)),
        ((0, 0, 4), (16, 16, 16), (16, 16, 20)),
        ((1, 1, 1), (17, 17, 17), (17, 17, 17)),
    ],
)
def test_tvm_sized_every_axis_by_the_depth_padding(padding, before, after):
    pool = Pool((2, 2, 2), 2, padding)
    assert qv.output_shape((32, 32, 32), pool, dialect="tvm-before-4738") == before
    assert qv.output_shape((32, 32, 32), pool, dialect="tvm-after-4738") == after


@pytest.mark.parametrize(
    ("code", "out_scale", "before"),
    [(128, 0.25, [32, 64, 128]), (-100, 0.25, [-25, -50, -100]), (128, 0.5, [80, 96, 128])],
)
def test_acl_padding_acts_as_code_zero(code, out_scale, before):
    quants = Quant(0.25, code), Quant(out_scale, code)
    assert corner_edge_centre("acl-before-1319", code, *quants) == before
    assert corner_edge_centre("acl-after-1319", code, *quants) == [code] * 3


@pytest.mark.parametrize("kernel", [2, 3, 4])
@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 128), ("int8", -100)])
@pytest.mark.parametrize("out_scale", [0.25, 0.5])
@pytest.mark.parametrize("counted", [True, False])
def test_acl_fix_restores_real_zero_in_every_kernel(kernel, dtype, zero_point, out_scale, counted):
    x, pool = (
        np.full((6, 6), zero_point, dtype),
        Pool(kernel, 2, 1, **CEIL, count_include_pad=counted),
    )
    quants = Quant(0.25, zero_point), Quant(out_scale, zero_point)
    before = qv.avg_pool(x, pool, *quants, dialect="acl-before-1319")
    after = qv.avg_pool(x, pool, *quants, dialect="acl-after-1319")
    assert (after == zero_point).all()
    assert (before[0, 0] != zero_point) == counted


def test_acl_fix_changes_60_recordings_without_a_hazard():
    assert changed_rows("acl-before-1319", "acl-after-1319") == 60


def test_acl_fix_must_leave_overhang_unfilled():
    x, pool, quant = np.full((3, 3), 100), Pool(2, **CEIL), Quant(1, 50)
    wrong_fix = qv.DIALECTS["acl-after-1319"].replace(overhang_fill="zero_point")
    assert qv.avg_pool(x, pool, quant, dialect=wrong_fix).tolist() == [[100, 150], [150, 250]]
    for dialect in ("acl-before-1319", "acl-after-1319"):
        assert (qv.avg_pool(x, pool, quant, dialect=dialect) == 100).all()


def test_acl_rounding_depends_on_the_kernel():
    def mean(x):
        return qv.avg_pool(x, Pool(np.shape(x), 1), ZERO, dialect="acl-before-1319").item()

    assert (mean([[1, 1], [1, 0]]), mean([[1, 1, 1, 0]])) == (0, 1)
    with pytest.raises(qv.NotModelled, match="unwritten"):
        qv.avg_pool(np.zeros((6, 6), np.uint8), Pool(3), ZERO, dialect="acl-before-1319")
