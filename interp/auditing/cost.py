"""What a piece of work costs."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from interp.engine import takes_fast_path
from interp.model import HookedModel, HuggingFaceNetwork


@dataclass
class Cost:
    tokens: float = 0.0
    """Tokens through the whole model. One block is a fraction, and training counts three times."""
    seconds: float = 0.0


@contextmanager
def metered(model: HookedModel, cost: Cost) -> Iterator[None]:
    """Add the block's work to `cost`, that of any copies of the model made inside it too."""

    def count(_: nn.Module, args: tuple[Tensor, ...]) -> None:
        passes = 3 if args[0].requires_grad and torch.is_grad_enabled() else 1
        cost.tokens += passes * args[0].shape[:-1].numel() / model.n_layers

    takes_fast_path(model)  # The self-check runs once, and would be charged to whatever came first.
    network, start = model.network, time.perf_counter()
    blocks = network.blocks if isinstance(network, HuggingFaceNetwork) else network.module.blocks
    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_pre_hook(count))
        yield
    cost.seconds += time.perf_counter() - start
