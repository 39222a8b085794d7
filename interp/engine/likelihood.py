"""The log-probability of each token of a continuation, over the whole vocabulary.

`scoring` compares an item's choices with each other. Other tools ask for the raw figures.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.engine.packed import LOGIT_ROWS
from interp.engine.routing import group, make_batch
from interp.engine.scoring import require_finite
from interp.errors import InterpError
from interp.interventions import Edit
from interp.model import Encoded, HookedModel
from interp.model.encoding import Tokens, shared_length
from interp.progress import progress
from interp.tasks import Prompt


class Continuation(NamedTuple):
    prompt: Tokens
    """Its last token is the decision token."""
    tokens: Tokens


class Likelihood(NamedTuple):
    tokens: Int[Tensor, "token"]
    log_probs: Float[Tensor, "token"]
    top_tokens: Int[Tensor, "token rank"]
    """The likeliest tokens in each token's place, from the likeliest down."""
    top_log_probs: Float[Tensor, "token rank"]

    @property
    def is_greedy(self) -> bool:
        return torch.equal(self.tokens, self.top_tokens[:, 0])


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
    model.require_fit(edit)
    items = [Encoded(prompt, (tokens,)) for prompt, tokens in wanted]
    found: dict[int, Likelihood] = {}
    for rows in progress(list(group(model, items)), "Scoring"):
        found |= zip(rows, _read(model, [items[row] for row in rows], edit, top), strict=True)
    return [found[row] for row in range(len(items))]


def _read(model: HookedModel, items: Sequence[Encoded], edit: Edit, top: int) -> list[Likelihood]:
    batch = make_batch(model, items)
    batch.choices.vocabulary = None  # Nothing is compared here, so the normaliser never cancels.
    tree = batch.choices.tree
    logits = batch.logits(lambda layer, states, nodes: edit.apply(layer, states, tree.role[nodes]))
    # In parts, so that there is never a float32 copy of them all.
    totals = torch.cat([part.float().logsumexp(-1) for part in logits.split(LOGIT_ROWS)]).cpu()
    require_finite(model, totals)
    best = logits.topk(min(top, logits.shape[-1]))
    top_tokens, top_log_probs = best.indices.cpu(), best.values.float().cpu() - totals[:, None]

    nodes = [
        n for item, p in zip(items, tree.paths, strict=True) for n in p[len(item.prompt) - 1 :]
    ]
    slots = torch.searchsorted(tree.tail, torch.tensor(nodes))
    tokens = torch.tensor([token for item in items for token in item.choices[0]])
    log_probs = logits[slots, tokens].float().cpu() - totals[slots]
    lengths = [len(item.choices[0]) for item in items]
    fields = (tokens, log_probs, top_tokens[slots], top_log_probs[slots])
    return [Likelihood(*parts) for parts in zip(*(f.split(lengths) for f in fields), strict=True)]
