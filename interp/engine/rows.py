"""A row being generated, and what is done to its states and noted about them in each pass."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from interp.interventions import Edit, Role
from interp.interventions.resident import on_device_of, operation_on_device_of
from interp.model.hardware import to_host


class Firing(NamedTuple):
    token: int
    """An index into the generated tokens. The prompt's are negative, and its last is −1."""
    layer: int
    cosine: float
    """Between the state and the edit's direction, before the edit."""


class PromptStates(NamedTuple):
    """Every block's output over a prompt."""

    last: Float[Tensor, "layer d_model"]
    mean: Float[Tensor, "layer d_model"]


@dataclass(eq=False)
class Row:
    index: int
    sample: int
    prompt: tuple[int, ...]
    roles: list[Role]
    edits: tuple[Edit, ...]
    rng: random.Random
    keeps_prompt: bool
    keeps_boundaries: bool
    generated: list[int] = field(default_factory=list)
    newlines: int = 0
    firings: list[Firing] = field(default_factory=list)
    prompt_states: list[Tensor] = field(default_factory=list)
    boundary_states: dict[int, list[Tensor]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.roles)

    def read_prompt(self) -> PromptStates:
        last, mean = to_host([states[None] for states in self.prompt_states]).unbind(1)
        return PromptStates(last.contiguous(), mean.contiguous())

    def read_boundaries(self) -> dict[int, Float[Tensor, "layer d_model"]]:
        return {
            token: to_host([state[None] for state in states]).float()
            for token, states in self.boundary_states.items()
        }


Places = dict[int, list[tuple[Row, int]]]
"""The places in a pass that an edit reaches, and the new tokens (row, index) that lie there."""


class Pass:
    """One forward pass over some rows. `paths[i]` says where row i's latest tokens lie in it."""

    def __init__(self, rows: Sequence[Row], paths: Sequence[Sequence[int]]) -> None:
        self._fired: list[tuple[int, Places, Tensor, Tensor]] = []
        reached: dict[tuple[int, Edit], Places] = defaultdict(dict)
        for row, path in zip(rows, paths, strict=True):
            for order, edit in enumerate(row.edits):
                for position, place in enumerate(path, len(row) - len(path)):
                    if edit.reaches(row.roles[position]):
                        tokens = reached[order, edit].setdefault(place, [])
                        if not row.generated or position == len(row) - 1:
                            tokens.append((row, position - len(row.prompt)))
        self._reached = [
            (edit, places, torch.tensor(list(places)))
            for (_, edit), places in sorted(reached.items(), key=lambda entry: entry[0][0])
        ]
        self._kept = [
            (row, path[-1], torch.tensor(path))
            for row, path in zip(rows, paths, strict=True)
            if (row.keeps_prompt and not row.generated)
            or (row.keeps_boundaries and row.roles[-1] == Role.BOUNDARY)
        ]

    def __call__(
        self, layer: int, states: Float[Tensor, "token d_model"]
    ) -> Float[Tensor, "token d_model"]:
        for row, last, path in self._kept:
            if row.generated:
                kept = row.boundary_states.setdefault(len(row.generated) - 1, [])
                kept.append(states[last].clone())
            else:
                over_prompt = states[on_device_of(states, path)].float()
                row.prompt_states.append(torch.stack([over_prompt[-1], over_prompt.mean(0)]))
        for edit, places, index in self._reached:
            if layer in edit.steps and edit.steps[layer].strength:
                operation, strength = edit.steps[layer]
                operation, index = (
                    operation_on_device_of(states, operation),
                    on_device_of(states, index),
                )
                before = states[index]
                self._fired.append(
                    (layer, places, operation.fires(before), operation.cosine(before))
                )
                states = states.index_copy(0, index, operation(before, strength=strength))
        return states

    def log_firings(self) -> None:
        """Done after the pass, so that an accelerator is not made to wait at every layer."""
        if not self._fired:
            return
        layers, places, fires, cosines = zip(*self._fired, strict=True)
        tried = ((n, at) for n, some in zip(layers, places, strict=True) for at in some.values())
        for (layer, tokens), fired, cosine in zip(
            tried, to_host(fires).tolist(), to_host(cosines).tolist(), strict=True
        ):
            for row, token in tokens if fired else ():
                row.firings.append(Firing(token, layer, cosine))
