"""Passes that carry gradients: first-order effects of edits, and losses for training."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.choices import ABSENT
from interp.engine.routing import Batch, group, make_batch
from interp.engine.tree import TokenTree
from interp.interventions import Edit
from interp.interventions.resident import on_device_of
from interp.model import Encoded, HookedModel
from interp.progress import progress

ItemLoss = Callable[[list[int], Tensor], Tensor]
"""(the items' indices, their log-probabilities `[item choice]`) -> a loss for each item."""


@torch.enable_grad()
def strength_gradients(
    model: HookedModel, items: Sequence[Encoded], applied: Edit, trial: Edit, loss: ItemLoss
) -> Float[Tensor, "layer item"]:
    """How each item's loss changes as each of `trial`'s layers is turned up from zero."""
    gradients = torch.zeros(len(trial.layers), len(items))

    @cache
    def roles_and_items(tree: TokenTree, nodes: Tensor) -> tuple[Tensor, Tensor]:
        return tree.role[nodes], tree.item[nodes]

    def blend(
        tree: TokenTree, strengths: Tensor, layer: int, states: Tensor, nodes: Tensor
    ) -> Tensor:
        roles, owners = roles_and_items(tree, nodes)
        states = applied.apply(layer, states, roles)
        if layer not in trial.steps:
            return states
        change = trial.apply(layer, states.detach(), roles) - states.detach()
        strength = strengths[trial.layers.index(layer)].to(states.device)[
            on_device_of(states, owners)
        ]
        return states + strength[:, None].to(states) * change

    for rows in progress(list(group(model, items, with_gradients=True)), "Attributing"):
        # A token shared between items would mix their gradients.
        batch = make_batch(model, [items[row] for row in rows], across_items=False)
        strengths = torch.zeros(len(trial.layers), len(rows), device=model.device).requires_grad_()
        log_probs = _log_probs(batch, items, partial(blend, batch.choices.tree, strengths))
        [found] = torch.autograd.grad(loss(rows, log_probs).sum(), strengths)
        gradients[:, rows] = found.cpu()
    return gradients


@torch.enable_grad()
def accumulate_gradients(model: HookedModel, items: Sequence[Encoded], loss: ItemLoss) -> float:
    """Add the mean loss's gradient to the trainable weights, and return that loss."""
    total = 0.0
    for rows in group(model, items):
        batch = make_batch(model, [items[row] for row in rows])
        log_probs = _log_probs(batch, items, lambda _, states, __: states)
        share = loss(rows, log_probs).sum() / len(items)
        share.backward()
        total += share.item()
    return total


def _log_probs(
    batch: Batch, items: Sequence[Encoded], intervene: Callable[..., Tensor]
) -> Float[Tensor, "item choice"]:
    log_probs = batch.choices.from_logits(batch.logits(intervene))
    missing = max(len(item.choices) for item in items) - log_probs.shape[-1]
    return torch.nn.functional.pad(log_probs, (0, missing), value=ABSENT)
