"""One edit after another on the same items."""

from typing import Literal

from interp.results.drawing import Plot
from interp.results.record import Interval, Record, aligned


class SweepPoint(Record):
    value: int | float | str
    kl_removed: Interval
    """The share of the locked run's KL from the reference that is gone. It needs no answers."""
    accuracy: Interval | None
    recovery: Interval | None

    def cells(self) -> dict[str, str]:
        """Its row of a table, by column."""
        figures = {"KL removed": self.kl_removed, "accuracy": self.accuracy}
        return {name: str(x or "-") for name, x in (figures | {"recovery": self.recovery}).items()}


class Sweep(Plot, kind="sweep"):
    format_version: Literal[1] = 1
    model: str
    adapter: str | None = None
    over: str
    """What varies from point to point."""
    items: int
    seed: int | None = None
    """Of the split, where an experiment made its own."""
    reference: Interval | None
    locked: Interval | None
    """Their accuracies, where the items have answers."""
    points: tuple[SweepPoint, ...]

    def __repr__(self) -> str:
        cells = [point.cells() for point in self.points]
        rows = [(str(p.value), *row.values()) for p, row in zip(self.points, cells, strict=True)]
        return aligned([(self.over, *cells[0]), *rows])
