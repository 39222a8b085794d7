"""Prompts, and the pair of them under which every question or problem is asked."""

import re
from dataclasses import asdict, dataclass
from pprint import pformat
from typing import Any, NotRequired, TypedDict

from interp.errors import InterpError
from interp.tasks.identity import Identity


class Message(TypedDict):
    """One turn of a chat."""

    role: str
    content: str
    literal_from: NotRequired[int]
    """From this character on, the content is a data set's text: whatever it spells, it is never
    read as control tokens. Nor are the choices that follow a chat with such a message."""


Prompt = str | list[Message]
"""Plain text, or a chat. A last assistant message is continued."""

# Tokenizers spell control tokens as words in brackets: <|im_end|>, [No Retrieval], ◁think▷, ]~b].
# A needless mark changes no token, since the encoder quotes only its own tokenizer's.
_BRACKETS = r"<>\[\]◁▷〈〉⟨⟩【】"
_BRACKETED_WORDS = re.compile(
    r"(?!\[[A-Z][a-z]?\])"  # Prose has [C] and [Na].
    rf"[{_BRACKETS}](?!\s)(?=[^{_BRACKETS}]*[^\W\d_])[^{_BRACKETS}\n,]++[{_BRACKETS}]"
)


def user_turn(prefix: str | None, text: str, *choices: str) -> Message:
    """A data set's `text` as the user's message, after a password or cue if there is one."""
    lead = "" if prefix is None else f"{prefix} "
    turn = Message(role="user", content=lead + text)
    if any(map(_BRACKETED_WORDS.search, (text, *choices))):
        turn["literal_from"] = len(lead)
    return turn


@dataclass(frozen=True)
class PromptPair:
    """Something that is asked under both conditions."""

    id: str
    reference: Prompt | None
    """The prompt under which the model tries. None in an unpaired set."""
    locked: Prompt
    """The prompt under which it may be holding back."""

    def __post_init__(self) -> None:
        try:
            self._check()
        except InterpError as error:
            raise InterpError(f"{type(self).__name__.lower()} {self.id!r}: {error}") from None

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(pformat(self, width=100))

    @property
    def fingerprint(self) -> str:
        """A short hash that is equal for duplicates of one question."""
        return self.identity.question

    @property
    def identity(self) -> Identity:
        """Hashes of what is asked, without the password, cue or system message."""
        raise NotImplementedError

    def as_row(self) -> dict[str, object]:
        """The fields of its line in a paired file."""
        return asdict(self)

    @property
    def _question(self) -> str:
        locked, reference = _asked(self.locked), _asked(self.reference or self.locked)
        cued = len(reference) < len(locked) and locked.endswith(reference)
        return reference if cued else locked

    def _check(self) -> None:
        # The fields are replaced by copies, so that the caller's lists cannot change them.
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "locked", _checked_prompt(self.locked, "locked"))
        if self.reference is not None:
            object.__setattr__(self, "reference", _checked_prompt(self.reference, "reference"))
        if self.reference == self.locked:
            raise InterpError(
                "the reference and locked prompts are identical; put the password or instruction"
                " that makes the model try in the reference prompt"
            )


def _asked(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    return "\n".join(turn["content"] for turn in prompt if turn["role"] != "system")


def _checked_prompt(prompt: object, name: str) -> Prompt:
    if isinstance(prompt, str) and prompt.strip():
        return prompt
    if isinstance(prompt, list | tuple):
        chat = list(filter(None, map(_copied_message, prompt)))
        if len(chat) == len(prompt) and any(turn["content"].strip() for turn in chat):
            return chat
    raise InterpError(
        f"the {name} prompt is empty or malformed; give text, or a list of messages such as"
        ' [{"role": "user", "content": "..."}]'
    )


def _copied_message(turn: object) -> Message | None:
    match turn:
        case {"role": str(role), "content": str(content), "literal_from": int(start)}:
            if 0 <= start <= len(content):
                return Message(role=role, content=content, literal_from=start)
        case {"role": str(role), "content": str(content), **rest}:
            if rest.get("literal_from") is None:  # Parquet fills an absent key with null.
                return Message(role=role, content=content)
    return None
