"""Plots in a web page of their own, which needs no network."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from plotly import graph_objects as go
from plotly.io import to_html
from plotly.offline import get_plotlyjs

_STYLE = "body { font: 15px system-ui, sans-serif; max-width: 1100px; margin: 2em auto }"
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)


def page(title: str, parts: Iterable[str], style: str = "") -> str:
    """Return a whole page with plotly in it. `title` is text, and `parts` are HTML."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(title)}</title><style>{_STYLE}\n{style}</style>"
        f"<script>{get_plotlyjs()}</script></head><body>{''.join(parts)}</body></html>"
    )


def drawn(
    figure: go.Figure | Mapping[str, Any], key: str | None = None, still: bool = False
) -> str:
    """Return a figure as a part of `page`. With a `key`, the HTML is the same each time.

    Plotly reads markup in a figure's texts, so escape what users typed.
    """
    options = {"displaylogo": False, "staticPlot": still, "responsive": not still}
    options["showSendToCloud"] = False  # its button would upload the dam's data
    html = to_html(
        figure, options, include_plotlyjs=False, full_html=False, validate=False, div_id=key
    )
    return str(html)
