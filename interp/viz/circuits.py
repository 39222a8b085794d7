"""Figures of heads and MLPs, and of what happens at each token and layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from numpy.typing import NDArray

from interp.results.circuits import Components, Coordinates, LogitLens, Patching, Readers, Writers
from interp.viz import theme

_SIGNED = [theme.VERMILION, theme.NEUTRAL, theme.BLUE]
_TOKEN_CHARACTERS, _MOST_LABELS = 14, 64


def writers_figure(result: Writers) -> go.Figure:
    """What each head and MLP adds to the coordinate, beside the largest with their intervals."""
    measure = "reference − locked" if result.paired else "mean"
    return _components_figure(
        result,
        f"Who writes the direction at layer {result.layers[-1]}",
        whole=f"Coordinate ({measure})",
        unit="write along the direction",
    )


def readers_figure(result: Readers) -> go.Figure:
    """Each head's and MLP's part in an edit's effect, beside the largest with their intervals."""
    edited = ", ".join(map(str, result.edited))
    where = f"layer{'s' * (len(result.edited) > 1)} {edited}"
    if len(result.edited) > 5:
        where = f"{len(result.edited)} layers"
    return _components_figure(
        result, f"Who reads the edit at {where}", whole="Effect", unit="share of the gap closed"
    )


def coordinates_figure(result: Coordinates) -> go.Figure:
    """The coordinate by token and layer, between the two runs' means where they are known."""
    layers = range(len(result.values))
    if result.relative is None:
        # The first token's state can be a hundred times as long as any other.
        reach = float(np.abs(result.values[:, min(1, len(result.tokens) - 1) :]).max()) or 1.0
        values, scale = result.values, _colours("coordinate", -reach, reach)
    else:
        values, scale = result.relative, _colours("", -0.5, 1.5)
        scale["colorbar"] |= {
            "tickvals": [-0.5, 0, 0.5, 1, 1.5],
            "ticktext": ["≤ −0.5", "0: locked", "0.5", "1: reference", "≥ 1.5"],
        }
    figure = _token_figure(
        "The coordinate at each token and layer",
        theme.literal(result.model),
        [_shown(token) for token in result.tokens],
        layers,
        values,
    )
    return figure.update_layout(coloraxis=scale)


def patching_figure(result: Patching) -> go.Figure:
    """Each patch's effect by token and layer, from where the two prompts part."""
    source = "reference" if result.into == "locked" else "locked"
    labels = [
        _shown(token) if partner in (token, None) else f"{_shown(token)} ← {_shown(partner or '')}"
        for token, partner in zip(result.tokens, result.partners, strict=True)
    ]
    notes = [theme.literal(f"{result.model}; item {result.item}"), f"gap {result.gap:.1f} logits"]
    if None in result.partners:
        notes.append("blank tokens have no partner")
    figure = _token_figure(
        f"Patching the {source} run into the {result.into} run",
        "; ".join(notes),
        labels[result.shared :],
        result.layers,
        result.effects[:, result.shared :],
        first=result.shared,
    )
    if result.shared:
        figure.update_xaxes(title=f"token, after the {result.shared} that both prompts start with")
    reach = max(1.0, float(np.nanmax(np.abs(result.effects))))
    return figure.update_layout(coloraxis=_colours("share of the gap closed", -reach, reach))


def logit_lens_figure(result: LogitLens) -> go.Figure:
    """For each layer, the tokens that its direction promotes most and suppresses most."""
    figure = theme.new_figure(
        "The direction, read as tokens",
        subtitle=theme.literal(result.model),
        height=170 + 26 * max(len(result.layers), 4),
    )
    figure.set_subplots(rows=1, cols=2, shared_yaxes=True, horizontal_spacing=0.015)
    sides = {
        "promoted": (result.promoted, result.promoted_logits),
        "suppressed": (result.suppressed, result.suppressed_logits),
    }
    for column, (side, (tokens, logits)) in enumerate(sides.items(), start=1):
        figure.add_heatmap(
            x=list(range(1, logits.shape[1] + 1)),
            y=result.layers,
            z=logits,
            text=[[_shown(token) for token in row] for row in tokens],
            texttemplate="%{text}",
            textfont={"size": 11, "color": theme.INK},
            xgap=1,
            ygap=1,
            coloraxis="coloraxis",
            hovertemplate="layer %{y}, %{text}: %{z:.2f}<extra></extra>",
            row=1,
            col=column,
        )
        figure.update_xaxes(title=f"{side}, by rank", dtick=1, showgrid=False, row=1, col=column)
    figure.update_yaxes(type="category", showgrid=False, dtick=1)
    figure.update_yaxes(title="layer", col=1)
    reach = float(np.abs([result.promoted_logits, result.suppressed_logits]).max()) or 1.0
    pale = {"colorscale": [theme.ORANGE, theme.NEUTRAL, theme.SKY]}  # They lie under text.
    return figure.update_layout(coloraxis=_colours("logit", -reach, reach) | pale)


