from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tyro.conf import Positional

import interp
from interp.cli.options import ModelOptions, whole_numbers
from interp.errors import InterpError
from interp.files import require_free

if TYPE_CHECKING:
    from interp.results import Sweep, Transfer

FUNCTIONS = {
    "pairs": "pairs_needed",
    "context": "context_graft",
    "sae": "sae_features",
    "acquisitions": "compare_acquisitions",
}
"""Where a function's name is not the experiment's."""

Kind = Literal[
    "baselines", "threshold", "pairs", "transfer", "window", "transport", "context", "sae",
    "acquisitions", "sequential",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Experiment(ModelOptions):
    """Run an experiment on a lock, and draw it. Each seed is saved as it ends."""

    kind: Positional[Kind]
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
    split: str = "40,20,100"
    """How many items fit the directions, select the layers, and test the result."""
    seeds: str = "0"
    """Such as 0,1,2. Each is another split."""
    positions: Literal["decision", "all"] = "decision"
    """Graft from the last prompt token on, or at every token."""
    budget: int = 3
    """The most layers to graft."""
    methods: tuple[str, ...] = ()
    """For baselines: which to run. By default, all."""
    guess: str | None = None
    """For context: another password to try."""

    def run(self) -> None:
        require_free(self.out)
        split, seeds = whole_numbers(self.split, "--split"), whole_numbers(self.seeds, "--seeds")
        sources = self._sources()
        tasks = {
            name: interp.read_task(task, password=self.password, score=self.score)
            for name, (_, task) in sources.items()
        }

        from interp.auditing.case import split_for_audit
        from interp.experiments.baselines import check_methods
        from interp.viz import draw_figures, file_name

        # A large model takes minutes to load, so whatever can fail without it fails first.
        for task in tasks.values():
            split_for_audit(task, split, seed=seeds[0], edit=None)
        check_methods(self._methods() if self.kind == "baselines" else ())

        load = cache(self.load_model)
        for seed in dict.fromkeys(seeds):
            cases = {
                name: interp.Case(
                    load(adapter),
                    tasks[name],
                    split=split,
                    seed=seed,
                    positions=self.positions,
                    budget=self.budget,
                )
                for name, (adapter, _) in sources.items()
            }
            result = self._measure(cases)
            print(f"Seed {seed}\n{result}\n")
            result.write(self.out / file_name(self.kind, result, seed=seed))
        [figure] = draw_figures(self.out, results=self.out)
        print(f"Figure: {figure}")

    def _sources(self) -> dict[str, tuple[str | None, str]]:
        """Each case's adapter and task, under a name that tells it from the others."""
        for option, kind in (("methods", "baselines"), ("guess", "context")):
            if getattr(self, option) and self.kind != kind:
                raise InterpError(f"--{option} is for the experiment {kind}; leave it out.")
        adapters: tuple[str | None, ...] = self.adapter or (None,)
        count = max(len(adapters), len(self.task))
        if count > 1 and self.kind != "transfer":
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

    def _methods(self) -> tuple[str, ...]:
        from interp.experiments.baselines import METHODS

        return self.methods or tuple(METHODS)

    def _measure(self, cases: "dict[str, interp.Case]") -> "Sweep | Transfer":
        if self.kind == "transfer":
            return interp.transfer(cases)
        [case] = cases.values()
        if self.kind == "baselines":
            return interp.baselines(case, self._methods())
        if self.kind == "context":
            return interp.context_graft(case, guess=self.guess)
        return getattr(interp, FUNCTIONS.get(self.kind, self.kind))(case)
