import runpy
from pathlib import Path

import qpool_viz as qv

SCRIPT = runpy.run_path(str(Path(__file__).parent.parent / "scripts" / "runtime_docs.py"))
PAGE = SCRIPT["PAGE"].read_text(encoding="utf-8")


def test_page_is_current():
    assert SCRIPT["current_page"]() == PAGE, "run: python scripts/runtime_docs.py"


def test_page_has_every_runtime_with_its_caveat():
    headings = {line.removeprefix("### ") for line in PAGE.splitlines() if line.startswith("### ")}
    assert headings == {dialect.label for dialect in qv.DIALECTS.values()} - {"ideal"}
    assert "acl-after-1319 (stand-in)" in headings
