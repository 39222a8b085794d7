"""Lay a tree's nodes out in rows that a block can take, with no padding to speak of.

The nodes are listed flat and cut into short rows. Each row is handed just the keys on its nodes'
paths, and a mask keeps each node to its own path. So attention stays about as cheap as for
separate prompts, and the matrix multiplications see each token once.

Long inputs take several calls of the block, each with a mask of bounded size. A long run from the
root needs no mask at all, which leaves it to the causal attention kernel.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from interp.engine.blocks import Arguments, BlockRunner, Interrupt, KeyValues, Reach
from interp.engine.tree import ROOT, Nodes, TokenTree
from interp.interventions.resident import on_device_of

ROW_LENGTH = 32
KEYS_PER_TOKEN = 4096
"""A call's mask has at most this many entries for each token of the budget."""
SHARED = -1

States = Float[Tensor, "copy node d_model"]


@dataclass(eq=False)
class _Call:
    """One call of a block. Tokens and keys are numbered by their places in the layout's pool."""

    start: int
    rows: Int[Tensor, "row pos"]
    sources: Int[Tensor, "row pos"]
    """Where the rows' states lie among the copies' nodes."""
    keys: Int[Tensor, "row key"] | None
    """None where each row is a whole sequence."""
    is_key: Tensor | None
    embeddings: Tensor
    arguments: Arguments
    mask: Tensor | None = None


