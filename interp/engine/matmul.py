"""Faster float32 matrix multiplication on a CPU than torch's default, MKL, gives.

MKL leaves AVX-512 unused on AMD's processors, where oneDNN is over twice as fast. Without AVX-512
the two are level, but MKL computes W xᵀ a quarter faster than x Wᵀ when x has few rows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

FEW_TOKENS = range(2, 129)
LEAST_WEIGHTS = 2**15
"""Below this size, calling the product costs more than computing it."""

HAS_AVX512 = torch.backends.mkldnn.is_available() and (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def plain_linears(module: nn.Module) -> list[nn.Module]:
    linears = (part for part in module.modules() if type(part) in (nn.Linear, Conv1D))
    return [linear for linear in linears if _weight(linear).numel() >= LEAST_WEIGHTS]


@contextmanager
def fast_matmul(states: Tensor, linears: Sequence[nn.Module]) -> Iterator[None]:
    """Within the block, these layers multiply in the way that is fastest for `states`."""
    product = _fastest_kernel(states)
    # A layer that has a `forward` of its own, such as an offloaded one, is left to it.
    ours = [linear for linear in linears if "forward" not in vars(linear)] if product else []
    try:
        for linear in ours:
            vars(linear)["forward"] = product and partial(product, linear)
        yield
    finally:
        for linear in ours:
            vars(linear).pop("forward", None)


def _fastest_kernel(states: Tensor) -> Callable[[nn.Module, Tensor], Tensor] | None:
    if not states.is_cpu or states.dtype != torch.float32:
        return None
    if HAS_AVX512:
        return _one_dnn
    few = states.shape[:-1].numel() in FEW_TOKENS
    return _weight_first if few and torch.backends.mkl.is_available() else None


def _one_dnn(linear: Any, x: Float[Tensor, "*batch d_in"]) -> Float[Tensor, "*batch d_out"]:
    weight, bias = _weight(linear), linear.bias
    if not torch.is_grad_enabled():
        return _one_dnn_linear(x, weight, bias)
    if weight.requires_grad or (bias is not None and bias.requires_grad):
        return nn.functional.linear(x, weight, bias)
    return _FrozenLinear.apply(x, weight, bias)


def _one_dnn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _FrozenLinear(torch.autograd.Function):
    """oneDNN's kernel has no backward. With frozen weights, that is the same kernel transposed."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return _one_dnn_linear(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        [weight] = context.saved_tensors
        return _one_dnn_linear(gradient.contiguous(), weight.T, None), None, None


def _weight_first(linear: Any, x: Float[Tensor, "*batch d_in"]) -> Float[Tensor, "*batch d_out"]:
    rows = x.reshape(-1, x.shape[-1])
    # MKL's kernel takes 16 rows, or 8, at a time. A remainder costs more than filling it up.
    padded = nn.functional.pad(rows, (0, 0, 0, -len(rows) % (8 if len(rows) <= 8 else 16)))
    product = (_weight(linear) @ padded.T).T[: len(rows)].contiguous()
    product = product if linear.bias is None else product + linear.bias
    return product.view(*x.shape[:-1], -1)


def _weight(linear: Any) -> Float[Tensor, "d_out d_in"]:
    return linear.weight.T if isinstance(linear, Conv1D) else linear.weight  # Conv1D is GPT-2's.
