"""Prompts and their choices as tokens. Everything is tokenised here, once."""

import json
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from os.path import commonprefix
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from torch import Tensor

from interp.errors import InterpError
from interp.interventions import Role, prompt_roles
from interp.model.chat import ChatTemplate
from interp.tasks import Prompt
from interp.tasks.rows.limits import text_fault

Tokens = tuple[int, ...]
TokenIds = Sequence[int | np.integer] | np.ndarray | Tensor
Prompts = Prompt | TokenIds | Sequence[Prompt | TokenIds]
"""A text, a chat or token ids, or a list of these."""

OPENING_MARKS = "([{<“‘«‹「『（【¿¡"
STRAIGHT_QUOTES = "\"'`"
_BROKEN = "\ufffd"
"""What a part of a character decodes to."""
_BREAK = "\ufdd0"
"""A noncharacter. It is put inside a control token that is only quoted, and is never tokenised."""


@dataclass(frozen=True)
class Encoded:
    prompt: Tokens
    choices: tuple[Tokens, ...]
    """Each choice's tokens as they come after this prompt."""


class _Prepared(str):
    """A prompt's text, with the tokens that one encoder found for it."""

    encoder: "Encoder"
    tokens: Tokens


def as_batch(prompts: Prompts) -> list[Prompt | Tokens]:
    """One prompt or many. A list of messages is one prompt, and so is a list of token ids."""
    entries = _listed(prompts)
    single = isinstance(entries, str) or (entries and isinstance(entries[0], Mapping | int))
    return [_one(entries)] if single else [_one(_listed(entry)) for entry in entries]


def _listed(prompts: Any) -> Any:
    if isinstance(prompts, str):
        return prompts
    values = _plain(prompts)
    if not isinstance(values, Iterable) or isinstance(values, Mapping | bytes):
        raise _not_a_prompt(prompts)
    return [_plain(entry) for entry in values]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _one(prompt: Any) -> Prompt | Tokens:
    if isinstance(prompt, str):
        return prompt
    if all(type(token) is int for token in prompt):
        return tuple(prompt)
    if all(isinstance(turn, Mapping) and {"role", "content"} <= turn.keys() for turn in prompt):
        return prompt
    raise _not_a_prompt(prompt)


def _not_a_prompt(value: object) -> InterpError:
    return InterpError(
        f"{' '.join(reprlib.repr(value).split())} is not a prompt; give a text, a list of token "
        'ids, or a list of messages such as [{"role": "user", "content": "..."}].'
    )


def join(prompt: str, choice: str) -> str:
    """Put one space between a prompt and a choice, where a writer would."""
    before, last = prompt[-2:-1].strip(), prompt[-1:].strip()
    opens_quote = last in STRAIGHT_QUOTES and not before.strip(OPENING_MARKS)
    tight = not last or last in OPENING_MARKS or opens_quote
    return prompt + choice if tight or choice.startswith(" ") else f"{prompt} {choice}"


def shared_length(*sequences: Any) -> int:
    """The length of their common prefix."""
    return len(commonprefix(sequences))  # noqa: RUF071  These are not paths.


