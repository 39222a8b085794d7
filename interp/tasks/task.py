"""Multiple-choice items, which can be formatted again where they came from plain questions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self, TypeVar, get_args

from interp.arguments import checked
from interp.errors import InterpError
from interp.tasks.collection import PairCollection
from interp.tasks.identity import Identity
from interp.tasks.item import Item
from interp.tasks.lazy import Lazy, take
from interp.tasks.prompt_format import PromptFormat, Question, Scoring

Entry = TypeVar("Entry", Item, Question)


class _PlainSet(NamedTuple):
    """What a task was formatted from, kept so that it can be formatted again."""

    questions: Sequence[Question]
    prompt_format: PromptFormat
    scoring: Scoring


class Task(PairCollection[Item]):
    """Items with distinct ids. Build one from your own items, or call `read_task`."""

    _holds, _read_by = Item, "read_task"
    _plain: _PlainSet | None = None

    @classmethod
    def from_questions(
        cls,
        questions: Iterable[Question],
        prompt_format: PromptFormat,
        *,
        scoring: Scoring = "auto",
        name: str = "task",
    ) -> Self:
        """Format plain questions as pairs of prompts."""
        if scoring not in get_args(Scoring):
            raise InterpError(f"unknown scoring {scoring!r}; use auto, letter or text")
        item = partial(prompt_format.item, scoring=scoring)
        if isinstance(questions, Lazy):
            task = cls(Lazy(item, questions), name=name)
        else:
            task = cls(map(item, questions := tuple(questions)), name=name)
        task._plain = _PlainSet(questions, prompt_format, scoring)
        return task

    @classmethod
    @checked
    def joined(cls, tasks: Sequence["Task"]) -> "Task":
        """Several tasks as one. Each id gains its task's number."""
        if len(tasks) == 1:
            return tasks[0]
        name = " + ".join(task.name for task in tasks)
        sets = [task._plain for task in tasks if task._plain]
        if len(sets) == len(tasks) and len({plain[1:] for plain in sets}) == 1:
            questions = _numbered([plain.questions for plain in sets])
            return cls.from_questions(
                questions, sets[0].prompt_format, scoring=sets[0].scoring, name=name
            )
        return cls(_numbered(tasks), name=name)

    @property
    def labelled(self) -> bool:
        """Whether every item has an answer."""
        return all(item.answer is not None for item in self)

    @property
    def scoring(self) -> Scoring | None:
        """How a plain question set is formatted; None where the prompts came ready-made."""
        return None if self._plain is None else self._plain.scoring

    @property
    def lettered(self) -> bool:
        """Whether the choices are labels of options in the prompt, such as A or (2)."""
        labels = (choice.strip(" ().") for item in self for choice in item.choices)
        return self.scoring != "text" and all(len(label) == 1 for label in labels)

    @checked
    def scored_by(self, scoring: Scoring) -> "Task":
        """The same questions in another form. Ready-made prompts are left as they are."""
        if self._plain is None or scoring == self.scoring:
            return self
        return self._formatted(self._plain._replace(scoring=scoring))

    @property
    def prompt_format(self) -> PromptFormat:
        """What sets a plain question set's two prompts apart."""
        return self._plain_set.prompt_format

    @checked
    def reformatted(self, prompt_format: PromptFormat) -> "Task":
        """The same plain questions under another password, cue or pair of system prompts."""
        return self._formatted(self._plain_set._replace(prompt_format=prompt_format))

    def _facts(self) -> list[str]:
        facts = [f"scoring={self.scoring!r}"] if self.scoring else []
        return facts + ([] if self.labelled else ["unlabelled"]) + super()._facts()

    def _part(self, positions: Sequence[int]) -> Self:
        part = super()._part(positions)
        if self._plain is not None:
            part._plain = self._plain._replace(questions=take(self._plain.questions, positions))
        return part

    def _formatted(self, plain: _PlainSet) -> "Task":
        task = Task.from_questions(*plain[:2], scoring=plain.scoring, name=self.name)
        task._whole = self._whole
        return task

    @property
    def _plain_set(self) -> _PlainSet:
        if self._plain is None:
            raise InterpError(
                f"{self.name}: its prompts are ready-made, and this needs to format them anew; give"
                " a plain question set"
            )
        return self._plain

    def _identify(self) -> Iterable[Identity]:
        return (asked.identity for asked in (self._plain.questions if self._plain else self))


def _numbered(parts: Sequence[Iterable[Entry]]) -> list[Entry]:
    return [replace(one, id=f"{n}:{one.id}") for n, part in enumerate(parts, 1) for one in part]
