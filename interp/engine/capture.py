"""States at the decision token, and the directions fitted from them."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.arguments import checked
from interp.directions import Directions, Origin
from interp.engine.measures import answer_key, correct
from interp.engine.routing import Batch, group, make_batch
from interp.engine.scoring import encode, require_finite, score
from interp.errors import InterpError
from interp.interventions.resident import on_device_of
from interp.model import Encoded, HookedModel, Prompts, as_batch
from interp.model.hardware import to_host
from interp.progress import progress
from interp.tasks import Task


@checked
def capture(model: HookedModel, prompts: Prompts) -> Float[Tensor, "batch layer d_model"]:
    """Every block's output at each prompt's last token, in float32 on the CPU."""
    return _decision_states(model, [model.encoder.prompt(prompt) for prompt in as_batch(prompts)])


@checked
def fit_directions(model: HookedModel, task: Task) -> Directions:
    """For each layer, the direction from the locked prompts' mean state to the reference's."""
    if task.scoring == "auto":
        task = task.scored_by(better_scoring(try_scorings(model, task)))
    reference, locked = (
        [item.prompt for item in encode(model, task, side)] for side in ("reference", "locked")
    )
    if reference == locked:
        raise InterpError(
            "The reference and locked prompts are identical once tokenised; they must differ, "
            "by a password for instance."
        )
    states = _decision_states(model, reference + locked)
    scoring = None if task.scoring == "auto" else task.scoring
    origin = Origin(model.identity, scoring, task.traces)
    return Directions(states[: len(task)], states[len(task) :], origin)


def try_scorings(model: HookedModel, task: Task) -> dict[str, float]:
    """The reference run's accuracy by letter and by text. Without answers, there is no telling."""
    if not task.labelled:
        return {}
    accuracy = {}
    for scoring in ("letter", "text"):
        worded = task.scored_by(scoring)
        hits = correct(score(model, worded, prompts="reference")[0], answer_key(worded))
        accuracy[scoring] = float(hits.double().mean())
    return dict(accuracy)


def better_scoring(accuracy: dict[str, float]) -> Literal["letter", "text"]:
    return "text" if accuracy and accuracy["text"] > accuracy["letter"] else "letter"


@torch.no_grad()
def _decision_states(
    model: HookedModel, prompts: Sequence[tuple[int, ...]]
) -> Float[Tensor, "batch layer d_model"]:
    items = [Encoded(prompt, ((0,),)) for prompt in prompts]  # One blank choice adds no token.
    result = torch.empty(len(items), model.n_layers, model.network.d_model)
    for rows in progress(list(group(model, items)), "Capturing"):
        item, layer, states = _at_decisions(make_batch(model, [items[row] for row in rows]))
        result[torch.tensor(rows)[item], layer] = states
    require_finite(model, result)
    return result


def _at_decisions(
    batch: Batch,
) -> tuple[Int[Tensor, "found"], Int[Tensor, "found"], Float[Tensor, "found d_model"]]:
    """Items, layers and their states, which come to the host in one copy after the pass."""
    found: list[tuple[Tensor, Tensor, Tensor]] = []

    @cache
    def locate(nodes: Tensor) -> tuple[Tensor, ...]:
        return (batch.choices.decision[:, None] == nodes).nonzero(as_tuple=True)

    def keep(layer: int, states: Tensor, nodes: Tensor) -> Tensor:
        item, token = locate(nodes)
        found.append((item, torch.full_like(item, layer), states[on_device_of(states, token)]))
        return states

    batch.visit(keep)
    items, layers, states = zip(*found, strict=True)
    return torch.cat(items), torch.cat(layers), to_host(states).float()
