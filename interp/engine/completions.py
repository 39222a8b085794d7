"""Training on whole completions: a loss for each token, on the token tree."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import cross_entropy

from interp.engine.routing import group, make_batch
from interp.model import Encoded, HookedModel


@torch.enable_grad()
def accumulate_token_gradients(
    model: HookedModel, items: Sequence[Encoded], weights: Sequence[Float[Tensor, "_token"]]
) -> float:
    """Add the gradient of the items' mean weighted cross-entropy, and return that loss.

    An item's one choice is its completion, of two tokens or more, and has a weight for each.
    """
    total = 0.0
    for rows in group(model, items):
        batch = make_batch(model, [items[row] for row in rows])
        tree, logits = batch.choices.tree, batch.logits(lambda _, states, __: states)
        paths = zip(rows, tree.paths, strict=True)
        nodes = [node for row, path in paths for node in path[len(items[row].prompt) - 1 :]]
        tokens = torch.tensor([token for row in rows for token in items[row].choices[0]])
        slots = torch.searchsorted(tree.tail, torch.tensor(nodes))
        losses = cross_entropy(logits[slots].float(), tokens.to(logits.device), reduction="none")
        share = losses @ torch.cat([weights[row] for row in rows]).to(losses) / len(items)
        share.backward()
        total += share.item()
    return total
