"""How much the choice of layers matters."""

import random

from interp.arguments import checked
from interp.auditing.case import Case
from interp.interventions import Edit
from interp.progress import progress
from interp.results import Sweep
from interp.selection import ACQUISITIONS


@checked
def compare_acquisitions(case: Case) -> Sweep:
    """Held-out recovery under each acquisition function, beside random layers and all layers."""
    names = progress(ACQUISITIONS, "Acquisition functions")
    found = case.selection.search_by_each(
        case.candidates, names, budget=case.budget, seed=case.seed
    )
    edits = {name: search.edit for name, search in found.items()}
    edits |= {"random layers": random_layers(case), "all layers": case.candidates}
    return case.sweep(edits, over="choice of layers")


def random_layers(case: Case) -> Edit:
    """The graft at as many layers as a search may choose, with no look at the selection items."""
    band = case.candidates.layers
    return case.candidates.at(*random.Random(case.seed).sample(band, min(case.budget, len(band))))
