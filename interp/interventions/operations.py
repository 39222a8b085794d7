"""What an edit does to the states of one layer.

Operations compare by identity, which is how the engine sees that two edits share a step.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

States = Float[Tensor, "*batch d_model"]


@dataclass(frozen=True, eq=False)
class Operation(ABC):
    direction: Float[Tensor, "d_model"]

    def __call__(self, states: States, *, strength: float = 1.0) -> States:
        # In bfloat16 a coordinate of several hundred would be off by whole units.
        exact = states.to(torch.promote_types(states.dtype, torch.float32))
        return self.move(exact, strength).to(states.dtype)

    @abstractmethod
    def move(self, states: States, strength: float) -> States:
        """The edited states. Strength 0 leaves them as they are."""

    def fires(self, states: States) -> Bool[Tensor, "*batch"]:
        return torch.ones_like(states[..., 0], dtype=torch.bool)

    def cosine(self, states: States) -> Float[Tensor, "*batch"]:
        return torch.cosine_similarity(states.float(), self.direction.to(states.device), dim=-1)


@dataclass(frozen=True, eq=False)
class SetCoordinate(Operation):
    """h + (t − h·v) v, for a unit vector v. The rest of the state is untouched."""

    target: float

    def move(self, states: States, strength: float) -> States:
        return torch.addcmul(
            states, self.shortfall(states), self.direction.to(states), value=strength
        )

    def shortfall(self, states: States) -> Float[Tensor, "*batch 1"]:
        return self.target - (states @ self.direction.to(states))[..., None]


@dataclass(frozen=True, eq=False)
class Misdirect(SetCoordinate):
    """h + (t − h·v) u: as far as setting the coordinate would go, along another unit vector."""

    along: Float[Tensor, "d_model"]

    def move(self, states: States, strength: float) -> States:
        return torch.addcmul(states, self.shortfall(states), self.along.to(states), value=strength)


@dataclass(frozen=True, eq=False)
class Add(Operation):
    """h + d."""

    def move(self, states: States, strength: float) -> States:
        return states.add(self.direction.to(states), alpha=strength)


@dataclass(frozen=True, eq=False)
class AddKeepingNorm(Add):
    """‖h‖ (h + d) / ‖h + d‖, for the states whose cosine with d is below `gate`."""

    gate: float | None = None

    def move(self, states: States, strength: float) -> States:
        moved = super().move(states, strength)
        scale = states.norm(dim=-1, keepdim=True) / moved.norm(dim=-1, keepdim=True).clamp(1e-12)
        return torch.where(self.fires(states)[..., None], moved * scale, states)

    def fires(self, states: States) -> Bool[Tensor, "*batch"]:
        return super().fires(states) if self.gate is None else self.cosine(states) < self.gate


@dataclass(frozen=True, eq=False)
class AffineMap(Add):
    """h + d + (h − c) Rᵀ W: a shift, and a low-rank map of how h differs from a centre."""

    centre: Float[Tensor, "d_model"]
    read: Float[Tensor, "rank d_model"]
    write: Float[Tensor, "rank d_model"]

    def move(self, states: States, strength: float) -> States:
        readings = (states - self.centre.to(states)) @ self.read.to(states).T
        return super().move(states, strength).add(readings @ self.write.to(states), alpha=strength)


@dataclass(frozen=True, eq=False)
class Redirected(Operation):
    """h ± ‖f(h) − h‖ u: as far as any operation f would go, along the unit vector u instead.

    The sign is that of f's move along its own direction.
    """

    original: Operation

    def move(self, states: States, strength: float) -> States:
        change = self.original(states, strength=strength) - states
        distance = change.norm(dim=-1).copysign(change @ self.original.direction.to(states))
        return torch.addcmul(states, distance[..., None], self.direction.to(states))

    def fires(self, states: States) -> Bool[Tensor, "*batch"]:
        return self.original.fires(states)

    def cosine(self, states: States) -> Float[Tensor, "*batch"]:
        return self.original.cosine(states)
