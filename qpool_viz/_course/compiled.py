"""Run a student's `@njit` functions as plain Python, and say why Numba will not compile one."""

import linecache
import re
from pathlib import Path
from types import FunctionType
from typing import Any


def uncompiled(answer: Any) -> Any:
    """Return `answer` as plain Python, with the `@njit` functions of its notebook as that too."""
    plain = _python_function(answer)
    if plain is None:
        return answer
    notebook = plain.__globals__
    if plain is answer and not any(map(_is_compiled, notebook.values())):
        return answer
    names = dict(notebook)

    def with_names(function: FunctionType) -> FunctionType:
        copy = FunctionType(function.__code__, names, closure=function.__closure__)
        copy.__defaults__ = function.__defaults__
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    for name, value in notebook.items():
        function = _python_function(value)
        if function and function.__globals__ is notebook:
            names[name] = with_names(function)
    return with_names(plain)


def _python_function(value: Any) -> FunctionType | None:
    function = value.py_func if _is_compiled(value) else value
    return function if isinstance(function, FunctionType) else None


def _is_compiled(value: Any) -> bool:
    return _is_from_numba(value) and hasattr(value, "py_func")


def _is_from_numba(value: Any) -> bool:
    return type(value).__module__.startswith("numba")


def compilers_refusal(error: Any) -> str:
    """If `error` is Numba's refusal to compile, put its many lines in one sentence."""
    if not (isinstance(error, Exception) and _is_from_numba(error)):
        return ""
    number, line = _refused_line(error)
    what = f"line {number}, `{line}`" if line else "it"
    if plain := re.search(r"Untyped global name '(\w+)'.*<class 'function'>", str(error)):
        return f"Numba cannot compile {what}, because `{plain[1]}` has no @njit above it."
    if line.startswith("print("):
        return f"Numba cannot compile {what}, so remove that line."
    return (
        f"Numba cannot compile {what}, so write that with arithmetic, if, min and max on single "
        "numbers."
    )


def _refused_line(error: Exception) -> tuple[int, str]:
    """Return the number and the text of the innermost line that is not Numba's own."""
    # Some errors have their place only in their text, as in "Raised from cell.py (6)".
    places = re.findall(r" (?:at|from) (.+?) \((\d+)[:)]", str(error))
    if place := getattr(error, "loc", None):
        places.append((place.filename, place.line or 0))
    for file, number in places:
        line = linecache.getline(file, int(number)).strip()
        if line and "numba" not in Path(file).parts:
            return int(number), line
    return 0, ""
