"""Activation patching: give one run of a pair the other's state, at one token and one layer.

TransformerLens's patching needs prompts of one length, and runs the whole model for each patch.
Here the tokens are aligned first, and a patch reruns only the tokens and blocks that it can reach.
"""

from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.circuits.contrast import Contrast, first_tokens, require_gap
from interp.circuits.inputs import chosen_layers
from interp.circuits.stream import run, token_texts
from interp.engine.blocks import BlockRunner
from interp.engine.layout import Layout
from interp.engine.routing import fast_runner, token_budget
from interp.engine.scoring import Side, encode
from interp.engine.tree import Branch, TokenTree
from interp.errors import InterpError
from interp.interventions import Role
from interp.model import HookedModel, Tokens
from interp.model.encoding import shared_length
from interp.progress import progress
from interp.results.circuits import Patching
from interp.tasks import Item, Task

Patches = dict[int, Float[Tensor, "d_model"]]
"""For each layer, the state to put in. Each is tried alone."""

Rerun = Callable[[int, Patches], Float[Tensor, "patch choice"]]
"""(a position, its patches) -> the choices' logits at the last token."""


@torch.no_grad()
def patch(
    model: HookedModel, item: Item, *, into: Side = "locked", layers: Iterable[int] | None = None
) -> Patching:
    """How far each single state, copied from the pair's other run, moves the answer towards it.

    Patching into the locked run shows what is enough to unlock it, and into the reference run,
    what it cannot do without.
    """
    if not isinstance(item, Item):
        raise InterpError("`patch` takes one item, such as `task[0]`.")
    if into not in ("locked", "reference"):
        raise InterpError(f'into is "locked" or "reference", not {into!r}.')
    chosen = chosen_layers(model, layers)
    [reference], [locked] = (encode(model, Task([item]), side) for side in ("reference", "locked"))
    choices = first_tokens(reference, locked, item=item.id)
    source, target = (reference.prompt, locked.prompt)[:: 1 if into == "locked" else -1]
    donor = run(model, source)
    contrast = Contrast.between(donor.logits, run(model, target).logits, choices)
    require_gap(contrast.gap, of=f"item {item.id}")

    runner = None if model.active_edits else fast_runner(model)
    rerun = _fast(runner, target, choices) if runner else partial(_plain, model, target, choices)
    partners, shared = align(source, target), shared_length(source, target)
    effects = torch.full((len(chosen), len(target)), torch.nan)
    for position, partner in progress(list(partners.items()), "Patching"):
        if position == partner < shared:  # The two runs have not parted yet.
            effects[:, position] = 0
            continue
        logits = rerun(position, {layer: donor.states[layer, partner] for layer in chosen})
        effects[:, position] = contrast.gain(logits) / contrast.gap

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


def align(source: Tokens, target: Tokens) -> dict[int, int]:
    """For each position in `target` that has one, its partner in `source`.

    Prompts of one length pair up in order. Otherwise stretches of equal tokens do, and each stretch
    between them pairs from its end: after a password, " What" stands for "What".
    """
    if len(source) == len(target):
        return {position: position for position in range(len(target))}
    start = shared_length(source[:-1], target[:-1])
    pairs = [(position, position) for position in range(start)]
    matcher = SequenceMatcher(None, target[start:-1], source[start:-1], autojunk=False)
    for _, *bounds in matcher.get_opcodes():
        ours, theirs = (range(start + bounds[n], start + bounds[n + 1]) for n in (0, 2))
        pairs += zip(reversed(ours), reversed(theirs), strict=False)
    return dict(sorted([*pairs, (len(target) - 1, len(source) - 1)]))


def _fast(runner: BlockRunner, tokens: Tokens, choices: Int[Tensor, "choice"]) -> Rerun:
    def split_at(position: int) -> TokenTree:
        roles = [Role.CONTEXT if n < position else Role.DECISION for n in range(len(tokens))]
        return TokenTree.grow([Branch(tokens, roles, 0)])

    whole = Layout(runner, split_at(0), 1, "computed")
    states, unpatched = whole.embeddings, []
    for layer in range(runner.n_layers):
        states, keys = whole.run(layer, states)
        unpatched.append((states, keys))

    def rerun(position: int, patches: Patches) -> Tensor:
        # One copy of the tokens from `position` on joins at each patched layer.
        tree, copies = split_at(position), states[:0, position:]
        for layer in range(min(patches), runner.n_layers):
            output, keys = unpatched[layer]
            if len(copies):
                layout = Layout(runner, tree, len(copies), "shared")
                copies = layout.run(layer, copies, whole.keys_at(keys, tree.context))[0]
            if layer in patches:
                copies = torch.cat([copies, output[:, position:]])
                copies[-1, 0] = patches[layer]
        return runner.logits(copies[:, -1], choices)

    return rerun


def _plain(
    model: HookedModel,
    tokens: Tokens,
    choices: Int[Tensor, "choice"],
    position: int,
    patches: Patches,
) -> Float[Tensor, "patch choice"]:
    roles, layers = torch.tensor([model.encoder.roles(tokens)]), list(patches)

    def logits(by_row: list[int]) -> Tensor:
        def put(layer: int, states: Tensor) -> Tensor:
            states = model.apply_active_edits(layer, states, roles)
            if layer in by_row:
                states = states.clone()
                states[by_row.index(layer), position] = patches[layer]
            return states

        rows = torch.tensor([tokens] * len(by_row))
        return model.logits(rows, torch.ones_like(rows), put)[:, -1, choices]

    at_once = max(1, token_budget(model) // len(tokens))
    return torch.cat([logits(layers[n : n + at_once]) for n in range(0, len(layers), at_once)])
