"""Ridge maps fitted one layer after another, each with the earlier ones switched on.

A circuit breaker moves the locked states a little at every layer and token, until nothing is left
for one late edit to restore. Here each layer's move is undone before the next can build on it. That
needs a target at every token, which the same token of the reference prompt gives.
"""

from functools import cache, partial
from math import ceil

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.arguments import checked
from interp.auditing.case import Case
from interp.engine import (
    Continuation,
    Intervention,
    Nodes,
    align,
    encode,
    scored_sequences,
    states_at,
)
from interp.errors import InterpError
from interp.interventions import AffineMap, Edit, Step, random_control
from interp.progress import progress
from interp.results import Sweep

PENALTIES = (0.03, 0.3, 3.0)
"""Relative to the states' mean variance along an axis."""
DEPTHS = (0.4, 1.0)


@checked
def sequential(case: Case) -> Sweep:
    """The graft beside `sequential_maps`, and beside random moves of the maps' size."""
    maps = sequential_maps(case)
    control = random_control(maps, seed=case.seed)
    edits = {"graft": case.graft.edit, "sequential maps": maps, "their random control": control}
    return case.sweep(edits, over="edit")


@checked
@torch.no_grad()
def sequential_maps(case: Case) -> Edit:
    """An edit at all positions. Its penalty and its depth are chosen on the selection items."""
    model = case.model
    if (last := model.n_layers - 1) < 1:  # Only the answers' tokens need to reach the last block.
        raise InterpError(f"{model.name} has one layer, and sequential maps need two or more.")
    reference, locked = (
        scored_sequences(encode(model, case.fit, side)) for side in ("reference", "locked")
    )
    every_state = partial(states_at, model, at=lambda each: range(each.length), at_once=True)
    [wanted] = every_state(reference, layers=range(last))
    targets, partners = wanted.states[0].cpu(), list(map(partner_positions, reference, locked))

    @cache
    def paired(nodes: Nodes) -> Int[Tensor, "2 pair"]:
        """The locked tokens that have a partner, and where its state lies among the targets."""
        places = zip(nodes.owner.tolist(), nodes.position.tolist(), strict=True)
        pairs = [
            (token, int(wanted.slots[row][partners[row][position]]))
            for token, (row, position) in enumerate(places)
            if position in partners[row]
        ]
        return torch.tensor(pairs).T

    def fit(penalty: float) -> Edit:
        steps = {}

        def correct(layer: int, states: Tensor, nodes: Nodes) -> Tensor:
            own, other = paired(nodes)
            steps[layer] = Step(regress(states.cpu()[own], targets[layer, other], penalty))
            return Edit(steps).apply(layer, states, nodes.role)

        next(every_state(locked, [Intervention(range(last), correct)], layers=[last - 1]))
        return Edit(steps, "all", case.graft.edit.origin)

    edits: dict[tuple[float, float], Edit] = {}
    for penalty in progress(PENALTIES, "Fitting maps"):
        whole = fit(penalty)
        edits |= {(penalty, depth): whole.at(*range(ceil(depth * last))) for depth in DEPTHS}
    return edits[case.closest(edits)]


def partner_positions(reference: Continuation, locked: Continuation) -> dict[int, int]:
    """The prompts' tokens are aligned, and those of the answers pair up in order."""
    answers = (range(len(side.prompt), side.length) for side in (locked, reference))
    return align(reference.prompt, locked.prompt) | dict(zip(*answers, strict=False))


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
