"""Lay a tree's nodes out in rows that a block can take, with no padding to speak of.

The nodes are listed flat and cut into short rows. Each row is handed just the keys on its nodes'
paths, and a mask keeps each node to its own path. So attention stays about as cheap as for
separate prompts, and the matrix multiplications see each token once.

Long inputs take several calls of the block, each with a mask of bounded size. A long run from the
root needs no mask at all, which leaves it to the causal attention kernel.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import ceil

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.engine.attention import KEY_MULTIPLE, mark_bands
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
    """One call of a block. Its tokens lie side by side in the pool of keys and values."""

    places: slice
    sources: Int[Tensor, "row pos"]
    """Where the rows' states lie among the copies' nodes."""
    keys: Int[Tensor, "row key"] | None
    """Each row's keys in the pool, padded with its first. None where rows are whole sequences."""
    widths: list[int]
    embeddings: Tensor
    arguments: Arguments
    mask: Tensor | None = None


@dataclass(eq=False)
class _Plan:
    """The calls of the blocks that have one reach, and the pool that they fill."""

    calls: list[_Call]
    tokens: Int[Tensor, "4 place"]
    """The node, its `end`, its copy and its position, at each place in the pool."""
    slots: Int[Tensor, "copy node"]
    """Where each computed token lies, after the given ones."""

    @property
    def mask_size(self) -> int:
        return sum(c.sources.numel() * c.keys.shape[1] for c in self.calls if c.keys is not None)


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
        self._numbers = self._n_given + self._order.argsort().view(copies, -1)

        # Tokens are numbered with the given ones first, and then the computed ones in their order.
        given_copy = torch.arange(given).repeat_interleave(len(tree))
        node = torch.cat([tree.nodes.index.repeat(given), nodes.index.repeat(copies)[self._order]])
        copy = torch.cat([given_copy, self._order // len(nodes)])
        number = torch.arange(copies)[:, None] % max(1, given) * len(tree) + tree.nodes.index
        number[:, nodes.index] = self._numbers
        parent = tree.parent[node]
        self._parents = torch.where(parent == ROOT, ROOT, number[copy, parent])
        if given == 1:
            copy[: len(tree)] = SHARED
        self._tokens = torch.stack([node, tree.end[node], copy, tree.nodes.position[node]])
        self._plans: dict[Reach, _Plan] = {}

    @property
    def nbytes(self) -> int:
        calls = (call for plan in self._plans.values() for call in plan.calls)
        held = (part for call in calls for part in (call.embeddings, call.keys, call.mask))
        return sum(tensor.nbytes for tensor in held if tensor is not None)

    @property
    def embeddings(self) -> States:
        plan = self._plan(0)
        return _take(_joined([call.embeddings for call in plan.calls]), plan.slots)

    def run(
        self, layer: int, states: States, given: KeyValues | None = None
    ) -> tuple[States, KeyValues]:
        """A block's output, and the pool of keys and values, for `by_node`."""
        pool: list[Tensor] = []
        outputs, plan = [], self._plan(layer)

        def exchange(call: _Call, keys: Tensor, values: Tensor) -> KeyValues:
            self._store(pool, plan, given, call, (keys, values))
            if call.keys is not None:
                keys, values = (_take(half, call.keys).transpose(1, 2) for half in pool)
            return keys, values

        # All the masks of a long input would take quadratic memory, so each is made when due.
        keeps_masks = plan.mask_size <= 2 * KEYS_PER_TOKEN * self._token_budget
        for call in plan.calls:
            mask = self._mask(layer, plan, call) if call.mask is None else call.mask
            call.mask = mask if keeps_masks else None
            rows = _take(states.flatten(0, 1), call.sources)
            outputs.append(
                self._runner.run(layer, rows, call.arguments, mask, partial(exchange, call))
            )
        return _take(_joined(outputs), plan.slots), (pool[0], pool[1])

    def run_to_keys(self, layer: int, states: States) -> KeyValues:
        """The keys and values alone, by node, which spares the block's attention and its MLP."""
        pool: list[Tensor] = []
        plan = self._plan(layer)

        def exchange(call: _Call, keys: Tensor, values: Tensor) -> KeyValues:
            self._store(pool, plan, None, call, (keys, values))
            raise Interrupt

        for call in plan.calls:
            with suppress(Interrupt):
                rows = _take(states.flatten(0, 1), call.sources)
                self._runner.run(layer, rows, call.arguments, None, partial(exchange, call))
        return self.by_node(layer, (pool[0], pool[1]))

    def by_node(self, layer: int, pool: KeyValues) -> KeyValues:
        """The computed keys and values, copy after copy, as `[token head d_head]`."""
        slots = self._plan(layer).slots
        keys, values = (_take(half[self._n_given :], slots).flatten(0, 1) for half in pool)
        return keys, values

    def _store(
        self, pool: list[Tensor], plan: _Plan, given: KeyValues | None, call: _Call, made: KeyValues
    ) -> None:
        if not pool:
            size = plan.tokens.shape[1]
            pool += [new.new_empty(size, new.shape[1], new.shape[3]) for new in made]
            for half, known in zip(pool, given or (), strict=False):
                half[: self._n_given] = known
        for half, new in zip(pool, made, strict=True):
            half[call.places].unflatten(0, call.sources.shape).copy_(new.transpose(1, 2))

    def _plan(self, layer: int) -> _Plan:
        if (reach := self._runner.reaches[layer]) in self._plans:
            return self._plans[reach]
        cuts = list(self._cut(reach))
        numbers = torch.cat([torch.arange(self._n_given), *(rows.flatten() for rows, _ in cuts)])
        places = numbers.argsort()
        numbers = numbers.clamp(max=len(self._parents) - 1)  # Padding repeats the last token.
        tokens, calls, start = self._tokens[:, numbers], [], self._n_given
        for rows, keys in cuts:
            here = slice(start, start := start + rows.numel())
            node, _, _, position = tokens[:, here].unflatten(1, rows.shape)
            widths = [_rounded(len(each)) for each in keys]
            padded = [each + each[:1] * (widths[-1] - len(each)) for each in keys]
            calls.append(
                _Call(
                    here,
                    self._order[numbers[here] - self._n_given].view_as(rows),
                    places[torch.tensor(padded)] if keys else None,
                    widths,
                    *self._runner.prepare(self._tree.token[node], position),
                )
            )
        self._plans[reach] = _Plan(calls, tokens, places[self._numbers] - self._n_given)
        return self._plans[reach]

    def _cut(self, reach: Reach) -> Iterator[tuple[Int[Tensor, "_row _pos"], list[list[int]]]]:
        """Each call's rows of tokens, and the keys that each row needs, with the fewest first."""
        start, budget = self._n_given, self._token_budget
        if self._stem and reach.needs_no_mask:
            yield start + torch.arange(self._copies * self._stem).view(self._copies, -1), []
            start += self._copies * self._stem
        if not (count := len(self._parents) - start):
            return
        parents, positions = self._parents.tolist(), self._tokens[3].tolist()

        def keys_for(row: list[int]) -> list[int]:
            earliest, found = min(positions[token] for token in row) - reach.window + 1, {ROOT}
            for token in row:
                while token not in found and positions[token] >= earliest:
                    found.add(token)
                    token = parents[token]
            return sorted(found)[1:]

        # Longer rows for longer prompts, or each would be handed a prompt's worth of keys.
        depth = min(max(positions) + 1, reach.window)
        length = max(ROW_LENGTH, min(depth // 4, KEYS_PER_TOKEN * budget // depth))
        n_rows = ceil(count / min(length, self._runner.length_limit))
        rows = start + torch.arange(n_rows * ceil(count / n_rows)).view(n_rows, -1)
        keys = list(map(keys_for, rows.clamp(max=len(parents) - 1).tolist()))
        most_tokens = min(2 * budget, KEYS_PER_TOKEN * budget // max(map(len, keys)))
        n_calls = ceil(n_rows / max(1, most_tokens // rows.shape[1]))
        for some in torch.arange(n_rows).tensor_split(n_calls):
            order = sorted(some.tolist(), key=lambda row: len(keys[row]))
            yield rows[order], [keys[row] for row in order]

    def _mask(self, layer: int, plan: _Plan, call: _Call) -> Float[Tensor, "row 1 pos key"] | None:
        """Built on the device, from what the plan knows of each token."""
        if call.keys is None:
            return None
        tokens, keys = (on_device_of(call.embeddings, each) for each in (plan.tokens, call.keys))
        node, _, copy, position = tokens[:, call.places].view(4, len(keys), -1, 1)
        key, end, key_copy, key_position = tokens[:, keys[:, None]]
        end[:, 0, 1:] *= keys[:, 1:] != keys[:, :1]  # Nothing descends from padding.
        visible = (key <= node) & (node < end)
        if self._copies > 1:
            visible &= (key_copy == copy) | (key_copy == SHARED)
        mask = self._runner.mask(layer, visible, position, key_position, call.embeddings.dtype)
        if mask.is_cpu:
            mark_bands(mask, call.widths)
        return mask


def _rounded(n_keys: int) -> int:
    return n_keys + -n_keys % KEY_MULTIPLE


def _joined(outputs: list[Tensor]) -> Float[Tensor, "token d_model"]:
    flat = [output.flatten(0, 1) for output in outputs]
    return flat[0] if len(flat) == 1 else torch.cat(flat)


def _take(source: Tensor, index: Tensor) -> Tensor:
    """`source[index]`, by the kernel that copies whole rows."""
    return source.index_select(0, on_device_of(source, index).flatten()).unflatten(0, index.shape)
