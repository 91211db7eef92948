"""Modules that take the place of a real runtime, in this process and in its children."""

import os
import sys

_TEMPLATE = """
import os
from types import SimpleNamespace

import numpy as np
import qpool_viz as qv

def answer(x, *settings, **options):
    {body}

# TensorFlow
nn = SimpleNamespace(avg_pool=answer, max_pool=answer)
reduce_mean, clip_by_value = answer, np.clip
# OpenVINO
Core = lambda: SimpleNamespace(compile_model=lambda *_: lambda x: [answer(x)])
"""


def install(monkeypatch, folder, package, body="pass"):
    """Put a package on the path whose pools all run `body`, a line of Python, on their input x."""
    (folder / f"{package}.py").write_text(_TEMPLATE.format(body=body))
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, package, raising=False)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
