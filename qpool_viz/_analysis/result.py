"""What every result has in common: stable text, and a rich form in a notebook."""

import html

from qpool_viz._display.pictures.picture import draw_state, png_bundle
from qpool_viz._display.scene.state import State


class Result:
    def _text(self) -> str:
        raise NotImplementedError

    def _illustration(self) -> State | None:
        """Return what to picture under the text in a notebook."""
        return None

    def __repr__(self) -> str:
        return self._text()

    def _repr_html_(self) -> str:
        headline, _, rest = self._text().partition("\n")
        style = "white-space:pre-wrap;word-break:normal;margin:4px 0;line-height:1.5"
        body = f'<pre style="{style}">{html.escape(rest)}</pre>'
        return (
            '<div style="border-left:3px solid #56b4e9;padding:2px 12px">'
            f"<b>{html.escape(headline)}</b>{body if rest else ''}</div>"
        )

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data as publish

        publish({"text/plain": repr(self), "text/html": self._repr_html_()})
        if state := self._illustration():
            publish(*png_bundle(draw_state(state), "A picture of the case above."))
