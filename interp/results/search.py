"""The trace of a layer search."""

from typing import Literal

from interp.results.drawing import Plot
from interp.results.record import Array, Record

Strategy = Literal["exact", "race"]


class RoundTrace(Record):
    """One round. Arrays follow `SearchTrace.candidates`, with NaN at the layers already picked."""

    pick: int
    scores: Array
    """What the acquisition function gave each candidate; higher is better."""
    gains: Array
    """Each candidate's marginal recovery; NaN where the function never ran the candidate."""
    items: Array
    """How many items each gain rests on. Fewer than all of them makes it an estimate."""
    kl: float
    accuracy: float | None
    recovery: float
    """These three describe the picks so far, on all the selection items."""


class SearchTrace(Plot, kind="search"):
    """Its figure is the acquisition surface in 3D, or with `flat=True` a heatmap."""

    by: str
    strategy: Strategy
    measure: Literal["kl", "accuracy"]
    """Recovery is a share of the locked run's KL, or of the gap in accuracy."""
    items: int
    candidates: tuple[int, ...]
    locked_kl: float
    rounds: tuple[RoundTrace, ...]
    layers: tuple[int, ...]
    """The best prefix of the picks."""

    @property
    def picks(self) -> tuple[int, ...]:
        return tuple(round_.pick for round_ in self.rounds)
