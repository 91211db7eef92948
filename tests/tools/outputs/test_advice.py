"""The advice for a cause is what would remove that cause."""

import numpy as np
import pytest
from faulty import by_window

import qpool_viz as qv

X = np.random.default_rng(0).standard_normal((7, 8), np.float32)
CODES = np.random.default_rng(0).integers(-128, 128, (12, 12), dtype=np.int8)
QUANT = qv.Quant(1.0, 0)


def first_match(*arguments, **options):
    return qv.diagnose(*arguments, **options).matches[0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("start", [np.finfo(np.float32).min, -3.4e38, -65504])
def test_empty_windows_that_give_a_finite_value(dtype, start):
    x, pool = X.astype(dtype), qv.MaxPool(2, 1, 2)
    observed = np.maximum(qv.max_pool(x, pool), start)
    assert "start each maximum at -inf" in first_match(x, observed, pool).fix


@pytest.mark.parametrize(
    ("choice", "value", "words"),
    [("nan_to_lowest", np.nan, "let a NaN sample win"), ("clamp_infinity", np.inf, "do not clamp")],
)
def test_floats_are_never_said_to_need_a_clamp_to_their_type(choice, value, words):
    x, pool, odd = X.copy(), qv.MaxPool(2), qv.Dialect("odd", overflow=choice)
    x[2, 3] = value
    assert words in first_match(x, qv.max_pool(x, pool, dialect=odd), pool).fix
    assert "NaN reach the output" in first_match(x, qv.max_pool(x, pool), pool, dialect=odd).reason


@pytest.mark.parametrize(
    ("setting", "right", "wrong"), [("divisor_override", 5, 7), ("clip", (0, 1), (-0.25, 0.25))]
)
def test_a_wrong_number_is_put_back_and_not_taken_out(setting, right, wrong):
    observed = qv.avg_pool(X, qv.Pool(2, 1, **{setting: wrong}))
    assert (
        f"change {setting} from" in first_match(X, observed, qv.Pool(2, 1, **{setting: right})).fix
    )


def test_replicated_padding():
    observed = np.rint(by_window(np.pad(CODES, 1, "edge"), 3, 1, np.mean))
    assert "with real zero" in first_match(CODES, observed, qv.Pool(3, 1, 1), qv.Quant(1, 9)).fix


def test_a_wider_multiplier_does_not_fix_a_shift_that_rounds_down():
    observed = by_window(CODES, 3, 1, np.sum) * 28 >> 8
    assert "round the shift" in first_match(CODES, observed, qv.Pool(3, 1), QUANT).fix


def test_subtracting_half_does_not_fix_the_ties():
    observed = np.trunc((by_window(CODES, 2, 1, np.sum) + 2) / 4)
    assert "ties to even" in first_match(CODES, observed, qv.Pool(2, 1), QUANT).fix


def test_a_setting_that_is_right_is_not_changed_back_to_itself():
    observed = qv.avg_pool(X, qv.Pool((2, 3), (1, 2)))
    assert "reverse the axes" in first_match(X, observed, qv.Pool((3, 2), (2, 1))).fix


def test_a_dropped_fraction():
    x, pool = "tensor([2, 3, -2, -3, 4, 7])", qv.Pool(2)
    assert "to floats before the pool" in first_match(x, [2, -2, 5], pool).fix
    assert qv.diagnose(x, "tensor([2, -2, 5])", pool, dialect="pytorch").nothing_wrong
    assert "fractions reach" in first_match(x, [2.5, -2.5, 5.5], pool, dialect="pytorch").reason
