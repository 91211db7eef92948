"""Call functions in child processes, so that a runtime that crashes costs only one call."""

import contextlib
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Self

_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1", "TVM_NUM_THREADS": "1"}
# The child takes this very package, but no other module from beside it or from the working folder.
_START = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[3])!r})
from {__name__} import serve
del sys.path[0]
serve()
"""


class Crashed(Exception):
    """The child died before it answered."""


class Children:
    """One child process for each name. After a crash, the next call starts another."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = {**os.environ, **_ENVIRONMENT, **(environment or {})}
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        self._log = TemporaryFile("w+", errors="replace")
        return self

    def __exit__(self, *_: object) -> None:
        for name, child in list(self._running.items()):
            child.kill()
            self._wait(name)
        self._log.close()

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)`, as the child of this name computes it."""
        if name not in self._running:
            self._running[name] = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=self._environment,
            )
        child: Any = self._running[name]
        try:
            pickle.dump((function, arguments), child.stdin)
            child.stdin.flush()
            return pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise Crashed(f"crashed with exit status {self._wait(name)}") from None

    def last_error(self) -> str:
        """Return the last line that a child printed."""
        self._log.seek(0)
        return self._log.read().strip().rpartition("\n")[2]

    def _wait(self, name: str) -> int:
        child = self._running.pop(name)
        with contextlib.suppress(OSError):
            child.communicate()
        return child.wait()


def serve() -> None:
    """Answer the parent's calls until it closes the pipe."""
    # Runtimes print from native code, so the answers get stdout to themselves.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    # OpenVINO's converter would start its telemetry. An entry of None makes its import fail.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), answers)
        answers.flush()
