"""The log-probability of each token of a continuation, over the whole vocabulary.

`scoring` compares an item's choices with each other. Other tools ask for the raw figures.
"""

from collections.abc import Sequence

import torch

from interp.engine.calls import Continuation, Likelihood, log_probs_at, require_finite
from interp.errors import InterpError
from interp.interventions import Edit
from interp.model import HookedModel
from interp.model.encoding import shared_length
from interp.tasks import Prompt


def start_token(model: HookedModel) -> int:
    """What a text with no prompt is taken to follow."""
    bos = model.tokenizer.bos_token_id
    return model.tokenizer.eos_token_id if bos is None else bos


def continuations(
    model: HookedModel, prompt: Prompt, texts: Sequence[str], *, name: str = "A prompt"
) -> list[Continuation]:
    """As `Encoder.with_choices`, but no space is put in, and the prompt may be empty."""
    if not all(texts):
        raise InterpError(f"{name} has an empty continuation, which cannot be scored.")
    alone, *joined = model.encoder.followed_by(prompt, ["", *texts], name=name)
    if shared := shared_length(alone, *(tokens[:-1] for tokens in joined)):
        return [Continuation(alone[:shared], tokens[shared:]) for tokens in joined]
    start = (start_token(model),)
    return [Continuation(start, t[1:] if t[:1] == start and t[1:] else t) for t in joined]


@torch.no_grad()
def likelihoods(
    model: HookedModel, wanted: Sequence[Continuation], edit: Edit, *, top: int = 1
) -> list[Likelihood]:
    """Score each continuation under `edit`. Shared prompts and prefixes are computed once."""
    found: dict[int, Likelihood] = {}
    for batch in log_probs_at(model, wanted, [edit], top=top, label="Scoring"):
        for row, (tokens, *by_edit) in batch.items():
            found[row] = Likelihood(tokens, *(values[0] for values in by_edit))
            require_finite(model, found[row].top_log_probs[:, :1])
    return [found[row] for row in range(len(wanted))]
