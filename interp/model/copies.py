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
    # Where accelerate keeps the weights that it has offloaded.
    stores = (getattr(vars(part).get("_hf_hook"), "weights_map", None) for part in model.modules())
    return copy.deepcopy(model, shared | {id(kept): kept for kept in stores if kept is not None})


def with_own_weights(module: nn.Module) -> nn.Module:
    """Make a part of a sharing copy safe to write into. It is untied from other parts, too."""
    for part in module.modules():
        for name, weight in list(part.named_parameters(recurse=False)):
            setattr(part, name, copy.deepcopy(weight))
    return module
