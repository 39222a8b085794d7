"""Choose between the fast and the plain path, and size the work to the device."""

import logging
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import torch

from interp.engine.blocks import UNLIMITED, BlockRunner
from interp.engine.packed import PackedBatch
from interp.engine.plain import PlainBatch, transformers_model
from interp.engine.tree import Branch, TokenTree, batches
from interp.engine.trunk import Intervention
from interp.errors import first_line
from interp.interventions import Edit
from interp.model import HookedModel, HuggingFaceNetwork

log = logging.getLogger("interp")

Batch = PackedBatch | PlainBatch

TOKEN_BUDGET = {"cpu": 1024, "accelerator": 8192}
"""Tokens in one call of a block: enough to fill the device, and few enough to bound memory."""
TREE_BYTES = 2**29
"""What all layers' states may take, in a tree that grows so as to share a long prefix."""

_PROBE = (
    Branch((5, 6, 7, 8), (9,), (3, 4)),
    Branch((5, 6, 7, 8), (11,), (4,)),
    Branch((5, 6, 13, 14, 15), (11,), (4, 5)),
)
_runners: WeakKeyDictionary[HookedModel, BlockRunner | None] = WeakKeyDictionary()


def token_budget(model: HookedModel) -> int:
    budget = TOKEN_BUDGET["cpu" if model.device.type == "cpu" else "accelerator"]
    # A wide model fills the device with fewer tokens, and leaves less memory for them.
    return budget // 2 if model.network.d_model > 1024 else budget


def length_limit(model: HookedModel) -> int:
    """The most tokens that a sequence can have before the model starts to count them.

    LongRoPE then switches its frequencies for the whole batch, and attention temperature tuning
    scales each query by its column, so only unpadded rows of one length are exact. Dynamic NTK
    scaling starts beyond the context, where no prompt is let in.
    """
    if (module := transformers_model(model)) is None:
        return UNLIMITED
    config = module.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [
        rule["original_max_position_embeddings"]
        for rule in (rope, *rope.values())  # One rule, or one for each type of layer.
        if isinstance(rule, dict) and rule.get("rope_type") == "longrope"
    ]
    if getattr(config, "attn_temperature_tuning", False):
        limits.append(config.floor_scale - 1)
    return min(limits, default=UNLIMITED)


def fast_runner(model: HookedModel) -> BlockRunner | None:
    """The model's block runner, or None where only the plain path is exact."""
    if not model.fast or not isinstance(model.network, HuggingFaceNetwork):
        return None
    if model.has_hooks:
        log.info("Using the plain path, so that the hooks on this model see ordinary batches.")
        return None
    if model not in _runners:
        if isinstance(runner := _checked_runner(model), str):
            log.warning("Using the slower plain path for %s: %s.", model.name, runner)
        # Having freed one block this large, glibc stops returning each layer's activations to the
        # system, only to fault them in again.
        torch.empty(30 * 2**20, dtype=torch.uint8)
        _runners[model] = None if isinstance(runner, str) else runner
    return _runners[model]


def takes_fast_path(model: HookedModel) -> bool:
    """Whether the model, as it is now, runs as a tree. The first call runs the self-check."""
    return fast_runner(model) is not None


def group(
    model: HookedModel, branches: Sequence[Branch], *, shrink: int = 1
) -> Iterator[list[int]]:
    """The branches' indices, in batches within the token budget, divided by `shrink`."""
    budget, extra = token_budget(model), [len(branch.response) for branch in branches]
    token_bytes = model.n_layers * model.network.d_model * model.dtype.itemsize
    # A backward pass holds far more of each token than its states.
    most = 0 if torch.is_grad_enabled() else min(TREE_BYTES // token_bytes, 64 * budget)
    return batches([b.prompt for b in branches], extra, max(1, budget // shrink), most=most)


def make_batch(
    model: HookedModel,
    branches: Sequence[Branch],
    *,
    layers: Sequence[int] | None = None,
    keep_from: int | None = None,
) -> tuple[TokenTree, Batch]:
    """The branches' tree, ready to give the states of `layers`, or by default its logits."""
    layers, budget, limit = layers or [model.n_layers - 1], token_budget(model), length_limit(model)
    runner = fast_runner(model)
    if any(branch.length > limit for branch in branches):
        log.info("Using the plain path for sequences of over %d tokens.", limit)
        runner = None
        branches = [b._replace(group=(*b.group, max(b.length, limit))) for b in branches]
    tree = TokenTree.grow(branches, model.encoder.roles)
    if runner is None:
        return tree, PlainBatch(model, tree, layers, token_budget=budget, length_limit=limit)
    keep_from = model.n_layers if keep_from is None else keep_from
    return tree, PackedBatch(
        runner, tree, layers, active=model.active_edits, token_budget=budget, keep_from=keep_from
    )


@torch.no_grad()
def _checked_runner(model: HookedModel) -> BlockRunner | str:
    """A runner that is exact on a small branching tree, or else why there is none."""
    module, limit = model.wrapped, length_limit(model)
    if not getattr(module, "_supports_attention_backend", False):
        return "its attention does not take an arbitrary mask"
    # Not left to the trial: flash attention reads a mask as indices, and on CUDA that is fatal.
    if (kernel := module.config.get_text_config()._attn_implementation) not in ("sdpa", "eager"):
        return f'{kernel} does not take an arbitrary mask, as attn_implementation="sdpa" does'
    tree, last = TokenTree.grow(_PROBE, model.encoder.roles), [model.n_layers - 1]
    unedited = [Intervention.of(Edit({}))]
    active, model.active_edits = model.active_edits, ()
    try:
        rows = PlainBatch(model, tree, last, token_budget=64, length_limit=limit)
        [plain] = rows.logits(unedited, None)
    finally:
        model.active_edits = active
    try:
        runner = BlockRunner(model, limit)
        [fast] = PackedBatch(runner, tree, last, token_budget=64, keep_from=0).logits(
            unedited, None
        )
    except Exception as error:  # An architecture that we have never seen may raise anything.
        return f"its blocks cannot be called one at a time ({first_line(error)})"
    tolerance = 0.1 if model.dtype.itemsize < 4 else 2e-3
    if (fast - plain).float().norm() > tolerance * plain.float().norm():
        return "its blocks mix tokens by more than attention"
    if runner.counts_tokens and limit == UNLIMITED:
        return "its blocks count tokens for themselves"
    return runner
