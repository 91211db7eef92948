"""The core and the analysis tools work with nothing but NumPy, and survive Numba's troubles."""

import os
import shutil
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


def test_a_numba_that_does_not_import_warns_once(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs NumPy 2.0 or less')")
    firsts = "qv.avg_pool(x, qv.Pool(2))", "qv.avg_pool(x, qv.Pool(2), qv.Quant(1, 0))"
    firsts += ("qv.avg_pool(x, qv.Pool(3), qv.Quant(1, 0), dialect='pytorch')",)
    firsts += ("qv.max_pool(x, qv.MaxPool(2))", "qv.avg_pool(x.astype('float32'), qv.Pool(2))")
    for first in firsts:
        code = f"""
import warnings, numpy as np, qpool_viz as qv
warnings.simplefilter("always")
warnings.showwarning = lambda message, *_: print(message)
x = np.full((200, 200), 7)
assert ({first} == 7).all()
"""
        [warning] = python(code + LARGE, PYTHONPATH=str(tmp_path)).splitlines()
        assert "Numba does not import (Numba needs NumPy 2.0 or less)" in warning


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
    print("_combine" in ran)
sys.setprofile(note)
explorer.result
print("_average" in ran, "numba" in sys.modules)
"""
    assert python(code).split() == ["True"] * 5 + ["False"]


def test_displaying_a_layer_of_a_network_waits_for_no_compiler():
    code = """
import sys, numpy as np, qpool_viz as qv
x = np.zeros((1, 64, 112, 112), "uint8")
_, saved = qv.explore(x, qv.Pool(3, 2, 1), qv.Quant(1, 0))._repr_mimebundle_()
print(len(saved["qpool_viz_fingerprint"]["outputs"]), "numba" in sys.modules)
"""
    assert python(code) == "1 False\n"


def test_a_tiny_input_never_compiles_even_after_a_large_one():
    code = """
import numpy as np, qpool_viz as qv
x, quant = np.zeros((300, 300), "uint8"), qv.Quant(1, 0)
qv.avg_pool(x, qv.Pool(3), quant)
qv.avg_pool(x[:13, :13], qv.Pool(13), quant)  # a wider sum
qv.avg_pool(x[:3, :3], qv.Pool(3), quant, qv.Quant(0.3, 0))  # a division in float64
print(len(qv.kernels._average.compiled))
"""
    assert python(code) == "1\n"


ONE_KERNEL = """
import numpy as np
from qpool_viz import Pool, geometry, kernels
x = np.ones((300, 300))
total = kernels.sums(x, geometry.windows(x.shape, Pool(2))).sum()
print(total, bool(kernels._sums_in_order.compiled))
"""


def test_a_damaged_cache_is_left_alone(tmp_path):
    assert python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "90000.0 True\n"
    for pattern in "*.nbc", "*.nbi":
        [path] = tmp_path.rglob(pattern)
        path.write_bytes(b"damaged")
        assert python(ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)) == "90000.0 True\n"
        assert path.read_bytes() == b"damaged"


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


CODES = """
import numpy as np, qpool_viz as qv
x = np.random.default_rng(0).integers(0, 256, (1, 8, 64, 64), "uint8").view("{dtype}")
means = np.rint(x.reshape(1, 8, 32, 2, 32, 2).mean((3, 5)))
print(np.count_nonzero(qv.avg_pool(x, qv.Pool(2), qv.Quant(1, 0)) != means))
"""


def wrong_codes(dtype, cache, before=""):
    options = {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    return int(python(before + CODES.format(dtype=dtype), **options))


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_write_that_fails_harms_no_later_process(tmp_path):
    assert wrong_codes("uint8", tmp_path / "first") == 0
    for limit in 500, 20_000, 60_000:  # no file fits, only the index does, and part of the code
        cache = shutil.copytree(tmp_path / "first", tmp_path / str(limit))
        assert wrong_codes("int8", cache, FULL_DISK.replace("10, 10", f"{limit}, {limit}")) == 0
        assert len(list(cache.rglob("*.nbc"))) == 1
        assert wrong_codes("int8", cache) == wrong_codes("uint8", cache) == 0


def test_a_cache_under_the_name_that_the_release_used_is_not_read(tmp_path):
    """The release could point the entry for int8 at the code for uint8. Make such a cache."""
    as_released = """
from qpool_viz import _compile
_compile._with_own_cache_files = lambda function, settings: function
"""
    assert wrong_codes("uint8", tmp_path, as_released) == 0
    assert wrong_codes("int8", tmp_path, as_released) == 0
    for_uint8, for_int8 = sorted(tmp_path.rglob("*.nbc"))
    assert for_uint8.name.startswith("kernels._average-")
    for_int8.write_bytes(for_uint8.read_bytes())
    assert wrong_codes("int8", tmp_path) == 0
    assert len(list(tmp_path.rglob("*.nbc"))) == 3