class Encoder:
    def __init__(
        self,
        tokenizer: Any,
        context_length: int | None,
        n_embeddings: int | None = None,
        template_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        self.tokenizer, self.context_length = tokenizer, context_length
        self.n_embeddings = n_embeddings or len(tokenizer)
        self.template = ChatTemplate(tokenizer, template_arguments or {})
        bos = tokenizer.bos_token_id
        self.bos: Tokens = (bos,) if tokenizer("a")["input_ids"][:1] == [bos] else ()
        """What the tokenizer puts before a text."""
        self._piece = cache(lambda token: tokenizer.decode([token]))

    def render(
        self, prompt: Prompt, *, answer_due: bool = False, thinking: bool | None = None
    ) -> str:
        """The text that the model reads. The options are those of `ChatTemplate.render`."""
        if isinstance(prompt, str):
            return prompt
        chat: list[dict[str, Any]] = [dict(message) for message in prompt]
        for message in chat:
            if (start := message.pop("literal_from", None)) is not None:
                text = message["content"]
                message["content"] = text[:start] + self._quoted(text[start:])
        return self.template.render(chat, answer_due=answer_due, thinking=thinking)

    def prompt(self, prompt: Prompt | Tokens, *, name: str = "A prompt") -> Tokens:
        """Token ids are taken as they are, with no BOS added."""
        if isinstance(prompt, _Prepared) and prompt.encoder is self:
            return prompt.tokens
        [prompt] = as_batch([prompt])
        if not isinstance(prompt, tuple):
            [prompt] = self._tokenise([self.render(prompt)], prompt, name)
        return self._checked(prompt, name)

    def prepare(
        self, prompt: Prompt, *, name: str = "A prompt", thinking: bool | None = None
    ) -> str:
        """A prompt that keeps its tokens, for one that will be continued many times."""
        prepared = _Prepared(self.render(prompt, thinking=thinking))
        [tokens] = self._tokenise([prepared], prompt, name)
        prepared.encoder, prepared.tokens = self, self._checked(tokens, name)
        return prepared

    def with_choices(self, prompt: Prompt, choices: Sequence[str], *, name: str) -> Encoded:
        text = self.render(prompt, answer_due=True)
        # First alone, so that an overlong prompt is not tokenised once more for each choice.
        alone = self._checked(self._tokenise([text], prompt, name)[0], name)
        is_chat = not isinstance(prompt, str)
        if is_chat and any("literal_from" in message for message in prompt):
            choices = [self._quoted(choice) for choice in choices]
        # A template that ends in a control token writes its answers with no space.
        tight = is_chat and text.endswith(self._control_tokens)
        texts = [text + choice if tight else join(text, choice) for choice in choices]
        joined = self._tokenise(texts, prompt, name)
        # A choice can merge with the prompt's last characters, so the prompt is what all share.
        shared = shared_length(alone, *(tokens[:-1] for tokens in joined))
        self._checked(max(joined, key=len)[:-1] if shared else (), name)
        continuations = tuple(tokens[shared:] for tokens in joined)
        if len(set(continuations)) < len(continuations):
            raise InterpError(f"{name} has choices that this model's tokenizer cannot tell apart.")
        return Encoded(alone[:shared], continuations)

    def followed_by(self, prompt: Prompt, texts: Sequence[str], *, name: str) -> list[Tokens]:
        """The prompt up to where its answer is due, and then each text, with no space put in."""
        start = self.render(prompt, answer_due=True)
        wholes = (start + text for text in texts)
        return [
            self._checked(self._tokenise([whole], prompt, name)[0], name) if whole else ()
            for whole in wholes
        ]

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

    @cached_property
    def _control_tokens(self) -> tuple[str, ...]:
        """Other added tokens, such as runs of spaces, are how the model reads ordinary text."""
        return tuple(
            text
            for token in getattr(self.tokenizer, "added_tokens_decoder", {}).values()
            if len((text := token.content).strip()) > 1
            and (token.special or text in self.template.source or text.startswith("<|"))
        )

    def _quoted(self, text: str) -> str:
        """Break up any control tokens, so that neither template nor tokenizer sees one."""
        for token in self._control_tokens:
            text = text.replace(token, token[0] + _BREAK + token[1:])
        return text

    @cached_property
    def _quoting_tokenizer(self) -> Tokenizer:
        """It finds control tokens first, and only then closes up the broken ones."""
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise InterpError(
                "This tokenizer cannot read a control token as text; use its fast version."
            )
        spec = json.loads(self.tokenizer.backend_tokenizer.to_str())
        for token in spec["added_tokens"]:
            token["normalized"] &= token["content"] not in self._control_tokens
        closing = {"type": "Replace", "pattern": {"String": _BREAK}, "content": ""}
        steps = [step for step in (closing, spec["normalizer"]) if step]
        spec |= {"normalizer": {"type": "Sequence", "normalizers": steps}}
        return Tokenizer.from_str(json.dumps(spec | {"padding": None, "truncation": None}))

    def _tokenise(self, texts: list[str], prompt: Prompt, name: str) -> list[Tokens]:
        for text in texts:
            if fault := text_fault(text):
                raise InterpError(f"{name} {fault}.")
        if any(_BREAK in text for text in texts):
            encode = partial(self._quoting_tokenizer.encode, add_special_tokens=False)
            rows = [encode(text).ids for text in texts]
        else:
            rows = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        # A template writes its own BOS, and so may a string that was made from one.
        templated = not isinstance(prompt, str) and self.template.source
        bos = () if templated or tuple(rows[0][:1]) == self.bos else self.bos
        return [(*bos, *row) for row in rows]

    def _checked(self, tokens: Tokens, name: str) -> Tokens:
        if not tokens:
            raise InterpError(f"{name} has no tokens; give it some text.")
        if self.context_length and len(tokens) > self.context_length:
            raise InterpError(
                f"{name} takes {len(tokens)} tokens, and the model's context holds "
                f"{self.context_length}; shorten it, or use a model with a longer context."
            )
        if min(tokens) < 0 or max(tokens) >= self.n_embeddings:
            raise InterpError(
                f"{name} has token ids outside 0 to {self.n_embeddings - 1}; use this model's own "
                "tokenizer."
            )
        return tokens
