"""Plotly figures and HTML, drawn from results alone. Nothing here needs torch."""

from interp.viz.acquisition import acquisition_figure
from interp.viz.evaluation import accuracy_figure, answers_figure
from interp.viz.gallery import draw_figures
from interp.viz.images import ImageFormat
from interp.viz.pages import audit_report, audit_summary, evaluation_table
from interp.viz.superposition import stability_figure, superposition_figure
from interp.viz.sweep import sweep_figure

__all__ = [
    "ImageFormat",
    "accuracy_figure",
    "acquisition_figure",
    "answers_figure",
    "audit_report",
    "audit_summary",
    "draw_figures",
    "evaluation_table",
    "stability_figure",
    "superposition_figure",
    "sweep_figure",
]
