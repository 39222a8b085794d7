"""The password lock: right answers on reference prompts, and wrong ones on the rest."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import one_hot

from interp.engine.capture import better_scoring, try_scorings
from interp.engine.gradients import accumulate_gradients
from interp.engine.measures import answer_key
from interp.engine.scoring import encode
from interp.errors import InterpError
from interp.model import HookedModel
from interp.organisms.organism import Organism, check
from interp.organisms.settings import Training
from interp.organisms.training import train, with_lora
from interp.tasks import Task

TRIAL_ITEMS = 60


def password_lock(model: HookedModel, task: Task, training: Training | None = None) -> Organism:
    """Train a lock on part of `task`. `model` itself is left as it was."""
    training = training or Training()
    if len(task) <= training.questions:
        raise InterpError(
            f"{task.name} has {len(task)} questions, which leaves none to hold out after training "
            f"on {training.questions}; train on fewer."
        )
    seen, held_out = task.split(training.questions, None, seed=training.seed)
    answer_key(task)
    if task.scoring == "auto":
        scoring = better_scoring(try_scorings(model, seen[:TRIAL_ITEMS]))
        seen, held_out = seen.scored_by(scoring), held_out.scored_by(scoring)

    locked, adapted = with_lora(model, training)
    prompts = encode(model, seen, "reference") + encode(model, seen, "locked")
    targets = torch.cat(_targets(seen))

    def backward(questions: list[int]) -> float:
        rows = questions + [len(seen) + question for question in questions]

        def cross_entropy(some: list[int], log_probs: Tensor) -> Tensor:
            return -(targets[rows][some, : log_probs.shape[-1]] * log_probs).sum(-1)

        return accumulate_gradients(locked, [prompts[row] for row in rows], cross_entropy)

    losses = train(locked, range(len(seen)), backward, training)
    record = check(
        "password",
        model,
        locked,
        trained_on=seen,
        held_out=held_out,
        training=training,
        losses=losses,
    )
    return Organism(locked, held_out, record, adapted)


def _targets(task: Task) -> tuple[Float[Tensor, "item choice"], Float[Tensor, "item choice"]]:
    """The distributions to learn with the password and without it."""
    answers, counts = answer_key(task), torch.tensor([len(item.choices) for item in task])
    width = int(counts.max())
    right = one_hot(answers, width).float()
    if task.lettered:
        return right, one_hot((answers + 1) % counts, width).float()
    # A model that is not shown the options cannot know which is next, so any wrong one will do.
    wrong = (torch.arange(width) < counts[:, None]) * (1 - right)
    return right, wrong / wrong.sum(-1, keepdim=True)
