"""A dialect is data: it can be copied, printed and given a user's own function."""

import math

import numpy as np
import pytest

import qpool_viz as qv

RAMP, QUANT = np.arange(40) // 2, qv.Quant(0.5, 9)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (round, "half_even"),
        (np.rint, "half_even"),
        (math.floor, "down"),
        (int, "toward_zero"),
        (lambda mean: np.floor(mean + 0.5).astype(int), "half_up"),
        (lambda mean: int(mean + 0.5) if mean > 0 else int(mean - 0.5), "half_away"),
        (lambda n, d: (n + d // 2) // d, "half_up"),
    ],
)
def test_a_users_function_is_a_rounding(function, name):
    own, named = (qv.DIALECTS["ideal"].replace(rounding=rule) for rule in (function, name))
    assert qv.compare(RAMP, qv.Pool(4, 1), QUANT, dialects=[own, named]).agree
    assert " round " in repr(qv.trace(RAMP, qv.Pool(4, 1), QUANT, at=1, dialect=own))


def test_a_rounding_must_give_whole_numbers():
    with pytest.raises(qv.PoolError, match=r"whole number, but abs gave 8\.5"):
        qv.avg_pool([0, 1], qv.Pool(2), QUANT, dialect=qv.Dialect("mine", rounding=abs))


@pytest.mark.parametrize("name", qv.DIALECTS)
def test_a_dialect_prints_as_a_short_table(name):
    assert len(repr(qv.DIALECTS[name]).splitlines()) <= 16


def test_a_refusal_quotes_the_setting_and_gives_a_way_out():
    with pytest.raises(qv.Refused, match=r"padding=1.*stride=2.*shape=\(4,\).*qv\.rewrite"):
        qv.avg_pool([1, 2, 3, 4], qv.Pool(3, 2, 1), dialect="litert")


def test_an_ignored_setting_is_said():
    layer = [10, 20], qv.Pool(2), qv.Quant(0.5, 0), qv.Quant(0.25, 0)
    for result in qv.trace(*layer, at=0, dialect="litert"), qv.compare(*layer):
        for text in repr(result), result._repr_html_():
            assert "litert ignores out_quant" in text
    assert "ignores" not in repr(qv.trace(*layer[:3], at=0, dialect="litert"))


def test_onnxruntime_on_codes_is_called_unoptimized():
    layer = [10, 20], qv.Pool(2), qv.Quant(0.5, 0)
    assert "onnxruntime (unoptimized graph)" in repr(qv.compare(*layer))
    assert "(unoptimized graph)" in repr(qv.trace(*layer, at=0, dialect="onnxruntime"))
    assert "unoptimized" not in repr(qv.compare(*layer[:2]))
