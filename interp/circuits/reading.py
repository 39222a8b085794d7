"""Which heads and MLPs read what an edit writes.

An edit adds a change to the stream. That change reaches the logits through the input of each
later head and MLP, and directly. The gradient along each of those routes, integrated as the edit
is turned up from nothing, is the route's part in the effect; the parts add up to the whole. One
gradient alone would not do, since a lock is flat on both sides of its threshold.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.arguments import Count, checked
from interp.circuits.bridging import bridge_with_heads, head_outputs
from interp.circuits.contrast import Contrast, first_tokens, require_gap
from interp.engine import encode, require_finite, token_budget, with_prompt_format
from interp.errors import InterpError
from interp.interventions import Edit, Role, resid_post
from interp.model import HookedModel
from interp.progress import progress
from interp.results.circuits import Readers, margins
from interp.tasks import Task

Changes = dict[int, Float[Tensor, "1 pos d_model"]]
"""What an edit added to the output of each of its blocks."""


@checked
def readers(model: HookedModel, task: Task, edit: Edit, *, steps: Count = 16) -> Readers:
    """Split an edit's effect on the locked prompts among the later heads and MLPs that read it.

    Args:
        steps: Points of the integral, each a forward and a backward pass for each item. Raise it
            if the result's `unexplained` is large.
    """
    _check(model, edit)
    task = with_prompt_format(task, edit)
    pairs = zip(task, encode(model, task, "reference"), encode(model, task, "locked"), strict=True)
    encoded = [(r, k, first_tokens(r, k, item=item.id)) for item, r, k in pairs]
    bridge = bridge_with_heads(model)
    nodes, weights = np.polynomial.legendre.leggauss(steps)  # On [−1, 1].
    strengths, weights = torch.tensor((nodes + 1) / 2), weights / 2

    reads, direct, effects, gaps = [], [], [], []
    for reference, locked, choices in progress(encoded, "Tracing the edit"):
        source, tokens = (torch.tensor([side.prompt]) for side in (reference, locked))
        with torch.no_grad():
            ends = (_last_logits(model, bridge, row, [])[0] for row in (source, tokens))
            contrast = Contrast.between(next(ends), next(ends), choices)
            logits, changes = _edited(model, bridge, tokens, edit)
        require_finite(model, logits)
        # A backward pass holds every layer's activations at once.
        at_once = max(1, token_budget(model) // (4 * tokens.shape[1]))
        slopes = [
            _slopes(model, bridge, tokens, changes, some, contrast)
            for some in strengths.split(at_once)
        ]
        reads.append(np.tensordot(weights, torch.cat([s[0] for s in slopes]).numpy(), 1))
        direct.append(weights @ torch.cat([s[1] for s in slopes]).numpy())
        effects.append(float(contrast.gain(logits[0, choices])))
        gaps.append(contrast.gap)

    gap = float(np.mean(gaps))
    require_gap(gap, of=task.name)
    shares = np.stack(reads) / gap
    return Readers(
        model=model.name,
        layers=tuple(range(edit.layers[0] + 1, model.n_layers)),
        edited=edit.layers,
        items=len(task),
        values=shares.mean(0),
        margins=margins(shares),
        direct=np.mean(direct) / gap,
        total=np.mean(effects) / gap,
        gap=gap,
    )


def _check(model: HookedModel, edit: Edit) -> None:
    model.require_fit(edit)
    if not edit.layers or edit.layers[0] == model.n_layers - 1:
        raise InterpError(
            f"No block comes after this edit to read it; edit a layer below {model.n_layers - 1}."
        )
    if not edit.reaches(Role.DECISION):
        raise InterpError('This edit does not reach the prompt; use positions "all" or "decision".')
    if model.active_edits or model.has_hooks:
        raise InterpError(
            "Other edits and hooks would take a part of the effect that belongs to no head or MLP; "
            "call `readers` outside `model.editing`, with no hooks on the model."
        )


def _last_logits(
    model: HookedModel, bridge: Any, tokens: Int[Tensor, "batch pos"], hooks: list[Any]
) -> Float[Tensor, "batch vocab"]:
    with bridge.hooks(fwd_hooks=hooks):
        return bridge(tokens.to(model.device), logits_to_keep=1)[:, -1]


def _edited(
    model: HookedModel, bridge: Any, tokens: Int[Tensor, "1 pos"], edit: Edit
) -> tuple[Float[Tensor, "1 vocab"], Changes]:
    roles, changes = torch.tensor([model.encoder.roles(tuple(tokens[0].tolist()))]), {}

    def apply(layer: int, states: Tensor, hook: Any) -> Tensor:
        edited = edit.apply(layer, states, roles)
        changes[layer] = edited - states
        return edited

    hooks = [(resid_post(layer), partial(apply, layer)) for layer in edit.layers]
    return _last_logits(model, bridge, tokens, hooks), changes


@torch.enable_grad()
def _slopes(
    model: HookedModel,
    bridge: Any,
    tokens: Int[Tensor, "1 pos"],
    changes: Changes,
    strengths: Float[Tensor, "step"],
    contrast: Contrast,
) -> tuple[Float[Tensor, "step layer component"], Float[Tensor, "step"]]:
    """At each strength, how fast the contrast grows by way of each component, and directly."""
    first = min(changes)
    later = range(first + 1, model.n_layers)
    stream: dict[int, Tensor] = {}
    heads: dict[int, Tensor] = {}

    def turn_up(layer: int, states: Tensor, hook: Any) -> Tensor:
        if layer in changes:
            states = states + strengths[:, None, None].to(states) * changes[layer]
        stream[layer] = states.detach().requires_grad_() if layer == first else states
        return stream[layer]

    def keep(layer: int, z: Tensor, hook: Any) -> Tensor:
        heads[layer] = z
        return heads[layer]

    hooks = [(resid_post(layer), partial(turn_up, layer)) for layer in (first, *later)]
    hooks += [(head_outputs(layer), partial(keep, layer)) for layer in later]
    logits = _last_logits(model, bridge, tokens.expand(len(strengths), -1), hooks)
    gain = contrast.gain(logits[:, contrast.tokens]).sum()
    gradients = torch.autograd.grad(gain, [*stream.values(), *heads.values()], retain_graph=True)
    at_stream = dict(zip(stream, gradients, strict=False))
    at_heads = dict(zip(heads, gradients[len(stream) :], strict=True))

    carried, reads = changes[first], []
    for layer in later:
        # The bridge's per-head inputs would credit shared keys and values to the wrong heads.
        moved = _jacobian_vector_product(heads[layer], stream[layer - 1], carried)
        by_head = _dot(at_heads[layer], moved, over=(1, 3))
        by_block = _dot(at_stream[layer - 1], carried) - _dot(at_stream[layer], carried)
        reads.append(torch.column_stack([by_head, by_block - by_head.sum(-1)]))
        carried = carried + changes[layer].to(carried) if layer in changes else carried
    return torch.stack(reads, dim=1), _dot(at_stream[later[-1]], carried)


def _jacobian_vector_product(output: Tensor, source: Tensor, change: Tensor) -> Tensor:
    """The Jacobian times `change`, from a graph that has already run: its backward is linear."""
    probe = torch.zeros_like(output, requires_grad=True)
    [pulled] = torch.autograd.grad(output, source, probe, create_graph=True)
    return torch.autograd.grad(pulled, probe, change.to(pulled).expand_as(pulled))[0]


def _dot(left: Tensor, right: Tensor, *, over: tuple[int, ...] = (1, 2)) -> Tensor:
    return (left.float() * right.to(left.device)).sum(over).cpu().double()
