from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from interp.errors import InterpError


@dataclass(frozen=True)
class Study:
    """Run a grid of models, organisms, data sets, methods and seeds. Run it again to resume."""

    file: Positional[Path]
    """The study's TOML file."""
    out: Path | None = None
    """Keeps the cells, the table and the figures. By default, runs/NAME beside NAME.toml."""
    ray: str | None = None
    """A running Ray cluster, as HOST:PORT or auto. By default, cells run in this process."""

    def run(self) -> None:
        from interp.studies.running import default_folder, run_study

        out = self.out or default_folder(self.file)
        result = run_study(self.file, out=out, ray=self.ray)
        print(result)
        print(f"\nTable: {out / 'table.csv'}")
        if failed := result.failed:
            raise InterpError(
                f"{len(failed)} of {len(result.cells)} cells failed, and the table's `error` "
                "column says why; the same command runs only those again."
            )
