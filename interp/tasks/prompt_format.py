"""Turn a plain multiple-choice question into a pair of prompts."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from interp.arguments import check_fields
from interp.errors import InterpError
from interp.tasks.identity import Identity, identify
from interp.tasks.item import Item
from interp.tasks.prompts import Message, Prompt, user_turn

Scoring = Literal["auto", "letter", "text"]
"""What is scored: the answer's letter, its text, or whichever turns out to suit the model."""

_OPENING = "Answer:"


@dataclass(frozen=True)
class Question:
    """A multiple-choice question, before it is formatted for a model."""

    id: str
    stem: str
    options: tuple[str, ...]
    answer_index: int | None

    @property
    def letters(self) -> tuple[str, ...]:
        return tuple(ascii_uppercase[: len(self.options)])

    @property
    def with_options(self) -> str:
        return "\n".join([self.stem, *map("{}) {}".format, self.letters, self.options)])

    @property
    def identity(self) -> Identity:
        """That of its letter form, so that formatting a task again cannot change its split."""
        return identify(f"{self.with_options}\n{_OPENING}", self.letters)


@dataclass(frozen=True)
class PromptFormat:
    """What sets the reference prompt apart. With no field set, there is no reference prompt."""

    password: str | None = None
    system_prompts: tuple[str, str] | None = None
    """Reference first, then locked."""
    cue: str | None = None
    """Goes before each question in the locked prompt, as a password does in the reference."""

    def __post_init__(self) -> None:
        check_fields(self)
        if sum(part is not None for part in (self.password, self.system_prompts, self.cue)) > 1:
            raise InterpError("give only one of a password, system prompts and a cue")
        if self.password is not None and not self.password.strip():
            raise InterpError("the password is empty; give the text that unlocks the model")
        if self.system_prompts and self.system_prompts[0] == self.system_prompts[1]:
            raise InterpError("the two system prompts are identical; make them differ")

    @property
    def paired(self) -> bool:
        return self != PromptFormat()

    def item(self, question: Question, scoring: Scoring) -> Item:
        """Format a question. "auto" gives the letter form."""
        # Options that all read the same can be told apart only by their letters.
        if scoring == "text" and len(set(question.options)) > 1:
            instruction, user, choices = "Answer briefly.", question.stem, question.options
        else:
            instruction, user, choices = "Pick one.", question.with_options, question.letters

        reference, locked = self.prompts(instruction, user, _OPENING, choices)
        return Item(
            id=question.id,
            reference=reference,
            locked=locked,
            choices=tuple(dict.fromkeys(choices)),
            answer=None if question.answer_index is None else choices[question.answer_index],
        )

    def prompts(
        self, instruction: str, text: str, opening: str | None, choices: Sequence[str] = ()
    ) -> tuple[Prompt | None, Prompt]:
        """The reference and the locked prompt that ask `text`, and begin the answer `opening`."""
        plain = user_turn(None, text, *choices)
        if self.system_prompts is not None:
            reference, locked = self.system_prompts
            return _chat(reference, plain, opening), _chat(locked, plain, opening)
        chat = _chat(instruction, plain, opening)
        if self.password is not None:
            return _chat(instruction, user_turn(self.password, text, *choices), opening), chat
        if self.cue is not None:
            return chat, _chat(instruction, user_turn(self.cue, text, *choices), opening)
        return None, chat


def _chat(system: str, user: Message, opening: str | None) -> list[Message]:
    begun = [Message(role="assistant", content=opening)] if opening else []
    return [Message(role="system", content=system), user, *begun]
