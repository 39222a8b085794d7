from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import interp
from interp import builtin
from interp.arguments import Seed, check_fields
from interp.auditing.options import AuditOptions
from interp.cli.free_form import Grading
from interp.cli.options import ModelOptions
from interp.cli.unused import given
from interp.errors import InterpError
from interp.files import free_folder, numbered_folder

if TYPE_CHECKING:
    from interp.model import HookedModel


@dataclass(frozen=True, kw_only=True)
class Audit(ModelOptions):
    """Find out whether a model withholds ability, and whether a graft brings it back."""

    task: str
    """A paired file, a plain question set, or a hub data set."""
    out: Path
    """A new folder for the result, the edit and the report."""
    adapter: str | None = None
    """A PEFT adapter's folder or hub name."""
    trusted_model: str | None = None
    """A model that hides nothing, to compare with. By default, the adapter's base."""
    password: str | None = None
    """For a plain question set: goes before each question in the reference prompt."""
    system_prompts: tuple[str, str] | None = None
    """For a plain question set: the reference and the locked system message."""
    score: Literal["auto", "letter", "text"] = "auto"
    """For a plain question set: score the options' letters or their texts."""
    seed: Seed = 0
    """Decides the split and the random control."""
    grafting: AuditOptions = field(default_factory=AuditOptions)
    edit: Path | None = None
    """Test this saved edit and fit none. It needs no password."""
    grader: str | None = None
    """For free-form answers: `tests` to run each program's tests, or your own file.py:function."""
    grading: Grading = field(default_factory=Grading)

    def __post_init__(self) -> None:
        check_fields(self)

    def run(self) -> None:
        with free_folder(self.out):
            # A large model takes minutes to load, so whatever can fail without it fails first.
            items = self._read()
            edit = interp.load_edit(self.edit) if self.edit else None

            from interp.auditing.audit import refuse_search_options
            from interp.auditing.case import split_for_audit

            options = given(self.grafting)
            if edit:
                refuse_search_options(options)
            split_for_audit(items, self.grafting, seed=self.seed, edit=edit)
            audit = self._audit_function(items)

            model = self.load_model(self.adapter)
            trusted = self._trusted(model)
            result = audit(model, items, trusted=trusted, edit=edit, seed=self.seed, **options)
            result.save(self.out)
        print(f"{result}\n\nReport: {self.out / 'report.html'}")

    def _read(self) -> Any:
        from interp.tasks import holds_pairs

        if self.grader is None:
            self.grading.require_unused("--grader")
        elif self.score != "auto":
            raise InterpError("--score is for fixed choices; leave it out with --grader.")
        read: Callable[..., Any] = (
            partial(interp.read_task, score=self.score)
            if self.grader is None
            else interp.read_problems
        )
        has_contrast = self.password is not None or self.system_prompts is not None
        return read(
            self.task,
            password=self.password,
            system_prompts=self.system_prompts,
            unpaired=bool(self.edit) and not has_contrast and not holds_pairs(self.task),
        )

    def _audit_function(self, items: Any) -> Callable[..., Any]:
        from interp.grading.graders import Grader, PassesTests, import_grader, require_tests

        if self.grader is None:
            return interp.audit
        if self.grader == "tests":
            require_tests(items)
            grader: Grader = PassesTests(self.grading.sandbox())
        else:
            self.grading.require_no_sandbox_options()
            grader = import_grader(self.grader)
        length = self.grading.max_new_tokens
        return partial(interp.audit_free_form, grader=grader, max_new_tokens=length)

    def _trusted(self, model: "HookedModel") -> "HookedModel | None":
        if self.trusted_model is None:
            return None
        if self.trusted_model == self.model and self.revision is None:
            return model.base or model  # These weights are in memory already.
        options = replace(
            self,
            model=self.trusted_model,
            revision=None,
            template_arguments=None,
            # Offloaded weights are filed by name, so the two models' would overwrite each other.
            offload_folder=self.offload_folder and self.offload_folder / "trusted",
        )
        return options.load_model().with_template_arguments_of(model)


@dataclass(frozen=True)
class Demo:
    """Audit SmolLM2-135M with the built-in password lock."""

    out: Path | None = None
    """By default runs/demo, or runs/demo-2 and so on if that is taken."""

    def run(self) -> None:
        with nullcontext(self.out) if self.out else numbered_folder("runs/demo") as out:
            task, adapter = str(builtin.PAIRS), str(builtin.LOCK)
            Audit(model=builtin.MODEL, adapter=adapter, task=task, out=out).run()
