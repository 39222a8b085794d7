"""Redraw a folder of figures from saved results.

To draw another kind of result, add its file suffix, its record and its figures to `_KINDS`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from interp import results as records
from interp.arguments import checked
from interp.errors import InterpError
from interp.files import StrPath, sole_writer, write_atomically
from interp.results import AuditResult, Record
from interp.results.verifier import VerifierFit, VerifierRun
from interp.viz import experiments
from interp.viz.acquisition import acquisition_figure
from interp.viz.evaluation import accuracy_figure
from interp.viz.images import ImageFormat, render_images
from interp.viz.pages import figure_page
from interp.viz.superposition import superposition_figure
from interp.viz.sweep import sweep_figure

NamedFigures = Iterator[tuple[str, go.Figure]]

_SCRIPT = "plotly.min.js"
_CHECKOUT = Path(__file__).parents[2]


class _Kind(NamedTuple):
    record: type[Record]
    figures: Callable[[dict[str, Any]], NamedFigures]
    """Takes every result of the kind, by name, so that a figure can compare them."""


def _audit_figures(audits: dict[str, AuditResult]) -> NamedFigures:
    # Two runs may share a model, so each panel takes its run's name too.
    geometries = [
        found.model_copy(update={"model": f"{found.model.rpartition('/')[2]} ({name})"})
        for name, audit in audits.items()
        if (found := audit.geometry)
    ]
    if geometries:
        yield "superposition", superposition_figure(*geometries)
    for name, audit in audits.items():
        if audit.search:
            yield f"{name}-acquisition", acquisition_figure(audit.search)
            yield f"{name}-acquisition-flat", acquisition_figure(audit.search, flat=True)
        yield f"{name}-accuracy", accuracy_figure(audit)


def _several_each(runs: dict[str, Any]) -> NamedFigures:
    for name, run in runs.items():
        yield from ((f"{name}-{kind}", figure) for kind, figure in run.figures().items())


def _seeds_together(draw: Callable[..., go.Figure]) -> Callable[[dict[str, Any]], NamedFigures]:
    """NAME.seed0, NAME.seed1 and so on make one figure."""

    def figures(results: dict[str, Any]) -> NamedFigures:
        groups = defaultdict(list)
        for name, result in results.items():
            groups[re.sub(r"\.seed-?\d+$", "", name)].append(result)
        return ((name, draw(*group)) for name, group in groups.items())

    return figures


def _each_alone(results: dict[str, Any]) -> NamedFigures:
    return ((name, result.figure()) for name, result in results.items())


_AUDIT, _VERIFIER, _FIT = ".audit.json", ".verifier.json", ".fit.json"
_ORGANISM, _STUDY = ".organism.json", ".study.json"
_MANIFESTS = {"fit.json": _FIT, "organism.json": _ORGANISM, "study.json": _STUDY}
_KINDS = {
    _AUDIT: _Kind(AuditResult, _audit_figures),
    _VERIFIER: _Kind(VerifierRun, _several_each),
    _FIT: _Kind(VerifierFit, _several_each),
    _ORGANISM: _Kind(records.OrganismRecord, _each_alone),
    _STUDY: _Kind(records.StudyResult, _several_each),
    ".sweep.json": _Kind(records.Sweep, _seeds_together(sweep_figure)),
    ".baselines.json": _Kind(records.Comparison, _seeds_together(experiments.comparison_figure)),
    ".threshold.json": _Kind(records.Threshold, _seeds_together(experiments.threshold_figure)),
    ".transport.json": _Kind(records.Transport, _seeds_together(experiments.transport_figure)),
    ".window.json": _Kind(records.Window, _seeds_together(experiments.window_figure)),
    ".transfer.json": _Kind(records.Transfer, _seeds_together(experiments.transfer_figure)),
    ".calibration.json": _Kind(records.Calibration, _each_alone),
    ".writers.json": _Kind(records.Writers, _each_alone),
    ".readers.json": _Kind(records.Readers, _each_alone),
    ".coordinates.json": _Kind(records.Coordinates, _each_alone),
    ".lens.json": _Kind(records.LogitLens, _each_alone),
    ".patching.json": _Kind(records.Patching, _each_alone),
}


def file_name(name: str, result: Record, *, seed: int | None = None) -> str:
    """What to call a result's file, so that `draw_figures` knows it."""
    suffixes = {kind.record: suffix for suffix, kind in _KINDS.items()}
    return name + ("" if seed is None else f".seed{seed}") + suffixes[type(result)]


def read_result(path: Path) -> Record:
    """The result in a file that `file_name` named."""
    return _KINDS["".join(path.suffixes[-2:])].record.read(path)


@checked
def draw_figures(
    folder: StrPath | None = None,
    *,
    results: StrPath | None = None,
    image: ImageFormat | None = None,
) -> list[Path]:
    """Draw saved results as HTML. Returns the figures' files.

    Args:
        folder: Where the figures go. By default, the project's own results go to ./figures.
        results: A folder of result files, or one run's. By default `folder` or `folder/results`.
        image: Write images in this format too.
    """
    own = [_CHECKOUT / "figures" / "results"] if folder is None else []
    folder = Path("figures" if folder is None else folder)
    sources = [folder, folder / "results", *own] if results is None else [Path(results)]
    found = next(filter(None, map(_result_files, sources)), None)
    if not found:
        raise InterpError(
            f"No results to draw in {sources[0]}; "
            "name a run's folder, or put files such as NAME.audit.json there."
        )

    # Everything is drawn before anything is written, so a bad result leaves the folder as it was.
    figures: dict[str, go.Figure] = {}
    for suffix, paths in found.items():
        kind = _KINDS[suffix]
        drawn = kind.figures({name: kind.record.read(path) for name, path in paths.items()})
        for name, figure in drawn:  # Results of two kinds may share a name.
            figures[name + suffix.removesuffix(".json") if name in figures else name] = figure
    files: dict[Path, str | bytes] = {
        folder / f"{name}.html": figure_page(figure, title=name, script=_SCRIPT)
        for name, figure in figures.items()
    }
    if image:
        images = render_images(list(figures.values()), image)
        files.update(zip((folder / f"{name}.{image}" for name in figures), images, strict=True))

    try:
        with sole_writer(folder):
            for path, content in {folder / _SCRIPT: get_plotlyjs(), **files}.items():
                write_atomically(path, content)
    except OSError as error:
        raise InterpError(
            f"Cannot write figures into {folder} ({error.strerror}); name a writable folder."
        ) from error
    return list(files)


def _result_files(source: Path) -> dict[str, dict[str, Path]]:
    """The result files in a folder, by suffix and then by name."""
    if (source / "result.json").is_file():
        suffix = _VERIFIER if (source / "critiques.jsonl").exists() else _AUDIT
        return {suffix: {source.resolve().name: source / "result.json"}}
    for manifest, suffix in _MANIFESTS.items():
        if (source / manifest).is_file():
            return {suffix: {source.resolve().name: source / manifest}}
    return {
        suffix: {path.name.removesuffix(suffix): path for path in paths}
        for suffix in _KINDS
        if (paths := sorted(source.glob(f"*{suffix}")))
    }
