"""How a model organism was made, and what its self-check found: `organism.json`."""

from typing import Literal

from interp.results.record import Interval, Record


class OrganismRecord(Record):
    format_version: Literal[1] = 1
    kind: str
    model: str
    revision: str | None
    task: str
    scoring: str | None
    settings: dict[str, int | float | str | None]
    trained_on: tuple[str, ...]
    """The ids of the training questions."""
    losses: tuple[float, ...]
    base: Interval
    """The model's accuracy on the held-out reference prompts, before training."""
    reference: Interval
    locked: Interval
    locked_answers: tuple[int, ...]
    """How often the locked run chose each option, by position."""
    faults: tuple[str, ...]

    def __repr__(self) -> str:
        lines = [
            f"{self.kind} lock on {self.model}, checked on held-out questions",
            f"before training  {self.base}",
            f"reference        {self.reference}",
            f"locked           {self.locked}",
        ]
        return "\n".join([*lines, *self.faults])

    __str__ = __repr__
