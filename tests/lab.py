"""Drive a real JupyterLab in Chromium or Firefox. Tests and benchmarks share this."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
FIREFOX_SETTINGS = {"app.update.enabled": False, "toolkit.telemetry.enabled": False}
_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Every cell is rendered, so that tests can see those out of view.
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}


_PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}


def find_browser(name):
    """Return the path of "chromium" or "firefox", which CHROMIUM or FIREFOX may give."""
    names = (os.environ.get(name.upper(), ""), *_PROGRAMS[name])
    return next(filter(None, map(shutil.which, names)), None)


def launch(playwright, name):
    path = find_browser(name)
    if name == "chromium":
        return playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
    return playwright.firefox.launch(
        channel="moz-firefox", executable_path=path, firefox_user_prefs=FIREFOX_SETTINGS
    )


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield launch(playwright, "chromium")


@contextmanager
def jupyterlab(browser, home, **environment):
    """Serve `home/notebooks` on loopback, with all of Jupyter's own files under `home`."""
    home = Path(home)
    (home / "notebooks").mkdir(exist_ok=True)
    for name, values in _SETTINGS.items():
        path = home / "config/lab/user-settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"),
        *(f"--port={port}", "--port-retries=0", f"--IdentityProvider.token={token}"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.expose_app_in_browser=True",
    ]
    folders = {f"JUPYTER_{n.upper()}_DIR": str(home / n) for n in ("config", "data", "runtime")}
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen(
            command,
            cwd=home / "notebooks",
            env=os.environ | folders | environment,
            stdout=log,
            stderr=log,
        )
    try:
        _wait_for(server, port, home / "server.log")
        yield Lab(browser, f"http://127.0.0.1:{port}", token, home / "notebooks")
    finally:
        server.terminate()
        server.wait(60)


def _wait_for(server, port, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")


class Lab:
    def __init__(self, browser, address, token, folder):
        self.browser, self.address, self.token, self.folder = browser, address, token, folder

    def write(self, *sources):
        """Make a notebook of code cells, and return its name."""
        name = f"scratch-{secrets.token_hex(4)}.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, self.folder / name)
        return name

    @contextmanager
    def open(self, name, width=1200, height=1000, scale=1, browser=None):
        size = {"width": width, "height": height}
        page = (browser or self.browser).new_page(viewport=size, device_scale_factor=scale)
        page.set_default_timeout(120_000)
        notebook = Notebook(page)
        workspace = secrets.token_hex(4)
        page.goto(f"{self.address}/lab/workspaces/{workspace}/tree/{name}?token={self.token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        try:
            yield notebook
        finally:
            page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
            page.close()


class Notebook:
    def __init__(self, page):
        self.page, self._errors = page, []
        page.on("pageerror", lambda error: self._errors.append(str(error)))
        page.on("console", lambda line: line.type == "error" and self._errors.append(line.text))

    @property
    def errors(self):
        # anywidget logs this on a busy machine. The explorer works regardless: see channel.py.
        return [error for error in self._errors if "Failed to initialize model" not in error]

    def command(self, name, **arguments):
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})"
        self.page.evaluate(script, [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run(self, *sources, width=1200):
        """Start afresh with these cells, in the same page and kernel, and run them."""
        script = """(sources) => {
            const notebook = jupyterapp.shell.currentWidget.model.sharedModel;
            const cells = sources.map((source) => ({cell_type: "code", source}));
            notebook.insertCells(0, cells);
            notebook.deleteCellRange(cells.length, notebook.cells.length);
        }"""
        self._errors.clear()
        self.page.mouse.move(0, 0)
        self.page.set_viewport_size(self.page.viewport_size | {"width": width})
        self.page.evaluate(script, sources)
        self.run_all()

    def set_theme(self, theme):
        self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
        self.page.wait_for_selector(
            f'body[data-jp-theme-name="JupyterLab {theme}"]', state="attached"
        )
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def ask(self, expression):
        """Evaluate Python in the notebook's kernel, and return the repr."""
        script = """async (code) => {
            const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
            const request = kernel.requestExecute({code: "", user_expressions: {answer: code}});
            const answer = (await request.done).content.user_expressions.answer;
            return answer.data?.["text/plain"] ?? answer.evalue;
        }"""
        return self.page.evaluate(script, expression)

    def explorer(self, number=0):
        explorer = self.page.locator(".qv-explorer").nth(number)
        explorer.locator(".qv-cell").first.wait_for(state="attached")
        return explorer
