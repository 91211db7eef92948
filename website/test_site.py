"""Build the site, serve it from a sub-path with every other host blocked, and use it.

Run: uv run --isolated --group homework pytest website
To test a site that is already built, set QPOOL_VIZ_SITE to its folder.
"""

import json
from pathlib import Path
from urllib.parse import urljoin

import nbformat
import pytest
from endless_loops import ENDLESS
from playwright.sync_api import expect

import qpool_viz as qv

from . import front_page
from .conftest import COURSE, PATIENCE, ROOT, build_site
from .visitor import open_notebook, run_here, wait_for_python


@pytest.fixture(scope="module")
def python(context, server):
    """A page with a running kernel. Starting one takes longer than most notebooks do."""
    with context.new_page() as opened:
        open_notebook(opened, server.address, "index.ipynb")
        yield opened


def text_of(cell):
    text = ""
    for output in cell.get("outputs", []):
        if output.get("name") == "stdout":
            text += "".join(output["text"])
        elif any(output.get("data", {}).values()):  # a finished progress bar is blank
            text += "".join(output.get("data", {}).get("text/plain", "")) + "\n"
    return text.splitlines()


def problems(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]


def run_code(python, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    ran = run_here(python, nbformat.v4.new_notebook(cells=cells))
    assert problems(ran) == []
    return [text_of(cell) for cell in ran]


def test_the_front_page_works_before_any_python_loads(page, server):
    already = len(server.sent)
    page.goto(server.address)
    explorer = page.frame_locator("iframe")
    seen = [explorer.locator("[data-scenes]:has(.qv-cell)").inner_text()]
    for name in ("count_include_pad", "ceil_mode", "padding", "zero_point"):
        key = "ArrowRight" if name in ("padding", "zero_point") else "Space"
        explorer.locator(f".qv-choices [name={name}]").press(key)
        expect(explorer.locator("[data-scenes]")).not_to_have_text(seen[-1], use_inner_text=True)
        seen.append(explorer.locator("[data-scenes]").inner_text())
    assert not [path for path, _ in server.sent[already:] if "jupyter" in path]
    links = page.locator(".notebooks a").evaluate_all("links => links.map(a => a.pathname)")
    links = [f"{Path(link).stem}.ipynb" for link in links]
    assert sorted(links) == sorted({*COURSE, "homework.ipynb"} - {"index.ipynb"})
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_learner_edits_comes_back_downloads_and_resets(page, server):
    page.goto(server.address)
    page.click(".start a")
    page.click("text=Open live")
    wait_for_python(page)
    expect(page.locator(".qv-explorer .qv-cell >> visible=true").first).to_be_visible()
    expect(page.locator(".jp-RenderedMarkdown h1")).to_be_in_viewport()
    title = page.inner_text(".jp-RenderedMarkdown h1")
    editor = page.locator(".jp-CodeCell .cm-content").first
    editor.click()
    page.keyboard.press("Control+Home")
    page.keyboard.insert_text("# my own note\n")

    # The link to the next lesson stays in this tab.
    with page.expect_navigation():
        page.locator(".jp-RenderedMarkdown a[href$='.ipynb']").nth(-2).click()
    wait_for_python(page)  # going back while the page still loads is a race
    expect(page.locator(".jp-RenderedMarkdown h1")).not_to_have_text(title, timeout=PATIENCE)
    page.go_back()
    expect(editor).to_contain_text("my own note", timeout=PATIENCE)
    wait_for_python(page)
    expect(page.locator("#qv-toolbar")).to_contain_text("your saved work")
    expect(page.locator(".qv-explorer")).to_have_count(0)
    expect(page.locator(".jp-Notebook")).not_to_contain_text("model not found")
    assert "\n," not in page.inner_text(".jp-Notebook")  # between the lines of a saved output
    page.click("#qv-toolbar [name=run]")
    page.wait_for_selector(".qv-explorer .qv-cell >> visible=true")

    editor.click()
    page.keyboard.insert_text("  # and a second")
    page.wait_for_function("!jupyterapp.shell.currentWidget.context.model.dirty")
    page.reload()
    expect(editor).to_contain_text("and a second", timeout=PATIENCE)

    with page.expect_download() as download:
        page.click("#qv-toolbar [name=download]")
    notebook = nbformat.read(download.value.path(), 4)
    assert any("my own note" in cell.source for cell in notebook.cells)

    page.on("dialog", lambda dialog: dialog.accept())
    with page.expect_navigation():
        page.click("#qv-toolbar [name=reset]")
    expect(editor).to_contain_text("import", timeout=PATIENCE)
    expect(editor).not_to_contain_text("my own note")


def test_open_live_beside_a_widget_lands_on_it_and_saves_nothing(page, server):
    page.goto(server.address + "read/180-atlas.html")
    page.locator(".widget").last.get_by_role("link", name="Open live").click()
    wait_for_python(page)
    widget = page.locator(".jp-CodeCell:has(.qv-explorer .qv-cell)").last
    expect(widget).to_be_in_viewport()
    dialogs = []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.accept()))
    page.locator(".jp-RenderedMarkdown h1").click()  # a page that was never touched cannot ask
    page.evaluate("jupyterapp.shell.currentWidget.context.model.dirty = true")  # as an output does
    page.reload()
    wait_for_python(page)
    expect(widget).to_be_visible()
    with page.expect_navigation():
        page.click("#qv-toolbar [name=reset]")
    assert dialogs == ["confirm"]


