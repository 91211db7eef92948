import doctest
import importlib
import re
from pathlib import Path

import pytest

import qpool_viz as qv

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if ">>>" in page.read_text(encoding="utf-8")]
MODULES = sorted({getattr(getattr(qv, name), "__module__", "") for name in qv.__all__} - {""})
MODULES += ["qpool_viz.geometry", "qpool_viz.kernels"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_in_the_docs(page):
    failed, attempted = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert (failed, attempted > 0) == (0, True)


def test_the_examples_in_the_docstrings():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 20


def test_links_lead_somewhere():
    targets = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert len(targets) > 20
    assert [target for target in targets if not target.exists()] == []


def test_every_public_name_is_documented():
    text = (ROOT / "docs" / "interface.md").read_text(encoding="utf-8")
    assert [name for name in qv.__all__ if f"`{name}`" not in text] == []
