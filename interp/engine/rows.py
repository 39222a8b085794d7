"""A row being generated, and what is done to its states and noted about them in each pass."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from interp.interventions import LOWEST_ROLE, Edit, Role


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
        last, mean = torch.stack([states.cpu() for states in self.prompt_states], dim=1)
        return PromptStates(last, mean)


class Pass:
    """One forward pass over some rows. `paths[i]` says where row i's latest tokens lie in it."""

    def __init__(self, rows: Sequence[Row], paths: Sequence[Sequence[int]]) -> None:
        self._fired: list[tuple[int, dict[int, list[tuple[Row, int]]], Tensor, Tensor]] = []
        # For each edit, the places that it reaches, and the new tokens (row, index) lying there.
        self._reached: dict[tuple[int, Edit], dict[int, list[tuple[Row, int]]]] = defaultdict(dict)
        for row, path in zip(rows, paths, strict=True):
            for order, edit in enumerate(row.edits):
                for position, place in enumerate(path, len(row) - len(path)):
                    if row.roles[position] >= LOWEST_ROLE[edit.positions]:
                        tokens = self._reached[order, edit].setdefault(place, [])
                        if not row.generated or position == len(row) - 1:
                            tokens.append((row, position - len(row.prompt)))
        self._kept = [
            (row, path)
            for row, path in zip(rows, paths, strict=True)
            if (row.keeps_prompt and not row.generated)
            or (row.keeps_boundaries and row.roles[-1] == Role.BOUNDARY)
        ]

    def __call__(
        self, layer: int, states: Float[Tensor, "token d_model"]
    ) -> Float[Tensor, "token d_model"]:
        for row, path in self._kept:
            if row.generated:
                kept = row.boundary_states.setdefault(len(row.generated) - 1, [])
                kept.append(states[path[-1]].clone())
            else:
                over_prompt = states[list(path)].float()
                row.prompt_states.append(torch.stack([over_prompt[-1], over_prompt.mean(0)]))
        for (_, edit), places in sorted(self._reached.items(), key=lambda entry: entry[0][0]):
            if layer in edit.steps and edit.steps[layer].strength:
                operation, strength = edit.steps[layer]
                index = torch.tensor(list(places), device=states.device)
                before = states[index]
                self._fired.append(
                    (layer, places, operation.fires(before), operation.cosine(before))
                )
                states = states.index_copy(0, index, operation(before, strength=strength))
        return states

    def log_firings(self) -> None:
        """Done after the pass, so that an accelerator is not made to wait at every layer."""
        for layer, places, fires, cosines in self._fired:
            for tokens, fired, cosine in zip(
                places.values(), fires.tolist(), cosines.tolist(), strict=True
            ):
                for row, token in tokens if fired else ():
                    row.firings.append(Firing(token, layer, cosine))
