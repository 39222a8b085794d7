"""How a model organism was made, and what its self-check found: `organism.json`."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from interp.results.drawing import Result
from interp.results.record import Interval, aligned

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class OrganismRecord(Result, kind="organism"):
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
    others: dict[str, Interval] = Field(default_factory=dict)
    """Accuracy under the further prompts that this kind of lock is checked on."""
    locked_answers: tuple[int, ...]
    """How often the locked run chose each option, by position. Empty for a free-form task."""
    faults: tuple[str, ...]

    def figure(self) -> "Figure":
        """The self-check's accuracies, the locked run's answers, and the training loss."""
        return self._view("figure")

    @property
    def accuracies(self) -> dict[str, Interval]:
        runs = {"before training": self.base, "reference": self.reference, "locked": self.locked}
        return runs | self.others

    def __repr__(self) -> str:
        rows = [(name, str(accuracy)) for name, accuracy in self.accuracies.items()]
        if self.locked_answers:
            rows.append(("locked answers", ", ".join(map(str, self.locked_answers))))
        title = f"{self.kind} lock on {self.model}, checked on held-out questions"
        return "\n".join([title, aligned(rows), *self.faults])
