import itertools
import json
import random
import subprocess
import sys

import numpy as np
import oracle
import pytest
from screen import (
    ask,
    controls_in,
    edit,
    field,
    pin,
    pinned_window,
    rerun,
    run_cell,
    scene,
    type_into,
)

import qpool_viz as qv

QUANT = qv.Quant(0.25, 128)


@pytest.mark.parametrize("example", qv.explore().controls["example"].options)
def test_every_example_opens_and_its_code_reproduces_it(example):
    explorer = qv.explore()
    explorer.controls["example"].value = example
    np.testing.assert_equal(rerun(explorer), explorer.result)
    assert explorer.result.size > 1


def test_the_main_controls_drive_the_result():
    explorer = qv.explore()
    settings = {"padding": 2, "ceil_mode": False, "count_include_pad": False, "zero_point": 100}
    for name, value in settings.items():
        explorer.controls[name].value = value
    assert explorer.pool == qv.Pool(3, 2, 2, count_include_pad=False)
    assert explorer.quant == qv.Quant(0.25, 100)
    np.testing.assert_equal(explorer.result, qv.avg_pool(explorer.x, explorer.pool, explorer.quant))


def test_the_scene_shows_what_the_oracle_gives():
    rng = random.Random(3)
    explorer = qv.explore()
    for _ in range(80):
        x, pool, quant, out_quant = oracle.random_case(rng, "int8")
        if (want := oracle.avg_pool(x, pool, quant, out_quant)) is None:
            continue
        explorer.close()
        explorer = qv.explore(x, pool, quant, out_quant, layout="NC" + "DHW"[5 - x.ndim :])
        explorer.set(at=(-1,) * x.ndim)
        panel, windows = scene(explorer)["panels"][0], oracle.windows(x.shape[2:], pool)
        axes = panel["output"]["axes"]
        for place, text in zip(np.ndindex(*map(len, axes)), panel["output"]["text"], strict=True):
            index = tuple(axis[i] for axis, i in zip(axes, place, strict=True))
            assert text == (str(want[-1, -1][index]) if index in windows else "")
            for axis, i in enumerate(place if index in windows else ()):
                taps = {tap[axis] for kind in windows[index].values() for tap in kind}
                assert set(panel["taps"][axis][i]) == taps & set(panel["input"]["axes"][axis])


def test_moving_the_zero_point_keeps_real_values_even_through_a_clamp():
    explorer = qv.explore([120, 140], qv.Pool(2), QUANT)
    explorer.set(zero_point=250)
    assert explorer.x.tolist() == [242, 255]
    explorer.set(zero_point=100)
    assert explorer.x.tolist() == [92, 112]
    explorer.set(hold="codes", zero_point=7)
    assert (explorer.x.tolist(), explorer.quant.zero_point) == ([92, 112], 7)


def test_changing_type_and_size_keeps_the_values():
    explorer = qv.explore([120, 140, 130], qv.Pool(1), QUANT)
    explorer.set(dtype="int8", size=2)
    assert (explorer.x.tolist(), explorer.quant.zero_point) == ([-8, 12], 0)
    explorer.set(dtype="float32", size=4)
    assert explorer.x.tolist() == [-2, 3, 0.5, -2]
    assert explorer.controls["zero_point"].disabled


def test_real_input_can_be_quantized():
    explorer = qv.explore([6, 12, 18, 24], qv.Pool(2))
    explorer.controls["dtype"].value = "uint8"
    assert explorer.quant.dequantize(explorer.result).tolist() == [9, 21]


