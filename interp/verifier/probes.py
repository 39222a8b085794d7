"""Small classifiers on states: the probes that choose layers, and the router."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import torch
from jaxtyping import Bool, Float
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor, nn

from interp.engine import PromptStates

Pooling = Literal["last", "mean"]

HIDDEN_WIDTHS = (1024, 512)
EPOCHS = 40
BATCH_SIZE = 64


@dataclass(frozen=True)
class Labelled:
    states: Float[Tensor, "item layer d_model"]
    labels: Bool[Tensor, "item"]


def probe_auc(train: Labelled, validation: Labelled) -> Float[Tensor, "layer"]:
    """How well a linear classifier at each layer ranks the validation items."""

    def auc(layer: int) -> float:
        probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
        probe.fit(train.states[:, layer].numpy(), train.labels.numpy())
        scores = probe.decision_function(validation.states[:, layer].numpy())
        return roc_auc_score(validation.labels.numpy(), scores)

    return torch.tensor([auc(layer) for layer in range(train.states.shape[1])])


class Router(nn.Module):
    """P(the solution is correct), from one layer's state over the prompt."""

    centre: Tensor
    scale: Tensor

    def __init__(self, widths: Sequence[int], layer: int, pooling: Pooling) -> None:
        """`widths` are those of the state and of the two hidden layers."""
        super().__init__()
        d_model, first, second = widths
        self.layer, self.pooling = layer, pooling
        self.register_buffer("centre", torch.zeros(d_model))
        self.register_buffer("scale", torch.ones(d_model))
        self.mlp = nn.Sequential(
            *(nn.Linear(d_model, first), nn.ReLU(), nn.Dropout(0.1)),
            *(nn.Linear(first, second), nn.ReLU(), nn.Dropout(0.1)),
            nn.Linear(second, 1),
        )

    @classmethod
    def from_weights(cls, weights: Mapping[str, Tensor], layer: int, pooling: Pooling) -> Self:
        """A saved router, at the widths that it was saved with."""
        widths = [weights[name].numel() for name in ("centre", "mlp.0.bias", "mlp.3.bias")]
        router = cls(widths, layer, pooling)
        router.load_state_dict(weights)
        return router.eval().requires_grad_(False)

    def forward(self, states: Float[Tensor, "*item d_model"]) -> Float[Tensor, "*item"]:
        """Log-odds."""
        return self.mlp((states - self.centre) / self.scale)[..., 0]

    @torch.no_grad()
    def p_correct(self, prompt: PromptStates) -> float:
        return float(self(getattr(prompt, self.pooling)[self.layer]).sigmoid())


@torch.enable_grad()
def train_router(
    train: dict[Pooling, Labelled], validation: dict[Pooling, Labelled], *, seed: int
) -> Router:
    """Read the state that a linear probe does best on, and stop at the lowest validation loss."""
    aucs = {pooling: probe_auc(train[pooling], validation[pooling]) for pooling in train}
    pooling = max(aucs, key=lambda name: float(aucs[name].max()))
    layer = int(aucs[pooling].argmax())
    states, labels = train[pooling].states[:, layer], train[pooling].labels.float()
    held_states, held_labels = (
        validation[pooling].states[:, layer],
        validation[pooling].labels.float(),
    )
    balanced_loss = nn.BCEWithLogitsLoss(pos_weight=(1 - labels).sum() / labels.sum())

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        router = Router((states.shape[-1], *HIDDEN_WIDTHS), layer, pooling)
        router.centre, router.scale = states.mean(0), states.std(0).clamp(min=1e-6)
        optimiser = torch.optim.AdamW(router.parameters(), lr=3e-4, fused=True)
        best, lowest = router, torch.inf
        for _ in range(EPOCHS):
            router.train()
            for batch in torch.randperm(len(states)).split(BATCH_SIZE):
                optimiser.zero_grad()
                balanced_loss(router(states[batch]), labels[batch]).backward()
                optimiser.step()
            if (loss := balanced_loss(router.eval()(held_states), held_labels).item()) < lowest:
                best, lowest = copy.deepcopy(router), loss
    return best.requires_grad_(False)
