"""A link opens the view that it was copied from, or says why it cannot."""

import base64
import json
import math
import textwrap
import tracemalloc
import zlib
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

import qpool_viz as qv
from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.settings import SHOW
from qpool_viz._explorer.widgets.link import packed
from qpool_viz._explorer.widgets.session import EXAMPLES

CODES = np.random.default_rng(0).integers(0, 256, (2, 3, 40, 30), np.uint8)
QUANT = qv.Quant(1 / 255, 100)
VERSION_1 = (Path(__file__).parents[1] / "data/link-version-1.txt").read_text()


@pytest.fixture(autouse=True)
def _no_site(monkeypatch):
    monkeypatch.delenv("QPOOL_VIZ_URL", raising=False)


def assert_opens_the_same(sent):
    opened = qv.explore(sent.link)
    # A link holds the input as it stands on screen, so opening it clamps nothing.
    assert build_scene(opened._state) == build_scene(sent._state) | {"clamped": ""}
    assert opened.code == sent.code
    assert opened.link == sent.link
    return opened


def data_of(link):
    return zlib.decompress(base64.b64decode(link.split(".")[1] + "==", b"-/")).decode().split("\n")


def altered(**entries):
    return f"qpool-view-1.{packed(json.dumps(json.loads(data_of(VERSION_1)[0]) | entries))}.end"


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_example(example):
    explorer = qv.explore()
    explorer.set(example=example)
    assert_opens_the_same(explorer)


def test_every_runtime_its_variations_and_every_way_to_show():
    explorer = qv.explore()
    for show in SHOW:
        explorer.set(show=show)
        assert assert_opens_the_same(explorer).controls["show"].value == show
    explorer.reset()
    for dialect in qv.DIALECTS.values():
        explorer.set(dialect=dialect, versus=dialect.replace(padding_fill="code_zero"))
        assert qv.explore(explorer.link)._state.versus.dialect == explorer._state.versus.dialect
    lanes = qv.Lanes(2, qv.FixedPoint(8, "down"), "half_up")
    explorer.set(versus=qv.Dialect("mine", rounding=qv.When("ceil_mode", lanes, "down")))
    assert_opens_the_same(explorer)


def test_edits_settings_the_viewport_and_a_pinned_input():
    layout = "NCHW channels_last"
    sent = qv.explore(CODES, qv.Pool((3, 2), 2, "same"), QUANT, dialect="pytorch", layout=layout)
    sent.set(batch=1, channel=2, show="real values", out_scale=0.01, size=(38, 33))
    sent._edit([20, 20], "0.4", sent._seen())
    sent.set(scale=0.003, dtype="int8", hold="codes", clip=(0, math.inf))
    sent._move([15, 16])
    sent._pin({"side": 0, "role": "input", "index": [20, 20]}, False)
    opened = assert_opens_the_same(sent)
    assert any("was set to 0.4" in note for note in opened._scene["notes"])
    assert opened._state.values.layout.name == layout
    for explorer in (sent, opened):  # the output's zero point still follows the input's
        explorer.set(zero_point=5)
    assert (opened.out_quant, opened.x.tolist()) == (sent.out_quant, sent.x.tolist())


@pytest.mark.parametrize("dtype", ["int64", "float16", ">f4"])
def test_an_observed_output_and_numbers_that_json_lacks(dtype):
    x = np.float32([1, np.nan, -np.inf, -0.0, 7.038531e-26, 3])
    sent = qv.explore(x, qv.Pool(2), versus=np.array([1, 2, 3, 4], dtype))
    opened = qv.explore(sent.link)
    assert build_scene(opened._state) == build_scene(sent._state)
    assert opened.x.tobytes() == x.tobytes()


def test_the_explorer_of_a_diagnosis():
    x, pool = CODES[0, 0, :6, :6], qv.Pool(3, 1, 1)
    observed = qv.avg_pool(x, pool.replace(count_include_pad=False), QUANT)
    assert_opens_the_same(qv.diagnose(x, observed, pool, QUANT).explore())


def test_a_version_1_link_still_opens():
    view = qv.explore(VERSION_1)
    assert view.x.tolist() == [[[[10, 20, 30], [40, 99, 60], [70, 80, 90]]]]
    assert (view.pool, view.at) == (qv.Pool(2, 2, 1, ceil_mode=True), (0, 0, 1, 1))
    assert (view.quant, view.out_quant) == (qv.Quant(0.5, 8), qv.Quant(0.25, 8))
    assert view._state.dialect == qv.DIALECTS["ideal"].replace(rounding=qv.FixedPoint(8))
    assert view._state.versus.observed.tolist() == [[[[9, 26], [52, 150]]]]
    assert "NCHW channels_last" in view.code


