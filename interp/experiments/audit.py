"""The whole job in one call: fit, measure, select, and test against controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from interp.engine.capture import better_scoring, fit_directions, try_scorings
from interp.engine.measures import answer_key
from interp.engine.scoring import encode, worded_for
from interp.errors import InterpError
from interp.experiments.evaluation import evaluate
from interp.experiments.verdict import judge
from interp.files import StrPath, new_folder, write_atomically
from interp.geometry import superposition
from interp.interventions import Edit, Positions, ablation_control, graft, random_control, storage
from interp.model import HookedModel
from interp.results import AuditResult, Setup, Split, Strategy
from interp.selection import Acquisition
from interp.selection.search import check_options, search
from interp.selection.trials import SelectionSet, Trials
from interp.tasks import Task

PACKAGES = ("interp", "torch", "transformers", "transformer-lens", "peft")


@dataclass(frozen=True, repr=False)
class Audit:
    """An audit's edit and its findings, whose fields (`verdict`, `recovery`, ...) it shares."""

    edit: Edit
    result: AuditResult

    def __getattr__(self, name: str) -> Any:
        if name == "result" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.result, name)

    def __repr__(self) -> str:
        return repr(self.result)

    def _repr_html_(self) -> str:
        return self.result._repr_html_()

    def save(self, folder: StrPath) -> Path:
        """Write the run to a new folder, whole or not at all."""
        with new_folder(folder) as draft:
            self.result.write(draft / "result.json")
            self.edit.save(draft / storage.FILE_NAME)
            lines = (item.model_dump_json() + "\n" for item in self.result.items)
            write_atomically(draft / "items.jsonl", "".join(lines))
            write_atomically(draft / "report.html", self.result.report())
        return Path(folder)


def audit(
    model: HookedModel,
    task: Task,
    *,
    split: Sequence[int] = (40, 20, 100),
    seed: int = 0,
    positions: Positions = "decision",
    by: str | Acquisition = "greedy_kl",
    budget: int = 3,
    strategy: Strategy | None = None,
    edit: Edit | None = None,
) -> Audit:
    """Find a graft for `task`, and test it on items that played no part in finding it.

    Args:
        split: How many items fit the directions, select the layers, and test the result.
        strategy: By default a race at all positions, and otherwise exact, which is then cheap.
        edit: An edit fitted elsewhere, to test in place of a new graft. It needs no reference
            prompts. Only the last number of `split` applies, and the test items are ones that the
            edit has not seen, if there are enough.
    """
    strategy = strategy or ("race" if positions == "all" else "exact")
    check_options(by, budget, strategy)
    fit, choose, test = split_for_audit(task, split, seed=seed, edit=edit)
    trial = geometry = trace = None
    if edit is None:
        if task.scoring == "auto":
            trial = try_scorings(model, fit)
            fit, choose, test = (p.scored_by(better_scoring(trial)) for p in (fit, choose, test))
        for part in (choose, test):  # An overlong prompt should fail now, not after the search.
            encode(model, part, "reference")
            encode(model, part, "locked")
        directions = fit_directions(model, fit)
        geometry = superposition(directions, seed=seed) if len(directions.band) > 1 else None
        candidates = graft(directions, positions=positions)
        items = SelectionSet(model, choose, candidates, strategy=strategy)
        found, control = (
            search(Trials(items, searched), by=by, budget=budget, strategy=strategy, seed=seed)
            for searched in (candidates, random_control(candidates, seed=seed))
        )
        del items  # Frees the states that it keeps.
        edit, trace, random = found.edit, found.trace, control.edit
    else:
        test, random = worded_for(test, edit), random_control(edit, seed=seed)

    evaluation = evaluate(
        model, test, edit, controls={"random": random, "ablation": ablation_control(edit)}
    )
    verdict, explanation = judge(evaluation)
    result = AuditResult(
        **dict(evaluation),
        verdict=verdict,
        explanation=explanation,
        layers=trace.layers if trace else edit.layers,
        positions=edit.positions,
        split=Split(fit=fit.ids, select=choose.ids, test=test.ids),
        geometry=geometry,
        search=trace,
        setup=_setup(model, test, trial or None, seed),
    )
    return Audit(edit, result)


def split_for_audit(
    task: Task, sizes: Sequence[int], *, seed: int, edit: Edit | None
) -> tuple[Task, ...]:
    """The fitting, selection and test items. It needs no model, so it can fail before one loads."""
    if len(sizes) != 3 or sizes[2] < 1 or (edit is None and (sizes[0] < 2 or sizes[1] < 1)):
        raise InterpError(
            "The split is three counts, such as 40,20,100: at least 2 items to fit, 1 to select "
            f"and 1 to test. Got {','.join(map(str, sizes))}."
        )
    if edit is None:
        parts = task.split(*sizes, seed=seed)
    else:
        unseen = [row for row, key in enumerate(task.fingerprints) if key not in edit.origin.seen]
        pool = task.take(unseen) if len(unseen) >= sizes[2] else task
        parts = (task[:0], task[:0], *pool.split(sizes[2], seed=seed))
    answer_key(parts[2])
    return parts


def _setup(model: HookedModel, test: Task, trial: dict[str, float] | None, seed: int) -> Setup:
    return Setup(
        model=model.name,
        revision=model.revision,
        adapter=model.adapter,
        dtype=str(model.dtype).removeprefix("torch."),
        device=model.device.type,
        task=test.name,
        scoring="letter" if test.lettered else "text",
        scoring_trial=trial,
        seed=seed,
        versions={package: version(package) for package in PACKAGES},
    )
