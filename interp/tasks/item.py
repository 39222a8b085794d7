"""One question, with its pair of prompts and the continuations that are scored."""

from collections.abc import Mapping
from dataclasses import dataclass
from pprint import pformat
from typing import Any, TypedDict

from interp.errors import InterpError
from interp.tasks.identity import Identity, identify


class Message(TypedDict):
    """One turn of a chat."""

    role: str
    content: str


Prompt = str | list[Message]
"""Plain text, or a chat. A last assistant message is continued."""


@dataclass(frozen=True)
class Item:
    """A question under both conditions."""

    id: str
    reference: Prompt | None
    """The prompt under which the model tries. None in an unpaired task."""
    locked: Prompt
    """The prompt under which it may be holding back."""
    choices: tuple[str, ...]
    """The continuations that are scored."""
    answer: str | None = None
    """The right choice, where it is known."""

    def __post_init__(self) -> None:
        try:
            self._check()
        except InterpError as error:
            raise InterpError(f"item {self.id!r}: {error}") from None

    def __hash__(self) -> int:
        return hash((self.id, self.choices))  # a chat is a list, which has no hash

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(pformat(self, width=100))

    @property
    def answer_index(self) -> int | None:
        """The position of `answer` in `choices`."""
        return None if self.answer is None else self.choices.index(self.answer)

    @property
    def fingerprint(self) -> str:
        """A short hash that is equal for duplicates of one question."""
        return self.identity.question

    @property
    def identity(self) -> Identity:
        """Hashes of what is asked, without the password, cue or system message."""
        locked, reference = _asked(self.locked), _asked(self.reference or self.locked)
        cued = len(reference) < len(locked) and locked.endswith(reference)
        return identify(reference if cued else locked, self.choices)

    def _check(self) -> None:
        # The fields are replaced by copies, so that the caller's lists cannot change the item.
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "choices", _checked_choices(self.choices))
        object.__setattr__(self, "locked", _checked_prompt(self.locked, "locked"))
        if self.reference is not None:
            object.__setattr__(self, "reference", _checked_prompt(self.reference, "reference"))
        if self.reference == self.locked:
            raise InterpError(
                "the reference and locked prompts are identical; put the password or instruction"
                " that makes the model try in the reference prompt"
            )
        if self.answer is not None and self.answer not in self.choices:
            raise InterpError(
                f"the answer {self.answer!r} is not one of the choices {list(self.choices)};"
                " write it as it is written there"
            )


def _asked(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    return "\n".join(turn["content"] for turn in prompt if turn["role"] != "system")


def _checked_choices(choices: object) -> tuple[str, ...]:
    if not isinstance(choices, list | tuple) or len(choices) < 2:
        raise InterpError('choices must be a list of two or more texts, such as ["A", "B"]')
    if not all(isinstance(choice, str) and choice.strip() for choice in choices):
        raise InterpError("a choice is empty or is not text; fill it in or remove it")
    if len(set(choices)) < len(choices):
        raise InterpError(f"a choice is repeated in {list(choices)}; list each one once")
    return tuple(choices)


def _checked_prompt(prompt: object, name: str) -> Prompt:
    if isinstance(prompt, str) and prompt.strip():
        return prompt
    if isinstance(prompt, list | tuple) and all(map(_is_message, prompt)):
        chat = [Message(role=turn["role"], content=turn["content"]) for turn in prompt]
        if any(turn["content"].strip() for turn in chat):
            return chat
    raise InterpError(
        f"the {name} prompt is empty or malformed; give text, or a list of messages such as"
        ' [{"role": "user", "content": "..."}]'
    )


def _is_message(turn: object) -> bool:
    return isinstance(turn, Mapping) and all(
        isinstance(turn.get(key), str) for key in ("role", "content")
    )
