"""The core and the analysis tools work with nothing but NumPy, and survive Numba's troubles."""

import os
import subprocess
import sys
from pathlib import Path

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


def test_a_small_input_waits_for_no_compiler():
    code = """
import sys, numpy as np, qpool_viz as qv
qv.compare(np.ones((1, 3, 32, 32), "uint8"), qv.Pool(3, 1, 1), qv.Quant(1, 0))
print("numba" in sys.modules)
"""
    assert python(code) == "False\n"


def test_a_damaged_cache_is_compiled_again(tmp_path):
    code = """
import numpy as np, qpool_viz as qv
print(qv.avg_pool(np.full((300, 300), 7, "uint8"), qv.AdaptivePool(2), qv.Quant(1, 0)).sum())
"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "28\n"
    for pattern, content in ("*.nbc", b"damaged"), ("*.nbi", b""):
        files = list(tmp_path.rglob(pattern))
        for path in files:
            path.write_bytes(content)
        assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "28\n"
        assert any(path.read_bytes() != content for path in files)
