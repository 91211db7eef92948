"""A student's work survives a second tab, a failed save and a reload."""

import pytest
from playwright.sync_api import expect

from .conftest import PATIENCE

LESSON = "120-windows.ipynb"
MODEL = "jupyterapp.shell.currentWidget.context.model"
# A browser may freeze a tab in the background, which then hears nothing from the others.
DEAF = "BroadcastChannel.prototype.postMessage = () => {}"
SLOW_DISK = """() => {
    const { contents } = jupyterapp.serviceManager;
    const save = contents.save.bind(contents);
    contents.save = (...all) => new Promise((go) => setTimeout(go, 1500)).then(() => save(...all));
}"""


@pytest.fixture
def student(context):
    """A browser with nothing saved. Saving needs no Python, so that is kept from loading."""
    with context.browser.new_context(service_workers="block") as fresh:
        fresh.set_default_timeout(PATIENCE)
        fresh.add_init_script("Worker = class extends EventTarget { postMessage() {} }")
        yield fresh


def open_tab(student, server):
    tab = student.new_page()
    tab.goto(f"{server.address}jupyter/notebooks/index.html?path={LESSON}")
    expect(tab.locator("#qv-toolbar [name=reset]")).to_be_enabled()
    return tab


def type_in(tab, cell, text):
    """Type slowly enough for a save to happen in between two keys."""
    tab.bring_to_front()
    tab.locator(".jp-CodeCell .cm-content").nth(cell).focus()
    tab.keyboard.press("Control+End")
    for word in text.split():
        tab.keyboard.type(f" {word}")
        tab.wait_for_timeout(500)


def wait_until_saved(tab):
    tab.wait_for_function(f"!{MODEL}.dirty")


def sources(tab):
    return tab.evaluate(f"{MODEL}.toJSON().cells.map((cell) => cell.source)")


def on_return(student, server):
    """Close every tab, and return what a new one shows."""
    for tab in student.pages:
        expect(tab.locator(".jp-Dialog")).to_have_count(0, timeout=1000)
        wait_until_saved(tab)
        tab.close()
    return sources(open_tab(student, server))


def count(text, cells):
    return sum(text in cell for cell in cells)


@pytest.mark.parametrize("script", ["", DEAF], ids=["awake", "frozen"])
def test_answers_from_two_tabs_are_both_kept(script, student, server):
    student.add_init_script(script)
    first, second = open_tab(student, server), open_tab(student, server)
    before = sources(first)
    second.evaluate(SLOW_DISK)  # so that the two tabs try to save at once
    type_in(first, -1, "# my answer")
    wait_until_saved(first)
    type_in(second, 0, "# a note in the other tab")
    second.keyboard.press("Control+s")
    type_in(first, -1, "and more")
    cells = on_return(student, server)
    assert count("# my answer and more", cells) == 1
    assert count("# a note in the other tab", cells) == 1
    assert len(cells) == len(before)


def test_a_cell_that_two_tabs_changed_is_kept_twice(student, server):
    student.add_init_script(DEAF)
    first, second = open_tab(student, server), open_tab(student, server)
    type_in(first, -1, "# one answer")
    wait_until_saved(first)
    type_in(second, -1, "# a different answer")
    expect(second.locator("#qv-toolbar [role=alert]")).to_contain_text("Both versions are here")
    cells = on_return(student, server)
    assert count("# one answer", cells) == count("# a different answer", cells) == 1


def test_the_other_tab_follows_new_moved_and_deleted_cells_and_a_reset(student, server):
    first, second = open_tab(student, server), open_tab(student, server)
    original = sources(first)
    has_sources = (
        f"(wanted) => `${{{MODEL}.toJSON().cells.map((c) => c.source)}}` === `${{wanted}}`"
    )
    for change in (
        "insertCell(2, { cell_type: 'code', source: 'mine' })",
        "moveCell(2, 6)",
        "moveCell(7, 0)",
        "deleteCell(3)",
    ):
        first.evaluate(f"void {MODEL}.sharedModel.{change}")
        second.wait_for_function(has_sources, arg=sources(first), timeout=PATIENCE // 10)
    first.on("dialog", lambda dialog: dialog.accept())
    with first.expect_navigation():
        first.click("#qv-toolbar [name=reset]")
    second.wait_for_function(has_sources, arg=original)
    first.close()
    assert on_return(student, server) == original


def test_a_save_that_fails_is_shown_on_a_phone_and_tried_again(student, server):
    tab = open_tab(student, server)
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.evaluate("void (jupyterapp.serviceManager.contents.save = () => Promise.reject('full'))")
    type_in(tab, 0, "# unsaved")
    warning = tab.get_by_text("Could not save")
    expect(warning).to_be_in_viewport()
    with tab.expect_event("dialog", lambda dialog: dialog.dismiss() or True):
        tab.close(run_before_unload=True)
    tab.evaluate("delete jupyterapp.serviceManager.contents.save")
    type_in(tab, 0, "at first")
    expect(warning).to_be_hidden()
    assert count("# unsaved at first", on_return(student, server)) == 1


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("a1 b c", "a b2 c d"), ("b c", "a2 b c"), ("a x b c", "a b y c"), ("a b1", "c b2 a")],
)
def test_a_merge_drops_nothing_that_either_tab_wrote(ours, theirs, has_ids, page, server):
    def cells(text):
        ids = [{"id": word[0]} if has_ids else {} for word in text.split()]
        return [{"source": word, **id} for word, id in zip(text.split(), ids, strict=True)]

    page.goto(server.address)
    script = """async (versions) => {
        const { merged } = await import("./jupyter/notebooks/merging.js");
        return merged(...versions).cells.map((cell) => cell.source);
    }"""
    result = page.evaluate(script, [cells("a b c"), cells(ours), cells(theirs)])
    written = {*ours.split(), *theirs.split()} - {"a", "b", "c"}
    assert written
    assert written <= set(result)