@pytest.mark.parametrize(
    "mangle",
    [
        lambda link: f"  <{link}>\n",
        lambda link: f"See [this layer]({link}). Thanks.",
        lambda link: "\r\n> ".join(textwrap.wrap(link, 20)),
        lambda link: "=\n".join(textwrap.wrap(link, 75)),
        lambda link: quote(quote(link, safe=""), safe="").replace(".", "%2E"),
    ],
)
def test_a_link_as_chat_and_mail_deliver_it(mangle):
    link = f"http://127.0.0.1/view.html#{VERSION_1.strip()}"
    assert repr(qv.explore(mangle(link))) == repr(qv.explore(VERSION_1))


@pytest.mark.parametrize("page", ["", "/", "/index.html", "/view.html#qpool-view-1.x.end "])
def test_the_environment_names_the_site(page, monkeypatch):
    monkeypatch.setenv("QPOOL_VIZ_URL", f"http://127.0.0.1/course{page}")
    assert qv.explore().link.startswith("http://127.0.0.1/course/view.html#qpool-view-1.")


@pytest.mark.parametrize(
    ("link", "reason"),
    [
        ("layer.npy", "must be numbers, or a link"),
        (VERSION_1[:200], "cut short"),
        (VERSION_1[:200] + ".end", "damaged"),
        (VERSION_1[:100] + VERSION_1[104:], "damaged"),
        (VERSION_1.replace("view-1", "view-3"), "version 3. Update"),
        (VERSION_1 + " " * 10**6, "too large"),
        (f"qpool-view-1.{packed(' ' * 10**7)}.end", "too large"),
        (f"qpool-view-1.{packed('[' * 10**5)}.end", "damaged"),
        (altered(pool={"kernel_size": 1, "padding": 10**4}), "too large"),
        (altered(settings={"size": 2000}), "damaged"),
        (altered(dialect={"is": "runtime", "name": "<b>"}), "cannot be opened.*<b>"),
        (altered(dialect={"is": "eval", "source": "1"}), "damaged"),
        (altered(x={"is": "array", "dtype": "object", "shape": [1], "data": ""}), "damaged"),
        (altered(pinned=[1]), "damaged"),
        (altered(pin={"side": 0, "role": "label", "index": [0, 0]}), "damaged"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_link_is_refused_with_its_reason(link, reason):
    with pytest.raises(qv.PoolError, match=reason):
        qv.explore(link)


def test_a_link_takes_no_other_arguments():
    with pytest.raises(qv.PoolError, match="its own settings"):
        qv.explore(VERSION_1, dialect="pytorch")


def test_a_view_that_has_no_link_says_why():
    noise = np.random.default_rng(0).random((300, 300))
    for explorer, reason in [
        (qv.explore(dialect=qv.Dialect("up", rounding=math.ceil)), "function of its own"),
        (qv.explore(noise), "too large for a link"),
    ]:
        with pytest.raises(qv.PoolError, match=reason):
            _ = explorer.link
        explorer._channel._hear("link", 1)
        assert reason in json.loads(explorer._channel.answer)["not_copied"]


def test_a_saved_notebook_holds_no_input_that_its_picture_leaves_out():
    hidden = CODES.copy()
    hidden[1] = 0
    saved = [qv.explore(x, quant=QUANT)._repr_mimebundle_()[1] for x in (CODES, hidden)]
    for metadata in saved:
        del metadata["qpool_viz_fingerprint"]  # short hashes of the whole, for notebook tests
    assert saved[0] == saved[1]
    assert "link" not in qv.explore(np.zeros((40, 40)))._repr_mimebundle_()[1]["qpool_viz"]


def test_a_saved_notebook_holds_a_small_view_and_its_controls_for_the_site():
    explorer = qv.explore(controls=["ceil_mode"])
    explorer.set(padding=2)
    saved = explorer._repr_mimebundle_()[1]["qpool_viz"]
    assert saved["controls"] == ["ceil_mode"]
    assert repr(qv.explore(saved["link"])) == repr(explorer)


def with_kernel(x, kernel, **entries):
    view = json.loads(data_of(qv.explore(x, qv.Pool(1), layout="DHW"[-x.ndim :]).link)[0])
    view["pool"] |= {"kernel_size": kernel, "padding": kernel - 1}
    view |= {"pinned": [kernel // 2] * x.ndim, **entries}
    return f"qpool-view-1.{packed(json.dumps(view))}.end"


@pytest.mark.parametrize("show", ["codes", "gradients"])
@pytest.mark.parametrize(("rank", "kernel"), [(1, 3_900_000), (2, 1900), (3, 150)])
def test_a_huge_kernel_opens_in_little_memory(rank, kernel, show):
    link = with_kernel(np.ones([3] * rank), kernel, settings={"show": show})
    tracemalloc.start()
    try:
        assert f"= {kernel**rank}\n" in repr(qv.explore(link))
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_a_comparison_that_would_take_minutes_is_refused():
    versus = {"label": "tvm", "dialect": "tvm", "changes": {}, "observed": None}
    with pytest.raises(qv.PoolError, match="too large"):
        qv.explore(with_kernel(np.ones((200, 200)), 1500, versus=versus))
