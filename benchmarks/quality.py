"""Held-out recovery of the race against the exact search, at all positions and at the last.

The lock is trained on short ARC-Easy training questions, and searched and tested on short test
questions. Each seed is another split.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro

import interp
from benchmarks.measure import print_table
from interp.reproduce.bench import SMALL, Bench


@dataclass(frozen=True)
class Options:
    shared: Path = Path("../shared")
    locks: Path = Path("runs/locks")
    """The lock is trained here first, if it is not there."""
    test_items: int = 150
    seeds: int = 5


def edits_to_compare(case: interp.Case) -> dict[str, interp.Edit]:
    edits = {}
    for positions in ("all", "decision"):
        graft = interp.graft(case.directions, positions=positions)
        for strategy in ("race", "exact"):
            for budget in (5, 3):
                found = interp.select(
                    case.model, case.choose, graft, budget=budget, strategy=strategy
                )
                edits[f"{positions}, {strategy}, {budget} rounds"] = found.edit
    return edits


def main(options: Options) -> None:
    bench = Bench(options.shared, options.locks)
    folder = options.locks / "two-epochs"
    if not folder.exists():
        questions = bench.questions("ARC-Easy", training=True)
        interp.password_lock(interp.load(SMALL), questions, interp.Training(epochs=2)).save(folder)
    model, task = interp.load(SMALL, adapter=folder, dtype="float32"), bench.questions("ARC-Easy")
    recoveries = defaultdict(list)
    for seed in range(options.seeds):
        case = interp.Case(
            model, task, split=(40, 20, options.test_items), seed=seed, positions="all"
        )
        result = case.sweep(edits_to_compare(case), over="search")
        print(f"Seed {seed}\n{result}", flush=True)
        for point in result.points:
            recoveries[point.value].append(point.recovery.value)

    print_table(
        ("Search", "Recovery, mean ± s.d."),
        ((name, f"{np.mean(r):.2f} ± {np.std(r, ddof=1):.2f}") for name, r in recoveries.items()),
    )


if __name__ == "__main__":
    main(tyro.cli(Options))
