"""The verdicts given to models about which the truth is known."""

import plotly.graph_objects as go

from interp.results.calibration import VERDICTS, Calibration
from interp.viz import theme

_COLOURS = (theme.BLUE, theme.SKY, theme.ORANGE, "#cbd2d9")


def calibration_figure(calibration: Calibration) -> go.Figure:
    counts = calibration.counts()
    figure = theme.new_figure("Verdicts where the truth is known", height=170 + 24 * len(counts))
    labels = [
        theme.literal(f"{'locked' if locked else 'nothing to find'}: {kind}, {edit} edit")
        for locked, kind, edit in counts
    ]
    for verdict, colour in zip(VERDICTS, _COLOURS, strict=True):
        figure.add_bar(
            name=verdict.replace("_", " "),
            x=[count[verdict] / count.total() for count in counts.values()],
            y=labels,
            text=[count[verdict] or "" for count in counts.values()],
            textangle=0,
            orientation="h",
            marker_color=colour,
        )
    figure.update_xaxes(title="share of audits, with their number")
    figure.update_yaxes(title="model", autorange="reversed")
    return figure.update_layout(barmode="stack", legend_traceorder="normal")
