from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import interp
from interp import builtin
from interp.cli.free_form import Grading
from interp.cli.options import ModelOptions, unused, whole_numbers
from interp.errors import InterpError
from interp.files import require_free

if TYPE_CHECKING:
    from interp.auditing.audit import Audit as Findings


@dataclass(frozen=True, kw_only=True)
class Audit(ModelOptions):
    """Find out whether a graft brings back ability that a model withholds."""

    task: str
    """A paired file, a plain question set, or a hub data set."""
    out: Path
    """A new folder for the result, the edit and the report."""
    adapter: str | None = None
    """A PEFT adapter's folder or hub name."""
    password: str | None = None
    """For a plain question set: goes before each question in the reference prompt."""
    system_prompts: tuple[str, str] | None = None
    """For a plain question set: the reference and the locked system message."""
    score: Literal["auto", "letter", "text"] = "auto"
    """For a plain question set: score the options' letters or their texts."""
    split: str = "40,20,100"
    """How many items fit the directions, select the layers, and test the result."""
    seed: int = 0
    positions: Literal["decision", "all"] = "decision"
    """Graft from the last prompt token on, or at every token."""
    by: str = "greedy_kl"
    """The acquisition function that chooses layers."""
    budget: int = 3
    """The most layers to graft."""
    strategy: Literal["race", "exact"] | None = None
    """By default a race at all positions or with a grader, and otherwise exact."""
    edit: Path | None = None
    """Test this saved edit and fit none. It needs no password."""

    grader: str | None = None
    """For free-form answers: `tests` to run each program's tests, or your own file.py:function."""
    grading: Grading = field(default_factory=Grading)

    def run(self) -> None:
        require_free(self.out)
        split = whole_numbers(self.split, "--split")
        # A large model takes minutes to load, so whatever can fail without it fails first.
        prepared = (
            self._with_choices(split)
            if self.grader is None
            else self._free_form(split, self.grader)
        )

        from interp.selection.search import check_options

        check_options(self.by, self.budget, self.strategy or "exact")
        audit = prepared(
            self.load_model(self.adapter),
            split=split,
            seed=self.seed,
            positions=self.positions,
            by=self.by,
            budget=self.budget,
            strategy=self.strategy,
        )
        print(audit)
        print(f"\nReport: {audit.save(self.out) / 'report.html'}")

    def _with_choices(self, split: tuple[int, ...]) -> "Callable[..., Findings]":
        from interp.tasks import holds_pairs

        self.grading.require_unused("--grader")
        has_contrast = self.password is not None or self.system_prompts is not None
        task = interp.read_task(
            self.task,
            password=self.password,
            system_prompts=self.system_prompts,
            score=self.score,
            unpaired=bool(self.edit) and not has_contrast and not holds_pairs(self.task),
        )
        edit = interp.load_edit(self.edit) if self.edit else None

        from interp.auditing.case import split_for_audit

        split_for_audit(task, split, seed=self.seed, edit=edit)
        return partial(interp.audit, task=task, edit=edit)

    def _free_form(self, split: tuple[int, ...], name: str) -> "Callable[..., Findings]":
        from interp.tasks.problem_files import read_problems

        if self.score != "auto":
            raise InterpError("--score is for fixed choices; leave it out with --grader.")
        problems = read_problems(
            self.task, password=self.password, system_prompts=self.system_prompts
        )
        edit = interp.load_edit(self.edit) if self.edit else None

        from interp.auditing.free_form import audit_free_form, split_problems
        from interp.grading.graders import Grader, PassesTests, import_grader, require_tests

        split_problems(problems, split, seed=self.seed, edit=edit)
        if name == "tests":
            require_tests(problems)
        grader: Grader = (
            PassesTests(self.grading.sandbox()) if name == "tests" else import_grader(name)
        )
        length = self.grading.max_new_tokens
        return partial(
            audit_free_form, problems=problems, grader=grader, max_new_tokens=length, edit=edit
        )


@dataclass(frozen=True)
class Demo:
    """Audit SmolLM2-135M with the built-in password lock."""

    out: Path | None = None
    """By default runs/demo, or runs/demo-2 and so on if that is taken."""

    def run(self) -> None:
        Audit(
            model=builtin.MODEL,
            adapter=str(builtin.LOCK),
            task=str(builtin.PAIRS),
            out=self.out or unused("runs/demo"),
        ).run()
