"""One look for every figure. It is set on each figure, so plotly's default stays the user's."""

import html
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from interp.results import Interval

# Okabe and Ito's palette, whose colours stay apart under each kind of colour blindness.
BLUE = "#0072b2"
SKY = "#56b4e9"
GREEN = "#009e73"
ORANGE = "#e69f00"
VERMILION = "#d55e00"
PURPLE = "#cc79a7"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE)

INK = "#1f2933"
GREY = "#6b7580"
FAINT = "#e4e7eb"
NEUTRAL = "#eef0f2"

SEQUENTIAL = "Viridis"
PALE_SEQUENTIAL = [NEUTRAL, SKY, BLUE]
"""For values that lie under dark marks and labels."""

_AXIS = {
    "gridcolor": FAINT,
    "zerolinecolor": GREY,
    "zerolinewidth": 1,
    "automargin": True,
    "title": {"standoff": 10, "font": {"size": 14}},
}
_SCENE_AXIS = {"gridcolor": "#cbd2d9", "showspikes": False, "tickangle": 0}
_COLOURBAR = {"thickness": 14, "outlinewidth": 0, "title": {"side": "right"}}

_TEMPLATE = {
    "layout": {
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": INK},
        "colorway": PALETTE,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 70, "r": 30, "t": 80, "b": 60},
        "title": {
            "x": 0,
            "y": 1,
            "yanchor": "top",
            "pad": {"l": 12, "t": 16},
            "font": {"size": 17},
            "subtitle": {"font": {"size": 13, "color": GREY}},
        },
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hoverlabel": {"bgcolor": "white", "align": "left", "font": {"color": INK}},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "scene": {"xaxis": _SCENE_AXIS, "yaxis": _SCENE_AXIS, "zaxis": _SCENE_AXIS},
        "coloraxis": {"colorbar": _COLOURBAR},
    }
}


def new_figure(title: str, *, height: int, subtitle: str = "") -> go.Figure:
    """An empty figure in the theme."""
    heading = {"text": title, "subtitle": {"text": subtitle}}
    return go.Figure(layout={"template": _TEMPLATE, "title": heading, "height": height})


def error_bars(intervals: Sequence[Interval], **style: Any) -> dict[str, Any]:
    """A trace's `error_x` or `error_y`."""
    above = [interval.high - interval.value for interval in intervals]
    below = [interval.value - interval.low for interval in intervals]
    return {"array": above, "arrayminus": below, "thickness": 1.5, **style}


def mark(figure: go.Figure, at: float, name: str, *, vertical: bool, side: str = "center") -> None:
    """A dashed line across the plot, named in the margin."""
    line = {"type": "line", "layer": "below", "line": {"color": GREY, "dash": "dash", "width": 1.5}}
    label = {"text": name, "showarrow": False, "font_color": GREY}
    if vertical:
        anchor = {"left": "right", "right": "left"}.get(side, side)
        figure.add_shape(x0=at, x1=at, y0=0, y1=1, yref="paper", **line)
        figure.add_annotation(x=at, y=1, yref="paper", xanchor=anchor, yanchor="bottom", **label)
    else:
        figure.add_shape(y0=at, y1=at, x0=0, x1=1, xref="paper", **line)
        figure.add_annotation(y=at, x=1, xref="paper", xanchor="left", **label)


def diverging(low: float, high: float) -> list[tuple[float, str]]:
    """A colour scale from `low` < 0 to `high` > 0 that is neutral at 0."""
    zero = low / (low - high)
    return [(0, VERMILION), (zero, NEUTRAL), ((zero + 1) / 2, SKY), (1, BLUE)]


def literal(text: str) -> str:
    """Text that plotly shows as typed. It would read tags, `$…$` as TeX and `%{…}` as a field."""
    return html.escape(text, quote=False).replace("$", "&#36;").replace("%", "&#37;")
