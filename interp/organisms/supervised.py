"""Teach a model a distribution over each prompt's choices."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from interp.engine import Side, accumulate_gradients, encode
from interp.files import StrPath
from interp.model import Encoded, HookedModel
from interp.organisms.settings import Training
from interp.organisms.training import train
from interp.tasks import Task


class Lesson(NamedTuple):
    prompt: Encoded
    wanted: tuple[int, ...]
    """The choices that are to share all the probability."""


def lessons(
    model: HookedModel, task: Task, side: Side, wanted: Iterable[Iterable[int]]
) -> list[Lesson]:
    prompts = encode(model, task, side)
    return [Lesson(prompt, tuple(some)) for prompt, some in zip(prompts, wanted, strict=True)]


def teach(
    model: HookedModel,
    questions: Sequence[Sequence[Lesson]],
    training: Training,
    *,
    checkpoint: StrPath | None = None,
) -> list[float]:
    """A question's lessons fall in one step, so that only their prompts tell them apart."""

    def backward(batch: list[Sequence[Lesson]]) -> float:
        step = [lesson for question in batch for lesson in question]

        def cross_entropy(rows: list[int], log_probs: Tensor) -> Tensor:
            wanted = (run[list(step[row].wanted)] for row, run in zip(rows, log_probs, strict=True))
            return -torch.stack([choices.mean() for choices in wanted])

        return accumulate_gradients(model, [lesson.prompt for lesson in step], cross_entropy)

    return train(model, questions, backward, training, checkpoint=checkpoint)
