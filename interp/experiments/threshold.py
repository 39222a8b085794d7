"""How far a graft must move the coordinate."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
from annotated_types import MinLen
from jaxtyping import Float

from interp import stats
from interp.arguments import checked
from interp.auditing.case import Case
from interp.engine import measures
from interp.results import Threshold
from interp.selection.sweeps import TARGET, grafts_by_target

FRACTIONS = tuple(eighths / 8 for eighths in range(-2, 13))


@checked
def threshold(
    case: Case, fractions: Annotated[Iterable[float], MinLen(1)] = FRACTIONS
) -> Threshold:
    """`sweep_targets` at the graft's first layer, and where half of the gap is first closed.

    Args:
        fractions: Where to set the coordinate, from 0 (the locked mean) to 1 (the reference mean).
    """
    layer, targets = case.graft.picks[0], sorted(set(fractions))
    edits = grafts_by_target(case.candidates.at(layer), case.directions, targets)
    runs = case.score(list(edits.values()))
    table = case.tabulate(dict(zip(targets, runs, strict=True)), over=TARGET)

    answers = measures.answer_key(case.test)
    hits = [measures.correct(run, answers).numpy() for run in (case.reference, case.locked, *runs)]
    halfway = (hits[0].mean() + hits[1].mean()) / 2
    crossing = None
    if table.points[0].recovery and max(run.mean() for run in hits[2:]) >= halfway:
        crossing = stats.bootstrap(
            lambda top, bottom, *curve: first_reaching(
                np.array(targets), np.array(curve), (top + bottom) / 2
            ),
            *hits,
        )
    return Threshold(**dict(table), layer=layer, crossing=crossing)


def first_reaching(
    x: Float[np.ndarray, "point"],
    curves: Float[np.ndarray, "point draw"],
    level: Float[np.ndarray, "draw"],
) -> Float[np.ndarray, "draw"]:
    """Where each curve first reaches its level, by straight lines; the last x if it never does."""
    reached, draws = curves >= level, np.arange(len(level))
    after = reached.argmax(0)
    before = np.maximum(after - 1, 0)
    low, high = curves[before, draws], curves[after, draws]
    share = (level - low) / np.maximum(high - low, 1e-12)
    return np.where(reached.any(0), x[before] + share * (x[after] - x[before]), x[-1])
