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
    expect(view.locator('[data-role="divisors"] .lit')).to_have_text("4")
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
    view.get_by_label("versus").select_option(label="openvino")
    expect(view.locator('[data-role="output"] .differs')).to_have_count(2)
    cell(view, "output", "2", side=1).hover()
    expect_working(view, "24 / 2 = 12", "24 / 3 = 8", "because openvino counts overhang")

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
    expect_working(view, "because openvino counts overhang")
    cell(view, "input", "0").click()
    slide(view, "size", "ArrowLeft")
    expect(view).to_contain_text("Input of 8")
    notebook.page.get_by_label("size 9, kernel 4, stride 3, padding 1: divisors differ").click()
    expect(view).to_contain_text("Input of 9")
    expect_working(view, "because openvino counts overhang")
    assert notebook.errors == []


def test_a_saved_notebook_reopens_with_its_pictures(lab, notebook):
    notebook.run(*code_of("130-padding.ipynb"), PREAMBLE + "qv.explore()", "display(qv.atlas())")
    expect(notebook.page.locator(".qv-explorer .qv-working")).to_have_count(4)
    notebook.command("docmanager:save")
    expect(notebook.page.locator(".qv-explorer")).to_have_count(4)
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


def test_a_slider_step_is_drawn_before_the_kernel_answers(notebook):
    notebook.run(PREAMBLE + "view = qv.explore()\nview")
    view = notebook.explorer()
    slide(view, "zero point", "ArrowLeft")
    expect(view.locator(".qv-code pre")).to_contain_text("zero_point=127")
    release = notebook.page.evaluate_handle(HOLD_MESSAGES)
    try:
        slide(view, "zero point", "ArrowLeft")
        expect_working(view, "output[1, 2] = 127", "1 + 126 = 127")
        expect(view.locator(".qv-code pre")).to_contain_text("zero_point=127")
    finally:
        release.evaluate("release => release()")
    expect(view.locator(".qv-code pre")).to_contain_text("zero_point=126")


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
    expect(view.get_by_role("slider", name="kernel")).to_be_visible()
    view.get_by_label("example").focus()
    tab_to(page, "runtime")
    keyboard.type("onnx")
    tab_to(page, "versus")
    keyboard.type("tvm")
    expect(view).to_contain_text("Outputs that differ: none of 9,604")
    for name in ("ceil_mode", "size", "More"):
        tab_to(page, name)
        keyboard.type("xmdda")
    keyboard.press("Enter")
    assert {"kind", "type", "size"} <= set(tab_to(page, "stride"))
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
