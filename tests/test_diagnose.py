import numpy as np
import pytest
from recordings import RECORDED, arguments, has_plain_output, recorded_output, rows_of

import qpool_viz as qv

IDEAL = qv.DIALECTS["ideal"]
X = np.random.default_rng(0).integers(0, 256, (1, 2, 9, 12), dtype=np.uint8)
QUANT = qv.Quant(0.25, 101)
POOL = qv.Pool((3, 2), 2, [(1, 0), (0, 1)], ceil_mode=True)


def assert_matches_reproduce(found, x, observed, quant, out_quant=None, layout=None):
    for match in found.matches:
        got = qv.avg_pool(x, match.pool, quant, out_quant, dialect=match.dialect, layout=layout)
        np.testing.assert_allclose(got, observed, 1e-5, 0 if quant else 1e-5 * np.abs(x).max())


@pytest.mark.parametrize("name", RECORDED)
def test_names_the_true_runtime_of_every_recording(name):
    for number, row in enumerate(filter(has_plain_output, rows_of(name))):
        x, *settings = arguments(row)
        found = qv.diagnose(x, recorded_output(row), *settings, layout=row["layout"])
        assert name in found.runtimes, row["id"]
        if number % 25 == 0:
            assert name in ["ideal", *(match.dialect.name for match in found.matches)]
            assert_matches_reproduce(found, x, recorded_output(row), *settings[1:], row["layout"])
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
    assert_matches_reproduce(found, X, observed, QUANT)
    assert "differ" in repr(found.explore())


def test_ignored_arguments():
    pool, out_quant = qv.Pool(2, divisor_override=3), qv.Quant(0.5, 7)
    found = qv.diagnose(X, qv.avg_pool(X, qv.Pool(2), QUANT), pool, QUANT, out_quant)
    assert found.matches[0].reason == (
        "divisor_override is ignored, and the output quantization is ignored"
    )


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
    assert "Several causes" in repr(found)
    x = found.experiment.x
    again = qv.diagnose(
        x, qv.avg_pool(x, pool, quant, dialect=IDEAL.replace(rounding="half_away")), pool, quant
    )
    assert [match.dialect.rounding for match in again.matches] == ["half_away"]


def test_a_large_tensor_opens_at_its_first_difference():
    x = np.random.default_rng(2).integers(0, 256, (1, 288, 35, 35), dtype=np.uint8)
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
        (None, lambda y: y.astype(np.float16), "float16"),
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
