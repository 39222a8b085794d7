"""The whole job in one call: fit, measure, select, and test against controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from interp.auditing.case import Case, split_for_audit
from interp.auditing.evaluation import evaluate
from interp.auditing.verdict import judge
from interp.directions import Directions
from interp.engine.scoring import with_prompt_format
from interp.files import StrPath, new_folder, write_atomically
from interp.geometry import superposition
from interp.interventions import Edit, Positions, ablation_control, random_control, storage
from interp.model import HookedModel
from interp.results import AuditResult, Evaluation, SearchTrace, Setup, Split, Strategy
from interp.selection import Acquisition
from interp.tasks import Task

PACKAGES = ("interp", "torch", "transformers", "transformer-lens", "peft")


@dataclass(frozen=True, repr=False)
class Audit:
    """An audit's edit and its findings, whose fields (`verdict`, `recovery`, ...) it shares."""

    edit: Edit
    result: AuditResult

    @classmethod
    def of(
        cls,
        edit: Edit,
        evaluation: Evaluation,
        *,
        split: Split,
        directions: Directions | None,
        trace: SearchTrace | None,
        setup: Setup,
    ) -> Self:
        """Judge an evaluation. An edit that was fitted elsewhere has no directions or trace."""
        geometry = None
        if directions is not None and len(directions.band) > 1:
            geometry = superposition(directions, seed=setup.seed)
        verdict, explanation = judge(evaluation)
        result = AuditResult(
            **dict(evaluation),
            verdict=verdict,
            explanation=explanation,
            layers=trace.layers if trace else edit.layers,
            positions=edit.positions,
            split=split,
            geometry=geometry,
            search=trace,
            setup=setup,
        )
        return cls(edit, result)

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
    trial = directions = trace = None
    if edit is None:
        case = Case(
            model,
            task,
            split=split,
            seed=seed,
            positions=positions,
            by=by,
            budget=budget,
            strategy=strategy,
        )
        fit, choose, test, trial = case.fit, case.choose, case.test, case.scoring_trial
        directions, edit, trace = case.directions, case.graft.edit, case.graft.trace
        random = case.search(random_control(case.candidates, seed=seed)).edit
        del case  # Frees the states that it keeps.
    else:
        fit, choose, test = split_for_audit(task, split, seed=seed, edit=edit)
        test, random = with_prompt_format(test, edit), random_control(edit, seed=seed)

    controls = {"random": random, "ablation": ablation_control(edit)}
    scoring = "letter" if test.lettered else "text"
    return Audit.of(
        edit,
        evaluate(model, test, edit, controls=controls),
        split=Split(fit=fit.ids, select=choose.ids, test=test.ids),
        directions=directions,
        trace=trace,
        setup=setup_of(
            model, task=test.name, scoring=scoring, scoring_trial=trial or None, seed=seed
        ),
    )


def setup_of(model: HookedModel, **fields: Any) -> Setup:
    """What the model and the installed packages say of a run. `fields` are the rest."""
    return Setup(
        model=model.name,
        revision=model.revision,
        adapter=model.adapter,
        dtype=str(model.dtype).removeprefix("torch."),
        device=model.device.type,
        versions={package: version(package) for package in PACKAGES},
        **fields,
    )
