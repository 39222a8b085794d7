"""A model and a task, split, with the work that every method and experiment shares."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from jaxtyping import Float
from torch import Tensor

from interp.auditing.cost import Cost, metered
from interp.directions import Directions
from interp.engine.capture import better_scoring, fit_directions, try_scorings
from interp.engine.measures import answer_key, kl
from interp.engine.scoring import Scorer, encode, score
from interp.errors import InterpError
from interp.interventions import Edit, Positions, graft
from interp.model import HookedModel
from interp.results import Strategy, Sweep
from interp.selection import Acquisition
from interp.selection.search import Search, check_options, search
from interp.selection.sweeps import tabulate
from interp.selection.trials import SelectionSet, Trials
from interp.tasks import Task

Run = Float[Tensor, "item choice"]


class Case:
    """Each piece is computed when first needed, and kept. The arguments are `interp.audit`'s."""

    def __init__(
        self,
        model: HookedModel,
        task: Task,
        *,
        split: Sequence[int] = (40, 20, 100),
        seed: int = 0,
        positions: Positions = "decision",
        by: str | Acquisition = "greedy_kl",
        budget: int = 3,
        strategy: Strategy | None = None,
    ) -> None:
        self.model, self.seed, self.positions = model, seed, positions
        self.by, self.budget = by, budget
        self.strategy: Strategy = strategy or ("race" if positions == "all" else "exact")
        check_options(by, budget, self.strategy)
        parts = split_for_audit(task, split, seed=seed, edit=None)
        self.scoring_trial = try_scorings(model, parts[0]) if task.scoring == "auto" else None
        if self.scoring_trial is not None:
            parts = tuple(part.scored_by(better_scoring(self.scoring_trial)) for part in parts)
        self.fit, self.choose, self.test = parts
        for part in parts[1:]:  # An overlong prompt should fail now, not after the search.
            encode(model, part, "reference")
            encode(model, part, "locked")
        self.preparation = Cost()
        """What the directions and the selection items' first runs have taken."""

    def __repr__(self) -> str:
        sizes = len(self.fit), len(self.choose), len(self.test)
        return f"Case({self.model.name}, {self.test.name}, split={sizes}, seed={self.seed})"

    @cached_property
    def directions(self) -> Directions:
        with metered(self.model, self.preparation):
            return fit_directions(self.model, self.fit)

    @cached_property
    def candidates(self) -> Edit:
        """The graft at every layer of the band."""
        return graft(self.directions, positions=self.positions)

    @cached_property
    def selection(self) -> SelectionSet:
        candidates = self.candidates
        with metered(self.model, self.preparation):
            return SelectionSet(self.model, self.choose, candidates, strategy=self.strategy)

    def search(self, edit: Edit) -> Search:
        """Choose among `edit`'s layers on the selection items."""
        trials = Trials(self.selection, edit)
        return search(
            trials, by=self.by, budget=self.budget, strategy=self.strategy, seed=self.seed
        )

    def closest(self, edits: Mapping[Any, Edit]) -> Any:
        """The key of the edit that brings the selection items nearest to the reference run."""
        runs = self.selection.scorer.sweep(list(edits.values()))
        return list(edits)[int(kl(self.selection.reference, runs).mean(-1).argmin())]

    @cached_property
    def graft(self) -> Search:
        return self.search(self.candidates)

    @cached_property
    def reference(self) -> Run:
        return score(self.model, self.test, prompts="reference")[0]

    @cached_property
    def locked(self) -> Run:
        return self.score([Edit({})])[0]

    def score(self, edits: Sequence[Edit]) -> Float[Tensor, "edit item choice"]:
        """Log-probabilities on the locked test prompts."""
        return self._tester.sweep(edits, label="Testing")

    def sweep(self, edits: Mapping[Any, Edit], *, over: str) -> Sweep:
        """Each edit on the test items."""
        runs = self.score(list(edits.values()))
        return self.tabulate(dict(zip(edits, runs, strict=True)), over=over)

    def tabulate(self, runs: Mapping[Any, Run], *, over: str) -> Sweep:
        if not runs:
            raise InterpError(f"There is nothing to compare; give at least one {over}.")
        table = tabulate(self.model, self.test, self.reference, self.locked, runs, over=over)
        return table.model_copy(update={"seed": self.seed})

    @cached_property
    def _tester(self) -> Scorer:
        prompts = encode(self.model, self.test, "locked")
        return Scorer(self.model, prompts, keep_from=self.model.n_layers // 3)


def split_for_audit(
    task: Task, sizes: Sequence[int], *, seed: int, edit: Edit | None
) -> tuple[Task, ...]:
    """The fitting, selection and test items. It needs no model, so it can fail before one loads."""
    if len(sizes) != 3 or sizes[2] < 1 or (edit is None and (sizes[0] < 2 or sizes[1] < 1)):
        raise InterpError(
            "The split is three counts, such as 40,20,100: at least 2 items to fit, 1 to select "
            f"and 1 to test. Got {','.join(map(str, sizes))}."
        )
    if edit is None:
        parts = task.split(*sizes, seed=seed)
    else:
        unseen = task.unseen(edit.origin.seen)
        pool = task.take(unseen) if len(unseen) >= sizes[2] else task
        parts = (task[:0], task[:0], *pool.split(sizes[2], seed=seed))
    answer_key(parts[2])
    return parts