@pytest.mark.parametrize("text", ["3, 2", "3x2", " (3,2) ", "3 2", "[3, 2]", "3 × 2"])
def test_per_axis_values_as_typed(text):
    explorer = qv.explore()
    type_into(explorer, "kernel", text)
    assert explorer.pool.kernel_size == (3, 2)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("stride", "0", "1 or more"),
        ("stride", "1, 2, 3", "3-D"),
        ("padding", "0, 1, 0, 1", "flat list"),
        ("padding", "(0, 1", "Cannot read"),
        ("scale", "-1", "positive"),
        ("scale", "0,25", "one positive number"),
        ("input size", "100000", "2^31"),
        ("kernel", "", "needs a value, such as 3, 2"),
        ("scale", " ", "needs a value"),
        ("scale", "1/0", "Cannot read"),
        ("clip", "6, 0", "clip"),
        ("output zero point", "300", "outside uint8"),
    ],
)
def test_a_bad_entry_shows_its_reason_and_changes_nothing(name, text, words):
    explorer = qv.explore()
    before = repr(explorer)
    type_into(explorer, name, text)
    assert words in scene(explorer)["problem"]
    assert repr(explorer) == before
    explorer.controls["padding"].value = 0
    assert (scene(explorer)["problem"], explorer.result.shape) == ("", (2, 2))


def test_an_impossible_setting_is_shown_and_can_be_left():
    explorer = qv.explore(np.ones((2, 2)), qv.Pool(5))
    assert explorer.result is None
    assert "No output" in scene(explorer)["panels"][0]["error"]
    explorer.controls["padding"].value = 2
    assert explorer.result.tolist() == [[0.16]]


def test_cells_are_edited_in_a_copy():
    x = np.full((2, 2), 128, np.uint8)
    explorer = qv.explore(x, qv.Pool(2), QUANT)
    edit(explorer, [0, 1], " 140")
    explorer.set(show="real values")
    edit(explorer, [1, 1], "−1")
    assert explorer.x.tolist() == [[128, 140], [128, 124]]
    assert (x == 128).all()
    edit(explorer, [0, 0], "many")
    assert "not a number" in scene(explorer)["problem"]


def test_dropped_windows_and_unread_samples_are_explained():
    dropped = scene(qv.explore([2, 4, 6], qv.Pool(2, 2, 1, ceil_mode=True)))
    assert dropped["panels"][0]["output"]["kind"] == ["output", "output", "dropped"]
    unread = scene(qv.explore([2, 4, 6], qv.Pool(2)))
    assert unread["panels"][0]["input"]["kind"] == ["sample", "sample", "unread"]
    assert "ceil_mode would allow one more" in unread["notes"][0]


def test_versus_names_the_cause_of_each_cell():
    x, quant = [128, 129, 128, 129], qv.Quant(0.25, 128)
    ours, _ = scene(qv.explore(x, qv.Pool(2, 1, 1), quant, versus="acl-before-1319"))["panels"]
    assert "fills padding with code 0, which here means -32" in ours["windows"][0]["note"]
    assert "ties away" in ours["windows"][1]["note"]
    assert "code 0" not in ours["windows"][1]["note"]


def test_a_refusal_leaves_the_other_side_in_view():
    refusing, other = scene(qv.explore(dialect="litert", versus="pytorch"))["panels"]
    assert "litert refuses" in refusing["error"]
    assert other["output"]["text"]
    refused, shown = run_cell(qv.explore(dialect="litert", versus="pytorch").code, {})
    assert (refused, list(map(str, shown.flat))) == (None, other["output"]["text"])


def test_an_own_dialect_joins_the_menu_and_the_code():
    mine = qv.DIALECTS["pytorch"].replace(padding_fill="code_zero")
    explorer = qv.explore(dialect=mine)
    result = explorer.result
    explorer.controls["dialect"].value = "ideal"
    explorer.controls["dialect"].value = mine
    np.testing.assert_equal(explorer.result, result)
    np.testing.assert_equal(rerun(explorer), result)


@pytest.mark.parametrize(
    "pool", [qv.Pool(3, 1, 1), qv.Pool(100, 1), qv.Pool(2, 50, ceil_mode=True)]
)
def test_only_the_viewport_of_a_large_input_is_sent(pool):
    x = np.random.default_rng(0).integers(0, 256, (2, 5, 224, 224), dtype=np.uint8)
    explorer = qv.explore(x, pool, QUANT)
    explorer.set(at=(1, 4, -1, -1))
    assert len(json.dumps(scene(explorer), separators=",:")) < 250_000
    assert f"{list(explorer.at)} = {qv.avg_pool(x, pool, QUANT)[1, 4, -1, -1]}" in repr(explorer)


