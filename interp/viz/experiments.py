"""Figures of the experiments. Each takes one result, or one for each of several seeds."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from interp.errors import InterpError
from interp.results import Comparison, Threshold, Transfer, Transport, Window
from interp.viz import theme
from interp.viz.sweep import levels, style, sweep_figure


def comparison_figure(*comparisons: Comparison) -> go.Figure:
    """The baselines, with what each needed."""
    figure = sweep_figure(*comparisons)
    rows = list(zip(*(comparison.points for comparison in comparisons), strict=True))
    columns = {
        field: [f"{np.mean([getattr(point, field) for point in row]):,.0f}" for row in rows]
        for field in ("pairs", "labels", "tokens")
    }
    return _with_columns(figure, columns)


def transport_figure(*transports: Transport) -> go.Figure:
    """Each map's recovery, with how far it leaves the states from the reference ones."""
    residuals = np.mean([[point.residual for point in one.points] for one in transports], axis=0)
    return _with_columns(sweep_figure(*transports), {"residual": [f"{r:.2g}" for r in residuals]})


def _with_columns(figure: go.Figure, columns: dict[str, list[str]]) -> go.Figure:
    beside = {"xref": "paper", "x": 1, "xanchor": "right", "showarrow": False}
    for index, (name, cells) in enumerate(columns.items(), 1):
        heading = {"yref": "paper", "y": 1, "yanchor": "bottom", "font_color": theme.GREY}
        figure.add_annotation(text=name, xshift=70 * index, **heading, **beside)
        for row, cell in enumerate(cells):
            figure.add_annotation(text=cell, y=row, xshift=70 * index, **beside)
    return figure.update_layout(margin={"r": 70 * len(columns) + 20})


def threshold_figure(*thresholds: Threshold) -> go.Figure:
    """The curve, with the point at which it closes half of the gap."""
    figure = sweep_figure(*thresholds)
    if crossings := [one.crossing for one in thresholds if one.crossing]:
        figure.add_scatter(
            name="half of the gap",
            x=[crossing.value for crossing in crossings],
            y=[sum(levels(thresholds).values()) / 2] * len(crossings),
            error_x=theme.error_bars(crossings, width=0),
            text=list(map(str, crossings)),
            mode="markers",
            marker={"color": theme.INK, "symbol": "x", "size": 9},
            hovertemplate="%{text}<extra></extra>",
        )
    return figure.update_layout(showlegend=True)


def window_figure(*windows: Window) -> go.Figure:
    """Recovery by layer, above the write profile and the clustering by answer."""
    first, figure = windows[0], sweep_figure(*windows)
    panels = {"writes": "write"} | ({} if first.clustering is None else {"clustering": "ρ"})
    for panel, (field, title) in enumerate(panels.items()):
        for index, window in enumerate(windows):
            figure.add_scatter(
                y=getattr(window, field),
                yaxis=f"y{panel + 2}",
                mode="lines+markers",
                showlegend=False,
                **style(window, index),
            )
        domain = ([0.27, 0.5], [0, 0.23])[panel] if len(panels) > 1 else [0, 0.5]
        figure.layout[f"yaxis{panel + 2}"] = {"title": title, "domain": domain, "zeroline": False}
    theme.mark(figure, first.last_write, "last write", vertical=True, side="left")
    if first.commit is not None:
        theme.mark(figure, first.commit, "commit", vertical=True, side="right")
    return figure.update_layout(
        title_text="Where one graft works",
        height=680,
        yaxis_domain=[0.54, 1],
        xaxis_anchor=f"y{len(panels) + 1}",
    )


def transfer_figure(*transfers: Transfer) -> go.Figure:
    """Recovery, detection and cosine for each source and target, as means over the seeds."""
    if len({tuple(transfer.layers) for transfer in transfers}) > 1:
        raise InterpError("Seeds that are drawn together must have the same cases; rename some.")
    first, names = transfers[0], list(map(theme.literal, transfers[0].layers))
    seeds = f"mean ± s.d. over {len(transfers)} seeds" if transfers[1:] else "hover for intervals"
    figure = theme.new_figure(
        "Transfer",
        subtitle=f"{theme.literal(first.model)}; {seeds}; a dash where a seed has no clear gap",
        height=240 + 52 * len(names),
    )
    panels = {"recovery": "recovery", "auroc": "detection (AUROC)", "cosine": "cosine"}
    for panel, (field, title) in enumerate(panels.items()):
        cells = list(zip(*([getattr(c, field) for c in t.cells] for t in transfers), strict=True))
        values = [[] if None in cell else [getattr(x, "value", x) for x in cell] for cell in cells]
        axis = panel + 1 if panel else ""
        figure.add_heatmap(
            z=_square([np.mean(cell) if cell else np.nan for cell in values]),
            text=_square(list(map(_summary, values))),
            customdata=_square(["<br>".join(str(x or "-") for x in cell) for cell in cells]),
            x=names,
            y=names,
            xaxis=f"x{axis}",
            zmin=0.5 if field == "auroc" else 0,
            zmax=1,
            colorscale=theme.PALE_SEQUENTIAL,
            showscale=False,
            xgap=2,
            ygap=2,
            texttemplate="%{text}",
            textfont={"size": 11},
            hovertemplate="%{y} to %{x}<br>%{customdata}<extra></extra>",
        )
        domain = [panel * 0.34, panel * 0.34 + 0.32]
        labels = {"title": "tested on", "type": "category", "tickangle": -40, "showgrid": False}
        figure.layout[f"xaxis{axis}"] = {"domain": domain, **labels}
        above = {"xref": "paper", "yref": "paper", "xanchor": "center", "yanchor": "bottom"}
        figure.add_annotation(text=title, x=np.mean(domain), y=1, showarrow=False, **above)
    figure.update_yaxes(title="fitted on", type="category", autorange="reversed", showgrid=False)
    return figure.update_layout(margin={"t": 100}, width=max(900, 200 + 135 * len(names)))


def _square(cells: Sequence[object]) -> list[list[object]]:
    """The cells go target by target, and a figure's rows are the sources."""
    side = round(len(cells) ** 0.5)
    return [list(cells[source::side]) for source in range(side)]


def _summary(values: Sequence[float]) -> str:
    if not values:
        return "–"
    return f"{np.mean(values):.2f}" + (f"<br>±{np.std(values, ddof=1):.2f}" if values[1:] else "")
