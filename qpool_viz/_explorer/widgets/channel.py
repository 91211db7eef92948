"""The protocol between a widget and its picture in the browser. channel.js is the other end.

The browser sends *requests*. A request is a message `{"request": name, "number": n, ...}`, whose
other entries are the arguments of the function that the widget gave its `Channel` under that
name. Numbers only rise.

The kernel sends *answers*. An answer is one JSON object with all that the picture shows, and with
`answered`, the number of the last request that the kernel has heard. It replaces the answer before
it, so a view that opens later needs only the newest. The ipywidgets controls and the widget's
methods cause answers too.

The explorer's requests are listed in `Explorer.__init__`. The browser draws a new pin itself, so
`pin` gets an answer only if the view has to move. It waits for the answer to one `move` before it
sends the next, and follows a brief answer with the request `complete`. `grab`, which has no answer,
says that a new drag of a slider begins.

The explorer's answer is a `Scene`, with these entries besides:
    code                     The Python for this view. It is empty in a brief answer, which comes
                             while a control moves and writes out only the pinned sum.
    problem                  Why the last entry was refused or altered.
    edited                   The input cell, if that entry was an edit.
    remarks                  A few words to write after a control, by its name.
    can_undo                 Whether the reader has a step to take back.
    revision                 Rises with each step that Undo takes back, for marking what changed.
    seen                     What the cells stand for. An `edit` sends back the one on screen.
    has_site                 Whether a link begins with the address of a site.
    to_copy, not_copied      After `copy` or `link`: the text, or why there is none.

The atlas has one request, `choose`. Its answer holds the `picture` and the `point` that is open,
and `is_working` while that picture is out of date.
"""

import json
from collections.abc import Callable
from typing import Any

import anywidget
import ipywidgets
import traitlets

from qpool_viz._explorer import assets
from qpool_viz._fingerprint import Fingerprint, as_metadata

Bundle = tuple[dict[str, Any], dict[str, Any]]


class Channel(ipywidgets.Widget):  # type: ignore[misc]
    """Carries the requests and the answers.

    The canvas cannot, because anywidget drops every update to a widget whose script took over two
    seconds to load. On a busy machine the picture would freeze.
    """

    # One string is far cheaper to send than nested lists, which ipywidgets would walk.
    answer = traitlets.Unicode().tag(sync=True)

    def __init__(self, **requests: Callable[..., object]) -> None:
        super().__init__()
        self._requests, self._answered = requests, 0
        self.on_msg(lambda _channel, message, _buffers: self._hear(**message))

    def answer_with(self, **entries: object) -> None:
        self.answer = json.dumps(entries | {"answered": self._answered}, separators=(",", ":"))

    def _hear(self, request: str, number: int, **arguments: object) -> None:
        self._answered = max(self._answered, number)
        self._requests[request](**arguments)


class Canvas(anywidget.AnyWidget):  # type: ignore[misc]
    _css = assets.stylesheet()
    channel = traitlets.Unicode().tag(sync=True)

    def __init__(self, module: str, channel: Channel) -> None:
        """Draw the channel's answers with `module`, a file in static/."""
        self._esm = assets.script(module)
        super().__init__(channel=f"anywidget:{channel.model_id}")


def with_picture(live: dict[str, Any], picture: str, found: Fingerprint, **view: object) -> Bundle:
    """Add what a saved notebook shows until it is run. notebook.js looks for the metadata.

    From `view`, the site makes an explorer that needs no Python.
    """
    return live | {"text/html": picture}, as_metadata(found, saved_as="text/html", **view)
