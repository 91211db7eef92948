import base64
import gzip
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image
from screen import pin, scene

import qpool_viz as qv

TITLE = r"</title><script>alert(1)</script> & $\nope$"


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("a.html", b"<!doctype")]
)
def test_formats(tmp_path, name, start):
    trace = qv.trace([6, 12, 18, 24], qv.Pool(3, 2, 1), at=0)
    assert trace.save(tmp_path / name, TITLE).read_bytes().startswith(start)


def test_a_title_stays_text_in_svg(tmp_path):
    tags = {e.tag for e in ElementTree.parse(qv.explore().save(tmp_path / "a.svg", TITLE)).iter()}
    assert not any(tag.endswith("script") for tag in tags)


def test_a_title_cannot_end_an_svg_comment(tmp_path):
    path = qv.explore().save(tmp_path / "a.svg", "--> <script/> <!--")
    assert not any(e.tag.endswith("script") for e in ElementTree.parse(path).iter())


def test_the_gif_has_a_frame_for_each_window(tmp_path):
    with Image.open(qv.explore([1, 2, 3, 4], qv.Pool(2, 1)).save(tmp_path / "a.gif")) as gif:
        assert gif.n_frames == 3


def test_an_existing_file_is_kept_unless_asked(tmp_path):
    path = tmp_path / "a.png"
    path.write_text("mine")
    with pytest.raises(qv.PoolError, match="overwrite=True"):
        qv.explore().save(path)
    assert path.read_text() == "mine"
    assert qv.explore().save(path, overwrite=True).stat().st_size > 1000


@pytest.mark.parametrize(
    ("name", "words"), [("a.jpg", "Unknown file type"), ("no/a.png", "does not exist")]
)
def test_bad_paths(tmp_path, name, words):
    with pytest.raises(qv.PoolError, match=words):
        qv.explore().save(tmp_path / name)


def texts(pictured, title=""):
    return [text.get_text() for text in pictured.figure(title).findobj(Text) if text.get_text()]


def test_the_figure_writes_out_the_sentence_and_the_sum():
    drawn = texts(qv.trace([6, 12, 18, 24], qv.Pool(3, 2, 1, ceil_mode=True), at=2))
    assert {"output[2] = 12", "24 / 2 = 12", "÷2"} <= set(drawn)
    assert "Output [2] averages 1 sample and 1 padding cell, so it divides by 2." in "".join(drawn)


def test_a_figure_draws_the_input_of_the_pinned_side():
    zeros, quant = np.full((2, 2), 128, np.uint8), qv.Quant(0.25, 128)
    explorer = qv.explore(zeros, qv.Pool(2, 1, 1), quant, versus="acl-before-1319")
    for side, label in enumerate(panel["label"] for panel in scene(explorer)["panels"]):
        pin(explorer, "output", [0, 0], side)
        drawn = texts(explorer)
        assert drawn[drawn.index("Input 2×2") + 1] == label


def test_a_figure_keeps_a_pin_on_an_input_or_a_dropped_window():
    explorer = qv.explore([2, 4, 6], qv.Pool(2, 2, 1, ceil_mode=True))
    pin(explorer, "input", [1])
    assert "input[1] = 4" in texts(explorer)
    pin(explorer, "output", [2])
    assert "No output here" in texts(explorer)
    assert explorer.result[explorer.at] == 1


def test_a_figure_holds_the_outputs_on_screen():
    explorer = qv.explore(np.arange(90.0 * 90).reshape(90, 90), qv.Pool(30, 1))
    explorer.set(at=(30, 30))
    output = scene(explorer)["panels"][0]["output"]
    pin(explorer, "output", [axis[-1] for axis in output["axes"]])
    assert set(output["text"]) <= set(texts(explorer))


@pytest.mark.parametrize("title", ["Why my model differs at the borders " * 2, "W" * 69])
def test_a_long_title_fits(title):
    figure = qv.explore([1, 2], qv.Pool(2)).figure(title)
    figure.draw_without_rendering()
    heading = [text for text in figure.findobj(Text) if text.get_size() == 16]
    assert "".join(text.get_text() for text in heading).replace(" ", "") == title.replace(" ", "")
    assert all(text.get_window_extent().x1 < figure.bbox.x1 for text in heading)


