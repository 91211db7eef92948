import dataclasses

import numpy as np
import pytest
from faulty import assert_matches_reproduce, by_window
from recordings import RECORDED, arguments, has_plain_output, recorded_output, rows_of

import qpool_viz as qv

IDEAL = qv.DIALECTS["ideal"]
X = np.random.default_rng(0).integers(0, 256, (1, 2, 9, 12), dtype=np.uint8)
QUANT = qv.Quant(0.25, 101)
POOL = qv.Pool((3, 2), 2, [(1, 0), (0, 1)], ceil_mode=True)


@pytest.mark.parametrize("name", RECORDED)
def test_names_the_true_runtime_of_recordings(name):
    rows = [row for row in rows_of(name) if has_plain_output(row) and not row.get("tolerance")]
    assert rows
    for number, row in enumerate(rows[:: 1 + len(rows) // 8]):
        x, *settings = arguments(row)
        found = qv.diagnose(x, recorded_output(row), *settings, layout=row["layout"])
        assert row["dialect"] in found.runtimes, row["id"]
        if number == 0:
            assert row["dialect"] in [match.dialect.name for match in found.matches]
            assert_matches_reproduce(found, x, recorded_output(row), row["layout"])
            assert "No known cause" not in repr(found)


@pytest.mark.parametrize(
    ("settings", "rules", "words"),
    [
        ({"count_include_pad": False}, {}, "count_include_pad is False"),
        ({"ceil_mode": False}, {}, "ceil_mode is False"),
        ({"padding": [(0, 1), (1, 0)]}, {}, "swapped"),
        ({"padding": "same_lower"}, {}, "SAME"),
        ({"kernel_size": (2, 3)}, {}, "kernel's axes"),
        ({}, {"padding_fill": "code_zero"}, "code 0"),
        ({}, {"overhang_counts": "with_padding"}, "counts overhang"),
        ({}, {"ceil_last_window": "keep"}, "keeps a last"),
        ({}, {"rounding": "down"}, "downward"),
        ({"ceil_mode": False}, {"padding_fill": "code_zero"}, "True, and it fills padding"),
    ],
)
def test_the_planted_cause_is_among_the_simplest(settings, rules, words):
    observed = qv.avg_pool(X, POOL.replace(**settings), QUANT, dialect=IDEAL.replace(**rules))
    found = qv.diagnose(X, observed, POOL, QUANT)
    assert words in repr(found)
    assert found.matches[0].fix
    assert_matches_reproduce(found, X, observed)
    assert "differ" in repr(found.explore())


def test_ignored_arguments():
    pool, out_quant = qv.Pool(2, divisor_override=3), qv.Quant(0.5, 7)
    found = qv.diagnose(X, qv.avg_pool(X, qv.Pool(2), QUANT), pool, QUANT, out_quant)
    assert "divisor_override is ignored" in found.matches[0].reason
    assert "the output quantization is ignored" in found.matches[0].reason


def test_nothing_wrong():
    found = qv.diagnose(X, qv.avg_pool(X, POOL, QUANT), POOL, QUANT)
    assert (found.matches[0].pool, found.matches[0].dialect) == (POOL, IDEAL)
    assert repr(found).startswith("Nothing is wrong")


@pytest.mark.parametrize("quant", [QUANT, None])
@pytest.mark.parametrize("shape", [(1, 2, 5, 6), (1, 2, 4, 4), (60,), (0,)])
def test_noise_has_no_cause(quant, shape):
    found = qv.diagnose(X, np.random.default_rng(1).integers(0, 256, shape), POOL, quant)
    assert (found.matches, found.runtimes) == ([], [])
    assert repr(found).startswith("No known cause")
    assert found.explore().pool == POOL


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [
        (np.s_[:, :, -1], "all in the last row"),
        (np.s_[:, :, [0, -1, 2], [2, 2, 0]], "all at the borders"),
        (np.s_[:, :, 1::3, 1::4], "by one, scattered"),
        (np.s_[:, 1, 2:5, 2:5], "all in channel 1"),
    ],
)
def test_the_residue_is_located_after_the_nearest_candidate(spoilt, words):
    pool = qv.Pool(3, 1, 1)
    observed = qv.avg_pool(X, pool, QUANT, dialect=IDEAL.replace(padding_fill="code_zero"))
    observed[spoilt] += 1
    found = qv.diagnose(X, observed, pool, QUANT)
    assert found.matches == []
    assert words in found.residue


def test_the_nearest_candidate_is_named():
    pool = qv.Pool(3, 1, 1)
    observed = qv.avg_pool(X, pool.replace(count_include_pad=False), QUANT)
    observed[0, 0, 4, 4] += 9
    assert qv.diagnose(X, observed, pool, QUANT).nearest.reason.startswith("count_include_pad")


def test_the_experiment_tells_several_causes_apart():
    pool, quant = qv.Pool(2), qv.Quant(1, 8)
    found = qv.diagnose([8, 9], [9], pool, quant)
    assert repr(found).startswith("Possible causes, the most likely first")
    x = found.experiment.x
    again = qv.diagnose(
        x, qv.avg_pool(x, pool, quant, dialect=IDEAL.replace(rounding="half_away")), pool, quant
    )
    assert [match.dialect.rounding for match in again.matches] == ["half_away"]


def test_the_experiment_is_printed_with_its_own_values():
    found = qv.diagnose([8, 9], [9], qv.Pool(2), qv.Quant(1, 8))
    found.experiment = dataclasses.replace(found.experiment, x=np.array([1.027, 20.0, -0.05]))
    assert "x = [1.027, 20, -0.05]" in repr(found)


def test_a_large_tensor_opens_at_its_first_difference():
    x = np.random.default_rng(2).integers(0, 256, (1, 24, 35, 35), dtype=np.uint8)
    pool = qv.Pool(2, 2, ceil_mode=True)
    found = qv.diagnose(x, qv.avg_pool(x, pool, QUANT, dialect="onnxruntime-qlinear"), pool, QUANT)
    assert found.runtimes == ["onnxruntime-qlinear"]
    differs = qv.avg_pool(x, pool, QUANT) != qv.avg_pool(x, pool, QUANT, dialect=found.runtimes[0])
    assert found.explore().at == tuple(np.argwhere(differs)[0])


def test_real_values_for_codes_get_a_message():
    with pytest.raises(qv.PoolError, match="quantize"):
        qv.diagnose([1, 2], [0.375], qv.Pool(2), QUANT)


@pytest.mark.parametrize(
    ("quant", "spoil", "words"),
    [
        (QUANT, lambda y: y.transpose(0, 2, 3, 1), "transposed by (0, 2, 3, 1)"),
        (QUANT, lambda y: y[0], "reshaped to (2, 5, 6)"),
        (None, lambda y: np.rint(y).astype(np.uint8), "with quant"),
        (None, lambda y: np.nextafter(y.astype(np.float16), np.float16(0)), "float16"),
    ],
)
def test_a_misread_output_gets_a_note(quant, spoil, words):
    found = qv.diagnose(X, spoil(qv.avg_pool(X, POOL, quant)), POOL, quant)
    assert found.matches == []
    assert words in found.notes[0]


def test_a_channels_last_tensor_with_a_channels_first_shape_gets_a_note():
    x = np.random.default_rng(0).integers(0, 256, (1, 8, 8, 32), dtype=np.uint8)
    y = qv.avg_pool(x, qv.Pool(2), QUANT, dialect="pytorch", layout="NHWC")
    x, y = x.transpose(0, 3, 1, 2), y.transpose(0, 3, 1, 2)
    assert "channels-last in memory" in repr(
        qv.diagnose(x, y, qv.Pool(2), QUANT, dialect="pytorch")
    )


def test_the_plain_cause_comes_first_with_a_fix_for_the_model():
    x, pool = np.arange(16.0).reshape(4, 4) ** 2, qv.Pool(3, 2, ceil_mode=True)
    observed = qv.avg_pool(x, pool, dialect=IDEAL.replace(overhang_counts="with_padding"))
    first = qv.diagnose(x, observed, pool).matches[0]
    assert "counts overhang" in first.reason
    assert "count_include_pad=False" in first.fix
    assert "padding=" not in first.fix


def test_causes_that_are_the_same_for_the_pool_are_merged():
    x, pool, quant = X[0, 0], qv.Pool(2), qv.Quant(1, 0)
    observed = qv.avg_pool(x, pool, quant, dialect=IDEAL.replace(rounding="half_up"))
    found = qv.diagnose(x, observed, pool, quant)  # with no negative mean, away is upward
    assert repr(found).startswith("Cause: ")
    assert sum(match.dialect.evidence == "variation" for match in found.matches) == 1


def test_numbers_that_one_output_cannot_separate_are_both_named():
    observed = qv.avg_pool(X, qv.Pool(3), qv.Quant(0.25, 91), QUANT)
    reason = qv.diagnose(X, observed, qv.Pool(3), QUANT).matches[0].reason
    assert "input zero point is 91" in reason
    assert "output zero point is 111" in reason


def test_noise_gets_no_match_in_200_tries():
    rng = np.random.default_rng(3)
    for attempt in range(200):
        dtype = ("uint8", "int8", "float32")[attempt % 3]
        quant = None if dtype == "float32" else qv.Quant(0.25, int(rng.integers(100)))
        pool = (qv.Pool(3, 2), qv.Pool(2, ceil_mode=True), qv.MaxPool(3, 2, 1), qv.AdaptivePool(2))
        x = rng.integers(0, 256, rng.integers(5, 9, 2)).astype(dtype)
        noise = rng.integers(0, 256, qv.output_shape(x.shape, pool[attempt % 4])).astype(dtype)
        assert qv.diagnose(x, noise, pool[attempt % 4], quant).matches == [], attempt


def test_a_fit_on_too_few_outputs_says_so():
    def diagnosed(outputs):
        x = np.arange(3 * outputs, dtype=np.uint8) * 2
        return qv.diagnose(x, qv.avg_pool(x, qv.Pool(3), QUANT) + 77, qv.Pool(3), QUANT)

    assert diagnosed(2).matches == []
    assert "too few outputs" in repr(diagnosed(2))
    assert "only 4 outputs, too few" in repr(diagnosed(4))
    assert diagnosed(20).notes == []
    assert diagnosed(20).matches[0].out_quant.zero_point == 178


def test_one_damaged_output_is_no_clamp():
    observed = qv.avg_pool(X, qv.Pool(2), QUANT)
    observed.flat[observed.argmax()] -= 2
    assert qv.diagnose(X, observed, qv.Pool(2), QUANT).matches == []


def test_a_tolerance_leaves_the_structural_cause():
    pool, rng = qv.Pool(3, 1, 1), np.random.default_rng(0)
    noise = rng.integers(-1, 2, X.shape)
    right = qv.avg_pool(X, pool, QUANT) + noise
    wrong = qv.avg_pool(X, pool.replace(count_include_pad=False), QUANT) + noise
    assert qv.diagnose(X, right, pool, QUANT, tolerance=1).nothing_wrong
    assert qv.diagnose(X, wrong, pool, QUANT).matches == []
    assert "count_include_pad" in qv.diagnose(X, wrong, pool, QUANT, tolerance=1).matches[0].reason
    with pytest.raises(qv.PoolError, match="number of codes"):
        qv.diagnose(X, right, pool, QUANT, tolerance=0.5)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda y: y + 3, "each is 3 too high"),
        (lambda y: y * 0.73, "0.73 times the expected"),
        (lambda y: y - np.arange(y.size).reshape(y.shape), "each is too low"),
    ],
)
def test_unexplained_errors_are_described(spoil, words):
    assert words in qv.diagnose(X, spoil(qv.avg_pool(X, qv.Pool(2))), qv.Pool(2)).residue


