"""From a study's settings to its cells, each with all that a worker needs to run it."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

from interp.auditing.case import split_for_audit
from interp.errors import InterpError, first_line
from interp.results.study import StudyCell
from interp.studies import sources
from interp.studies.settings import ModelSettings, StudySettings
from interp.tasks import Task, read_task


@dataclass(frozen=True)
class Job:
    """A cell to be run. Paths are absolute, and a hub model's revision is a commit."""

    model: ModelSettings
    adapter: str | None
    task: Task
    settings: dict[str, Any]
    """Everything on which the result depends, and no name or path."""

    @cached_property
    def key(self) -> str:
        return sources.digest(self.settings)

    @cached_property
    def case_key(self) -> str:
        """Equal for jobs that differ only in their method."""
        return sources.digest(self.settings | {"method": None})

    @cached_property
    def model_key(self) -> str:
        return sources.digest([self.settings["model"], self.settings["loading"]])


def plan(study: StudySettings, folder: Path) -> Iterator[tuple[StudyCell, Job | None]]:
    """Each cell and its job, with those that can share work side by side.

    A cell whose inputs cannot be read has an error, and no job.
    """

    @cache
    def model_for(name: str) -> tuple[ModelSettings, str]:
        model = study.models[name]
        source = sources.located(model.model, folder)
        contents = sources.model_contents(source, model.revision)
        spill = model.offload_folder and folder / Path(model.offload_folder).expanduser()
        exact = {
            "model": source,
            "revision": None if Path(source).is_absolute() else contents,
            "offload_folder": spill and str(spill),
        }
        return model.model_copy(update=exact), contents

    @cache
    def task_for(name: str) -> tuple[Task, str]:
        data = study.data[name]
        options = data.model_dump(exclude={"task", "organisms"})
        task = read_task(sources.located(data.task, folder), **options)
        split_for_audit(task, study.options, seed=study.seeds[0])
        return task, sources.task_contents(task)

    def jobs_for(model_name: str, organism: str, data: str) -> Callable[[int, str], Job]:
        (task, items), (model, weights) = task_for(data), model_for(model_name)
        adapter = study.adapter(model_name, organism)
        adapter = adapter and sources.located(adapter, folder)
        left_out = {"model", "revision", "offload_folder", "gpus", "cpus"}
        if not model.template_arguments:
            left_out.add("template_arguments")  # Such a cell keeps the key that it has always had.
        shared = {
            "model": weights,
            "loading": model.model_dump(exclude=left_out),
            "adapter": sources.adapter_contents(adapter),
            "data": items,
            "case": asdict(study.options) | {"split": list(study.options.split)},
            "versions": sources.versions(),
        }
        return lambda seed, method: Job(
            model, adapter, task, shared | {"seed": seed, "method": method}
        )

    for model, organism, data in study.conditions():
        try:
            job_for, error = jobs_for(model, organism, data), None
        except (InterpError, OSError) as fault:
            job_for, error = None, first_line(fault)
        for seed, method in product(study.seeds, study.methods):
            job = job_for(seed, method) if job_for else None
            cell = StudyCell(model=model, organism=organism, data=data, method=method, seed=seed)
            yield cell.model_copy(update={"key": job.key} if job else {"error": error}), job
