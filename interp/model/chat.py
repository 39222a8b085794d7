"""A chat as the text that the model reads, in the model's own template."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cache
from typing import Any

from jinja2 import TemplateError

from interp.errors import InterpError, first_line

Chat = Sequence[Mapping[str, Any]]

TODAY = date(2026, 1, 1)
"""The date in every template that prints one, so that a run gets the same prompts on any day."""
THINKING = "enable_thinking"

_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_REASONING = re.compile(r"<think>|\[THINK\]|<\|channel\|?>")
_SET_HERE = ("messages", "add_generation_prompt", "continue_final_message", "tokenize")
_ANSWER = "ANSWERMARK"


class ChatTemplate:
    """A tokenizer's template, with the user's arguments for it."""

    def __init__(self, tokenizer: Any, arguments: Mapping[str, Any]) -> None:
        self.tokenizer, self.arguments = tokenizer, dict(arguments)
        self._fault = cache(self._find_fault)
        for name in arguments:
            if name in _SET_HERE or not self.reads(name):
                raise InterpError(
                    f"This model's chat template takes no argument {name!r}; leave it out of "
                    "template_arguments."
                )

    @property
    def source(self) -> str:
        """Empty if the tokenizer has no template."""
        if not getattr(self.tokenizer, "chat_template", None):
            return ""
        return _with_fixed_date(self.tokenizer.get_chat_template())

    def reads(self, name: str) -> bool:
        return bool(re.search(rf"\b{re.escape(name)}\b", self.source))

    def render(self, chat: Chat, *, answer_due: bool = False, thinking: bool | None = None) -> str:
        """The chat with the assistant's turn open. A last assistant message is continued.

        Args:
            answer_due: End where the answer itself starts, past any reasoning block.
            thinking: The template's `enable_thinking`, unless the user has set that.
        """
        if not self.source:
            if type(self.tokenizer).__name__ == "MistralCommonBackend":
                raise InterpError(
                    "mistral-common's tokenizer cannot write a chat as text; load the tokenizer "
                    "with `mistral_format=False`, or let `interp.load` find it."
                )
            return "\n".join(message["content"] for message in chat)
        answering = chat[-1]["role"] == "assistant"
        earlier, begun = (chat[:-1], chat[-1]["content"]) if answering else (chat, "")
        if tag := _REASONING.match(str(begun)):
            # A template would put an empty block before it, or may have opened one itself.
            return re.sub(rf"{re.escape(tag[0])}\s*$", "", self._apply(earlier, True)) + begun
        if not begun and not answer_due:
            return self._apply(earlier, thinking)
        if not begun and self.reads(THINKING) and not self.arguments.get(THINKING):
            return self._apply(earlier, False)
        # What the template writes before a finished answer: gpt-oss names a channel, for one.
        last = chat[-1] if begun else {"role": "assistant", "content": _ANSWER}
        try:
            return self._apply([*earlier, last], False).removesuffix(_ANSWER)
        except _RewrittenError:
            return self._apply(earlier, False) + begun

    def _apply(self, chat: Chat, thinking: bool | None) -> str:
        if self._fault(self.source, tuple(message["role"] for message in chat)):
            chat = _without_system_role(chat)
            if fault := self._fault(self.source, tuple(message["role"] for message in chat)):
                raise InterpError(f"The model's chat template {fault}")
        continued = chat[-1]["role"] == "assistant"
        try:
            return self._fill(chat, thinking, continue_final_message=continued)
        except TemplateError as error:
            raise InterpError(f"The model's chat template {_refusal(error)}") from error
        except ValueError as error:
            raise _RewrittenError(f"The model's chat template {_refusal(error)}") from error

    def _find_fault(self, _source: str, roles: tuple[str, ...]) -> str | None:
        """Whether turns in these roles all reach the model. Templates may edit their texts."""
        probe = [{"role": role, "content": f"TURN{n}MARK"} for n, role in enumerate(roles)]
        try:
            text = self._fill(probe, None, continue_final_message=False)
        except (TemplateError, ValueError, IndexError) as error:
            return _refusal(error)
        for message in probe:
            if message["content"] not in text and message["role"] != "assistant":
                return f"drops a message in the role {message['role']!r}; give it another role."
        return None

    def _fill(self, chat: Chat, thinking: bool | None, *, continue_final_message: bool) -> str:
        return self.tokenizer.apply_chat_template(
            list(chat),
            chat_template=self.source,
            tokenize=False,
            continue_final_message=continue_final_message,
            add_generation_prompt=not chat or chat[-1]["role"] != "assistant",
            **({} if thinking is None else {THINKING: thinking}) | self.arguments,
        )


class _RewrittenError(InterpError):
    """The template changed a last assistant message, so transformers cannot continue it."""


def _refusal(error: Exception) -> str:
    return f"refuses these messages: {first_line(error)}"


@cache
def _with_fixed_date(source: str) -> str:
    return _CLOCK.sub(lambda call: repr(TODAY.strftime(call[2])), source)


def _without_system_role(chat: Chat) -> Chat:
    """The makers of templates that have no system role put its text in the next turn."""
    turns: list[Mapping[str, Any]] = []
    for message in chat:
        if turns and turns[-1]["role"] == "system" and message["role"] != "assistant":
            message = {**message, "content": f"{turns.pop()['content']}\n\n{message['content']}"}
        turns.append(message)
    return turns
