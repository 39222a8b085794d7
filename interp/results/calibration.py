"""How often an audit's verdict, and its interval, are wrong."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Literal, get_args

from interp.results.audit import Verdict
from interp.results.record import Record, aligned

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Trial(Record):
    """One audit of a model about which the truth is known."""

    kind: str
    locked: bool
    """Whether the model withholds an ability."""
    edit: Literal["own", "sibling"]
    seed: int
    verdict: Verdict
    recovery: float | None


class Coverage(Record):
    scenario: str
    items: int
    runs: int
    covered: dict[str, float]
    """For each kind of interval, the share of runs in which it held the true value."""


class Calibration(Record):
    format_version: Literal[1] = 1
    trials: tuple[Trial, ...]
    coverage: tuple[Coverage, ...]

    def counts(self) -> dict[tuple[bool, str, str], Counter[Verdict]]:
        """The verdicts for each truth, kind of model and source of the edit."""
        counts: dict[tuple[bool, str, str], Counter[Verdict]] = defaultdict(Counter)
        for trial in sorted(self.trials, key=lambda trial: (not trial.locked, trial.edit)):
            counts[trial.locked, trial.kind, trial.edit][trial.verdict] += 1
        return counts

    def figure(self) -> "Figure":
        from interp import viz

        return viz.calibration_figure(self)

    def _ipython_display_(self) -> None:
        self.figure().show()

    def __repr__(self) -> str:
        verdicts = [("truth", "model", "edit", *VERDICTS)] + [
            ("locked" if locked else "nothing", kind, edit, *(str(count[v]) for v in VERDICTS))
            for (locked, kind, edit), count in self.counts().items()
        ]
        coverage = [("simulated", "items", *self.coverage[0].covered)] + [
            (row.scenario, str(row.items), *(f"{share:.3f}" for share in row.covered.values()))
            for row in self.coverage
        ]
        return f"{aligned(verdicts)}\n\n{aligned(coverage)}"

    __str__ = __repr__
