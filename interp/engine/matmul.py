"""Faster linear layers, for the length of one call of a block.

On a CPU, torch multiplies float32 with MKL. MKL leaves AVX-512 unused on AMD's processors, where
oneDNN is over twice as fast. Without AVX-512 the two are level, but MKL computes W xᵀ a quarter
faster than x Wᵀ when x has few rows.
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
    """The layers that `fast_matmul` can speed up. A subclass may compute anything."""
    return [
        part
        for part in module.modules()
        if _is_lora(part)
        or (type(part) in (nn.Linear, Conv1D) and _weight(part).numel() >= LEAST_WEIGHTS)
    ]


@contextmanager
def fast_matmul(states: Tensor, linears: Sequence[nn.Module]) -> Iterator[None]:
    """Within the block, these layers multiply in the way that is fastest for `states`."""
    kernel, replaced = _fastest_kernel(states), []
    try:
        for linear in linears:
            forward = _with_lora if _is_lora(linear) else kernel
            # A layer that has a `forward` of its own, such as an offloaded one, is left to it.
            if forward and "forward" not in vars(linear):
                replaced.append(linear)
                vars(linear)["forward"] = partial(forward, linear)
        yield
    finally:
        for linear in replaced:
            vars(linear).pop("forward", None)


def _is_lora(layer: nn.Module) -> bool:
    # By name, since importing peft takes a second.
    return (type(layer).__module__, type(layer).__name__) == ("peft.tuners.lora.layer", "Linear")


def _with_lora(layer: Any, x: Float[Tensor, "*batch d_in"]) -> Float[Tensor, "*batch d_out"]:
    """PEFT writes the update, scales it and adds it. Here it is accumulated in the output."""
    if (name := _plain_adapter(layer)) is None:
        return type(layer).forward(layer, x)
    down, up, scale = layer.lora_A[name].weight, layer.lora_B[name].weight, layer.scaling[name]
    rows = x.flatten(0, -2)
    output, low_rank = layer.base_layer(rows), rows.to(down.dtype) @ down.T
    if output.dtype == up.dtype:
        output.addmm_(low_rank, up.T, alpha=scale)
    else:  # PEFT keeps an adapter in float32 on a half-precision model, and rounds the sum once.
        output.add_((scale * low_rank) @ up.T)
    return output.unflatten(0, x.shape[:-1])


def _plain_adapter(layer: Any) -> str | None:
    """The name of the layer's one active adapter, if all that it does is to add s·BAx."""
    if layer.disable_adapters or layer.merged or layer.lora_variant:
        return None
    if len(names := layer.active_adapters) != 1 or (name := names[0]) not in layer.lora_A:
        return None
    down, up, dropout = layer.lora_A[name], layer.lora_B[name], layer.lora_dropout[name]
    parts = down, up, layer.base_layer
    hooked = any(p._forward_hooks or p._forward_pre_hooks or "_hf_hook" in vars(p) for p in parts)
    drops = dropout.training and not isinstance(dropout, nn.Identity)
    return None if hooked or drops or up.bias is not None else name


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
