from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tyro.conf import Positional

import interp
from interp.arguments import Seed, checked
from interp.auditing.options import AuditOptions
from interp.cli.options import ModelOptions, whole_numbers
from interp.cli.unused import refuse_unused
from interp.errors import InterpError
from interp.experiments import EXPERIMENTS
from interp.files import sole_writer

ExperimentName = Literal[*EXPERIMENTS]  # type: ignore[valid-type]


@dataclass(frozen=True, kw_only=True)
class Experiment(ModelOptions):
    """Run an experiment on a lock, and draw it. The same command resumes it, seed by seed."""

    kind: Positional[ExperimentName]
    task: tuple[str, ...]
    """A paired file or a plain question set. Transfer takes several."""
    out: Path
    """A new folder for the results and their figure."""
    adapter: tuple[str, ...] = ()
    """A PEFT adapter's folder or hub name. Transfer takes one for all tasks, or one for each."""
    password: str | None = None
    """For a plain question set: goes before each question in the reference prompt."""
    score: Literal["auto", "letter", "text"] = "auto"
    """For a plain question set: score the options' letters or their texts."""
    seeds: str = "0"
    """Such as 0,1,2. Each is another split."""
    grafting: AuditOptions = field(default_factory=AuditOptions)
    methods: tuple[str, ...] = ()
    """For baselines: which to run. By default, all."""
    guess: str | None = None
    """For context: another password to try."""

    def run(self) -> None:
        seeds, sources = _seeds(whole_numbers(self.seeds, "--seeds")), self._sources()
        with sole_writer(self.out):
            arguments = self._arguments()
            locks = {
                name: (adapter, interp.read_task(task, password=self.password, score=self.score))
                for name, (adapter, task) in sources.items()
            }

            from interp.studies.seeds import run_seeds
            from interp.viz import draw_figures

            for seed, result in run_seeds(
                self.kind,
                locks,
                self.load_model,
                seeds=seeds,
                options=self.grafting,
                arguments=arguments,
                out=self.out,
            ):
                print(f"Seed {seed}\n{result}\n")
            [figure] = draw_figures(self.out, results=self.out)
        print(f"Figure: {figure}")

    def _arguments(self) -> dict[str, Any]:
        """The experiment's own options. Any that it would not use is refused."""
        experiment = EXPERIMENTS[self.kind]
        for name, other in EXPERIMENTS.items():
            foreign = set(other.options) - set(experiment.options)
            refuse_unused(self, foreign, why=f"is for the experiment {name}")
        refuse_unused(self.grafting, experiment.unused, why=f"makes no difference to {self.kind}")
        if "methods" not in experiment.options:
            return {option: getattr(self, option) for option in experiment.options}

        from interp.experiments.baselines import METHODS, check_methods

        check_methods(methods := tuple(dict.fromkeys(self.methods or METHODS)))
        edits = {name for name in methods if METHODS[name].edits}
        for names, users in (
            (["positions"], edits),
            (["budget"], edits - {"all_layers"}),
            (["by", "strategy"], edits - {"all_layers", "random_layers"}),
        ):
            if not users:
                refuse_unused(self.grafting, names, why="is used by none of these methods")
        return {"methods": methods}

    def _sources(self) -> dict[str, tuple[str | None, str]]:
        """Each case's adapter and task, under a name that tells it from the others."""
        if not self.task:
            raise InterpError("--task needs a file or a hub data set after it.")
        adapters: tuple[str | None, ...] = self.adapter or (None,)
        count = max(len(adapters), len(self.task))
        if count > 1 and not EXPERIMENTS[self.kind].several_cases:
            raise InterpError("Only transfer takes several tasks or adapters; give one of each.")
        if {len(adapters), len(self.task)} - {1, count}:
            raise InterpError("Give one adapter for all the tasks, or one for each.")
        paths = self.adapter if len(adapters) > 1 else self.task
        names = [Path(path).name for path in paths]
        if len(set(names)) < count:
            names = [f"{number}: {path}" for number, path in enumerate(paths, 1)]
        return {
            name: (adapters[n % len(adapters)], self.task[n % len(self.task)])
            for n, name in enumerate(names)
        }


@checked
def _seeds(seeds: tuple[Seed, ...]) -> tuple[int, ...]:
    return seeds
