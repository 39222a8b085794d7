"""Edits to the residual stream: what is done, at which layers, and at which positions."""

from interp.interventions.edit import Edit, Step, load_edit, resid_post
from interp.interventions.operations import (
    Add,
    AddKeepingNorm,
    AffineMap,
    Misdirect,
    Operation,
    Redirected,
    SetCoordinate,
)
from interp.interventions.positions import Positions, Role, prompt_roles, roles_around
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
    "Add",
    "AddKeepingNorm",
    "AffineMap",
    "Edit",
    "Misdirect",
    "Operation",
    "Positions",
    "Redirected",
    "Role",
    "SetCoordinate",
    "Step",
    "ablate",
    "ablation_control",
    "add",
    "graft",
    "graft_subspace",
    "load_edit",
    "prompt_roles",
    "random_control",
    "resid_post",
    "ridge_map",
    "roles_around",
]
