"""How many pairs a graft's direction needs."""

from collections.abc import Iterable

from interp.arguments import Count, checked
from interp.auditing.case import Case
from interp.results import Sweep
from interp.selection.sweeps import grafts_by_pairs


@checked
def pairs_needed(case: Case, counts: Iterable[Count] | None = None) -> Sweep:
    """`sweep_pairs` on the test items, with a search for each graft's own layers.

    Args:
        counts: How many of the first pairs to fit on. By default 1, 2, 5, 10 and so on, and all.
    """
    grafts = grafts_by_pairs(case.directions, counts, None, case.positions)
    return case.sweep({n: case.search(edit).edit for n, edit in grafts.items()}, over="pairs")
