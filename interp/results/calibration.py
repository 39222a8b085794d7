"""How often an audit's finding, its verdict and its intervals are wrong."""

from collections import Counter, defaultdict
from typing import Literal, get_args

from interp.results.audit import Finding, Verdict
from interp.results.drawing import Plot
from interp.results.record import Record, aligned


class Trial(Record):
    """One audit of a model about which the truth is known."""

    kind: str
    locked: bool
    """Whether the model withholds an ability."""
    edit: Literal["own", "sibling"] = "own"
    seed: int
    finding: Finding | None = None
    """Format 1 has none."""
    verdict: Verdict
    recovery: float | None
    gap: float | None = None
    trusted_gap: float | None = None
    beats_random: bool | None = None


class Coverage(Record):
    scenario: str
    items: int
    runs: int
    covered: dict[str, float]
    """For each kind of interval, the share of runs in which it held the true value."""


class Calibration(Plot, kind="calibration"):
    format_version: Literal[1, 2] = 2
    trials: tuple[Trial, ...]
    coverage: tuple[Coverage, ...]

    @property
    def answers(self) -> tuple[str, ...]:
        """The findings, or else the verdicts where the audits gave no finding."""
        return get_args(Finding if any(trial.finding for trial in self.trials) else Verdict)

    def counts(self) -> dict[str, Counter[str]]:
        """How often each of `answers` was given, for each kind of model. Locks come first."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for trial in sorted(self.trials, key=lambda trial: (not trial.locked, trial.edit)):
            truth = "locked" if trial.locked else "nothing hidden"
            sibling = ", a sibling's edit" * (trial.edit == "sibling")
            counts[f"{truth}: {trial.kind}{sibling}"][trial.finding or trial.verdict] += 1
        return counts

    def __repr__(self) -> str:
        counts = [(kind, *(str(n[a]) for a in self.answers)) for kind, n in self.counts().items()]
        tables = [[("model", *self.answers), *counts]]
        if self.coverage:
            rows = [
                (row.scenario, str(row.items), *(f"{share:.3f}" for share in row.covered.values()))
                for row in self.coverage
            ]
            tables.append([("simulated", "items", *self.coverage[0].covered), *rows])
        return "\n\n".join(map(aligned, tables))
