"""Keep one child process for each real runtime, and start another when it crashes."""

import contextlib
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from qpool_viz.quant import Array

ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1", "TVM_NUM_THREADS": "1"}


class Children:
    def __init__(self) -> None:
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for engine in list(self._running):
            self._end(engine)

    def ask(
        self, engine: str, model: Any, inputs: list[Array], optimized: bool = True
    ) -> dict[str, Any]:
        """Return the runtime's `outputs` and `version`, or why it `refused` or is `missing`."""
        try:
            child = self._running.get(engine) or self._running.setdefault(engine, _start())
        except OSError as error:
            return {"missing": f"no child process can start here: {error}"}
        assert child.stdin
        assert child.stdout
        try:
            pickle.dump((engine, model, inputs, optimized), child.stdin)
            child.stdin.flush()
            answer: dict[str, Any] = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            return {"refused": f"it crashed with exit status {self._end(engine)}"}
        return answer

    def _end(self, engine: str) -> int:
        child = self._running.pop(engine)
        child.kill()
        with contextlib.suppress(OSError):
            child.communicate()
        return child.wait()


def _start() -> subprocess.Popen[bytes]:
    # Without -P, the modules beside the script would hide the packages onnx and torch.
    return subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("model_worker.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **ENVIRONMENT},
    )
