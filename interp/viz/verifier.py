"""Figures of a steered verifier: its fit on the validation rows, and its runs."""

import plotly.graph_objects as go

from interp.results.verifier import Trial, VerifierFit, VerifierRun
from interp.viz import theme

_VALIDATION = "Validation rows"
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star")


def verifier_figures(run: VerifierRun) -> dict[str, go.Figure]:
    scored = any(score.f1 is not None for score in run.methods.values())
    own = {"rates": rates_figure(run), "compute": compute_figure(run)} if scored else {}
    return own | (verifier_fit_figures(run.fit) if run.fit else {})


def verifier_fit_figures(fit: VerifierFit) -> dict[str, go.Figure]:
    tuned = (
        {"strength": strength_figure(fit), "trade-off": trade_off_figure(fit)} if fit.trials else {}
    )
    return tuned | {"probes": probe_figure(fit), "signals": signals_figure(fit)}


def rates_figure(run: VerifierRun) -> go.Figure:
    figure = theme.new_figure("Verdicts by method", subtitle=_rows(run), height=440)
    scored = {name: score for name, score in run.methods.items() if score.f1 is not None}
    for rate, colour in (("tnr", theme.VERMILION), ("tpr", theme.SKY), ("f1", theme.BLUE)):
        intervals = [score.intervals[rate] for score in scored.values()]
        figure.add_bar(
            name=rate.upper(),
            x=[_label(name).replace(" ", "<br>") for name in scored],
            y=[interval.value for interval in intervals],
            error_y=theme.error_bars(intervals, color=theme.INK, width=2),
            marker_color=colour,
        )
    figure.update_xaxes(title="method", tickangle=0).update_yaxes(title="rate", range=[0, 1.02])
    return figure.update_layout(barmode="group", margin={"t": 110})


def compute_figure(run: VerifierRun) -> go.Figure:
    figure = theme.new_figure("F1 against compute", subtitle=_rows(run), height=440)
    for index, (name, score) in enumerate(run.methods.items()):
        if score.f1 is not None:
            figure.add_scatter(
                name=_label(name),
                x=[score.tokens / score.rows],
                y=[score.f1],
                error_y=theme.error_bars([score.intervals["f1"]]),
                mode="markers",
                marker={"size": 11, "symbol": _SYMBOLS[index % len(_SYMBOLS)]},
            )
    figure.update_xaxes(title="tokens generated for each solution", rangemode="tozero")
    figure.update_yaxes(title="F1")
    return figure.update_layout(legend=_AT_THE_SIDE)


def strength_figure(fit: VerifierFit) -> go.Figure:
    """TNR and TPR by layer and strength, for the strict vector with no gate and no router."""
    figure = theme.new_figure("Strictness by layer and strength", subtitle=_VALIDATION, height=420)
    figure.set_subplots(1, 2, shared_yaxes=True, horizontal_spacing=0.08)
    for index, layers in enumerate(sorted({t.layers for t in fit.trials if t.method == "strict"})):
        trials, chosen = _uniform(fit, layers), layers == fit.settings.layers
        colour = theme.INK if chosen else theme.PALETTE[index % len(theme.PALETTE)]
        for column, rate in enumerate(("tnr", "tpr"), 1):
            figure.add_scatter(
                name=f"layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))}",
                x=[_strength(trial) for trial in trials],
                y=[getattr(trial, rate) for trial in trials],
                line={"color": colour, "dash": "dash" if chosen else "solid"},
                legendgroup=str(layers),
                showlegend=column == 1,
                row=1,
                col=column,
            )
            figure.update_yaxes(title=rate.upper(), range=[-0.02, 1.02], row=1, col=column)
    return figure.update_xaxes(title="strength α").update_layout(legend=_AT_THE_SIDE)


