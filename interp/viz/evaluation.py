"""Figures of an evaluation: how often each run was right, and what it answered."""

import plotly.graph_objects as go

from interp.results import Evaluation
from interp.viz import theme
from interp.viz.runs import run_colour, run_label, runs_of


def accuracy_figure(evaluation: Evaluation) -> go.Figure:
    """Each run's and control's accuracy with its interval, against the chance line."""
    runs = runs_of(evaluation)
    in_sample = f"; {evaluation.in_sample} are in-sample" if evaluation.in_sample else ""
    figure = theme.new_figure(
        "Accuracy",
        subtitle=f"{evaluation.n_items} items, with 95% intervals{in_sample}",
        height=160 + 40 * len(runs),
    )
    labels = [theme.literal(run_label(run.name)) for run in runs]
    for row, (name, accuracy, _) in enumerate(runs):
        colour = run_colour(name)
        figure.add_scatter(
            name=labels[row],
            x=[accuracy.value],
            y=[row],
            error_x=theme.error_bars([accuracy], color=colour),
            mode="markers",
            marker={
                "color": colour,
                "size": 12,
                "symbol": "diamond" if name in evaluation.controls else "circle",
            },
            hovertemplate=f"{labels[row]}: {accuracy}<extra></extra>",
        )
        figure.add_annotation(
            text=str(accuracy), xref="paper", x=1, xanchor="left", y=row, showarrow=False
        )
    figure.add_vline(
        evaluation.chance,
        line={"color": theme.GREY, "dash": "dash", "width": 1.5},
        layer="below",
        annotation={"text": f"chance {evaluation.chance:.2f}", "font_color": theme.GREY},
        annotation_position="top",
    )
    figure.update_xaxes(title="accuracy", range=[-0.02, 1.02], zeroline=False)
    figure.update_yaxes(
        title="run",
        tickvals=list(range(len(runs))),
        ticktext=labels,
        range=[len(runs) - 0.5, -0.5],
        zeroline=False,
    )
    return figure.update_layout(showlegend=False, margin={"r": 125, "t": 90})


def answers_figure(evaluation: Evaluation) -> go.Figure:
    """How often each option was correct and was chosen, which shows a collapse onto one."""
    figure = theme.new_figure("Answers given", height=380)
    for name, counts in evaluation.answers.items():
        figure.add_bar(
            name=theme.literal(run_label(name)),
            x=list(range(1, len(counts) + 1)),
            y=counts,
            marker={"color": run_colour(name), "pattern_shape": "/" if name == "correct" else ""},
            hovertemplate="%{fullData.name}<br>option %{x}: %{y} items<extra></extra>",
        )
    figure.update_xaxes(title="option, by position", dtick=1)
    figure.update_yaxes(title="items")
    return figure.update_layout(barmode="group", bargap=0.25, margin={"t": 90})
