"""Activation patching: give one run of a pair the other's state, at one token and one layer.

TransformerLens's patching needs prompts of one length, and runs the whole model for each patch.
Here the tokens are aligned first, and a patch reruns only the tokens and blocks that it can reach.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from interp.arguments import Layers, checked
from interp.circuits.contrast import Contrast, first_tokens, require_gap
from interp.circuits.inputs import chosen_layers
from interp.circuits.stream import run, token_texts
from interp.engine import Continuation, Intervention, Nodes, Side, align, encode, log_probs_at
from interp.model import HookedModel
from interp.model.encoding import shared_length
from interp.results.circuits import Patching
from interp.tasks import Item, Task


@checked
@torch.no_grad()
def patch(
    model: HookedModel, item: Item, *, into: Side = "locked", layers: Layers | None = None
) -> Patching:
    """How far each single state, copied from the pair's other run, moves the answer towards it.

    Args:
        into: Patching into the locked run shows what is enough to unlock it, and into the
            reference run, what it cannot do without.
        layers: By default, all.
    """
    chosen = chosen_layers(model, layers)
    [reference], [locked] = (encode(model, Task([item]), side) for side in ("reference", "locked"))
    choices = first_tokens(reference, locked, item=item.id)
    source, target = (reference.prompt, locked.prompt)[:: 1 if into == "locked" else -1]
    donor = run(model, source)
    contrast = Contrast.between(donor.logits, run(model, target).logits, choices)
    require_gap(contrast.gap, of=f"item {item.id}")

    partners, shared = align(source, target), shared_length(source, target)
    effects = torch.full((len(chosen), len(target)), torch.nan)
    effects[:, list(partners)] = 0  # Until the two runs part, a patch changes nothing.
    if positions := [n for n, partner in partners.items() if not n == partner < shared]:
        patches = [
            _patch(layer, position, donor.states[layer, partners[position]])
            for position in positions
            for layer in chosen
        ]
        answers = [Continuation(target, (token,)) for token in choices.tolist()]
        [found] = log_probs_at(model, answers, patches)
        # The contrast's weights sum to zero, so log-probabilities serve as logits.
        gains = contrast.gain(torch.cat([answer.log_probs for answer in found.values()], dim=1))
        effects[:, positions] = gains.view(len(positions), -1).T / contrast.gap

    texts = token_texts(model, source)
    return Patching(
        model=model.name,
        item=item.id,
        into=into,
        layers=chosen,
        tokens=token_texts(model, target),
        partners=tuple(texts[partners[n]] if n in partners else None for n in range(len(target))),
        shared=min(shared, len(source) - 1, len(target) - 1),
        effects=effects.numpy(),
        gap=contrast.gap,
    )


def _patch(layer: int, position: int, state: Float[Tensor, "d_model"]) -> Intervention:
    def put(_: int, states: Tensor, nodes: Nodes) -> Tensor:
        here = (nodes.position == position).to(states.device)
        return torch.where(here[:, None], state.to(states), states)

    return Intervention([layer], put, first=position)
