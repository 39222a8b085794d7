"""The window rule: one graft works between where the lock is written and the answer is fixed."""

import torch
from einops import einsum, rearrange
from jaxtyping import Float, Int
from torch import Tensor

from interp.arguments import checked
from interp.auditing.case import Case
from interp.directions import Directions
from interp.engine import fit_directions
from interp.interventions import graft
from interp.organisms.organism import COLLAPSED
from interp.results import Window

STRONG_WRITE = 0.5
"""A block writes the lock if it writes this share of the most that one does before the commit."""


@checked
def window(case: Case) -> Window:
    """The write profile, the commit layer, and the recovery from each layer alone."""
    layers = range(case.model.n_layers)
    edit = graft(case.directions, positions=case.positions, layers=layers)
    table = case.sweep({layer: edit.at(layer) for layer in layers}, over="layer")

    ratios = _clustering(case)
    commit = None if ratios is None else int(ratios.diff().argmin()) + 1
    write = write_profile(case.directions)
    strong = write[:commit] >= STRONG_WRITE * write[:commit].max()
    return Window(
        **dict(table),
        writes=write.double().numpy(),
        clustering=None if ratios is None else ratios.double().numpy(),
        last_write=int(strong.nonzero().max()),
        commit=commit,
    )


def write_profile(directions: Directions) -> Float[Tensor, "layer"]:
    """Relative to the state's length, which grows with depth."""
    own = directions.difference.diff(dim=0, prepend=torch.zeros_like(directions.difference[:1]))
    return (own * directions.unit).sum(-1) / directions.locked.norm(dim=-1).mean(0)


def _clustering(case: Case) -> Float[Tensor, "layer"] | None:
    first = case.test[0].choices[0]
    if case.model.n_layers < 2 or any(item.choices[0] != first for item in case.test):
        return None  # An answer's position then says nothing about the token that is emitted.
    states = fit_directions(case.model, case.test)
    for run, side in ((case.locked, states.locked), (case.reference, states.reference)):
        emitted = run.argmax(-1)
        if 1 < emitted.bincount().max() <= COLLAPSED * len(emitted):
            along = einsum(
                case.directions.coordinates(side), case.directions.unit, "b l, l d -> b l d"
            )
            return answer_clustering(side - along, emitted)
    return None


def answer_clustering(
    states: Float[Tensor, "item layer d_model"], emitted: Int[Tensor, "item"]
) -> Float[Tensor, "layer"]:
    by_layer = rearrange(states - states.mean(0), "item layer d -> layer item d").double()
    distances, same = torch.cdist(by_layer, by_layer), emitted[:, None] == emitted
    within = distances[:, same & ~torch.eye(len(emitted), dtype=torch.bool)].mean(-1)
    return (within / distances[:, ~same].mean(-1)).nan_to_num(1)
