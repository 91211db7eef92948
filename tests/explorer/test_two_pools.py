"""`versus` as a second pool."""

import base64
import gzip
import json
import random

import numpy as np
import oracle
import pytest
from matplotlib.text import Text
from screen import ask, pin, pinned_window, run_cell, scene

import qpool_viz as qv
from qpool_viz._explorer.pictures.page import packed_scenes
from qpool_viz._explorer.widgets.link import read_link

P = qv.Pool
PADDED, CEIL = P(3, 1, 1), P(3, 2, 1, ceil_mode=True)
UNCOUNTED, FLOOR = PADDED.replace(count_include_pad=False), CEIL.replace(ceil_mode=False)
X = np.arange(1.0, 17).reshape(4, 4)


def labels(explorer):
    return [panel["label"] for panel in scene(explorer)["panels"]]


def outputs(explorer):
    return run_cell(explorer.code, {})


def test_each_side_has_its_own_name_divisors_and_sum():
    explorer = qv.explore([9, 9, 9], PADDED, versus=UNCOUNTED)
    assert labels(explorer) == ["count_include_pad=True", "count_include_pad=False"]
    grids = [panel["output"] for panel in scene(explorer)["panels"]]
    assert [grid["text"] for grid in grids] == [["6", "9", "6"], ["9", "9", "9"]]
    assert [grid["small"] for grid in grids] == [["÷3"] * 3, ["÷2", "÷3", "÷2"]]
    answer = "".join(text for text, _ in pinned_window(explorer, 1)["answer"])
    assert answer.startswith("With count_include_pad=False, output [0] averages 2 samples")
    explorer.set(dialect="pytorch")
    assert labels(explorer)[1] == "pytorch with count_include_pad=False"


@pytest.mark.parametrize(
    ("first", "second", "at", "cause"),
    [
        (PADDED, UNCOUNTED, (0, 0), "by 9 and by 4: only the first counts the padding"),
        (UNCOUNTED, PADDED, (0, 1), "by 6 and by 9: only the second counts the padding"),
        (FLOOR, CEIL, (0, 2), "ceil mode keeps a last window that only partly fits"),
        (P(2), P(2, 1), (2, 0), "its output has 3 rows, and the other's has 2"),
        (P(2), P(2, divisor_override=1), (0, 0), "divisor_override sets the second divisor"),
        (
            P(2),
            P(2, clip=(0, 6)),
            (1, 1),
            "13.5 and the second gives 6, because the second is clipped",
        ),
        (CEIL, P(2), (0, 0), "first counts 5 padding cells, and the second counts only samples"),
        # Both windows reach equally far past the input, one into overhang and one into padding.
        (
            P(3, 2, ceil_mode=True),
            P(3, 2, "same"),
            (0, 1),
            "the first counts only samples, and the second counts 3 padding cells",
        ),
        (P(2, 1), P(2, 1, dilation=(1, 2)), (0, 0), "and columns 0 to 2 in steps of 2"),
        (P(1), P(1, 1, 1), (0, 0), "reads row 0 and column 0, and the second reads no sample"),
        (qv.MaxPool(2), qv.MaxPool(3, 2), (0, 0), "second reads rows 0 to 2 and columns 0 to 2"),
        (qv.AdaptivePool(2), qv.AdaptivePool(3), (0, 1), "reads rows 0 to 1 and columns 1 to 2"),
    ],
)
def test_the_sentence_says_why(first, second, at, cause):
    explorer = qv.explore(X, first, versus=second)
    explorer.set(at=at)
    assert explorer.at == at
    assert pinned_window(explorer, scene(explorer)["pin"]["side"])["note"].endswith(f"{cause}.")


def test_a_setting_that_changes_the_runtimes_rules_names_the_rule():
    explorer = qv.explore(pool=CEIL, versus=FLOOR, dialect="openvino-qdq")
    assert "for the second, openvino-qdq fills padding with code 0" in repr(explorer)


def test_a_rule_is_not_blamed_on_a_window_that_it_leaves_alone():
    # With padding, OpenVINO counts overhang. But the padded pool's window has none.
    padded, bare = P(2, 2, "same", ceil_mode=True), P(2, 2, ceil_mode=True)
    for first, second in ((padded, bare), (bare, padded)):
        text = repr(qv.explore([2.0, 4, 6], first, versus=second, dialect="openvino"))
        assert "they divide the same samples" in text
        assert "counts overhang" not in text


def test_a_window_past_the_input_is_not_said_to_fit_in_part():
    floor = P(1, 2)
    text = repr(qv.explore([2.0, 4], floor, versus=P(1, 2, ceil_mode=True), dialect="openvino"))
    assert "because ceil mode keeps a last window that starts past the input." in text


def test_random_pairs_agree_with_the_oracle():
    rng, compared = random.Random(5), 0
    while compared < 25:
        x, pool, quant, out_quant = oracle.random_case(rng, "int8")
        other_x, other, *_ = oracle.random_case(rng, "int8")
        if other_x.ndim != x.ndim:
            continue
        want = [oracle.avg_pool(x, each, quant, out_quant) for each in (pool, other)]
        if any(each is None for each in want):
            continue
        layout = "NC" + "DHW"[5 - x.ndim :]
        explorer = qv.explore(x, pool, quant, out_quant, versus=other, layout=layout)
        for got, expected in zip(outputs(explorer), want, strict=True):
            np.testing.assert_array_equal(got, expected)
        first, second = (dict(np.ndenumerate(each)) for each in want)
        differing = {at for at in first | second if first.get(at) != second.get(at)}
        assert scene(explorer)["differences"] == len(differing)
        for _ in range(3 if differing else 0):
            ask(explorer, "jump", step=-1)
            assert explorer.at in differing
            assert ", because " in pinned_window(explorer, scene(explorer)["pin"]["side"])["note"]
        explorer.close()
        compared += 1