def test_a_runtime_that_has_no_such_option_does_not_hide_a_constant_divisor():
    x, pool = X.transpose(0, 2, 3, 1).astype("float32"), qv.Pool(3)
    observed = qv.avg_pool(x, pool.replace(divisor_override=8), layout="NHWC")
    found = qv.diagnose(x, observed, pool, dialect="litert", layout="NHWC")
    assert "divisor 8" in found.matches[0].reason
    assert_matches_reproduce(found, x, observed, "NHWC")


def test_a_code_bug_shows_in_a_trace_or_says_why_it_cannot():
    x, pool = X.view(np.int8), qv.Pool(3)
    observed = qv.avg_pool(X, pool, QUANT).view(np.int8)
    dialect = qv.diagnose(x, observed, pool, QUANT).matches[0].dialect
    traced = qv.trace(x, pool, QUANT, at=(0, 1, 2, 2), dialect=dialect)
    assert traced.value == observed[0, 1, 2, 2]
    assert "as unsigned" in repr(traced)
    observed = qv.avg_pool(X, pool, QUANT)
    observed[:, -1] = 0
    found = qv.diagnose(X, observed, pool, QUANT)
    assert "differ" in repr(found.explore())
    with pytest.raises(qv.NotModelled, match="whole output"):
        qv.trace(X, pool, QUANT, at=(0, 1, 2, 2), dialect=found.matches[0].dialect)