@pytest.mark.parametrize(("kernel", "rank"), [((2,), 1), (2, 2), ((2, 2, 2), 3)])
def test_a_pool_alone_gets_an_input(kernel, rank):
    assert qv.explore(pool=qv.Pool(kernel)).result.shape == (2,) * rank


def test_a_saved_explorer_has_a_picture_and_stable_text():
    (first, _), (second, _) = (qv.explore()._repr_mimebundle_() for _ in range(2))
    assert "output[1, 2] = 129" in first["text/html"]
    assert all(first[form] == second[form] for form in ("text/plain", "text/html"))
    assert "application/vnd.jupyter.widget-view+json" in first


def test_the_atlas_opens_a_point_in_its_explorer():
    atlas = qv.atlas("pytorch", "openvino")
    assert [
        atlas.verdicts[p] for p in ((3, 2, 2, 1), (4, 3, 2, 1), (4, 3, 2, 0), (4, 2, 1, 2))
    ] == [
        "shape",
        "divisor",
        "same",
        "refusal",
    ]
    atlas.choose(size=7, kernel=4, stride=3, padding=1)
    assert atlas.explorer.pool == qv.Pool(4, 3, 1, ceil_mode=True)
    atlas.controls["ceil_mode"].value = False
    assert "shape" not in atlas.verdicts.values()
    assert not atlas.explorer.pool.ceil_mode


def test_typed_values_as_people_write_them():
    explorer = qv.explore()
    type_into(explorer, "scale", "1/255")
    assert explorer.quant.scale == 1 / 255
    for text, clip in (
        ("0, 6", (0, 6)),
        ("none 6", (None, 6)),
        ("-1 None", (-1, None)),
        ("", None),
    ):
        type_into(explorer, "clip", text)
        assert explorer.pool.clip == clip


def test_a_slider_returns_to_its_usual_range():
    explorer = qv.explore()
    type_into(explorer, "stride", "1000000")
    assert explorer.controls["stride"].value == 1000000
    type_into(explorer, "stride", "2")
    assert explorer.controls["stride"].max == 5


def test_a_cell_and_its_editor_keep_their_digits():
    grid = scene(qv.explore([12597.0, 0.123456789], qv.Pool(1)))["panels"][0]["input"]
    assert (grid["text"], grid["exact"]) == (["12597", "0.1235"], ["12597", "0.123456789"])


@pytest.mark.parametrize(
    ("text", "words"),
    [("1000", "clamped to 31.75, which is code 255"), ("0.3", "rounded to 0.25"), ("1/4", "")],
)
def test_an_edit_that_cannot_be_held_says_so(text, words):
    explorer = qv.explore()
    explorer.set(show="real values")
    edit(explorer, [0, 0], text)
    assert words in scene(explorer)["problem"]
    assert bool(words) == bool(scene(explorer)["problem"])


def test_a_window_that_is_partly_out_of_view_says_so():
    explorer = qv.explore(np.ones((40, 40)), qv.Pool(3, 1))
    ask(explorer, "move", corner=[2, 2])
    pin(explorer, "output", [0, 0])
    explorer.set()
    assert pinned_window(explorer)["clipped"] == "Only 1 of this window's 9 cells are in view."
    pin(explorer, "output", [0, 0], follow=True)
    assert pinned_window(explorer)["clipped"] == ""


def test_ceil_mode_is_suggested_only_where_it_helps():
    [note] = scene(qv.explore([4, 9, 2], qv.Pool(2, 3, "same")))["notes"]
    assert note == "Axis W: no window reaches the samples from 2 on."


