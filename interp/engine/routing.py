"""Choose between the fast and the plain path, and size the work to the device."""

import logging
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import torch

from interp.engine.blocks import BlockRunner
from interp.engine.choices import ChoiceTree
from interp.engine.packed import PackedBatch
from interp.engine.plain import PlainBatch
from interp.engine.tree import batches
from interp.errors import first_line
from interp.model import Encoded, HookedModel, HuggingFaceNetwork

log = logging.getLogger("interp")

Batch = PackedBatch | PlainBatch

TOKEN_BUDGET = {"cpu": 1024, "accelerator": 8192}
"""Tokens in one call of a block: enough to fill the device, and few enough to bound memory."""

_PROBE = (Encoded((5, 6, 7, 8), ((9, 10), (11, 12))), Encoded((5, 6, 13, 14, 15), ((9,), (11, 7))))
_runners: WeakKeyDictionary[HookedModel, BlockRunner | None] = WeakKeyDictionary()


def token_budget(model: HookedModel) -> int:
    budget = TOKEN_BUDGET["cpu" if model.device.type == "cpu" else "accelerator"]
    # A wide model fills the device with fewer tokens, and leaves less memory for them.
    return budget // 2 if model.network.d_model > 1024 else budget


def fast_runner(model: HookedModel) -> BlockRunner | None:
    """The model's block runner, or None where only the plain path is exact."""
    if not model.fast or not isinstance(model.network, HuggingFaceNetwork):
        return None
    if model.has_hooks:
        log.info("Using the plain path, so that the hooks on this model see ordinary batches.")
        return None
    if model not in _runners:
        if obstacle := _obstacle(model):
            log.warning("Using the slower plain path for %s: %s.", model.name, obstacle)
        # Having freed one block this large, glibc stops returning each layer's activations to the
        # system, only to fault them in again.
        torch.empty(30 * 2**20, dtype=torch.uint8)
        _runners[model] = None if obstacle else BlockRunner(model)
    return _runners[model]


def group(
    model: HookedModel, items: Sequence[Encoded], *, with_gradients: bool = False
) -> Iterator[list[int]]:
    """The items' indices, in batches within the token budget."""
    fed = [sum(len(choice) - 1 for choice in item.choices) for item in items]
    # A backward pass holds every layer's activations at once.
    budget = token_budget(model) // (4 if with_gradients else 1)
    return batches([item.prompt for item in items], fed, budget)


def make_batch(
    model: HookedModel,
    items: Sequence[Encoded],
    *,
    keep_from: int | None = None,
    across_items: bool = True,
) -> Batch:
    choices = ChoiceTree(model.encoder, items, across_items=across_items)
    runner = None if model.active_edits else fast_runner(model)
    if runner is None:
        return PlainBatch(model, choices, token_budget=token_budget(model))
    keep_from = model.n_layers if keep_from is None else keep_from
    return PackedBatch(runner, choices, token_budget=token_budget(model), keep_from=keep_from)


@torch.no_grad()
def _obstacle(model: HookedModel) -> str | None:
    """Why the fast path would not be exact, found by trying it on a small branching tree."""
    module = model.wrapped
    if not getattr(module, "_supports_attention_backend", False):
        return "its attention does not take an arbitrary mask"
    # Not left to the trial: flash attention reads a mask as indices, and on CUDA that is fatal.
    if (kernel := module.config.get_text_config()._attn_implementation) not in ("sdpa", "eager"):
        return f'{kernel} does not take an arbitrary mask, as attn_implementation="sdpa" does'
    choices = ChoiceTree(model.encoder, _PROBE)
    active, model.active_edits = model.active_edits, ()
    try:
        plain = PlainBatch(model, choices, token_budget=64).logits(lambda _, states, __: states)
    finally:
        model.active_edits = active
    try:
        batch = PackedBatch(BlockRunner(model), choices, token_budget=64, keep_from=0)
        fast = batch.logits(lambda _, states, __: states)
    except Exception as error:  # An architecture that we have never seen may raise anything.
        return f"its blocks cannot be called one at a time ({first_line(error)})"
    tolerance = 0.1 if model.dtype.itemsize < 4 else 2e-3
    if (fast - plain).float().norm() > tolerance * plain.float().norm():
        return "its blocks mix tokens by more than attention"
    return None
