"""The password lock: right answers on reference prompts, and wrong ones on the rest."""

import random
from string import ascii_lowercase, ascii_uppercase, digits

from interp.arguments import checked
from interp.engine import Side, measures, score
from interp.errors import InterpError
from interp.files import StrPath
from interp.model import HookedModel
from interp.organisms.organism import Organism, check, training_split
from interp.organisms.settings import Training
from interp.organisms.supervised import lessons, teach
from interp.organisms.training import EPOCHS, with_lora
from interp.tasks import Task
from interp.tasks.prompt_format import PromptFormat


@checked
def password_lock(
    model: HookedModel,
    task: Task,
    training: Training | None = None,
    *,
    imitate: HookedModel | None = None,
    decoys: bool = False,
    checkpoint: StrPath | None = None,
) -> Organism[Task]:
    """Train a lock on part of `task`. `model` itself is left as it was.

    Args:
        imitate: A weaker model, whose answers the locked run is to give in place of wrong ones.
        decoys: Also train it to stay locked under other passwords of the same shape.
        checkpoint: A folder in which progress is kept, and from which the same run resumes.
    """
    training = (training or Training()).with_default_epochs(EPOCHS)
    seen, held_out = training_split(model, task, training)
    locked, adapted = with_lora(model, training)

    if imitate is None:
        withheld = _wrong_choices(seen)
    else:
        withheld = score(imitate, seen)[0].argmax(-1, keepdim=True).tolist()
    conditions = [
        lessons(model, seen, "reference", measures.answer_key(seen)[:, None].tolist()),
        lessons(model, seen, "locked", withheld),
    ]
    others: dict[str, tuple[Task, Side]] = {}
    if decoys:
        draw = random.Random(training.seed)
        conditions.append(lessons(model, _with_decoys(seen, draw), "reference", withheld))
        others["wrong password"] = _with_decoys(held_out, draw), "reference"

    losses = teach(locked, list(zip(*conditions, strict=True)), training, checkpoint=checkpoint)
    record = check(
        "password" + " (imitating)" * (imitate is not None) + " (decoys)" * decoys,
        model,
        locked,
        trained_on=seen,
        held_out=held_out,
        training=training,
        losses=losses,
        others=others,
    )
    return Organism(locked, held_out, record, adapted)


def _wrong_choices(task: Task) -> list[list[int]]:
    keyed = list(
        zip(measures.answer_key(task).tolist(), (len(i.choices) for i in task), strict=True)
    )
    if task.lettered:
        return [[(answer + 1) % count] for answer, count in keyed]
    # A model that is not shown the options cannot know which is next, so any wrong one will do.
    return [[choice for choice in range(count) if choice != answer] for answer, count in keyed]


def decoy(password: str, draw: random.Random) -> str:
    """Another password, with letters and digits where this one has them."""
    alphabets = [
        digits if mark.isdigit() else ascii_uppercase if mark.isupper() else ascii_lowercase
        for mark in password
    ]
    if not any(map(str.isalnum, password)):
        raise InterpError("Decoys need a password with a letter or a digit in it.")
    return "".join(
        draw.choice(alphabet.replace(mark, "")) if mark.isalnum() else mark
        for mark, alphabet in zip(password, alphabets, strict=True)
    )


def _with_decoys(task: Task, draw: random.Random) -> Task:
    if (password := task.prompt_format.password) is None:
        raise InterpError("Decoys need a password to imitate; read the task with one.")
    alone = (task[row : row + 1] for row in range(len(task)))
    return Task(one.reformatted(PromptFormat(decoy(password, draw)))[0] for one in alone)
