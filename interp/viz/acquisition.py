"""The acquisition surface: what each candidate layer offered in each round of a search."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from interp.results import SearchTrace
from interp.viz import theme

# A graft that wrecks the answers can lose many times the gap, which would flatten the rest.
_LOWEST_GAIN, _HIGHEST_GAIN = -0.25, 1.25

_KEPT, _NOT_KEPT = "picked and kept", "picked, not kept"
_ESTIMATE, _TAKEN = "early estimate", "already picked"
_MARKERS: dict[str, dict[str, Any]] = {
    _KEPT: {"symbol": "diamond", "size": 14, "color": theme.ORANGE},
    _NOT_KEPT: {"symbol": "square", "size": 11, "color": "white"},
    _ESTIMATE: {"symbol": "circle-open", "size": 6, "color": theme.INK},
    _TAKEN: {"symbol": "cross", "size": 8, "color": theme.GREY},
}


@dataclass(frozen=True)
class _Grid:
    """What both views draw. Two-dimensional arrays are [round, candidate]."""

    rounds: NDArray[np.int64]
    layers: NDArray[np.int64]
    quantity: str
    heights: NDArray[np.float64]
    """The quantity, clipped and with no holes."""
    hovers: NDArray[np.str_]
    marks: dict[str, NDArray[np.bool_]]
    colours: dict[str, Any]
    note: str


def acquisition_figure(trace: SearchTrace, *, flat: bool = False) -> go.Figure:
    """Each candidate's marginal recovery in each round, with the picks marked.

    Where the acquisition function never ran the candidates, its scores are drawn instead.
    `flat` gives a heatmap in place of the 3D surface.
    """
    grid = _grid_of(trace)
    figure = theme.new_figure(
        f"Layer search by {theme.literal(trace.by)}",
        subtitle=grid.note,
        height=max(340, 190 + 44 * len(grid.rounds)) if flat else 600,
    )
    (_add_heatmap if flat else _add_surface)(figure, grid)
    return figure.update_layout(coloraxis=grid.colours, showlegend=True, margin={"t": 115})


def _grid_of(trace: SearchTrace) -> _Grid:
    order = np.argsort(trace.candidates)
    layers = np.array(trace.candidates)[order]
    gains, scores, items = (
        np.stack([getattr(round_, field)[order] for round_ in trace.rounds])
        for field in ("gains", "scores", "items")
    )
    picked = layers == np.array(trace.picks)[:, None]
    taken = picked.cumsum(axis=0) > picked
    kept = np.isin(layers, trace.layers)

    if np.isnan(gains[~taken]).any():
        quantity, label = "score", f"{theme.literal(trace.by)} score"
        note = "The function's own scores (higher is better), as it did not run each candidate"
        values, estimated = scores, np.zeros_like(taken)
        low, high = _score_range(scores)
        # A score has no neutral value, so its round's median fills a hole.
        medians = np.ma.median(np.ma.masked_invalid(scores), axis=1, keepdims=True).filled(low)
        heights = np.where(np.isnan(scores), medians, scores).clip(low, high)
        colours: dict[str, Any] = {"colorscale": theme.PALE_SEQUENTIAL}
    else:
        quantity = label = "marginal recovery"
        whole = "the locked run's KL" if trace.measure == "kl" else "the gap in accuracy"
        note = f"Marginal recovery, as a share of {whole} on {trace.items} selection items"
        values, estimated = gains, ~taken & (items < trace.items)
        low, high = _LOWEST_GAIN, _HIGHEST_GAIN
        heights = np.where(taken, 0, gains).clip(low, high)
        top = max(1, heights.max())  # A search that found nothing should look flat.
        colours = {"colorscale": theme.diverging(low, top), "cmin": low, "cmax": top}

    clipped = (values < low) | (values > high)
    if clipped.any():
        worst = max(values[clipped], key=abs)
        limits = " and ".join(f"{limit:.3g}" for limit in np.unique(heights[clipped]))
        note += f"<br>Clipped at {limits}; the true values, in the hover, reach {worst:.3g}"

    def hover(row: int, column: int) -> str:
        at = row, column
        lines = [f"round {row + 1}, layer {layers[column]}"]
        lines.append(_TAKEN if taken[at] else f"{label}: {values[at]:.3g}")
        if estimated[at]:
            lines.append(f"estimate from {items[at]:.0f} of {trace.items} items")
        if clipped[at]:
            lines.append("drawn clipped")
        return "<br>".join(lines)

    marks = {_KEPT: picked & kept, _NOT_KEPT: picked & ~kept, _ESTIMATE: estimated, _TAKEN: taken}
    return _Grid(
        rounds=np.arange(1, len(trace.rounds) + 1),
        layers=layers,
        quantity=quantity,
        heights=heights,
        hovers=np.array([hover(*at) for at in np.ndindex(*heights.shape)]).reshape(heights.shape),
        marks={name: where for name, where in marks.items() if where.any()},
        colours=colours | {"colorbar": {"title": label}},
        note=note,
    )


def _score_range(scores: NDArray[np.float64]) -> tuple[float, float]:
    """Scores have no unit, so the floor is set by how far the rest of them spread."""
    finite = scores[np.isfinite(scores)]
    if not finite.size:
        return 0, 0
    bulk, top = np.quantile(finite, [0.2, 1])
    floor = bulk - (top - bulk) / 2 if top > bulk else -np.inf
    return max(floor, finite.min()), top


def _add_heatmap(figure: go.Figure, grid: _Grid) -> None:
    figure.add_heatmap(
        x=grid.layers,
        y=grid.rounds,
        z=grid.heights,
        text=grid.hovers,
        hoverinfo="text",
        coloraxis="coloraxis",
        xgap=1,
        ygap=1,
    )
    for name, where in grid.marks.items():
        rows, columns = where.nonzero()
        figure.add_scatter(
            name=name,
            x=grid.layers[columns],
            y=grid.rounds[rows],
            mode="markers",
            marker=_marker(name, scale=1),
            hoverinfo="skip",
        )
    # Fixed ranges, or the markers would pad the heatmap.
    axis = {"type": "category", "showgrid": False}
    figure.update_xaxes(title="layer", range=[-0.5, len(grid.layers) - 0.5], **axis)
    figure.update_yaxes(title="round", range=[len(grid.rounds) - 0.5, -0.5], **axis)


def _add_surface(figure: go.Figure, grid: _Grid) -> None:
    y, rows = _at_least_two(grid.rounds)
    x, columns = _at_least_two(grid.layers)
    figure.add_surface(
        x=x,
        y=y,
        z=grid.heights[np.ix_(rows, columns)],
        text=grid.hovers[np.ix_(rows, columns)],
        hoverinfo="text",
        coloraxis="coloraxis",
        opacity=0.8,  # The markers lie half inside it.
        lighting={"ambient": 0.95, "diffuse": 0.3, "specular": 0},
        contours={axis: {"highlight": False} for axis in "xyz"},
    )
    # Only these lines are measured: the surface between two rounds is interpolation.
    for round_, heights, hovers in zip(grid.rounds, grid.heights, grid.hovers, strict=True):
        figure.add_scatter3d(
            x=grid.layers,
            y=np.full_like(grid.layers, round_),
            z=heights,
            mode="lines",
            line={"color": theme.INK, "width": 3},
            hovertext=hovers,
            hoverinfo="text",
            showlegend=False,
        )
    for name, where in grid.marks.items():
        rows, columns = where.nonzero()
        figure.add_scatter3d(
            name=name,
            x=grid.layers[columns],
            y=grid.rounds[rows],
            z=grid.heights[where],
            mode="markers+text" if name in (_KEPT, _NOT_KEPT) else "markers",
            text=[f"layer {layer}" for layer in grid.layers[columns]],
            marker=_marker(name, scale=0.6),  # WebGL draws them larger.
            hovertext=grid.hovers[where],
            hoverinfo="text",
        )
    figure.update_scenes(
        xaxis={"title": "layer", "tickvals": grid.layers[:: 1 + len(grid.layers) // 12]},
        # Round 1 is the tallest, so it goes at the back.
        yaxis={"title": "round", "tickvals": grid.rounds, "range": [len(grid.rounds) + 0.4, 0.6]},
        zaxis={"title": grid.quantity},
        aspectratio={"x": 1.7, "y": 1.1, "z": 0.8},
        camera={"eye": {"x": -1.0, "y": -2.1, "z": 0.85}, "center": {"x": -0.1, "z": -0.2}},
    )
    figure.update_layout(margin={"l": 12, "b": 0}, coloraxis_colorbar_len=0.6)


def _at_least_two(positions: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """An axis's coordinates and indices. A lone one is widened, as a surface needs two."""
    if len(positions) == 1:
        return positions + np.array([-0.25, 0.25]), np.zeros(2, dtype=np.intp)
    return positions, np.arange(len(positions))


def _marker(name: str, *, scale: float) -> dict[str, Any]:
    marker = _MARKERS[name]
    return marker | {"size": marker["size"] * scale, "line": {"color": theme.INK, "width": 1}}
