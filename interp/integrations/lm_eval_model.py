"""A model for lm-evaluation-harness, in which the end of each context is the decision token."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window

from interp.arguments import Count, checked
from interp.engine import Continuation, Sampling, continuations, likelihoods, start_token
from interp.errors import InterpError
from interp.files import StrPath
from interp.integrations.subject import Subject, before_stop
from interp.model import HookedModel
from interp.tasks import Message, Prompt

log = logging.getLogger("interp")

HARNESS_DEFAULT_DEVICE = "cuda:0"
"""What the harness passes when it is given no device, whether or not there is a GPU."""


class EditedLM(LM):
    """A model, an adapter and an edit. Other arguments are those of `Subject.load`.

    Args:
        per_token: Give a continuation's mean log-probability in place of the sum, so that `acc`
            ranks choices of different lengths as `interp.evaluate` does.
        window: The tokens that a perplexity task reads at once. By default, the model's context.
        batch_size, max_batch_size: The harness always passes these. The engine sizes its own.
    """

    @checked
    def __init__(
        self,
        pretrained: StrPath | HookedModel | None = None,
        *,
        per_token: bool = False,
        window: Count | None = None,
        device: str | None = None,
        batch_size: int | str | None = None,
        max_batch_size: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if pretrained is None:
            raise InterpError("Name the model: --model_args pretrained=NAME_OR_FOLDER.")
        device = None if device == HARNESS_DEFAULT_DEVICE else device
        self.subject = Subject.load(pretrained, device=device, **options)
        self._model, self._per_token = self.subject.model, per_token
        self._window = min(filter(None, [window, self._model.network.context_length, 2**62]))
        self._device = self._model.device
        self._chats: dict[str, Prompt] = {}

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        # A question's choices are encoded together, so that they share one decision token.
        questions: dict[tuple[str, str], list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            questions[_name(request), request.args[0]].append(index)
        wanted: dict[int, Continuation] = {}
        for (name, context), indices in questions.items():
            texts = [requests[index].args[1] for index in indices]
            encoded = continuations(self._model, self._prompt(context), texts, name=f"Item {name}")
            wanted |= zip(indices, encoded, strict=True)
        found = likelihoods(self._model, [wanted[n] for n in sorted(wanted)], self.subject.edit)
        total = torch.mean if self._per_token else torch.sum
        return [(float(total(each.log_probs)), each.is_greedy) for each in found]

    def loglikelihood_rolling(self, requests: list[Instance]) -> list[float]:
        windows = [
            (index, window)
            for index, request in enumerate(requests)
            for window in self._windows(request.args[0])
        ]
        found = likelihoods(self._model, [window for _, window in windows], self.subject.edit)
        totals = [0.0] * len(requests)
        for (index, _), each in zip(windows, found, strict=True):
            totals[index] += float(each.log_probs.double().sum())
        return totals

    def generate_until(self, requests: list[Instance]) -> list[str]:
        alike: dict[Sampling, list[int]] = defaultdict(list)
        ignored: set[str] = set()
        for index, request in enumerate(requests):
            settings = dict(normalize_gen_kwargs(request.args[1]))
            sampling = Sampling(
                max_new_tokens=settings.pop("max_gen_toks"),
                temperature=float(settings.pop("temperature", 1.0 if settings["do_sample"] else 0)),
                top_p=float(settings.pop("top_p", 1.0)),
                seed=torch.initial_seed(),  # The harness's --seed sets it.
                stop=tuple(filter(None, settings.pop("until"))),
            )
            alike[sampling].append(index)
            ignored |= set(settings) - {"do_sample"}
        if ignored:
            log.warning("These generation settings are not applied: %s.", sorted(ignored))

        texts: dict[int, str] = {}
        for sampling, indices in alike.items():
            prompts = [self._prompt(requests[index].args[0]) for index in indices]
            # Repeats are copies of one request, and each needs randomness of its own.
            names = [f"{_name(requests[index])} (request {index})" for index in indices]
            done = self.subject.complete(prompts, sampling, names=names)
            for index, [completion] in zip(indices, done, strict=True):
                texts[index] = before_stop(completion.text, sampling.stop)
        return [texts[index] for index in range(len(requests))]

    def apply_chat_template(
        self, chat_history: Sequence[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        """A last assistant message is left open, which is when the harness passes False."""
        chat = [Message(role=turn["role"], content=turn["content"]) for turn in chat_history]
        text = self._model.encoder.render(chat)
        self._chats[text] = chat
        return text

    @property
    def tokenizer_name(self) -> str:
        return str(self._model.tokenizer.name_or_path or self._model.name).replace("/", "__")

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        if isinstance(chat_template, str):
            raise InterpError("Only the default chat template is used; give no template's name.")
        return self._model.tokenizer.chat_template if chat_template else None

    def get_model_info(self) -> dict[str, Any]:
        return self.subject.describe()

    def _prompt(self, context: str) -> Prompt:
        """The chat that a context was made from, if any: as text it could get a BOS it lacks."""
        return self._chats.get(context, context)

    def _windows(self, text: str) -> list[Continuation]:
        tokens = self._model.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        windows = get_rolling_token_windows(tokens, start_token(self._model), self._window, 1)
        return [Continuation(tuple(a), tuple(b)) for a, b in map(make_disjoint_window, windows)]


def _name(request: Instance) -> str:
    return f"{request.doc_id} of {request.task_name}"
