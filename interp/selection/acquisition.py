"""Acquisition functions: each scores a round's candidate layers, and the highest is picked.

The names are the grafting paper's. It does not give their definitions, so these are ours.
"""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine import measures
from interp.selection.trials import Round

Scores = Float[Tensor, "candidate"]
Acquisition = Callable[[Round], Scores]


def greedy_kl(round_: Round) -> Scores:
    """Closeness to the reference run."""
    return -measures.kl(round_.reference, round_.outcomes()).mean(-1)


def greedy_acc(round_: Round) -> Scores:
    """Accuracy, with ties broken by margin. The only one that needs answers."""
    answers, outcomes = round_.answers, round_.outcomes()
    accuracy = measures.correct(outcomes, answers).double().mean(-1)
    # Margins lie within ±1, so at this weight they cannot outweigh one item.
    return accuracy + measures.margin(outcomes, answers).mean(-1) / (2 * round_.n_items + 1)


def attribution(round_: Round) -> Scores:
    """The first-order fall in KL. One backward pass scores every layer."""
    return round_.attributions().mean(-1)


def coreset(round_: Round) -> Scores:
    """k-centre: the distance to the nearest effect had so far, no effect included."""
    effects, centres = round_.outcomes().exp().flatten(1), round_.so_far.exp().flatten(1)
    return (effects[:, None] - centres).norm(dim=-1).amin(-1)


def badge(round_: Round) -> Scores:
    """A k-means++ draw over the layers' per-item attributions in the unedited model."""
    vectors = round_.attributions(given=())
    centres = torch.cat(
        [torch.zeros_like(vectors[:1]), round_.attributions(round_.picks, given=())]
    )
    weights = (vectors[:, None] - centres).square().sum(-1).amin(-1)
    # The largest weight-to-exponential ratio is a draw in proportion to the weights.
    return weights / torch.empty_like(weights).exponential_(generator=round_.generator)


def alphamix(round_: Round) -> Scores:
    """The share of answers that flip when the edit is applied at half strength."""
    return (round_.outcomes(0.5).argmax(-1) != round_.current.argmax(-1)).float().mean(-1)


def bald(round_: Round) -> Scores:
    """The mutual information between the answer and the edit's strength."""
    outcomes = torch.stack([round_.outcomes(strength) for strength in (0.0, 0.5, 1.0)])
    mixture = outcomes.logsumexp(0).log_softmax(-1)
    return (measures.entropy(mixture) - measures.entropy(outcomes).mean(0)).mean(-1)


def entropy(round_: Round) -> Scores:
    """The edited model's uncertainty."""
    return measures.entropy(round_.outcomes()).mean(-1)


def random(round_: Round) -> Scores:
    """The control."""
    return torch.rand(len(round_.candidates), generator=round_.generator)


ACQUISITIONS: dict[str, Acquisition] = {
    function.__name__: function
    for function in (
        greedy_kl,
        greedy_acc,
        attribution,
        coreset,
        badge,
        alphamix,
        bald,
        entropy,
        random,
    )
}
