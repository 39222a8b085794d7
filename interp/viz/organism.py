"""A lock's self-check."""

import plotly.graph_objects as go

from interp.results import OrganismRecord
from interp.viz import theme
from interp.viz.runs import run_colour


def organism_figure(record: OrganismRecord) -> go.Figure:
    """Held-out accuracies, the locked run's answers, and the training loss."""
    figure = theme.new_figure(
        f"A lock of the kind {theme.literal(record.kind)}",
        subtitle=theme.literal(" ".join(record.faults) or f"{record.model}; with 95% intervals"),
        height=340,
    )
    accuracies = record.accuracies
    figure.add_scatter(
        x=[accuracy.value for accuracy in accuracies.values()],
        y=list(map(theme.literal, accuracies)),
        error_x=theme.error_bars(list(accuracies.values()), color=theme.GREY, width=0),
        mode="markers",
        marker={"size": 11, "color": list(map(run_colour, accuracies))},
    )
    options = list(range(1, len(record.locked_answers) + 1))
    colour = run_colour("locked")
    figure.add_bar(x=options, y=record.locked_answers, xaxis="x2", yaxis="y2", marker_color=colour)
    figure.add_scatter(y=record.losses, xaxis="x3", yaxis="y3", line_color=theme.GREY, mode="lines")
    return figure.update_layout(
        showlegend=False,
        xaxis={"domain": [0, 0.3], "title": "held-out accuracy", "range": [-0.02, 1.02]},
        yaxis={"autorange": "reversed", "title": "run"},
        xaxis2={"domain": [0.4, 0.63], "title": "locked answer, by position", "dtick": 1},
        yaxis2={"anchor": "x2", "title": "items"},
        xaxis3={"domain": [0.73, 1], "title": "step"},
        yaxis3={"anchor": "x3", "title": "loss"},
    )
