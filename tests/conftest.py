import os

import pytest
from lab import find_browser, launch


@pytest.fixture(scope="session")
def playwright():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as running:
        yield running


@pytest.fixture(scope="session")
def _bytecode_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture
def shared_bytecode(_bytecode_folder, monkeypatch):
    """Where Python keeps no bytecode, each child process would compile NumPy and onnx again."""
    if os.environ.get("PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(_bytecode_folder))


def _launched(request, name):
    if find_browser(name) is None:
        reason = f"{name} is not on PATH. Install it, or set {name.upper()} to its path."
        (pytest.fail if os.environ.get("QPOOL_VIZ_REQUIRE_BROWSER") else pytest.skip)(reason)
    launched = launch(request.getfixturevalue("playwright"), name)
    request.addfinalizer(launched.close)
    return launched


@pytest.fixture(scope="session")
def browser(request):
    return _launched(request, "chromium")


@pytest.fixture
def firefox(request):
    return _launched(request, "firefox")
