"""Score a task's choices under many edits at once."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor

from interp.arguments import checked
from interp.engine.calls import NO_EDIT, interventions, require_finite
from interp.engine.choices import ABSENT, ChoiceReader, group_items
from interp.errors import InterpError
from interp.interventions import Edit
from interp.model import Encoded, HookedModel
from interp.progress import progress
from interp.tasks import Task

Side = Literal["reference", "locked"]

KEPT_BYTES = 2**30
"""Memory for states and keys kept between sweeps. Batches beyond it are recomputed."""


def encode(model: HookedModel, task: Task, side: Side) -> list[Encoded]:
    if not len(task):
        raise InterpError("The task has no items; give at least one.")
    encoded = []
    for item in task:
        prompt = item.reference if side == "reference" else item.locked
        if prompt is None:
            raise InterpError(
                f"Item {item.id} has no reference prompt; give a password or a paired file."
            )
        encoded.append(model.encoder.with_choices(prompt, item.choices, name=f"Item {item.id}"))
    return encoded


class Scorer:
    """Fixed prompts, to be scored under one set of edits after another.

    Args:
        keep_from: The lowest layer that later sweeps will edit. Work is kept from there up.
        cuts: Item counts at which to divide the items into stages, which can be scored alone.
    """

    @torch.no_grad()
    def __init__(
        self,
        model: HookedModel,
        items: Sequence[Encoded],
        *,
        keep_from: int | None = None,
        cuts: Sequence[int] = (),
    ) -> None:
        self.model, self.items, self._keep_from = model, items, keep_from
        self.width = max(len(item.choices) for item in items)
        bounds = sorted({0, *(cut for cut in cuts if cut < len(items)), len(items)})
        self.stages = [range(start, stop) for start, stop in pairwise(bounds)]
        self._batches = [
            tuple(stage[index] for index in batch)
            for stage in self.stages
            for batch in group_items(model, items[stage.start : stage.stop])
        ]
        self._kept: dict[tuple[int, ...], ChoiceReader] = {}

    @torch.no_grad()
    def sweep(
        self, edits: Sequence[Edit], *, stage: range | None = None, label: str = "Scoring"
    ) -> Float[Tensor, "edit item choice"]:
        """Log-probabilities over each item's choices, for all the items or for one stage."""
        model, tried = self.model, interventions(self.model, edits)
        stage = stage or range(len(self.items))
        # Kept work was done on the bare model, so it is neither used nor added to under these.
        bare = not (model.active_edits or model.has_hooks) and model.fast
        kept, pending = self._kept if bare else {}, []
        for rows in progress([rows for rows in self._batches if rows[0] in stage and tried], label):
            reader = kept.pop(rows, None) or ChoiceReader(
                model, self.items, rows, keep_from=self._keep_from
            )
            pending.append((list(rows), reader.choices, reader.read(tried)))
            if self._keep_from is not None and (
                sum(each.batch.nbytes for each in (reader, *kept.values())) <= KEPT_BYTES
            ):
                kept[rows] = reader
        # Fetched last, so that the host lays out each batch while an accelerator runs the previous.
        result = torch.full((len(edits), len(self.items), self.width), ABSENT)
        for items, choices, read in pending:
            result[:, items, : choices.width] = choices.log_probs(read)
        require_finite(self.model, result)
        return result[:, stage.start : stage.stop]


@checked
def score(
    model: HookedModel,
    task: Task,
    edits: Edit | Sequence[Edit] = NO_EDIT,
    *,
    prompts: Side = "locked",
) -> Float[Tensor, "edit item choice"]:
    """Log-probabilities over each item's choices.

    Args:
        edits: One edit, or several that are each scored alone.
        prompts: Which of each item's two prompts to score.
    """
    edits = [edits] if isinstance(edits, Edit) else edits
    items = encode(model, with_prompt_format(task, *edits), prompts)
    return Scorer(model, items).sweep(edits, label=f"Scoring {prompts}")


def with_prompt_format(task: Task, *edits: Edit) -> Task:
    """A question set left on `auto` takes the prompt format that the edits were fitted on."""
    formats = {edit.origin.scoring for edit in edits if edit.origin.scoring}
    if task.scoring != "auto" or not formats:
        return task
    if len(formats) > 1:
        raise InterpError(
            "Some of these edits were fitted on choices scored by letter, and some by text; score "
            'them apart, or choose for all with `task.scored_by("letter")` or `"text"`.'
        )
    return task.scored_by(formats.pop())
