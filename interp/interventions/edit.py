"""The one value that scoring, search, generation and export all take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.arguments import Float32, Layers, check_fields, checked
from interp.directions import Origin
from interp.errors import InterpError
from interp.files import StrPath
from interp.interventions import storage
from interp.interventions.operations import Operation, States
from interp.interventions.positions import REACHED, Positions, Role, roles_around
from interp.interventions.resident import on_device_of, operation_on_device_of

Hook = tuple[str, Callable[..., Any]]
Indices = int | Sequence[int] | None

_REACHED = {rule: torch.tensor(sorted(roles)) for rule, roles in REACHED.items()}


def resid_post(layer: int) -> str:
    return f"blocks.{layer}.hook_resid_post"


class Step(NamedTuple):
    """An edit's part at one layer."""

    operation: Operation
    strength: float = 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Edit:
    """Operations on the outputs of some blocks, at the positions that a rule picks.

    Args:
        steps: For each layer, an operation and its strength.
        positions: The tokens that it reaches: "all", "after_first", "decision" (the last prompt
            token and on), "generated", or "boundary" (those that complete a paragraph break).
        origin: What it was fitted on. With a model in it, layers can count from the end.
    """

    steps: Mapping[int, Step]
    positions: Positions = "all"
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        check_fields(self)
        steps = {self._from_start(layer): _checked_step(*s) for layer, s in self.steps.items()}
        if len(steps) < len(self.steps):
            raise InterpError(f"The layers {list(self.steps)} name one layer twice; keep one.")
        object.__setattr__(self, "steps", dict(sorted(steps.items())))

    def __repr__(self) -> str:
        kinds = sorted({type(step.operation).__name__ for step in self.steps.values()})
        what = " and ".join(kinds) or "nothing"
        return f"Edit({what} at layers {list(self.layers)}, positions={self.positions!r})"

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(self.steps)

    @checked
    def at(self, *layers: int) -> "Edit":
        """The same edit at only these layers. With none, it does nothing."""
        layers = tuple(map(self._from_start, layers))
        if missing := sorted(set(layers) - set(self.steps)):
            raise InterpError(f"This edit has layers {list(self.layers)}, and not {missing}.")
        return replace(self, steps={layer: self.steps[layer] for layer in layers})

    @checked
    def scaled(self, factor: float, *, layers: Layers | None = None) -> "Edit":
        """The edit with its strength multiplied, at every layer or at some."""
        layers = [layers] if isinstance(layers, int) else layers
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
        reached = torch.isin(*(on_device_of(states, t) for t in (roles, _REACHED[self.positions])))
        return torch.where(reached[..., None], edited, states)

    @checked
    def fwd_hooks(self, *, decision_at: Indices = None, first_at: Indices = None) -> list[Hook]:
        """The edit as a list for TransformerLens's `run_with_hooks` and `hooks`.

        A hook sees states and no tokens, so it must be told where padding lies. Give one index for
        all rows, or one for each. A lone row is taken to be a whole prompt, and a lone position to
        be a step of cached decoding, for which indices count from the start of the prompt.

        Args:
            decision_at: The index of the last prompt token, for "decision" and "generated".
            first_at: The index of the first token that is not padding, for "after_first".
        """
        if self.positions == "boundary":
            raise InterpError(
                "A hook cannot see paragraph breaks; use `with model.editing(edit)` on "
                "`interp.load(your_model)`."
            )
        roles_for = cache(partial(_hook_roles, self.positions, decision_at, first_at))

        def hook(
            states: Float[Tensor, "batch pos d_model"], hook: Any, *, layer: int
        ) -> Float[Tensor, "batch pos d_model"]:
            if first_at is None and self.positions == "after_first":
                _require_one_start(states)
            return self.apply(layer, states, roles_for(*states.shape[:2]))

        return [(resid_post(layer), partial(hook, layer=layer)) for layer in self.steps]

    def reaches(self, role: Role) -> bool:
        return role in REACHED[self.positions]

    @property
    def reaches_context(self) -> bool:
        return self.reaches(Role.CONTEXT)

    @checked
    def save(self, path: StrPath) -> None:
        storage.write(path, self.steps, self.positions, self.origin)

    def _from_start(self, layer: int) -> int:
        depth = self.origin.model.n_layers if self.origin.model else 0
        return layer + depth if -depth <= layer < 0 else layer


@checked
def _checked_step(operation: Operation, strength: Float32) -> Step:
    return Step(operation, strength)


def _require_one_start(states: Float[Tensor, "batch pos d_model"]) -> None:
    """Rows that open with the same state, as after a BOS, cannot differ in their left padding."""
    starts = states[:, 0].float()
    if states.shape[1] > 1 and ((starts - starts[0]).norm(dim=-1) > 0.01 * starts[0].norm()).any():
        raise InterpError(
            "A row's first position may be padding. Pass `fwd_hooks(first_at=0)` if it is not, or "
            "else the index of each row's first token."
        )


def _hook_roles(
    positions: Positions, decision_at: Indices, first_at: Indices, rows: int, length: int
) -> Int[Tensor, "batch pos"]:
    if decision_at is None and positions == "generated":
        raise InterpError("Say where the prompt ends: `fwd_hooks(decision_at=...)`.")
    if decision_at is None and positions == "decision" and rows > 1:
        raise InterpError(
            "A row's last position may be padding. Pass `fwd_hooks(decision_at=-1)` if it is not, "
            "or else the index of each row's last prompt token."
        )
    decision = torch.as_tensor(-1 if decision_at is None else decision_at).reshape(-1)
    first = torch.as_tensor(0 if first_at is None else first_at).reshape(-1)
    if length == 1 and (decision_at is None or (decision > 0).all()):
        return torch.tensor([[Role.GENERATED]])
    for name, index in (("decision_at", decision), ("first_at", first)):
        if len(index) not in (1, rows) or index.min() < -length or index.max() >= length:
            raise InterpError(
                f"{name}={index.tolist()} does not fit {rows} rows of {length} positions; give "
                "one token's index for all rows, or one for each."
            )
    return roles_around(decision, length, first=first.to(decision.device))


@checked
def load_edit(path: StrPath) -> Edit:
    """Read an `edit.safetensors`, or the one in a run's folder."""
    steps, positions, origin = storage.read(path)
    return Edit({layer: Step(*step) for layer, step in steps.items()}, positions, origin)
