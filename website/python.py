"""Assemble the Python that runs in the browser: Pyodide, and a wheel of each package."""

import base64
import hashlib
import io
import json
import re
import tarfile
import zipfile
from email import message_from_bytes
from pathlib import Path

import numpy as np

from qpool_viz.lessons import photograph

from .commands import UV, WITH_SITE_TOOLS, run

HERE = Path(__file__).parent
PYODIDE = "314.0.8"
PYODIDE_SHA512 = (
    "74Wq1kXOC+CCEzAfxuRAO701nAcCMLjf8NrwvWpu8S41dVMXwXmLQ05dYB+F4e46AdnGo0oq7YHSVUpHsoarLQ=="
)
PYODIDE_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip")
PLATFORM = ("--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32")
# Tests, type stubs, C headers and second copies of scripts and lessons are never read there.
UNUSED = re.compile(
    r".*/tests/|.*\.data/|.*/(lab|nb)extension/|qpool_viz/_course/notebooks/"
    r"|numpy/(f2py/|.*\.(pyi|pxd|h|a)$)|.*-info/RECORD$|numpy/_core/_(simd|\w+_tests)\."
    r"|jedi/third_party/(django-stubs/|typeshed/stubs/|typeshed/stdlib/(?!_|collections|os|sys)\w+/)"
)

Files = dict[str, bytes]


def fetch_wheels(folder: Path) -> None:
    """Download the pinned wheels, and build this package's own."""
    options = ("--no-deps", "--require-hashes", "--only-binary=:all:", "--dest", folder, *PLATFORM)
    run(*WITH_SITE_TOOLS, "pip", "download", *options, "-r", "requirements.txt", cwd=HERE)
    run(*UV, "build", "--wheel", "--out-dir", folder, cwd=HERE.parent)


def build(folder: Path, wheels: list[Path], scratch: Path) -> list[str]:
    """Write Pyodide to `folder`, with `wheels` as its only packages, and return their names."""
    _add_pyodide(folder, scratch)
    packages = {wheel.name: _read(wheel) for wheel in wheels}
    photo = io.BytesIO()
    np.save(photo, photograph())
    [own] = (files for name, files in packages.items() if name.startswith("qpool_viz"))
    own["qpool_viz/photograph.npy"] = photo.getvalue()
    [kernel] = (files for name, files in packages.items() if name.startswith("pyodide_kernel"))
    kernel["pyodide_kernel/null_comm.py"] = (HERE / "null_comm.py").read_bytes()
    kernel["pyodide_kernel/comm.py"] += b"\nfrom . import null_comm\n"
    _write_packages(folder, packages)

    # Compiling source is most of the time that a kernel takes to start, so do it once, here.
    bytecode = scratch / "bytecode"
    run("node", HERE / "compile.mjs", folder, bytecode, cwd=scratch)
    library = folder / "python_stdlib.zip"
    startup = {"sitecustomize.py": (HERE / "sitecustomize.py").read_bytes()}
    _write(library, _compiled(_read(library), bytecode) | startup)
    return _write_packages(folder, {name: _compiled(f, bytecode) for name, f in packages.items()})


def downloads(folder: Path) -> dict[str, int]:
    """Return the size of each file that a kernel loads as it starts."""
    names = [*PYODIDE_FILES, *sorted(wheel.name for wheel in folder.glob("*.whl"))]
    return {name: (folder / name).stat().st_size for name in names}


def _add_pyodide(folder: Path, scratch: Path) -> None:
    run("npm", "pack", "--no-update-notifier", f"pyodide@{PYODIDE}", cwd=scratch)
    archive = scratch / f"pyodide-{PYODIDE}.tgz"
    if base64.b64encode(hashlib.sha512(archive.read_bytes()).digest()).decode() != PYODIDE_SHA512:
        raise ValueError(f"{archive.name} does not have the checksum that {__file__} pins.")
    folder.mkdir(parents=True)
    with tarfile.open(archive) as package:
        for name in (*PYODIDE_FILES, "pyodide-lock.json"):
            (folder / name).write_bytes(package.extractfile(f"package/{name}").read())


def _read(path: Path) -> Files:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not UNUSED.match(name)}


def _write(path: Path, files: Files) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)


def _compiled(files: Files, bytecode: Path) -> Files:
    """Replace each module that a kernel loads with its bytecode."""
    result = {}
    for name, content in files.items():
        compiled = bytecode / f"{name}c"
        if not compiled.is_file():
            # Pygments has a megabyte of lexers for other languages.
            if not name.startswith("pygments/lexers/"):
                result[name] = content
        elif name.startswith("qpool_viz/"):  # lessons and tracebacks show this source
            cached = f"{name.rpartition('/')[0]}/__pycache__/{compiled.stem}.cpython-314.pyc"
            result |= {name: content, cached: compiled.read_bytes()}
        else:
            result[f"{name}c"] = compiled.read_bytes()
    return result


def _write_packages(folder: Path, packages: dict[str, Files]) -> list[str]:
    """Write the wheels, and the lock file from which Pyodide loads them."""
    entries = {}
    for file_name, files in packages.items():
        _write(folder / file_name, files)
        [path] = [name for name in files if re.fullmatch(r"[^/]*-info/METADATA", name)]
        metadata = message_from_bytes(files[path])
        name = re.sub(r"[_.]", "-", metadata["Name"]).lower()
        entries[name] = {
            "name": name,
            "version": metadata["Version"],
            "file_name": file_name,
            "sha256": hashlib.sha256((folder / file_name).read_bytes()).hexdigest(),
            "install_dir": "site",
            "package_type": "package",
            # A kernel loads every package as it starts, so none is looked up by these.
            "imports": [],
            "depends": [],
        }
    lock = folder / "pyodide-lock.json"
    lock.write_text(json.dumps(json.loads(lock.read_bytes()) | {"packages": entries}))
    return list(entries)
