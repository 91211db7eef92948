"""The qpool-viz command."""

import argparse
import io
import os
import re
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ._files import check_target, write_file
from .errors import PoolError

# Without "extend", a repeated option would drop the names before it.
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0, 1 on a wrong result, 2 on bad input or a crash, or 3 on an incomplete scan."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name in a model may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parse(sys.argv[1:] if arguments is None else list(arguments))
    try:
        return int(options.command(options))
    except BrokenPipeError:  # as in `qpool-viz vectors | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0 if options.command is _vectors else 2  # elsewhere, 0 is an all-clear
    except (PoolError, OSError) as error:
        print(f"qpool-viz: {error}", file=sys.stderr)
        return 2
    except Exception:  # Python's own status would be 1, which here means a difference
        traceback.print_exc()
        return 2


def _parse(words: list[str]) -> argparse.Namespace:
    """Read the command line. `lab` keeps the flags that it does not know, for JupyterLab."""
    if words[:1] != ["lab"]:
        return _with_model(_parser().parse_args(words))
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


def _with_model(options: argparse.Namespace) -> argparse.Namespace:
    """In `--targets a b model.onnx`, argparse takes the model for one more name."""
    if vars(options).get("model", "") is None:
        names = vars(options).get("runtimes") or vars(options).get("targets") or []
        files = [name for name in names if Path(name).suffix or Path(name).is_file()]
        if not files:
            _parser().error("the following arguments are required: MODEL")
        options.model = files[-1]
        names.remove(options.model)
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

    scan = commands.add_parser("scan", help="find the pools that a runtime gets wrong")
    scan.add_argument("model", metavar="MODEL", help="an ONNX or .tflite file").required = False
    scan.add_argument("--json", action="store_true")
    scan.add_argument("--runtimes", **_NAMES, help="the runtimes to compare")
    scan.add_argument("--run", action="store_true", help="also run the installed runtimes")
    scan.set_defaults(command=_scan)

    fix = commands.add_parser("fix", help="repair an ONNX model's pools for several runtimes")
    fix.add_argument("model", metavar="MODEL.onnx").required = False  # see _with_model
    fix.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.onnx")
    fix.add_argument("--targets", **_NAMES, required=True)
    fix.add_argument("--overwrite", action="store_true", help="replace an existing file")
    fix.set_defaults(command=_fix)

    for command in (scan, fix):
        command.add_argument(
            "--shape",
            action="append",
            default=[],
            type=_named_shape,
            metavar="NAME=1,3,224,224",
            help="the shape of an input, or the size of a symbolic dimension; may be repeated",
        )

    vectors = commands.add_parser("vectors", help="write test cases for a kernel in any language")
    vectors.add_argument(
        "--format", choices=("jsonl", "c"), default="jsonl", help="c is a header with a harness"
    )
    vectors.add_argument("--kind", default="average", help="average, max or adaptive")
    vectors.add_argument("--dialect", default="ideal")
    vectors.add_argument("--dtype", default="uint8")
    vectors.add_argument("--rank", type=int, default=2, help="the number of spatial axes")
    vectors.add_argument("--layout", help="such as NHWC; the default is channels first")
    vectors.add_argument("--large", action="store_true", help="add the sizes of real networks")
    vectors.add_argument("-o", "--output", type=Path, help="the default is standard output")
    vectors.add_argument("--overwrite", action="store_true", help="replace an existing file")
    vectors.set_defaults(command=_vectors)

    check = commands.add_parser("check", help="judge and diagnose a kernel's answers to vectors")
    check.add_argument("vectors", metavar="VECTORS", type=Path, help="the JSON Lines or the header")
    check.add_argument("results", metavar="RESULTS", type=Path, help="what the harness printed")
    check.add_argument("--tolerance", type=float, default=0, help="in codes, or in real units")
    check.set_defaults(command=_check)

    verify = commands.add_parser("verify", help="test the dialects against installed runtimes")
    verify.add_argument("--runtimes", **_NAMES, help="the default is all installed")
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
    from ._course.folder import copy_course

    folder = options.folder.expanduser()
    print(copy_course(folder), flush=True)
    if options.copy_only:
        return 0
    from jupyterlab.labapp import main as jupyterlab

    flags = ["--no-browser"] * options.no_browser + [f"--port={options.port}"] * bool(options.port)
    start = "--LabApp.default_url=/lab/tree/index.ipynb"
    jupyterlab([f"--ServerApp.root_dir={folder.resolve()}", start, *flags, *options.jupyter_flags])
    return 0


def _scan(options: argparse.Namespace) -> int:
    from ._tools.models.scan import scan

    dialects, shapes = _names(options.runtimes), dict(options.shape)
    found = scan(options.model, dialects=dialects, shapes=shapes, run=options.run)
    print(found.to_json() if options.json else found)
    return 0 if found.passed else 1 if any(node.wrong_on for node in found.nodes) else 3


def _fix(options: argparse.Namespace) -> int:
    from ._tools.models.fix import fix

    fixed = fix(options.model, targets=_names(options.targets) or (), shapes=dict(options.shape))
    fixed.save(options.output, overwrite=options.overwrite)
    print(fixed)
    return bool(fixed.unfixed)


def _vectors(options: argparse.Namespace) -> int:
    from ._tools.outputs.check.header import c_header
    from ._tools.outputs.check.suite import json_lines, make_suite

    path = options.output
    if path:
        check_target(path, options.overwrite)
    suite = make_suite(options.dialect, options.dtype, options.rank, options.layout, options.kind)
    if suite.dtype == "float16":
        raise PoolError("Test vectors have no float16. Use float32, or qv.check(dtype='float16').")
    vectors = suite.vectors + suite.large_vectors if options.large else suite.vectors
    lines = [c_header(suite, vectors)] if options.format == "c" else json_lines(vectors)
    if path:
        write_file(path, "".join(lines).encode(), options.overwrite)
    else:
        sys.stdout.writelines(lines)
    return 0


def _check(options: argparse.Namespace) -> int:
    from ._tools.outputs.check.device import read_results, read_vectors
    from ._tools.outputs.check.report import judge
    from ._tools.outputs.diagnose.diagnosis import read_tolerance

    vectors = read_vectors(options.vectors)
    tolerance = read_tolerance(options.tolerance, vectors[0].case.quant is not None)
    report = judge(read_results(options.results, vectors, tolerance))
    print(report)
    return not report.passed if report.run else 2


def _verify(options: argparse.Namespace) -> int:
    from ._tools.live.verify import verify

    return not verify(_names(options.runtimes), options.cases, options.seed, options.record)
