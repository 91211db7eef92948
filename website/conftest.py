"""One built site, one server and one browser for all the site's tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from .visitor import offline_chromium, serve

ROOT = Path(__file__).parent.parent
COURSE = sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))
PATIENCE = 300_000  # milliseconds; only a failure waits this long
expect.set_options(timeout=PATIENCE // 5)


def build_site(*arguments):
    command = [sys.executable, ROOT / "scripts/build_site.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    if "QPOOL_VIZ_SITE" in os.environ:
        return Path(os.environ["QPOOL_VIZ_SITE"])
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "homework/source", folder / "source")
    shutil.copy(ROOT / "homework/nbgrader_config.py", folder)
    generate = [sys.executable, "-m", "nbgrader", "generate_assignment", "case-studies"]
    subprocess.run(generate, cwd=folder, check=True)
    built = build_site(folder / "out", folder / "release/case-studies")
    assert built.returncode == 0, built.stderr
    return folder / "out"


@pytest.fixture(scope="session")
def server(site):
    with serve(site) as running:
        yield running


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="session")
def context(playwright, server):
    with offline_chromium(playwright) as browser:
        context = browser.new_context(viewport={"width": 1200, "height": 900})
        context.set_default_timeout(PATIENCE)
        context.requested, context.errors = [], []
        context.on("request", lambda request: context.requested.append(request.url))
        context.on("weberror", lambda error: context.errors.append(str(error.error)))
        yield context


@pytest.fixture
def page(context):
    with context.new_page() as opened:
        yield opened
