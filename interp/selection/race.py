"""Racing: try every layer on a few items, and only the best on the rest."""

from collections.abc import Sequence
from math import sqrt

from interp.results import Strategy

SURVIVORS = (5, 2)
"""How many candidates go on from the first heat and from the second."""


def cuts(n_items: int, strategy: Strategy) -> Sequence[int]:
    """The numbers of items in the heats before the final, which takes them all."""
    if strategy == "exact":
        return ()
    first = max(2, round(sqrt(n_items) / 2))
    return first, round(sqrt(first * n_items))
