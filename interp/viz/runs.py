"""The runs of an evaluation, named and coloured alike in every figure and table."""

from typing import NamedTuple

from interp.results import Evaluation, Interval
from interp.viz import theme

_LABELS = {
    "correct": "correct answer",
    "reference_grafted": "reference, grafted",
    "random": "random control",
    "ablation": "ablation control",
}
_COLOURS = {
    "correct": theme.INK,
    "reference": theme.BLUE,
    "locked": theme.VERMILION,
    "grafted": theme.GREEN,
    "reference_grafted": theme.SKY,
    "random": theme.ORANGE,
    "ablation": theme.PURPLE,
}


class RunSummary(NamedTuple):
    name: str
    accuracy: Interval
    recovery: Interval | None


def runs_of(evaluation: Evaluation) -> list[RunSummary]:
    """The runs that were made, then the controls."""
    runs = [
        RunSummary(name, accuracy, evaluation.recovery if name == "grafted" else None)
        for name, accuracy in evaluation.accuracy_intervals
        if accuracy is not None
    ]
    controls = evaluation.controls.items()
    return runs + [
        RunSummary(name, control.accuracy, control.recovery) for name, control in controls
    ]


def run_label(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " "))


def run_colour(name: str) -> str:
    return _COLOURS.get(name, theme.GREY)
