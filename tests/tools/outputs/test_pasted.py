"""`diagnose` takes a bug report's numbers as they were posted."""

import numpy as np
import pytest

import qpool_viz as qv

POOL, WHOLE, QUANT = qv.Pool(3, 1, 1), qv.AdaptivePool(1), qv.Quant(0.019, 18)
EXCLUDING = POOL.replace(count_include_pad=False)
X = np.random.default_rng(0).normal(0, 0.6, (6, 6)).astype(np.float32)


def model(x, pool, dtype, quant=QUANT, out_quant=None, **options):
    """Quantize, pool and dequantize, as a QDQ model does."""
    codes = qv.avg_pool(quant.quantize(x, dtype), pool, quant, out_quant, **options)
    return (out_quant or quant).dequantize(codes)


def printed(array, form=".4f"):
    numbers = np.array2string(array, separator=", ", formatter={"all": f"{{:{form}}}".format})
    return f"tensor({numbers})"


@pytest.mark.parametrize("show", [np.asarray, str, printed, lambda y: y.astype(float).round(4)])
@pytest.mark.parametrize(
    ("dtype", "quant", "out_quant"),
    [
        ("int8", QUANT, None),
        ("uint8", qv.Quant(0.0123456, 131), None),
        ("int8", QUANT, qv.Quant(0.0039215, -3)),
    ],
)
def test_real_values_are_read_as_their_codes(show, dtype, quant, out_quant):
    x = quant.dequantize(quant.quantize(X, dtype))
    right, wrong = (show(model(x, pool, dtype, quant, out_quant)) for pool in (POOL, EXCLUDING))
    found = qv.diagnose(show(x), right, POOL, quant, out_quant)
    assert found.nothing_wrong
    assert f"observed as real values. They are compared as {dtype} codes." in repr(found)
    assert "differ: none" in repr(found.explore())
    codes = quant.quantize(x, dtype)
    assert "differ: none" in repr(qv.explore(codes, POOL, quant, out_quant, versus=right))
    found = qv.diagnose(show(x), wrong, POOL, quant, out_quant)
    assert repr(found).startswith("Cause: count_include_pad is False")


def test_the_input_is_quantized_and_clamped_as_the_model_does():
    found = qv.diagnose(X * 3, model(X * 3, POOL, "int8"), POOL, QUANT)
    assert found.nothing_wrong
    clamped = np.count_nonzero(abs(np.rint(X * 3 / 0.019) + 18.5) > 128)
    assert f"int8 codes, which clamps {clamped} of the 36 samples" in found.notes[0]


def test_a_printed_sample_near_a_tie_may_have_had_either_code():
    x = np.float32([0.00951, 0.00951, 0.5, 0.5])  # just past the tie, which is what 0.0095 is
    y = model(x, qv.Pool(2), "int8")
    found = qv.diagnose(printed(x), printed(y), qv.Pool(2), QUANT)
    assert found.nothing_wrong
    assert "so near a tie" in repr(found)
    assert not qv.diagnose(
        printed(x), printed(y + np.array([0, 0.019])), qv.Pool(2), QUANT
    ).nothing_wrong


@pytest.mark.parametrize("decimals", [2, 3, 4])
def test_a_scale_of_one_last_digit_leaves_no_sample_near_a_tie(decimals):
    quant, pool, form = qv.Quant(10.0**-decimals, 0), qv.Pool(2), f".{decimals}f"
    for code in range(101, 255, 2):
        x = quant.dequantize(np.uint8([code, code + 1]))
        rounded_down = printed(x[:1], form)
        assert not qv.diagnose(printed(x, form), rounded_down, pool, quant).nothing_wrong


def test_each_array_may_hold_codes_or_real_values():
    codes = QUANT.quantize(X, "int8")
    y = qv.avg_pool(codes, POOL, QUANT)
    for x, observed, words in [
        (codes, QUANT.dequantize(y), "x is read as codes, and observed as real values"),
        (X, y, "x is read as real values, and observed as codes"),
        (np.float32(codes), np.float32(y), "x is read as codes, and observed as codes"),
    ]:
        found = qv.diagnose(x, observed, POOL, QUANT)
        assert found.nothing_wrong
        assert words in repr(found)
    assert qv.diagnose([1.0, 3.0], [2.0], qv.Pool(2), qv.Quant(0.25, 128)).nothing_wrong


def test_codes_past_eight_bits_are_int16():
    quant = qv.Quant(0.0001, 0)
    x = quant.dequantize(quant.quantize(X, "int16"))
    for given in x, X:
        found = qv.diagnose(given, model(x, POOL, "int16", quant), POOL, quant)
        assert found.nothing_wrong
        assert "as int16 codes." in repr(found)


def test_an_open_type_is_asked_for_only_if_the_answer_depends_on_it():
    x, finer = abs(X), qv.Quant(0.002, 18)
    assert qv.diagnose(x, model(x, POOL, "int8"), POOL, QUANT).nothing_wrong
    saturated = model(x, POOL, "int8", QUANT, finer)
    with pytest.raises(qv.PoolError, match=r"uint8 or int8.*quant.quantize\(x, 'int8'\)"):
        qv.diagnose(x, saturated, POOL, QUANT, finer)
    assert qv.diagnose(QUANT.quantize(x, "int8"), saturated, POOL, QUANT, finer).nothing_wrong