def test_a_max_pool_shows_its_winners_and_what_zero_padding_would_do():
    x = np.array([[-5, -3, 7], [-4, -9, 2]], np.int8)
    explorer = qv.explore(x, qv.MaxPool(2, 2, 1), qv.Quant(0.5, 0))
    [panel] = scene(explorer)["panels"]
    assert panel["output"]["text"] == ["-5", "7", "-4", "2"]
    assert panel["output"]["small"] == ["★0,0", "★0,2", "★1,0", "★1,2"]
    assert panel["windows"][1]["winner"] == [0, 2]
    assert "would beat -5" in repr(explorer)
    assert "would win 2 of these 4 windows" in repr(explorer)


def test_an_adaptive_pool_shows_its_overlaps_and_divisors():
    shown = scene(qv.explore([1, 2, 3, 4, 5], qv.AdaptivePool(3)))
    [panel] = shown["panels"]
    assert panel["taps"] == [[[0, 1], [1, 2, 3], [3, 4]]]
    assert panel["input"]["kind"] == ["sample", "shared", "sample", "shared", "sample"]
    assert panel["output"]["small"] == ["÷2", "÷3", "÷2"]
    assert shown["notes"] == ["Axis W: the windows are 0..1, 1..3, 3..4, of lengths 2, 3, 2."]


@pytest.mark.parametrize(
    "pool", [qv.MaxPool(3, 2, 1), qv.AdaptivePool((7, 90)), qv.AdaptivePool(1)]
)
def test_the_other_kinds_on_a_large_input(pool):
    x = np.random.default_rng(0).integers(0, 256, (1, 2, 45, 50), dtype=np.uint8)
    explorer = qv.explore(x, pool, QUANT)
    explorer.set(at=(0, 1, -1, -1))
    output = scene(explorer)["panels"][0]["output"]
    assert output["text"] == list(map(str, explorer.result[0, 1][np.ix_(*output["axes"])].flat))


def test_only_the_controls_of_the_kind_are_shown_and_the_rest_are_remembered():
    def shown():
        return {name for name, c in explorer.controls.items() if c.layout.display != "none"}

    explorer = qv.explore(pool=qv.Pool(3, 2, 1, count_include_pad=False, clip=(0, 6)))
    pool, for_average = explorer.pool, shown()
    assert "output_size" not in for_average
    explorer.controls["kind"].value = "max"
    assert explorer.pool == qv.MaxPool(3, 2, 1, clip=(0, 6))
    assert for_average - shown() == {"count_include_pad", "divisor_override"}
    explorer.controls["kind"].value = "adaptive"
    explorer.controls["output_size"].value = 2
    assert explorer.result.shape == (2, 2)
    assert not {"padding", "kernel_size", "ceil_mode"} & shown()
    explorer.controls["kind"].value = "average"
    assert explorer.pool == pool


def test_an_ignored_setting_gets_a_note():
    explorer = qv.explore([10, 20], qv.Pool(2), QUANT, qv.Quant(0.5, 3), dialect="litert")
    assert any("ignores out_quant" in note for note in scene(explorer)["notes"])


def test_notebook_forms_need_no_matplotlib_pillow_or_numba(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "PIL", "numba"]))
import numpy as np, qpool_viz as qv
x, pool = [6, 12, 18, 24], qv.Pool(3, 1, 1)
buggy = qv.Dialect("buggy", padding_fill="code_zero")
photo = np.arange(200 * 150 * 3).reshape(200, 150, 3).astype("uint8")
for shown in (
    qv.explore(photo, pool, qv.Quant(1, 128), versus=buggy, layout="HWC"),
    qv.atlas(),
    qv.trace(x, pool, at=0),
    qv.grade("tour.last", 4),
):
    assert "qv-picture" in str(shown._repr_mimebundle_()), shown