def test_a_control_moves_both_sides_unless_they_differ_in_it():
    explorer = qv.explore(X, PADDED, versus=UNCOUNTED)
    explorer.controls["padding"].value = 2
    np.testing.assert_equal(outputs(explorer)[1], qv.avg_pool(X, UNCOUNTED.replace(padding=2)))
    assert scene(explorer)["remarks"]["count_include_pad"] == "first side only"
    explorer.controls["count_include_pad"].value = False
    assert labels(explorer) == ["the first pool", "the second pool"]
    assert scene(explorer)["verdict"].endswith("none of 36. The two pools have the same settings.")
    explorer.undo()
    assert labels(explorer) == ["count_include_pad=True", "count_include_pad=False"]
    explorer.set(versus=explorer.pool.replace(padding=0))
    explorer.controls["padding"].value = 1
    assert labels(explorer) == ["padding=1", "padding=0"]
    explorer.reset()
    assert repr(explorer) == repr(qv.explore(X, PADDED, versus=UNCOUNTED))


def test_another_kind_keeps_the_differences_that_it_has():
    explorer = qv.explore(X, CEIL, versus=FLOOR.replace(count_include_pad=False))
    opened = repr(explorer)
    for kind, name in ("max", "ceil_mode=False"), ("adaptive", "the second pool"):
        explorer.set(kind=kind)
        assert labels(explorer)[1] == labels(qv.explore(explorer.link))[1] == name
    explorer.set(kind="average")
    assert repr(explorer) == opened


def test_a_setting_that_is_only_spelled_differently_is_the_same():
    explorer = qv.explore(X, PADDED, versus=P((3, 3), [1], [(1, 1), 1], ceil_mode=True))
    assert labels(explorer) == ["ceil_mode=False", "ceil_mode=True"]
    assert "same settings" in repr(qv.explore(X, PADDED, versus=PADDED))


@pytest.mark.parametrize(
    ("second", "words"),
    [(qv.MaxPool(2), "another kind"), (qv.AdaptivePool(2), "another kind"), (P((2,) * 3), "3-D")],
)
def test_another_kind_or_rank_is_refused(second, words):
    with pytest.raises(qv.PoolError, match=words):
        qv.explore(X, P(2), versus=second)


def test_a_second_pool_from_the_menu_may_not_fit_another_example():
    explorer = qv.explore(X, P(2), versus=P((2, 1)))
    second = explorer.controls["versus"].value
    explorer.set(example="Every mean is a tie")
    explorer.controls["versus"].value = second
    assert scene(explorer)["verdict"].startswith("Not compared")
    assert "is for 2-D pooling" in scene(explorer)["panels"][1]["error"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_side_with_no_output_is_named(order):
    first, second = [P(2), P(9, 2)][::order]
    explorer = qv.explore(X, first, versus=second)
    assert "With kernel_size=9: No output" in repr(explorer)
    assert scene(explorer)["verdict"].startswith("Not compared")
    assert explorer.figure().axes


def test_the_view_follows_the_side_that_is_pinned():
    explorer = qv.explore(np.arange(200.0), P(2, 1), versus=P(2, 4))
    for side, taps in (0, [40, 41]), (1, [160, 161]):
        pin(explorer, "output", [40], side, follow=True)
        assert set(taps) <= set(scene(explorer)["panels"][side]["input"]["axes"][0])
        assert "gives 40.5 and the second gives 160.5" in pinned_window(explorer, side)["note"]
    assert "(stride=1); positions" in scene(explorer)["part"]


def test_each_side_has_its_own_gradients():
    explorer = qv.explore([1, 2, 3], PADDED, versus=UNCOUNTED)
    explorer.set(show="gradients")
    shown = [panel["input"]["text"][1:-1] for panel in scene(explorer)["panels"]]
    assert shown == [["2/3", "1", "2/3"], ["5/6", "4/3", "5/6"]]


@pytest.mark.parametrize(("first", "second", "inputs"), [(PADDED, UNCOUNTED, 1), (CEIL, P(2), 2)])
def test_a_still_picture_frames_each_sides_window(first, second, inputs):
    explorer = qv.explore(X, first, versus=second)
    drawn = [text.get_text() for text in explorer.figure().findobj(Text)]
    assert drawn.count("Input 4×4") == inputs
    assert set(labels(explorer)) <= set(drawn)
    assert explorer._repr_mimebundle_()[0]["text/html"].count("Input 4×4") == inputs


def test_a_saved_notebooks_link_gives_a_reading_page_both_pools():
    explorer = qv.explore(X, CEIL, versus=CEIL.replace(padding=[(0, 1), 1], clip=(0, None)))
    link = explorer._repr_mimebundle_()[1]["qpool_viz"]["link"]
    assert link.startswith("qpool-view-2.")
    assert (repr(qv.explore(link)), qv.explore(link).code) == (repr(explorer), explorer.code)
    page = json.loads(
        gzip.decompress(base64.b64decode(packed_scenes(read_link(link), ["padding"])))
    )
    assert page["controls"][0]["remark"] == "first side only"
    assert [s["panels"][0]["shape"][0] for s in page["scenes"]] == [
        2,
        3,
        3,
        4,
    ]  # ceil mode drops a window
    assert [s["panels"][1]["shape"] for s in page["scenes"]] == [[2, 3]] * 4
