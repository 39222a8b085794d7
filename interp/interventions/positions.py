"""Where along a sequence an edit acts.

Each token has one role, and a position rule names the lowest role that it reaches. Scoring and
decoding assign roles in the same way, so a rule means the same in both.
"""

from enum import IntEnum
from typing import Literal

import torch
from jaxtyping import Int
from torch import Tensor


class Role(IntEnum):
    CONTEXT = 0
    DECISION = 1
    """The last prompt token, whose logits start the answer."""
    GENERATED = 2
    BOUNDARY = 3
    """A generated token that completes a paragraph break."""


Positions = Literal["all", "decision", "generated", "boundary"]

LOWEST_ROLE: dict[Positions, Role] = {
    "all": Role.CONTEXT,
    "decision": Role.DECISION,
    "generated": Role.GENERATED,
    "boundary": Role.BOUNDARY,
}


def roles_around(decision: Int[Tensor, "batch"], length: int) -> Int[Tensor, "batch pos"]:
    """Roles for rows whose prompts end at `decision`; a negative index counts from the end."""
    offset = torch.arange(length, device=decision.device) - decision[:, None] % length
    return offset.sign() + Role.DECISION
