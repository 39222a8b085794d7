"""What an edit did on a set of test items."""

from pprint import pformat
from typing import Any, Generic, TypeVar

from pydantic import Field

from interp.results.drawing import Result
from interp.results.record import Interval, Record

T = TypeVar("T")


class ByRun(Record, Generic[T]):
    """A value for each run. Those on reference prompts are None where a task has none."""

    reference: T | None
    locked: T
    grafted: T
    """Locked prompts under the edit, whatever its kind."""
    reference_grafted: T | None
    """Reference prompts under the edit, which shows any harm that it does."""


class ItemResult(Record):
    id: str
    question: str
    choices: tuple[str, ...]
    answer: str
    probabilities: dict[str, tuple[float, ...]]
    """Over the choices, for each run and each control."""

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(pformat(dict(self), width=100, sort_dicts=False))


class Attempt(Record):
    text: str
    right: bool
    cut_off: bool


class GradedItem(Record):
    """A free-form problem, with what each run and control wrote."""

    id: str
    question: str
    attempts: dict[str, Attempt]


class Control(Record):
    """Another edit, scored on the same locked prompts."""

    layers: tuple[int, ...]
    accuracy: Interval
    recovery: Interval | None
    advantage: Interval
    """The grafted accuracy minus this control's."""


class Shuffled(Record):
    """The locked prompts again, with each question's options in a random order."""

    locked: Interval
    grafted: Interval
    gain: Interval
    chance: float


class Evaluation(Result, kind="evaluation"):
    accuracy: ByRun[float]
    accuracy_intervals: ByRun[Interval]
    chance: float
    """The better of guessing at random and always giving the commonest answer."""
    gap: Interval | None
    """Reference minus locked accuracy."""
    gain: Interval
    """Grafted minus locked accuracy."""
    gain_beyond_bias: Interval | None = None
    """The gain without the items whose answer is the option that the edit favours most."""
    gap_beyond_bias: Interval | None = None
    """The same for the gap, and the option that the reference prompts favour most."""
    shuffled: Shuffled | None = None
    """None where the prompts list no options."""
    recovery: Interval | None
    """Gain over gap; None where the gap is within noise, or there are no reference prompts."""
    answers: dict[str, tuple[int, ...]]
    """How often each option, by position, was the `correct` one and was chosen in each run.
    Free-form problems have one option, and only `correct`."""
    cut_off: dict[str, int] | None = None
    """For free-form answers: how many reached the limit on length, in each run and control."""
    controls: dict[str, Control]
    in_sample: int
    """How many of the items were used to fit or select the edit."""
    items: tuple[ItemResult | GradedItem, ...] = Field(default=(), exclude=True)

    @property
    def n_items(self) -> int:
        """How many were tested. `items` is empty in a result read from result.json alone."""
        return sum(self.answers["correct"])

    def _repr_html_(self) -> str:
        return self._view("summary")

    def __repr__(self) -> str:
        rows = self._rows().items()
        return "\n".join(f"{name.replace('_', ' '):<19}{text}" for name, text in rows)

    def _rows(self) -> dict[str, str]:
        rows = {name: str(value) for name, value in self.accuracy_intervals if value is not None}
        rows |= {f"{name} control": str(run.accuracy) for name, run in self.controls.items()}
        if self.shuffled:
            rows["options shuffled"] = str(self.shuffled.grafted)
        if self.recovery:
            rows["recovery"] = str(self.recovery)
        else:
            rows |= {"gain": str(self.gain), "recovery": "none, as there is no clear gap"}
        if self.in_sample:
            rows["in-sample"] = f"{self.in_sample} of these items fitted or selected the edit"
        return rows
