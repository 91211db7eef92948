"""Stop a student's endless loop.

A browser's Python has no threads and no signals, so the clock is read from a trace function, which
Python calls before each line of the student's code.
"""

import dis
import sys
import time
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

# Code that has run fewer lines than this is waiting for a library, and is not in a loop.
_FEWEST_LINES = 20


class OutOfTime(BaseException):
    """Raised inside the student's code. `except Exception` does not catch it."""

    def __init__(self, limit: "TimeLimit", frame: FrameType) -> None:
        self.limit, self.frame = limit, frame

    def __del__(self) -> None:
        # A bare `except:` has dropped this, and Python stops tracing once a trace function raises.
        if self.limit.is_active:
            self.frame.f_trace = self.limit.on_line
            sys.settrace(self.limit.on_call)


class TimeLimit:
    """Raises `OutOfTime` in `function`, or in a helper of the student's, after `seconds`."""

    def __init__(self, function: Any, seconds: float) -> None:
        self.notebook = getattr(function, "__globals__", None)
        self.seconds = seconds
        self.is_active = False
        self.lines = 0
        self.longest_line = 0.0

    def __enter__(self) -> None:
        self.start = self.last_line = time.monotonic()
        self.earlier_trace = sys.gettrace()  # of a debugger, say
        self.is_active = True
        sys.settrace(self.on_call)

    def __exit__(self, *error: object) -> None:
        self.is_active = False
        sys.settrace(self.earlier_trace)

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Leave libraries alone, since an exception in the middle of an import can break them."""
        names = frame.f_globals
        is_library = names.get("__package__") or names.get("__name__") in sys.stdlib_module_names
        if is_library and names is not self.notebook:
            return None
        frame.f_trace = self.on_line
        frame.f_trace_opcodes = _jumps_to_itself(frame.f_code)
        return self.on_line

    def on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        now = time.monotonic()
        self.lines += 1
        self.longest_line = max(self.longest_line, now - self.last_line)
        self.last_line = now
        # One long wait is no sign of a loop: Numba may be compiling, or the machine may have slept.
        spent = now - self.start - self.longest_line
        is_late = spent > self.seconds and self.lines > _FEWEST_LINES
        if is_late and event in ("line", "opcode"):
            raise OutOfTime(self, frame)
        return self.on_line


@lru_cache
def _jumps_to_itself(code: CodeType) -> bool:
    """`while True: pass`, written on one line, is one instruction that never begins a new line."""
    steps = dis.get_instructions(code)
    return any(step.opname == "JUMP_BACKWARD" and step.argval == step.offset for step in steps)
