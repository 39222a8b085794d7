"""Put solutions to a verifier, and turn what it generates into critiques."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import compress
from typing import Self

from interp.engine import Completion
from interp.errors import InterpError
from interp.model import HookedModel
from interp.results.verifier import Critique, Mark
from interp.tasks import Message
from interp.tasks.solutions import Solution
from interp.verifier.critiques import open_reasoning, read_verdict
from interp.verifier.prompts import VerifierPrompt
from interp.verifier.scores import UNREADABLE


class Questions:
    """The solutions that fit the model, as prompts, and those that cannot be asked."""

    def __init__(
        self, model: HookedModel, solutions: Sequence[Solution], prompt: VerifierPrompt
    ) -> None:
        self.model = model
        self.solutions: list[Solution] = []
        self.prompts: list[str] = []
        self.unusable = [solution for solution in solutions if solution.fault]
        for solution in (solution for solution in solutions if not solution.fault):
            asked = [Message(role="user", content=prompt.text(solution))]
            try:
                self.prompts.append(
                    model.encoder.prepare(asked, name="The prompt", thinking=prompt.thinking)
                )
            except InterpError as error:
                self.unusable.append(replace(solution, fault=str(error)))
            else:
                self.solutions.append(solution)
        # Some templates open the reasoning block themselves, so the text would not show it.
        self._opening = open_reasoning(self.prompts[0]) if self.prompts else ""

    @property
    def ids(self) -> list[str]:
        return [solution.id for solution in self.solutions]

    def only(self, solutions: Iterable[Solution]) -> Self:
        """Some of these, in the same order, without tokenising them again."""
        part, ids = copy(self), {solution.id for solution in solutions}
        kept = [solution.id in ids for solution in self.solutions]
        part.solutions = list(compress(self.solutions, kept))
        part.prompts = list(compress(self.prompts, kept))
        part.unusable = [solution for solution in self.unusable if solution.id in ids]
        return part

    def verdict(self, completion: Completion) -> int | None:
        return read_verdict(self._opening + completion.text)

    def critique(self, completion: Completion) -> Critique:
        verdict = self.verdict(completion)
        why = UNREADABLE if completion.stopped else "cut off before a verdict"
        fired = sorted({firing.token for firing in completion.firings})
        offsets = dict(zip(fired, self.offsets(completion, fired), strict=True))
        marks = (
            Mark(offset=len(self._opening) + offsets[token], layer=layer, cosine=round(cosine, 4))
            for token, layer, cosine in completion.firings
        )
        return unanswered(self.solutions[completion.row]).model_copy(
            update={
                "verdict": verdict,
                "critique": self._opening + completion.text,
                "fault": why if verdict is None else None,
                "tokens": len(completion.tokens),
                "prompt_tokens": completion.prompt_tokens,
                "firings": tuple(marks),
            }
        )

    def offsets(self, completion: Completion, tokens: Sequence[int]) -> list[int]:
        """How much of the text there was after each of these tokens."""
        # Counted from the end, since a first token's text can depend on the prompt before it.
        written = completion.tokens[:-1] if completion.stopped else completion.tokens
        rests = self.model.encoder.lengths_after(written, tokens)
        return [max(0, len(completion.text) - rest) for rest in rests]


def unanswered(solution: Solution) -> Critique:
    return Critique(
        id=solution.id,
        subset=solution.subset,
        label=solution.label,
        verdict=None,
        critique="",
        fault=solution.fault,
    )