def test_a_runtime_with_one_type_settles_it():
    y = model(abs(X), EXCLUDING, "int8", dialect="tosa")
    found = qv.diagnose(abs(X), y, EXCLUDING, QUANT, dialect="tosa")
    assert found.nothing_wrong
    assert "as int8 codes" in repr(found)


def test_values_that_are_no_codes_are_refused_with_their_step():
    with pytest.raises(qv.PoolError, match=r"a step of 0\.025"):
        qv.diagnose(X, model(X, POOL, "int8", qv.Quant(0.025, 0)), POOL, QUANT)
    with pytest.raises(qv.PoolError, match="neither codes"):
        qv.diagnose(X, X * np.nan, POOL, QUANT)
    fine = qv.Quant(0.00005, 0)
    with pytest.raises(qv.PoolError, match="more decimals"):
        qv.diagnose(X / 400, printed(model(X / 400, POOL, "int8", fine)), POOL, fine)


@pytest.mark.parametrize("show", [np.asarray, str, printed])
@pytest.mark.parametrize(("scale", "step"), [(0.019, "0.019"), (0.1, "0.1"), (1 / 70, "0.0142")])
def test_an_even_grid_is_a_sign_of_quantization(show, scale, step):
    found = qv.diagnose(show(X), show(model(X, POOL, "int8", qv.Quant(scale, 18))), POOL)
    assert f"observed looks quantized, with a step of {step}" in repr(found)


@pytest.mark.parametrize("show", [np.asarray, printed, lambda y: printed(y / 100)])
def test_noise_does_not_look_quantized(show):
    for size in 3, 5, 30:
        x, noise = np.random.default_rng(size).standard_normal((2, size), np.float32)
        assert "quantized" not in repr(qv.diagnose(show(x), show(noise), POOL))


@pytest.mark.parametrize("form", [".4f", ".2f", ".4e", ".6g"])
@pytest.mark.parametrize("size", [1, 0.01])
def test_one_output_is_right_within_the_printed_digits(form, size):
    for x in np.random.default_rng(0).random((20, 4, 4), np.float32) * size:
        texts = printed(x, form), printed(qv.avg_pool(x, WHOLE), form)
        assert qv.diagnose(*texts, WHOLE).nothing_wrong, texts
        assert "differ: none" in repr(qv.explore(texts[0], WHOLE, versus=texts[1]))


def test_the_precision_that_is_named_is_the_coarser_one():
    found = qv.diagnose("tensor([0.0006, 0.0007])", "[0.0006868402124382555]", qv.Pool(2))
    assert found.nothing_wrong
    assert found.precision == "values printed to 4 decimals"


def test_a_maximum_may_show_more_digits_than_its_input():
    assert qv.diagnose(
        "tensor([0.0000, -0.5123])", "tensor([1.2345e-05])", qv.MaxPool(2)
    ).nothing_wrong
    assert not qv.diagnose(
        "tensor([0.1234, 0.1235])", "tensor([0.1234])", qv.MaxPool(2)
    ).nothing_wrong


@pytest.mark.parametrize(
    ("x", "observed"),
    [
        ("tensor([0.1234, 0.5678])", "tensor([0.3458])"),
        ("[0.1 0.2 0.3 0.4]", "[0.2 0.4]"),  # NumPy writes no zeros at the end
        ("[3.9745e+04 5.2208e+04]", "[45976.]"),
        ("[0.001, 0.002]", "[0.002]"),
        ("[0.10, 0.02, 0.03, 0.04]", "[0.052, 0.044]"),
        ("torch.tensor([0.25, 0.50])", "tensor([0.3790])"),
        (printed(X[0]), printed(qv.avg_pool(X[0], qv.Pool(2)).round(2))),
    ],
)
def test_an_error_that_the_text_shows_is_not_excused(x, observed):
    assert not qv.diagnose(x, observed, qv.Pool(2)).nothing_wrong
    assert "differ: none" not in repr(qv.explore(x, qv.Pool(2), versus=observed))


def test_thin_evidence_gives_a_possible_cause():
    x = np.random.default_rng(1).random((4, 4), np.float32)
    half = qv.avg_pool(x, WHOLE, dialect=qv.Dialect("half", accumulator="float16"))
    found = qv.diagnose(x, half, WHOLE)
    assert repr(found).startswith("Possible cause")
    assert "only 1 small difference" in found.notes[0]
    assert repr(qv.diagnose(range(12), [0.6, 2.4, 4.2, 6.0], qv.Pool(3))).startswith("Possible")
    ceil = qv.Pool(3, 2, 1, ceil_mode=True)
    assert "Possible" not in repr(qv.diagnose([6, 12, 18, 24], [6, 18, 8], ceil))