@pytest.mark.parametrize("name", COURSE)
def test_a_notebook_prints_what_it_prints_on_the_desktop(name, python, site):
    saved = json.loads((site / "jupyter/files" / name).read_bytes())
    ran = run_here(python, saved)
    assert problems(ran) == []
    for cell, saved_cell in zip(ran, saved["cells"], strict=True):
        if "needs-desktop" in saved_cell["metadata"].get("tags", []):
            assert text_of(cell), "Say in a sentence why this cell cannot run in a browser."
        else:
            assert text_of(cell) == text_of(saved_cell), "".join(saved_cell["source"])


def test_the_homeworks_student_copy_runs_and_shows_the_desktops_numbers(python, site):
    homework = nbformat.read(site / "jupyter/files/homework.ipynb", 4)
    ran = run_here(python, homework)
    assert problems(ran) == []
    assert sum(text_of(cell) == ["Not attempted yet."] for cell in ran) == 4
    [question] = [cell for cell in ran if "for_student" in "".join(cell["source"])]
    body, _, last = "".join(question["source"]).rpartition("\n")
    names = {"qv": qv, "STUDENT": "your-id"}
    exec(body, names)
    assert text_of(question) == repr(eval(last, names)).splitlines()


def test_the_explorers_controls(python):
    run_code(python, "import qpool_viz as qv\nview = qv.explore()\nview")
    explorer = python.locator(".qv-explorer")
    cells = explorer.locator(".qv-cell")
    cells.first.wait_for()
    expected = qv.explore()
    for name, setting, action in [
        ("ceil_mode", False, lambda: explorer.get_by_label("ceil_mode").click()),
        ("count_include_pad", False, lambda: explorer.get_by_label("count_include_pad").click()),
        ("padding", 2, lambda: explorer.get_by_role("slider").first.press("ArrowRight")),
    ]:
        before = cells.all_text_contents()
        action()
        expect(cells).not_to_have_text(before)
        expected.set(**{name: setting})
    script = """async () => {
        const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
        const request = kernel.requestExecute({ code: "print(repr(view), end='')" });
        let text = "";
        request.onIOPub = (message) => (text += message.content.text ?? "");
        await request.done;
        return text;
    }"""
    assert python.evaluate(script) == repr(expected)


def test_the_networks_buttons_open_their_pools(python):
    run_code(python, "from qpool_viz import lessons\nlessons.network()")
    explorer = python.locator(".qv-explorer")
    buttons = python.locator(".jp-OutputArea").get_by_role("button", name="pool")
    expect(buttons).to_have_count(4)
    for button in buttons.all():
        before = explorer.locator(".qv-cell").all_text_contents()
        button.click()
        expect(explorer.locator(".qv-cell")).not_to_have_text(before)
        expect(explorer).to_be_visible()


def test_a_widgets_trait_can_be_set_to_none(python):
    made = "import ipywidgets\nlabel = ipywidgets.Label('back', layout={'display': 'none'})\nlabel"
    run_code(python, made, "label.layout.display = None")
    expect(python.locator(".widget-label", has_text="back")).to_be_visible()


