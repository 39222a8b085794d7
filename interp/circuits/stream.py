"""The residual stream of one prompt, at every token and layer."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from interp.arguments import checked
from interp.circuits.inputs import Direction, unit_vectors
from interp.directions import Directions
from interp.engine import require_finite
from interp.errors import InterpError
from interp.model import HookedModel, Prompts, Tokens, as_batch
from interp.results.circuits import Coordinates


class Activations(NamedTuple):
    states: Float[Tensor, "layer pos d_model"]
    logits: Float[Tensor, "vocab"]
    """At the last token."""


@checked
def coordinates(model: HookedModel, prompt: Prompts, direction: Direction) -> Coordinates:
    """The coordinate along each layer's direction, at each token of one prompt."""
    units = unit_vectors(model, direction)
    if len(prompts := as_batch(prompt)) != 1:
        raise InterpError(f"`coordinates` takes one prompt, not {len(prompts)}; call it on each.")
    tokens = model.encoder.prompt(prompts[0])
    values = einsum(run(model, tokens).states, units, "layer pos d, layer d -> layer pos")
    fitted = direction if isinstance(direction, Directions) else None
    return Coordinates(
        model=model.name,
        tokens=token_texts(model, tokens),
        values=values.numpy(),
        reference=fitted.target.double().numpy() if fitted else None,
        locked=(fitted.target - fitted.distance).double().numpy() if fitted else None,
    )


@torch.no_grad()
def run(model: HookedModel, tokens: Tokens) -> Activations:
    """One pass under any active edits, in float32 on the CPU."""
    row, roles = torch.tensor([tokens]), torch.tensor([model.encoder.roles(tokens)])
    kept = []

    def keep(layer: int, states: Tensor) -> Tensor:
        states = model.apply_active_edits(layer, states, roles)
        kept.append(states[0].to("cpu", torch.float32, copy=True))
        return states

    logits = model.logits(row, torch.ones_like(row), keep)[0, -1].float().cpu()
    require_finite(model, logits)
    return Activations(torch.stack(kept), logits)


def token_texts(model: HookedModel, tokens: Iterable[int]) -> tuple[str, ...]:
    # After another token, so that a SentencePiece token keeps its leading space.
    before = model.encoder.prompt("a")
    return tuple(model.encoder.text_after(before, [token]) for token in tokens)