@pytest.mark.parametrize(
    "reduce", [lambda w: (w // 9).sum(), lambda w: int((w.sum() + 4) / 9)], ids=["bug", "rounding"]
)
def test_a_match_predicts_the_kernel_on_an_input_that_takes_the_fast_path(reduce):
    x, pool, quant = X[0, 0].view(np.int8), qv.Pool(3, 1), qv.Quant(1, 0)
    observed = by_window(x, 3, 1, reduce)
    m = qv.diagnose(x, observed, pool, quant).matches[0]
    large = qv.avg_pool(np.tile(x, (1, 512, 1, 1)), m.pool, m.quant, m.out_quant, dialect=m.dialect)
    assert (large == observed).all()


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_every_suspect_runs_on_a_clipped_max_pool(dtype):
    x, pool = X.astype(dtype), qv.MaxPool(3, 2, 1, ceil_mode=True, clip=(0, 6))
    observed = qv.max_pool(x, pool.replace(clip=None), QUANT)
    assert qv.diagnose(x, observed, pool, QUANT).matches[0].reason == "the clip is ignored"


def test_a_runtimes_own_rules_come_before_a_number_that_happens_to_fit():
    x, pool, quant = X[0, 0], qv.Pool(3, 1, 1), qv.Quant(1, 101)
    observed = qv.avg_pool(x, pool, quant, dialect="openvino-qdq")  # as if the zero point were 0
    first = qv.diagnose(x, observed, pool, quant).matches[0]
    assert "fills padding with code 0" in first.reason
    assert first.fix.startswith("On openvino-qdq:")


def test_a_runtime_that_ignores_quantization_does_not_hide_a_wrong_zero_point():
    x, pool, quant = X[0, 0].view(np.int8), qv.Pool(2), qv.Quant(0.5, -5)
    observed = qv.avg_pool(x, pool, quant, dialect="litert") - 5
    found = qv.diagnose(x, observed, pool, quant, dialect="litert")
    assert "input zero point is 0, not -5" in found.matches[0].reason
    assert_matches_reproduce(found, x, observed)


def test_one_wrong_number_supports_neither_two_causes_nor_a_confident_bug():
    text = repr(qv.diagnose([200, 201, 1, 2.0], [201, 1.5], qv.Pool(2)))
    assert "count_include_pad" not in text
    assert "only 1 wrong output, too few" in text

    x, pool = np.array([3.0, 8, 1, 9, 4]), qv.Pool(2, 2, [(1, 0)])
    observed = qv.avg_pool(x, pool)
    observed[0] = np.nan  # as a missed sample gives, if the padding is not counted either
    found = qv.diagnose(x, observed, pool)
    assert found.matches == []
    assert "too few outputs to name a cause" in repr(found)


def test_a_pool_without_padding_is_not_blamed_on_count_include_pad():
    x = np.float32(X[0, 0])
    seen = x.copy()
    seen[0] = np.nan
    found = qv.diagnose(x, by_window(seen, 3, 1, np.nanmean), qv.Pool(3, 1))
    assert "leaves the first row out of both the sum and the divisor" in found.matches[0].reason
    assert "count_include_pad" not in repr(found)
    assert found.notes == []


@pytest.mark.parametrize("shape", [(1,), (1, 1), (1, 5), (2, 1)])
@pytest.mark.parametrize("pool", [qv.Pool(1), qv.Pool(3, 1, 1), qv.MaxPool(2, 1, 1)])
def test_every_suspect_runs_on_an_axis_of_one_sample(shape, pool):
    observed = np.full(qv.output_shape(shape, pool), 77.7)
    assert not repr(qv.diagnose(np.ones(shape), observed, pool)).startswith("Nothing")


def test_a_rounding_that_reads_a_global_is_run_afresh():
    way = [np.floor]
    mine = qv.Dialect("mine", rounding=lambda mean: int(way[0](float(mean))))
    x = np.random.default_rng(0).integers(0, 256, (1, 8, 64, 64), np.uint8)
    layer = qv.Pool(3, 1, 1), QUANT
    for way[0], name in (np.floor, "down"), (np.trunc, "toward_zero"):
        same = qv.Dialect("same", rounding=name)
        right = qv.avg_pool(x, *layer, dialect=same)
        assert qv.diagnose(x, right, *layer, dialect=mine).nothing_wrong
        wrong = qv.avg_pool(x, *layer, dialect=same.replace(padding_fill="code_zero"))
        [first, *_] = qv.diagnose(x, wrong, *layer, dialect=mine).matches
        assert first.reason == "the runtime fills padding with code 0"
