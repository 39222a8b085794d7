"""A `TransformerBridge` that computes what a model does, and leaves that model as it was."""

import copy
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import torch
from jaxtyping import Int
from torch import Tensor

from interp.arguments import checked
from interp.errors import InterpError, first_line
from interp.model import HookedModel, HuggingFaceNetwork
from interp.model.copies import dequantised
from interp.model.hardware import tolerance
from interp.model.networks import has_adapter


@checked
def bridge(model: HookedModel) -> Any:
    """The model as a `TransformerBridge`, for TransformerLens's own hooks and analysis tools.

    Bridging rewrites a model, so this wraps a copy that shares its weights: do not change them in
    place. An adapter is merged into the copy, in float32, and bitsandbytes weights are unpacked.
    Hooks and `model.editing` do not carry over. A model loaded from a bridge gives that bridge.
    """
    if version("transformer-lens").startswith("3."):
        raise InterpError("Analysing heads and MLPs needs transformer-lens 4; upgrade it.")
    if not isinstance(model.network, HuggingFaceNetwork):
        return model.wrapped
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    if has_adapter(model.wrapped):
        from interp.model import adapters  # Importing peft takes a second.

        # A bridge reads weights directly, so it would miss an adapter that sits beside them.
        module = adapters.merged(model.wrapped)
    else:
        module = dequantised(model.wrapped)
    probe = _probe(model)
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
        logits = bridged.eval().requires_grad_(False)(probe).float()
    except Exception as error:  # An architecture that it knows only in part may raise anything.
        raise InterpError(
            f"TransformerLens cannot bridge {model.name} ({first_line(error)[:100]}); "
            "`coordinates` and `patch` work without a bridge."
        ) from error
    bridged.cfg.default_prepend_bos = bool(model.encoder.bos)
    if model.encoder.bos:
        # Later versions tokenise a list of texts by the second name.
        for name in {"to_tokens", "_to_tokens_and_mask"}.intersection(dir(bridged)):
            one_bos = partial(_with_one_bos, getattr(bridged, name), model.tokenizer.bos_token)
            setattr(bridged, name, one_bos)
    if (logits - expected).norm() > tolerance(model.wrapped) * expected.norm():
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
    try:
        _, cache = bridged.run_with_cache(_probe(model))
        cache.stack_head_results(pos_slice=-1)
    except (ValueError, RuntimeError, KeyError) as error:
        raise InterpError(
            f"TransformerLens cannot split the attention of {model.name} into heads; "
            "`coordinates`, `logit_lens` and `patch` work without them."
        ) from error
    return bridged


def head_outputs(layer: int) -> str:
    return f"blocks.{layer}.attn.hook_z"


def _probe(model: HookedModel) -> Int[Tensor, "1 pos"]:
    return torch.arange(5, 13, device=model.device)[None] % len(model.tokenizer)


def _with_one_bos(
    tokenise: Callable[..., Any],
    bos: str,
    input: str | list[str],
    prepend_bos: bool | None = None,
    *options: Any,
    **named: Any,
) -> Any:
    """By default, add no BOS to a text that has one, as a text from a chat template does."""
    written = [text.startswith(bos) for text in ([input] if isinstance(input, str) else input)]
    if prepend_bos is None and any(written):
        if not all(written):
            raise InterpError(f"Only some of these texts begin with {bos}; begin all or none so.")
        prepend_bos = False
    return tokenise(input, prepend_bos, *options, **named)
