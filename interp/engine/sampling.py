"""Choosing the next token."""

from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Ge, Le, MinLen
from jaxtyping import Float, Int
from torch import Tensor

from interp.arguments import Count, Positive, Seed, check_fields

SHORTLIST = 256


@dataclass(frozen=True, kw_only=True)
class Sampling:
    max_new_tokens: Count = 256
    temperature: Annotated[float, Ge(0)] = 0.0
    """0 is greedy."""
    top_p: Annotated[Positive, Le(1)] = 1.0
    seed: Seed = 0
    stop: tuple[Annotated[str, MinLen(1)], ...] = ()
    """A row ends at the token that completes one of these texts. Nothing is cut from it."""

    def __post_init__(self) -> None:
        check_fields(self)

    def choose(
        self, logits: Float[Tensor, "row vocab"], draws: Float[Tensor, "row"]
    ) -> Int[Tensor, "row"]:
        """Each row brings its own uniform draw, so its text does not depend on its batch."""
        if self.temperature == 0:
            return logits.argmax(-1)
        # With the top logit at 0, a tiny temperature cannot overflow.
        probs = ((logits.float() - logits.amax(-1, keepdim=True)) / self.temperature).softmax(-1)
        if self.top_p == 1:
            return _invert_cdf(probs, draws)
        # Sorting the vocabulary costs as much as a small model's step, and is rarely needed.
        top = probs.topk(min(SHORTLIST, probs.shape[-1]))
        chosen = self._from_nucleus(top.values, top.indices, draws)
        if (flat := top.values.sum(-1) < self.top_p).any():
            whole = probs[flat].sort(descending=True)
            chosen[flat] = self._from_nucleus(whole.values, whole.indices, draws[flat.cpu()])
        return chosen

    def _from_nucleus(self, probs: Tensor, tokens: Tensor, draws: Tensor) -> Int[Tensor, "row"]:
        nucleus = probs * (probs.cumsum(-1) - probs < self.top_p)
        return tokens.gather(-1, _invert_cdf(nucleus, draws)[:, None])[:, 0]


def _invert_cdf(weights: Float[Tensor, "row n"], draws: Float[Tensor, "row"]) -> Int[Tensor, "row"]:
    cdf = weights.cumsum(-1)
    return torch.searchsorted(cdf, draws.to(cdf)[:, None] * cdf[:, -1:])[:, 0]
