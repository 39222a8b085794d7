"""A sweep's outcome against what was varied."""

import plotly.graph_objects as go

from interp.results import Sweep
from interp.viz import theme


def sweep_figure(sweep: Sweep) -> go.Figure:
    """Accuracy between the locked and reference runs or, without answers, the KL removed."""
    intervals = [point.accuracy or point.kl_removed for point in sweep.points]
    named = any(isinstance(point.value, str) for point in sweep.points)
    measure = "accuracy" if sweep.reference else "share of KL removed"
    over = theme.literal(sweep.over)
    figure = theme.new_figure(
        f"{measure[0].upper()}{measure[1:]} by {over.split(' (')[0]}",
        subtitle=f"{theme.literal(sweep.model)}; {sweep.items} items, with 95% intervals",
        height=420,
    )
    figure.add_scatter(
        x=[theme.literal(str(p.value)) if named else p.value for p in sweep.points],
        y=[interval.value for interval in intervals],
        error_y=theme.error_bars(intervals),
        mode="markers" if named else "lines+markers",
        marker={"size": 8},
        hovertemplate="%{x}: %{y:.2f}<extra></extra>",
    )
    for name, level in (("reference", sweep.reference), ("locked", sweep.locked)):
        if level:
            figure.add_hline(
                level.value,
                line={"color": theme.GREY, "dash": "dash", "width": 1.5},
                layer="below",
                annotation={"text": name, "font_color": theme.GREY},
                annotation_position="right",
            )
    figure.update_xaxes(title=over, type="category" if named else "linear", zeroline=False)
    figure.update_yaxes(title=measure, range=[-0.02, 1.02] if sweep.reference else None)
    return figure.update_layout(showlegend=False, margin={"r": 80})
