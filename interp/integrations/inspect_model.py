"""A model provider for Inspect. Samples that run at the same time share a batch."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from inspect_ai.model import (
    ChatCompletionChoice,
    ChatMessage,
    ChatMessageAssistant,
    GenerateConfig,
    Logprob,
    Logprobs,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    StopReason,
    TopLogprob,
)
from inspect_ai.tool import ToolChoice, ToolInfo

from interp.engine import (
    Completion,
    Continuation,
    Likelihood,
    Sampling,
    Scorer,
    continuations,
    likelihoods,
)
from interp.errors import InterpError
from interp.integrations.batching import Batcher
from interp.integrations.subject import Subject, before_stop
from interp.tasks import Message, Prompt
from interp.tasks.identity import digest

log = logging.getLogger("interp")

MAX_TOKENS = 1024
AT_ONCE = 64
NOT_APPLIED = (
    "top_k",
    "best_of",
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "response_schema",
    "reasoning_effort",
    "reasoning_tokens",
)


@dataclass(frozen=True)
class _Request:
    turns: Sequence[Message]
    chat: bool
    config: GenerateConfig

    @property
    def prompt(self) -> Prompt:
        return self.prompt_from(self.turns)

    def prompt_from(self, turns: Sequence[Message]) -> Prompt:
        """An assistant message runs on from the turn before, if that is its own or is raw text."""
        merged: list[Message] = []
        for turn in turns:
            runs_on = merged and (not self.chat or merged[-1]["role"] == "assistant")
            if runs_on and turn["role"] == "assistant":
                merged[-1]["content"] += turn["content"]
            else:
                merged.append(turn.copy())
        return merged if self.chat and merged else "\n".join(turn["content"] for turn in merged)

    @property
    def choices(self) -> list[str] | None:
        return (self.config.extra_body or {}).get("choices")

    @property
    def sampling(self) -> Sampling:
        return Sampling(
            max_new_tokens=self.config.max_tokens or MAX_TOKENS,
            temperature=self.config.temperature or 0.0,
            top_p=self.config.top_p or 1.0,
            stop=tuple(filter(None, self.config.stop_seqs or ())),
        )

    @property
    def name(self) -> str:
        """Sets a sample's randomness, whatever shares its batch."""
        seed = uuid.uuid4() if self.config.seed is None else self.config.seed
        return digest(str(seed), repr(self.prompt))


