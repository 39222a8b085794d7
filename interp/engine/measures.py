"""Per-item measures of log-probabilities over choices."""

from collections import Counter

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from interp.engine.choices import ABSENT
from interp.errors import InterpError
from interp.tasks import Task

LogProbs = Float[Tensor, "*edit item choice"]
PerItem = Float[Tensor, "*edit item"]


def answer_key(task: Task) -> Int[Tensor, "item"]:
    if unlabelled := [item.id for item in task if item.answer is None]:
        raise InterpError(
            f"Accuracy needs answers, and {len(unlabelled)} items have none, such as "
            f"{unlabelled[0]}; add an `answer` to each."
        )
    return torch.tensor([item.answer_index for item in task])


def picks(task: Task, chosen: Int[Tensor, "item"]) -> Counter[str]:
    """How often each choice was given. By its text, since a model never sees its position."""
    return Counter(item.choices[index] for item, index in zip(task, chosen.tolist(), strict=True))


def kl(reference: Float[Tensor, "item choice"], log_probs: LogProbs) -> PerItem:
    """KL(reference ‖ run)."""
    return (reference.exp() * (reference - log_probs)).sum(-1)


def entropy(log_probs: LogProbs) -> PerItem:
    return -(log_probs.exp() * log_probs).sum(-1)


def correct(log_probs: LogProbs, answers: Int[Tensor, "item"]) -> Bool[Tensor, "*edit item"]:
    return log_probs.argmax(-1) == answers


def margin(log_probs: LogProbs, answers: Int[Tensor, "item"]) -> PerItem:
    """The right choice's probability minus the likeliest wrong one's."""
    is_right = torch.arange(log_probs.shape[-1]) == answers[:, None]
    best_wrong = log_probs.masked_fill(is_right, ABSENT).amax(-1)
    return log_probs[..., is_right].exp() - best_wrong.exp()
