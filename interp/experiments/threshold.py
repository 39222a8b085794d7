"""How much a graft needs: how far the coordinate must move, and how many pairs."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from interp import stats
from interp.auditing.case import Case
from interp.engine import measures
from interp.interventions import graft
from interp.results import Interval, Sweep, Threshold
from interp.selection.sweeps import TARGET, counts_up_to, part_way

FRACTIONS = tuple(eighths / 8 for eighths in range(-2, 13))


def threshold(case: Case, fractions: Iterable[float] = FRACTIONS) -> Threshold:
    """Set the coordinate at the graft's first layer from the locked mean to past the reference."""
    layer, targets = case.graft.picks[0], sorted(set(map(float, fractions)))
    runs = case.score([part_way(case.candidates.at(layer), case.directions, t) for t in targets])
    table = case.tabulate(dict(zip(targets, runs, strict=True)), over=TARGET)

    answers = measures.answer_key(case.test)
    hits = [measures.correct(run, answers).numpy() for run in (case.reference, case.locked, *runs)]
    halfway = (hits[0].mean() + hits[1].mean()) / 2
    crossing = None
    if table.points[0].recovery and max(run.mean() for run in hits[2:]) >= halfway:
        crossing = Interval.of(
            stats.bootstrap(
                lambda top, bottom, *curve: first_reaching(
                    np.array(targets), np.array(curve), (top + bottom) / 2
                ),
                *hits,
            )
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


def pairs_needed(case: Case, counts: Iterable[int] | None = None) -> Sweep:
    """Grafts fitted on only the first few pairs. Each gets its own search for layers."""
    edits = {
        int(n): case.search(graft(case.directions.first(n), positions=case.positions)).edit
        for n in (counts_up_to(len(case.fit)) if counts is None else counts)
    }
    return case.sweep(edits, over="pairs")