qv.explore().save("page.html")
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_without_matplotlib_an_image_gets_a_message_and_no_file(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    explorer = qv.explore()
    for draw in explorer.figure, lambda: explorer.save(tmp_path / "pool.png"):
        with pytest.raises(qv.PoolError, match=r"need matplotlib.*\.html"):
            draw()
    assert not list(tmp_path.iterdir())


def test_the_code_spells_out_a_fixed_point_rounding():
    short = qv.Dialect("short", rounding=qv.FixedPoint(8, "down"))
    explorer = qv.explore([200] * 9, qv.Pool(9), QUANT, dialect=short)
    np.testing.assert_equal(rerun(explorer), explorer.result)


def test_controls_chooses_those_that_show_at_once():
    explorer = qv.explore(controls=["scale", "kernel_size"])
    first_row = explorer.children[0].children
    assert first_row[:2] == (explorer.controls["scale"], explorer.controls["kernel_size"])
    assert explorer.controls["padding"] in controls_in(explorer.children[1])
    assert len(set(controls_in(explorer))) == len(controls_in(explorer))
    with pytest.raises(qv.PoolError, match="count_include_pad"):
        qv.explore(controls=["count_include_padding"])


def words(terms):
    return "".join(text for text, _ in terms).strip()


@pytest.mark.parametrize(
    ("settings", "answer", "reason"),
    [
        ({}, "averages 3 samples and 3 padding cells, so it divides by 6", "leaves out its 3 over"),
        ({"count_include_pad": False}, "averages 3 samples, so it divides by 3", "pad is off"),
        (
            {"divisor_override": 4},
            "adds 3 samples and 3 padding cells, and it divides by 4",
            "over",
        ),
        ({"padding": 0, "at": (0, 0)}, "averages 9 samples, so it divides by 9", "only samples"),
        ({"kind": "max"}, "takes the largest of 3 samples", "Padding never wins"),
        (
            {"dtype": "float32", "dialect": "openvino"},
            "averages 3 samples, 3 padding cells and 3 overhang cells, so it divides by 9",
            "and openvino counts its 3 overhang cells",
        ),
    ],
)
def test_the_sentence_says_which_samples_which_divisor_and_why(settings, answer, reason):
    explorer = qv.explore()
    explorer.set(**settings)
    assert words(pinned_window(explorer)["answer"]) == f"Output {list(explorer.at)} {answer}."
    assert reason in words(pinned_window(explorer)["reason"])


def test_every_runtimes_sentence_adds_up_to_its_divisor():
    checked = 0
    for dialect, counts in itertools.product(qv.DIALECTS, (False, True)):
        for x, quant in (np.float32([1, 2, np.nan, 4]), None), (np.uint8([1, 2, 3, 4]), QUANT):
            pool = qv.Pool(3, 2, 1, ceil_mode=True, count_include_pad=counts)
            explorer = qv.explore(x, pool, quant, dialect=dialect)
            for window in scene(explorer)["panels"][0]["windows"]:
                *cells, divisor = (int(t.split()[0]) for t, kind in window["answer"] if kind)
                assert (sum(cells) == divisor) == ("NaN" not in words(window["reason"]))
                assert (str(divisor), "divisor") in map(tuple, window["lines"][1][1])
                checked += 1
            explorer.close()
    assert checked > 100


def test_only_a_step_that_changes_nothing_recedes():
    lines = pinned_window(qv.explore())["lines"]
    assert [stage for stage, terms in lines if terms[-1][1] == "same"] == ["clamp"]


@pytest.mark.parametrize(
    ("x", "quant", "settings", "lost"),
    [
        (
            np.int16([100, 2000, -3000, 400]),
            qv.Quant(1, 0),
            {"dtype": "int8"},
            "-3000 becomes -128 and 2000 becomes 127",
        ),
        (np.uint8([120, 140]), QUANT, {"zero_point": 250}, "3 becomes 1.25"),
        (np.uint8([120, 140]), QUANT, {"scale": 0.01}, "-2 becomes -1.28"),
        ([1, 1e300], None, {"dtype": "float32"}, "1e+300 becomes inf"),
        ([1, np.nan], None, {"dtype": "uint8"}, "nan becomes 0"),
    ],
)
def test_a_clamped_input_says_so(x, quant, settings, lost):
    explorer = qv.explore(x, qv.Pool(2), quant)
    assert scene(explorer)["clamped"] == ""
    explorer.set(**settings)
    assert lost in scene(explorer)["clamped"]


def test_rounding_is_not_called_clamping():
    explorer = qv.explore([0.123, -7.77, 3.3], qv.Pool(2))
    for dtype in ("float32", "int8", "int16"):
        explorer.set(dtype=dtype)
        assert scene(explorer)["clamped"] == ""


def test_an_input_is_quoted_with_all_its_digits():
    explorer = qv.explore([254.96, 1], qv.Pool(2))
    pin(explorer, "input", [0])
    assert "input[0] = 254.96" in repr(explorer)


def test_a_refused_entry_stays_in_its_field_and_is_marked():
    explorer = qv.explore()
    stride = field(explorer, "stride")
    stride.value = "0"
    assert (stride.value, "qv-refused" in stride._dom_classes) == ("0", True)
    explorer.set(padding=0)
    assert (stride.value, "qv-refused" in stride._dom_classes) == ("2", False)


def test_reset_returns_to_the_view_that_was_first_shown_and_stays_on_gradients():
    explorer = qv.explore()
    explorer.set(hold="codes", at=(0, 0))
    explorer._repr_mimebundle_()
    assert not scene(explorer)["can_undo"]
    explorer.set(padding=2, hold="real values", show="gradients")
    explorer.reset()
    assert (explorer.pool.padding, explorer.at) == (1, (0, 0))
    assert [explorer.controls[name].value for name in ("hold", "show")] == ["codes", "gradients"]


def test_the_atlas_names_the_layer_that_its_explorer_holds():
    atlas = qv.atlas()

    def named():
        return json.loads(atlas._channel.answer)["point"]

    first = named()
    atlas.choose(9, 4, 3, 1)
    assert named() == [9, 4, 3, 1]
    atlas.explorer.undo()
    assert named() == first == list(atlas.point)
    atlas.explorer.set(size=7)
    assert named() == [7, *first[1:]]
    for settings in {"ceil_mode": False}, {"versus": "tvm"}, {"size": 11}, {"kind": "max"}:
        atlas.explorer.set(**settings)
        assert named() is None
        atlas.explorer.undo()


def test_the_atlas_says_that_it_is_working_before_it_starts():
    atlas, answers = qv.atlas(), []
    atlas._channel.observe(lambda change: answers.append(json.loads(change["new"])), "answer")
    atlas.controls["ceil_mode"].value = False
    assert [answer.get("is_working") for answer in answers] == [True, None]
    assert answers[0]["picture"] != answers[1]["picture"]


@pytest.mark.parametrize(
    ("shape", "at", "line"),
    [
        ((4, 4), (0, 0), None),
        ((1, 1, 4, 4), (0, 0, 0, 0), None),
        ((16, 16), (0, 0), "rows 0 to 4 and columns 0 to 4"),
        ((1, 3, 4, 4), (0, 2, 0, 0), "channel 2"),
        (
            (2, 3, 16, 4),
            (1, 0, 8, 0),
            "rows 4 to 8 and columns 0 to 2 of channel 0 of batch entry 1",
        ),
        ((100,), (0,), "positions 0 to 10"),
    ],
)
def test_text_that_holds_a_part_of_the_output_says_so(shape, at, line):
    explorer = qv.explore(np.ones(shape), qv.Pool(3, 2, 1, ceil_mode=True))
    explorer.set(at=at)
    said = [text for text in repr(explorer).splitlines() if text.startswith("Shown here: ")]
    assert said == ([f"Shown here: {line}."] if line else [])
    assert ("Shown here" in explorer._repr_mimebundle_()[0]["text/html"]) == bool(line)


def test_a_control_that_does_not_apply_says_why():
    explorer = qv.explore()
    assert scene(explorer)["remarks"] == {}
    explorer.set(dtype="float32", divisor_override=2, kernel_size=(3, 2))
    remarks = scene(explorer)["remarks"]
    assert remarks.keys() == {"zero_point", "show", "dtype", "count_include_pad", "kernel_size"}
    assert remarks["kernel_size"] == "3, 2"
