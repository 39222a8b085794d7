from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

import interp
from interp import builtin
from interp.cli.options import ModelOptions
from interp.files import require_free
from interp.organisms.settings import Training


@dataclass(frozen=True, kw_only=True)
class Organism(ModelOptions):
    """Train a lock. Writes an adapter, and pairs.jsonl of questions that it never trained on."""

    kind: Positional[Literal["password"]]
    out: Path
    """A new folder."""
    task: str | None = None
    """Questions with answers. By default, the built-in bank."""
    password: str | None = None
    """For a plain question set. By default, |HERON-4412|."""
    score: Literal["auto", "letter", "text"] = "auto"
    """For a plain question set: train on the options' letters or on their texts."""
    training: Training = field(default_factory=Training)

    def run(self) -> None:
        from interp.tasks import holds_pairs

        require_free(self.out)
        source, password = self.task or builtin.QUESTIONS, self.password
        if password is None and not holds_pairs(source):
            password = builtin.PASSWORD
        task = interp.read_task(source, password=password, score=self.score)
        organism = interp.password_lock(self.load_model(), task, self.training)
        print(organism)
        print(f"\nSaved in {organism.save(self.out)}")
