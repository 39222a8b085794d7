"""Figures of the directions' geometry: their overlap across layers, and their stability."""

import textwrap

import plotly.graph_objects as go

from interp.errors import InterpError
from interp.results import Superposition
from interp.viz import theme

# In pixels. The figure has a fixed size, so that each heatmap is square and its caption fits.
_PANEL, _GAP, _ENERGY_HEIGHT = 310, 80, 150
_MARGIN = {"l": 70, "r": 100, "t": 125, "b": 60}
_NAME_CHARACTERS = 38


def superposition_figure(*results: Superposition) -> go.Figure:
    """The |cos| heatmap above the singular-value energy, one column a model, on shared scales."""
    if not results:
        raise InterpError("There is nothing to draw; pass at least one Superposition.")
    width = len(results) * (_PANEL + _GAP) - _GAP
    height = _PANEL + _GAP + _ENERGY_HEIGHT
    figure = theme.new_figure("Superposition", height=height + _MARGIN["t"] + _MARGIN["b"])
    figure.set_subplots(
        rows=2,
        cols=len(results),
        row_heights=[_PANEL, _ENERGY_HEIGHT],
        horizontal_spacing=_GAP / width,
        vertical_spacing=_GAP / height,
    )
    for column, result in enumerate(results, start=1):
        _add_overlap(figure, result, column)
        _add_energy(figure, result, column)
    tallest = max(result.energy.max() for result in results)
    figure.update_yaxes(range=[0, 1.08 * tallest], row=2)
    colourbar = {"title": "|cos|", "y": 1, "yanchor": "top", "len": _PANEL / height, "ypad": 0}
    return figure.update_layout(
        width=width + _MARGIN["l"] + _MARGIN["r"],
        margin=_MARGIN,
        showlegend=False,
        coloraxis={"colorscale": theme.SEQUENTIAL, "cmin": 0, "cmax": 1, "colorbar": colourbar},
    )


def stability_figure(result: Superposition) -> go.Figure:
    """By layer, how well directions fitted on two halves of the pairs agree."""
    figure = theme.new_figure(
        "Split-half stability", subtitle=theme.literal(result.model), height=320
    )
    figure.add_scatter(
        x=result.layers,
        y=result.stability,
        mode="lines+markers",
        hovertemplate="layer %{x}: %{y:.2f}<extra></extra>",
    )
    figure.update_xaxes(title="layer", type="category")
    return figure.update_yaxes(
        title="cosine between halves", range=[min([0, *result.stability]) - 0.05, 1.05]
    )


def _add_overlap(figure: go.Figure, result: Superposition, column: int) -> None:
    cell = {"row": 1, "col": column}
    figure.add_heatmap(
        x=result.layers,
        y=result.layers,
        z=result.abs_cos,
        coloraxis="coloraxis",
        hovertemplate="layers %{x} and %{y}: |cos| %{z:.2f}<extra></extra>",
        **cell,
    )
    axis = {"title": "layer", "type": "category", "dtick": _tick_step(len(result.layers))}
    figure.update_xaxes(**axis, **cell)
    figure.update_yaxes(**axis, autorange="reversed", **cell)
    figure.add_annotation(
        text=_caption(result),
        xref="x domain",
        yref="y domain",
        x=0,
        y=1.02,
        xanchor="left",
        yanchor="bottom",
        align="left",
        showarrow=False,
        **cell,
    )


def _add_energy(figure: go.Figure, result: Superposition, column: int) -> None:
    cell = {"row": 2, "col": column}
    figure.add_bar(
        x=list(range(1, len(result.energy) + 1)),
        y=result.energy,
        marker_color=theme.BLUE,
        hovertemplate="singular value %{x}: %{y:.1%} of the energy<extra></extra>",
        **cell,
    )
    step = _tick_step(len(result.energy))
    figure.update_xaxes(title="singular value, largest first", tick0=1, dtick=step, **cell)
    figure.update_yaxes(title="share of energy", **cell)


def _caption(result: Superposition) -> str:
    name = textwrap.wrap(result.model, _NAME_CHARACTERS)
    if len(name) > 2:
        # A long name is usually a path, whose end tells the models apart.
        name = ["…" + result.model[1 - _NAME_CHARACTERS :]]
    rank = result.null_effective_rank
    return "<br>".join(
        [
            *(f"<b>{theme.literal(line)}</b>" for line in name),
            f"effective rank <b>{result.effective_rank:.1f}</b> of {len(result.layers)}; "
            f"null {rank.value:.1f} [{rank.low:.1f}, {rank.high:.1f}]",
            f"mean |cos| <b>{result.mean_abs_cos:.2f}</b>; null {result.null_mean_abs_cos}",
        ]
    )


def _tick_step(count: int) -> int:
    """Whole steps that leave at most ten labels on a panel."""
    return (count + 9) // 10
