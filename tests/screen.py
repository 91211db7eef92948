"""Use an explorer as the browser does, with no browser."""

import ast
import json


def scene(explorer):
    """Return what the browser was last sent."""
    return json.loads(explorer._channel.scene)


def ask(explorer, request, **details):
    explorer._channel._handle_custom_msg({"request": request, **details}, [])


def type_into(explorer, name, text):
    explorer._controls.widgets[f"typed_{name}"].value = text


def edit(explorer, index, text):
    ask(explorer, "edit", index=index, text=text)


def pin(explorer, role, index, side=0, follow=False):
    ask(explorer, "pin", pin={"side": side, "role": role, "index": index}, follow=follow, number=1)


def pinned_window(explorer, side=0):
    shown = scene(explorer)
    panel, position = shown["panels"][side], 0
    for axis, at in zip(panel["output"]["axes"], shown["pin"]["index"], strict=True):
        position = position * len(axis) + axis.index(at)
    return panel["windows"][position]


def run_cell(code, names):
    """Run code as a notebook does, and return the value that the cell shows."""
    *statements, last = ast.parse(code).body
    exec(compile(ast.Module(statements, []), "cell", "exec"), names)
    return eval(compile(ast.Expression(last.value), "cell", "eval"), names)


def rerun(explorer):
    """Return the first runtime's output, as "Code for this view" computes it."""
    shown = run_cell(explorer.code, {})
    return shown[0] if isinstance(shown, tuple) else shown
