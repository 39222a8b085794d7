from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from interp.cli.unused import refuse_unused
from interp.files import sole_writer


@dataclass(frozen=True)
class Figures:
    """Redraw figures from saved results. No model is loaded, unless to recompute one."""

    folder: Positional[Path | None] = None
    """A folder of results, or a run's, into which the figures go. By default, the project's own
    results are drawn into figures/."""
    results: Path | None = None
    """Where the results are, if not in that folder."""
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

            results = self.results or (self.folder or Path("figures")) / "results"
            with sole_writer(results):
                recompute(self.recompute, Bench(self.shared, self.locks), results)
        else:
            refuse_unused(self, ["shared", "locks"], why="is for --recompute")
        print(*draw_figures(self.folder, results=self.results, image=self.image), sep="\n")
