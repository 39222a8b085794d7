"""Token sequences merged into a tree, so that a shared prefix is computed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from jaxtyping import Int
from torch import Tensor

from interp.interventions import Role
from interp.model.encoding import shared_length


class Branch(NamedTuple):
    tokens: Sequence[int]
    roles: Sequence[Role]
    item: int


@dataclass(frozen=True, eq=False)
class TokenTree:
    """Nodes in depth-first order: `a` is on the path to `b` exactly when `a <= b < end[a]`."""

    token: Int[Tensor, "node"]
    role: Int[Tensor, "node"]
    position: Int[Tensor, "node"]
    item: Int[Tensor, "node"]
    """The first item to pass through the node."""
    end: Int[Tensor, "node"]
    paths: list[list[int]]
    """The nodes of each branch."""

    @classmethod
    def grow(cls, branches: Sequence[Branch], *, across_items: bool = True) -> "TokenTree":
        # Edits depend on the role, so equal tokens with different roles are different nodes.
        keys = [
            [(0 if across_items else item, *pair) for pair in zip(tokens, roles, strict=True)]
            for tokens, roles, item in branches
        ]
        nodes: list[tuple[int, int, int, int]] = []
        ends: dict[int, int] = {}
        paths: list[list[int]] = [[] for _ in branches]
        previous: list[tuple[int, int, Role]] = []
        path: list[int] = []
        for index in sorted(range(len(keys)), key=keys.__getitem__):
            key, item = keys[index], branches[index].item
            shared = shared_length(previous, key)
            path = path[:shared] + list(range(len(nodes), len(nodes) + len(key) - shared))
            nodes += [(*key[position][1:], position, item) for position in range(shared, len(key))]
            ends |= dict.fromkeys(path, len(nodes))
            paths[index], previous = path, key
        token, role, position, owner = torch.tensor(nodes).T.contiguous()
        return cls(token, role, position, owner, torch.tensor(list(ends.values())), paths)

    def __len__(self) -> int:
        return len(self.token)

    @cached_property
    def nodes(self) -> Int[Tensor, "node"]:
        return torch.arange(len(self))

    @cached_property
    def context(self) -> Int[Tensor, "context"]:
        return self.nodes[self.role < Role.DECISION]

    @cached_property
    def tail(self) -> Int[Tensor, "tail"]:
        """The decision tokens and those after them: the only nodes whose logits are read."""
        return self.nodes[self.role >= Role.DECISION]


def batches(
    prompts: Sequence[tuple[int, ...]], extra: Sequence[int], budget: int
) -> Iterator[list[int]]:
    """Group prompts, each with `extra` tokens after it, into trees of about `budget` nodes."""
    order = sorted(range(len(prompts)), key=prompts.__getitem__)
    previous = [(), *(prompts[index] for index in order)]
    costs = [
        len(prompts[index]) - shared_length(before, prompts[index]) + extra[index] + 1
        for index, before in zip(order, previous, strict=False)
    ]
    # A tree's first prompt is free, so that a long common prefix is still shared by many.
    total = sum(costs[1:])
    even_share = total / max(1, round(total / budget))
    batch: list[int] = []
    used = 0
    for index, cost in zip(order, costs, strict=True):
        if batch and used + cost > even_share:
            yield batch
            batch, used = [], 0
        used += cost if batch else 0
        batch.append(index)
    if batch:
        yield batch
