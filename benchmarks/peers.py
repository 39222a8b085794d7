"""One hooked forward pass in each peer library, as its documentation teaches it.

Each takes left-padded tokens and a function for each layer's output, and returns the logits at
the last position. All of them run on the same weights in memory.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from interp import HookedModel
from interp.model.copies import sharing_weights

Changes = Mapping[int, Callable[[Tensor], Tensor]]
Forward = Callable[[dict[str, Tensor], Changes], Tensor]

BATCH_SIZE = 32

TUNED = "hf-sorted"
"""Not how the docs teach it, but what a careful user would write: small batches of like length."""


def padded_batches(
    prompts: Sequence[Sequence[int]], device: torch.device, size: int = BATCH_SIZE
) -> Iterator[dict[str, Tensor]]:
    pad = partial(pad_sequence, batch_first=True, padding_side="left")
    for start in range(0, len(prompts), size):
        rows = [torch.tensor(prompt, device=device) for prompt in prompts[start : start + size]]
        mask = pad([torch.ones_like(row) for row in rows])
        positions = (mask.cumsum(-1) - 1).clamp(min=0)
        yield {"input_ids": pad(rows), "attention_mask": mask, "position_ids": positions}


def batching(
    peer: str, model: HookedModel, prompts: Sequence[Sequence[int]]
) -> tuple[Tensor, Iterator[dict[str, Tensor]]]:
    """The batches that a peer runs, and where each prompt's result lies among their rows."""
    order = list(range(len(prompts)))
    if peer == TUNED:
        order.sort(key=lambda row: len(prompts[row]))
    size = 8 if peer == TUNED else BATCH_SIZE
    return torch.tensor(order).argsort(), padded_batches(
        [prompts[n] for n in order], model.device, size
    )


def unfrozen(module: nn.Module) -> nn.Module:
    """As `from_pretrained` leaves the head. torch would copy a frozen one for each row."""
    module.get_output_embeddings().requires_grad_()
    return module


def hugging_face(model: HookedModel) -> Forward:
    module = unfrozen(model.wrapped)

    def forward(batch: dict[str, Tensor], changes: Changes) -> Tensor:
        with ExitStack() as hooks:
            for layer, change in changes.items():
                block = model.network.blocks[layer]
                hooks.enter_context(block.register_forward_hook(lambda _, __, h, f=change: f(h)))
            return module(**batch, logits_to_keep=1, use_cache=False).logits[:, -1]

    return forward


def transformer_lens(model: HookedModel) -> Forward:
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    module = unfrozen(sharing_weights(model.wrapped))  # Bridging rewrites the model it is given.
    bridge = build_bridge_from_module(module, type(module).__name__, hf_config=module.config)

    def forward(batch: dict[str, Tensor], changes: Changes) -> Tensor:
        hooks = [
            (f"blocks.{n}.hook_resid_post", lambda h, hook, f=f: f(h)) for n, f in changes.items()
        ]
        rest = {name: value for name, value in batch.items() if name != "input_ids"}
        return bridge.run_with_hooks(
            batch["input_ids"], fwd_hooks=hooks, **rest, logits_to_keep=1, use_cache=False
        )[:, -1]

    return forward


def nnsight(model: HookedModel) -> Forward:
    from nnsight import NNsight

    traced = NNsight(unfrozen(sharing_weights(model.wrapped)))
    path = next(n for n, m in model.wrapped.named_modules() if m is model.network.blocks)
    blocks = traced.get(path)

    def forward(batch: dict[str, Tensor], changes: Changes) -> Tensor:
        with traced.trace(**batch, logits_to_keep=1, use_cache=False):
            for layer in sorted(changes):
                blocks[layer].output = changes[layer](blocks[layer].output)
            logits = traced.output.logits[:, -1].save()
        return logits  # noqa: RET504 (nothing can be returned from inside a trace)

    return forward


PEERS = {"hf": hugging_face, "bridge": transformer_lens, "nnsight": nnsight, TUNED: hugging_face}
