"""A study's methods side by side, in each condition: a model, an organism and a data set."""

from collections import defaultdict
from statistics import mean

import plotly.graph_objects as go

from interp.results import Baseline, Comparison, Interval
from interp.results.study import StudyResult
from interp.viz import theme

Runs = dict[str, dict[str, dict[int, Comparison]]]
"""By condition, method and seed."""

FIGURES = ("recovery", "accuracy", "cost")

_ROW_HEIGHT = 26
_SYMBOLS = ("circle", "square", "diamond")


def study_figures(study: StudyResult) -> dict[str, go.Figure]:
    """None until a cell has finished."""
    runs: Runs = defaultdict(lambda: defaultdict(dict))
    for cell in study.cells:
        if cell.outcome:
            condition = theme.literal(" / ".join(cell.condition))
            runs[condition][theme.literal(cell.method)][cell.seed] = cell.outcome.comparison
    drawers = (_recovery, _accuracy, _cost) if runs else ()
    return {name: draw(runs) for name, draw in zip(FIGURES, drawers, strict=False)}


def _methods(runs: Runs) -> list[str]:
    return list(dict.fromkeys(method for by_method in runs.values() for method in by_method))


def _points(by_seed: dict[int, Comparison]) -> list[Baseline]:
    return [comparison.points[0] for comparison in by_seed.values()]


def _recovery(runs: Runs) -> go.Figure:
    methods = _methods(runs)

    def summary(by_seed: dict[int, Comparison]) -> tuple[float | None, str]:
        values = [point.recovery.value for point in _points(by_seed) if point.recovery]
        if not values:
            return None, "no gap" if by_seed else "not run"
        text = f"{mean(values):.2f}"
        if len(values) > 1:
            text += f"<br>{min(values):.2f} to {max(values):.2f}"
        if len(values) < len(by_seed):
            text += f"<br>no gap in {len(by_seed) - len(values)}"
        return mean(values), text

    cells = [[summary(row.get(method, {})) for method in methods] for row in runs.values()]
    figure = theme.new_figure(
        "Recovery by method",
        subtitle="The mean and the range over seeds; 0 is the locked run, and 1 the reference",
        height=220 + 56 * len(runs),
    )
    figure.add_heatmap(
        x=methods,
        y=list(runs),
        z=[[value for value, _ in row] for row in cells],
        colorscale=[theme.NEUTRAL, theme.SKY],
        zmin=0,
        zmax=1,
        xgap=2,
        ygap=2,
        colorbar={"title": "recovery", "thickness": 14, "outlinewidth": 0},
        hovertemplate="%{y}<br>%{x}: %{z:.2f}<extra></extra>",
        hoverongaps=False,
    )
    # Annotations, since a heatmap writes nothing in a square that has no value.
    labels = [
        {"x": x, "y": y, "text": text, "showarrow": False}
        for y, row in enumerate(cells)
        for x, (_, text) in enumerate(row)
    ]
    figure.update_xaxes(type="category", showgrid=False)
    figure.update_yaxes(type="category", showgrid=False, autorange="reversed")
    return figure.update_layout(annotations=labels)


def _accuracy(runs: Runs) -> go.Figure:
    names: list[str] = []
    dots: dict[bool, list[tuple[float, Interval, str]]] = {True: [], False: []}
    for condition, by_method in runs.items():
        # Methods share a seed's test items, and so its reference and locked runs.
        shared = {seed: run for by_seed in by_method.values() for seed, run in by_seed.items()}
        rows = {
            "reference": {seed: run.reference for seed, run in shared.items()},
            "locked": {seed: run.locked for seed, run in shared.items()},
        }
        for method, by_seed in by_method.items():
            rows[method] = {seed: run.points[0].accuracy for seed, run in by_seed.items()}
        names.append(f"<b>{condition}</b>")
        for name, by_seed_accuracy in rows.items():
            for rank, (seed, accuracy) in enumerate(by_seed_accuracy.items()):
                place = len(names) + 0.7 * ((rank + 0.5) / len(by_seed_accuracy) - 0.5)
                if accuracy:
                    dots[name in by_method].append((place, accuracy, f"{name}, seed {seed}"))
            names.append(name)

    figure = theme.new_figure(
        "Accuracy by method",
        subtitle="A dot for each seed, with its 95% interval over the test items",
        height=160 + _ROW_HEIGHT * len(names),
    )
    for is_method, found in dots.items():
        colour = theme.BLUE if is_method else theme.GREY
        figure.add_scatter(
            x=[accuracy.value for _, accuracy, _ in found],
            y=[place for place, *_ in found],
            text=[text for *_, text in found],
            error_x=theme.error_bars([accuracy for _, accuracy, _ in found], width=0, color=colour),
            mode="markers",
            marker={"size": 6, "color": colour},
            hovertemplate="%{text}: %{x:.2f}<extra></extra>",
        )
    figure.update_xaxes(title="accuracy", range=[-0.02, 1.02], zeroline=False)
    figure.update_yaxes(
        tickvals=list(range(len(names))),
        ticktext=names,
        range=[len(names) - 0.5, -0.5],
        showgrid=False,
        zeroline=False,
    )
    return figure.update_layout(showlegend=False)


def _cost(runs: Runs) -> go.Figure:
    figure = theme.new_figure(
        "Recovery against cost",
        subtitle="A dot for each cell that has a gap",
        height=480,
    )
    for index, method in enumerate(_methods(runs)):
        found = [
            (point.tokens, point.recovery.value, f"{condition}, seed {seed}")
            for condition, by_method in runs.items()
            for seed, run in by_method.get(method, {}).items()
            if (point := run.points[0]).recovery
        ]
        shape, shade = divmod(index, len(theme.PALETTE))
        figure.add_scatter(
            x=[tokens for tokens, *_ in found],
            y=[recovery for _, recovery, _ in found],
            text=[text for *_, text in found],
            name=method,
            mode="markers",
            marker={"size": 9, "color": theme.PALETTE[shade], "symbol": _SYMBOLS[shape % 3]},
            hovertemplate="%{text}<br>%{y:.2f} for %{x:,} tokens",
        )
    figure.update_xaxes(title="tokens through the model, to fit and tune")
    figure.update_yaxes(title="recovery")
    return figure.update_layout(legend={"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"})
