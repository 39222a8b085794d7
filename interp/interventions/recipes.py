"""Edits made from fitted directions. Each covers the band unless it is given `layers`.

Those whose move grows with the state spare the first token by default. It is the attention sink,
and its state lies so far out that they would move it by many times the length of any other.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch.nn.functional import normalize

from interp.arguments import Layers, Positive, Seed, checked
from interp.directions import Directions
from interp.errors import InterpError
from interp.interventions.edit import Edit, Step
from interp.interventions.operations import (
    Add,
    AddKeepingNorm,
    AffineMap,
    Misdirect,
    Operation,
    Redirected,
    SetCoordinate,
)
from interp.interventions.positions import Positions


@checked
def graft(
    directions: Directions, *, positions: Positions = "after_first", layers: Layers | None = None
) -> Edit:
    """Set the coordinate along each direction to its mean in the reference run.

    Args:
        positions: The tokens to edit; see `Edit`. The published graft has "all".
        layers: One or several, where −1 is the last. By default the band.
    """
    return _per_layer(
        lambda layer: SetCoordinate(directions.unit[layer], float(directions.target[layer])),
        directions,
        positions,
        layers,
    )


@checked
def ablate(
    directions: Directions, *, positions: Positions = "after_first", layers: Layers | None = None
) -> Edit:
    """Set the coordinate along each direction to zero. The arguments are `graft`'s."""
    return _per_layer(
        lambda layer: SetCoordinate(directions.unit[layer], 0.0), directions, positions, layers
    )


@checked
def add(
    directions: Directions,
    *,
    strength: float = 1.0,
    positions: Positions = "all",
    layers: Layers | None = None,
) -> Edit:
    """Add `strength` times the difference between the mean reference and locked states."""
    edit = _per_layer(
        lambda layer: Add(directions.difference[layer]), directions, positions, layers
    )
    return edit.scaled(strength)


@checked
def graft_subspace(
    directions: Directions,
    rank: int,
    *,
    positions: Positions = "after_first",
    layers: Layers | None = None,
) -> Edit:
    """Set the coordinates along the `rank` leading directions of the pairs' differences."""
    if not 1 <= rank <= len(directions):
        raise InterpError(f"rank is from 1 to the {len(directions)} pairs fitted, not {rank}.")

    def set_subspace(layer: int) -> Operation:
        locked = directions.locked[:, layer].float()
        differences = directions.reference[:, layer].float() - locked
        basis = torch.linalg.svd(differences, full_matrices=False).Vh[:rank]
        return AffineMap(basis @ differences.mean(0) @ basis, locked.mean(0), basis, -basis)

    return _per_layer(set_subspace, directions, positions, layers)


@checked
def ridge_map(
    directions: Directions,
    penalty: Positive = 1.0,
    *,
    positions: Positions = "after_first",
    layers: Layers | None = None,
) -> Edit:
    """Add the difference that a ridge regression predicts from the state.

    Args:
        penalty: Relative to the locked states' mean squared distance from their centre.
    """

    def regress(layer: int) -> Operation:
        locked = directions.locked[:, layer].double()
        differences = directions.reference[:, layer].double() - locked
        centre, shift = locked.mean(0), differences.mean(0)
        # The dual form, since there are far fewer pairs than dimensions.
        gram = (locked - centre) @ (locked - centre).T
        ridge = penalty * gram.diag().mean().clamp(min=1e-12) * torch.eye(len(gram))
        write = torch.linalg.solve(gram + ridge, differences - shift)
        return AffineMap(*(part.float() for part in (shift, centre, locked - centre, write)))

    return _per_layer(regress, directions, positions, layers)


@checked
def random_control(edit: Edit, *, seed: Seed = 0) -> Edit:
    """Move each state as far as `edit` would at that layer, along a random direction."""
    generator = torch.Generator().manual_seed(seed)

    def misdirect(operation: Operation) -> Operation:
        along = normalize(torch.randn(len(operation.direction), generator=generator), dim=0)
        along = along.to(operation.direction.device)
        # By exact type, since a subclass may move states in any way.
        if type(operation) is AffineMap:
            # Shuffling the axes and their signs turns every move, and keeps its length.
            order, signs = along.argsort(), along.sign()
            turned = (operation.direction[order] * signs, operation.write[:, order] * signs)
            return replace(operation, direction=turned[0], write=turned[1])
        if type(operation) is SetCoordinate:
            return Misdirect(
                operation.direction, operation.target, along * operation.direction.any()
            )
        if type(operation) is Misdirect:
            return replace(operation, along=along * operation.along.any())
        if type(operation) is Add:
            return Add(along * operation.direction.norm())
        return Redirected(along, operation.original if type(operation) is Redirected else operation)

    return _with_operations(edit, misdirect)


@checked
def ablation_control(edit: Edit) -> Edit:
    """Zero the coordinates that `edit` changes. Where it only adds, the sink is spared."""
    only_adds = all(type(step.operation) in (Add, AddKeepingNorm) for step in edit.steps.values())
    if only_adds and edit.positions == "all":
        edit = replace(edit, positions="after_first")
    return _with_operations(edit, lambda op: SetCoordinate(op.direction, 0.0), 1.0)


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
    layers: Layers | None,
) -> Edit:
    steps = {layer: Step(operation(layer)) for layer in directions.layers_or_band(layers)}
    return Edit(steps, positions, directions.origin)
