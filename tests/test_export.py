from xml.etree import ElementTree

import pytest
from PIL import Image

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
    ("name", "words"), [("a.jpg", "Unknown file type"), ("no/a.png", "no folder")]
)
def test_bad_paths(tmp_path, name, words):
    with pytest.raises(qv.PoolError, match=words):
        qv.explore().save(tmp_path / name)


def test_the_figure_writes_out_the_sum():
    figure = qv.trace([6, 12, 18, 24], qv.Pool(3, 2, 1, ceil_mode=True), at=2).figure()
    assert {"output[2] = 12", "24 / 2 = 12"} <= {text.get_text() for text in figure.axes[0].texts}
