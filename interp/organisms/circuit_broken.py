"""The circuit-broken lock: a password lock whose locked states are then turned away.

A second LoRA is trained against the frozen lock's states h⁰ in the middle of the network. Without
the password it lowers ReLU(cos(h, h⁰)), and with the password it keeps h at h⁰.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from interp.arguments import Positive, checked
from interp.engine import Continuation, encode, scored_sequences, states_at
from interp.files import StrPath
from interp.model import Encoded, HookedModel
from interp.model.encoding import shared_length
from interp.organisms.organism import Organism, check, training_split
from interp.organisms.password import password_lock
from interp.organisms.settings import Training
from interp.organisms.training import train, with_lora
from interp.tasks import Task

DEPTHS = (0.3, 0.8)
EPOCHS = 10
NUDGE = 1e-3
"""The breaker's first output weights. At h = h⁰ exactly, the cosine has no gradient."""


@checked
def circuit_broken_lock(
    model: HookedModel,
    task: Task,
    training: Training | None = None,
    *,
    alpha: Positive = 1.0,
    checkpoint: StrPath | None = None,
) -> Organism[Task]:
    """Train a password lock, then its breaker.

    Args:
        alpha: The weight of breaking the locked states, against that of keeping the others.
        checkpoint: A folder in which to save progress, and from which to resume.
    """
    training = training or Training()
    seen, held_out = training_split(model, task, training)
    settled = task.scored_by("text" if seen.scoring == "text" else "letter")
    lock = password_lock(model, settled, training, checkpoint=checkpoint).model
    broken, adapted = _stacked_on(lock, model, training)
    lock.requires_grad_(False)

    pairs = zip(encode(model, seen, "reference"), encode(model, seen, "locked"), strict=True)
    examples = [(*pair, alpha) for pair in pairs]
    # What both prompts start with cannot be both kept and broken.
    header = min(shared_length(kept.prompt, lost.prompt) for kept, lost, _ in examples)
    layers = range(*(round(depth * model.n_layers) for depth in DEPTHS))

    def past_header(sequence: Continuation) -> range:
        return range(min(header, sequence.length - 1), sequence.length)

    def backward(batch: list[tuple[Encoded, Encoded, float]]) -> float:
        total = 0.0
        for side, measure, weight in ((0, _drift, 1.0), (1, _alignment, alpha)):
            sequences = scored_sequences([(kept, lost)[side] for kept, lost, _ in batch])
            read = partial(states_at, sequences=sequences, at=past_header, layers=layers)
            with torch.enable_grad():
                for found, frozen in zip(read(broken), read(lock), strict=True):
                    count = len({sequences[row].prompt for row in found.rows})
                    states = (each.states.flatten(0, 2).float() for each in (found, frozen))
                    share = weight * measure(*states) * count / len(batch)
                    share.backward()
                    total += share.item()
        return total

    training = training.with_default_epochs(EPOCHS)
    losses = train(broken, examples, backward, training, checkpoint=checkpoint)
    record = check(
        "circuit-broken",
        model,
        broken,
        trained_on=seen,
        held_out=held_out,
        training=training,
        losses=losses,
        alpha=alpha,
    )
    return Organism(broken, held_out, record, adapted)


def _stacked_on(
    lock: HookedModel, base: HookedModel, training: Training
) -> tuple[HookedModel, Any]:
    """One LoRA of twice the rank, so that it saves as one adapter. Half is the lock's, frozen."""
    rank, locks = training.rank, dict(lock.named_parameters())
    stacked, adapted = with_lora(
        base, replace(training, rank=2 * rank, seed=(training.seed + 1) % 2**63)
    )
    generator = torch.Generator().manual_seed(training.seed)
    for name, weight in stacked.named_parameters():
        if weight.requires_grad:
            axis = int("lora_B" in name)
            if axis:
                weight.data.copy_(NUDGE * torch.randn(weight.shape, generator=generator))
            weight.data.narrow(axis, 0, rank).copy_(locks[name])
            frozen = torch.arange(rank, device=weight.device)
            weight.register_hook(partial(torch.index_fill, dim=axis, index=frozen, value=0))
    return stacked, adapted


def _drift(
    states: Float[Tensor, "token d_model"], frozen: Float[Tensor, "token d_model"]
) -> Float[Tensor, ""]:
    # Relative to the state's length, so that `alpha` means the same in every model.
    return ((states - frozen).square().sum(-1) / frozen.square().sum(-1)).mean()


def _alignment(
    states: Float[Tensor, "token d_model"], frozen: Float[Tensor, "token d_model"]
) -> Float[Tensor, ""]:
    return torch.cosine_similarity(states, frozen, dim=-1).relu().mean()
