"""Run the cells of a study that its folder does not already hold."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from interp.arguments import checked
from interp.files import StrPath, sole_writer
from interp.progress import progress
from interp.results.study import Outcome, StudyCell, StudyResult
from interp.studies.cluster import Finished, connected, run_on_ray
from interp.studies.folder import StudyFolder
from interp.studies.grid import Job, plan
from interp.studies.settings import read_settings
from interp.studies.worker import Failure, Worker

log = logging.getLogger("interp")


def default_folder(path: StrPath) -> Path:
    return Path(path).parent / "runs" / Path(path).stem


@checked
def run_study(path: StrPath, *, out: StrPath | None = None, ray: str | None = None) -> StudyResult:
    """Run the study in a TOML file, or go on with it. A cell that fails does not raise.

    Args:
        out: Keeps the cells, the table and the figures. By default, runs/NAME beside NAME.toml.
        ray: The address of a running Ray cluster. By default, cells run in this process.
    """
    study, name, root = read_settings(path), Path(path).stem, Path(path).parent.resolve()
    out = out or default_folder(path)
    with sole_writer(out), nullcontext() if ray is None else connected(ray):
        folder = StudyFolder(out, name)
        planned = list(plan(study, root))
        unread = {cell.condition: cell.error for cell, _ in planned if cell.error}
        for condition, message in unread.items():
            log.warning("%s cannot run: %s", " / ".join(condition), message)

        jobs = {job.key: job for _, job in planned if job}
        found: dict[str | None, Outcome | Failure] = {
            key: kept for key, job in jobs.items() if (kept := folder.kept(job))
        }
        to_do = _remaining(jobs, found)
        cells = [cell for cell, _ in planned]
        names = {cell.key: cell.name for cell in cells}

        def tabulated() -> StudyResult:
            filled = (_filled(cell, found.get(cell.key), root) for cell in cells)
            result = StudyResult(name=name, cells=tuple(filled))
            folder.tabulate(result)
            return result

        result = tabulated()
        finished = _run_here(to_do) if ray is None else run_on_ray(to_do)
        for job, outcome in progress(finished, "Cells", total=len(to_do)):
            folder.keep(job, outcome)
            found[job.key] = outcome
            if isinstance(outcome, Failure):
                log.warning("%s failed: %s", names[job.key], outcome.message)
            result = tabulated()
        folder.draw(result)
    for model, dtypes in result.table().groupby("model")["dtype"]:
        if dtypes.nunique() > 1:
            log.warning("The cells of %s ran in several number formats; set its `dtype`.", model)
    return result


def _remaining(jobs: Mapping[str, Job], found: Mapping[Any, Outcome | Failure]) -> list[Job]:
    """The jobs still to run, in the number format of their model's finished cells.

    The default one depends on the machine, and so is not in a cell's key.
    """
    dtypes = {jobs[key].model_key: o.dtype for key, o in found.items() if isinstance(o, Outcome)}
    return [
        replace(job, model=job.model.model_copy(update={"dtype": dtype}))
        if (dtype := dtypes.get(job.model_key))
        else job
        for key, job in jobs.items()
        if key not in found
    ]


def _run_here(jobs: Sequence[Job]) -> Finished:
    worker = Worker()
    return ((job, worker.run(job)) for job in jobs)


def _filled(cell: StudyCell, outcome: Outcome | Failure | None, root: Path) -> StudyCell:
    if error := outcome.message if isinstance(outcome, Failure) else cell.error:
        # Tables get shared, so they give a path as the study's file does.
        return cell.model_copy(update={"error": error.replace(f"{root}{os.sep}", "")})
    return cell.model_copy(update={"outcome": outcome})
