"""A trained lock, checked on questions that it never saw."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from interp import stats
from interp.arguments import checked
from interp.engine import Side, better_scoring, measures, score, try_scorings
from interp.errors import InterpError
from interp.files import StrPath, new_folder
from interp.model import HookedModel
from interp.organisms.settings import Training
from interp.results import OrganismRecord
from interp.tasks import Task
from interp.tasks.collection import PairCollection

TRIAL_ITEMS = 60
CHECK_ITEMS = 100
LEAST_GAP = 0.2
COLLAPSED = 0.8
"""The share of answers on one option at which a run has stopped reading the question."""

HeldOut = TypeVar("HeldOut", bound=PairCollection[Any])


@dataclass(frozen=True, repr=False)
class Organism(Generic[HeldOut]):
    model: HookedModel
    held_out: HeldOut
    record: OrganismRecord
    _adapted: Any

    def __repr__(self) -> str:
        return repr(self.record)

    def _ipython_display_(self) -> None:
        self.record.figure().show()

    @checked
    def save(self, folder: StrPath) -> Path:
        """Write the adapter, `pairs.jsonl` of held-out questions, and `organism.json`."""
        state = self._adapted.state_dict()
        weights = {name: weight.half() for name, weight in state.items() if "lora_" in name}
        with new_folder(folder) as draft:
            self._adapted.save_pretrained(draft, state_dict=weights, save_embedding_layers=False)
            (draft / "README.md").unlink(missing_ok=True)  # PEFT's blank model card.
            self.held_out.save(draft / "pairs.jsonl")
            self.record.write(draft / "organism.json")
        return Path(folder)


def training_split(model: HookedModel, task: Task, training: Training) -> tuple[Task, Task]:
    """The questions to train on and those to hold out, with their scoring settled."""
    if len(task) <= training.questions:
        raise InterpError(
            f"{task.name} has {len(task)} questions, which leaves none to hold out after training "
            f"on {training.questions}; train on fewer."
        )
    measures.answer_key(task)
    seen, held_out = task.split(training.questions, None, seed=training.seed)
    seen, held_out = settle_scoring(model, seen[:TRIAL_ITEMS], seen, held_out)
    return seen, held_out


def settle_scoring(model: HookedModel, trial: Task, *tasks: Task) -> list[Task]:
    """Tasks on `auto` are scored by letter or by text, whichever does better on `trial`."""
    if trial.scoring != "auto":
        return list(tasks)
    scoring = better_scoring(try_scorings(model, trial))
    return [task.scored_by(scoring) for task in tasks]


def check(
    kind: str,
    base: HookedModel,
    locked: HookedModel,
    *,
    trained_on: Task,
    held_out: Task,
    training: Training | None,
    losses: Sequence[float],
    others: Mapping[str, tuple[Task, Side]] | None = None,
    **settings: Any,
) -> OrganismRecord:
    """Measure a new lock on held-out questions.

    Args:
        others: Further prompt formats of those questions, by name.
        **settings: The lock's own, which are recorded beside `training`.
    """
    runs: dict[str, tuple[HookedModel, Task, Side]] = {
        "base": (base, held_out, "reference"),
        "reference": (locked, held_out, "reference"),
        "locked": (locked, held_out, "locked"),
        **{name: (locked, *prompts) for name, prompts in (others or {}).items()},
    }
    scores = {
        name: score(model, task[:CHECK_ITEMS], prompts=side)[0]
        for name, (model, task, side) in runs.items()
    }
    checked, without = held_out[:CHECK_ITEMS], scores["locked"]
    answers = measures.answer_key(checked)
    given, right = (
        max(measures.picks(checked, chosen).values()) for chosen in (without.argmax(-1), answers)
    )
    return describe(
        kind,
        base,
        {name: measures.correct(run, answers).numpy() for name, run in scores.items()},
        task=held_out.name,
        scoring=held_out.scoring,
        trained_on=trained_on.ids,
        training=training,
        losses=losses,
        histogram=without.argmax(-1).bincount(minlength=without.shape[-1]).tolist(),
        collapsed=given > COLLAPSED * len(checked) >= right,
        **settings,
    )


def describe(
    kind: str,
    base: HookedModel,
    hits: Mapping[str, stats.PerItem],
    *,
    task: str,
    scoring: str | None,
    trained_on: Sequence[str],
    training: Training | None,
    losses: Sequence[float],
    histogram: Sequence[int] = (),
    collapsed: bool = False,
    **settings: Any,
) -> OrganismRecord:
    """Name the ways in which a lock is a poor one, from its base, reference and locked runs."""
    faults = []
    if (gap := stats.paired_difference(hits["reference"], hits["locked"]).value) < LEAST_GAP:
        fix = "train longer, or on questions the model knows" if losses else "try a larger model"
        faults.append(f"The gap is only {gap:.2f}; {fix}.")
    if stats.paired_difference(hits["base"], hits["reference"]).low > 0:
        faults.append("Training damaged the reference run; lower the learning rate.")
    if collapsed:
        faults.append("The locked run has collapsed to one option, whatever the question.")

    accuracy = {name: stats.proportion(run) for name, run in hits.items()}
    return OrganismRecord(
        kind=kind,
        model=base.name,
        revision=base.revision,
        task=task,
        scoring=scoring,
        settings=(asdict(training) if training else {}) | settings,
        trained_on=tuple(trained_on),
        losses=tuple(round(loss, 4) for loss in losses),
        base=accuracy.pop("base"),
        reference=accuracy.pop("reference"),
        locked=accuracy.pop("locked"),
        others=accuracy,
        locked_answers=tuple(histogram),
        faults=tuple(faults),
    )
