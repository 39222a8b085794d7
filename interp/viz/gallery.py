"""Redraw a folder of figures from saved results."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from interp.arguments import checked
from interp.errors import InterpError
from interp.files import StrPath, sole_writer, write_atomically
from interp.results import AuditResult
from interp.results.drawing import KINDS
from interp.viz.images import ImageFormat, render_images
from interp.viz.pages import figure_page
from interp.viz.superposition import superposition_figure
from interp.viz.views import VIEWS

NamedFigures = Iterator[tuple[str, go.Figure]]

_SCRIPT = "plotly.min.js"
_CHECKOUT = Path(__file__).parents[2]
_OWN_FOLDERS = {"fit.json": "fit", "organism.json": "organism", "study.json": "study"}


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
    for kind, paths in found.items():
        drawn = _figures(kind, {name: KINDS[kind].read(path) for name, path in paths.items()})
        for name, figure in drawn:  # Results of two kinds may share a name.
            figures[f"{name}.{kind}" if name in figures else name] = figure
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


def _figures(kind: str, results: dict[str, Any]) -> NamedFigures:
    views = VIEWS[kind]
    if kind == "audit":
        yield from _superposition(results)
    if views.figures:
        for name, result in results.items():
            yield from ((f"{name}-{part}", each) for part, each in views.figures(result).items())
    elif views.figure:
        groups = defaultdict(list)
        for name, result in results.items():
            groups[re.sub(r"\.seed-?\d+$", "", name) if views.joins_seeds else name].append(result)
        yield from ((name, views.figure(*group)) for name, group in groups.items())


def _superposition(audits: dict[str, AuditResult]) -> NamedFigures:
    """A panel for each audit. Two may share a model, so each takes its run's name too."""
    geometries = [
        found.model_copy(update={"model": f"{found.model.rpartition('/')[2]} ({name})"})
        for name, audit in audits.items()
        if (found := audit.geometry)
    ]
    if geometries:
        yield "superposition", superposition_figure(*geometries)


def _result_files(source: Path) -> dict[str, dict[str, Path]]:
    """The result files in a folder, by kind and then by name."""
    run = "verifier" if (source / "critiques.jsonl").exists() else "audit"
    for file, kind in {"result.json": run, **_OWN_FOLDERS}.items():
        if (source / file).is_file():
            return {kind: {source.resolve().name: source / file}}
    return {
        kind: {path.name.removesuffix(f".{kind}.json"): path for path in paths}
        for kind, views in VIEWS.items()
        if (views.figure or views.figures) and (paths := sorted(source.glob(f"*.{kind}.json")))
    }
