"""What an edit does to the states of one layer.

Operations compare by identity, which is how the engine sees that two edits share a step.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from inspect import get_annotations

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from interp.arguments import Float32, check_fields
from interp.errors import InterpError

States = Float[Tensor, "*batch d_model"]


@dataclass(frozen=True, eq=False)
class Operation(ABC):
    direction: Float[Tensor, "d_model"]

    def __post_init__(self) -> None:
        # A user's subclass may add fields of any kind, which are left as they are.
        built_in = {
            name
            for kind in type(self).__mro__
            if kind.__module__ == __name__
            for name in get_annotations(kind)
        }
        check_fields(self, only=built_in)
        for name in built_in:
            if isinstance(tensor := getattr(self, name), Tensor):
                if tensor.shape[-1] != len(self.direction):
                    raise InterpError(f"{name} must be as wide as the direction.")
                if not tensor.float().isfinite().all():
                    raise InterpError(f"{name} holds NaN or infinite values; fit it again.")

    def _normalise(self, name: str) -> None:
        """Scale a field to length 1. A zero vector stays zero."""
        vector = getattr(self, name)
        if (length := vector.cpu().double().norm()) and abs(length - 1) > 1e-6:
            object.__setattr__(self, name, (vector.cpu().double() / length).float())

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
    """h + (t − h·v) v, for the direction's unit vector v. The rest of the state is untouched."""

    target: Float32

    def __post_init__(self) -> None:
        super().__post_init__()
        self._normalise("direction")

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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._normalise("along")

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

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.read) != len(self.write):
            raise InterpError("read and write must have the same number of rows.")

    def move(self, states: States, strength: float) -> States:
        readings = (states - self.centre.to(states)) @ self.read.to(states).T
        return super().move(states, strength).add(readings @ self.write.to(states), alpha=strength)


@dataclass(frozen=True, eq=False)
class Redirected(Operation):
    """h ± ‖f(h) − h‖ u: as far as any operation f would go, along the unit vector u instead.

    The sign is that of f's move along its own direction.
    """

    original: Operation

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.direction) != len(self.original.direction):
            raise InterpError("The direction must be as wide as the original's.")
        self._normalise("direction")

    def move(self, states: States, strength: float) -> States:
        change = self.original(states, strength=strength) - states
        distance = change.norm(dim=-1).copysign(change @ self.original.direction.to(states))
        return torch.addcmul(states, distance[..., None], self.direction.to(states))

    def fires(self, states: States) -> Bool[Tensor, "*batch"]:
        return self.original.fires(states)

    def cosine(self, states: States) -> Float[Tensor, "*batch"]:
        return self.original.cosine(states)
