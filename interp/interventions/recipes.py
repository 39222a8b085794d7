"""Edits made from fitted directions. Each covers the band unless it is given `layers`."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import torch
from torch.nn.functional import normalize

from interp.directions import Directions
from interp.interventions.edit import Edit, Step
from interp.interventions.operations import Add, Misdirect, Operation, SetCoordinate
from interp.interventions.positions import Positions

Layers = Iterable[int] | None


def graft(directions: Directions, *, positions: Positions = "all", layers: Layers = None) -> Edit:
    """Set the coordinate along each direction to its mean in the reference run."""
    return _per_layer(
        lambda layer: SetCoordinate(directions.unit[layer], float(directions.target[layer])),
        directions,
        positions,
        layers,
    )


def ablate(directions: Directions, *, positions: Positions = "all", layers: Layers = None) -> Edit:
    """Set the coordinate along each direction to zero."""
    return _per_layer(
        lambda layer: SetCoordinate(directions.unit[layer], 0.0), directions, positions, layers
    )


def add(
    directions: Directions,
    *,
    strength: float = 1.0,
    positions: Positions = "all",
    layers: Layers = None,
) -> Edit:
    """Add `strength` times the difference between the mean reference and locked states."""
    edit = _per_layer(
        lambda layer: Add(directions.difference[layer]), directions, positions, layers
    )
    return edit.scaled(strength)


def random_control(edit: Edit, *, seed: int = 0) -> Edit:
    """Move each state as far as `edit` would at that layer, along a random direction."""
    generator = torch.Generator().manual_seed(seed)

    def misdirect(operation: Operation) -> Operation:
        along = normalize(torch.randn(len(operation.direction), generator=generator), dim=0)
        if isinstance(operation, SetCoordinate):
            return Misdirect(operation.direction, operation.target, along)
        return replace(operation, direction=along * operation.direction.norm())

    return _with_operations(edit, misdirect)


def ablation_control(edit: Edit) -> Edit:
    """Zero the coordinates that `edit` changes."""
    return _with_operations(
        edit, lambda op: SetCoordinate(normalize(op.direction, dim=0), 0.0), 1.0
    )


def _with_operations(
    edit: Edit, change: Callable[[Operation], Operation], strength: float | None = None
) -> Edit:
    steps = {
        layer: Step(change(step.operation), step.strength if strength is None else strength)
        for layer, step in edit.steps.items()
    }
    return replace(edit, steps=steps)


def _per_layer(
    operation: Callable[[int], Operation],
    directions: Directions,
    positions: Positions,
    layers: Layers,
) -> Edit:
    steps = {layer: Step(operation(layer)) for layer in directions.layers_or_band(layers)}
    return Edit(steps, positions, directions.origin)
