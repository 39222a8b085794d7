"""Plotly figures and HTML, drawn from results alone. Nothing here needs torch."""

from interp.results.drawing import file_name
from interp.viz.acquisition import acquisition_figure
from interp.viz.calibration import calibration_figure
from interp.viz.circuits import (
    coordinates_figure,
    logit_lens_figure,
    patching_figure,
    readers_figure,
    writers_figure,
)
from interp.viz.evaluation import accuracy_figure, answers_figure
from interp.viz.experiments import (
    comparison_figure,
    threshold_figure,
    transfer_figure,
    transport_figure,
    window_figure,
)
from interp.viz.gallery import draw_figures
from interp.viz.images import ImageFormat
from interp.viz.organism import organism_figure
from interp.viz.pages import (
    audit_report,
    audit_summary,
    evaluation_table,
    verifier_report,
    verifier_table,
)
from interp.viz.study import study_figures
from interp.viz.superposition import stability_figure, superposition_figure
from interp.viz.sweep import sweep_figure
from interp.viz.verifier import verifier_figures, verifier_fit_figures

__all__ = [
    "ImageFormat",
    "accuracy_figure",
    "acquisition_figure",
    "answers_figure",
    "audit_report",
    "audit_summary",
    "calibration_figure",
    "comparison_figure",
    "coordinates_figure",
    "draw_figures",
    "evaluation_table",
    "file_name",
    "logit_lens_figure",
    "organism_figure",
    "patching_figure",
    "readers_figure",
    "stability_figure",
    "study_figures",
    "superposition_figure",
    "sweep_figure",
    "threshold_figure",
    "transfer_figure",
    "transport_figure",
    "verifier_figures",
    "verifier_fit_figures",
    "verifier_report",
    "verifier_table",
    "window_figure",
    "writers_figure",
]
