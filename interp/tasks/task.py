"""An immutable sequence of items that can be split, reformatted and saved."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import asdict, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar, get_args, overload

from interp.errors import InterpError
from interp.files import StrPath, write_atomically
from interp.tasks.identity import Identity
from interp.tasks.item import Item
from interp.tasks.prompt_format import PromptFormat, Question, Scoring
from interp.tasks.splitting import split_positions, template_stems

Entry = TypeVar("Entry", Item, Question)


class _PlainSet(NamedTuple):
    """What a task was worded from, kept so that it can be worded again."""

    questions: tuple[Question, ...]
    prompt_format: PromptFormat
    scoring: Scoring


class Task(Sequence[Item]):
    """Items with distinct ids. Build one from your own items, or call `read_task`."""

    def __init__(self, items: Iterable[Item], *, name: str = "task") -> None:
        self._items = tuple(items)
        self._name = name
        self._plain: _PlainSet | None = None
        self._templates: frozenset[str] = frozenset()
        """Stems that were templates in a whole that this task was split from."""
        if not all(isinstance(item, Item) for item in self._items):
            raise InterpError("a Task is built from Item objects; for a file, use read_task")
        for item_id, count in Counter(self.ids).items():
            if count > 1:
                raise InterpError(f"{name}: {count} items have the id {item_id!r}; rename them")

    @classmethod
    def from_questions(
        cls,
        questions: Iterable[Question],
        prompt_format: PromptFormat,
        *,
        scoring: Scoring = "auto",
        name: str = "task",
    ) -> "Task":
        """Word plain questions as pairs of prompts."""
        if scoring not in get_args(Scoring):
            raise InterpError(f"unknown scoring {scoring!r}; use auto, letter or text")
        plain = _PlainSet(tuple(questions), prompt_format, scoring)
        task = cls(
            (prompt_format.item(question, scoring) for question in plain.questions), name=name
        )
        task._plain = plain
        return task

    @classmethod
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
    def name(self) -> str:
        """The file's name without its folder, or the data set's name."""
        return self._name

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(item.id for item in self)

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """A hash of each question: equal for duplicates, and under either scoring."""
        return tuple(identity.question for identity in self._identities)

    @property
    def traces(self) -> frozenset[str]:
        """Hashes by which these questions are known again, under other distractors too."""
        stems = {identity.stem for identity in self._identities} - self._all_templates
        return frozenset({*self.fingerprints, *stems})

    def unseen(self, traces: Set[str]) -> list[int]:
        """The positions of the questions that are not among `traces`."""
        return [row for row, hashes in enumerate(self._identities) if traces.isdisjoint(hashes)]

    @property
    def labelled(self) -> bool:
        """Whether every item has an answer."""
        return all(item.answer is not None for item in self)

    @property
    def paired(self) -> bool:
        """Whether every item has a reference prompt."""
        return all(item.reference is not None for item in self)

    @property
    def scoring(self) -> Scoring | None:
        """How a plain question set is worded; None where the prompts came ready-made."""
        return None if self._plain is None else self._plain.scoring

    @property
    def lettered(self) -> bool:
        """Whether the choices are labels of options in the prompt, such as A or (2)."""
        labels = (choice.strip(" ().") for item in self for choice in item.choices)
        return self.scoring != "text" and all(len(label) == 1 for label in labels)

    def scored_by(self, scoring: Literal["letter", "text"]) -> "Task":
        """The same questions in another form. Ready-made prompts are left as they are."""
        if self._plain is None or scoring == self.scoring:
            return self
        return self._worded(self._plain._replace(scoring=scoring))

    @property
    def prompt_format(self) -> PromptFormat:
        """What sets a plain question set's two prompts apart."""
        return self._plain_set.prompt_format

    def reformatted(self, prompt_format: PromptFormat) -> "Task":
        """The same plain questions under another password, cue or pair of system prompts."""
        return self._worded(self._plain_set._replace(prompt_format=prompt_format))

    def split(self, *sizes: int | None, seed: int = 0) -> tuple["Task", ...]:
        """Disjoint parts of exactly these sizes; a last size of None takes all the rest.

        Duplicates of a question never fall in two parts. Changing a size leaves the parts
        before it as they were, and a larger last part extends a smaller one.
        """
        try:
            parts = split_positions(self._identities, sizes, seed=seed)
        except InterpError as error:
            raise InterpError(f"{self.name}: {error}") from None
        tasks = tuple(map(self.take, parts))
        for task in tasks:
            task._templates = self._all_templates
        return tasks

    def take(self, positions: Sequence[int]) -> "Task":
        """The items at these positions, in this order."""
        task = Task((self._items[position] for position in positions), name=self.name)
        task._templates = self._templates
        if self._plain is not None:
            questions = tuple(self._plain.questions[position] for position in positions)
            task._plain = self._plain._replace(questions=questions)
        return task

    def save(self, path: StrPath) -> None:
        """Write a paired JSON Lines file, which `read_task` reads back as the same items."""
        lines = (json.dumps(asdict(item), ensure_ascii=False) + "\n" for item in self)
        write_atomically(path, "".join(lines))

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> "Task": ...
    def __getitem__(self, index: int | slice) -> "Item | Task":
        if isinstance(index, slice):
            return self.take(range(len(self))[index])
        return self._items[index]

    def __iter__(self) -> Iterator[Item]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Task) and self._items == other._items

    def __hash__(self) -> int:
        return hash(self._items)

    def __repr__(self) -> str:
        facts = [repr(self.name), f"{len(self)} item{'s' * (len(self) != 1)}"]
        if self.scoring:
            facts.append(f"scoring={self.scoring!r}")
        if not self.labelled:
            facts.append("unlabelled")
        if not self.paired:
            facts.append("unpaired")
        return f"Task({', '.join(facts)})"

    def _worded(self, plain: _PlainSet) -> "Task":
        task = Task.from_questions(*plain[:2], scoring=plain.scoring, name=self.name)
        task._templates = self._templates
        return task

    @cached_property
    def _all_templates(self) -> frozenset[str]:
        return self._templates | template_stems(self._identities)

    @property
    def _plain_set(self) -> _PlainSet:
        if self._plain is None:
            raise InterpError(
                f"{self.name}: its prompts are ready-made, and this needs to word them anew; give"
                " a plain question set"
            )
        return self._plain

    @cached_property
    def _identities(self) -> tuple[Identity, ...]:
        if self._plain is None:
            return tuple(item.identity for item in self)
        # Always from the bare letter form, so that rewording a task cannot change its split.
        return tuple(
            PromptFormat().item(asked, "letter").identity for asked in self._plain.questions
        )


def _numbered(parts: Sequence[Iterable[Entry]]) -> list[Entry]:
    return [replace(one, id=f"{n}:{one.id}") for n, part in enumerate(parts, 1) for one in part]