def test_the_gif_visits_an_output_that_only_the_second_side_has(tmp_path):
    explorer = qv.explore([2, 4, 6], qv.Pool(2, 2, 1, ceil_mode=True), versus="openvino")
    with Image.open(explorer.save(tmp_path / "a.gif")) as gif:
        assert gif.n_frames == 3


def test_a_gif_frame_is_the_figure_even_beside_a_refusal(tmp_path):
    explorer = qv.explore([6, 12, 18, 24], qv.Pool(3, 2, 1), dialect="litert", versus="pytorch")
    explorer.figure().savefig(tmp_path / "a.png", dpi=90)
    with (
        Image.open(explorer.save(tmp_path / "a.gif")) as gif,
        Image.open(tmp_path / "a.png") as png,
    ):
        frame, figure = (np.asarray(image.convert("L"), int) for image in (gif, png))
    assert (abs(frame[: len(figure), : figure.shape[1]] - figure) > 80).mean() < 1e-4


def test_the_page_states_every_fixed_setting(tmp_path):
    pool = qv.Pool(2, 1, dilation=2, divisor_override=7, clip=(0, 6))
    explorer = qv.explore([1, 2, 3], pool, qv.Quant(0.5, 0), qv.Quant(0.125, 3))
    page = explorer.save(tmp_path / "a.html").read_text(encoding="utf-8")
    for words in ("dilation=2", "override=7", "clip=(0", "scale=0.125, zero_point=3"):
        assert words in page


def test_the_svg_draws_its_patterns_as_shapes(tmp_path):
    tags = [e.tag for e in ElementTree.parse(qv.explore().save(tmp_path / "a.svg")).iter()]
    assert not any(tag.endswith("pattern") for tag in tags)


@pytest.mark.parametrize("pool", [qv.MaxPool(2, 1), qv.AdaptivePool(4)])
def test_the_other_kinds_are_saved(tmp_path, pool):
    explorer = qv.explore([-1, 5, 3, -2, 0], pool)
    with Image.open(explorer.save(tmp_path / "a.gif")) as gif:
        assert gif.n_frames == 4
    assert ("★" in texts(explorer)) == isinstance(pool, qv.MaxPool)
    assert "pooling</h1>" in explorer.save(tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_runtimes_name_stays_text_in_a_notebook():
    named = qv.DIALECTS["ideal"].replace(name="<img src=x>")
    picture = qv.trace([1, 2], qv.Pool(2), at=0, dialect=named)._repr_html_()
    assert "&lt;img src=x&gt;" in picture
    assert "<img" not in picture


def test_only_true_overwrites(tmp_path):
    (path := tmp_path / "mine.html").write_text("mine")
    with pytest.raises(qv.PoolError, match="True or False"):
        qv.trace([1, 2], qv.Pool(2), at=0).save(path, overwrite="no")
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("controls", "offered", "stated"),
    [
        (None, ["padding", "ceil_mode", "count_include_pad", "zero_point"], "stride=2"),
        (["stride", "ceil_mode", "scale"], ["stride", "ceil_mode"], "zero_point=128"),
        ([], [], "ceil_mode=True"),
    ],
)
def test_the_page_and_a_saved_view_have_the_chosen_controls(tmp_path, controls, offered, stated):
    explorer = qv.explore(controls=controls)
    page = explorer.save(tmp_path / "a.html").read_text(encoding="utf-8")
    data = json.loads(gzip.decompress(base64.b64decode(re.search('scenes="(.*?)"', page)[1])))
    assert [control["name"] for control in data["controls"]] == offered
    assert stated in page
    assert re.findall(r"(\w+)=\w", explorer._repr_mimebundle_()[0]["text/html"]) == offered


def test_the_legends_mark_of_a_difference_is_dark():
    marks = qv.explore(versus="acl-before-1319").figure().findobj(Text)
    assert {mark.get_color() for mark in marks if mark.get_text() == "≠"} == {"#15202b"}
