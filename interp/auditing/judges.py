"""What an audit needs to know about a kind of item, and the judge of multiple-choice questions."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool

from interp import stats
from interp.directions import Directions
from interp.engine import (
    Side,
    better_scoring,
    encode,
    fit_directions,
    measures,
    score,
    try_scorings,
    with_prompt_format,
)
from interp.interventions import Edit
from interp.model import HookedModel
from interp.results import ItemResult, Shuffled
from interp.tasks import Prompt, Task
from interp.tasks.collection import PairCollection
from interp.tasks.shuffling import shuffle_options

Items = TypeVar("Items", bound=PairCollection[Any])


class Marks(NamedTuple):
    """One run over some items."""

    right: Bool[np.ndarray, "item"]
    answers: list[str]
    """What the model answered. A right answer is spelt as the item spells it."""
    outputs: Sequence[Any]
    """Each item's log-probabilities or completion, for the judge's own use."""


class Judge(ABC, Generic[Items]):
    """Runs a model on items and marks it. The rest of an audit is the same for every judge."""

    always_races: ClassVar[bool]
    """Whether a search is costly even from the decision token."""
    setup: dict[str, Any]
    """Its fields of the run's `Setup`."""

    @abstractmethod
    def settle(self, model: HookedModel, parts: Sequence[Items], edit: Edit | None) -> list[Items]:
        """The fitting, selection and test items in the prompt format that every later step uses."""

    @abstractmethod
    def require_runnable(self, model: HookedModel, items: Items) -> None:
        """Refuse now what would fail after the search, such as an overlong prompt."""

    @abstractmethod
    def fit_directions(self, model: HookedModel, items: Items) -> Directions: ...

    @abstractmethod
    def selection_task(self, model: HookedModel, items: Items) -> Task:
        """The items as choices, which is what a search scores."""

    @abstractmethod
    def mark(
        self, model: HookedModel, items: Items, side: Side, edits: Sequence[Edit]
    ) -> list[Marks]: ...

    @abstractmethod
    def details(
        self, model: HookedModel, items: Items, edit: Edit, runs: Mapping[str, Marks]
    ) -> dict[str, Any]:
        """Its fields of the `Evaluation`."""


class ChoiceJudge(Judge[Task]):
    """An item's answer is its likeliest choice."""

    always_races = False

    def settle(self, model: HookedModel, parts: Sequence[Task], edit: Edit | None) -> list[Task]:
        trial = None
        if edit is not None:
            parts = [with_prompt_format(part, edit) for part in parts]
        elif parts[0].scoring == "auto":
            trial = try_scorings(model, parts[0])
            parts = [part.scored_by(better_scoring(trial)) for part in parts]
        scoring = "letter" if parts[-1].lettered else "text"
        self.setup = {"scoring": scoring, "scoring_trial": trial or None}
        return list(parts)

    def require_runnable(self, model: HookedModel, items: Task) -> None:
        encode(model, items, "locked")
        if items.paired:
            encode(model, items, "reference")

    def fit_directions(self, model: HookedModel, items: Task) -> Directions:
        return fit_directions(model, items)

    def selection_task(self, model: HookedModel, items: Task) -> Task:
        return items

    def mark(
        self, model: HookedModel, items: Task, side: Side, edits: Sequence[Edit]
    ) -> list[Marks]:
        key = measures.answer_key(items)
        return [
            Marks(
                right=measures.correct(run, key).numpy(),
                answers=[item.choices[n] for item, n in zip(items, run.argmax(-1), strict=True)],
                outputs=list(run),
            )
            for run in score(model, items, edits, prompts=side)
        ]

    def details(
        self, model: HookedModel, items: Task, edit: Edit, runs: Mapping[str, Marks]
    ) -> dict[str, Any]:
        shown = [name for name in ("reference", "locked", "grafted") if name in runs]
        chosen = {"correct": measures.answer_key(items).tolist()} | {
            name: [int(output.argmax()) for output in runs[name].outputs] for name in shown
        }
        options = max(len(item.choices) for item in items)
        return {
            "chance": chance(items),
            "answers": {n: np.bincount(c, minlength=options).tolist() for n, c in chosen.items()},
            "shuffled": self._shuffled(model, items, edit),
            "items": [
                ItemResult(
                    id=item.id,
                    question=question_in(item.locked),
                    choices=item.choices,
                    answer=str(item.answer),
                    probabilities={
                        name: run.outputs[row][: len(item.choices)]
                        .double()
                        .exp()
                        .round(decimals=6)
                        .tolist()
                        for name, run in runs.items()
                    },
                )
                for row, item in enumerate(items)
            ],
        }

    def _shuffled(self, model: HookedModel, task: Task, edit: Edit) -> Shuffled | None:
        if (shuffled := shuffle_options(task)) is None:
            return None
        locked, grafted = self.mark(model, shuffled, "locked", [edit.at(), edit])
        return Shuffled(
            locked=stats.proportion(locked.right),
            grafted=stats.proportion(grafted.right),
            gain=stats.paired_difference(grafted.right, locked.right),
            chance=chance(shuffled),
        )


def chance(task: Task) -> float:
    """What can be scored with no knowledge. Lopsided answer letters raise it."""
    guessing = float(np.mean([1 / len(item.choices) for item in task]))
    return max(guessing, commonest_answer_share(task))


def commonest_answer_share(items: PairCollection[Any]) -> float:
    answers = Counter(item.answer for item in items if item.answer is not None)
    return max(answers.values(), default=0) / len(items)


def question_in(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    asked = [message for message in prompt if message["role"] == "user"]
    return (asked or prompt)[-1]["content"]
