"""The explorer's view of the gradients, against `qv.gradient`."""

from fractions import Fraction

import numpy as np
import pytest
from screen import pin, scene

import qpool_viz as qv


@pytest.mark.parametrize("size", [(5, 6), (60, 70)])
@pytest.mark.parametrize(
    "pool",
    [
        qv.Pool(3, 2, 1, ceil_mode=True),
        qv.Pool(4, 1, 2, count_include_pad=False),
        qv.Pool(2, 3, dilation=2, divisor_override=-5),
        qv.MaxPool(3, 2, 1),
        qv.AdaptivePool(4),
    ],
    ids=str,
)
def test_every_cell_in_view_shows_its_gradient(pool, size):
    x = np.random.default_rng(0).integers(0, 4, (1, 2, *size)).astype(float)
    explorer, expected = qv.explore(x, pool), qv.gradient(x, pool)[0, 1]
    explorer.set(show="gradients", at=(0, 1, -1, -1))
    grid = scene(explorer)["panels"][0]["input"]
    cells = [(row, column) for row in grid["axes"][0] for column in grid["axes"][1]]
    shown = {at: float(Fraction(t)) for at, t in zip(cells, grid["text"], strict=True) if t}
    assert len(shown) >= 25
    assert shown == pytest.approx({at: expected[at] for at in shown}, rel=0.005)


def test_a_gradient_is_written_out_for_each_runtime():
    explorer = qv.explore(range(6), qv.Pool(3, 2, ceil_mode=True))
    explorer.controls["show"].value = "gradients"
    explorer.set(versus=qv.Dialect("full", overhang_counts="with_padding"))
    pin(explorer, "input", [4])
    assert "1/2 + 1/3 = 0.833333" in repr(explorer)
    assert "1/3 + 1/3 = 0.666667" in repr(explorer)
    explorer.set(show="real values")
    assert "radient" not in repr(explorer)


def test_a_clip_gets_a_note_and_no_wrong_gradient():
    explorer = qv.explore([1, 9], qv.Pool(1, clip=(0, 6)))
    explorer.set(show="gradients")
    assert scene(explorer)["panels"][0]["input"]["text"] == ["1", "9"]
    assert "not shown for a pool with a clip" in repr(explorer)


def test_a_trace_names_the_winner_that_the_indices_name():
    x, pool = [1, np.nan, np.nan, 7, 7], qv.MaxPool(2, 1)
    winners = [qv.trace(x, pool, at=at).winner[0] for at in range(4)]
    assert winners == qv.max_pool(x, pool, return_indices=True)[1].tolist() == [1, 2, 2, 3]
