"""The widgets that carry a picture to the browser, and its requests back."""

from typing import Any

import anywidget
import ipywidgets
import traitlets

from qpool_viz._explorer import assets

Bundle = tuple[dict[str, Any], dict[str, Any]]


class Channel(ipywidgets.Widget):  # type: ignore[misc]
    """Holds the traits that a canvas draws.

    They are not on the canvas itself, because anywidget drops every update to a widget whose
    script took over two seconds to load. On a busy machine the picture would freeze.
    """


class Canvas(anywidget.AnyWidget):  # type: ignore[misc]
    _css = assets.stylesheet()
    channel = traitlets.Unicode().tag(sync=True)

    def __init__(self, module: str, channel: Channel) -> None:
        """Draw with `module`, which exports `render(model, el)` and is given the channel."""
        self._esm = assets.widget_script(module)
        super().__init__(channel=channel.model_id)


def with_picture(live: dict[str, Any], picture: str) -> Bundle:
    """Add what a saved notebook shows until it is run. notebook.js looks for the metadata."""
    return live | {"text/html": picture}, {"qpool_viz": {"saved_as": "text/html"}}
