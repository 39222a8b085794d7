"""Passes that carry gradients: first-order effects of edits, and losses for training."""

from collections import Counter
from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from interp.engine.calls import NO_EDIT, Continuation, log_probs_at
from interp.engine.choices import ABSENT, ChoiceReader, group_items
from interp.engine.tree import Nodes
from interp.engine.trunk import Intervention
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
    strengths = torch.zeros(len(trial.layers), len(items), device=model.device).requires_grad_()

    def blend(layer: int, states: Tensor, nodes: Nodes) -> Tensor:
        states = applied.apply(layer, states, nodes.role)
        if layer not in trial.steps:
            return states
        change = trial.apply(layer, states.detach(), nodes.role) - states.detach()
        by_item = strengths[trial.layers.index(layer)].to(states.device)
        return states + by_item[on_device_of(states, nodes.owner), None].to(states) * change

    whole = trial.reaches_context or (applied.reaches_context and bool(applied.layers))
    edit = Intervention(applied.layers + trial.layers, blend, 0 if whole else None)
    # An edited token shared between items would mix their gradients.
    groups = range(len(items)) if whole else _repeat_counts(items)
    gradients = torch.zeros_like(strengths)
    # A backward pass holds every layer's activations, for all the tokens that are edited.
    for rows in progress(list(group_items(model, items, shrink=4 if whole else 1)), "Attributing"):
        log_probs = _log_probs(ChoiceReader(model, items, rows, groups=groups), items, edit)
        gradients += torch.autograd.grad(loss(rows, log_probs).sum(), strengths)[0]
    return gradients.cpu()


@torch.enable_grad()
def accumulate_gradients(model: HookedModel, items: Sequence[Encoded], loss: ItemLoss) -> float:
    """Add the mean loss's gradient to the trainable weights, and return that loss."""
    total = 0.0
    for rows in group_items(model, items):
        log_probs = _log_probs(ChoiceReader(model, items, rows), items, Intervention.of(NO_EDIT))
        share = loss(rows, log_probs).sum() / len(items)
        share.backward()
        total += share.item()
    return total


@torch.enable_grad()
def accumulate_token_gradients(
    model: HookedModel,
    sequences: Sequence[Continuation],
    weights: Sequence[Float[Tensor, "_token"]],
) -> float:
    """The same for the mean cross-entropy of whole completions, with a weight for each token."""
    total = 0.0
    for batch in log_probs_at(model, sequences):
        weighted = [found.log_probs[0] @ weights[row] for row, found in batch.items()]
        share = -torch.stack(weighted).sum() / len(sequences)
        share.backward()
        total += share.item()
    return total


def _log_probs(
    reader: ChoiceReader, items: Sequence[Encoded], edit: Intervention
) -> Float[Tensor, "item choice"]:
    [log_probs] = reader.choices.log_probs(reader.read([edit]))
    missing = max(len(item.choices) for item in items) - reader.choices.width
    return pad(log_probs, (0, missing), value=ABSENT)


def _repeat_counts(items: Sequence[Encoded]) -> list[int]:
    """How many earlier items have each one's prompt."""
    seen: Counter[tuple[int, ...]] = Counter()
    counts = []
    for item in items:
        counts.append(seen[item.prompt])
        seen[item.prompt] += 1
    return counts
