"""From a direction to the tokens that it would promote and suppress, and from tokens to one."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from interp.arguments import Layers, checked
from interp.circuits.bridging import bridge
from interp.circuits.inputs import Direction, chosen_layers, unit_vectors
from interp.circuits.stream import token_texts
from interp.errors import InterpError
from interp.model import HookedModel
from interp.results.circuits import LogitLens


@checked
def logit_lens(
    model: HookedModel, direction: Direction, *, layers: Layers | None = None, top: int = 5
) -> LogitLens:
    """Read each layer's direction through the model's final norm and unembedding."""
    units = unit_vectors(model, direction)
    chosen = tuple(layer for layer in chosen_layers(model, layers) if units[layer].any())
    if not chosen:
        raise InterpError("The direction is zero at these layers; choose others.")
    if not 1 <= top <= len(model.tokenizer) // 2:
        raise InterpError(f"top is a count from 1 to {len(model.tokenizer) // 2}, not {top}.")
    bridged = bridge(model)
    from transformer_lens.tools.analysis import logit_readout  # Only in transformer-lens 4.

    # At this length the norm's epsilon is negligible. The opposite vector cancels the biases,
    # which would otherwise put common tokens first whatever the direction.
    vectors = units[list(chosen)] * model.network.d_model**0.5
    forward, backward = logit_readout(bridged, torch.stack([vectors, -vectors])).values.float()
    logits = ((forward - backward) / 2)[:, : len(model.tokenizer)].cpu()
    logits = logits - logits.mean(-1, keepdim=True)
    highest, lowest = logits.topk(top), logits.topk(top, largest=False)
    return LogitLens(
        model=model.name,
        layers=chosen,
        promoted=tuple(token_texts(model, row) for row in highest.indices.tolist()),
        suppressed=tuple(token_texts(model, row) for row in lowest.indices.tolist()),
        promoted_logits=highest.values.numpy(),
        suppressed_logits=lowest.values.numpy(),
    )


@checked
@torch.no_grad()
def logit_direction(model: HookedModel, token: str, against: str) -> Float[Tensor, "d_model"]:
    """The unit vector along which the last block's output raises one token's logit over another's.

    Its `writers` at the last layer are a direct logit attribution, up to the final norm's scale.
    """
    ids = []
    for text in (token, against):
        pieces = model.tokenizer(text, add_special_tokens=False)["input_ids"]
        if len(pieces) != 1:
            raise InterpError(
                f"{text!r} is {len(pieces)} tokens in {model.name}, {token_texts(model, pieces)}; "
                "give one, with its leading space if it has one."
            )
        ids += pieces
    if ids[0] == ids[1]:
        raise InterpError(f"{token!r} and {against!r} are the same token; give two.")
    bridged = bridge(model)
    ours, theirs = bridged.W_U[:, ids].T
    # Every axis has the same length, so passing them through the norm gives its linear part.
    axes = torch.eye(model.network.d_model).to(ours)[None]
    linear = (bridged.ln_final(axes) - bridged.ln_final(-axes))[0].float()
    return normalize(linear @ (ours.float() - theirs.float()), dim=0).cpu()
