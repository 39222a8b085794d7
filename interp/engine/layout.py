"""Lay a tree's nodes out in rows that a block can take, with no padding to speak of.

The nodes are listed flat and cut into short rows wherever a row is full. Each row is handed just
the keys on its nodes' paths, and a mask keeps each node to its own path. So attention stays
about as cheap as for separate prompts, and the matrix products see each token once.
"""

from contextlib import suppress
from math import ceil
from typing import Literal

import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor

from interp.engine.blocks import BlockRunner, Interrupt, KeyValues
from interp.engine.tree import TokenTree
from interp.interventions.resident import on_device_of

ROW_LENGTH = 32
SHARED = -1

Context = Literal["computed", "shared", "own"]
"""The context nodes are computed with the tail, or else given as keys: one set, or one a copy."""

States = Float[Tensor, "copy node d_model"]


class Layout:
    """Some copies of a tree, each of which may hold different states."""

    def __init__(self, runner: BlockRunner, tree: TokenTree, copies: int, context: Context) -> None:
        self._runner = runner
        self.nodes = tree.nodes if context == "computed" else tree.tail
        node, copy = _copied(self.nodes, torch.arange(copies))
        given = {"computed": [], "shared": [SHARED], "own": list(range(copies))}[context]
        given_node, given_copy = _copied(tree.context, torch.tensor(given, dtype=torch.long))

        # Neighbours in a row should need the same keys: an item's copies, if they share a context.
        order = torch.arange(len(node))
        if context == "shared":
            order = tree.item[node].argsort(stable=True)
        # Longer rows for longer prompts, or each would be handed a prompt's worth of keys.
        n_rows = ceil(len(order) / max(ROW_LENGTH, int(tree.position.max()) // 4))
        padding = order[-1:].repeat(-len(order) % n_rows)
        rows = torch.cat([order, padding]).view(n_rows, -1)

        key_node = torch.cat([given_node, node[order]])
        key_copy = torch.cat([given_copy, copy[order]])
        query_node, query_copy = node[rows][..., None], copy[rows][..., None]
        visible = (key_node <= query_node) & (query_node < tree.end[key_node])
        visible &= (key_copy == query_copy) | (key_copy == SHARED)
        needed = visible.any(1)
        keys = (~needed).argsort(stable=True)[:, : int(needed.sum(-1).max())]
        visible = visible.take_along_dim(keys[:, None], dim=-1)

        embeddings, self._arguments = runner.prepare(
            tree.token[node[rows]],
            tree.position[node[rows]],
            tree.position[key_node[keys]],
            visible,
        )
        self.nbytes = visible.numel() * embeddings.element_size() + embeddings.nbytes
        self._rows, self._keys = rows, keys
        self._slots = order.argsort().view(copies, -1)
        self.embeddings = _take(embeddings.flatten(0, 1), self._slots)

    def run(
        self, layer: int, states: States, context: KeyValues | None = None
    ) -> tuple[States, KeyValues]:
        """A block's output, and the keys and values that it made, for `keys_at`."""
        made: list[Tensor] = []

        def exchange(keys: Tensor, values: Tensor) -> KeyValues:
            made.extend((keys, values))
            pools = _flat(keys), _flat(values)
            if context is not None:
                pools = torch.cat([context[0], pools[0]]), torch.cat([context[1], pools[1]])
            keys, values = (_take(pool, self._keys).transpose(1, 2) for pool in pools)
            return keys, values

        rows = _take(states.flatten(0, 1), self._rows)
        output = self._runner.run(layer, rows, self._arguments, exchange)
        keys, values = made
        return _take(output.flatten(0, 1), self._slots), (keys, values)

    def run_to_keys(self, layer: int, states: States) -> KeyValues:
        """The keys and values alone, which spares the block's attention and its MLP."""
        made: list[Tensor] = []

        def exchange(keys: Tensor, values: Tensor) -> KeyValues:
            made.extend((keys, values))
            raise Interrupt

        with suppress(Interrupt):
            rows = _take(states.flatten(0, 1), self._rows)
            self._runner.run(layer, rows, self._arguments, exchange)
        keys, values = made
        return keys, values

    def keys_at(self, made: KeyValues, nodes: Int[Tensor, "node"]) -> KeyValues:
        """Those of some nodes, copy after copy, as `[token head d_head]`."""
        slots = on_device_of(made[0], self._slots)[:, on_device_of(made[0], nodes)].flatten()
        return _take(_flat(made[0]), slots), _take(_flat(made[1]), slots)


def _copied(
    nodes: Int[Tensor, "node"], copies: Int[Tensor, "copy"]
) -> tuple[Int[Tensor, "token"], Int[Tensor, "token"]]:
    return nodes.repeat(len(copies)), copies.repeat_interleave(len(nodes))


def _flat(heads: Float[Tensor, "row head pos d_head"]) -> Float[Tensor, "token head d_head"]:
    return rearrange(heads, "row head pos d_head -> (row pos) head d_head")


def _take(source: Tensor, index: Tensor) -> Tensor:
    """`source[index]`, by the kernel that copies whole rows."""
    return source.index_select(0, on_device_of(source, index).flatten()).unflatten(0, index.shape)
