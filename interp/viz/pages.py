"""HTML: the reports, a page for one figure, and fragments for notebooks."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jinja2
import numpy as np
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from interp.results import AuditResult, Evaluation, ItemResult, Record
from interp.results.verifier import Critique, Mark, VerifierRun
from interp.viz.acquisition import acquisition_figure
from interp.viz.evaluation import accuracy_figure, answers_figure
from interp.viz.runs import run_label, runs_of
from interp.viz.superposition import stability_figure, superposition_figure
from interp.viz.verifier import verifier_figures


def evaluation_table(evaluation: Evaluation) -> str:
    """Accuracies and recovery as an HTML fragment for a notebook."""
    return _render("evaluation.html", result=evaluation)


def audit_summary(result: AuditResult) -> str:
    """The verdict above the accuracies, as an HTML fragment for a notebook."""
    return _render("summary.html", result=result)


def audit_figures(result: AuditResult) -> dict[str, go.Figure]:
    """Those that `interp figures` draws for each audit."""
    figures = {}
    if result.search:
        figures["acquisition"] = acquisition_figure(result.search)
        figures["acquisition-flat"] = acquisition_figure(result.search, flat=True)
    return figures | {"accuracy": accuracy_figure(result)}


def audit_report(result: AuditResult) -> str:
    """The whole audit as one page that opens offline."""
    figures = {"accuracy": accuracy_figure(result), "answers": answers_figure(result)}
    if result.search:
        figures["search-flat"] = acquisition_figure(result.search, flat=True)
        figures["search-surface"] = acquisition_figure(result.search)
    if result.geometry:
        figures["superposition"] = superposition_figure(result.geometry)
        figures["stability"] = stability_figure(result.geometry)
    return _report("report.html", result, figures)


def verifier_table(result: VerifierRun) -> str:
    """Each method's scores as an HTML fragment for a notebook."""
    return _render("verifier_table.html", result=result)


def verifier_report(result: VerifierRun) -> str:
    """A verifier's run as one page that opens offline."""
    return _report("verifier.html", result, verifier_figures(result))


def figure_page(figure: go.Figure, *, title: str, script: str) -> str:
    """A page with one figure, which loads plotly.js from the relative address `script`."""
    return _render("figure.html", title=title, script=script, plot=_plot(figure, "figure"))


def _report(template: str, result: Record, figures: dict[str, go.Figure]) -> str:
    plots = {name: _plot(figure, name) for name, figure in figures.items()}
    return _render(template, result=result, plots=plots, plotly_js=get_plotlyjs())


def _marked(critique: Critique) -> Iterator[tuple[str, list[Mark]]]:
    """The critique in pieces, each with the firings at its end."""
    marks: dict[int, list[Mark]] = defaultdict(list)
    for mark in critique.firings:
        marks[mark.offset].append(mark)
    start = 0
    for stop in sorted(marks):
        yield critique.critique[start:stop], marks[stop]
        start = stop
    yield critique.critique[start:], []


def _plot(figure: go.Figure, name: str) -> str:
    # Results may be private, so there is no button that uploads them.
    config = {"displaylogo": False, "showSendToCloud": False, "responsive": True}
    return figure.to_html(full_html=False, include_plotlyjs=False, div_id=name, config=config)


def _likeliest(item: ItemResult, run: str) -> tuple[str, float]:
    index = int(np.argmax(item.probabilities[run]))
    return item.choices[index], item.probabilities[run][index]


def _render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("interp.viz"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(runs=runs_of, run_label=run_label, likeliest=_likeliest, marked=_marked)
