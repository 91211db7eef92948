"""One HTML page that explores a pool with no kernel and no network."""

import base64
import gzip
import html
import itertools
import json
import math
from collections.abc import Collection
from string import Template
from typing import Any

import numpy as np

from qpool_viz._explorer import assets
from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.settings import FIRST_ONLY, HOLD, USUAL_CONTROLS, change
from qpool_viz._explorer.scene.state import State, written
from qpool_viz.pools import kind_of

_CHOICES: dict[str, list[Any]] = {
    "output_size": [1, 2, 3, 4, 5, 6],
    "kernel_size": [1, 2, 3, 4, 5],
    "stride": [1, 2, 3, 4],
    "padding": [0, 1, 2, 3],
    "ceil_mode": [False, True],
    "count_include_pad": [False, True],
}
CONTROLS = (*_CHOICES, "zero_point")  # those that a page can have
_MOST_SCENES = 250


def offline_page(state: State, title: str, controls: Collection[str]) -> str:
    about = f"This page opens on {state.describe()}. Runtime: {state.dialect.label}"
    if state.has_two_pools and state.changes:
        about += f". The second pool has {written(state.changes, state.changes)}"
    elif state.versus:
        about += f" versus {state.versus.label}"
    about += "."
    if state.values.quant:
        about += f" A new zero point keeps the {HOLD[state.keep_codes]}."
    return Template(assets.read("page.html")).substitute(
        title=html.escape(title or f"{kind_of(state.pool).capitalize()} pooling"),
        about=html.escape(about),
        style=assets.stylesheet(),
        data=packed_scenes(state, controls),
        script=assets.script("page.js"),
    )


def packed_scenes(state: State, controls: Collection[str] = USUAL_CONTROLS) -> str:
    """Work out every position of some controls, so that page.js needs no arithmetic."""
    offered = _controls(state, controls)
    scenes = []
    for settings in itertools.product(*(choices for choices, _ in offered.values())):
        varied = state
        for name, value in zip(offered, settings, strict=True):
            varied = change(varied, name, value)
        scenes.append(build_scene(varied))
    described = [
        {
            "name": name,
            "choices": [str(c) for c in choices],
            "chosen": choices.index(chosen),
            "remark": FIRST_ONLY * (name in state.changes),
        }
        for name, (choices, chosen) in offered.items()
    ]
    data = json.dumps({"controls": described, "scenes": scenes}, separators=(",", ":"))
    return base64.b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode()


def settings_text(state: State, controls: Collection[str]) -> str:
    """Say where the controls stand, for a still picture."""
    shared = [name for name in controls if name not in state.changes]
    return ", ".join(f"{name}={now}" for name, (_, now) in _controls(state, shared).items())


def _controls(state: State, names: Collection[str]) -> dict[str, tuple[list[Any], Any]]:
    """Return the choices of those controls that a page can have, and the choice in force."""
    settings = vars(state.pool)
    controls = {
        name: (choices + [settings[name]] * (settings[name] not in choices), settings[name])
        for name, choices in _CHOICES.items()
        if name in settings
    }
    if quant := state.values.quant:
        limits = np.iinfo(state.values.dtype)
        spread = range(limits.min, limits.max, (limits.max + 1 - limits.min) // 4)
        if list(names) == ["zero_point"] and limits.bits == 8:  # alone, it has room for every step
            return {"zero_point": (list(range(limits.min, limits.max + 1)), quant.zero_point)}
        controls["zero_point"] = sorted({*spread, limits.max, quant.zero_point}), quant.zero_point
    offered = {name: controls[name] for name in names if name in controls}
    while math.prod(len(choices) for choices, _ in offered.values()) > _MOST_SCENES:
        offered.popitem()
    return offered
