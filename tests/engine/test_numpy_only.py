"""The core and the analysis tools work with nothing but NumPy, and survive Numba's troubles."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BLOCK = """
import sys
for name in "numba llvmlite matplotlib PIL IPython ipywidgets anywidget traitlets onnx".split():
    sys.modules[name] = None
"""
LARGE = """
import numpy as np, qpool_viz as qv
x = np.random.default_rng(0).integers(0, 256, (1, 3, 700, 500), "uint8")
blocks = x.reshape(1, 3, 350, 2, 250, 2)
assert (qv.avg_pool(x, qv.Pool(2), qv.Quant(1, 0)) == np.rint(blocks.mean((3, 5)))).all()
assert (qv.max_pool(x, qv.MaxPool(2), qv.Quant(1, 0)) == blocks.max((3, 5))).all()
assert np.allclose(qv.avg_pool(x[0, 0], qv.Pool(2)), blocks[0, 0].mean((1, 3)))
"""


def python(code, **environment):
    """Run code in a new process, and return what it prints."""
    options = {"cwd": Path(__file__).parents[1], "env": os.environ | environment, "text": True}
    return subprocess.check_output([sys.executable, "-c", code], **options)


def test_every_recording_matches_without_numba():
    code = """
import gzip, json
from recordings import DATA, mismatch
rows = [json.loads(line) for path in DATA.glob("recordings/**/*.gz") for line in gzip.open(path)]
print(len(rows) >= 5493, [row["id"] for row in rows if mismatch(row)])
"""
    assert python(BLOCK + code) == "True []\n"


def test_the_tools_print_and_large_inputs_pool_without_any_other_library():
    code = """
x, pool = [6, 12, 18, 24], qv.Pool(3, 2, 1, ceil_mode=True)
print(qv.trace(x, pool, at=-1), qv.compare(x, pool), qv.diagnose(x, [6, 18, 8], pool))
"""
    printed = python(BLOCK + LARGE + code)
    assert "24 / 2 = 12" in printed
    assert printed.count("counts overhang") >= 2


def test_any_size_works_with_the_compiler_turned_off():
    assert python(LARGE + "print('equal')", NUMBA_DISABLE_JIT="1") == "equal\n"


def test_the_explorer_runs_the_kernels_and_waits_for_no_compiler():
    code = """
import sys, qpool_viz as qv
from qpool_viz import kernels
ran = set()
def note(frame, event, _):
    if event == "call" and frame.f_code.co_filename == kernels.__file__:
        ran.add(frame.f_code.co_name)
explorer = qv.explore()
moves = {"padding": 0, "ceil_mode": False, "count_include_pad": False, "zero_point": 9}
for name, value in moves.items():
    ran.clear()
    sys.setprofile(note)
    explorer.controls[name].value = value
    sys.setprofile(None)
    print("_add_rows" in ran)
sys.setprofile(note)
explorer.result
print("_average" in ran, "numba" in sys.modules)
"""
    assert python(code).split() == ["True"] * 5 + ["False"]


def test_a_tiny_input_never_compiles_even_after_a_large_one():
    code = """
import numpy as np, qpool_viz as qv
x, quant = np.zeros((300, 300), "uint8"), qv.Quant(1, 0)
qv.avg_pool(x, qv.Pool(3), quant)
qv.avg_pool(x[:13, :13], qv.Pool(13), quant)  # a wider sum
qv.avg_pool(x[:3, :3], qv.Pool(3), quant, qv.Quant(0.3, 0))  # a division in float64
print(len(qv.kernels._average.compiled.signatures))
"""
    assert python(code) == "1\n"


ONE_KERNEL = """
import numpy as np
from qpool_viz import Pool, geometry, kernels
x = np.ones((300, 300))
total = kernels.sums(x, geometry.windows(x.shape, Pool(2))).sum()
print(total, bool(kernels._sums_in_order.compiled))
"""


def test_a_damaged_cache_is_compiled_again(tmp_path):
    assert python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "90000.0 True\n"
    for pattern in "*.nbc", "*.nbi":
        [path] = tmp_path.rglob(pattern)
        path.write_bytes(b"damaged")
        for _ in range(2):
            assert python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "90000.0 True\n"
        assert path.read_bytes() != b"damaged"


FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))
"""
READ_ONLY = """
import tempfile
def refuse(*arguments, **options):
    raise PermissionError
tempfile.TemporaryFile = refuse  # Numba's test of each folder; root could write to any real one
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
@pytest.mark.parametrize("trouble", [FULL_DISK, READ_ONLY], ids=["full", "read-only"])
def test_a_cache_that_cannot_be_saved_fails_no_call(trouble, tmp_path):
    options = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert python(trouble + ONE_KERNEL, **options) == "90000.0 True\n"
    assert not list(tmp_path.rglob("*.nbc"))
