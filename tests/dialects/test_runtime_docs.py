import runpy
from pathlib import Path

import pytest

import qpool_viz as qv

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "runtime_docs.py"))


@pytest.mark.parametrize("page", SCRIPT["PAGES"], ids=lambda page: page.name)
def test_page_is_current(page):
    expected = SCRIPT["current_text"](page)
    assert page.read_text(encoding="utf-8") == expected, "run: python scripts/runtime_docs.py"


def test_page_has_every_runtime_with_its_evidence():
    text = SCRIPT["PAGES"][0].read_text(encoding="utf-8")
    assert [name for name in qv.DIALECTS if f"| `{name}`" not in text] == ["ideal"]
    assert "| `acl-after-1319` | Arm Compute Library 24.11 | stand-in |" in text
