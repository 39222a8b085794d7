"""Difference-in-means directions, and the record of where they came from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from interp.arguments import Layers, check_fields, checked, layer_numbers
from interp.errors import InterpError


@dataclass(frozen=True)
class ModelIdentity:
    """Enough to tell whether two models share a residual stream, as adapters of one base do."""

    name: str
    n_layers: int
    d_model: int
    embedding_sample: tuple[float, ...]
    centred: bool
    """TransformerLens can centre the weights that write to the stream, which moves the states."""

    def mismatch(self, other: "ModelIdentity") -> str | None:
        """Why a direction found in this model means nothing in `other`, if so."""
        if (self.n_layers, self.d_model) != (other.n_layers, other.d_model):
            return (
                f"{self.n_layers} layers of width {self.d_model}, "
                f"against {other.n_layers} of width {other.d_model}"
            )
        if self.centred != other.centred:
            return "one has TransformerLens's centred weights and the other does not"
        samples = torch.tensor([self.embedding_sample, other.embedding_sample])
        # Fine-tuning barely turns the embeddings; separate training runs are unrelated.
        if torch.cosine_similarity(samples[0], samples[1], dim=0) < 0.8:
            return "the same shape, but unrelated weights"
        return None


@dataclass(frozen=True)
class Origin:
    """What directions were fitted on. Every edit made from them carries it."""

    model: ModelIdentity | None = None
    scoring: Literal["letter", "text"] | None = None
    """The prompt format of a plain question set, which later steps then use for theirs."""
    seen: frozenset[str] = frozenset()
    """Fingerprints of the items that fitted or selected it."""


@dataclass(frozen=True, eq=False, repr=False)
class Directions:
    """For each layer, the unit vector from the mean locked state to the mean reference state."""

    reference: Float[Tensor, "pair layer d_model"]
    locked: Float[Tensor, "pair layer d_model"]
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        check_fields(self)
        if self.reference.shape != self.locked.shape:
            raise InterpError(
                f"The reference states have the shape {list(self.reference.shape)}, and the locked "
                f"ones {list(self.locked.shape)}; give one of each for every pair."
            )
        if not len(self):
            raise InterpError("There are no pairs to fit directions on; give at least one.")
        if not self.difference.isfinite().all():
            raise InterpError("These states hold NaN or infinite values; capture them in float32.")
        scale = torch.linalg.vector_norm(self.reference, dim=-1).mean(0)
        # Batching alone moves a float32 state by about 1e-6 of its length.
        if (self.distance <= 1e-5 * scale).all():
            raise InterpError(
                "The reference and locked prompts give the same mean state, so there is no "
                "direction between them; the two prompts of a pair must differ."
            )

    def __len__(self) -> int:
        return len(self.reference)

    def __repr__(self) -> str:
        pairs, layers, width = self.reference.shape
        return f"Directions({layers} layers of width {width}, from {pairs} pairs)"

    @checked
    def first(self, pairs: int) -> "Directions":
        """The directions that the first few pairs alone would give."""
        if not 1 <= pairs <= len(self):
            raise InterpError(f"Cannot take {pairs} pairs from directions fitted on {len(self)}.")
        return Directions(self.reference[:pairs], self.locked[:pairs], self.origin)

    @property
    def band(self) -> tuple[int, ...]:
        """The layers that a search considers: the upper two thirds."""
        n_layers = self.reference.shape[1]
        return tuple(range(n_layers // 3, n_layers))

    def layers_or_band(self, layers: Layers | None) -> tuple[int, ...]:
        return self.band if layers is None else layer_numbers(layers, self.reference.shape[1])

    @cached_property
    def difference(self) -> Float[Tensor, "layer d_model"]:
        # States share a large offset. Subtracting pair by pair removes it before any sum rounds.
        return (self.reference.float() - self.locked.float()).mean(0)

    @cached_property
    def distance(self) -> Float[Tensor, "layer"]:
        return self.difference.norm(dim=-1)

    @cached_property
    def unit(self) -> Float[Tensor, "layer d_model"]:
        """Zero at a layer whose states do not differ, which leaves an edit there without effect."""
        return torch.nn.functional.normalize(self.difference, dim=-1)

    @cached_property
    def target(self) -> Float[Tensor, "layer"]:
        """The reference run's mean coordinate."""
        return self.coordinates(self.reference).mean(0)

    def coordinates(
        self, states: Float[Tensor, "batch layer d_model"]
    ) -> Float[Tensor, "batch layer"]:
        return einsum(states.float(), self.unit, "batch layer d, layer d -> batch layer")
