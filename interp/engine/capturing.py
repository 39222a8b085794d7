"""States at the decision token, and the directions fitted from them."""

from collections.abc import Sequence
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor

from interp.arguments import checked
from interp.directions import Directions, Origin
from interp.engine.calls import Continuation, require_finite, states_at
from interp.engine.measures import answer_key, correct
from interp.engine.scoring import encode, score
from interp.errors import InterpError
from interp.model import HookedModel, Prompts, Tokens, as_batch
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
    model: HookedModel, prompts: Sequence[Tokens]
) -> Float[Tensor, "batch layer d_model"]:
    result = torch.empty(len(prompts), model.n_layers, model.network.d_model)
    for found in states_at(model, list(map(Continuation, prompts)), label="Capturing"):
        [states] = found.states.cpu().float()
        result[found.rows] = states[:, torch.cat(found.slots)].transpose(0, 1)
    require_finite(model, result)
    return result
