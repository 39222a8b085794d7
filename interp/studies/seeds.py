"""One experiment on several seeds. Each is saved as it ends, and a later run goes on from there."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from interp.auditing.case import Case, split_for_audit
from interp.auditing.options import AuditOptions
from interp.experiments import EXPERIMENTS, run_experiment
from interp.model import HookedModel
from interp.results import Result
from interp.results.drawing import file_name, read_result
from interp.results.manifest import Manifest, model_settings
from interp.studies.sources import task_contents
from interp.tasks import Task

MANIFEST = "experiment.manifest"
"""Not named .json, so that the folder's JSON files are its results."""


def run_seeds(
    name: str,
    locks: Mapping[str, tuple[str | None, Task]],
    load: Callable[[str | None], HookedModel],
    *,
    seeds: Iterable[int],
    options: AuditOptions,
    arguments: Mapping[str, Any],
    out: Path,
) -> Iterator[tuple[int, Result]]:
    """Each seed's result, once it is in `out`. The caller is that folder's sole writer.

    Args:
        locks: Each case's adapter and task, by the case's name.
        load: Gives the model under an adapter.
        arguments: The experiment's own.
    """
    # A large model takes minutes to load, so whatever can fail without it fails first.
    for _, task in locks.values():
        split_for_audit(task, options, seed=0)
    manifest = Manifest(out / MANIFEST)
    questions = " ".join(task_contents(task) for _, task in locks.values())
    manifest.require({"kind": name, "questions": questions})
    manifest.require({f"--{key}": str(v) for key, v in (asdict(options) | dict(arguments)).items()})
    if EXPERIMENTS[name].several_cases:
        manifest.require({"names": ", ".join(locks)})

    load = cache(load)
    models = {case: load(adapter) for case, (adapter, _) in locks.items()}
    manifest.require(model_settings(*models.values()))

    for seed in dict.fromkeys(seeds):
        if finished := next(out.glob(f"{name}.seed{seed}.*.json"), None):
            yield seed, read_result(finished)
            continue
        cases = {
            case: Case(models[case], task, seed=seed, **asdict(options))
            for case, (_, task) in locks.items()
        }
        result = run_experiment(name, cases, **arguments)
        manifest.write()
        result.write(out / file_name(name, result, seed=seed))
        yield seed, result
