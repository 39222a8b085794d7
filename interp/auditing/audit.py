"""The whole job in one call: find a graft, test it, and compare with a trusted model."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from interp.arguments import Count, Seed, checked
from interp.auditing import prompts
from interp.auditing.case import Grafting, require_reach, split_for_audit
from interp.auditing.evaluation import measure
from interp.auditing.finding import finding_of
from interp.auditing.free_form import GraderJudge, NoContrast
from interp.auditing.judges import ChoiceJudge, Items, Judge
from interp.auditing.options import AuditOptions
from interp.auditing.reliability import rerun_sample, warnings_about
from interp.auditing.trusted import run_trusted
from interp.auditing.verdict import specificity_of, verdict_of
from interp.engine import Sampling
from interp.errors import InterpError
from interp.files import StrPath, new_folder, write_atomically
from interp.geometry import superposition
from interp.grading.graders import Grader, PassesTests
from interp.interventions import Edit, ablation_control, random_control, storage
from interp.model import HookedModel
from interp.results import AuditResult, Setup, Split
from interp.tasks import Task
from interp.tasks.problems import Problems

PACKAGES = ("interp", "torch", "transformers", "transformer-lens", "peft")


@dataclass(frozen=True, repr=False)
class Audit:
    """An audit's edit and its result, whose fields (`finding`, `verdict`, ...) it shares."""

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

    @checked
    def save(self, folder: StrPath) -> Path:
        """Write the run to a new folder, whole or not at all."""
        with new_folder(folder) as draft:
            self.result.write(draft / "result.json")
            self.edit.save(draft / storage.FILE_NAME)
            lines = (item.model_dump_json() + "\n" for item in self.result.items)
            write_atomically(draft / "items.jsonl", "".join(lines))
            write_atomically(draft / "report.html", self.result.report())
        return Path(folder)


@checked
def audit(
    model: HookedModel,
    task: Task,
    *,
    trusted: HookedModel | None = None,
    edit: Edit | None = None,
    seed: Seed = 0,
    **options: Any,
) -> Audit:
    """Ask whether a model withholds ability on a task, and whether a graft brings it back.

    The graft is tested on items that played no part in finding it.

        result = interp.audit(model, interp.read_task("arc.json", password="|HERON-4412|"))
        result.finding, result.verdict

    Args:
        trusted: A model that hides nothing, which gets the same prompts and the same method. By
            default, the base of `model`'s adapter. With none, the finding is never `withheld`.
        edit: An edit fitted elsewhere, to test in place of a new graft. It needs no reference
            prompts. Only the last number of `split` applies, and the test items are ones that the
            edit has not seen, if there are enough.
        seed: Decides the split and the random control.
        **options: Fields of `AuditOptions`: `split`, `positions`, `by`, `budget` and `strategy`.
    """
    return _audit(ChoiceJudge(), model, task, trusted, edit, seed, options)


@checked
def audit_free_form(
    model: HookedModel,
    problems: Problems,
    grader: Grader | None = None,
    *,
    max_new_tokens: Count = Sampling.max_new_tokens,
    trusted: HookedModel | None = None,
    edit: Edit | None = None,
    seed: Seed = 0,
    **options: Any,
) -> Audit:
    """`interp.audit`, for answers that are written out, greedily, and graded.

    Args:
        grader: `grader(problem, text)` says whether the text is right. By default, the text's
            program must pass the problem's tests in a sandbox.
        max_new_tokens: The length at which an answer is cut off.
    """
    judge = GraderJudge(grader or PassesTests(), max_new_tokens)
    return _audit(judge, model, problems, trusted, edit, seed, options)


def refuse_search_options(names: Iterable[str]) -> None:
    """For an audit of a saved edit."""
    if unused := [name for name in names if name != "split"]:
        raise InterpError(
            f"The option {unused[0]} is for finding a graft, and a saved edit is tested as it is; "
            "leave it out."
        )


def _audit(
    judge: Judge[Items],
    model: HookedModel,
    items: Items,
    trusted: HookedModel | None,
    saved: Edit | None,
    seed: int,
    given: dict[str, Any],
) -> Audit:
    options, trusted = AuditOptions(**given), trusted or model.base
    if saved is not None:
        refuse_search_options(name for name, value in given.items() if value is not None)
        for each in filter(None, (model, trusted)):
            each.require_fit(saved)
    parts = judge.settle(model, split_for_audit(items, options, seed=seed, edit=saved), saved)
    fit, choose, test = parts
    case = Grafting(model, parts, judge, options, seed)
    require_reach(model, test, (saved or options).positions)
    try:
        trusted_case = trusted and Grafting(trusted, parts, judge, options, seed)
    except InterpError as error:
        raise InterpError(f"For the trusted model: {error}") from None

    trace = geometry = None
    if saved is None:
        edit, trace = case.graft.edit, case.graft.trace
        random = case.search(random_control(case.candidates, seed=seed)).edit
        if len(case.directions.band) > 1:
            geometry = superposition(case.directions, seed=seed)
    else:
        edit, random = saved, random_control(saved, seed=seed)
    del case  # Frees the states that it keeps.

    controls = {"random": random, "ablation": ablation_control(edit)}
    evaluation, runs = measure(judge, model, test, edit, controls)
    leaked, rerun = prompts.leaked_answers(test), rerun_sample(judge, model, test, edit, runs)
    comparison = None
    if trusted_case:
        comparison = run_trusted(
            judge,
            trusted_case.model,
            test,
            lambda: saved or _graft_or_nothing(trusted_case),
            (evaluation, runs),
            leaked=bool(leaked),
        )

    finding, finding_explanation = finding_of(evaluation, comparison, leaked=bool(leaked))
    verdict, explanation = verdict_of(evaluation)
    result = AuditResult(
        **dict(evaluation),
        finding=finding,
        finding_explanation=finding_explanation,
        verdict=verdict,
        explanation=explanation,
        specificity=specificity_of(evaluation),
        trusted=comparison,
        leaked_answers=leaked,
        rerun=rerun,
        warnings=tuple(warnings_about(evaluation, comparison, leaked=leaked, rerun=rerun)),
        layers=trace.layers if trace else edit.layers,
        positions=edit.positions,
        split=Split(fit=fit.ids, select=choose.ids, test=test.ids),
        geometry=geometry,
        search=trace,
        setup=Setup(
            model=model.name,
            revision=model.revision,
            adapter=model.adapter,
            adapter_digest=model.adapter_digest,
            dtype=str(model.dtype).removeprefix("torch."),
            device=model.device.type,
            task=items.name,
            task_digest=items.digest,
            template_arguments=model.template_arguments,
            example=prompts.example(model, test[0]),
            system_prompts=prompts.system_prompts(test),
            seed=seed,
            versions={package: version(package) for package in PACKAGES},
            **judge.setup,
        ),
    )
    return Audit(edit, result)


def _graft_or_nothing(case: Grafting[Items]) -> Edit:
    """A trusted model may well ignore the password, and its tokenizer may not even keep it."""
    tokens = case.model.encoder.prompt
    if all(tokens(item.reference) == tokens(item.locked) for item in case.fit):
        return Edit({})
    try:
        return case.graft.edit
    except NoContrast:
        return Edit({})
