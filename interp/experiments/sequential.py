"""Ridge maps fitted one layer after another, each with the earlier ones switched on.

A circuit breaker moves the locked states a little at every layer and token, until nothing is left
for one late edit to restore. Here each layer's move is undone before the next can build on it. That
needs a target at every token, which the same token of the reference prompt gives.
"""

from math import ceil

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.auditing.case import Case
from interp.engine.routing import fast_runner, make_batch
from interp.engine.scoring import encode
from interp.engine.tree import TokenTree
from interp.errors import InterpError
from interp.interventions import AffineMap, Edit, Step, random_control
from interp.model.encoding import shared_length
from interp.progress import progress
from interp.results import Sweep

PENALTIES = (0.03, 0.3, 3.0)
"""Relative to the states' mean variance along an axis."""
DEPTHS = (0.4, 1.0)


def sequential(case: Case) -> Sweep:
    """The graft beside `sequential_maps`, and beside random moves of the maps' size."""
    maps = sequential_maps(case)
    control = random_control(maps, seed=case.seed)
    edits = {"graft": case.graft.edit, "sequential maps": maps, "their random control": control}
    return case.sweep(edits, over="edit")


@torch.no_grad()
def sequential_maps(case: Case) -> Edit:
    """An edit at all positions. Its penalty and its depth are chosen on the selection items."""
    model = case.model
    if model.active_edits or fast_runner(model) is None or model.n_layers < 2:
        raise InterpError(
            "Fitting layer by layer needs the fast path: a Hugging Face model with no hooks or "
            "edits on it."
        )
    # One batch each, since a layer's map needs all of its states before the pass can go on.
    reference, locked = (
        make_batch(model, encode(model, case.fit, side)) for side in ("reference", "locked")
    )
    partners = align(locked.choices.tree, reference.choices.tree)
    last = model.n_layers - 1  # Only the answers' tokens reach it.
    targets: dict[int, Tensor] = {}

    def keep(layer: int, states: Tensor, _: Tensor) -> Tensor:
        if layer < last:
            targets[layer] = states.cpu()[partners]
        return states

    def fit(penalty: float) -> Edit:
        steps = {}

        def correct(layer: int, states: Tensor, nodes: Tensor) -> Tensor:
            if layer < last:
                steps[layer] = Step(regress(states.cpu(), targets[layer], penalty))
            return Edit(steps).apply(layer, states, locked.choices.tree.role[nodes])

        locked.visit(correct)
        return Edit(steps, "all", case.graft.edit.origin)

    reference.visit(keep)
    edits: dict[tuple[float, float], Edit] = {}
    for penalty in progress(PENALTIES, "Fitting maps"):
        whole = fit(penalty)
        edits |= {(penalty, depth): whole.at(*range(ceil(depth * last))) for depth in DEPTHS}
    return edits[case.closest(edits)]


def align(locked: TokenTree, reference: TokenTree) -> Int[Tensor, "node"]:
    """Each locked token's partner: by position in a shared opening, and then from the end."""
    partners = torch.empty(len(locked), dtype=torch.long)
    for own, other in zip(locked.paths, reference.paths, strict=True):
        opening = shared_length(locked.token[own].tolist(), reference.token[other].tolist())
        from_end = (torch.arange(len(own)) + len(other) - len(own)).clamp(min=0)
        places = torch.cat([torch.arange(opening), from_end[opening:]])
        partners[own] = torch.tensor(other)[places]
    return partners


def regress(
    states: Float[Tensor, "token d_model"], targets: Float[Tensor, "token d_model"], penalty: float
) -> AffineMap:
    """The ridge map from states to targets."""
    states, moves = states.double(), targets.double() - states.double()
    # Or the attention sink, whose state is many times longer, would decide the fit.
    weights = 1 / targets.double().norm(dim=-1, keepdim=True).clamp(min=1e-12)
    shares = weights.square() / weights.square().sum()
    centre, shift = (shares * states).sum(0), (shares * moves).sum(0)
    left, singular, read = torch.linalg.svd((states - centre) * weights, full_matrices=False)
    ridge = penalty * singular.square().sum() / states.shape[-1]
    gains = singular / (singular.square() + ridge).clamp(min=1e-30)
    write = gains[:, None] * (left.T @ ((moves - shift) * weights))
    return AffineMap(*(part.float() for part in (shift, centre, read, write)))
