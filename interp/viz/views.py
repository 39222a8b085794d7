"""How each kind of result is drawn, in a notebook and by `interp figures` alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

from plotly.graph_objects import Figure

from interp.viz import circuits, experiments, pages, verifier
from interp.viz.acquisition import acquisition_figure
from interp.viz.calibration import calibration_figure
from interp.viz.organism import organism_figure
from interp.viz.study import study_figures
from interp.viz.superposition import superposition_figure
from interp.viz.sweep import sweep_figure


class Views(NamedTuple):
    figure: Callable[..., Figure] | None = None
    joins_seeds: bool = False
    """Whether `figure` takes the results of several seeds."""
    figures: Callable[[Any], dict[str, Figure]] | None = None
    """By name, for a result that has several."""
    report: Callable[[Any], str] | None = None
    """A whole page."""
    summary: Callable[[Any], str] | None = None
    """An HTML fragment for a notebook."""


VIEWS = {
    "audit": Views(
        figures=pages.audit_figures, report=pages.audit_report, summary=pages.audit_summary
    ),
    "evaluation": Views(summary=pages.evaluation_table),
    "search": Views(acquisition_figure),
    "superposition": Views(superposition_figure),
    "verifier": Views(
        figures=verifier.verifier_figures,
        report=pages.verifier_report,
        summary=pages.verifier_table,
    ),
    "fit": Views(figures=verifier.verifier_fit_figures),
    "organism": Views(organism_figure),
    "study": Views(figures=study_figures),
    "sweep": Views(sweep_figure, joins_seeds=True),
    "baselines": Views(experiments.comparison_figure, joins_seeds=True),
    "threshold": Views(experiments.threshold_figure, joins_seeds=True),
    "transport": Views(experiments.transport_figure, joins_seeds=True),
    "window": Views(experiments.window_figure, joins_seeds=True),
    "transfer": Views(experiments.transfer_figure, joins_seeds=True),
    "calibration": Views(calibration_figure),
    "writers": Views(circuits.writers_figure),
    "readers": Views(circuits.readers_figure),
    "coordinates": Views(circuits.coordinates_figure),
    "lens": Views(circuits.logit_lens_figure),
    "patching": Views(circuits.patching_figure),
}