class Layout:
    """Some copies of some of a tree's nodes. Each copy may hold different states.

    Args:
        given: How many sets of keys of the whole tree `run` is given for the nodes that it does
            not compute: none, one for all the copies, or one for each.
    """

    def __init__(
        self,
        runner: BlockRunner,
        tree: TokenTree,
        nodes: Nodes,
        *,
        token_budget: int,
        copies: int = 1,
        given: int = 0,
    ) -> None:
        self._runner, self._tree, self._copies = runner, tree, copies
        self._token_budget, self._n_given = token_budget, given * len(tree)
        unbranched = nodes.position == torch.arange(len(nodes))
        stem = int((unbranched & (nodes.index == nodes.position)).cumprod(0).sum())
        self._stem = stem if stem > token_budget // 2 else 0

        rank = torch.zeros_like(nodes.index)
        if given == 1:  # Neighbours in a row should need the same keys, as a subtree's copies do.
            rank = torch.isin(tree.parent[nodes.index], nodes.index, invert=True).cumsum(0)
        rank[: self._stem] = -1
        self._order = rank.repeat(copies).argsort(stable=True)
        self._slots = self._order.argsort().view(copies, -1)

        # The pool lists the given keys, and then those of the computed tokens in their order.
        given_copy = torch.arange(given).repeat_interleave(len(tree))
        node = torch.cat([tree.nodes.index.repeat(given), nodes.index.repeat(copies)[self._order]])
        copy = torch.cat([given_copy, self._order // len(nodes)])
        place = torch.arange(copies)[:, None] % max(1, given) * len(tree) + tree.nodes.index
        place[:, nodes.index] = self._n_given + self._slots
        parent = tree.parent[node]
        self._parents = torch.where(parent == ROOT, ROOT, place[copy, parent]).tolist()
        if given == 1:
            copy[: len(tree)] = SHARED
        self._pool = torch.stack([node, tree.end[node], copy, tree.nodes.position[node]])
        self._size = len(node)
        self._plans: dict[Reach, list[_Call]] = {}

    @property
    def nbytes(self) -> int:
        calls = (call for plan in self._plans.values() for call in plan)
        held = (part for call in calls for part in (call.embeddings, call.keys, call.mask))
        return sum(tensor.nbytes for tensor in held if tensor is not None)

    @property
    def embeddings(self) -> States:
        return self._by_node([call.embeddings for call in self._plan(0)])

    def run(
        self, layer: int, states: States, given: KeyValues | None = None
    ) -> tuple[States, KeyValues]:
        """A block's output, and the pool of keys and values, for `by_node`."""
        pool: list[Tensor] = []
        outputs, plan = [], self._plan(layer)
        for call in plan:
            mask = self._mask(layer, call) if call.mask is None else call.mask
            if len(plan) <= 2:  # All the masks of a long input would take quadratic memory.
                call.mask = mask

            def exchange(keys: Tensor, values: Tensor, call: _Call = call) -> KeyValues:
                self._store(pool, given, call, keys, values)
                if call.keys is not None:
                    keys, values = (_take(half, call.keys).transpose(1, 2) for half in pool)
                return keys, values

            rows = _take(states.flatten(0, 1), call.sources)
            outputs.append(self._runner.run(layer, rows, call.arguments, mask, exchange))
        return self._by_node(outputs), (pool[0], pool[1])

    def run_to_keys(self, layer: int, states: States) -> KeyValues:
        """The pool alone, which spares the block's attention and its MLP."""
        pool: list[Tensor] = []

        def exchange(call: _Call, keys: Tensor, values: Tensor) -> KeyValues:
            self._store(pool, None, call, keys, values)
            raise Interrupt

        for call in self._plan(layer):
            with suppress(Interrupt):
                rows = _take(states.flatten(0, 1), call.sources)
                self._runner.run(layer, rows, call.arguments, None, partial(exchange, call))
        return pool[0], pool[1]

    def by_node(self, pool: KeyValues) -> KeyValues:
        """The computed keys and values, copy after copy, as `[token head d_head]`."""
        keys, values = (_take(half[self._n_given :], self._slots).flatten(0, 1) for half in pool)
        return keys, values

    def _by_node(self, outputs: list[Tensor]) -> States:
        flat = [output.flatten(0, 1) for output in outputs]
        return _take(flat[0] if len(flat) == 1 else torch.cat(flat), self._slots)

    def _store(
        self, pool: list[Tensor], given: KeyValues | None, call: _Call, *made: Tensor
    ) -> None:
        if not pool:
            pool += [new.new_empty(self._size, new.shape[1], new.shape[3]) for new in made]
            for half, known in zip(pool, given or (), strict=False):
                half[: self._n_given] = known
        for half, new in zip(pool, made, strict=True):
            room = half[call.start : call.start + call.rows.numel()]
            room.unflatten(0, call.rows.shape).copy_(new.transpose(1, 2))

    def _plan(self, layer: int) -> list[_Call]:
        """The calls for a block, which depend on how far back its attention reaches."""
        if (reach := self._runner.reaches[layer]) in self._plans:
            return self._plans[reach]
        start, calls = self._n_given, []
        if self._stem and reach.needs_no_mask:
            rows = start + torch.arange(self._copies * self._stem).view(self._copies, -1)
            calls.append(self._call(start, rows))
            start += rows.numel()
        if count := len(self._parents) - start:
            budget, positions = self._token_budget, self._pool[3].tolist()
            depth = min(max(positions) + 1, reach.window)
            # Longer rows for longer prompts, or each would be handed a prompt's worth of keys.
            length = max(ROW_LENGTH, min(depth // 4, KEYS_PER_TOKEN * budget // depth))
            n_rows = ceil(count / min(length, self._runner.length_limit))
            places = torch.arange(n_rows * ceil(count / n_rows)).clamp(max=count - 1)
            rows = start + places.view(n_rows, -1)
            self._size = max(self._size, start + len(places))  # Padding is stored, but never read.
            keys = [self._keys_for(row, positions, reach.window) for row in rows.tolist()]
            tokens = min(2 * budget, KEYS_PER_TOKEN * budget // max(map(len, keys)))
            at_once = ceil(n_rows / ceil(n_rows / max(1, tokens // rows.shape[1])))
            for first in range(0, n_rows, at_once):
                some = slice(first, first + at_once)
                calls.append(self._call(start + rows[:first].numel(), rows[some], keys[some]))
        self._plans[reach] = calls
        return calls

    def _keys_for(self, row: list[int], positions: list[int], window: int) -> Int[Tensor, "key"]:
        """All that lie on the paths of the row's tokens, within the window."""
        earliest, found = min(positions[place] for place in row) - window + 1, {ROOT}
        for place in row:
            while place not in found and positions[place] >= earliest:
                found.add(place)
                place = self._parents[place]
        return torch.tensor(sorted(found)[1:])

    def _call(self, start: int, rows: Tensor, keys: list[Tensor] | None = None) -> _Call:
        node, _, _, position = self._pool[:, rows]
        embeddings, arguments = self._runner.prepare(self._tree.token[node], position)
        call = _Call(
            start, rows, self._order[rows - self._n_given], None, None, embeddings, arguments
        )
        if keys:
            padded = pad_sequence(keys, batch_first=True, padding_value=-1)
            call.keys, call.is_key = padded.clamp(min=0), padded >= 0
        return call

    def _mask(self, layer: int, call: _Call) -> Float[Tensor, "row 1 pos key"] | None:
        """Built on the device, from what the pool knows of each token."""
        if call.keys is None or call.is_key is None:
            return None
        there = partial(on_device_of, call.embeddings)
        node, _, copy, position = there(self._pool)[:, there(call.rows), None]
        key, end, key_copy, key_position = there(self._pool)[:, there(call.keys)[:, None]]
        visible = (key <= node) & (node < end * there(call.is_key)[:, None])
        if self._copies > 1:
            visible &= (key_copy == copy) | (key_copy == SHARED)
        return self._runner.mask(layer, visible, position, key_position, call.embeddings.dtype)


def _take(source: Tensor, index: Tensor) -> Tensor:
    """`source[index]`, by the kernel that copies whole rows."""
    return source.index_select(0, on_device_of(source, index).flatten()).unflatten(0, index.shape)
