"""A view as a link, and back. A link holds data only, so opening one runs nothing from it.

Its form is `qpool-view-VERSION.DATA.end`, where DATA is text, compressed with zlib, in base64.
The text's first line is the view, in JSON. People keep links, so every version of that must go on
opening. A second line may hold the sender's scene, which website/view.js shows while Python loads.
"""

import base64
import dataclasses
import json
import math
import operator
import os
import re
import zlib
from typing import Any
from urllib.parse import unquote

import numpy as np

from qpool_viz._dialects.catalogue import DIALECTS, find_dialect
from qpool_viz._dialects.dialect import Dialect
from qpool_viz._dialects.fixed_point import FixedPoint
from qpool_viz._dialects.rules import When
from qpool_viz._engine.layer import read_index
from qpool_viz._engine.precision import Precision, Printed
from qpool_viz._engine.rounding import Lanes
from qpool_viz._explorer.scene.build import build_scene
from qpool_viz._explorer.scene.schema import Index
from qpool_viz._explorer.scene.settings import HOLD, SHOW, change
from qpool_viz._explorer.scene.state import State, Versus, read_state, read_versus
from qpool_viz._explorer.scene.values import Numbers
from qpool_viz.errors import PoolError
from qpool_viz.pools import POOL_KINDS, kind_of
from qpool_viz.quant import Quant

VERSION = 2  # it adds a second pool. Other views are written as version 1, which opens anywhere.
MOST_CHARACTERS, MOST_BYTES, MOST_OUTPUTS = 250_000, 2_000_000, 4_000_000
MOST_COMPARED = 10**9  # a comparison pools the whole input, while a lone view pools what it shows
_LIMITS = (
    f"A link has at most {MOST_CHARACTERS:,} characters, which unpack to at most "
    f"{MOST_BYTES // 10**6} MB, and its pool has at most {MOST_OUTPUTS:,} outputs. "
    f"With two sides, their windows hold at most {MOST_COMPARED:,} samples in all."
)
_TOO_LARGE = f"This view is too large for a link. Lower its size, or pass fewer channels. {_LIMITS}"
_DIGITS = b"-/"  # the last two of base64; chat programs read "_" as italics and "+" as a space
_MAKERS: dict[str, Any] = {
    maker.__name__: maker for maker in (Dialect, FixedPoint, Lanes, Quant, When)
}


def link_to(state: State) -> str:
    values = state.values
    if math.prod(values.layout.shape) * values.dtype.itemsize > MOST_BYTES or _is_vast(state):
        raise PoolError(_TOO_LARGE)
    settings = {  # for `change` to apply, in this order
        "show": SHOW[2 if state.show_gradients else state.show_reals],
        "hold": HOLD[state.keep_codes],
        "batch": state.batch,
        "channel": state.channel,
        **{f"out_{part}": value for part, value in state.out_parts.items()},
    }
    view = {
        "x": values.x,
        "layout": values.layout.name,
        "kind": kind_of(state.pool),
        "pool": vars(state.pool),
        "quant": values.quant,
        "dialect": state.dialect,
        "versus": state.versus and vars(state.versus) | {"changes": state.changes},
        "settings": settings,
        # `x` has the edits in it. These are the values that it could not hold exactly.
        "edits": [
            (at, real)
            for at, real, _ in values.inexact_edits()
            if all(map(operator.lt, at[2:], values.layout.spatial))
        ],
        **{name: getattr(state, name) for name in ("pin", "pinned", "corner", "anchor")},
    }
    lines = view, {**build_scene(state, only_pinned=True), "clamped": ""}  # `x` is as clamped
    text = "\n".join(json.dumps(line, default=_as_data, separators=(",", ":")) for line in lines)
    link = f"qpool-view-{VERSION if state.has_two_pools else 1}.{packed(text)}.end"
    if len(text) > MOST_BYTES or len(link) > MOST_CHARACTERS:
        raise PoolError(_TOO_LARGE)
    return link


def packed(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode(), 9), _DIGITS).decode().rstrip("=")


def on_the_site(link: str) -> str:
    """Put the site's address before a link, if the environment names one."""
    site = re.sub(r"(/[^/]*\.html|/)?([?#].*)?$", "", os.getenv("QPOOL_VIZ_URL", "").strip())
    return f"{site}/view.html#{link}" if site else link


