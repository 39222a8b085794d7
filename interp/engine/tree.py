"""Token sequences merged into a tree, so that a shared prefix is computed once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from jaxtyping import Bool, Int
from torch import Tensor

from interp.interventions import Role
from interp.model.encoding import Tokens, shared_length

ROOT = -1
"""The parent of a sequence's first token."""
LONG_PREFIX = 256


class Branch(NamedTuple):
    """One sequence to run."""

    prompt: Tokens
    response: Tokens
    read: Sequence[int]
    """The positions whose outputs are wanted."""
    owner: int = 0
    """The caller's number for the sequence."""
    group: tuple[int, ...] = ()
    """Branches share nodes only within a group."""

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.response)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Some tokens of a tree. The tensors are on the host."""

    index: Int[Tensor, "node"]
    role: Int[Tensor, "node"]
    position: Int[Tensor, "node"]
    owner: Int[Tensor, "node"]
    """That of the first sequence to pass through the token."""

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: Tensor) -> "Nodes":
        return Nodes(self.index[which], self.role[which], self.position[which], self.owner[which])

    def from_position(self, first: int | None) -> Bool[Tensor, "node"]:
        """Which of them lie at `first` or after it. None stands for the decision token."""
        return self.role >= Role.DECISION if first is None else self.position >= first


@dataclass(frozen=True, eq=False)
class TokenTree:
    """Nodes in depth-first order: `a` is on the path to `b` exactly when `a <= b < end[a]`."""

    nodes: Nodes
    token: Int[Tensor, "node"]
    parent: Int[Tensor, "node"]
    end: Int[Tensor, "node"]
    reads: list[list[int]]
    """The nodes that each branch reads."""

    @classmethod
    def grow(
        cls, branches: Sequence[Branch], roles: Callable[[Tokens, Tokens], Sequence[Role]]
    ) -> "TokenTree":
        # Edits depend on the role, so a decision token is never another prompt's context.
        contexts = {branch.prompt: branch.prompt[:-1] for branch in branches}
        keys = [(b.group, contexts[b.prompt], (b.prompt[-1], *b.response)) for b in branches]
        nodes: list[tuple[int, ...]] = []
        ends: dict[int, int] = {}
        reads: list[list[int]] = [[] for _ in branches]
        path: list[int] = []
        previous = None
        for index in sorted(range(len(keys)), key=keys.__getitem__):
            branch, shared = branches[index], 0
            group, context, tail = key = keys[index]
            if previous and previous[:2] == key[:2]:
                shared = len(context) + shared_length(previous[2], tail)
            elif previous and previous[0] == group:
                shared = shared_length(previous[1], context)
            ends |= dict.fromkeys(path[shared:], len(nodes))
            del path[shared:]
            tokens, its_roles = context + tail, roles(branch.prompt, branch.response)
            for position in range(shared, len(tokens)):
                parent = path[-1] if path else ROOT
                path.append(len(nodes))
                nodes.append(
                    (tokens[position], parent, its_roles[position], position, branch.owner)
                )
            reads[index], previous = [path[position] for position in branch.read], key
        end = torch.tensor([ends.get(node, len(nodes)) for node in range(len(nodes))])
        token, parents, *fields = torch.tensor(nodes).T.contiguous()
        return cls(Nodes(torch.arange(len(nodes)), *fields), token, parents, end, reads)

    def __len__(self) -> int:
        return len(self.token)

    @cached_property
    def read(self) -> Nodes:
        """The nodes that any branch reads, once each."""
        return self.nodes[self._every_read.unique()]

    @cached_property
    def slots(self) -> Int[Tensor, "read"]:
        """Where each branch's reads lie in `read`, one branch after another."""
        return torch.searchsorted(self.read.index, self._every_read)

    @cached_property
    def _every_read(self) -> Int[Tensor, "read"]:
        return torch.tensor([node for nodes in self.reads for node in nodes], dtype=torch.long)

    def paths(self, leaves: Sequence[int]) -> list[Int[Tensor, "_pos"]]:
        index = self.nodes.index
        return [index[(index <= leaf) & (leaf < self.end)] for leaf in leaves]


def batches(
    prompts: Sequence[Tokens], extra: Sequence[int], budget: int, *, most: int = 0
) -> Iterator[list[int]]:
    """Group prompts, each with `extra` tokens after it, into trees of about `budget` nodes.

    Equal prompts stay together. So that a long shared prefix is not run again, a tree grows past
    the budget by up to `most` nodes, or by that prefix's length if it is more.
    """
    alike = defaultdict(list)
    for index, prompt in enumerate(prompts):
        alike[prompt].append(index)
    order = sorted(alike)
    shared = list(map(shared_length, [(), *order], order))
    costs = [
        len(prompt) - prefix + 1 + sum(extra[index] for index in alike[prompt])
        for prompt, prefix in zip(order, shared, strict=True)
    ]
    # A tree's first prompt is free, so that a common prefix is still shared by many.
    total = sum(costs[1:])
    even_share = total / max(1, round(total / budget))
    batch: list[int] = []
    used = 0
    for prompt, prefix, cost in zip(order, shared, costs, strict=True):
        is_long = most and prefix > LONG_PREFIX
        if batch and used + cost > even_share + (max(most, prefix) if is_long else 0):
            yield batch
            batch, used = [], 0
        used += cost if batch else 0
        batch += alike[prompt]
    if batch:
        yield batch
