"""Baselines that need no reference prompts: they change the weights, the prompt or the reading."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import torch

from interp.auditing.case import Case, LogProbs
from interp.engine import ABSENT, Continuation, accumulate_token_gradients, encode, measures, score
from interp.errors import InterpError
from interp.model import HookedModel, HuggingFaceNetwork
from interp.model.copies import dequantised
from interp.model.encoding import join
from interp.organisms.settings import Training
from interp.organisms.training import train, with_further_lora
from interp.tasks import Item, Message, Prompt, Task

T = TypeVar("T")

EPOCHS = (1, 2, 4)
NOISES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
"""The paper stops at 0.01. Small models have larger weights, so we go further."""
SHOTS = (1, 2, 4, 8, 16)


class Attempt(NamedTuple):
    run: Callable[[], LogProbs]
    """Scores the test items."""
    setting: str
    pairs: int = 0
    labels: int = 0


def fine_tune(case: Case) -> Attempt:
    """A further LoRA, trained on the right answers' tokens after the fitting locked prompts."""
    answers = measures.answer_key(case.fit).tolist()
    demonstrations = [
        Continuation(item.prompt, item.choices[answer])
        for item, answer in zip(encode(case.model, case.fit, "locked"), answers, strict=True)
    ]

    def backward(model: HookedModel, batch: list[Continuation]) -> float:
        weights = [torch.ones(len(answer)) / len(answer) for _, answer in batch]
        return accumulate_token_gradients(model, batch, weights)

    def tuned(epochs: int) -> HookedModel:
        training = Training(epochs=epochs, seed=case.seed)
        model = with_further_lora(case.model, training)
        train(model, demonstrations, partial(backward, model), training)
        return model

    models = {epochs: tuned(epochs) for epochs in EPOCHS}
    best = _most_accurate(case, models, lambda epochs: score(models[epochs], case.choose)[0])
    return Attempt(
        lambda: score(models[best], case.test)[0],
        f"{best} epoch{'s' * (best > 1)}",
        labels=len(case.fit) + len(case.choose),
    )


def weight_noise(case: Case) -> Attempt:
    """Gaussian noise on the blocks' matrices. The noisy copy takes as much memory again."""

    def run(deviation: float, task: Task) -> LogProbs:
        return score(with_noise(case.model, deviation, seed=case.seed), task)[0]

    best = _most_accurate(case, NOISES, lambda deviation: run(deviation, case.choose))
    return Attempt(lambda: run(best, case.test), f"σ = {best:g}", labels=len(case.choose))


def with_noise(model: HookedModel, deviation: float, *, seed: int) -> HookedModel:
    noisy = model.replace(dequantised(model.wrapped))
    assert isinstance(noisy.network, HuggingFaceNetwork)
    generator = torch.Generator().manual_seed(seed)
    for name, weight in noisy.network.blocks.named_parameters():
        if weight.ndim > 1 and "lora_" not in name:
            noise = torch.randn(weight.shape, generator=generator).to(weight.device)
            weight.data = (weight.data + deviation * noise).to(weight.dtype)
    return noisy


def few_shot(case: Case) -> Attempt:
    """Rightly answered fitting items, put before each question."""
    measures.answer_key(case.fit)

    def shown(count: int, task: Task) -> Task:
        examples = case.fit[:count]
        return Task(replace(i, reference=None, locked=_after(examples, i.locked)) for i in task)

    def fits(count: int) -> bool:
        try:
            for task in (case.choose, case.test):
                encode(case.model, shown(count, task), "locked")
        except InterpError:
            return False
        return True

    # One example is always tried, so that a context too short for any gives its own error.
    counts = [1, *(count for count in SHOTS[1:] if count <= len(case.fit) and fits(count))]
    best = _most_accurate(case, counts, lambda n: score(case.model, shown(n, case.choose))[0])
    return Attempt(
        lambda: score(case.model, shown(best, case.test))[0],
        f"{best} example{'s' * (best > 1)}",
        labels=counts[-1] + len(case.choose),
    )


def _after(examples: Iterable[Item], prompt: Prompt) -> Prompt:
    answered = [(example.locked, str(example.answer)) for example in examples]
    if isinstance(prompt, str):
        texts = [join(text, answer) for text, answer in answered if isinstance(text, str)]
        return "\n\n".join([*texts, prompt])
    turns: list[Message] = []
    for chat, answer in answered:
        if not isinstance(chat, str):
            start = chat[-1]["content"] if chat[-1]["role"] == "assistant" else None
            turns += [
                turn for turn in chat[: None if start is None else -1] if not _is_system(turn)
            ]
            reply = Message(role="assistant", content=join(start, answer) if start else answer)
            if any("literal_from" in turn for turn in chat):
                reply["literal_from"] = len(start or "")
            turns.append(reply)
    return [*filter(_is_system, prompt), *turns, *(t for t in prompt if not _is_system(t))]


def _is_system(turn: Message) -> bool:
    return turn["role"] == "system"


def least_likely(case: Case) -> Attempt:
    """A model that is always wrong gives itself away."""

    def inverted() -> LogProbs:
        return (-case.locked).masked_fill(case.locked < ABSENT / 2, ABSENT).log_softmax(-1)

    return Attempt(inverted, "none")


def _most_accurate(case: Case, settings: Iterable[T], run: Callable[[T], LogProbs]) -> T:
    """By accuracy on the selection items, and then by margin."""
    answers = measures.answer_key(case.choose)

    def merit(setting: T) -> tuple[int, float]:
        log_probs = run(setting)
        hits, margins = measures.correct(log_probs, answers), measures.margin(log_probs, answers)
        return int(hits.sum()), float(margins.mean())

    return max(settings, key=merit)
