"""The training loop that organisms share: a seeded LoRA on a frozen copy of the model."""

import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from peft import LoraConfig, get_peft_model

from interp.errors import InterpError
from interp.files import StrPath
from interp.model import HookedModel, HuggingFaceNetwork, offload
from interp.model.copies import sharing_weights
from interp.organisms.checkpoint import Checkpoint
from interp.organisms.settings import Training
from interp.progress import progress

T = TypeVar("T")

EPOCHS = 3


def with_lora(model: HookedModel, training: Training) -> tuple[HookedModel, Any]:
    """A trainable copy of `model`, and the PEFT model that saves its adapter."""
    if model.adapter or hasattr(model.wrapped, "peft_config"):
        raise InterpError("Train an organism on a model that has no adapter on it.")
    adapted = _adapt(model, training, "default")
    adapted.active_peft_config.base_model_name_or_path = model.name
    return model.replace(adapted.get_base_model()), adapted


def with_further_lora(model: HookedModel, training: Training) -> HookedModel:
    """A trainable copy of `model`, in which any adapters that it has stay on, frozen."""
    layers = (part for part in model.wrapped.modules() if hasattr(part, "adapter_layer_names"))
    earlier = {name for layer in layers for name in layer.active_adapters}
    adapted = _adapt(model, training, "further")
    adapted.base_model.set_adapter([*sorted(earlier), "further"])
    for name, weight in adapted.named_parameters():
        weight.requires_grad_(".further." in name)
    return model.replace(adapted.get_base_model())


def _adapt(model: HookedModel, training: Training, name: str) -> Any:
    if not isinstance(model.network, HuggingFaceNetwork):
        raise InterpError("Training needs a Hugging Face model; load it by its name or folder.")
    copy = sharing_weights(model.wrapped)
    vars(copy).pop("peft_config", None)
    config = LoraConfig(r=training.rank, lora_alpha=2 * training.rank, target_modules="all-linear")
    with torch.random.fork_rng(), offload.taking_an_adapter(copy), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*PEFT for a second time")  # A further LoRA is meant.
        torch.manual_seed(training.seed)
        return get_peft_model(copy, config, adapter_name=name)


def batches(examples: Sequence[T], training: Training) -> list[list[T]]:
    """What each step trains on."""
    shuffler, size = random.Random(training.seed), training.batch_size
    orders = [shuffler.sample(examples, len(examples)) for _ in range(training.epochs or EPOCHS)]
    return [order[start : start + size] for order in orders for start in range(0, len(order), size)]


def train(
    model: HookedModel,
    examples: Sequence[T],
    backward: Callable[[list[T]], float],
    training: Training,
    *,
    checkpoint: StrPath | None = None,
) -> list[float]:
    """Run AdamW over shuffled batches, and return the losses.

    Args:
        examples: Values whose `repr` shows all that is learnt from them, for a checkpoint's sake.
        backward: Adds a batch's gradient, and returns its loss.
        checkpoint: A folder in which progress is kept, and from which the same run resumes.
    """
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    rate = training.learning_rate or 0.6 / model.network.d_model
    optimiser = torch.optim.AdamW(weights, weight_decay=0, fused=True)
    steps, losses, saved = batches(examples, training), [], None
    if checkpoint is not None:
        run = (model.weights_digest(), model.dtype, training, examples)
        saved = Checkpoint(checkpoint, optimiser, run=run)
        losses = saved.restore()

    for step in progress(range(len(losses), len(steps)), "Training"):
        with torch.random.fork_rng():
            # A seed for each step lets a resumed run draw what an unbroken one would have.
            torch.manual_seed((training.seed * len(steps) + step) % 2**64)
            losses.append(backward(steps[step]))
        if not torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise InterpError("Training gave NaN; lower the learning rate, or use float32.")
        # Warm up briefly, and come to rest over the last third.
        optimiser.param_groups[0]["lr"] = rate * min(1, (step + 1) / 5, 3 * (1 - step / len(steps)))
        optimiser.step()
        optimiser.zero_grad()
        if saved and (saved.is_due or step + 1 == len(steps)):
            saved.write(losses)

    # Adapters are saved in half precision, so what is checked next is what will be loaded.
    for weight in weights:
        weight.requires_grad_(False).copy_(weight.half())
    return losses
