"""Static images of figures, through kaleido and a headless browser."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import plotly.graph_objects as go

from interp.errors import InterpError
from interp.extras import require

ImageFormat = Literal["png", "svg", "pdf"]

_DEFAULT_WIDTH = 900


def render_images(figures: Sequence[go.Figure], image: ImageFormat) -> list[bytes]:
    """Each figure as the contents of an image file. The browser starts once for them all."""
    if image not in get_args(ImageFormat):
        raise InterpError(f"Cannot draw {image!r} images; choose png, svg or pdf.")
    kaleido, errors = require("kaleido", "images"), require("kaleido.errors", "images")

    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{index}.{image}") for index in range(len(figures))]
        jobs = [
            {"fig": figure.to_dict(), "path": path, "opts": _options(figure, image)}
            for figure, path in zip(figures, paths, strict=True)
        ]
        try:
            # MathJax would be fetched from the network, and no figure uses it.
            kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
        except (errors.ChromeNotFoundError, errors.BrowserFailedError) as error:
            raise InterpError(
                "Static images need a working Chrome or Chromium; install one, "
                "or run `plotly_get_chrome`."
            ) from error
        return [path.read_bytes() for path in paths]


def _options(figure: go.Figure, image: ImageFormat) -> dict[str, str | int]:
    return {
        "format": image,
        "width": figure.layout.width or _DEFAULT_WIDTH,
        "height": figure.layout.height,
        "scale": 2 if image == "png" else 1,
    }
