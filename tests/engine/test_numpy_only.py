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
AT_ONCE = """
from qpool_viz._engine import run
run.SMALL_WORK = run.WORK_BEFORE_COMPILING = 0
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
    printed = python(BLOCK + AT_ONCE + LARGE + code)
    assert "24 / 2 = 12" in printed
    assert printed.count("counts overhang") >= 2


def test_any_size_works_with_the_compiler_turned_off():
    assert python(AT_ONCE + LARGE + "print('equal')", NUMBA_DISABLE_JIT="1") == "equal\n"


def test_only_a_loop_over_large_inputs_waits_for_numba():
    code = """
import sys, numpy as np, qpool_viz as qv
pool, quant = qv.Pool(3, 1, 1), qv.Quant(1, 0)
photo = np.random.default_rng(0).integers(0, 256, (480, 640, 3), "uint8")
qv.compare(photo, pool, quant, layout="HWC")
qv.avg_pool(photo, qv.Pool(63, 1, 31), quant, layout="HWC")
qv.avg_pool(np.float32(photo), pool, layout="HWC")
first = qv.avg_pool(photo, pool, quant, layout="HWC")
for _ in range(500):
    qv.avg_pool(photo[:32, :32], pool, quant, layout="HWC")
print("numba" in sys.modules)
for height in range(480, 280, -1):  # the sizes need not be equal
    qv.avg_pool(photo[:height], pool, quant, layout="HWC")
print("numba" in sys.modules, (qv.avg_pool(photo, pool, quant, layout="HWC") == first).all())
"""
    assert python(code).split() == ["False", "True", "True"]


def test_a_damaged_cache_is_compiled_again(tmp_path):
    (tmp_path / "doubling.py").write_text(
        "from qpool_viz._engine.tuned.compiler import kernel\n"
        "@kernel\n"
        "def double(n): return 2 * n\n"
    )
    code = (
        f"import sys; sys.path.append({str(tmp_path)!r}); import doubling as d; print(d.double(7))"
    )
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "14\n"
    for pattern, content in ("*.nbc", b"damaged"), ("*.nbi", b""):
        [path] = tmp_path.rglob(pattern)
        path.write_bytes(content)
        assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "14\n"
        assert path.read_bytes() != content