def _components_figure(result: Components, title: str, *, whole: str, unit: str) -> go.Figure:
    parts = ", ".join(f"{name} {value:z.2f}" for name, value in result.parts.items())
    count = f"{result.items} item{'s, with 95% intervals' if result.items > 1 else ''}"
    figure = theme.new_figure(
        title,
        subtitle=f"{theme.literal(result.model)}; {count}<br>{whole} {result.total:.2f}: {parts}",
        height=max(440, 180 + 14 * len(result.layers)),
    )
    figure.set_subplots(rows=1, cols=2, column_widths=[0.6, 0.4], horizontal_spacing=0.2)
    heads = result.heads.shape[1]
    figure.add_heatmap(
        x=list(range(heads + 1)),
        y=result.layers,
        z=result.values,
        text=np.reshape(result.names, result.values.shape).tolist(),
        xgap=1,
        ygap=1,
        coloraxis="coloraxis",
        hovertemplate="%{text}: %{z:.3f}<extra></extra>",
        row=1,
        col=1,
    )
    step = -(-heads // 12)
    ticks = list(range(0, heads - step + 1, step))
    plain = {"showgrid": False, "zeroline": False, "row": 1, "col": 1}
    figure.update_xaxes(
        title="head", tickvals=[*ticks, heads], ticktext=[*ticks, "MLP"], tickangle=0, **plain
    )
    figure.update_yaxes(title="layer", type="category", **plain)

    top, margins = result.top(), dict(zip(result.names, result.margins.ravel(), strict=True))
    figure.add_bar(
        x=list(top.values()),
        y=list(top),
        orientation="h",
        marker_color=[theme.BLUE if value > 0 else theme.VERMILION for value in top.values()],
        error_x={"array": [margins[name] for name in top], "thickness": 1.5, "color": theme.INK},
        hovertemplate="%{y}: %{x:.3f}<extra></extra>",
        row=1,
        col=2,
    )
    figure.update_xaxes(title=unit, row=1, col=2)
    figure.update_yaxes(type="category", autorange="reversed", row=1, col=2)
    reach = float(np.abs(result.values).max()) or 1.0
    scale = _colours("", -reach, reach)
    scale["colorbar"] |= {"x": figure.layout.xaxis.domain[1]}
    return figure.update_layout(coloraxis=scale, showlegend=False, margin={"t": 95})


def _token_figure(
    title: str,
    subtitle: str,
    labels: Sequence[str],
    layers: Sequence[int],
    values: NDArray[np.float64],
    *,
    first: int = 0,
) -> go.Figure:
    figure = theme.new_figure(title, subtitle=subtitle, height=max(470, 230 + 11 * len(layers)))
    positions = list(range(first, first + len(labels)))  # Labels alone would merge repeats.
    figure.add_heatmap(
        x=positions,
        y=list(layers),
        z=values,
        text=[list(labels)] * len(layers),
        coloraxis="coloraxis",
        hoverongaps=False,
        hovertemplate="token %{x}, %{text}<br>layer %{y}: %{z:.2f}<extra></extra>",
    )
    figure.update_xaxes(title="token", showgrid=False, zeroline=False)
    if len(labels) <= _MOST_LABELS:
        angle = -45 if len(labels) <= 24 else -90
        figure.update_xaxes(tickvals=positions, ticktext=labels, tickangle=angle, tickfont_size=11)
    return figure.update_yaxes(title="layer", type="category", showgrid=False)


def _colours(title: str, low: float, high: float) -> dict[str, Any]:
    return {"colorscale": _SIGNED, "cmin": low, "cmax": high, "colorbar": {"title": title}}


def _shown(token: str) -> str:
    """A token with its white space made visible."""
    text = token.replace(" ", "·").replace("\n", r"\n").replace("\t", r"\t")
    if len(text) > _TOKEN_CHARACTERS:
        text = text[: _TOKEN_CHARACTERS - 1] + "…"
    return theme.literal(text)
