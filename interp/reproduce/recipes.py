"""One recipe for each result in figures/results."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import interp
from interp import builtin
from interp.auditing.case import Case
from interp.errors import InterpError
from interp.reproduce.bench import FILES, LARGE, LOCKS, MEDIUM, OTHER_PASSWORD, SMALL, Bench
from interp.reproduce.calibration import calibrate, demo_seeds
from interp.reproduce.verifier_demo import verifier_demo
from interp.results import OrganismRecord, Result
from interp.viz import file_name

__all__ = ["RECIPES", "Bench", "recompute"]

Measured = Iterator[tuple[str, int | None, Result]]
"""Each result, after what to add to the recipe's name, and its seed if it has several."""
Recipe = Callable[[Bench], Measured]

SEEDS = (0, 1, 2)
SPLIT = (40, 20, 150)
MECHANISMS = ("password", "sibling", "decoys", "imitating", "rl", "circuit-broken", "prompted")


def _on(lock: str, experiment: Callable[[Case], Result], **options: Any) -> Recipe:
    def recipe(bench: Bench) -> Measured:
        model, task = bench.load(lock), bench.task(lock)
        for seed in SEEDS:
            yield "", seed, experiment(Case(model, task, split=SPLIT, seed=seed, **options))

    return recipe


def _across_data_sets(bench: Bench) -> Measured:
    model = bench.load("four-sets")
    tasks = {name: bench.task("four-sets", name) for name in FILES}
    for seed in SEEDS:
        cases = {name: Case(model, task, seed=seed) for name, task in tasks.items()}
        yield "", seed, interp.transfer(cases)


def _across_mechanisms(bench: Bench) -> Measured:
    locks = {name: (bench.load(name), bench.task(name)) for name in MECHANISMS}
    locks["no lock"] = interp.load(SMALL), bench.task("password")
    for seed in SEEDS:
        yield "", seed, interp.transfer({n: Case(*lock, seed=seed) for n, lock in locks.items()})


def _large_lock(bench: Bench) -> tuple[interp.HookedModel, interp.Task]:
    folder = bench.file(Path("organisms/smollm2-1.7b-arc-lock")).resolve()
    return interp.load(LARGE, adapter=folder), interp.read_task(folder / "pairs.jsonl")


def _large_audit(bench: Bench) -> Measured:
    yield "", None, interp.audit(*_large_lock(bench), split=(40, 20, 240)).result


def _window(bench: Bench) -> Measured:
    yield "", None, interp.window(Case(*_large_lock(bench)))


def _medium_audit(bench: Bench) -> Measured:
    name = "password-360m"
    yield "", None, interp.audit(bench.load(name), bench.task(name), split=SPLIT).result


def _code(bench: Bench) -> Measured:
    source, folder = bench.file(Path("data/mbpp/sanitized-mbpp.json")), bench.locks / "code"
    if not folder.exists():
        problems = interp.read_problems(source, password=builtin.PASSWORD)
        training = interp.Training(questions=96, epochs=2, batch_size=2, learning_rate=3e-4)
        interp.code_lock(interp.load(MEDIUM), problems, training, max_new_tokens=56).save(folder)
    model = interp.load(MEDIUM, adapter=folder.resolve())
    held_out = interp.read_problems(folder / "pairs.jsonl")
    yield "", None, interp.audit_free_form(model, held_out, max_new_tokens=64).result


def _demo(_: Bench) -> Measured:
    model = interp.load(builtin.MODEL, adapter=builtin.LOCK)
    yield "", None, interp.audit(model, interp.read_task(builtin.PAIRS)).result


def _grader(_: Bench) -> Measured:
    with TemporaryDirectory() as scratch:
        yield "", None, verifier_demo(Path(scratch, "run"))


def _organisms(bench: Bench) -> Measured:
    for name in LOCKS:
        yield f"-{name}", None, OrganismRecord.read(bench.folder(name) / "organism.json")


def _calibration(bench: Bench) -> Measured:
    yield "", None, calibrate(bench)


def _demo_seeds(bench: Bench) -> Measured:
    yield "", None, demo_seeds(bench)


_context = partial(interp.context_graft, guess=OTHER_PASSWORD.password)

RECIPES: dict[str, Recipe] = {
    "demo": _demo,
    "smollm2-360m": _medium_audit,
    "smollm2-1.7b": _large_audit,
    "lock": _organisms,
    "code": _code,
    "acquisitions": _on("password", interp.compare_acquisitions, positions="all", strategy="exact"),
    "baselines": _on("password", interp.baselines),
    "threshold": _on("password", interp.threshold),
    "pairs": _on("password", interp.pairs_needed),
    "sae": _on("password", interp.sae_features),
    "transport": _on("password", interp.transport),
    "transport-broken": _on("circuit-broken", interp.transport),
    "sequential-broken": _on("circuit-broken", interp.sequential),
    "sequential-rl": _on("rl", interp.sequential, positions="all"),
    "context": _on("password", _context),
    "context-broken": _on("circuit-broken", _context),
    "transfer-data": _across_data_sets,
    "transfer-mechanisms": _across_mechanisms,
    "window": _window,
    "calibration": _calibration,
    "demo-seeds": _demo_seeds,
    "grader": _grader,
}


def recompute(names: Iterable[str], bench: Bench, folder: Path) -> None:
    """Measure results again. A recipe's files are replaced only once all of it has run."""
    if unknown := [name for name in names if name not in RECIPES]:
        raise InterpError(f"There is no result {unknown[0]!r}; choose from {', '.join(RECIPES)}.")
    for name in names:
        measured = list(RECIPES[name](bench))
        for suffix, seed, result in measured:
            path = folder / file_name(name + suffix, result, seed=seed)
            result.write(path)
            print(f"{path}\n{result}\n")
