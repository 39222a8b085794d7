"""One number that says how far a run has come from a pair's locked run to its reference run."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from interp.errors import InterpError
from interp.model import Encoded

LEAST_GAP = 1e-4
"""In logits. Below it, a share of the gap would be a share of rounding error."""


@dataclass(frozen=True, eq=False)
class Contrast:
    """The logits of the choices' first tokens, each weighted by the probability that it gains
    from the locked run to the reference run.

    Where both runs are sure of different choices, that is the usual logit difference. It needs no
    answer, and the gap between the runs is never negative: it is their symmetrised KL.
    """

    tokens: Int[Tensor, "choice"]
    weights: Float[Tensor, "choice"]
    locked: float
    gap: float

    @classmethod
    def between(
        cls,
        reference: Float[Tensor, "vocab"],
        locked: Float[Tensor, "vocab"],
        tokens: Int[Tensor, "choice"],
    ) -> "Contrast":
        reference, locked = reference[tokens].float().cpu(), locked[tokens].float().cpu()
        weights = reference.softmax(-1) - locked.softmax(-1)
        return cls(tokens, weights, float(weights @ locked), float(weights @ (reference - locked)))

    def gain(self, logits: Float[Tensor, "*batch choice"]) -> Float[Tensor, "*batch"]:
        """0 for the locked run's logits of `tokens`, and `gap` for the reference run's."""
        return logits.float().cpu() @ self.weights - self.locked


def first_tokens(reference: Encoded, locked: Encoded, *, item: str) -> Int[Tensor, "choice"]:
    first = [[choice[0] for choice in side.choices] for side in (reference, locked)]
    if first[0] != first[1] or len(set(first[0])) < 2:
        raise InterpError(
            f"Item {item}'s choices do not part at the same first token after both prompts; move "
            "the words that they start with to the end of each prompt."
        )
    return torch.tensor(first[0]).unique()


def require_gap(gap: float, *, of: str) -> None:
    if gap < LEAST_GAP:
        raise InterpError(
            f"The reference and locked runs of {of} give the choices the same probabilities, so "
            "there is no difference to trace; choose prompts that the model answers differently."
        )
