"""Edits to the residual stream: what is done, at which layers, and at which positions."""

from interp.interventions.edit import Edit, Step, load_edit, resid_post
from interp.interventions.operations import (
    Add,
    AddKeepingNorm,
    AffineMap,
    Misdirect,
    Operation,
    SetCoordinate,
)
from interp.interventions.positions import LOWEST_ROLE, Positions, Role, roles_around
from interp.interventions.recipes import (
    ablate,
    ablation_control,
    add,
    graft,
    graft_subspace,
    random_control,
    ridge_map,
)

__all__ = [
    "LOWEST_ROLE",
    "Add",
    "AddKeepingNorm",
    "AffineMap",
    "Edit",
    "Misdirect",
    "Operation",
    "Positions",
    "Role",
    "SetCoordinate",
    "Step",
    "ablate",
    "ablation_control",
    "add",
    "graft",
    "graft_subspace",
    "load_edit",
    "random_control",
    "resid_post",
    "ridge_map",
    "roles_around",
]
