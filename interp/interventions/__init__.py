"""Edits to the residual stream: what is done, at which layers, and at which positions."""

from interp.interventions.edit import Edit, Step, load_edit, resid_post
from interp.interventions.operations import Add, AddKeepingNorm, Misdirect, Operation, SetCoordinate
from interp.interventions.positions import LOWEST_ROLE, Positions, Role, roles_around
from interp.interventions.recipes import ablate, ablation_control, add, graft, random_control

__all__ = [
    "LOWEST_ROLE",
    "Add",
    "AddKeepingNorm",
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
    "load_edit",
    "random_control",
    "resid_post",
    "roles_around",
]
