"""Greedy forward selection of the layers to edit.

Each round asks an acquisition function to score the remaining layers, and adds the best. The
result is the prefix of those picks that does best on the selection items.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import nan
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from interp.arguments import Count, Seed, checked
from interp.engine import measures
from interp.errors import InterpError
from interp.interventions import Edit
from interp.model import HookedModel
from interp.progress import progress
from interp.results import RoundTrace, SearchTrace, Strategy
from interp.selection import race
from interp.selection.acquisition import ACQUISITIONS, Acquisition, greedy_acc
from interp.selection.trials import LayerTuple, Round, ScoredItems, Trials
from interp.tasks import Task

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Measure = Literal["kl", "accuracy"]


@dataclass(frozen=True, repr=False)
class Search:
    edit: Edit
    """The searched edit, at the chosen layers only."""
    trace: SearchTrace

    @property
    def picks(self) -> list[int]:
        """Each round's layer."""
        return list(self.trace.picks)

    @property
    def layers(self) -> list[int]:
        """The best prefix of the picks."""
        return list(self.trace.layers)

    def figure(self, *, flat: bool = False) -> "Figure":
        """The acquisition surface, in 3D or as a heatmap."""
        return self.trace.figure(flat=flat)

    def _ipython_display_(self) -> None:
        self.figure().show()

    def __repr__(self) -> str:
        return f"Search(by={self.trace.by!r}, picks={self.picks}, layers={self.layers})"


@checked
def select(
    model: HookedModel,
    task: Task,
    edit: Edit,
    *,
    by: str | Acquisition = "greedy_kl",
    budget: Count = 3,
    strategy: Strategy = "exact",
    seed: Seed = 0,
    surface: bool = False,
) -> Search:
    """Choose the few layers of `edit` that are worth applying.

    Args:
        by: An acquisition function's name, or your own function from a `Round` to scores.
        budget: The number of rounds, and so the most layers that can be chosen.
        strategy: "race" drops weak candidates after a few items. "exact" runs them all in full.
        seed: For the acquisition functions that draw at random.
        surface: Run every candidate in full for the figure, even where `by` does not need it.
    """
    require_acquisition(by)
    items = SelectionSet(model, task, edit, strategy=strategy)
    return items.search(edit, by=by, budget=budget, seed=seed, surface=surface)


class SelectionSet(ScoredItems):
    """Selection items that several searches share. The options are `select`'s."""

    def search(
        self, edit: Edit, *, by: str | Acquisition, budget: int, seed: int, surface: bool = False
    ) -> Search:
        return _search(Trials(self, edit), by, budget, seed, surface)

    def search_by_each(
        self, edit: Edit, names: Iterable[str], *, budget: int, seed: int
    ) -> dict[str, Search]:
        """What `search` gives for each acquisition function, with no candidate run twice."""
        trials = Trials(self, edit)
        return {name: _search(trials.for_new_search(), name, budget, seed) for name in names}


def require_acquisition(by: str | Acquisition) -> None:
    if not callable(by) and by not in ACQUISITIONS:
        raise InterpError(f"There is no acquisition function {by!r}; use one of {[*ACQUISITIONS]}.")


def _search(
    trials: Trials, by: str | Acquisition, budget: int, seed: int, surface: bool = False
) -> Search:
    acquire = by if callable(by) else ACQUISITIONS[by]
    measure: Measure = "accuracy" if acquire is greedy_acc else "kl"
    items, edit, generator = trials.items, trials.edit, torch.Generator().manual_seed(seed)
    picks: LayerTuple = ()
    rounds = []
    for _ in progress(range(min(budget, len(edit.layers))), "Choosing layers"):
        candidates = tuple(layer for layer in edit.layers if layer not in picks)
        round_ = Round(trials, picks, candidates, len(items), generator)
        pick, scores = _pick(trials, round_, acquire)
        if surface:
            round_.outcomes()
        rounds.append(_trace(trials, round_, pick, scores, measure))
        picks = (*picks, pick)

    # The first of equals, so a layer that adds nothing is left out.
    objective = [trace.recovery if measure == "accuracy" else -trace.kl for trace in rounds]
    layers = picks[: objective.index(max(objective)) + 1]
    seen = edit.origin.seen | items.task.traces
    return Search(
        replace(edit.at(*layers), origin=replace(edit.origin, seen=seen)),
        SearchTrace(
            by=getattr(acquire, "__name__", "custom"),
            strategy=items.strategy,
            measure=measure,
            items=len(items),
            candidates=edit.layers,
            locked_kl=float(measures.kl(items.reference, items.locked).mean()),
            rounds=tuple(rounds),
            layers=layers,
        ),
    )


def _pick(trials: Trials, round_: Round, acquire: Acquisition) -> tuple[int, dict[int, float]]:
    """The round's winner, and each candidate's last score. An exact search has one stage."""
    scores: dict[int, float] = {}

    def ranked(candidates: LayerTuple, n_items: int) -> list[int]:
        found = torch.as_tensor(acquire(replace(round_, candidates=candidates, n_items=n_items)))
        if found.shape != (len(candidates),) or found.isnan().any():
            raise InterpError(
                f"An acquisition function must return one number for each of the "
                f"{len(candidates)} candidates, and no NaN; it returned shape {tuple(found.shape)}."
            )
        scores.update(zip(candidates, map(float, found.tolist()), strict=True))
        return sorted(candidates, key=lambda layer: -scores[layer])

    remaining = round_.candidates
    for stage, survivors in zip(trials.items.scorer.stages[:-1], race.SURVIVORS, strict=False):
        order = ranked(remaining, stage.stop)
        if not trials.has_run_candidates(round_.picks):
            break  # This function costs the same for any number of candidates.
        remaining = tuple(sorted(order[:survivors]))
    return ranked(remaining, round_.n_items)[0], scores


def _trace(
    trials: Trials, round_: Round, pick: int, scores: dict[int, float], measure: Measure
) -> RoundTrace:
    items, layers = trials.items, trials.edit.layers
    before = _recovery(items, round_.current, measure)
    known = [trials.known(round_.picks, layer) for layer in layers]
    [after] = trials.outcomes(round_.picks, (pick,), len(items))
    gains = [
        nan if run is None else (_recovery(items, run, measure) - before[: len(run)]).mean()
        for run in known
    ]
    hits = measures.correct(after, items.answers) if items.task.labelled else None
    return RoundTrace(
        pick=pick,
        scores=np.array([scores.get(layer, nan) for layer in layers]),
        gains=np.array(gains),
        items=np.array([nan if run is None else len(run) for run in known]),
        kl=float(measures.kl(items.reference, after).mean()),
        accuracy=None if hits is None else float(hits.double().mean()),
        recovery=float(_recovery(items, after, measure).mean()),
    )


def _recovery(
    items: ScoredItems, run: Float[Tensor, "item choice"], measure: Measure
) -> Float[Tensor, "item"]:
    """Each item's improvement on the locked run, in units of the mean gap."""

    def objective(log_probs: Tensor) -> Tensor:
        count = len(log_probs)
        if measure == "accuracy":
            return measures.correct(log_probs, items.answers[:count]).double()
        return -measures.kl(items.reference[:count], log_probs).double()

    locked = objective(items.locked)
    least = 1 / len(items) if measure == "accuracy" else 1e-9
    gap = (objective(items.reference) - locked).mean().clamp(min=least)
    return (objective(run) - locked[: len(run)]) / gap
