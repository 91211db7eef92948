"""The reading pages, and the page that opens a link."""

import base64
import re
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import nbformat
import numpy as np
import pytest
from lab import jupyterlab, launch
from playwright.sync_api import expect

import qpool_viz as qv
from qpool_viz._explorer.widgets.link import packed

from . import reading
from .conftest import COURSE, PATIENCE, ROOT
from .visitor import serve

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


def test_a_box_that_the_text_says_to_tick_is_there_or_needs_python(page, server):
    asked = []
    for name in COURSE:
        page.goto(server.address + reading.address(name))
        boxes = re.findall(r"[Tt]ick (ceil_mode|count_include_pad)", page.text_content("main"))
        if not page.locator(".needs-python", has_text="still picture").count():
            for box in boxes:
                expect(page.get_by_role("checkbox", name=box).first, name).to_be_visible()
                asked.append(box)
    assert asked


def test_a_page_that_says_to_press_reset_has_it(page, server):
    asked = []
    for name in COURSE:
        page.goto(server.address + reading.address(name))
        if not page.locator("main strong").get_by_text("Reset", exact=True).count():
            continue
        asked.append(name)
        explorer = page.locator("[data-scenes]:has([name=count_include_pad])").first
        flag = explorer.get_by_role("checkbox", name="count_include_pad")
        expect(flag).to_be_checked()
        outputs = explorer.locator('[data-role="output"] [data-at]')
        at_first = outputs.all_text_contents()
        flag.click()
        explorer.get_by_role("slider").first.press("ArrowRight")
        explorer.get_by_role("button", name="Reset").click(timeout=PATIENCE // 10)
        expect(flag).to_be_checked()
        expect(outputs).to_have_text(at_first)
    assert asked


def test_the_lesson_on_rounding_steps_through_every_zero_point(page, server):
    page.goto(server.address + reading.address("160-rounding.ipynb"))
    explorer = page.locator("[data-scenes]").first
    slider = explorer.get_by_role("slider")
    for zero_point in range(2, 7):
        slider.press("ArrowRight")
        expect(explorer.locator(".qv-choices output")).to_have_text(str(zero_point))
        assert ("4 of 4" in explorer.inner_text()) == (zero_point % 2 == 1)
    assert slider.get_attribute("max") == "255"


def test_a_student_walks_from_the_front_page_to_the_last_lesson(page, server):
    page.goto(server.address)
    page.get_by_role("link", name="Read the first lesson").click()
    visited = []
    for _ in COURSE:
        page.wait_for_url("**/read/*.html")
        expect(page.locator("main h1")).to_be_visible()
        visited.append(page.url)
        following = page.locator("main > p:last-of-type", has_text="Next:").get_by_role("link")
        if not following.count():
            break
        with page.expect_navigation():
            following.first.click()
    lessons = [name for name in COURSE if name != "index.ipynb"]
    assert visited == [server.address + reading.address(name) for name in lessons]
    page.get_by_role("link", name="All notebooks").click()
    expect(page.get_by_role("link", name="Read the first lesson")).to_be_visible()


def test_every_link_within_the_site_leads_somewhere(page, server, site):
    links = set()
    for path in [site / "index.html", site / "view.html", *site.glob("read/*.html")]:
        page.goto(server.address + path.relative_to(site).as_posix())
        script = "all => all.map(node => node.href ?? node.src)"
        links.update(page.locator("a[href], img, iframe").evaluate_all(script))
    links = [link for link in links if urlsplit(link).hostname == "127.0.0.1"]
    assert len(links) > 2 * len(COURSE)
    assert [link for link in links if not page.request.get(link).ok] == []
    for link in links:
        parts = urlsplit(link)
        for notebook in parse_qs(parts.query).get("path", []):
            assert (site / "jupyter/files" / notebook).is_file(), link
        if parts.fragment:
            page.goto(link)
            assert page.locator(":target").count() == 1, link


@contextmanager
def reading_page(page, folder, *cells):
    """Publish a notebook of these cells as a reading page, and open that."""
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), folder / "week 1.ipynb")
    reading.build(folder, folder)
    with serve(folder) as server, page.context.browser.new_page() as opened:
        opened.set_viewport_size({"width": 360, "height": 700})
        opened.goto(server.address + reading.address("week 1.ipynb"))
        yield opened


def saved_cell(widget):
    data, metadata = widget._repr_mimebundle_()
    output = nbformat.v4.new_output("display_data", data, metadata=metadata)
    return nbformat.v4.new_code_cell("widget", outputs=[output])


def test_a_teachers_images_and_data_links_work(page, tmp_path):
    (tmp_path / "jupyter/files").mkdir(parents=True)
    (tmp_path / "jupyter/files/my data.csv").write_text("1,2")
    picture = page.screenshot(clip={"x": 0, "y": 0, "width": 7, "height": 7})
    (tmp_path / "jupyter/files/beside.png").write_bytes(picture)
    text = """# Week 1
![](attachment:my%20plot.png) <img src="attachment:my plot.png" width=7> ![](./beside.png)

[data](my%20data.csv) [again](week%201.ipynb#A-part)

## A `part`"""
    attachments = {"my plot.png": {"image/png": base64.b64encode(picture).decode()}}
    cell = nbformat.v4.new_markdown_cell(text, attachments=attachments)
    with reading_page(page, tmp_path, cell) as opened:
        assert opened.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)") == [7] * 3
        data = opened.get_by_role("link", name="data").evaluate("link => link.href")
        assert opened.request.get(data).text() == "1,2"
        opened.get_by_role("link", name="again").click()
        expect(opened.locator(":target")).to_have_text("A part")


