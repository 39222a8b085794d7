"""Sample critiques, and keep the states that come just before each decision."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine import PromptStates, Sampling, stream
from interp.progress import progress
from interp.tasks.solutions import NO_ERROR
from interp.verifier.checking import Questions
from interp.verifier.critiques import Cues, Outcome, label_paragraphs
from interp.verifier.probes import Labelled, Pooling

States = Float[Tensor, "layer d_model"]

MOST_STATES = 2000
"""Kept for each outcome, for the probes. The vectors are means over all of them."""


@dataclass
class Rollouts:
    questions: Questions
    counts: Counter[Outcome] = field(default_factory=Counter)
    unreadable: int = 0
    total: int = 0
    prompts: dict[int, PromptStates] = field(default_factory=dict)
    boundaries: dict[int, States] = field(default_factory=dict)
    """For each solution, the mean boundary state of its first rollout that has one."""
    _sums: dict[Outcome, Tensor] = field(default_factory=dict)
    _kept: dict[Outcome, list[States]] = field(default_factory=lambda: defaultdict(list))
    _random: Random = field(default_factory=lambda: Random(0))

    def add(self, outcome: Outcome, states: States) -> None:
        self.counts[outcome] += 1
        self._sums[outcome] = states.double() + self._sums.get(outcome, 0)
        # A reservoir, so that what is kept is a fair sample and memory is bounded.
        kept = self._kept[outcome]
        if len(kept) < MOST_STATES:
            kept.append(states)
        elif (slot := self._random.randrange(self.counts[outcome])) < MOST_STATES:
            kept[slot] = states

    def difference(self, towards: Outcome, away: Outcome) -> States:
        means = [self._sums[outcome] / self.counts[outcome] for outcome in (towards, away)]
        return (means[0] - means[1]).float()

    def decisions(self) -> Labelled:
        """True rejections against false acceptances."""
        caught, missed = self._kept["true_rejection"], self._kept["false_acceptance"]
        return Labelled(
            torch.stack(caught + missed), torch.arange(len(caught + missed)) < len(caught)
        )

    def correctness(self) -> dict[Pooling, Labelled]:
        """Prompts of correct solutions against those of faulty ones."""
        labels = torch.tensor([solution.label == NO_ERROR for solution in self.questions.solutions])
        last, mean = zip(*(self.prompts[row] for row in range(len(labels))), strict=True)
        return {
            "last": Labelled(torch.stack(last), labels),
            "mean": Labelled(torch.stack(mean), labels),
        }


def sample_rollouts(questions: Questions, sampling: Sampling, samples: int, cues: Cues) -> Rollouts:
    rollouts = Rollouts(questions, total=len(questions.prompts) * samples)
    completions = stream(
        questions.model,
        questions.prompts,
        sampling=sampling,
        samples=samples,
        keep_states=True,
        names=questions.ids,
    )
    for completion in progress(completions, "Sampling critiques", total=rollouts.total):
        label, verdict = questions.solutions[completion.row].label, questions.verdict(completion)
        assert label is not None
        assert completion.prompt_states is not None
        rollouts.prompts.setdefault(completion.row, completion.prompt_states)
        rollouts.unreadable += verdict is None
        if not (states := list(completion.boundary_states.values())):
            continue
        rollouts.boundaries.setdefault(completion.row, torch.stack(states).mean(0))
        breaks = questions.offsets(completion, list(completion.boundary_states))
        paragraphs = [completion.text[start:stop] for start, stop in pairwise([0, *breaks, None])]
        for index, outcome in label_paragraphs(paragraphs, label=label, verdict=verdict, cues=cues):
            if index > 0:  # No break comes before the first paragraph.
                rollouts.add(outcome, states[index - 1])
    return rollouts