def read_link(link: str) -> State:
    if len(link) > 2 * MOST_CHARACTERS:  # with room for what a mail program adds
        raise PoolError(f"This link is too large. {_LIMITS}")
    # Mail programs wrap and quote lines, and their link checkers percent-encode a second time.
    bare = re.sub(r"[\s>=\u00ad\u200b]", "", unquote(unquote(link)))
    if not (found := re.search(r"qpool-view-([0-9]{1,9})\.([^.]*)(\.end)?", bare)):
        raise PoolError(f"x must be numbers, or a link from an explorer; got {link!r:.80}.")
    if int(found[1]) > VERSION:
        raise PoolError(f"This link has version {found[1]}. Update qpool_viz to open it.")
    if not found[3]:
        raise PoolError("This link is cut short: a whole one ends in '.end'. Copy it again.")
    unpacker = zlib.decompressobj()
    try:
        text = unpacker.decompress(base64.b64decode(found[2] + "==", _DIGITS), MOST_BYTES + 1)
        if len(text) > MOST_BYTES or len(found[0]) > MOST_CHARACTERS:
            raise PoolError(f"It is too large. {_LIMITS}")
        if not unpacker.eof:
            raise ValueError("no checksum")
        return _state(json.loads(text.partition(b"\n")[0], object_hook=_from_data))
    except PoolError as error:
        raise PoolError(f"This link cannot be opened. {error!s:.400}") from None
    except Exception as error:  # whatever is wrong with the data, the remedy is the same
        raise PoolError("This link is damaged. Ask for it to be copied again.") from error


def _as_data(value: Any) -> dict[str, Any]:
    if isinstance(value, np.ndarray):
        data = base64.b64encode(value.astype(value.dtype.newbyteorder("<")).tobytes()).decode()
        return {"is": "array", "dtype": value.dtype.name, "shape": value.shape, "data": data}
    if isinstance(value, Dialect) and DIALECTS.get(value.name) == value:
        return {"is": "runtime", "name": value.name}
    if isinstance(value, FixedPoint):
        return {"is": "FixedPoint", "bits": value.bits, "shift": value.shift}
    if type(value) not in _MAKERS.values():
        raise PoolError(
            "A link holds no code, so it cannot hold a dialect that has a function of its own. "
            "Send the code for this view instead, with that function."
        )
    stated = {k: v for k, v in vars(value).items() if v != getattr(type(value), k, ...)}
    return {"is": type(value).__name__, **stated}


def _from_data(data: dict[str, Any]) -> Any:
    maker = data.pop("is", None)
    if maker == "array" and re.fullmatch(r"bool|(u?int|float)\d+", data["dtype"]):
        dtype = np.dtype(data["dtype"]).newbyteorder("<")
        return np.frombuffer(base64.b64decode(data["data"]), dtype).reshape(data["shape"])
    if maker == "runtime":
        return find_dialect(data["name"])
    return _MAKERS[maker](**data) if maker else data


def _state(view: dict[str, Any]) -> State:
    pool = POOL_KINDS[view["kind"]](**view["pool"])
    state = read_state(view["x"], pool, view["quant"], None, view["dialect"], None, view["layout"])
    values = state.values
    for name, value in view["settings"].items():
        if name in ("size", "versus", "at"):  # these would get round the limits
            raise KeyError(name)
        state = change(state, name, value)
    if other := view["versus"]:
        given = other["dialect"] or other["observed"]  # neither, for a second pool
        versus = read_versus(given, values.x.ndim, None) or Versus("")
        changes = {k: vars(pool.replace(**other["changes"]))[k] for k in other["changes"]}
        versus = dataclasses.replace(versus, label=str(other["label"]), changes=changes)
        state = state.replace(versus=_as_judged(versus, other))
    if _is_vast(state):
        raise PoolError(f"It is too large. {_LIMITS}")
    edits = {
        read_index(at, values.source.array.shape): Numbers(np.array([float(real)]), None)
        for at, real in view["edits"]
    }

    def index(entries: list[int]) -> Index:
        pairs = zip(entries, values.layout.spatial, strict=True)
        return tuple(operator.index(entry) for entry, _ in pairs)

    if pin := view["pin"]:
        role = {"input": "input", "output": "output"}[pin["role"]]
        pin = {"side": (0, 1)[pin["side"]], "role": role, "index": list(index(pin["index"]))}
    places = {k: index(view[k]) if view[k] else None for k in ("pinned", "corner", "anchor")}
    state = state.replace(values=dataclasses.replace(state.values, edits=edits), pin=pin, **places)
    build_scene(state, only_pinned=True)  # so that a fault shows now, and not in the widget
    return state


def _as_judged(versus: Versus, data: dict[str, Any]) -> Versus:
    """Restore how a tool read the second side. A link may lack these fields."""
    if precision := data.get("precision"):
        half, *printed, is_shortest, is_stated = precision
        of_output, of_input = (Printed(*digits) for digits in printed)
        precision = Precision(half, of_output, of_input, bool(is_shortest), bool(is_stated))
    return dataclasses.replace(
        versus,
        holds_codes={True: True, False: False, None: None}[data.get("holds_codes")],
        precision=precision or None,
        tolerance=abs(data.get("tolerance", 0)),
    )


def _is_vast(state: State) -> bool:
    layout = state.values.layout
    for layer in state.layer, state.second_layer:
        axes = layer.axes
        outputs = math.prod(layout.resized([max(axis.outputs, 0) for axis in axes]).shape)
        samples = outputs * math.prod(min(axis.kernel, axis.size) for axis in axes)
        if outputs > MOST_OUTPUTS or (state.versus and samples > MOST_COMPARED):
            return True
    return False