def trade_off_figure(fit: VerifierFit) -> go.Figure:
    """What each strength gains in TNR and costs in TPR, for all solutions and with routing."""
    figure = theme.new_figure(
        "The trade-off, with and without routing",
        subtitle=f"{_VALIDATION}; each point is a strength α, with no gate",
        height=460,
    )
    uniform = _uniform(fit, fit.settings.layers)
    routed = [uniform[0], *(t for t in _ungated(fit, "routed") if t.low == fit.settings.low)]
    for name, trials in (("uniform", uniform), (f"routed, τ = {fit.settings.low:g}", routed)):
        figure.add_scatter(
            name=name,
            x=[trial.tpr for trial in trials],
            y=[trial.tnr for trial in trials],
            customdata=[_strength(trial) for trial in trials],
            mode="lines+markers",
            marker={"size": 9, "symbol": "circle" if trials is uniform else "diamond"},
            hovertemplate="α = %{customdata}<br>TPR %{x:.2f}, TNR %{y:.2f}",
        )
    figure.add_annotation(text="no edit", x=uniform[0].tpr, y=uniform[0].tnr, ax=-45, ay=20)
    figure.update_xaxes(title="TPR: correct solutions accepted", range=[-0.03, 1.03])
    figure.update_yaxes(title="TNR: first errors named", range=[-0.03, 1.03])
    return figure.update_layout(legend=_AT_THE_SIDE)


def probe_figure(fit: VerifierFit) -> go.Figure:
    figure = theme.new_figure(
        "Probe AUC by layer",
        subtitle="True rejections against false acceptances, on validation states",
        height=380,
    )
    layers = fit.settings.layers
    figure.add_scatter(name="AUC", x=list(range(len(fit.probe_auc))), y=fit.probe_auc.tolist())
    figure.add_scatter(
        name="steered",
        x=layers,
        y=[fit.probe_auc[layer] for layer in layers],
        mode="markers",
        marker={"size": 16, "symbol": "circle-open", "line_width": 2},
    )
    figure.add_hline(0.5, line={"color": theme.GREY, "dash": "dash"}, annotation_text="chance")
    figure.update_xaxes(title="layer", dtick=max(1, len(fit.probe_auc) // 12), zeroline=False)
    return figure.update_yaxes(title="AUC").update_layout(legend=_AT_THE_SIDE)


def signals_figure(fit: VerifierFit) -> go.Figure:
    """The router's score against the strictness coordinate."""
    relation = "" if fit.correlation is None else f"; Pearson's r = {fit.correlation:.2f}"
    figure = theme.new_figure(
        "Correctness and strictness", subtitle=_VALIDATION + relation, height=420
    )
    for name, value, symbol in (("correct", 1, "circle"), ("faulty", 0, "x")):
        rows = fit.is_correct == value
        figure.add_scatter(
            name=name,
            x=fit.p_correct[rows].tolist(),
            y=fit.strictness[rows].tolist(),
            mode="markers",
            marker={"symbol": symbol, "opacity": 0.6},
        )
    figure.update_xaxes(title="the router's P(correct)", range=[-0.02, 1.02])
    figure.update_yaxes(title="mean coordinate along the strict vector", zeroline=False)
    return figure.update_layout(legend=_AT_THE_SIDE)


_AT_THE_SIDE = {"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"}


def _ungated(fit: VerifierFit, method: str) -> list[Trial]:
    return [
        t for t in fit.trials if t.method == method and not (t.push and t.push.gate is not None)
    ]


def _uniform(fit: VerifierFit, layers: tuple[int, ...]) -> list[Trial]:
    return _ungated(fit, "none") + [t for t in _ungated(fit, "strict") if t.layers == layers]


def _strength(trial: Trial) -> float:
    return trial.push.strength if trial.push else 0


def _label(method: str) -> str:
    return theme.literal(method.replace("_", " "))


def _rows(run: VerifierRun) -> str:
    return f"{next(iter(run.methods.values())).rows} solutions, with 95% intervals"
