"""What a search runs on, and the view of it that an acquisition function gets."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.engine import Scorer, encode, measures, score, strength_gradients, with_prompt_format
from interp.errors import InterpError
from interp.interventions import Edit
from interp.model import HookedModel
from interp.results import Strategy
from interp.selection import race
from interp.tasks import Task

LayerTuple = tuple[int, ...]


class ScoredItems:
    """Items with their reference and locked runs, ready to be scored from `edit`'s first layer."""

    def __init__(self, model: HookedModel, task: Task, edit: Edit, *, strategy: Strategy) -> None:
        model.require_fit(edit)
        task = with_prompt_format(task, edit)
        locked = encode(model, task, "locked")
        # Shortest first, which makes a race's crowded first stage its cheapest.
        order = sorted(range(len(task)), key=lambda row: len(locked[row].prompt))
        self.model, self.task, self.strategy = model, task.take(order), strategy
        self.scorer = Scorer(
            model,
            [locked[row] for row in order],
            keep_from=min(edit.layers, default=0),
            cuts=race.cuts(len(task)) if strategy == "race" else (),
        )
        [self.reference] = score(model, self.task, prompts="reference")
        [self.locked] = self.scorer.sweep([edit.at()], label="Scoring locked")

    def __len__(self) -> int:
        return len(self.task)

    @cached_property
    def answers(self) -> Int[Tensor, "item"]:
        return measures.answer_key(self.task)


class Trials:
    """One edit's trials on a selection set. Nothing is run twice."""

    def __init__(self, items: ScoredItems, edit: Edit) -> None:
        if not edit.layers:
            raise InterpError("This edit has no layers to choose from.")
        items.model.require_fit(edit)
        self.items, self.edit = items, edit
        self._outcomes: dict[tuple[LayerTuple, int, float], list[Tensor]] = {}
        self._attributions: dict[LayerTuple, Tensor] = {}
        self._asked: dict[tuple[LayerTuple, int, float], int] = {}
        """How many stages of each outcome this search has asked for."""

    def for_new_search(self) -> "Trials":
        """Trials that reuse these runs, but show a search only those that it asks for."""
        trials = copy(self)
        trials._asked = {}
        return trials

    def outcomes(
        self, picks: LayerTuple, candidates: LayerTuple, n_items: int, strength: float = 1.0
    ) -> Float[Tensor, "candidate item choice"]:
        """Log-probabilities on the first items, with each candidate added to the picks."""
        done = {n: self._outcomes.setdefault((picks, n, strength), []) for n in candidates}
        stages = [stage for stage in self.items.scorer.stages if stage.start < n_items]
        for key in ((picks, layer, strength) for layer in candidates):
            self._asked[key] = max(self._asked.get(key, 0), len(stages))
        for index, stage in enumerate(stages):
            if todo := [layer for layer in candidates if len(done[layer]) == index]:
                edits = [self.edit.at(*picks, n).scaled(strength, layers=[n]) for n in todo]
                results = self.items.scorer.sweep(edits, stage=stage, label="Trying layers")
                for layer, result in zip(todo, results, strict=True):
                    done[layer].append(result)
        return torch.stack([torch.cat(done[layer])[:n_items] for layer in candidates])

    def known(self, picks: LayerTuple, layer: int) -> Float[Tensor, "item choice"] | None:
        """A candidate's outcome at full strength, on however many items it has been run."""
        key = picks, layer, 1.0
        return torch.cat(self._outcomes[key][: self._asked[key]]) if key in self._asked else None

    def has_run_candidates(self, picks: LayerTuple) -> bool:
        return any(key[0] == picks for key in self._asked)

    def attributions(self, picks: LayerTuple) -> Float[Tensor, "layer item"]:
        if picks not in self._attributions:
            reference = self.items.reference
            self._attributions[picks] = -strength_gradients(
                self.items.model,
                self.items.scorer.items,
                self.edit.at(*picks),
                self.edit,
                lambda rows, log_probs: measures.kl(reference[rows], log_probs),
            )
        return self._attributions[picks]


@dataclass(frozen=True)
class Round:
    """What an acquisition function may ask. The model runs only for what is asked.

    A race calls the function several times a round, with fewer candidates and more items.
    """

    _trials: Trials
    picks: LayerTuple
    candidates: LayerTuple
    n_items: int
    generator: torch.Generator

    def outcomes(self, strength: float = 1.0) -> Float[Tensor, "candidate item choice"]:
        """Log-probabilities with the picks edited, and each candidate too, at `strength`."""
        if strength == 0:
            return self.current.expand(len(self.candidates), -1, -1)
        return self._trials.outcomes(self.picks, self.candidates, self.n_items, strength)

    def attributions(
        self, layers: LayerTuple | None = None, *, given: LayerTuple | None = None
    ) -> Float[Tensor, "layer item"]:
        """The first-order fall in each item's KL from editing each candidate, given the picks."""
        every = self._trials.attributions(self.picks if given is None else given)
        wanted = self.candidates if layers is None else layers
        return every[[self._trials.edit.layers.index(n) for n in wanted], : self.n_items]

    @property
    def reference(self) -> Float[Tensor, "item choice"]:
        return self._trials.items.reference[: self.n_items]

    @property
    def answers(self) -> Int[Tensor, "item"]:
        return self._trials.items.answers[: self.n_items]

    @property
    def so_far(self) -> Float[Tensor, "prefix item choice"]:
        """Log-probabilities with no edit, then after each pick."""
        after = [
            self._trials.outcomes(self.picks[:count], (pick,), self.n_items)[0]
            for count, pick in enumerate(self.picks)
        ]
        return torch.stack([self._trials.items.locked[: self.n_items], *after])

    @property
    def current(self) -> Float[Tensor, "item choice"]:
        return self.so_far[-1]
