"""The plain path: padded rows through the model's hook points. It runs on any model."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.engine.choices import ChoiceTree
from interp.engine.packed import Intervene
from interp.interventions import Edit
from interp.interventions.resident import on_device_of
from interp.model import HookedModel


def run_rows(
    model: HookedModel, rows: Sequence[Tensor], intervene: Callable[[int, Tensor], Tensor]
) -> Float[Tensor, "token vocab"]:
    """Logits for rows of any length. They, and the states for `intervene`, are laid end to end."""
    # On the right, padding can affect no real token, even in a recurrent model.
    tokens = pad_sequence(list(rows), batch_first=True)
    real = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
    places = real.nonzero().T

    def on_real_tokens(layer: int, states: Tensor) -> Tensor:
        index = tuple(on_device_of(states, places))
        return states.index_put(index, intervene(layer, states[index]))

    logits = model.logits(tokens, real, on_real_tokens)
    return logits[tuple(on_device_of(logits, places))]


class PlainBatch:
    """`PackedBatch`'s interface, with one full forward pass for each edit."""

    nbytes = 0

    def __init__(self, model: HookedModel, choices: ChoiceTree, *, token_budget: int) -> None:
        self.choices, self._tree, self._model = choices, choices.tree, model
        paths = sorted(map(torch.tensor, self._tree.paths), key=len)
        at_once = max(1, token_budget // len(paths[-1]))
        groups = (paths[start : start + at_once] for start in range(0, len(paths), at_once))
        self._groups = [(group, torch.cat(group)) for group in groups]
        self._roles = cache(self._tree.role.__getitem__)

    def logits(self, intervene: Intervene) -> Float[Tensor, "tail vocab"]:
        def on_block(nodes: Tensor, layer: int, states: Tensor) -> Tensor:
            states = self._model.apply_active_edits(layer, states, self._roles(nodes))
            return intervene(layer, states, nodes)

        found: dict[int, Tensor] = {}
        vocabulary = self.choices.vocabulary
        for paths, nodes in self._groups:
            rows = [self._tree.token[path] for path in paths]
            in_tail = torch.isin(nodes, self._tree.tail).nonzero()[:, 0]
            logits = run_rows(self._model, rows, partial(on_block, nodes))[in_tail]
            wanted = logits if vocabulary is None else logits[:, on_device_of(logits, vocabulary)]
            found |= zip(nodes[in_tail].tolist(), wanted, strict=True)
        return torch.stack([found[node] for node in self._tree.tail.tolist()])

    visit = logits

    def sweep(self, edits: Sequence[Edit]) -> Float[Tensor, "edit item choice"]:
        return self.choices.log_probs(self.read(edits))

    def read(self, edits: Sequence[Edit]) -> Float[Tensor, "edit tail target"]:
        def apply(edit: Edit, layer: int, states: Tensor, nodes: Tensor) -> Tensor:
            return edit.apply(layer, states, self._roles(nodes))

        return torch.stack(
            [self.choices.read_all(self.logits(partial(apply, edit))) for edit in edits]
        )
