"""Use an explorer as the browser does, with no browser: by its controls and its protocol."""

import ast
import json

import ipywidgets


def _channel(explorer):
    reference = explorer.children[-1].channel.replace("anywidget:", "IPY_MODEL_")
    return ipywidgets.widget_serialization["from_json"](reference, None)


def scene(explorer):
    """Return what the browser was last sent."""
    return json.loads(_channel(explorer).answer)


def ask(explorer, request, **details):
    content = {"request": request, "number": 0, **details}
    message = {"content": {"data": {"method": "custom", "content": content}}, "buffers": []}
    _channel(explorer).comm.handle_msg(message)


def controls_in(box):
    """List every control inside a widget, hidden or not."""
    if hasattr(box, "children"):
        return [control for child in box.children for control in controls_in(child)]
    return [box] if hasattr(box, "description") else []


def field(explorer, label):
    texts = (control for control in controls_in(explorer) if isinstance(control, ipywidgets.Text))
    return next(text for text in texts if text.description == label)


def type_into(explorer, label, text):
    field(explorer, label).value = text


def edit(explorer, index, text, seen=None):
    ask(explorer, "edit", index=index, text=text, seen=seen or scene(explorer)["seen"])


def pin(explorer, role, index, side=0, follow=False):
    ask(explorer, "pin", pin={"side": side, "role": role, "index": index}, follow=follow)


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
