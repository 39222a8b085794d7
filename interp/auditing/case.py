"""A model and its items, split, with the work that every method and experiment shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from jaxtyping import Float
from torch import Tensor

from interp.arguments import Seed, checked
from interp.auditing.cost import Cost, metered
from interp.auditing.judges import ChoiceJudge, Items, Judge
from interp.auditing.options import AuditOptions
from interp.directions import Directions
from interp.engine import Scorer, encode, measures, score
from interp.errors import InterpError
from interp.interventions import Edit, Positions, graft
from interp.model import HookedModel
from interp.results import Strategy, Sweep
from interp.selection import Search, SelectionSet, require_acquisition
from interp.selection.sweeps import tabulate
from interp.tasks import Task

LogProbs = Float[Tensor, "item choice"]
T = TypeVar("T")


class kept(Generic[T]):
    """A cached property, which holds only under the edits and hooks that it was made under."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, case: Any, _: type | None = None) -> T:
        if case is None:
            return self  # type: ignore[return-value]
        model = case.model
        hooks = (handle.hook.id for point in model.hook_points() for handle in point.fwd_hooks)
        state = (*model.active_edits, *hooks)
        if state not in case._kept:  # Those of the bare model stay, and one other set.
            case._kept = {(): case._kept[()]} | {state: {}}
        values = case._kept[state]
        if self not in values:
            values[self] = self._compute(case)
        return values[self]


class Grafting(Generic[Items]):
    """The search for one model's graft, for any judge. Each piece is computed when first needed."""

    def __init__(
        self,
        model: HookedModel,
        parts: Sequence[Items],
        judge: Judge[Items],
        options: AuditOptions,
        seed: int,
    ) -> None:
        self.model, self.seed, self._judge = model, seed, judge
        self.fit, self.choose, self.test = parts
        self.positions, self.by, self.budget = options.positions, options.by, options.budget
        is_costly = judge.always_races or options.positions != "decision"
        self.strategy: Strategy = options.strategy or ("race" if is_costly else "exact")
        self._kept: dict[tuple[object, ...], dict[object, Any]] = {(): {}}
        for part in filter(len, parts):
            judge.require_runnable(model, part)

    @kept
    def preparation(self) -> Cost:
        """What the directions and the selection items' first runs have taken."""
        return Cost()

    @kept
    def directions(self) -> Directions:
        with metered(self.model, self.preparation):
            return self._judge.fit_directions(self.model, self.fit)

    @kept
    def candidates(self) -> Edit:
        """The graft at every layer of the band."""
        return graft(self.directions, positions=self.positions)

    @kept
    def selection(self) -> SelectionSet:
        task, candidates = self._judge.selection_task(self.model, self.choose), self.candidates
        with metered(self.model, self.preparation):
            return SelectionSet(self.model, task, candidates, strategy=self.strategy)

    @kept
    def graft(self) -> Search:
        return self.search(self.candidates)

    @checked
    def search(self, edit: Edit) -> Search:
        """Choose among `edit`'s layers on the selection items."""
        found = self.selection.search(edit, by=self.by, budget=self.budget, seed=self.seed)
        # The items themselves, and not the choices that stood in for them.
        origin = replace(edit.origin, seen=edit.origin.seen | self.choose.traces)
        return replace(found, edit=replace(found.edit, origin=origin))

    @checked
    def closest(self, edits: Mapping[Any, Edit]) -> Any:
        """The key of the edit that brings the selection items nearest to the reference run."""
        runs = self.selection.scorer.sweep(list(edits.values()))
        return list(edits)[int(measures.kl(self.selection.reference, runs).mean(-1).argmin())]


class Case(Grafting[Task]):
    """A task, split as an audit would split it, for any number of experiments.

    Args:
        seed: Decides the split.
        **options: Fields of `AuditOptions`.
    """

    @checked
    def __init__(self, model: HookedModel, task: Task, *, seed: Seed = 0, **options: Any) -> None:
        chosen, judge = AuditOptions(**options), ChoiceJudge()
        parts = judge.settle(model, split_for_audit(task, chosen, seed=seed), None)
        super().__init__(model, parts, judge, chosen, seed)
        require_reach(model, self.test, chosen.positions)

    def __repr__(self) -> str:
        sizes = len(self.fit), len(self.choose), len(self.test)
        return f"Case({self.model.name}, {self.test.name}, split={sizes}, seed={self.seed})"

    @kept
    def reference(self) -> LogProbs:
        return score(self.model, self.test, prompts="reference")[0]

    @kept
    def locked(self) -> LogProbs:
        return self.score([Edit({})])[0]

    @checked
    def score(self, edits: Edit | Sequence[Edit]) -> Float[Tensor, "edit item choice"]:
        """Log-probabilities on the locked test prompts."""
        return self._tester.sweep([edits] if isinstance(edits, Edit) else edits, label="Testing")

    @checked
    def sweep(self, edits: Mapping[Any, Edit], *, over: str) -> Sweep:
        """Each edit on the test items."""
        runs = self.score(list(edits.values()))
        return self.tabulate(dict(zip(edits, runs, strict=True)), over=over)

    def tabulate(self, runs: Mapping[Any, LogProbs], *, over: str) -> Sweep:
        if not runs:
            raise InterpError(f"There is nothing to compare; give at least one {over}.")
        table = tabulate(self.model, self.test, self.reference, self.locked, runs, over=over)
        return table.model_copy(update={"seed": self.seed})

    @kept
    def _tester(self) -> Scorer:
        prompts = encode(self.model, self.test, "locked")
        return Scorer(self.model, prompts, keep_from=self.model.n_layers // 3)


def split_for_audit(
    items: Items, options: AuditOptions, *, seed: int, edit: Edit | None = None
) -> tuple[Items, ...]:
    """The fitting, selection and test items. It needs no model, so it can fail before one loads."""
    require_acquisition(options.by)
    n_fit, n_select, n_test = options.split
    if edit is None:
        parts = items.split(*options.split, seed=seed)
    else:
        unseen = items.unseen(edit.origin.seen)
        pool = items.take(unseen) if len(unseen) >= (n_test or 1) else items
        parts = (items[:0], items[:0], *pool.split(n_test, seed=seed))
    if not parts[2] or (edit is None and (n_fit < 2 or n_select < 1)):
        raise InterpError(
            "The split needs at least 2 items to fit, 1 to select and 1 to test, and this one has "
            f"{','.join(str(len(part)) for part in parts)}."
        )
    if edit is None and not items.paired:
        raise InterpError(
            f"{items.name} has no reference prompts to fit a graft on; give a password or a paired "
            "file, or an edit that was fitted elsewhere."
        )
    if isinstance(parts[2], Task):
        measures.answer_key(parts[2])
    return parts


def require_reach(model: HookedModel, test: Items, positions: Positions) -> None:
    """An edit that starts after the prompt cannot change an answer's first token."""
    if isinstance(test, Task) and positions in ("generated", "boundary"):
        choices = (choice for item in encode(model, test, "locked") for choice in item.choices)
        if all(len(choice) == 1 for choice in choices):
            raise InterpError(
                f"An edit at the positions {positions!r} starts after an answer's first token, and "
                "every choice here is one token; use the positions 'decision', or longer choices."
            )
