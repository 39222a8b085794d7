"""Which heads and MLPs write a direction.

A block's output is the embedding plus everything that heads and MLPs have added so far. So its
coordinate along a direction is the sum of theirs, exactly.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from interp.arguments import checked
from interp.circuits.bridging import bridge_with_heads
from interp.circuits.inputs import Direction, chosen_layers, unit_vectors
from interp.directions import Directions
from interp.engine import encode, require_finite, token_budget, with_prompt_format
from interp.errors import InterpError
from interp.interventions import Edit, resid_post
from interp.model import HookedModel, Prompts, Tokens, as_batch
from interp.model.hardware import tolerance
from interp.model.networks import resid_pre
from interp.progress import progress
from interp.results.circuits import Writers, margins
from interp.tasks import Task

Writes = dict[str, Float[Tensor, "prompt ..."]]

_CACHED = ("hook_z", "hook_attn_out", "hook_mlp_out", "ln1_post.hook_scale", "hook_resid_pre")


@checked
def writers(
    model: HookedModel, prompts: Task | Prompts, direction: Direction, *, layer: int
) -> Writers:
    """Split the decision token's coordinate at `layer` among the heads and MLPs up to there.

    For prompts, the result is their mean. For a task, it is the mean of the reference prompts
    minus that of the locked ones: who writes the difference between them.

    Args:
        direction: Fitted directions, one vector, or a vector for each layer. All the prompts are
            read along the same one.
        layer: The block whose output is split. −1 is the last.
    """
    [layer] = chosen_layers(model, layer)
    unit = unit_vectors(model, direction)[layer]
    if not unit.any():
        raise InterpError(f"The direction is zero at layer {layer}; choose another layer.")
    rows = _token_rows(model, prompts, direction)
    count = len(prompts) if isinstance(prompts, Task) else len(rows)
    if isinstance(direction, Tensor) and direction.shape[:-1] == (count,) and count > 1:
        raise InterpError(
            f"These {count} vectors could be one for each layer or one for each prompt. For the "
            f"first, pass `direction[{layer}]`; for the second, call `writers` on each prompt."
        )
    bridge = bridge_with_heads(model)

    batches = list(_equal_lengths(rows, token_budget(model)))
    found = [
        _writes(model, bridge, [rows[index] for index in batch], unit, layer)
        for batch in progress(batches, "Splitting by component")
    ]
    order = torch.tensor([index for batch in batches for index in batch]).argsort()
    writes = {name: torch.cat([part[name] for part in found])[order] for name in found[0]}
    if isinstance(prompts, Task):
        writes = {name: torch.sub(*both.chunk(2)) for name, both in writes.items()}

    components = writes["components"].numpy()
    return Writers(
        model=model.name,
        layers=tuple(range(layer + 1)),
        items=len(components),
        paired=isinstance(prompts, Task),
        values=components.mean(0),
        margins=margins(components),
        embedding=float(writes["embedding"].mean()),
        biases=float(writes["biases"].mean()),
        edits=float(writes["edits"].mean()),
        total=float(writes["total"].mean()),
    )


def _token_rows(model: HookedModel, prompts: Task | Prompts, direction: Direction) -> list[Tokens]:
    if not len(prompts):
        raise InterpError("There are no prompts to analyse; give at least one.")
    if not isinstance(prompts, Task):
        return [model.encoder.prompt(prompt) for prompt in as_batch(prompts)]
    if isinstance(direction, Directions):
        prompts = with_prompt_format(prompts, Edit({}, origin=direction.origin))
    both = encode(model, prompts, "reference") + encode(model, prompts, "locked")
    return [item.prompt for item in both]


def _equal_lengths(rows: Sequence[Tokens], budget: int) -> Iterator[list[int]]:
    """Batches of indices that need no padding."""
    by_length = defaultdict(list)
    for index, row in enumerate(rows):
        by_length[len(row)].append(index)
    for length, indices in by_length.items():
        size = max(1, budget // length)
        yield from (indices[start : start + size] for start in range(0, len(indices), size))


@torch.no_grad()
def _writes(
    model: HookedModel,
    bridge: Any,
    rows: Sequence[Tokens],
    unit: Float[Tensor, "d_model"],
    layer: int,
) -> Writes:
    layers, roles = range(layer + 1), torch.tensor([model.encoder.roles(rows[0])])
    arriving: dict[str, Tensor] = {}
    leaving: dict[str, Tensor] = {}

    def along(vectors: Float[Tensor, "... d_model"]) -> Float[Tensor, "..."]:
        return vectors.cpu().double() @ unit.double()

    def as_the_model_would(name: str, after_block: int | None, states: Tensor, hook: Any) -> Tensor:
        arriving[name] = along(states[:, -1])
        if after_block is not None:
            states = model.apply_active_edits(after_block, states, roles)
        states = model.hook_dict[name](states)
        leaving[name] = along(states[:, -1])
        return states

    points = {resid_pre(n): None for n in layers} | {resid_post(n): n for n in layers}
    hooks = [(name, partial(as_the_model_would, name, n)) for name, n in points.items()]
    with bridge.hooks(fwd_hooks=hooks):
        _, cache = bridge.run_with_cache(
            torch.tensor(rows, device=model.device),
            names_filter=lambda name: name.endswith(_CACHED),
            pos_slice=-1,
            logits_to_keep=1,
        )

    heads = along(cache.stack_head_results(layer + 1, pos_slice=-1))
    heads = rearrange(heads, "(layer head) prompt -> prompt layer head", layer=len(layers))
    attention, mlps = (
        torch.stack([along(cache[kind, n][:, -1]) for n in layers], dim=1)
        for kind in ("attn_out", "mlp_out")
    )
    embedding, total = arriving[resid_pre(0)], leaving[resid_post(layer)]
    edits = torch.stack([leaving[name] - arriving[name] for name in points]).sum(0)
    require_finite(model, total)

    parts = torch.column_stack([embedding, attention, mlps, edits])
    if ((parts.sum(-1) - total).abs() > tolerance(model.wrapped) * parts.abs().sum(-1)).any():
        raise InterpError(
            f"The writes in {model.name} do not add up to its stream: its blocks rescale the "
            "stream, or a hook on its bridge changes it. Remove such hooks, or use `patch`."
        )
    return {
        "components": torch.cat([heads, mlps[..., None]], dim=-1),
        "embedding": embedding,
        "biases": attention.sum(-1) - heads.sum((1, 2)),
        "edits": edits,
        "total": total,
    }
