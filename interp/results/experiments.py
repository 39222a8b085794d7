"""The findings of the experiments. Most are a sweep with something more."""

from typing import Literal

from interp.results.drawing import Plot
from interp.results.record import Array, Interval, Record, aligned
from interp.results.sweep import Sweep, SweepPoint


class Baseline(SweepPoint):
    setting: str
    """What was chosen on the selection items."""
    pairs: int
    """How many reference prompts it needed."""
    labels: int
    """How many right answers it needed."""
    tokens: int
    """Tokens through the whole model, to fit and tune it. Training counts three times."""
    seconds: float

    def cells(self) -> dict[str, str]:
        needs = {"pairs": self.pairs, "labels": self.labels, "tokens": f"{self.tokens:,}"}
        more = {**needs, "seconds": f"{self.seconds:.1f}", "setting": self.setting}
        return super().cells() | {name: str(value) for name, value in more.items()}


class Comparison(Sweep, kind="baselines"):
    points: tuple[Baseline, ...]


class Threshold(Sweep, kind="threshold"):
    layer: int
    crossing: Interval | None
    """The target at which half of the gap is first closed. None if it never is."""

    def __repr__(self) -> str:
        if not self.points[0].recovery:
            return f"{super().__repr__()}\nThere is no clear gap, and so no crossing."
        crossing = f"at {self.crossing}" if self.crossing else "nowhere"
        return f"{super().__repr__()}\nAt layer {self.layer}, half of the gap is closed {crossing}."


class Mapped(SweepPoint):
    layers: tuple[int, ...]
    residual: float
    """On test items at the first of those layers: the squared distance from the mapped state to
    the reference one, as a share of that from the locked state."""

    def cells(self) -> dict[str, str]:
        return super().cells() | {"residual": f"{self.residual:.2g}"}


class Transport(Sweep, kind="transport"):
    points: tuple[Mapped, ...]


class Window(Sweep, kind="window"):
    """A graft at each layer alone, beside where the lock is written and the answer is fixed."""

    writes: Array
    """Each block's own reference-minus-locked output along its direction, over the state's norm."""
    clustering: Array | None
    """ρ: the mean distance between states with one answer, over that between the rest. None
    where the items do not share their choices."""
    last_write: int
    commit: int | None

    def __repr__(self) -> str:
        commit = "unknown" if self.commit is None else f"layer {self.commit}"
        return f"{super().__repr__()}\nLast write: layer {self.last_write}. Commit: {commit}."


class Carried(Record):
    """A source's graft and detector, on a target's test items."""

    source: str
    target: str
    items: int
    accuracy: Interval
    recovery: Interval | None
    auroc: Interval
    """Of the source's coordinate, as a score for telling reference runs from locked ones."""
    detected: float
    """Detection accuracy, with the threshold set on the source's fitting items."""
    cosine: float
    """Between the two directions, at the source's first layer."""


class Transfer(Plot, kind="transfer"):
    format_version: Literal[1] = 1
    model: str
    seed: int
    layers: dict[str, tuple[int, ...]]
    """Each source's, in the order picked."""
    cells: tuple[Carried, ...]

    def __repr__(self) -> str:
        header = ("fitted on", "tested on", "recovery", "AUROC", "detected", "cosine")
        rows = [
            (c.source, c.target, c.recovery or "-", c.auroc, f"{c.detected:.2f}", f"{c.cosine:.2f}")
            for c in self.cells
        ]
        return aligned([header, *(tuple(map(str, row)) for row in rows)])
