"""The qpool-viz command."""

import argparse
import os
import re
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ._core.errors import PoolError

_PACKAGE = Path(__file__).parent


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0, with 1 when runtimes differ, or with 2 on bad input."""
    options = _parse(sys.argv[1:] if arguments is None else list(arguments))
    try:
        return int(options.command(options))
    except BrokenPipeError:  # as in `qpool-viz vectors | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (PoolError, OSError) as error:
        print(f"qpool-viz: {error}", file=sys.stderr)
        return 2


def _parse(words: list[str]) -> argparse.Namespace:
    """Read the command line. `lab` keeps the flags that it does not know, for JupyterLab."""
    if words[:1] != ["lab"]:
        return _parser().parse_args(words)
    from jupyter_server.serverapp import aliases
    from jupyterlab.labapp import LabApp

    # Join a flag to its value, so that the value in "--ip 0.0.0.0" is not taken for DIR.
    takes_value = {f"--{name}" for name in LabApp().aliases | aliases}
    joined: list[str] = []
    for word in words:
        last = joined[-1] if joined else ""
        if last in takes_value or re.fullmatch(r"--\w+\.[\w.]+", last):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    options, unknown = _parser().parse_known_args(joined)
    options.jupyter_flags = unknown
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("qpool-viz", description="Explain quantized average pooling.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('qpool-viz')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    lab = commands.add_parser(
        "lab",
        help="copy the course to a folder and open it in JupyterLab",
        epilog="Any other flag, such as --allow-root, is passed on to JupyterLab.",
    )
    lab.add_argument("folder", metavar="DIR", type=Path, nargs="?", default="qpool-course")
    lab.add_argument("--copy-only", action="store_true", help="don't start JupyterLab")
    lab.add_argument("--no-browser", action="store_true", help="only print JupyterLab's address")
    lab.add_argument("--port", type=int)
    lab.set_defaults(command=_lab)

    scan = commands.add_parser("scan", help="list a model's average pools, and who would differ")
    scan.add_argument("model", metavar="MODEL.onnx")
    scan.add_argument("--json", action="store_true")
    scan.add_argument("--runtimes", nargs="+", metavar="NAME", help="the dialects to compare")
    scan.add_argument(
        "--shape",
        action="append",
        default=[],
        type=_named_shape,
        metavar="NAME=1,3,224,224",
        help="the shape of an input, or the size of a symbolic dimension; may be repeated",
    )
    scan.set_defaults(command=_scan)

    vectors = commands.add_parser("vectors", help="write conformance cases as JSON Lines")
    vectors.add_argument("--dialect", default="ideal")
    vectors.add_argument("--dtype", default="uint8")
    vectors.add_argument("--rank", type=int, default=2, help="the number of spatial axes")
    vectors.add_argument("--layout", help="such as NHWC; the default is channels first")
    vectors.add_argument("-o", "--output", type=Path, help="the default is standard output")
    vectors.add_argument("--overwrite", action="store_true", help="replace an existing file")
    vectors.set_defaults(command=_vectors)

    verify = commands.add_parser("verify", help="test the dialects against installed runtimes")
    verify.add_argument(
        "--runtimes", nargs="+", metavar="NAME", help="the default is all installed"
    )
    verify.add_argument("--cases", type=int, default=200, help="for each dialect")
    verify.add_argument("--seed", type=int, default=0)
    verify.add_argument("--record", type=Path, metavar="DIR", help="write the answers here")
    verify.set_defaults(command=_verify)
    return parser


def _names(given: list[str] | None) -> list[str] | None:
    """Read names that are separated by spaces or commas."""
    return given and " ".join(given).replace(",", " ").split()


def _named_shape(text: str) -> tuple[str, list[int]]:
    name, _, sizes = text.rpartition("=")
    try:
        shape = [int(size) for size in sizes.strip("()[] ").lower().replace("x", ",").split(",")]
    except ValueError:
        shape = []
    if not (name and shape):
        raise argparse.ArgumentTypeError(f"expected NAME=1,3,224,224, got {text!r}")
    return name.strip(), shape


def _lab(options: argparse.Namespace) -> int:
    # A wheel carries the course inside the package, and a checkout beside it.
    course = (
        _PACKAGE / "_course" if (_PACKAGE / "_course").is_dir() else _PACKAGE.parent / "notebooks"
    )
    folder = options.folder.expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    notebooks = sorted(course.glob("*.ipynb"))
    missing = [path for path in notebooks if not os.path.lexists(folder / path.name)]
    for path in missing:
        shutil.copyfile(path, folder / path.name)
    print(
        f"Copied {len(missing)} notebooks to {folder}; kept {len(notebooks) - len(missing)}.",
        flush=True,
    )
    if options.copy_only:
        return 0
    from jupyterlab.labapp import main as jupyterlab

    flags = ["--no-browser"] * options.no_browser + [f"--port={options.port}"] * bool(options.port)
    start = "--LabApp.default_url=/lab/tree/index.ipynb"
    jupyterlab([f"--ServerApp.root_dir={folder.resolve()}", start, *flags, *options.jupyter_flags])
    return 0


def _scan(options: argparse.Namespace) -> int:
    from ._models.scan import scan

    shapes = {name: shape if len(shape) > 1 else shape[0] for name, shape in options.shape}
    found = scan(options.model, dialects=_names(options.runtimes), shapes=shapes)
    print(found.to_json() if options.json else found)
    return found.differs


def _vectors(options: argparse.Namespace) -> int:
    from ._analysis.conformance.suite import Suite

    path = options.output
    if path and path.exists() and not options.overwrite:
        raise PoolError(f"{path} exists. Choose another name, or pass --overwrite.")
    lines = Suite(options.dialect, options.dtype, options.rank, options.layout).json_lines()
    if path:
        path.write_text("".join(lines), encoding="utf-8", newline="\n")
    else:
        sys.stdout.writelines(lines)
    return 0


def _verify(options: argparse.Namespace) -> int:
    from ._verify.verify import verify

    return not verify(_names(options.runtimes), options.cases, options.seed, options.record)
