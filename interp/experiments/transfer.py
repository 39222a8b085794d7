"""Carry one case's graft, and its coordinate as a detector, over to other cases."""

from collections.abc import Mapping

import torch

from interp import stats
from interp.arguments import checked
from interp.auditing.case import Case
from interp.engine import fit_directions, measures
from interp.errors import InterpError
from interp.progress import progress
from interp.results import Carried, Transfer


@checked
def transfer(cases: Mapping[str, Case]) -> Transfer:
    """Fit on each case and test on each. They may differ in data set, in adapter, or in both.

    Test items that fitted or selected any of the grafts are left out.
    """
    if not cases:
        raise InterpError("There is nothing to transfer; give at least one case.")
    edits = {name: case.graft.edit for name, case in cases.items()}
    seen = {key for case in cases.values() for key in case.graft.edit.origin.seen}
    cells = []
    for target, case in progress(cases.items(), "Transferring"):
        rows = case.test.unseen(seen)
        if not rows:
            raise InterpError(f"Every test item of {target} fitted a graft; use one seed for all.")
        test = case.test.take(rows)
        runs = torch.stack([case.reference, case.locked, *case.score(list(edits.values()))])
        reference, locked, *edited = measures.correct(runs[:, rows], measures.answer_key(test))
        states = fit_directions(case.model, test)

        for (source, fitted), hits in zip(cases.items(), edited, strict=True):
            layer, directions = fitted.graft.picks[0], fitted.directions
            unit = directions.unit[layer]
            midpoint = directions.target[layer] - directions.distance[layer] / 2
            above, below = (
                s[:, layer] @ unit - midpoint for s in (states.reference, states.locked)
            )
            recovery = stats.recovery(reference.numpy(), locked.numpy(), hits.numpy())
            cells.append(
                Carried(
                    source=source,
                    target=target,
                    items=len(rows),
                    accuracy=stats.proportion(hits.numpy()),
                    recovery=recovery,
                    auroc=stats.auroc(above.numpy(), below.numpy()),
                    detected=float(torch.cat([above > 0, below <= 0]).double().mean()),
                    cosine=float(unit @ case.directions.unit[layer]),
                )
            )
    first = next(iter(cases.values()))
    layers = {name: tuple(case.graft.layers) for name, case in cases.items()}
    return Transfer(model=first.model.name, seed=first.seed, layers=layers, cells=tuple(cells))
