"""A study's folder: a file for each finished cell, and the table and figures made from them."""

import logging
from pathlib import Path

from plotly.offline import get_plotlyjs

from interp.errors import InterpError
from interp.files import StrPath, new_folder, write_atomically
from interp.results.study import FILE_NAME, Outcome, StudyResult
from interp.studies.grid import Job
from interp.studies.worker import Failure
from interp.viz.pages import figure_page
from interp.viz.study import FIGURES

log = logging.getLogger("interp")

_SCRIPT = "plotly.min.js"


class StudyFolder:
    def __init__(self, path: StrPath, name: str) -> None:
        self.path = Path(path)
        if not (self.path / FILE_NAME).is_file():
            # A kill must not leave a folder that is neither free nor a study.
            with new_folder(path) as draft:
                StudyResult(name=name, cells=()).write(draft / FILE_NAME)
        elif not (self.path / "cells").is_dir():
            StudyResult.open(path)  # It may be someone else's file of that name.

    def kept(self, job: Job) -> Outcome | None:
        if not (path := self._cell(job, ".json")).exists():
            return None
        try:
            outcome = Outcome.read(path)
        except InterpError:
            outcome = None
        if outcome is None or outcome.settings != job.settings:
            log.warning("%s is damaged, so its cell will be run again.", path)
            return None
        return outcome

    def keep(self, job: Job, outcome: Outcome | Failure) -> None:
        if isinstance(outcome, Failure):
            write_atomically(self._cell(job, ".error.txt"), outcome.trace or outcome.message)
        else:
            outcome.write(self._cell(job, ".json"))
            self._cell(job, ".error.txt").unlink(missing_ok=True)

    def tabulate(self, result: StudyResult) -> None:
        """Write the table, and remove the figures, which no longer show it."""
        for name in FIGURES:
            (self.path / f"{name}.html").unlink(missing_ok=True)
        result.write(self.path / FILE_NAME)
        write_atomically(self.path / "table.csv", result.csv())

    def draw(self, result: StudyResult) -> None:
        if figures := result.figures():
            write_atomically(self.path / _SCRIPT, get_plotlyjs())
        for name, figure in figures.items():
            page = figure_page(figure, title=f"{result.name}: {name}", script=_SCRIPT)
            write_atomically(self.path / f"{name}.html", page)

    def _cell(self, job: Job, suffix: str) -> Path:
        return self.path / "cells" / f"{job.key}{suffix}"
