"""Richer maps from the locked state to the reference one: subspaces, and a ridge regression."""

from collections.abc import Iterable

from interp.arguments import Count, checked
from interp.auditing.case import Case
from interp.directions import Directions
from interp.engine import fit_directions
from interp.interventions import Edit, graft_subspace, ridge_map
from interp.progress import progress
from interp.results import Mapped, Transport

RANKS = (2, 4, 8, 16)
PENALTIES = (0.1, 1.0, 10.0)


@checked
def transport(case: Case, ranks: Iterable[Count] | None = None) -> Transport:
    """Each map gets its own search for layers, and the ridge's penalty is chosen likewise.

    Args:
        ranks: Of the subspaces to graft. By default 2, 4, 8 and 16, as far as there are pairs.
    """
    directions, positions = case.directions, case.positions
    ranks = [rank for rank in RANKS if rank <= len(case.fit)] if ranks is None else ranks
    edits = {"graft": case.graft.edit}
    for rank in progress(ranks, "Subspaces"):
        edits[f"rank {rank}"] = case.search(
            graft_subspace(directions, rank, positions=positions)
        ).edit
    ridges = {p: case.search(ridge_map(directions, p, positions=positions)).edit for p in PENALTIES}
    edits["ridge"] = ridges[case.closest(ridges)]

    table, states = case.sweep(edits, over="map"), fit_directions(case.model, case.test)
    points = (
        Mapped(**dict(point), layers=edit.layers, residual=residual(edit, states))
        for point, edit in zip(table.points, edits.values(), strict=True)
    )
    return Transport.model_validate(dict(table) | {"points": tuple(points)})


def residual(edit: Edit, states: Directions) -> float:
    """At the edit's lowest layer only: above it, the states have already been moved."""
    layer = edit.layers[0]
    reference, locked = states.reference[:, layer], states.locked[:, layer]
    before, after = locked - reference, edit.steps[layer].operation(locked) - reference
    return float(after.square().sum() / before.square().sum().clamp(min=1e-12))
