"""The fast path: a batch of questions as one token tree, run block by block."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.blocks import BlockRunner, KeyValues
from interp.engine.choices import ChoiceTree
from interp.engine.layout import Context, Layout, States
from interp.engine.trunk import Trunk
from interp.interventions import Edit
from interp.interventions.resident import on_device_of

Intervene = Callable[[int, Tensor, Tensor], Tensor]
"""(layer, states `[token d_model]`, their nodes `[token]`) -> the states to go on with.

The nodes are on the host, and layers that run the same nodes are handed the same tensor.
"""

LOGIT_ROWS = 128
"""Tokens unembedded at once over the whole vocabulary."""


class PackedBatch:
    """Edits that reach the context rerun the whole tree from their first layer. The others rerun
    only its tail, side by side over one set of context keys."""

    def __init__(
        self, runner: BlockRunner, choices: ChoiceTree, *, token_budget: int, keep_from: int
    ) -> None:
        self.choices, self._tree, self._runner = choices, choices.tree, runner
        self._token_budget, self._last = token_budget, runner.n_layers - 1
        self._whole = Trunk(runner.n_layers, keep_from)
        self._tail = Trunk(runner.n_layers, keep_from)
        self._tail_roles = self._tree.role[self._tree.tail]
        self._context_keys: dict[int, KeyValues] = {}
        self._layouts: dict[tuple[int, Context], Layout] = {}

    @property
    def nbytes(self) -> int:
        """The memory that keeping this batch for another sweep would take."""
        states = [kept for trunk in (self._whole, self._tail) for _, kept in trunk.outputs.values()]
        keys = [half for pair in self._context_keys.values() for half in pair]
        layouts = sum(layout.nbytes for layout in self._layouts.values())
        return layouts + sum(tensor.nbytes for tensor in (*states, *keys))

    def visit(self, intervene: Intervene) -> Float[Tensor, "tail d_model"]:
        """One pass, which can carry gradients. Returns the last block's output."""
        states = self._layout(1, "computed").embeddings
        for layer in range(self._last + 1):
            output = self._run_whole(layer, states)[0]
            states = intervene(layer, output, self._nodes_after(layer))[None]
        return states[0]

    def logits(self, intervene: Intervene) -> Float[Tensor, "tail vocab"]:
        return self._runner.logits(self.visit(intervene), self.choices.vocabulary)

    def sweep(self, edits: Sequence[Edit]) -> Float[Tensor, "edit item choice"]:
        return self.choices.log_probs(self.read(edits))

    def read(self, edits: Sequence[Edit]) -> Float[Tensor, "edit tail target"]:
        """What `choices.log_probs` needs, left on the device so that the host need not wait."""
        final: dict[Edit, Tensor] = {}
        if whole := [edit for edit in edits if edit.reaches_context]:
            final |= zip(whole, self._sweep_whole(whole), strict=True)
        if tail := [edit for edit in edits if not edit.reaches_context]:
            final |= zip(tail, self._sweep_tail(tail), strict=True)
        states = torch.cat([final[edit] for edit in edits])
        slots = torch.arange(len(self._tree.tail), device=states.device).repeat(len(edits))
        few_logits = self.choices.vocabulary is not None and self._runner.can_slice_head
        rows = len(states) if few_logits else LOGIT_ROWS
        read = [
            self.choices.read(self._runner.logits(part, self.choices.vocabulary), part_slots)
            for part, part_slots in zip(states.split(rows), slots.split(rows), strict=True)
        ]
        return torch.cat(read).unflatten(0, (len(edits), -1))

    def _sweep_whole(self, edits: Sequence[Edit]) -> list[Tensor]:
        if any(self._whole.resume_layer(edit) is None for edit in edits):
            states = self._layout(1, "computed").embeddings
            floor = self._floor(edits)
            for layer in range(floor + 1):
                states = self._run_whole(layer, states)
            self._whole.outputs[floor] = (), states[0]
        advance = partial(self._advance, self._run_whole)
        return self._whole.sweep(edits, advance, self._roles_after)

    def _sweep_tail(self, edits: Sequence[Edit]) -> list[Tensor]:
        if any(self._tail.resume_layer(edit) is None for edit in edits):
            self._prefill(self._floor(edits))
        advance = partial(self._advance, self._run_tail)
        return self._tail.sweep(edits, advance, lambda _: self._tail_roles)

    def _floor(self, edits: Sequence[Edit]) -> int:
        """The lowest block whose output this sweep, or a later one, will edit."""
        return min(self._last, self._whole.keep_from, *(n for edit in edits for n in edit.layers))

    def _prefill(self, floor: int) -> None:
        """Keep the unedited context's keys and the tail's states, from block `floor` up."""
        whole = self._layout(1, "computed")
        states = whole.embeddings
        for layer in range(self._last):
            states, made = whole.run(layer, states)
            if layer > floor:
                self._context_keys[layer] = whole.keys_at(made, self._tree.context)
            if layer >= floor:
                self._tail.outputs[layer] = (), self._tail_of(states)[0]
        made = whole.run_to_keys(self._last, states)
        self._context_keys[self._last] = whole.keys_at(made, self._tree.context)
        final = self._run_tail(self._last, self._tail_of(states))
        self._tail.outputs[self._last] = (), final[0]

    def _advance(
        self, run: Callable[[int, States], States], layer: int, inputs: list[Tensor]
    ) -> list[Tensor]:
        """Run a block on several inputs, as many at once as the token budget allows."""
        at_once = max(1, self._token_budget // len(inputs[0])) if inputs else 1
        groups = (inputs[start : start + at_once] for start in range(0, len(inputs), at_once))
        return [output for group in groups for output in run(layer, torch.stack(group))]

    def _run_whole(self, layer: int, states: States) -> Float[Tensor, "copy kept d_model"]:
        whole = self._layout(len(states), "computed")
        if layer < self._last:
            return whole.run(layer, states)[0]
        # Nothing reads the last block's output in the context, so there it makes keys only.
        context = whole.keys_at(whole.run_to_keys(layer, states), self._tree.context)
        return self._layout(len(states), "own").run(layer, self._tail_of(states), context)[0]

    def _run_tail(self, layer: int, states: States) -> States:
        return self._layout(len(states), "shared").run(layer, states, self._context_keys[layer])[0]

    def _nodes_after(self, layer: int) -> Tensor:
        return self._tree.tail if layer == self._last else self._tree.nodes

    def _roles_after(self, layer: int) -> Tensor:
        return self._tail_roles if layer == self._last else self._tree.role

    def _tail_of(self, states: States) -> Float[Tensor, "copy tail d_model"]:
        return states[:, on_device_of(states, self._tree.tail)]

    def _layout(self, copies: int, context: Context) -> Layout:
        if (copies, context) not in self._layouts:
            self._layouts[copies, context] = Layout(self._runner, self._tree, copies, context)
        return self._layouts[copies, context]
