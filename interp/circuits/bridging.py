"""A `TransformerBridge` that computes what a model does, and leaves that model as it was."""

import copy
from importlib.metadata import version
from typing import Any

import torch
from torch import nn

from interp.errors import InterpError, first_line
from interp.model import HookedModel, HuggingFaceNetwork


def bridge(model: HookedModel) -> Any:
    """The model as a `TransformerBridge`, for TransformerLens's own hooks and analysis tools.

    Bridging rewrites a model, so this wraps a copy that shares its weights: do not change them in
    place. An adapter is merged into the copy, in float32. Hooks and `model.editing` do not carry
    over. A model that was loaded from a bridge gives that bridge.
    """
    if version("transformer-lens").startswith("3."):
        raise InterpError("Analysing heads and MLPs needs transformer-lens 4; upgrade it.")
    if not isinstance(model.network, HuggingFaceNetwork):
        return model.wrapped
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    module = _merged_copy(model.wrapped)
    probe = torch.arange(5, 13, device=model.device)[None] % len(model.tokenizer)
    with torch.no_grad():
        expected = model.wrapped(probe).logits.float()
    try:
        bridged = build_bridge_from_module(
            module,
            type(module).__name__,
            hf_config=module.config,
            tokenizer=copy.deepcopy(model.tokenizer),  # The bridge gives it special tokens.
            model_name=model.name,
        )
    except (ValueError, NotImplementedError) as error:
        raise InterpError(
            f"TransformerLens cannot bridge {model.name} ({first_line(error)[:100]}); "
            "`coordinates` and `patch` work without a bridge."
        ) from error
    bridged.eval().requires_grad_(False)
    if (bridged(probe).float() - expected).norm() > tolerance(model) * expected.norm():
        raise InterpError(
            f"TransformerLens's bridge does not give {model.name}'s logits; merge any adapter, "
            "remove PyTorch hooks, or load the model in float32."
        )
    return bridged


def bridge_with_heads(model: HookedModel) -> Any:
    bridged = bridge(model)
    if not all(head_outputs(layer) in bridged.hook_dict for layer in range(model.n_layers)):
        raise InterpError(
            f"Not every block of {model.name} has attention heads; `coordinates`, `logit_lens` and "
            "`patch` work without them."
        )
    return bridged


def head_outputs(layer: int) -> str:
    return f"blocks.{layer}.attn.hook_z"


def tolerance(model: HookedModel) -> float:
    """The relative error that rounding can leave between two ways to compute one thing."""
    return 0.1 if model.dtype.itemsize < 4 else 2e-3


def _merged_copy(original: nn.Module) -> Any:
    """A bridge reads weights directly, so it would miss an adapter that sits beside them."""
    from peft.tuners.tuners_utils import BaseTunerLayer  # Importing peft takes a second.
    from peft.utils import AuxiliaryTrainingWrapper

    from interp.model.adapters import sharing_weights

    module = sharing_weights(original)
    adapted = {
        name: part
        for name, part in module.named_modules()
        if isinstance(part, BaseTunerLayer | AuxiliaryTrainingWrapper)
    }
    if adapted:
        module.float()  # Half precision would round away much of a small update.
    for name, part in adapted.items():
        if name.startswith(tuple(f"{outer}." for outer in adapted)):
            continue
        if isinstance(part, BaseTunerLayer):
            plain = _with_own_weights(part.get_base_layer())
            if not part.disable_adapters and not part.merged:
                part.merge()
        else:
            _with_own_weights(part)
            plain = part.original_module
            if not part.disable_adapters:
                plain = part.unload_and_optionally_merge_module(True, False, None)
        module.set_submodule(name, plain)
    return module


def _with_own_weights(module: nn.Module) -> nn.Module:
    """Merging writes in place, which would reach the user's model and any tied weight."""
    for part in module.modules():
        for name, weight in list(part.named_parameters(recurse=False)):
            setattr(part, name, nn.Parameter(weight.clone(), requires_grad=False))
    return module