SUMS_PAST_32_BITS = """
import numpy as np
import qpool_viz as qv

big = np.full((300, 300), 32767, np.int16)  # its sum is about 2.9e9
low, high = qv.Quant(1.0, -32768), qv.Quant(2.0, -32768)
code_zero = qv.DIALECTS["ideal"].replace(padding_fill="code_zero", rounding="half_up")
shown = [
    qv.avg_pool(big, qv.Pool(300), low),
    qv.avg_pool(-big, qv.Pool(300), qv.Quant(1.0, 32767)),
    qv.avg_pool(big, qv.AdaptivePool(1), low, high),
    qv.avg_pool(big, qv.Pool(300), low, dialect=code_zero),
    qv.avg_pool(np.full((3000, 3000), 255, np.uint8), qv.Pool(3000), qv.Quant(1.0, 0)),
    qv.avg_pool(big[:1, :1], qv.Pool(401, 1, 200), qv.Quant(1.0, 30000), dialect=code_zero),
    qv.trace(big, qv.Pool(300), low, at=(0, 0)),
    qv.output_shape((2, 2**10, 2**10, 2**10), qv.Pool(3, 2, 1)),
    qv.divisors([100_000], qv.AdaptivePool(30_001))[-5:],
    qv.compare([[2**31, 2**31 + 256]], qv.Pool((1, 2)), dialects=["ideal"]),
]
lines = "\\n".join(str(v.tolist() if hasattr(v, "tolist") else v) for v in shown).splitlines()
"""


def test_no_sum_wraps_where_an_index_has_32_bits(python):
    desktop = {}
    exec(SUMS_PAST_32_BITS, desktop)
    assert desktop["lines"][:2] == ["[[32767]]", "[[-32767]]"]
    asked = "print(np.iinfo(np.intp).bits, *lines, sep='\\n')"
    assert run_code(python, SUMS_PAST_32_BITS, asked)[1] == ["32", *desktop["lines"]]


def test_grade_stops_an_endless_loop_in_the_browser(python):
    script = f"""
import qpool_viz as qv
double = qv.Exercise(lambda n: 2 * n, [1, 2], time_limit=0.2)
for name, source in {ENDLESS!r}.items():
    exec(source, names := dict(njit=lambda function: function))
    print(name, "never ends" in qv.grade(double, names["answer"]).message)
"""
    assert run_code(python, script) == [[f"{name} True" for name in ENDLESS]]


def test_a_module_in_the_notebooks_folder_can_be_imported(python):
    written = "import pathlib\npathlib.Path('my_helpers.py').write_text('answer = 42')"
    written += "\nimport importlib\nimportlib.invalidate_caches()"
    assert run_code(python, written, "import my_helpers\nmy_helpers.answer")[1] == ["42"]


def test_completion_help_and_tracebacks_survive_the_trimmed_packages(python):
    run_code(python, "import numpy as np, qpool_viz as qv")
    script = """async () => {
        const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
        return [
            await kernel.requestComplete({ code: "qv.avg_p", cursor_pos: 8 }),
            await kernel.requestInspect({ code: "np.pad", cursor_pos: 6, detail_level: 0 }),
            await kernel.requestExecute({ code: "qv.Pool(0)" }).done,
        ].map((reply) => reply.content);
    }"""
    completion, inspection, failure = python.evaluate(script)
    assert completion["matches"] == ["avg_pool"]
    assert "Pad an array" in inspection["data"]["text/plain"]
    assert "kernel_size" in failure["evalue"]


def test_nothing_was_asked_of_another_host_and_nothing_failed(python, context, server):
    assert any(url.endswith(".whl") for url in context.requested)
    inside = (server.address, "blob:", "data:", server.address.split("/teacher")[0] + "/api/")
    # While a page loads, Chromium may ask the same server for an icon of its own accord.
    icon = urljoin(server.address, "/favicon.ico")
    assert [url for url in context.requested if not url.startswith((*inside, icon))] == []
    assert set(server.missing) <= {"/favicon.ico"}
    # anywidget reports this when a widget takes two seconds to load. The explorer outlives it.
    assert [error for error in context.errors if "Failed to initialize model" not in error] == []


def test_a_teachers_notebooks_are_listed_by_their_titles(tmp_path):
    cell = nbformat.v4.new_markdown_cell("# Week <1> & `pad`")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "my week #1.ipynb")
    front_page.build(tmp_path, tmp_path)
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "Week &lt;1&gt; &amp; <code>pad</code>" in page
    assert "read/my%20week%20%231.html" in page


def test_the_build_refuses_solutions_and_a_folder_in_use(tmp_path):
    refused = build_site(tmp_path / "out", ROOT / "homework/source/case-studies")
    assert "holds solutions" in refused.stderr
    (tmp_path / "mine.txt").touch()
    assert "is not empty" in build_site(tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
