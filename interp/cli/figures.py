from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional


@dataclass(frozen=True)
class Figures:
    """Redraw figures from saved results. No model is loaded."""

    folder: Positional[Path] = Path("figures")
    """Where the figures go. If it is a run's folder, that run is drawn."""
    results: Path | None = None
    """Where the results are. By default, the folder's own, or else figures/results."""
    image: Literal["png", "svg", "pdf"] | None = None
    """Write images as well as HTML."""

    def run(self) -> None:
        from interp.viz import draw_figures

        print(*draw_figures(self.folder, results=self.results, image=self.image), sep="\n")
