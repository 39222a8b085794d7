"""The one value that scoring, search, generation and export all take."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.directions import Origin
from interp.errors import InterpError
from interp.files import StrPath
from interp.interventions import storage
from interp.interventions.operations import Operation, States
from interp.interventions.positions import LOWEST_ROLE, Positions, Role, roles_around
from interp.interventions.resident import on_device_of, operation_on_device_of

Hook = tuple[str, Callable[..., Any]]


def resid_post(layer: int) -> str:
    return f"blocks.{layer}.hook_resid_post"


class Step(NamedTuple):
    """An edit's part at one layer."""

    operation: Operation
    strength: float = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Edit:
    """Operations on the outputs of some blocks, at the positions that a rule picks."""

    steps: Mapping[int, Step]
    positions: Positions = "all"
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        if self.positions not in LOWEST_ROLE:
            raise InterpError(f"positions is one of {list(LOWEST_ROLE)}, not {self.positions!r}.")
        if not all(math.isfinite(step.strength) for step in self.steps.values()):
            raise InterpError("An edit's strength must be a finite number.")
        object.__setattr__(self, "steps", dict(sorted(self.steps.items())))

    def __repr__(self) -> str:
        kinds = sorted({type(step.operation).__name__ for step in self.steps.values()})
        what = " and ".join(kinds) or "nothing"
        return f"Edit({what} at layers {list(self.layers)}, positions={self.positions!r})"

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(self.steps)

    def at(self, *layers: int) -> "Edit":
        """The same edit at only these layers. With none, it does nothing."""
        if missing := sorted(set(layers) - set(self.steps)):
            raise InterpError(f"This edit has layers {list(self.layers)}, and not {missing}.")
        return replace(self, steps={layer: self.steps[layer] for layer in layers})

    def scaled(self, factor: float, *, layers: Iterable[int] | None = None) -> "Edit":
        """The edit with its strength multiplied, at every layer or at some."""
        chosen = self if layers is None else self.at(*layers)
        scaled = {n: Step(op, strength * factor) for n, (op, strength) in chosen.steps.items()}
        return replace(self, steps={**self.steps, **scaled})

    def apply(self, layer: int, states: States, roles: Int[Tensor, "*#batch"]) -> States:
        """The output of block `layer` after this edit. Pass the same `roles` at every layer."""
        if layer not in self.steps:
            return states
        operation, strength = self.steps[layer]
        edited = operation_on_device_of(states, operation)(states, strength=strength)
        if self.positions == "all":
            return edited
        reached = on_device_of(states, roles) >= LOWEST_ROLE[self.positions]
        return torch.where(reached[..., None], edited, states)

    def fwd_hooks(self, *, decision_at: int | Sequence[int] | None = None) -> list[Hook]:
        """The edit as a list for TransformerLens's `run_with_hooks` and `hooks`.

        A hook sees states and no tokens, so `decision_at` gives the index of the last prompt token,
        for all rows or for each. A single row defaults to its last position. For cached decoding,
        count from the start of the prompt.
        """
        if self.positions == "boundary":
            raise InterpError(
                "A hook cannot see paragraph breaks; use `with model.editing(edit)` on "
                "`interp.load(your_model)`."
            )
        roles_for = cache(partial(_hook_roles, -1 if decision_at is None else decision_at))

        def hook(
            states: Float[Tensor, "batch pos d_model"], hook: Any, *, layer: int
        ) -> Float[Tensor, "batch pos d_model"]:
            if decision_at is None and self.positions == "generated":
                raise InterpError("Say where the prompt ends: `fwd_hooks(decision_at=...)`.")
            if decision_at is None and self.positions == "decision" and len(states) > 1:
                raise InterpError(
                    "A row's last position may be padding. Pass `fwd_hooks(decision_at=-1)` if it "
                    "is not, or else the index of each row's last prompt token."
                )
            return self.apply(layer, states, roles_for(*states.shape[:2]))

        return [(resid_post(layer), partial(hook, layer=layer)) for layer in self.steps]

    @property
    def reaches_context(self) -> bool:
        return LOWEST_ROLE[self.positions] == Role.CONTEXT

    def save(self, path: StrPath) -> None:
        storage.write(path, self.steps, self.positions, self.origin)


def _hook_roles(
    decision_at: int | Sequence[int], rows: int, length: int
) -> Int[Tensor, "batch pos"]:
    decision = torch.as_tensor(decision_at).reshape(-1)
    if length == 1 and (decision > 0).all():  # A cached step, which holds only the newest token.
        return torch.tensor([[Role.GENERATED]])
    if len(decision) not in (1, rows) or decision.min() < -length or decision.max() >= length:
        raise InterpError(
            f"decision_at={decision_at} does not fit {rows} rows of {length} positions; give the "
            "index of the last prompt token, for all rows or for each."
        )
    return roles_around(decision, length)


def load_edit(path: StrPath) -> Edit:
    """Read an `edit.safetensors`, or the one in a run's folder."""
    steps, positions, origin = storage.read(path)
    return Edit({layer: Step(*step) for layer, step in steps.items()}, positions, origin)
