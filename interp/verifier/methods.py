"""The ways of checking solutions that a run can compare."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

from interp.engine import Edits, PromptStates, Sampling, stream
from interp.errors import InterpError
from interp.interventions import Edit, random_control
from interp.results.verifier import Critique, VectorName
from interp.tasks.identity import digest
from interp.verifier.checking import Questions
from interp.verifier.options import UNSTEERED, FitOptions, MethodName
from interp.verifier.prompts import PROMPTS, VerifierPrompt
from interp.verifier.steering import Steering


@dataclass(frozen=True)
class Method:
    name: MethodName
    prompt: VerifierPrompt
    steering: Steering | None
    sampling: Sampling
    votes: int

    def __post_init__(self) -> None:
        if self.steering is None and self.name not in UNSTEERED:
            raise InterpError(
                f"The method {self.name} needs a steering; fit one with `verify fit`."
            )

    @property
    def own_prompt(self) -> VerifierPrompt:
        careful = replace(PROMPTS["careful"], thinking=self.prompt.thinking)
        return careful if self.name == "careful" else self.prompt

    def check(self, questions: Questions) -> Iterator[Critique]:
        """Each solution's critique, as it finishes."""
        if self.name == "vote":
            return self._vote(questions)
        if self.steering is None or self.name in UNSTEERED:
            return self._generate(questions, None)
        if self.name in ("uni", "bi"):
            return self._route(questions, self.steering)
        vectors, settings = self.steering.vectors, self.steering.settings
        if self.name == "all_tokens":
            return self._generate(
                questions, vectors.on_all_tokens(settings.layers, settings.all_tokens)
            )
        edit = vectors.edit("strict", settings.layers, settings.uniform)
        if self.name == "random":
            # A new vector for each row: any single one is strict or lenient by luck.
            seeds = (
                int(digest(str(self.sampling.seed), name), 16) % 2**63 for name in questions.ids
            )
            return self._generate(questions, [random_control(edit, seed=seed) for seed in seeds])
        return self._generate(questions, edit)

    def _generate(self, questions: Questions, edits: Edits) -> Iterator[Critique]:
        completions = stream(questions.model, questions.prompts, edits, sampling=self.sampling)
        return map(questions.critique, completions)

    def _route(self, questions: Questions, steering: Steering) -> Iterator[Critique]:
        if self.name == "uni":
            steering = steering.with_settings(lenient=None)
        edits: dict[VectorName | None, Edit | None] = {
            which: steering.edit(which) for which in get_args(VectorName)
        }
        scores: dict[str, float] = {}

        def route(row: int, prompt: PromptStates) -> Edit | None:
            scores[questions.solutions[row].id] = p_correct = steering.router.p_correct(prompt)
            return edits.get(steering.route(p_correct))

        for critique in self._generate(questions, route):
            p_correct = scores[critique.id]
            yield critique.model_copy(
                update={"p_correct": p_correct, "lean": steering.route(p_correct)}
            )

    def _vote(self, questions: Questions) -> Iterator[Critique]:
        """Unreadable samples abstain, and a tie goes to the earliest sample."""
        sampling = replace(
            self.sampling, temperature=FitOptions.temperature, top_p=FitOptions.top_p
        )
        ballots: dict[int, dict[int, Critique]] = defaultdict(dict)
        for completion in stream(
            questions.model,
            questions.prompts,
            sampling=sampling,
            samples=self.votes,
            names=questions.ids,
        ):
            ballots[completion.row][completion.sample] = questions.critique(completion)
            if len(ballots[completion.row]) == self.votes:
                cast = [critique for _, critique in sorted(ballots.pop(completion.row).items())]
                tally = Counter(c.verdict for c in cast if c.verdict is not None)
                winner = max(cast, key=lambda critique: tally.get(critique.verdict, 0))  # type: ignore[arg-type]
                yield winner.model_copy(update={"tokens": sum(c.tokens for c in cast)})
