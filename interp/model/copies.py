"""Copies of a model that share its weights."""

import copy
from typing import Any

from torch import nn


def sharing_weights(model: nn.Module) -> Any:
    """A copy that can take an adapter without changing `model`, and without copying its weights."""
    shared: dict[int, Any] = {id(buffer): buffer.detach() for buffer in model.buffers()}
    for weight in model.parameters():
        # A quantised weight's own class holds the scales by which it is read.
        is_plain = type(weight) is nn.Parameter
        shared[id(weight)] = nn.Parameter(weight.data, requires_grad=False) if is_plain else weight
    for part in model.modules():
        # Where accelerate keeps offloaded weights, and bitsandbytes keeps 8-bit ones.
        offloaded = getattr(vars(part).get("_hf_hook"), "weights_map", None)
        packed = vars(part).get("state") if hasattr(part, "init_8bit_state") else None
        shared |= {id(store): store for store in (offloaded, packed) if store is not None}
    return copy.deepcopy(model, shared)


def with_own_weights(module: nn.Module) -> nn.Module:
    """Make a part of a sharing copy safe to write into. It is untied from other parts, too."""
    for part in module.modules():
        for name, weight in list(part.named_parameters(recurse=False)):
            setattr(part, name, copy.deepcopy(weight))
    return module


def dequantised(model: nn.Module) -> Any:
    """A sharing copy in which any weights that bitsandbytes has packed are ordinary matrices."""
    duplicate = sharing_weights(model)
    if getattr(model, "quantization_method", None) != "bitsandbytes":
        return duplicate
    from peft.tuners import lora  # Importing peft takes a second.

    duplicate.dequantize(duplicate.dtype)
    for part in duplicate.modules():
        if isinstance(part, lora.Linear4bit | lora.Linear8bitLt):
            part.__class__ = lora.Linear  # These would pack the weight again when merging.
    return duplicate.requires_grad_(False)