def test_a_reading_pages_explorer_has_the_controls_that_need_no_python(page, tmp_path):
    nines = np.full((4, 4), 9.0)
    explorer = qv.explore(nines, qv.Pool(3, 1, 1), controls=["count_include_pad", "size"])
    with reading_page(page, tmp_path, saved_cell(explorer)) as opened:
        corner = opened.locator('[data-role="output"] [data-at="0,0"]')
        expect(corner).to_contain_text("4")
        opened.get_by_label("count_include_pad").uncheck(timeout=5000)
        expect(corner).to_contain_text("9")
        expect(opened.locator(".needs-python")).to_contain_text("other controls (input size)")


def test_what_needs_python_says_so_on_a_phone(page, tmp_path):
    large = qv.explore(np.zeros((40, 40)))
    exercise = nbformat.v4.new_code_cell("qv.grade('windows', ...)")
    cells = saved_cell(large), saved_cell(qv.atlas("pytorch", "openvino")), exercise
    with reading_page(page, tmp_path, *cells) as opened:
        notes = opened.locator(".needs-python:visible")
        expect(notes).to_contain_text(["You need Python"] * 3, timeout=5000)
        assert notes.last.get_by_role("link").get_attribute("href").endswith("ipynb&cell=2")


def test_a_reading_pages_explorer_answers_to_the_pointer(page, tmp_path):
    with reading_page(page, tmp_path, saved_cell(qv.explore())) as opened:
        opened.locator('[data-role="output"] [data-at="0,0"]').hover()
        expect(opened.locator(".qv-card")).to_contain_text("4 samples + 5 padding = 9")


def test_a_notebooks_text_stays_text(tmp_path):
    printed = nbformat.v4.new_output("stream", name="stdout", text="<i>out</i>")
    cell = nbformat.v4.new_code_cell("'<i>in</i>'", outputs=[printed])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "<i>.ipynb")
    reading.build(tmp_path, tmp_path)
    assert "<i>" not in (tmp_path / "read/<i>.html").read_text(encoding="utf-8")


def seen(explorer):
    """Return the cells, the written sums and the controls of an explorer."""
    script = "all => all.map(node => node.type == 'checkbox' ? node.checked : node.value)"
    parts = "[data-at], .qv-answer, .qv-card dl, .qv-verdict, .widget-readout"
    texts = explorer.locator(parts).all_text_contents()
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
        (good.replace("view-1", "view-3"), "version 3"),
        ('qpool-view-1.");print("x.end', "damaged"),
        (f"qpool-view-1.{packed(' ' * 10**7)}.end", "too large"),
        (f"qpool-view-1.{packed(markup)}.end", "'<i>'"),
    ]:
        page.goto("about:blank")
        page.goto(f"{server.address}view.html#{link}")
        expect(page.locator("#status.is-problem")).to_contain_text(reason, timeout=PATIENCE)


def test_the_page_for_links_asks_for_one_if_it_has_none(stranger, server):
    stranger.route("**/jupyter/**", lambda route: route.abort())
    stranger.goto(f"{server.address}view.html")
    stranger.get_by_label("A link from an explorer").fill(qv.explore().link, timeout=5000)
    stranger.get_by_role("button", name="Open a link").click()
    expect(stranger.locator("#preview .qv-cell").first).to_be_visible()


@pytest.fixture
def stranger(context):
    """A page with nothing cached, whose requests a test may block."""
    with context.browser.new_page(service_workers="block") as opened:
        yield opened


@pytest.mark.parametrize("lost", ["**/*.wasm", "**/linked/index.html*", "**/toolbar.js"])
def test_the_senders_picture_stays_if_python_does_not_load(lost, stranger, server):
    stranger.route(lost, lambda route: route.abort())
    stranger.goto(f"{server.address}view.html#{qv.explore().link}")
    expect(stranger.locator("#status.is-problem")).to_contain_text("Python did not load")
    expect(stranger.locator("#preview .qv-cell").first).to_be_visible()


def test_a_link_from_an_earlier_release_still_shows_its_picture(stranger, server):
    link = (ROOT / "tests/data/link-version-1-with-picture.txt").read_text().strip()
    stranger.route("**/jupyter/**", lambda route: route.abort())
    stranger.goto(f"{server.address}view.html#{link}")
    expect(stranger.locator("#preview .qv-card").first).to_contain_text("divisor")


def test_a_download_that_stalls_is_reported(stranger, server):
    stranger.clock.install()
    stranger.route("**/*.wasm", lambda route: None)
    stranger.goto(f"{server.address}view.html#{qv.explore().link}", wait_until="commit")
    status = stranger.locator("#status")
    expect(status).to_contain_text("Downloading Python")
    for _ in range(60):  # each of the other files that arrives starts the minute again
        stranger.clock.fast_forward("01:01")
        stranger.wait_for_timeout(500)
        if "nothing has happened" in status.text_content():
            break
    assert "nothing has happened" in status.text_content()
    expect(stranger.locator("#preview .qv-cell").first).to_be_visible()


@pytest.mark.parametrize("added", ["\u00ad", "\u200b", "%25C2%25AD", "\u00a0", " > "])
def test_the_front_pages_field_opens_a_link_as_python_does(added, stranger, server):
    link = qv.explore().link
    mailed = link[:100] + added + link[100:]
    assert repr(qv.explore(mailed)) == repr(qv.explore())
    stranger.route("**/jupyter/**", lambda route: route.abort())
    stranger.set_viewport_size({"width": 360, "height": 640})
    stranger.goto(server.address)
    field = stranger.get_by_label("A link from an explorer")
    expect(field).to_be_in_viewport(timeout=5000)
    field.fill(mailed)
    field.press("Enter")
    expect(stranger.locator("#preview .qv-cell").first).to_be_visible(timeout=20_000)
