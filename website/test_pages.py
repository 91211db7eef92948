"""The reading pages, and the page that opens a link."""

import nbformat
import pytest
from lab import jupyterlab, launch
from playwright.sync_api import expect

import qpool_viz as qv
from qpool_viz._explorer.widgets.link import packed

from . import reading
from .conftest import COURSE, PATIENCE

SENDER = """import numpy as np, qpool_viz as qv
x = np.arange(100, 130, dtype="uint8").reshape(5, 6)
pool = qv.Pool(3, 2, 1, ceil_mode=True)
qv.explore(x, pool, qv.Quant(0.5, 110), dialect="pytorch", versus="openvino-qdq")"""


@pytest.mark.parametrize("name", COURSE)
def test_a_lesson_reads_without_python(name, page, server, site):
    path, already = reading.address(name), len(server.sent)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.address + path)
    expect(page.locator("h1")).to_have_count(1)
    for explorer in page.locator("[data-scenes]").all():
        expect(explorer.locator(".qv-bar")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert not [sent for sent, _ in server.sent[already:] if "jupyter" in sent]
    files = site / path, site / "read/style.css", site / "read/page.js"
    assert sum(file.stat().st_size for file in files) < 300_000
    links = page.locator("main a[href^='..']").evaluate_all(
        "all => all.map(a => a.getAttribute('href'))"
    )
    assert [link for link in links if not (site / "read" / link).is_file()] == []


def test_a_reading_pages_explorer_answers_to_the_pointer(page, server):
    page.goto(server.address + reading.address("110-tour.ipynb"))
    explorer = page.locator("[data-scenes]").first
    explorer.locator('[data-role="output"] [data-at="0,0"]').hover()
    expect(explorer.locator(".qv-card")).to_contain_text("4 samples + 5 padding = 9")


def test_a_notebooks_text_stays_text(tmp_path):
    printed = nbformat.v4.new_output("stream", name="stdout", text="<i>out</i>")
    cell = nbformat.v4.new_code_cell("'<i>in</i>'", outputs=[printed])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "<i>.ipynb")
    reading.build(tmp_path, tmp_path)
    assert "<i>" not in (tmp_path / "read/<i>.html").read_text(encoding="utf-8")


def seen(explorer):
    """Return the cells, the written sums and the controls of an explorer."""
    script = "all => all.map(node => node.type == 'checkbox' ? node.checked : node.value)"
    texts = explorer.locator(".qv-cell, .qv-card, .qv-verdict, .widget-readout").all_text_contents()
    return texts, explorer.locator(
        "input, select:not(:has([value='The input as given']))"
    ).evaluate_all(script)


@pytest.fixture(scope="module")
def sent(context, tmp_path_factory):
    """Change a control, edit a cell and pin an output in JupyterLab, and copy the link."""
    with (
        jupyterlab(context.browser, tmp_path_factory.mktemp("home")) as lab,
        lab.open(lab.write(SENDER)) as notebook,
    ):
        notebook.run_all()
        page, explorer = notebook.page, notebook.explorer()
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        explorer.get_by_role("slider", name="zero point").press("ArrowRight")
        explorer.locator('[data-role="input"] [data-at="1,1"]').dblclick()
        page.keyboard.type("7\n")
        expect(explorer.locator('[data-role="input"] [data-at="1,1"]')).to_have_text("7")
        explorer.locator('[data-role="output"] [data-at="1,0"]').first.click()
        explorer.locator(".qv-code summary").click()
        explorer.get_by_role("button", name="Copy link").click()
        expect(explorer.locator(".qv-code")).to_contain_text("Copied")
        return page.evaluate("navigator.clipboard.readText()"), seen(explorer)


@pytest.mark.parametrize(
    ("browser", "width", "theme", "is_embedded"),
    [("chromium", 360, "dark", True), ("firefox", 1100, "light", False)],
)
def test_a_view_from_jupyterlab_opens_the_same(
    browser, width, theme, is_embedded, sent, playwright, server
):
    link, as_sent = sent
    with launch(playwright, browser) as launched:
        page = launched.new_page(viewport={"width": width, "height": 1500}, color_scheme=theme)
        page.set_default_timeout(PATIENCE)
        address, view = f"{server.address}view.html#{link}", page
        if is_embedded:  # in a page of another origin
            page.goto(server.address.replace("127.0.0.1", "localhost"))
            page.set_content(f'<iframe src="{address}" style="width:100%;height:1400px;border:0">')
            view = page.frame_locator("iframe")
        else:
            page.goto(address)
        expect(view.locator("#preview .qv-card").first).to_contain_text("output[1, 0]")
        view.locator("iframe.is-live").wait_for()
        explorer = view.frame_locator("iframe").locator(".qv-explorer")
        assert seen(explorer) == as_sent
        explorer.get_by_label("count_include_pad").press("Space")
        expect(explorer.locator(".qv-card").first).to_contain_text("not counted")


def test_a_bad_link_gets_its_reason_as_text(page, server):
    good, markup = qv.explore().link, '{"x": {"is": "runtime", "name": "<i>"}}'
    for link, reason in [
        ("", "holds no view"),
        (good[:300], "cut short"),
        (good[:200] + good[208:], "damaged"),
        (good.replace("view-1", "view-2"), "version 2"),
        ('qpool-view-1.");print("x.end', "damaged"),
        (f"qpool-view-1.{packed(' ' * 10**7)}.end", "too large"),
        (f"qpool-view-1.{packed(markup)}.end", "'<i>'"),
    ]:
        page.goto("about:blank")
        page.goto(f"{server.address}view.html#{link}")
        expect(page.locator("#status.is-problem")).to_contain_text(reason, timeout=PATIENCE)
