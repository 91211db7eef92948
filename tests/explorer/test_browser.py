"""The explorer in real JupyterLab, and its offline page."""

import os
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from lab import jupyterlab
from screen import run_cell

import qpool_viz as qv

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)
COURSE = Path(__file__).parents[2] / "notebooks"
PREAMBLE = "import numpy as np, qpool_viz as qv\n"


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    shutil.copytree(COURSE, home / "notebooks")
    with jupyterlab(browser, home) as running:
        yield running


@pytest.fixture(scope="module")
def notebook(lab):
    """One page and one kernel for all the tests that need no fresh ones."""
    with lab.open(lab.write("")) as opened:
        yield opened


def code_of(name):
    cells = nbformat.read(COURSE / name, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def cell(view, role, at, side=None):
    whose = "" if side is None else f'[data-side="{side}"]'
    return view.locator(f'[data-role="{role}"]{whose}:visible [data-at="{at}"]')


def lit(view, role):
    cells = view.locator(f'[data-role="{role}"]:visible .lit')
    return cells.evaluate_all("cells => cells.map(cell => cell.dataset.at)")


def slide(view, label, key, times=1):
    handle = view.locator(".widget-slider", has_text=label).get_by_role("slider")
    for _ in range(times):
        handle.press(key)


def open_more(view):
    view.get_by_role("button", name="More").click()


def expect_sentence(view, words):
    expect(view.locator(".qv-sentences")).to_contain_text(words)


def expect_working(view, *words):
    for part in words:
        expect(view.locator(".qv-working")).to_contain_text(part)


def test_the_tour(notebook):
    notebook.run(*code_of("110-tour.ipynb"))
    notebook.page.get_by_label("count_include_pad").last.check()
    expect(notebook.page.get_by_text("Labels changed: 0 of 500")).to_be_visible()
    view = notebook.explorer(1)
    cell(view, "output", "2,2").hover()
    assert lit(view, "input") == [f"{row},{column}" for row in (3, 4, 5) for column in (3, 4, 5)]
    expect(cell(view, "output", "2,2")).to_have_attribute("data-small", "÷4")
    expect_working(view, "output[2, 2] = 125", "(116-128) + 3 padding × (128-128) = -12")
    cell(view, "input", "1,3").hover()
    assert lit(view, "output") == ["0,1", "0,2", "1,1", "1,2"]

    cell(view, "output", "0,0").click()
    view.get_by_label("count_include_pad").uncheck()
    expect_working(view, "output[0, 0] = 127", "4 samples = 4 (5 padding not counted)")
    view.get_by_label("ceil_mode").uncheck()
    expect(view.locator('[data-role="output"] .qv-cell')).to_have_count(4)
    slide(view, "zero point", "ArrowLeft", 3)
    expect_working(view, "output[0, 0] = 124", "-1 + 125 = 124")
    slide(view, "padding", "ArrowRight")
    expect_working(view, "1 sample = 1 (8 padding not counted)", "output[0, 0] = 136")
    assert lit(view, "input") == [f"{r},{c}" for r in (-2, -1, 0) for c in (-2, -1, 0)]
    assert notebook.ask("explorer.result[0, 0].item(), explorer.pool.padding") == "(136, 2)"
    assert notebook.errors == []


def test_versus_keys_play_edits_and_a_second_explorer(notebook):
    notebook.run(
        PREAMBLE + "a = qv.explore([6, 12, 18, 24], qv.Pool(3, 2, 1, ceil_mode=True))\na",
        "b = qv.explore(dialect=qv.DIALECTS['ideal'].replace(name='<img src=x>'))\nb",
        width=800,
    )
    view, other = notebook.explorer(0), notebook.explorer(1)
    untouched = other.locator(".qv").inner_text()
    open_more(view)
    view.get_by_label("compare with").select_option(label="openvino")
    expect(view.locator('[data-role="output"] .differs')).to_have_count(2)
    cell(view, "output", "2", side=1).hover()
    expect_working(view, "24 / 2 = 12", "24 / 3 = 8")
    expect_sentence(view, "because openvino counts overhang")

    cell(view, "output", "2", side=0).click()
    notebook.page.keyboard.press("ArrowLeft")
    assert lit(view, "input") == ["1", "2", "3"]
    assert notebook.ask("a.at") == "(1,)"
    view.get_by_role("button", name="Play").click()
    expect_working(view, "output[0] = 6")
    view.get_by_role("button", name="Pause").click()

    cell(view, "input", "3").dblclick()
    notebook.page.keyboard.type("30\n")
    expect(cell(view, "output", "2", side=0)).to_have_text(re.compile("^15"))
    view.get_by_label("runtime").select_option(label="litert")
    expect(view.get_by_role("alert")).to_contain_text("litert refuses")
    view.get_by_label("runtime").select_option(label="tvm")
    expect(view.get_by_role("alert")).to_be_empty()

    assert other.locator(".qv").inner_text() == untouched
    assert "<img src=x>" in untouched
    assert view.evaluate("node => node.scrollWidth <= node.clientWidth")
    assert notebook.errors == []


def test_a_large_input_is_reached_through_the_viewport(notebook):
    notebook.run(PREAMBLE + "view = qv.explore()\nview")
    view = notebook.explorer()
    open_more(view)
    view.get_by_label("example").select_option(label="A tensor from Inception v3")
    expect(view).to_contain_text("Input 35×35")
    readout = view.locator(".widget-slider", has_text="channel").locator(".widget-readout")
    readout.fill("287")
    readout.press("Enter")
    expect_working(view, "output[0, 287, 0, 0]")
    overview = view.locator(".qv-map")
    size = overview.bounding_box()
    overview.click(position={"x": size["width"] - 2, "y": size["height"] - 2})
    expect(cell(view, "output", "34,34")).to_be_visible()
    for corner, seen in (-9, "0,0"), (size["width"] + 9, "34,34"):  # a drag ends where it is let go
        overview.hover()
        box = overview.bounding_box()
        notebook.page.mouse.down()
        notebook.page.mouse.move(box["x"] + corner, box["y"] + corner, steps=8)
        notebook.page.mouse.up()
        expect(cell(view, "output", seen)).to_be_visible()
    cell(view, "output", "34,34").click()
    total = notebook.ask("int((view.x[0, 287, 33:, 33:].astype(int) - 128).sum())")
    expect_working(view, "output[0, 287, 34, 34]", f"{total} / 9")
    for row in range(33, 20, -1):
        notebook.page.keyboard.press("ArrowUp")
        expect_working(view, f"output[0, 287, {row}, 34]")
    assert notebook.ask("view.x.shape") == "(1, 288, 35, 35)"
    assert notebook.errors == []


def test_a_click_on_the_atlas_opens_the_explorer(notebook):
    notebook.run(PREAMBLE + "qv.atlas()")
    view = notebook.explorer()
    notebook.page.get_by_label("size 9, kernel 4, stride 3, padding 1: divisors differ").click()
    expect(view).to_contain_text("Input of 9")
    expect_sentence(view, "because openvino counts overhang")
    cell(view, "input", "0").click()
    open_more(view)
    slide(view, "input size", "ArrowLeft")
    expect(view).to_contain_text("Input of 8")
    notebook.page.get_by_label("size 9, kernel 4, stride 3, padding 1: divisors differ").click()
    expect(view).to_contain_text("Input of 9")
    expect_sentence(view, "because openvino counts overhang")
    assert notebook.errors == []


def test_a_saved_notebook_reopens_with_its_pictures(lab, notebook):
    notebook.run(*code_of("130-padding.ipynb"), PREAMBLE + "qv.explore()", "display(qv.atlas())")
    expect(notebook.page.locator(".qv-explorer .qv-working")).to_have_count(5)
    notebook.command("docmanager:save")
    expect(notebook.page.locator(".qv-explorer")).to_have_count(5)
    name = notebook.page.evaluate("jupyterapp.shell.currentWidget.context.path")
    saved = shutil.copy(lab.folder / name, lab.folder / "saved.ipynb")
    assert "widget-view" not in saved.read_text(encoding="utf-8")
    with lab.open(saved.name) as reopened:  # with a new kernel
        page = reopened.page
        expect(page.locator(".qv-picture").first).to_contain_text("Input 4×4")
        expect(page.locator(".qv-picture").last).to_contain_text("pytorch versus openvino")
        assert page.locator(".qv-picture").count() >= 4
        assert page.locator(".jp-Notebook").get_by_text(re.compile("widget(:|\\.\\.)")).count() == 0
        assert reopened.errors == []


# Keeps the page's messages from the kernel, and returns a function that lets them go.
HOLD_MESSAGES = """() => {
    const [send, held] = [WebSocket.prototype.send, []];
    WebSocket.prototype.send = function (data) { held.push([this, data]); };
    return () => {
        WebSocket.prototype.send = send;
        for (const [socket, data] of held) socket.send(data);
    };
}"""


def test_an_edit_goes_to_the_cell_on_screen_while_the_kernel_is_busy(notebook):
    notebook.run(PREAMBLE + "view = qv.explore(np.zeros((1, 4, 3, 3)), qv.Pool(2))\nview")
    view = notebook.explorer()
    release = notebook.page.evaluate_handle(HOLD_MESSAGES)
    try:
        slide(view, "channel", "ArrowRight", 3)
        cell(view, "input", "2,2").dblclick()
        view.get_by_label("New value of input[0, 0, 2, 2]").fill("254.96")
        notebook.page.keyboard.press("Enter")
    finally:
        release.evaluate("release => release()")
    assert notebook.ask("np.argwhere(view.x).tolist()") == "[[0, 0, 2, 2]]"
    expect_working(view, "input[0, 3, 2, 2] = 0")
    slide(view, "channel", "ArrowLeft", 3)
    expect_working(view, "input[0, 0, 2, 2] = 254.96")


def box_around(cells):
    boxes = cells.evaluate_all("all => all.map(node => node.getBoundingClientRect().toJSON())")
    return [boxes[0]["left"], boxes[0]["top"], boxes[-1]["right"], boxes[-1]["bottom"]]


def test_one_frame_holds_the_window_and_a_change_shows_itself(notebook):
    notebook.page.emulate_media(reduced_motion="reduce")
    notebook.run(PREAMBLE + "qv.explore()")
    view = notebook.explorer()
    expect(view.locator(".qv-row > :visible")).to_have_count(5)  # four controls, and More
    cell(view, "output", "0,0").click()
    expect_sentence(
        view, "Output [0, 0] averages 4 samples and 5 padding cells, so it divides by 9"
    )
    expect(view.locator(".qv-window")).to_have_count(2)
    for nth, role in enumerate(["input", "output"]):
        cells = box_around(view.locator(f'[data-role="{role}"] .lit'))
        assert box_around(view.locator(".qv-window").nth(nth)) == pytest.approx(cells, abs=2)

    view.get_by_label("count_include_pad").uncheck()
    expect(view.locator(".qv-code pre")).to_contain_text("count_include_pad=False")
    expect(view.locator(".qv-was")).to_have_text("was 128, divisor was 9")
    expect(view.locator(".qv-output .small-changed")).to_have_count(8)
    expect(view.locator(".qv-output .changed")).to_have_count(7)
    assert view.locator(".qv").evaluate("node => node.getAnimations({subtree: true}).length") == 0
    open_more(view)
    view.get_by_label("example").select_option(label="Counted padding dilutes the border")
    expect(view.locator(".changed, .small-changed")).to_have_count(0)
    notebook.page.emulate_media(reduced_motion="no-preference")


def drag(view, label, *values):
    """Drag a slider with the mouse, and wait for the picture at each of these values."""
    slider, mouse = view.locator(".widget-slider", has_text=label), view.page.mouse
    handle, track = slider.get_by_role("slider"), slider.locator(".noUi-base").bounding_box()
    most = float(handle.get_attribute("aria-valuemax"))
    handle.hover()
    mouse.down()
    for value in values:
        mouse.move(track["x"] + track["width"] * value / most, track["y"], steps=3)
        expect(cell(view, "input", f"{-value},{-value}")).to_be_visible()
        expect(cell(view, "input", f"{-value - 1},{-value - 1}")).to_have_count(0)
    mouse.up()


def marked(view, mark):
    cells = view.locator(f".qv-output .{mark}")
    return cells.evaluate_all("cells => cells.map(cell => cell.dataset.at)")


EDGE = ["0,2", "1,2", "2,0", "2,1", "2,2"]


def test_a_drag_is_compared_with_its_start(notebook):
    notebook.run(PREAMBLE + "qv.explore()")
    view = notebook.explorer()
    drag(view, "padding", 2, 3)
    expect_working(view, "output[1, 2] = 134")
    expect(view.locator(".qv-was")).to_have_text("was 129, divisor was 6")
    assert marked(view, "small-changed") == EDGE
    expect_sentence(view, "7 outputs appeared.")

    drag(view, "padding", 2)  # a second drag has a start of its own
    expect(view.locator(".qv-was")).to_contain_text("was 134")
    view.get_by_role("button", name="Undo").click()
    expect_working(view, "output[1, 2] = 134")
    drag(view, "padding", 2, 1, 3)
    assert marked(view, "changed") + marked(view, "small-changed") + marked(view, "appeared") == []


def toggle_ceil_mode(view):
    view.get_by_label("ceil_mode").uncheck()
    moved = "5 outputs disappeared. The selection moved from [1, 2] to [1, 1]."
    expect(view.locator(".qv-change")).to_have_text(moved)
    cell(view, "output", "0,0").click()
    expect(view.locator(".qv-change")).to_have_text("5 outputs disappeared.")
    view.get_by_label("ceil_mode").check()
    expect(view.locator(".qv-change")).to_have_text("5 outputs appeared.")
    assert (marked(view, "appeared"), marked(view, "changed")) == (EDGE, [])
    expect(view.locator(".qv-legend")).to_contain_text("just appeared")


def test_ceil_mode_marks_the_outputs_that_appear_and_counts_those_that_go(notebook):
    notebook.run(PREAMBLE + "qv.explore()")
    toggle_ceil_mode(notebook.explorer())


def test_the_offline_page_marks_changes_in_the_same_way(browser, tmp_path):
    page = browser.new_page()
    page.goto(qv.explore().save(tmp_path / "pool.html").as_uri())
    toggle_ceil_mode(page)
    for _ in range(2):
        page.get_by_role("slider", name="padding").press("ArrowRight")
    cell(page, "output", "1,2").hover()
    expect(page.locator(".qv-was")).to_have_text("was 129, divisor was 6")
    page.close()


def test_two_pools_side_by_side(notebook):
    notebook.run(PREAMBLE + "qv.explore(pool=qv.Pool(3, 2, 1), versus=qv.Pool(2, 2, 1))")
    view = notebook.explorer()
    titles = view.locator(".qv-output .qv-title")
    expect(titles).to_have_text(["Output 2×2 kernel_size=3", "Output 3×3 kernel_size=2"])
    for side, taps in (0, 9), (1, 4):
        cell(view, "output", "1,1", side).hover()
        assert len(lit(view, "input")) == taps
    expect_sentence(view, "the second reads rows 1 to 2 and columns 1 to 2")
    slide(view, "padding", "ArrowLeft")
    expect(titles).to_have_text(["Output 1×1 kernel_size=3", "Output 2×2 kernel_size=2"])
    expect_sentence(view, "5 outputs disappeared (kernel_size=2).")
    assert notebook.errors == []


def test_reset_and_the_reason_for_a_refused_edit_are_in_sight(notebook):
    notebook.run(PREAMBLE + "qv.explore(np.ones((14, 14)), qv.Pool(3, 1, 1))", width=420)
    view = notebook.explorer()
    view.get_by_label("count_include_pad").uncheck()
    tops = [view.get_by_role("button", name=n).bounding_box()["y"] for n in ("More", "Reset")]
    assert 0 < tops[1] - tops[0] < 80
    cell(view, "input", "13,1").dblclick()
    notebook.page.keyboard.type("many\n")
    reason = view.get_by_text("'many' is not a number")
    expect(reason).to_be_visible()
    assert 0 < reason.bounding_box()["y"] - cell(view, "input", "13,1").bounding_box()["y"] < 60
    cell(view, "input", "12,1").click()
    expect(reason).to_be_hidden()


def test_controls_show_their_whole_setting_or_why_they_are_off(notebook):
    notebook.run(PREAMBLE + "view = qv.explore(np.ones((5, 5)), qv.Pool(2, 1, 'same'))\nview")
    view = notebook.explorer()
    open_more(view)
    remark = "node => getComputedStyle(node, '::after').content"
    for text in "same_upper", "(0, 1), (2, 0)":
        field = view.locator(".qv-sets-typed_padding input")
        field.fill(text)
        field.press("Enter")
        expect(view.locator(".qv-sets-padding")).to_have_attribute("data-remark", text)
        assert view.locator(".qv-sets-padding").evaluate(remark) == f'"{text}"'
        notebook.ask("view.pool")  # by now the field has its width
        assert field.evaluate("node => node.scrollWidth <= node.clientWidth")
    assert view.locator(".qv-sets-zero_point").evaluate(remark) == '"floats have none"'


CLEARS_THE_MARK = """(cell) => {
    const [own, mark, small] = [null, "::before", "::after"].map((p) => getComputedStyle(cell, p));
    const end = parseFloat(mark.left) + parseFloat(mark.width);
    const [gutter, width] = [parseFloat(own.paddingLeft), parseFloat(small.width)];
    return end <= gutter + (cell.clientWidth - gutter - width) / 2;
}"""


def test_the_mark_of_a_difference_clears_the_divisor_on_a_phone(notebook):
    source = "qv.explore(np.full((12, 12), 36.0), versus='openvino')"  # short numbers, small cells
    notebook.run(PREAMBLE + source, width=390)
    cells = notebook.explorer().locator(".qv-output .differs")
    assert cells.evaluate_all(f"all => all.map({CLEARS_THE_MARK})") == [True] * 26


@pytest.mark.parametrize("width", [390, 1000])
def test_the_atlas_hides_no_panel(notebook, width):
    notebook.run(PREAMBLE + "qv.atlas()", width=width)
    notebook.explorer()
    edges = "all => all.map(node => node.getBoundingClientRect().right)"
    tiles = notebook.page.locator(".qv-atlas [role=button]").evaluate_all(edges)
    assert len(tiles) == 600
    assert max(tiles) <= notebook.page.locator(".qv-atlas").evaluate_all(edges)[0]


def test_a_figure_shows_in_a_new_notebook(lab):
    with lab.open(lab.write(PREAMBLE + "qv.explore().figure()")) as notebook:
        notebook.run_all()
        expect(notebook.page.locator(".jp-OutputArea img")).to_be_visible()


@pytest.mark.parametrize(
    "source",
    [
        "qv.explore()",
        "qv.explore(dialect='pytorch', versus='openvino-qdq')",
        "qv.explore(pool=qv.Pool(3, 1, 1), versus=qv.Pool(3, 1, 1, count_include_pad=False))",
        "qv.explore(np.ones((12, 12)), qv.Pool(3, 1, 1))",
        "qv.explore(np.ones((1, 8, 56, 56)), qv.Pool(3, 2, 1, ceil_mode=True), versus='openvino')",
        "qv.atlas()",
    ],
)
def test_the_controls_the_grids_and_the_sum_fit_a_laptop_screen(notebook, source):
    page = notebook.page
    page.set_viewport_size({"width": 1366, "height": 768})
    try:
        notebook.run(PREAMBLE + source, width=1366)
        view = notebook.explorer()
        if "atlas" in source:
            page.get_by_label("size 10, kernel 3, stride 2, padding 1").click()
            expect(view).to_contain_text("Input of 10")
        else:
            view.evaluate("node => node.scrollIntoView()")
        for part in view.locator(".qv-main, .qv-grid, .qv-card").all():
            expect(part).to_be_in_viewport(ratio=0.99, timeout=10_000)
    finally:
        page.set_viewport_size({"width": 1200, "height": 1000})


def test_a_number_typed_past_a_sliders_end_is_taken_or_refused(notebook):
    notebook.run(
        PREAMBLE + "view = qv.explore(np.ones((12, 12), 'uint8'), quant=qv.Quant(1, 0))\nview"
    )
    view = notebook.explorer()
    open_more(view)
    for name, text in ("kernel", "9"), ("zero point", "300"):
        view.get_by_label(f"{name}, as a number").fill(text)
        notebook.page.keyboard.press("Enter")
    expect(view.get_by_role("alert")).to_contain_text("300 is outside uint8")
    expect(view.get_by_label("kernel, as a number")).to_have_text("9")
    assert notebook.ask("view.pool.kernel_size, view.quant.zero_point") == "(9, 0)"
    view.locator("summary").click()
    expect(view.get_by_text("QPOOL_VIZ_URL")).to_be_visible()


@pytest.mark.parametrize("is_editing", [False, True])
def test_ctrl_s_saves_and_escape_leaves(lab, notebook, is_editing):
    notebook.run(PREAMBLE + f"qv.explore()  # saved by key, {is_editing}")
    view, page = notebook.explorer(), notebook.page
    cell(view, "input", "0,0").click(click_count=1 + is_editing)
    expect(view.locator(".qv-editor")).to_have_count(int(is_editing))
    page.keyboard.press("Control+s")
    page.wait_for_function("!jupyterapp.shell.currentWidget.model.dirty", timeout=30_000)
    name = page.evaluate("jupyterapp.shell.currentWidget.context.path")
    assert f"saved by key, {is_editing}" in (lab.folder / name).read_text(encoding="utf-8")
    for _ in range(1 + is_editing):
        page.keyboard.press("Escape")
    assert page.evaluate(FOCUSED) is None
    page.keyboard.press("b")
    expect(page.locator(".jp-Notebook .jp-Cell")).to_have_count(2)


def test_it_needs_only_anywidgets_stable_interface_and_notices_a_restart(lab):
    source = """from qpool_viz._explorer import assets
script = assets.script
assets.script = lambda name: script(name).replace(
    "export default asWidget(", "const widget = asWidget("
) + '''
const stable = ({ model: { widget_manager, ...model }, ...rest }) => ({ model, ...rest });
export default {
    initialize: (given) => widget.initialize(stable(given)),
    render: (given) => widget.render(stable(given)),
};'''
qv.explore()"""
    with lab.open(lab.write(PREAMBLE + source)) as notebook:
        notebook.run_all()
        view, page = notebook.explorer(), notebook.page
        view.get_by_label("count_include_pad").uncheck()
        expect_sentence(view, "so it divides by 3")
        saved = page.evaluate("JSON.stringify(jupyterapp.shell.currentWidget.model.toJSON())")
        assert "widget-view" not in saved
        notice = "node => getComputedStyle(node, '::before').content"
        assert view.evaluate(notice) == "none"
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(view).to_have_class(re.compile("disconnected"))
        assert "Run this cell again" in view.evaluate(notice)


def test_no_text_is_under_ten_pixels_in_a_narrow_window(notebook):
    source = "qv.explore(np.arange(40) * 1234.567, qv.Pool(3, 1, 1), versus='openvino')"
    notebook.run(PREAMBLE + source, width=800)
    view = notebook.explorer()
    sizes = view.locator(".qv-cell, .qv-tick").evaluate_all(
        "all => all.map(node => parseFloat(getComputedStyle(node).fontSize))"
    )
    assert min(sizes) >= 10
    cells = view.locator(".qv-slices .qv-cell")
    assert cells.evaluate_all("all => all.every(node => node.scrollWidth <= node.clientWidth)")
    assert view.evaluate("node => node.scrollWidth <= node.clientWidth")


@pytest.fixture(params=["chromium", "firefox"])
def in_any_browser(request, lab):
    if request.param == "chromium":
        yield request.getfixturevalue("notebook")
    else:
        with lab.open(lab.write(""), browser=request.getfixturevalue("firefox")) as opened:
            yield opened


FOCUSED = """() => {
    const node = document.activeElement;
    const name = node.ariaLabel ?? node.labels?.[0]?.textContent ?? node.textContent;
    return node.closest(".qv-explorer") ? name.trim() : null;
}"""
CELLS = "jupyterapp.shell.currentWidget.model.toJSON().cells.map(cell => cell.cell_type)"


def tab_to(page, name):
    """Press Tab until a control has the focus, and return the names of those on the way."""
    names = []
    while not (names and names[-1].startswith(name)):
        page.keyboard.press("Tab")
        names.append(page.evaluate(FOCUSED))
        assert names[-1], f"Tab left the explorer, or met a control with no name, after {names}"
    return names


def test_the_keyboard_alone_and_copy(in_any_browser):
    source = "x = np.arange(10_000.0).reshape(100, 100)\nview = qv.explore(x, qv.Pool(3, 1))\nview"
    notebook = in_any_browser
    notebook.run(PREAMBLE + source, "")
    view, page, keyboard = notebook.explorer(), notebook.page, notebook.page.keyboard
    cells = page.evaluate(CELLS)
    expect(view.get_by_role("slider", name="padding")).to_be_visible()
    view.get_by_role("slider", name="padding").focus()
    for name in ("ceil_mode", "More"):
        tab_to(page, name)
        keyboard.type("xmdda")
    keyboard.press("Enter")
    tab_to(page, "runtime")
    keyboard.type("onnx")
    tab_to(page, "compare with")
    keyboard.type("tvm")
    expect(view).to_contain_text("Outputs that differ: none of 9,604")
    assert {"pool", "input size", "kernel", "stride"} <= set(tab_to(page, "stride, as"))
    tab_to(page, "stride")
    keyboard.type("1, 2\n")
    expect(view).to_contain_text("Output 98×49")

    tab_to(page, "Input")
    keyboard.press("Enter")
    keyboard.type("-900\n")
    expect(cell(view, "input", "0,0")).to_have_text("-900")
    for _ in range(14):
        keyboard.press("ArrowRight")
    expect_working(view, "input[0, 14] = 14")
    keyboard.press("Control+z")
    assert notebook.ask("view.x[0, 0].item()") == "0.0"
    assert page.evaluate(CELLS) == cells

    tab_to(page, "Code for this view")
    keyboard.press("Enter")
    tab_to(page, "Copy")
    keyboard.press("Enter")
    expect(view.get_by_role("status")).to_have_text("Copied.")
    page.evaluate("document.body.appendChild(document.createElement('textarea')).id = 'pasted'")
    page.locator("#pasted").focus()
    keyboard.press("Control+v")
    expect(page.locator("#pasted")).to_have_value(re.compile("qpool_viz_view"))
    first, _ = run_cell(page.locator("#pasted").input_value(), {})
    page.locator("#pasted").evaluate("node => node.remove()")
    assert str(first.sum().item()) == notebook.ask("view.result.sum().item()")
    assert notebook.errors == []


def saved_explorers(name):
    """An atlas and the network each hold an explorer too."""
    return sum(
        bool(re.match(r"(Explorer of|[\w-]+ versus|[\d.]+% are) ", output.data["text/plain"]))
        for cell in nbformat.read(COURSE / name, as_version=4).cells
        for output in cell.get("outputs", [])
        if "data" in output
    )


@pytest.mark.skipif(
    not os.environ.get("QPOOL_VIZ_REQUIRE_BROWSER"),
    reason="This takes minutes, and nbval runs the same cells. .ci/run includes it.",
)
@pytest.mark.parametrize("name", sorted(path.name for path in COURSE.glob("*.ipynb")))
def test_every_notebook_runs(lab, name):
    with lab.open(name) as notebook:
        page = notebook.page
        notebook.command("notebook:clear-all-cell-outputs")
        notebook.run_all()
        count = page.locator(".jp-CodeCell").count()
        expect(page.locator(".jp-CodeCell .jp-InputPrompt").last).to_have_text(f"[{count}]:")
        expect(page.locator(".qv-explorer .qv-working")).to_have_count(saved_explorers(name))
        assert page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count() == 0
        assert page.locator('[data-mime-type="application/vnd.jupyter.error"]').count() == 0
        assert notebook.errors == []


def test_the_offline_page(browser, tmp_path):
    title = '</title></script><img src=x onerror="alert(1)"> & $x'
    page, requests, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(qv.explore().save(tmp_path / "pool.html", title).as_uri())
    assert (page.title(), page.locator("h1").inner_text()) == (title, title)
    cell(page, "output", "0,0").hover()
    expect_working(page, "output[0, 0] = 128")
    page.get_by_label("count_include_pad").uncheck()
    page.get_by_label("ceil_mode").uncheck()
    page.get_by_role("slider", name="padding").press("ArrowRight")
    page.get_by_role("slider", name="zero point").press("ArrowLeft")
    cell(page, "output", "0,0").hover()
    expect_working(page, "output[0, 0] = 75", "1 sample = 1 (8 padding not counted)")
    assert [url for url in requests if not url.startswith(("file:", "data:", "blob:"))] == []
    assert errors == []
    page.close()
