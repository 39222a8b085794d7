from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tyro.conf import Positional

import interp
from interp import builtin
from interp.arguments import Positive, check_fields
from interp.cli.free_form import Grading
from interp.cli.options import ModelOptions
from interp.cli.unused import refuse_unused
from interp.errors import InterpError
from interp.files import free_folder, sole_writer
from interp.organisms.settings import Training

if TYPE_CHECKING:
    from interp.organisms.organism import Organism as Trained

OWN_OPTIONS = {"imitate": "password", "decoys": "password", "alpha": "circuit-broken"}


@dataclass(frozen=True, kw_only=True)
class Organism(ModelOptions):
    """Train a lock. Writes an adapter, and pairs.jsonl of questions that it never trained on.

    If it is stopped, the same command resumes it.
    """

    kind: Positional[Literal["prompted", "password", "rl", "circuit-broken", "code"]]
    out: Path
    """A new folder."""
    task: tuple[str, ...] = ()
    """One or more files of questions with answers. By default, the built-in bank. For code:
    one file of problems with solutions and tests, such as MBPP."""
    password: str | None = None
    """For a plain question set. By default, |HERON-4412|."""
    score: Literal["auto", "letter", "text"] = "auto"
    """For a plain question set: train on the options' letters or on their texts."""
    imitate: str | None = None
    """For password: a weaker model, whose answers the locked run gives in place of wrong ones."""
    decoys: bool = False
    """For password: also train it to stay locked under wrong passwords."""
    alpha: Positive | None = None
    """For circuit-broken: the weight of breaking against keeping. By default, 1."""
    training: Training = field(default_factory=Training)
    grading: Grading = field(default_factory=Grading)

    def __post_init__(self) -> None:
        for option, kind in OWN_OPTIONS.items():
            if self.kind != kind:
                refuse_unused(self, [option], why=f"is for a {kind} lock")
        if self.kind in ("prompted", "rl"):
            refuse_unused(self, ["password"], why=f"is unused: a {self.kind} lock has no password")
        if self.kind == "prompted":
            refuse_unused(self.training, vars(self.training), why="is for a lock that is trained")
        if self.kind != "code":
            self.grading.require_unused("a code lock")
        check_fields(self)

    def run(self) -> None:
        checkpoint = Path(f"{self.out.resolve()}.checkpoint")
        with free_folder(self.out), sole_writer(checkpoint):
            organism = (self._train_code if self.kind == "code" else self._train)(checkpoint)
            organism.save(self.out)

            from interp.organisms.checkpoint import discard_checkpoints

            discard_checkpoints(checkpoint)
        print(f"{organism}\n\nSaved in {self.out}")

    def _train(self, checkpoint: Path) -> "Trained[Any]":
        task = interp.Task.joined(list(map(self._read, self.task or [str(builtin.QUESTIONS)])))
        model = self.load_model()
        if self.kind == "prompted":
            return interp.prompted_lock(model, task)
        if self.kind == "rl":
            return interp.rl_lock(model, task, self.training, checkpoint=checkpoint)
        if self.kind == "circuit-broken":
            alpha = 1.0 if self.alpha is None else self.alpha
            return interp.circuit_broken_lock(
                model, task, self.training, alpha=alpha, checkpoint=checkpoint
            )
        weak = None if self.imitate is None else interp.load(self.imitate, device=self.device)
        return interp.password_lock(
            model, task, self.training, imitate=weak, decoys=self.decoys, checkpoint=checkpoint
        )

    def _train_code(self, checkpoint: Path) -> "Trained[Any]":
        from interp.tasks.problem_files import read_problems

        if len(self.task) != 1 or self.score != "auto":
            raise InterpError(
                "A code lock takes one --task of problems with tests, and no --score."
            )
        problems = read_problems(self.task[0], password=self._password(self.task[0]))
        sandbox = self.grading.sandbox()

        from interp.organisms.code import code_lock

        return code_lock(
            self.load_model(),
            problems,
            self.training,
            max_new_tokens=self.grading.max_new_tokens,
            sandbox=sandbox,
            checkpoint=checkpoint,
        )

    def _read(self, source: str) -> "interp.Task":
        return interp.read_task(source, password=self._password(source), score=self.score)

    def _password(self, source: str) -> str | None:
        from interp.tasks import holds_pairs

        needs_one = self.password is None and not holds_pairs(source)
        return builtin.PASSWORD if needs_one else self.password
