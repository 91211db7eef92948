"""Build JupyterLite with the notebooks, the browser's Python and the course's toolbar."""

import json
import re
import shutil
from pathlib import Path

from . import python
from .commands import WITH_SITE_TOOLS, run

HERE = Path(__file__).parent
SETTINGS = {
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
    "@jupyterlab/docmanager-extension:plugin": {"autosave": False},  # saving.js saves at once
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}


def build(out: Path, notebooks: Path, scratch: Path) -> None:
    wheels = scratch / "wheels"
    python.fetch_wheels(wheels)
    [widgets], [anywidget] = wheels.glob("jupyterlab_widgets-*"), wheels.glob("anywidget-*")
    options = {
        "apps": ["notebooks", "tree", "edit"],
        "contents": [str(notebooks)],
        "federated_extensions": [str(widgets), str(anywidget)],
        "no_sourcemaps": True,
        "no_unused_shared_packages": True,
        "output_dir": str(out),
    }
    (scratch / "jupyter_lite_config.json").write_text(json.dumps({"LiteBuildConfig": options}))
    run(*WITH_SITE_TOOLS, "jupyter-lite", "build", cwd=scratch)

    pyodide = out / "pyodide"
    kernel = out / "extensions/@jupyterlite/pyodide-kernel-extension/static/pypi"
    needed = [*wheels.glob("*.whl"), *kernel.glob("p*.whl"), *kernel.glob("ipykernel*.whl")]
    _configure(out, python.build(pyodide, sorted(set(needed) - {widgets}), scratch))
    _add_toolbar(out, python.downloads(pyodide))
    _add_page_for_links(out)


def _add_page_for_links(out: Path) -> None:
    """Copy the notebook page, but keep its data in memory. A frame may be denied any storage."""
    (folder := out / "notebooks/linked").mkdir()
    page = (out / "notebooks/index.html").read_bytes()
    deeper = re.sub(rb"""(?<=["'])(?=\.\.|toolbar\.)""", b"../", page)
    (folder / "index.html").write_bytes(deeper)
    stores = ("contents", "settings", "workspaces")
    options = {f"{store}StorageDrivers": ["memoryStorageDriver"] for store in stores}
    paths = {"fullStaticUrl": "../../build", "settingsUrl": "../../build/schemas"}
    config = {"jupyter-config-data": {"enableMemoryStorage": True, **options, **paths}}
    (folder / "jupyter-lite.json").write_text(json.dumps(config))
    shutil.copy(out / "notebooks/jupyter-lite.ipynb", folder)


def _configure(out: Path, packages: list[str]) -> None:
    path = out / "jupyter-lite.json"
    config = json.loads(path.read_bytes())
    config["jupyter-config-data"] |= {
        "appUrl": "./tree",
        "faviconUrl": "./notebooks/favicon.ico",
        "exposeAppInBrowser": True,
        "settingsOverrides": SETTINGS,
        "litePluginSettings": {
            "@jupyterlite/pyodide-kernel-extension:kernel": {
                "pyodideUrl": "./pyodide/pyodide.mjs",
                "disablePyPIFallback": True,
                "loadPyodideOptions": {"packages": packages},
            }
        },
    }
    path.write_text(json.dumps(config, indent=2))


def _add_toolbar(out: Path, downloads: dict[str, int]) -> None:
    for name in ("toolbar.js", "toolbar.css", "saving.js", "merging.js"):
        shutil.copyfile(HERE / name, out / "notebooks" / name)
    tags = (
        '<link rel="stylesheet" href="toolbar.css"><link rel="qv-view" href="../../view.html">'
        f'<script id="qv-downloads" type="application/json">{json.dumps(downloads)}</script>'
        '<script type="module" src="toolbar.js"></script>'
    )
    page = out / "notebooks/index.html"
    page.write_bytes(page.read_bytes().replace(b"</head>", f"{tags}</head>".encode()))
