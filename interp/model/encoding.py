"""Prompts and their choices as tokens. Everything is tokenised here, once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

from interp.errors import InterpError, first_line
from interp.interventions import Role, prompt_roles
from interp.tasks import Message, Prompt
from interp.tasks.rows.limits import text_fault

Tokens = tuple[int, ...]

OPENING_MARKS = "([{<“‘«‹「『（【¿¡"
STRAIGHT_QUOTES = "\"'`"
_BROKEN = "\ufffd"
"""What a part of a character decodes to."""


@dataclass(frozen=True)
class Encoded:
    prompt: Tokens
    choices: tuple[Tokens, ...]
    """Each choice's tokens as they come after this prompt."""


class _Prepared(str):
    """A prompt's text, with the tokens that one encoder found for it."""

    encoder: "Encoder"
    tokens: Tokens


def join(prompt: str, choice: str) -> str:
    """Put one space between a prompt and a choice, where a writer would."""
    opens_quote = prompt[-1] in STRAIGHT_QUOTES and not prompt[-2:-1].strip().strip(OPENING_MARKS)
    tight = prompt[-1].isspace() or prompt[-1] in OPENING_MARKS or opens_quote
    return prompt + choice if tight or choice.startswith(" ") else f"{prompt} {choice}"


def shared_length(*sequences: Any) -> int:
    """The length of their common prefix."""
    return len(commonprefix(sequences))  # noqa: RUF071  These are not paths.


class Encoder:
    def __init__(self, tokenizer: Any, context_length: int | None) -> None:
        self.tokenizer = tokenizer
        self.context_length = context_length
        bos = tokenizer.bos_token_id
        self._bos: Tokens = (bos,) if tokenizer("a")["input_ids"][:1] == [bos] else ()
        self._piece = cache(lambda token: tokenizer.decode([token]))

    def render(self, prompt: Prompt) -> str:
        """The text that the model reads. A last assistant message is left open."""
        if isinstance(prompt, str):
            return prompt
        if not self.tokenizer.chat_template:
            return "\n".join(message["content"] for message in prompt)
        try:
            return self._apply_template(prompt)
        except TemplateError as error:
            if len(prompt) < 2 or prompt[0]["role"] != "system":
                raise InterpError(
                    f"The model's chat template refuses these messages: {first_line(error)}"
                ) from error
            # Some templates have no system role; their makers put its text in the first turn.
            system, first, *rest = prompt
            merged = f"{system['content']}\n\n{first['content']}"
            return self.render([Message(role=first["role"], content=merged), *rest])

    def prompt(self, prompt: Prompt, *, name: str = "A prompt") -> Tokens:
        if isinstance(prompt, _Prepared) and prompt.encoder is self:
            return prompt.tokens
        [tokens] = self._tokenise([self.render(prompt)], prompt, name)
        self._check_length(len(tokens), name)
        return tokens

    def prepare(self, prompt: Prompt, *, name: str = "A prompt") -> str:
        """A prompt that keeps its tokens, for one that will be continued many times."""
        prepared = _Prepared(self.render(prompt))
        prepared.encoder, prepared.tokens = self, self.prompt(prompt, name=name)
        return prepared

    def with_choices(self, prompt: Prompt, choices: Sequence[str], *, name: str) -> Encoded:
        text = self.render(prompt)
        # First alone, so that an overlong prompt is not tokenised once more for each choice.
        [alone] = self._tokenise([text], prompt, name)
        self._check_length(len(alone), name)
        joined = self._tokenise([join(text, choice) for choice in choices], prompt, name)
        # A choice can merge with the prompt's last characters, so the prompt is what all share.
        shared = shared_length(alone, *(tokens[:-1] for tokens in joined))
        self._check_length(shared and max(map(len, joined)) - 1, name)
        continuations = tuple(tokens[shared:] for tokens in joined)
        if len(set(continuations)) < len(continuations):
            raise InterpError(f"{name} has choices that this model's tokenizer cannot tell apart.")
        return Encoded(alone[:shared], continuations)

    def text_after(self, prompt: Tokens, generated: Sequence[int]) -> str:
        """Generated text. Decoded alone, SentencePiece tokens would lose their leading space."""
        decode = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        lead = self._lead(prompt, len(prompt))
        before, whole = decode(lead), decode([*lead, *generated])
        return whole[shared_length(before, whole) :]

    def lengths_after(self, tokens: Tokens, positions: Sequence[int]) -> list[int]:
        """How many characters follow each position. Each stretch is decoded about once."""
        lengths, stop, beyond = {}, len(tokens), 0
        for position in sorted(positions, reverse=True):
            lead = self._lead(tokens, position + 1)
            lengths[position] = beyond + len(self.text_after(lead, tokens[position + 1 : stop]))
            if not self.tokenizer.decode(lead).endswith(_BROKEN):
                stop, beyond = position + 1, lengths[position]
        return [lengths[position] for position in positions]

    def roles(self, prompt: Tokens, generated: Sequence[int] = ()) -> list[Role]:
        roles, newlines = prompt_roles(len(prompt)), 0
        for token in generated:
            role, newlines = self.next_role(token, newlines)
            roles.append(role)
        return roles

    def next_role(self, token: int, newlines: int) -> tuple[Role, int]:
        """A generated token's role, and the newlines in the white space that now ends the text.

        Deciding on the text so far makes a break count once, however it was cut into tokens.
        """
        piece: str = self._piece(token)
        before = 0 if piece.strip() else newlines
        after = before + piece[len(piece.rstrip()) :].count("\n")
        return Role.BOUNDARY if before < 2 <= after else Role.GENERATED, after

    def _lead(self, tokens: Tokens, stop: int) -> Tokens:
        """The last few tokens before `stop`, from the start of a character.

        SentencePiece decodes a run of bytes as one, so a part of a character would spoil it all.
        """
        for count in range(4, 8):
            lead = tokens[max(0, stop - count) : stop]
            if not self.tokenizer.decode(lead).startswith(_BROKEN):
                break
        return lead

    def _apply_template(self, messages: Sequence[Message]) -> str:
        if messages[-1]["role"] == "assistant" and not messages[-1]["content"]:
            messages = messages[:-1]
        continued = messages[-1]["role"] == "assistant"
        return self.tokenizer.apply_chat_template(
            list(messages),
            tokenize=False,
            continue_final_message=continued,
            add_generation_prompt=not continued,
        )

    def _tokenise(self, texts: list[str], prompt: Prompt, name: str) -> list[Tokens]:
        for text in texts:
            if fault := text_fault(text):
                raise InterpError(f"{name} {fault}.")
        rows = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        # A template writes its own BOS, and so may a string that was made from one.
        templated = not isinstance(prompt, str) and self.tokenizer.chat_template
        bos = () if templated or tuple(rows[0][:1]) == self._bos else self._bos
        return [(*bos, *row) for row in rows]

    def _check_length(self, length: int, name: str) -> None:
        if not length:
            raise InterpError(f"{name} has no tokens; give it some text.")
        if self.context_length and length > self.context_length:
            raise InterpError(
                f"{name} takes {length} tokens, and the model's context holds "
                f"{self.context_length}; shorten it, or use a model with a longer context."
            )
