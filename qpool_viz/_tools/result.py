"""What every result has in common: stable text, and a rich form in a notebook."""

import html


class Result:
    def _text(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._text()

    def _repr_html_(self) -> str | None:
        headline, _, rest = self._text().partition("\n")
        return (
            '<div style="border-left:3px solid #0072b2;padding:2px 12px">'
            f"<b>{html.escape(headline)}</b>"
            f'<pre style="white-space:pre-wrap;margin:4px 0">{html.escape(rest)}</pre></div>'
        )
