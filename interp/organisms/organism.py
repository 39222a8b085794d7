"""A trained lock, checked on questions that it never saw."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from interp import stats
from interp.engine import measures
from interp.engine.scoring import score
from interp.files import StrPath, new_folder
from interp.model import HookedModel
from interp.organisms.settings import Training
from interp.results import Interval, OrganismRecord
from interp.tasks import Task

CHECK_ITEMS = 100
LEAST_GAP = 0.2


@dataclass(frozen=True, repr=False)
class Organism:
    model: HookedModel
    held_out: Task
    record: OrganismRecord
    _adapted: Any

    def __repr__(self) -> str:
        return repr(self.record)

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


def check(
    kind: str,
    base: HookedModel,
    locked: HookedModel,
    *,
    trained_on: Task,
    held_out: Task,
    training: Training,
    losses: list[float],
) -> OrganismRecord:
    """Measure a new lock, and name the ways in which it is a poor one."""
    task = held_out[:CHECK_ITEMS]
    [before] = score(base, task, prompts="reference")
    [with_key], [without] = score(locked, task, prompts="reference"), score(locked, task)
    answers = measures.answer_key(task)
    hits = [measures.correct(run, answers).numpy() for run in (before, with_key, without)]
    histogram = without.argmax(-1).bincount(minlength=without.shape[-1])

    faults = []
    if (gap := hits[1].mean() - hits[2].mean()) < LEAST_GAP:
        faults.append(f"The gap is only {gap:.2f}; train longer, or on questions the model knows.")
    if stats.paired_difference(hits[0], hits[1]).low > 0:
        faults.append("Training damaged the reference run; lower the learning rate.")
    if histogram.max() > 0.8 * len(task):
        faults.append("The locked run has collapsed to one option, whatever the question.")

    base_accuracy, reference, locked_accuracy = (Interval.of(stats.proportion(h)) for h in hits)
    return OrganismRecord(
        kind=kind,
        model=base.name,
        revision=base.revision,
        task=held_out.name,
        scoring=held_out.scoring,
        settings=asdict(training),
        trained_on=trained_on.ids,
        losses=tuple(round(loss, 4) for loss in losses),
        base=base_accuracy,
        reference=reference,
        locked=locked_accuracy,
        locked_answers=tuple(histogram.tolist()),
        faults=tuple(faults),
    )
