"""Successive halving: every layer is tried on a few items, and only the best on the rest."""

from math import sqrt

SURVIVORS = (5, 2)
"""How many candidates go on from the first stage and from the second."""


def cuts(n_items: int) -> tuple[int, int]:
    """The numbers of items in the first two stages. The last takes them all."""
    first = max(2, round(sqrt(n_items) / 2))
    return first, round(sqrt(first * n_items))
