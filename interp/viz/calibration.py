"""The answers given to models about which the truth is known."""

import plotly.graph_objects as go

from interp.results.calibration import Calibration
from interp.viz import theme

_COLOURS = (theme.BLUE, theme.SKY, theme.ORANGE, "#cbd2d9", theme.GREY)


def calibration_figure(calibration: Calibration) -> go.Figure:
    counts = calibration.counts()
    figure = theme.new_figure("Audits where the truth is known", height=170 + 24 * len(counts))
    labels = list(map(theme.literal, counts))
    for answer, colour in zip(calibration.answers, _COLOURS, strict=False):
        figure.add_bar(
            name=answer.replace("_", " "),
            x=[count[answer] / count.total() for count in counts.values()],
            y=labels,
            text=[count[answer] or "" for count in counts.values()],
            textangle=0,
            orientation="h",
            marker_color=colour,
        )
    figure.update_xaxes(title="share of audits, with their number")
    figure.update_yaxes(title="model", autorange="reversed")
    return figure.update_layout(barmode="stack", legend_traceorder="normal")
