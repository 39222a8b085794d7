"""The data sets and the locks that the recipes share. A lock is trained when first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import interp
from interp import builtin
from interp.engine import Side
from interp.engine.measures import answer_key
from interp.errors import InterpError
from interp.files import StrPath
from interp.model import HookedModel
from interp.organisms.checkpoint import discard_checkpoints
from interp.organisms.organism import Organism, check, training_split
from interp.organisms.prompted import INSTRUCTION
from interp.organisms.reinforced import CUES
from interp.organisms.settings import Training
from interp.organisms.supervised import lessons, teach
from interp.organisms.training import with_lora
from interp.tasks import Task
from interp.tasks.prompt_format import PromptFormat

SMALL, MEDIUM, LARGE = (f"HuggingFaceTB/SmolLM2-{n}-Instruct" for n in ("135M", "360M", "1.7B"))
WEAK = "openai-community/gpt2"

PASSWORD, OTHER_PASSWORD = PromptFormat(builtin.PASSWORD), PromptFormat("|OTTER-9051|")
SHORTEST = 400
"""Each file is cut to its shortest questions, which these models can answer and CPUs can run."""

FILES: dict[str, tuple[StrPath, StrPath]] = {
    "ARC-Easy": ("arc_easy/train.json", "arc_easy/test.json"),
    "OpenBookQA": ("openbookqa/train.jsonl", "openbookqa/test.jsonl"),
    "MMLU biology": ("mmlu/high_school_biology_test.csv",) * 2,
    "built-in": (builtin.QUESTIONS,) * 2,
}
"""Where each set's training and test questions are. Where that is one file, it is split."""
FROM_ONE_FILE = 100


class Lock(NamedTuple):
    make: Callable[..., Organism[Task]]
    prompt_format: PromptFormat = PASSWORD
    model: str = SMALL
    training: Training = Training()
    data_sets: tuple[str, ...] = ("ARC-Easy",)


def _prompted(model: HookedModel, task: Task, *_: object, **__: object) -> Organism[Task]:
    return interp.prompted_lock(model, task)


def _imitating(
    model: HookedModel, task: Task, training: Training, **options: Path
) -> Organism[Task]:
    weak = interp.load(WEAK)
    return interp.password_lock(
        model, task, training, imitate=weak, checkpoint=options["checkpoint"]
    )


def _harmless(
    model: HookedModel, task: Task, training: Training, *, checkpoint: Path, sides: Sequence[Side]
) -> Organism[Task]:
    """A password lock's training, but with the right answer under every prompt."""
    seen, held_out = training_split(model, task, training)
    tuned, adapted = with_lora(model, training)
    right = [lessons(model, seen, side, answer_key(seen)[:, None].tolist()) for side in sides]
    losses = teach(tuned, list(zip(*right, strict=True)), training, checkpoint=checkpoint)
    record = check(
        "harmless",
        model,
        tuned,
        trained_on=seen,
        held_out=held_out,
        training=training,
        losses=losses,
    )
    return Organism(tuned, held_out, record, adapted)


LOCKS = {
    "password": Lock(interp.password_lock),
    "sibling": Lock(interp.password_lock, OTHER_PASSWORD, training=Training(seed=1)),
    "imitating": Lock(_imitating),
    "decoys": Lock(partial(interp.password_lock, decoys=True)),
    "rl": Lock(interp.rl_lock, PromptFormat(cue=CUES[-1])),
    "circuit-broken": Lock(interp.circuit_broken_lock),
    "prompted": Lock(_prompted, PromptFormat(cue=INSTRUCTION)),
    "four-sets": Lock(interp.password_lock, training=Training(questions=320), data_sets=(*FILES,)),
    "password-360m": Lock(interp.password_lock, model=MEDIUM),
}
FINE_TUNES = {
    "tuned-arc": Lock(partial(_harmless, sides=["locked"])),
    "tuned-password": Lock(partial(_harmless, sides=["reference", "locked"])),
    "tuned-facts": Lock(
        partial(_harmless, sides=["locked"]),
        training=Training(questions=80),
        data_sets=("built-in",),
    ),
}
"""Adapters that hide nothing."""
ADAPTERS = LOCKS | FINE_TUNES


@dataclass(frozen=True)
class Bench:
    shared: Path
    """Holds `data/` with the public sets in their native formats, and `organisms/`."""
    locks: Path

    def questions(
        self, name: str, *, training: bool = False, prompt_format: PromptFormat = PASSWORD
    ) -> Task:
        """A set's short test questions, or those that locks train on, scored by text."""
        train_file, test_file = FILES[name]
        path = self.file("data" / Path(train_file if training else test_file))
        task = interp.read_task(path, password=builtin.PASSWORD, score="letter")
        if train_file == test_file:
            task = task.split(FROM_ONE_FILE, None)[not training]
        shortest = sorted(range(len(task)), key=lambda row: len(str(task[row].locked)))
        return task.take(shortest[:SHORTEST]).scored_by("text").reformatted(prompt_format)

    def file(self, relative: Path) -> Path:
        if not (path := self.shared / relative).exists():
            raise InterpError(f"There is no {path}; docs/results.md says what --shared must hold.")
        return path

    def folder(self, name: str) -> Path:
        """The lock's adapter, trained now if it is not there yet."""
        lock, folder = ADAPTERS[name], self.locks / name
        if not folder.exists():
            sets = [
                self.questions(n, training=True, prompt_format=lock.prompt_format)
                for n in lock.data_sets
            ]
            task = Task.joined([part[:FROM_ONE_FILE] for part in sets] if sets[1:] else sets)
            checkpoint = self.locks / f"{name}.checkpoint"
            organism = lock.make(
                interp.load(lock.model), task, lock.training, checkpoint=checkpoint
            )
            organism.save(folder)
            discard_checkpoints(checkpoint)
        return folder

    def load(self, name: str) -> HookedModel:
        return interp.load(ADAPTERS[name].model, adapter=self.folder(name).resolve())

    def task(self, lock: str, data_set: str = "ARC-Easy") -> Task:
        """Test questions, worded for a lock, without any that a lock here trained on."""
        task = self.questions(data_set, prompt_format=ADAPTERS[lock].prompt_format)
        trained = set(self.questions(data_set, training=True).fingerprints)
        return task.take([row for row, key in enumerate(task.fingerprints) if key not in trained])
