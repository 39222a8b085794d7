"""Redraw a folder of figures from saved results.

To draw another kind of result, add its file suffix, its record and its figures to `_KINDS`.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from interp.errors import InterpError
from interp.files import StrPath, write_atomically
from interp.results import AuditResult, Record, Sweep
from interp.results.verifier import VerifierFit, VerifierRun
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
    if geometries := [audit.geometry for audit in audits.values() if audit.geometry]:
        yield "superposition", superposition_figure(*geometries)
    for name, audit in audits.items():
        if audit.search:
            yield f"{name}-acquisition", acquisition_figure(audit.search)
            yield f"{name}-acquisition-flat", acquisition_figure(audit.search, flat=True)
        yield f"{name}-accuracy", accuracy_figure(audit)


def _verifier_figures(runs: dict[str, VerifierRun | VerifierFit]) -> NamedFigures:
    for name, run in runs.items():
        yield from ((f"{name}-{kind}", figure) for kind, figure in run.figures().items())


def _sweep_figures(sweeps: dict[str, Sweep]) -> NamedFigures:
    return ((name, sweep_figure(sweep)) for name, sweep in sweeps.items())


_AUDIT, _VERIFIER, _FIT = ".audit.json", ".verifier.json", ".fit.json"
_KINDS = {
    _AUDIT: _Kind(AuditResult, _audit_figures),
    _VERIFIER: _Kind(VerifierRun, _verifier_figures),
    _FIT: _Kind(VerifierFit, _verifier_figures),
    ".sweep.json": _Kind(Sweep, _sweep_figures),
}


def draw_figures(
    folder: StrPath, *, results: StrPath | None = None, image: ImageFormat | None = None
) -> list[Path]:
    """Draw saved results into `folder` as HTML, and as images if asked. Returns the figures' files.

    `results` is a folder of result files, or one run's folder. By default it is the first that
    holds any of `folder` itself, `folder/results`, `./figures/results` and the checkout's.
    """
    folder = Path(folder)
    if results is None:
        sources = [folder, folder / "results"]
        sources += [root / "figures" / "results" for root in (Path(), _CHECKOUT)]
    else:
        sources = [Path(results)]
    found = next(filter(None, map(_result_files, sources)), None)
    if not found:
        patterns = " or ".join(f"*{suffix}" for suffix in _KINDS)
        raise InterpError(
            f"No results to draw in {results or folder / 'results'}; "
            f"name a run's folder, or put {patterns} files there."
        )

    # Everything is drawn before anything is written, so a bad result leaves the folder as it was.
    figures: dict[str, go.Figure] = {}
    for suffix, paths in found.items():
        kind = _KINDS[suffix]
        figures.update(kind.figures({name: kind.record.read(path) for name, path in paths.items()}))
    files: dict[Path, str | bytes] = {
        folder / f"{name}.html": figure_page(figure, title=name, script=_SCRIPT)
        for name, figure in figures.items()
    }
    if image:
        images = render_images(list(figures.values()), image)
        files.update(zip((folder / f"{name}.{image}" for name in figures), images, strict=True))

    try:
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
    if (source / "fit.json").is_file():
        return {_FIT: {source.resolve().name: source / "fit.json"}}
    return {
        suffix: {path.name.removesuffix(suffix): path for path in paths}
        for suffix in _KINDS
        if (paths := sorted(source.glob(f"*{suffix}")))
    }
