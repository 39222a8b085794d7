"""A sweep's outcome against what was varied. Several seeds of one sweep are drawn side by side."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from interp.errors import InterpError
from interp.results import Interval, Sweep
from interp.viz import theme

_SYMBOLS = ("circle", "diamond", "square", "triangle-up", "cross", "x")


def sweep_figure(*sweeps: Sweep) -> go.Figure:
    """Recovery if there is a clear gap, or else accuracy, or without answers the KL removed."""
    if len({tuple(point.value for point in sweep.points) for sweep in sweeps}) > 1:
        raise InterpError("Seeds that are drawn together must have the same points; rename some.")
    first, measure = sweeps[0], measure_of(sweeps)
    over = theme.literal(first.over)
    names = [str(point.value).replace("_", " ") for point in first.points]
    named = any(isinstance(point.value, str) for point in first.points)
    figure = theme.new_figure(
        f"{measure[0].upper()}{measure[1:]} by {over.split(' (')[0]}",
        subtitle=caption(first),
        height=190 + (26 + 6 * len(sweeps)) * len(names) if named else 440,
    )
    if named:
        add_rows(figure, sweeps)
        figure.update_xaxes(title=measure, zeroline=False)
        figure.update_yaxes(
            title=over if len(sweeps) == 1 else over.split(" (")[0],
            tickvals=list(range(len(names))),
            ticktext=list(map(theme.literal, names)),
            range=[len(names) - 0.5, -0.5],
            zeroline=False,
        )
    else:
        add_curves(figure, sweeps)
        figure.update_xaxes(title=over, zeroline=False)
        figure.update_yaxes(title=measure, zeroline=False)
        if first.over == "pairs":
            figure.update_xaxes(type="log", tickvals=[point.value for point in first.points])
    for name, level in levels(sweeps).items():
        theme.mark(figure, level, name, vertical=named)
    legend = {"x": 1, "xanchor": "right", "y": 1, "yref": "container", "yanchor": "top"}
    return figure.update_layout(
        showlegend=len(sweeps) > 1, legend=legend, margin={"r": 80, "t": 95}
    )


def caption(sweep: Sweep) -> str:
    model = f"{sweep.model} + {sweep.adapter}" if sweep.adapter else sweep.model
    return f"{theme.literal(model)}; {sweep.items} items, with 95% intervals"


def measure_of(sweeps: Sequence[Sweep]) -> str:
    if all(point.recovery for sweep in sweeps for point in sweep.points):
        return "recovery"
    return "accuracy" if all(sweep.reference for sweep in sweeps) else "share of KL removed"


def add_rows(figure: go.Figure, sweeps: Sequence[Sweep]) -> None:
    for index, sweep in enumerate(sweeps):
        intervals = _intervals(sweep, measure_of(sweeps))
        figure.add_scatter(
            x=[interval.value for interval in intervals],
            y=np.arange(len(intervals)) + _offset(index, len(sweeps)) * 0.22,
            error_x=theme.error_bars(intervals, width=0),
            mode="markers",
            text=list(map(str, intervals)),
            hovertemplate="%{text}<extra></extra>",
            **style(sweep, index),
        )


def add_curves(figure: go.Figure, sweeps: Sequence[Sweep]) -> None:
    for index, sweep in enumerate(sweeps):
        intervals = _intervals(sweep, measure_of(sweeps))
        figure.add_scatter(
            x=[point.value for point in sweep.points],
            y=[interval.value for interval in intervals],
            error_y=theme.error_bars(intervals, width=3, thickness=1),
            mode="lines+markers",
            hovertemplate="%{x}: %{y:.2f}<extra></extra>",
            **style(sweep, index),
        )


def style(sweep: Sweep, index: int) -> dict[str, object]:
    colour = theme.PALETTE[index % len(theme.PALETTE)]
    return {
        "name": f"run {index + 1}" if sweep.seed is None else f"seed {sweep.seed}",
        "marker": {"size": 8, "color": colour, "symbol": _SYMBOLS[index % len(_SYMBOLS)]},
    }


def _offset(index: int, count: int) -> float:
    return (index - (count - 1) / 2) * min(1, 3 / count)


def _intervals(sweep: Sweep, measure: str) -> list[Interval]:
    field = measure if measure in ("recovery", "accuracy") else "kl_removed"
    return [getattr(point, field) for point in sweep.points]


def levels(sweeps: Sequence[Sweep]) -> dict[str, float]:
    if measure_of(sweeps) != "accuracy":
        return {"locked": 0, "reference": 1}
    sides = ("locked", "reference")
    return {side: float(np.mean([getattr(s, side).value for s in sweeps])) for side in sides}