class EditedModelAPI(ModelAPI):
    """A model, an adapter and an edit. Other model arguments are those of `Subject.load`.

    Args:
        chat: False gives the model the messages' bare text. So does `{"chat": False}` in the
            first message's metadata.
    """

    def __init__(
        self,
        model_name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        config: GenerateConfig | None = None,
        *,
        chat: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(model_name, base_url, api_key, [], config or GenerateConfig())
        self.subject = Subject.load(model_name, **options)
        self._model, self._chat = self.subject.model, chat
        self._about = self.subject.describe()
        self._ask = Batcher(self._answer)

    async def generate(
        self,
        input: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice,
        config: GenerateConfig,
    ) -> ModelOutput:
        if tools:
            raise InterpError("An interp model cannot call tools; use a task that has none.")
        if any(part.type not in ("text", "reasoning") for m in input for part in m.content_list):
            raise InterpError("An interp model reads only text; use a task without media.")
        for name in NOT_APPLIED:
            if getattr(config, name) is not None:
                _warn_not_applied(name)
        turns = [Message(role=message.role, content=message.text) for message in input]
        for turn, message in zip(turns, input, strict=True):
            if message.metadata and "literal_from" in message.metadata:
                turn["literal_from"] = message.metadata["literal_from"]
        chat = (input[0].metadata or {}).get("chat", self._chat) if input else False
        return await self._ask(_Request(turns, chat, config))

    def max_tokens(self) -> int:
        return MAX_TOKENS

    def max_connections(self) -> int:
        return AT_ONCE

    def _answer(self, requests: Sequence[_Request]) -> list[ModelOutput]:
        alike: dict[object, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            settings = request.sampling, request.config.num_choices
            alike[settings if request.choices is None else None].append(index)
        outputs: dict[int, ModelOutput] = {}
        for kind, indices in alike.items():
            run = self._choose if kind is None else self._write
            outputs |= zip(indices, run([requests[index] for index in indices]), strict=True)
        return [outputs[index] for index in range(len(requests))]

    def _choose(self, requests: Sequence[_Request]) -> list[ModelOutput]:
        if not all(request.choices for request in requests):
            raise InterpError("There are no choices to pick from; give the sample its `choices`.")
        encode = self._model.encoder.with_choices
        items = [encode(r.prompt, r.choices or (), name="The sample") for r in requests]
        [scores] = Scorer(self._model, items).sweep([self.subject.edit])
        outputs = []
        for request, item, row in zip(requests, items, scores, strict=True):
            texts, best = request.choices or (), int(row.argmax())
            reply = ChatCompletionChoice(message=self._message(texts[best]), stop_reason="stop")
            chances = dict(zip(texts, row.exp().tolist(), strict=False))
            tokens = len(item.prompt), len(item.choices[best])
            outputs.append(self._output([reply], *tokens, probabilities=chances))
        return outputs

    def _write(self, requests: Sequence[_Request]) -> list[ModelOutput]:
        """The requests share their sampling."""
        on_prompts = [self._prompt_logprobs(request) for request in requests]
        done = self.subject.complete(
            [request.prompt for request in requests],
            requests[0].sampling,
            samples=requests[0].config.num_choices or 1,
            names=[request.name for request in requests],
        )
        return [
            self._output(
                [self._reply(request, sample, on_prompt) for sample in samples],
                samples[0].prompt_tokens,
                sum(len(sample.tokens) for sample in samples),
            )
            for request, samples, on_prompt in zip(requests, done, on_prompts, strict=True)
        ]

    def _reply(
        self, request: _Request, done: Completion, on_prompt: Logprobs | None
    ) -> ChatCompletionChoice:
        text = before_stop(done.text, request.sampling.stop)
        reason: StopReason = "stop"
        if not done.stopped and text == done.text:
            used_up = len(done.tokens) == request.sampling.max_new_tokens
            reason = "max_tokens" if used_up else "model_length"
        logprobs = None
        if request.config.logprobs:
            top = request.config.top_logprobs or 0
            written = Continuation(self._model.encoder.prompt(request.prompt), done.tokens)
            [found] = likelihoods(self._model, [written], self.subject.edit, top=top)
            logprobs = Logprobs(content=self._entries(written, found))
        return ChatCompletionChoice(
            message=self._message(text),
            stop_reason=reason,
            logprobs=logprobs,
            prompt_logprobs=on_prompt,
        )

    def _prompt_logprobs(self, request: _Request) -> Logprobs | None:
        """A last assistant message is scored as the answer, so the decision token precedes it."""
        if not (top := request.config.prompt_logprobs):
            return None
        model, edit, (*earlier, last) = self._model, self.subject.edit, request.turns
        parts = []
        if last["role"] == "assistant":
            [answer] = continuations(model, request.prompt_from(earlier), [last["content"]])
            prompt, parts = answer.prompt, [(answer, edit)]
        elif edit.reaches_context:
            prompt = model.encoder.prompt(request.prompt)
        else:
            raise InterpError(
                f"An edit at positions {edit.positions!r} would change none of this prompt's "
                "log-probabilities; put the text to score in a last assistant message."
            )
        if len(prompt) > 1:
            on_context = edit if edit.reaches_context else edit.at()
            parts.insert(0, (Continuation(prompt[:1], prompt[1:]), on_context))
        entries = []
        for part, its_edit in parts:
            entries += self._entries(part, *likelihoods(model, [part], its_edit, top=top))
        return Logprobs(content=entries)

    def _entries(self, scored: Continuation, found: Likelihood) -> list[Logprob]:
        spell, before = self._model.encoder.text_after, scored.prompt[-1:]
        entries = []
        for token, logprob, others, theirs in zip(*(part.tolist() for part in found), strict=True):
            top = [
                TopLogprob(token=spell(before, [other]), logprob=value)
                for other, value in zip(others, theirs, strict=True)
            ]
            text, before = spell(before, [token]), (token,)
            entries.append(Logprob(token=text, logprob=logprob, top_logprobs=top or None))
        return entries

    def _message(self, text: str) -> ChatMessageAssistant:
        return ChatMessageAssistant(content=text, model=self.model_name, source="generate")

    def _output(
        self, replies: list[ChatCompletionChoice], read: int, written: int, **metadata: Any
    ) -> ModelOutput:
        usage = ModelUsage(input_tokens=read, output_tokens=written, total_tokens=read + written)
        return ModelOutput(
            model=self.model_name, choices=replies, usage=usage, metadata=self._about | metadata
        )


@cache
def _warn_not_applied(setting: str) -> None:
    log.warning("The generation setting %s is not applied by an interp model.", setting)
