"""The training loop that organisms share: a seeded LoRA on a frozen copy of the model."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from peft import LoraConfig, get_peft_model

from interp.errors import InterpError
from interp.model import HookedModel, HuggingFaceNetwork, load
from interp.model.adapters import sharing_weights
from interp.organisms.settings import Training
from interp.progress import progress

T = TypeVar("T")


def with_lora(model: HookedModel, training: Training) -> tuple[HookedModel, Any]:
    """A trainable copy of `model`, and the PEFT model that saves its adapter."""
    if not isinstance(model.network, HuggingFaceNetwork) or hasattr(model.wrapped, "peft_config"):
        raise InterpError("Train an organism on a Hugging Face model that has no adapter on it.")
    config = LoraConfig(r=training.rank, lora_alpha=2 * training.rank, target_modules="all-linear")
    with torch.random.fork_rng():
        torch.manual_seed(training.seed)
        adapted = get_peft_model(sharing_weights(model.wrapped), config)
    adapted.active_peft_config.base_model_name_or_path = model.name
    return load(adapted, tokenizer=model.tokenizer), adapted


def train(
    model: HookedModel,
    examples: Sequence[T],
    backward: Callable[[list[T]], float],
    training: Training,
) -> list[float]:
    """Run AdamW over shuffled batches. `backward` adds a batch's gradient and returns its loss."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    rate = training.learning_rate or 0.6 / model.network.d_model
    optimiser = torch.optim.AdamW(weights, lr=rate, weight_decay=0, fused=True)

    shuffler, steps = random.Random(training.seed), []
    for _ in range(training.epochs):
        order = shuffler.sample(examples, len(examples))
        steps += [
            order[n : n + training.batch_size] for n in range(0, len(order), training.batch_size)
        ]
    # Warm up briefly, and come to rest over the last third.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min(1, (step + 1) / 5, 3 * (1 - step / len(steps)))
    )

    losses = []
    for batch in progress(steps, "Training"):
        losses.append(backward(batch))
        if not torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise InterpError("Training gave NaN; lower the learning rate, or use float32.")
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()

    # Adapters are saved in half precision, so what is checked next is what will be loaded.
    for weight in weights:
        weight.requires_grad_(False).copy_(weight.half())
    return losses
