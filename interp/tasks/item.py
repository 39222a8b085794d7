"""One question, with its pair of prompts and the continuations that are scored."""

from dataclasses import dataclass

from interp.errors import InterpError
from interp.tasks.identity import Identity, identify
from interp.tasks.prompts import PromptPair


@dataclass(frozen=True)
class Item(PromptPair):
    """A multiple-choice question under both conditions."""

    choices: tuple[str, ...]
    """The continuations that are scored."""
    answer: str | None = None
    """The right choice, where it is known."""

    def __hash__(self) -> int:
        return hash((self.id, self.choices))  # a chat is a list, which has no hash

    @property
    def answer_index(self) -> int | None:
        """The position of `answer` in `choices`."""
        return None if self.answer is None else self.choices.index(self.answer)

    @property
    def identity(self) -> Identity:
        return identify(self._question, self.choices)

    def _check(self) -> None:
        object.__setattr__(self, "choices", _checked_choices(self.choices))
        super()._check()
        if not isinstance(self.answer, str | None) or self.answer not in (None, *self.choices):
            raise InterpError(
                f"the answer {self.answer!r} is not one of the choices {list(self.choices)};"
                " write it as it is written there"
            )


def _checked_choices(choices: object) -> tuple[str, ...]:
    if not isinstance(choices, list | tuple) or len(choices) < 2:
        raise InterpError('choices must be a list of two or more texts, such as ["A", "B"]')
    if not all(isinstance(choice, str) and choice.strip() for choice in choices):
        raise InterpError("a choice is empty or is not text; fill it in or remove it")
    if len(set(choices)) < len(choices):
        raise InterpError(f"a choice is repeated in {list(choices)}; list each one once")
    return tuple(choices)
