"""One HTML page that explores a pool with no kernel and no network."""

import base64
import gzip
import html
import itertools
import json
from collections.abc import Collection
from string import Template
from typing import Any

import numpy as np

from qpool_viz._explorer import assets
from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.settings import change
from qpool_viz._explorer.scene.state import State
from qpool_viz.pools import kind_of

_CHOICES: dict[str, list[Any]] = {
    "output_size": [1, 2, 3, 4, 5, 6],
    "padding": [0, 1, 2, 3],
    "ceil_mode": [False, True],
    "count_include_pad": [False, True],
}
CONTROLS = (*_CHOICES, "zero_point")


def offline_page(state: State, title: str) -> str:
    return Template(assets.read("page.html")).substitute(
        title=html.escape(title or f"{kind_of(state.pool).capitalize()} pooling"),
        about=html.escape(_about(state)),
        style=assets.stylesheet(),
        data=packed_scenes(state),
        script=assets.script("page.js"),
    )


def packed_scenes(state: State, controls: Collection[str] = CONTROLS) -> str:
    """Work out every position of some controls, so that page.js needs no arithmetic."""
    offered = {name: each for name, each in _controls(state).items() if name in controls}
    scenes = []
    for settings in itertools.product(*(choices for choices, _ in offered.values())):
        varied = state
        for name, value in zip(offered, settings, strict=True):
            varied = change(varied, name, value)
        scenes.append(build_scene(varied))
    described = [
        {"name": name, "choices": [str(c) for c in choices], "chosen": choices.index(chosen)}
        for name, (choices, chosen) in offered.items()
    ]
    data = json.dumps({"controls": described, "scenes": scenes}, separators=(",", ":"))
    return base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode()


def _controls(state: State) -> dict[str, tuple[list[Any], Any]]:
    """Return each control's choices, and the one in force."""
    settings = vars(state.pool)
    controls = {
        name: (choices + [settings[name]] * (settings[name] not in choices), settings[name])
        for name, choices in _CHOICES.items()
        if name in settings
    }
    if quant := state.values.quant:
        limits = np.iinfo(state.values.dtype)
        spread = range(limits.min, limits.max, (limits.max + 1 - limits.min) // 4)
        controls["zero_point"] = sorted({*spread, limits.max, quant.zero_point}), quant.zero_point
    return controls


def _about(state: State) -> str:
    """State every setting that has no control on the page."""
    values, own = state.values, state.own_out_quant
    fixed = {k: v for k, v in vars(state.pool).items() if k not in _CHOICES and v is not None}
    if values.quant:
        fixed["scale"] = np.float32(values.quant.scale)
    for part in ("scale", "zero_point") if own else ():
        value = np.float32(own.scale) if own and part == "scale" else vars(own)[part]
        fixed[f"output {part}"] = "as the input's" if part in state.out_follows else value
    settings = "".join(f", {name.replace('_', ' ')} {value!s}" for name, value in fixed.items())
    runtimes = state.dialect.label + (f" versus {state.rival.label}" if state.rival else "")
    held = "codes" if state.keep_codes else "real values"
    about = f"Input {values.dtype} {values.layout.shape}{settings}. Runtime: {runtimes}."
    return about + f" Moving the zero point keeps the {held}." * bool(values.quant)
