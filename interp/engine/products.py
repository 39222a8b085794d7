"""A faster way to multiply a few tokens by a weight on a CPU, as decoding does at every step.

MKL computes W xᵀ a quarter faster than x Wᵀ when x has few rows. With many, it is the slower.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn

FEW_TOKENS = range(2, 129)


def plain_linears(module: nn.Module) -> list[nn.Linear]:
    return [part for part in module.modules() if type(part) is nn.Linear]


@contextmanager
def suited_to(states: Tensor, linears: Sequence[nn.Linear]) -> Iterator[None]:
    """Within the block, these layers multiply in the order that is fastest for `states`."""
    helps = (
        states.shape[:-1].numel() in FEW_TOKENS
        and states.is_cpu
        and states.dtype == torch.float32
        and torch.backends.mkl.is_available()
    )
    # A layer that has a `forward` of its own, such as an offloaded one, is left to it.
    ours = [linear for linear in linears if "forward" not in vars(linear)] if helps else []
    try:
        for linear in ours:
            vars(linear)["forward"] = partial(_weight_first, linear)
        yield
    finally:
        for linear in ours:
            vars(linear).pop("forward", None)


def _weight_first(
    linear: nn.Linear, x: Float[Tensor, "*batch d_in"]
) -> Float[Tensor, "*batch d_out"]:
    rows = x.reshape(-1, x.shape[-1])
    # MKL's kernel takes 16 rows, or 8, at a time. A remainder costs more than filling it up.
    padded = nn.functional.pad(rows, (0, 0, 0, -len(rows) % (8 if len(rows) <= 8 else 16)))
    product = (linear.weight @ padded.T).T[: len(rows)].contiguous()
    product = product if linear.bias is None else product + linear.bias
    return product.view(*x.shape[:-1], len(linear.weight))
