"""Where along a sequence an edit acts.

Each token has one role, and a position rule names the roles that it reaches. Scoring and decoding
assign roles in the same way, so a rule means the same in both.
"""

from enum import IntEnum
from typing import Literal

import torch
from jaxtyping import Int
from torch import Tensor


class Role(IntEnum):
    """The roles below `DECISION` are the context, whose logits are never an answer's."""

    FIRST = -1
    """The attention sink, whose state can be a hundred times as long as the others."""
    CONTEXT = 0
    DECISION = 1
    """The last prompt token, whose logits start the answer."""
    GENERATED = 2
    BOUNDARY = 3
    """A generated token that completes a paragraph break."""
    ONLY = 4
    """A prompt's only token, which is both the first and the decision token."""


Positions = Literal["all", "after_first", "decision", "generated", "boundary"]

REACHED: dict[Positions, set[Role]] = {
    "all": set(Role),
    "after_first": set(Role) - {Role.FIRST, Role.ONLY},
    "decision": set(Role) - {Role.FIRST, Role.CONTEXT},
    "generated": {Role.GENERATED, Role.BOUNDARY},
    "boundary": {Role.BOUNDARY},
}


def prompt_roles(length: int) -> list[Role]:
    if length == 1:
        return [Role.ONLY]
    return [Role.FIRST, *[Role.CONTEXT] * (length - 2), Role.DECISION]


def roles_around(
    decision: Int[Tensor, "#batch"], length: int, *, first: Int[Tensor, "#batch"]
) -> Int[Tensor, "batch pos"]:
    """Roles for rows whose prompts run from `first` to `decision`, counted as Python does."""
    index = torch.arange(length, device=decision.device)
    roles = (index - decision[:, None] % length).sign() + Role.DECISION
    as_first = torch.where(roles == Role.DECISION, int(Role.ONLY), int(Role.FIRST))
    return torch.where(index == first[:, None] % length, as_first, roles)
