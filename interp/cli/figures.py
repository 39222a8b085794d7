from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional


@dataclass(frozen=True)
class Figures:
    """Redraw figures from saved results. No model is loaded, unless to recompute one."""

    folder: Positional[Path] = Path("figures")
    """Where the figures go. If it is a run's folder, that run is drawn."""
    results: Path | None = None
    """Where the results are. By default, the folder's own, or else figures/results."""
    image: Literal["png", "svg", "pdf"] | None = None
    """Write images as well as HTML."""
    recompute: tuple[str, ...] = ()
    """First measure these results again, which takes minutes. A wrong name lists them all."""
    shared: Path = Path("../shared")
    """For --recompute: the folder that holds the public data sets."""
    locks: Path = Path("runs/locks")
    """For --recompute: where the locks that it trains are kept."""

    def run(self) -> None:
        from interp.viz import draw_figures

        if self.recompute:
            from interp.reproduce.recipes import Bench, recompute

            bench = Bench(self.shared, self.locks)
            recompute(self.recompute, bench, self.results or self.folder / "results")
        print(*draw_figures(self.folder, results=self.results, image=self.image), sep="\n")
