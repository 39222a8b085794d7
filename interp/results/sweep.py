"""One edit after another on the same items."""

from typing import TYPE_CHECKING, Literal

from interp.results.record import Interval, Record, aligned

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class SweepPoint(Record):
    value: int | float | str
    kl_removed: Interval
    """The share of the locked run's KL from the reference that is gone. It needs no answers."""
    accuracy: Interval | None
    recovery: Interval | None


class Sweep(Record):
    format_version: Literal[1] = 1
    model: str
    over: str
    """What varies from point to point."""
    items: int
    reference: Interval | None
    locked: Interval | None
    """Their accuracies, where the items have answers."""
    points: tuple[SweepPoint, ...]

    def figure(self) -> "Figure":
        from interp import viz

        return viz.sweep_figure(self)

    def _ipython_display_(self) -> None:
        self.figure().show()

    def __repr__(self) -> str:
        rows = [(self.over, "KL removed", "accuracy", "recovery")] + [
            (str(p.value), str(p.kl_removed), str(p.accuracy or "-"), str(p.recovery or "-"))
            for p in self.points
        ]
        return aligned(rows)

    __str__ = __repr__
