"""Serve a built site on loopback and visit it in Chromium, for its test and its benchmark."""

import gzip
import threading
from contextlib import contextmanager
from functools import cache
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from lab import CHROMIUM_FLAGS, find_browser

SUB_PATH = "/teacher/pooling-course/"
# Every host name but loopback fails to resolve, for pages and workers alike.
NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@cache
def _gzipped(path: Path) -> bytes:
    return gzip.compress(path.read_bytes(), 6)


class _Handler(SimpleHTTPRequestHandler):
    """Compresses and caches as a static host does, and logs the bytes that it sends."""

    protocol_version = "HTTP/1.1"

    def translate_path(self, path):
        inside = path.startswith(SUB_PATH)
        return super().translate_path(path.removeprefix(SUB_PATH) if inside else "outside")

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        path = path / "index.html" if path.is_dir() else path
        if not path.is_file():
            self.server.missing.append(self.path)
            return self.send_error(404)
        is_packed = path.suffix in (".whl", ".zip")
        body = path.read_bytes() if is_packed else _gzipped(path)
        self.send_response(200)
        self.send_header("Content-Type", self.guess_type(path))
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=600")
        if not is_packed:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.server.sent.append((self.path, len(body)))
        return self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        """A page that closes drops its connections."""


@contextmanager
def serve(site):
    with _Server(("127.0.0.1", 0), lambda *args: _Handler(*args, directory=site)) as server:
        server.sent, server.missing = [], []
        server.address = f"http://127.0.0.1:{server.server_port}{SUB_PATH}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def offline_chromium(playwright):
    flags = [*CHROMIUM_FLAGS, NO_OTHER_HOSTS]
    return playwright.chromium.launch(executable_path=find_browser("chromium"), args=flags)


def open_notebook(page, address, name):
    page.goto(f"{address}jupyter/notebooks/index.html?path={quote(name)}")
    wait_for_python(page)


def wait_for_python(page):
    page.wait_for_selector("#qv-toolbar:is([data-ready], [data-failed=error])")
    assert "is ready" in page.text_content("#qv-toolbar [role=status]")


def run_here(page, notebook):
    """Put `notebook` in place of the open one, Run All with no variables set, return its cells."""
    script = """async (notebook) => {
        const { context, sessionContext } = jupyterapp.shell.currentWidget;
        await sessionContext.session.kernel.requestExecute({ code: "%reset -f" }).done;
        const emptied = (cell) => (cell.outputs ? { ...cell, outputs: [] } : cell);
        context.model.fromJSON({ ...context.model.toJSON(), cells: notebook.cells.map(emptied) });
        await jupyterapp.commands.execute("notebook:run-all-cells");
        return context.model.toJSON().cells;
    }"""
    return page.evaluate(script, notebook)
