import os

import pytest
from lab import chromium, find_chromium


@pytest.fixture(scope="session")
def browser():
    if find_chromium() is None:
        reason = "Chromium is not on PATH. Install it, or set CHROMIUM to its path."
        (pytest.fail if os.environ.get("QPOOL_VIZ_REQUIRE_BROWSER") else pytest.skip)(reason)
    pytest.importorskip("playwright")
    with chromium() as launched:
        yield launched
