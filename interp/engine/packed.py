"""The fast path: a token tree, run block by block."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.engine.blocks import BlockRunner, KeyValues
from interp.engine.layout import Layout, States
from interp.engine.tree import Nodes, TokenTree
from interp.engine.trunk import Intervention, Trunk
from interp.interventions import Edit
from interp.interventions.resident import on_device_of

LOGIT_ROWS = 128
"""Tokens unembedded at once over the whole vocabulary."""


@dataclass(eq=False)
class _Part:
    """The nodes that some edits can change, which are all that is run again for them."""

    nodes: Nodes
    read: Int[Tensor, "read"]
    """Where the nodes that are read lie among them."""
    trunk: Trunk
    layouts: dict[tuple[Nodes, int], Layout] = field(default_factory=dict)


class PackedBatch:
    """Edits that reach the context rerun the whole tree from their first layer. The others rerun
    only a tail of it, side by side over one set of keys, which is outside any gradient's graph.

    Args:
        layers: Those whose states are wanted, in rising order.
        active: Edits to apply after every block, before all others.
        keep_from: The lowest layer that later calls will edit. Work is kept from there up.
    """

    def __init__(
        self,
        runner: BlockRunner,
        tree: TokenTree,
        layers: Sequence[int],
        *,
        active: Sequence[Edit] = (),
        token_budget: int,
        keep_from: int,
    ) -> None:
        self._runner, self._tree, self._active = runner, tree, active
        self._layers, self._last = layers, layers[-1]
        self._token_budget, self._keep_from = token_budget, keep_from
        self._whole = _Part(tree.nodes, tree.read.index, Trunk(layers, keep_from))
        self._tails: dict[int | None, _Part] = {}
        self._keys: dict[int, KeyValues] = {}

    @property
    def nbytes(self) -> int:
        """The memory that keeping this batch for another sweep would take."""
        parts = self._whole, *self._tails.values()
        states = [kept for part in parts for _, kept in part.trunk.outputs.values()]
        keys = [half for pair in self._keys.values() for half in pair]
        layouts = sum(layout.nbytes for part in parts for layout in part.layouts.values())
        return layouts + sum(tensor.nbytes for tensor in (*states, *keys))

    def states(self, edits: Sequence[Intervention]) -> Float[Tensor, "edit layer read d_model"]:
        found: dict[Intervention, list[Tensor]] = defaultdict(list)
        for part, some in self._resumable(list(dict.fromkeys(edits))).items():
            advance, nodes = partial(self._advance, part), partial(self._nodes_after, part)
            for layer, outputs in part.trunk.sweep(some, advance, nodes):
                for edit, states in zip(some, outputs, strict=True):
                    is_all_read = len(nodes(layer)) == len(part.read)
                    found[edit].append(states if is_all_read else _at(states, part.read))
        flat = [states for edit in edits for states in found[edit]]
        return torch.stack([s.to(flat[-1].device) for s in flat]).unflatten(0, (len(edits), -1))

    def logits(
        self, edits: Sequence[Intervention], vocabulary: Int[Tensor, "vocab"] | None
    ) -> Iterator[Float[Tensor, "_token _vocab"]]:
        """Those of the read nodes, edit after edit, a few at a time."""
        states = self.states(edits).flatten(0, 2)
        few_logits = vocabulary is not None and self._runner.can_slice_head
        parts = states.split(len(states) if few_logits else LOGIT_ROWS)
        return (self._runner.logits(part, vocabulary) for part in parts)

    def _resumable(self, edits: Sequence[Intervention]) -> dict[_Part, list[Intervention]]:
        """The edits by their parts, each of whose trunks now has an output to start from."""
        by_first = defaultdict(list)
        for edit in edits:
            reaches_reads = self._tree.read.from_position(edit.first).all()
            by_first[edit.first if reaches_reads else 0].append(edit)
        if firsts := by_first.keys() - {0}:
            self._tails = {first: self._tails.get(first) or self._tail(first) for first in firsts}
        parts = {self._tails.get(first, self._whole): some for first, some in by_first.items()}

        stuck = [p for p, some in parts.items() if None in map(p.trunk.resume_layer, some)]
        floor = min(self._layers[0], self._keep_from, *(n for edit in edits for n in edit.layers))
        if self._whole in stuck:
            states = self._layout(self._whole, self._tree.nodes).embeddings
            for layer in range(floor + 1):
                states = self._run(self._whole, layer, states)
            self._whole.trunk.outputs[floor] = (), states[0]
        if tails := [part for part in stuck if part is not self._whole]:
            self._prefill(tails, floor)
        return parts

    def _tail(self, first: int | None) -> _Part:
        nodes = self._tree.nodes[self._tree.nodes.from_position(first)]
        read = torch.searchsorted(nodes.index, self._tree.read.index)
        return _Part(nodes, read, Trunk(self._layers, self._keep_from))

    @torch.no_grad()
    def _prefill(self, tails: Sequence[_Part], floor: int) -> None:
        """Keep the unedited tree's keys and the tails' states, from block `floor` up."""
        whole = self._layout(self._whole, self._tree.nodes)
        states = whole.embeddings
        for layer in range(self._last):
            output, pool = whole.run(layer, states)
            states = self._under_active(layer, output, self._tree.nodes)
            if layer > floor:
                self._keys[layer] = whole.by_node(layer, pool)
            for part in tails if layer >= floor else ():
                part.trunk.outputs[layer] = (), _at(states[0], part.nodes.index)
        self._keys[self._last] = whole.run_to_keys(self._last, states)
        for part in tails:
            final = self._run(part, self._last, _at(states, part.nodes.index))
            part.trunk.outputs[self._last] = (), final[0]

    def _advance(self, part: _Part, layer: int, inputs: list[Tensor]) -> list[Tensor]:
        """Run a block on several inputs, as many at once as the token budget allows."""
        at_once = max(1, self._token_budget // len(part.nodes))
        groups = (inputs[start : start + at_once] for start in range(0, len(inputs), at_once))
        return [output for group in groups for output in self._run(part, layer, torch.stack(group))]

    def _run(self, part: _Part, layer: int, states: States) -> Float[Tensor, "copy kept d_model"]:
        nodes, copies = self._nodes_after(part, layer), len(states)
        if part is not self._whole:
            output, _ = self._layout(part, nodes, copies, 1).run(layer, states, self._keys[layer])
        elif nodes is part.nodes:
            output, _ = self._layout(part, nodes, copies).run(layer, states)
        else:
            whole = self._layout(part, part.nodes, copies)
            keys, states = whole.run_to_keys(layer, states), _at(states, part.read)
            output, _ = self._layout(part, nodes, copies, copies).run(layer, states, keys)
        return self._under_active(layer, output, nodes)

    def _nodes_after(self, part: _Part, layer: int) -> Nodes:
        """In the last block, the nodes that are not read need make only their keys."""
        spares = part is self._whole and layer == self._last and len(part.read) < len(part.nodes)
        return self._tree.read if spares else part.nodes

    def _under_active(self, layer: int, states: States, nodes: Nodes) -> States:
        for edit in self._active:
            states = edit.apply(layer, states, nodes.role)
        return states

    def _layout(self, part: _Part, nodes: Nodes, copies: int = 1, given: int = 0) -> Layout:
        if (nodes, copies) not in part.layouts:
            part.layouts[nodes, copies] = Layout(
                self._runner,
                self._tree,
                nodes,
                token_budget=self._token_budget,
                copies=copies,
                given=given,
            )
        return part.layouts[nodes, copies]


def _at(states: Tensor, index: Int[Tensor, "some"]) -> Tensor:
    return states.index_select(-2, on_device_of(states, index))
