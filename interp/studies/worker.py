"""Run cells one after another, keeping the model and the `Case` for as long as they are shared."""

import gc
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from interp.auditing.case import Case
from interp.errors import InterpError, first_line
from interp.experiments.baselines import baselines
from interp.model import HookedModel, load
from interp.results.study import Outcome
from interp.studies import sources
from interp.studies.grid import Job


class Failure(NamedTuple):
    message: str
    trace: str = ""

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        kind = "" if isinstance(error, InterpError) else f"{type(error).__name__}: "
        return cls(kind + first_line(error), "".join(traceback.format_exception(error)))


class Worker:
    def __init__(self) -> None:
        self._held: list[tuple[object, Any]] = []
        """A base model, an organism on it and a case on that, each with what identifies it."""

    def run(self, job: Job) -> Outcome | Failure:
        steps: list[tuple[object, Callable[..., Any]]] = [
            (job.model_key, _base),
            (job.settings["adapter"], _organism),
            (job.case_key, _case),
        ]
        for depth, (key, make) in enumerate(steps):
            if depth >= len(self._held) or self._held[depth][0] != key:
                self._release(depth)
                # A failure is held too, so that a model that cannot load is tried only once.
                self._held.append((key, self._attempt(make, job)))
            if isinstance(self._held[depth][1], Failure):
                return self._held[depth][1]
        return self._attempt(_outcome, job)

    def _attempt(self, make: Callable[..., Any], job: Job) -> Any:
        try:
            return make(job, *(value for _, value in self._held[-1:]))
        except Exception as error:  # Whatever one cell raises, the others go on.
            return Failure.of(error)

    def _release(self, depth: int) -> None:
        had_model = depth == 0 and bool(self._held)
        del self._held[depth:]
        if had_model:
            gc.collect()  # A model holds cycles, and the next may fit only once it has gone.


def _base(job: Job) -> HookedModel:
    if sources.versions() != job.settings["versions"]:
        raise InterpError(
            f"This worker has {sources.versions()}, and the study was started with "
            f"{job.settings['versions']}; install the same on every machine."
        )
    options = job.model.model_dump(exclude={"model", "template_arguments", "gpus", "cpus"})
    model = load(job.model.model, **options)
    if Path(job.model.model).is_absolute():
        _require_same(job, "model", sources.model_contents(job.model.model, None))
    return model


def _organism(job: Job, base: HookedModel) -> HookedModel:
    """It shares the base's weights. An adapter may bring the template that takes the arguments."""
    if job.adapter is None and not job.model.template_arguments:
        return base
    model = load(base, adapter=job.adapter, template_arguments=job.model.template_arguments)
    _require_same(job, "adapter", sources.adapter_contents(job.adapter))
    return model


def _require_same(job: Job, part: str, found: str | None) -> None:
    """Checked after loading, or a result could be kept under the hash of other weights."""
    if found != job.settings[part]:
        raise InterpError(
            f"The {part} has changed since the study started, or differs on this machine; run the "
            "study again once every copy is the same."
        )


def _case(job: Job, model: HookedModel) -> Case:
    return Case(model, job.task, seed=job.settings["seed"], **job.settings["case"])


def _outcome(job: Job, case: Case) -> Outcome:
    return Outcome(
        settings=job.settings,
        comparison=baselines(case, [job.settings["method"]]),
        scoring="letter" if case.test.lettered else "text",
        dtype=str(case.model.dtype).removeprefix("torch."),
        device=case.model.device.type,
    )
