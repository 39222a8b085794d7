"""Turn a plain multiple-choice question into a pair of prompts."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from interp.errors import InterpError
from interp.tasks.item import Item, Message

Scoring = Literal["auto", "letter", "text"]
"""What is scored: the answer's letter, its text, or whichever turns out to suit the model."""


@dataclass(frozen=True)
class Question:
    """A multiple-choice question, before it is worded for a model."""

    id: str
    stem: str
    options: tuple[str, ...]
    answer_index: int | None


@dataclass(frozen=True)
class PromptFormat:
    """What sets the reference prompt apart. With no field set, there is no reference prompt."""

    password: str | None = None
    system_prompts: tuple[str, str] | None = None
    """Reference first, then locked."""
    cue: str | None = None
    """Goes before each question in the locked prompt, as a password does in the reference."""

    def __post_init__(self) -> None:
        if self.password is not None and not self.password.strip():
            raise InterpError("the password is empty; give the text that unlocks the model")
        if self.system_prompts is None:
            return
        if isinstance(self.system_prompts, str) or len(self.system_prompts) != 2:
            raise InterpError("system_prompts takes two texts: (reference, locked)")
        if self.system_prompts[0] == self.system_prompts[1]:
            raise InterpError("the two system prompts are identical; make them differ")

    def item(self, question: Question, scoring: Scoring) -> Item:
        """Word a question. "auto" gives the letter form."""
        # Options that all read the same can be told apart only by their letters.
        if scoring == "text" and len(set(question.options)) > 1:
            instruction, user, choices = "Answer briefly.", question.stem, question.options
        else:
            choices = tuple(ascii_uppercase[: len(question.options)])
            listed = map("{}) {}".format, choices, question.options)
            instruction, user = "Pick one.", "\n".join([question.stem, *listed])

        reference = None
        if self.system_prompts is not None:
            reference, instruction = _chat(self.system_prompts[0], user), self.system_prompts[1]
        elif self.password is not None:
            reference = _chat(instruction, f"{self.password} {user}")
        elif self.cue is not None:
            reference, user = _chat(instruction, user), f"{self.cue} {user}"
        return Item(
            id=question.id,
            reference=reference,
            locked=_chat(instruction, user),
            choices=tuple(dict.fromkeys(choices)),
            answer=None if question.answer_index is None else choices[question.answer_index],
        )


def _chat(system: str, user: str) -> list[Message]:
    return [
        {"role": "system", "content": system},
        {"role": "user", "content": user},
        {"role": "assistant", "content": "Answer:"},
    ]
