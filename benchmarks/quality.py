"""Held-out recovery by acquisition function, and of the race against the exact search.

The lock is trained on short ARC-Easy training questions, and searched and tested on short test
questions. Each seed is another split.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

import interp
from benchmarks.measure import print_table
from interp import builtin
from interp.selection import ACQUISITIONS
from interp.selection.search import search
from interp.selection.trials import SelectionSet, Trials


@dataclass(frozen=True)
class Options:
    data: Path = Path("../shared/data/arc_easy")
    lock: Path = Path("runs/arc-lock")
    """Trained here first, if it is not there."""
    test_items: int = 150
    function_seeds: int = 3
    race_seeds: int = 5


def short_questions(path: Path, count: int) -> interp.Task:
    task = interp.read_task(path, password=builtin.PASSWORD, score="letter")
    shortest = sorted(range(len(task)), key=lambda row: len(str(task[row].locked)))[:count]
    return task.take(shortest).scored_by("text")


def edits_to_compare(
    model: interp.HookedModel, fit: interp.Task, choose: interp.Task, seed: int, functions: bool
) -> dict[str, interp.Edit]:
    directions = interp.fit_directions(model, fit)
    graft, late = interp.graft(directions), interp.graft(directions, positions="decision")
    items = SelectionSet(model, choose, graft, strategy="race")
    trials, late_trials = Trials(items, graft), Trials(items, late)

    def found(on: Trials, by: str, budget: int, strategy: str) -> interp.Edit:
        return search(on, by=by, budget=budget, strategy=strategy, seed=seed).edit

    edits = {
        f"{name}, {strategy}, {budget} rounds": found(on, "greedy_kl", budget, strategy)
        for name, on in (("all positions", trials), ("decision token", late_trials))
        for strategy in ("race", "exact")
        for budget in (5, 3)
    }
    if functions:
        edits |= {name: found(trials, name, 3, "exact") for name in ACQUISITIONS}
        drawn = search(trials, by="random", budget=3, strategy="exact", seed=seed).picks
        edits |= {"three random layers": graft.at(*drawn), "all layers": graft}
    return edits


def main(options: Options) -> None:
    if not options.lock.exists():
        questions = short_questions(options.data / "train.json", 400)
        organism = interp.password_lock(
            interp.load(builtin.MODEL), questions, interp.Training(epochs=2)
        )
        print(organism, flush=True)
        organism.save(options.lock)
    model = interp.load(builtin.MODEL, adapter=options.lock, dtype="float32")
    task = short_questions(options.data / "test.json", 400)

    recoveries: dict[str, list[float]] = {}
    for seed in range(max(options.function_seeds, options.race_seeds)):
        fit, choose, test = task.split(40, 20, options.test_items, seed=seed)
        edits = edits_to_compare(model, fit, choose, seed, seed < options.function_seeds)
        result = interp.sweep(model, test, edits)
        print(f"Seed {seed}: reference {result.reference}, locked {result.locked}")
        for point, edit in zip(result.points, edits.values(), strict=True):
            print(f"  {point.value}: layers {edit.layers}, recovery {point.recovery}", flush=True)
            if point.recovery:
                recoveries.setdefault(point.value, []).append(point.recovery.value)

    print_table(
        ("Layers chosen by", "Splits", "Recovery, mean ± s.d."),
        (
            (name, len(r), f"{np.mean(r):.2f} ± {np.std(r, ddof=1):.2f}")
            for name, r in recoveries.items()
        ),
    )


if __name__ == "__main__":
    main(tyro.cli(Options))
