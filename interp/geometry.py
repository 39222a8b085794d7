"""How far the directions of different layers are one direction."""

from typing import Literal

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from interp.arguments import Layers, Seed, checked
from interp.directions import Directions
from interp.errors import InterpError
from interp.results import Interval, Superposition

Vectors = Float[Tensor, "*batch layer d_model"]

DRAWS = 200


@checked
def pairwise_abs_cos(vectors: Vectors) -> Float[Tensor, "*batch layer layer"]:
    return _cosines(vectors).abs()


@checked
def mean_abs_cos(vectors: Vectors) -> Float[Tensor, "*batch"]:
    """The mean of |cos| over pairs of different vectors."""
    off_diagonal = ~torch.eye(vectors.shape[-2], dtype=torch.bool, device=vectors.device)
    return pairwise_abs_cos(vectors)[..., off_diagonal].mean(-1)


@checked
def singular_energy(vectors: Vectors) -> Float[Tensor, "*batch layer"]:
    """σ² / Σσ² of the stacked unit vectors, largest first."""
    # The squared singular values are the eigenvalues of the much smaller Gram matrix.
    energy = torch.linalg.eigvalsh(_cosines(vectors)).clamp(min=0).flip(-1)
    return normalize(energy, p=1, dim=-1)


@checked
def effective_rank(
    vectors: Vectors, *, form: Literal["participation", "entropy"] = "participation"
) -> Float[Tensor, "*batch"]:
    """1 for parallel vectors, and their number for orthogonal ones."""
    energy = singular_energy(vectors)
    if form == "entropy":
        return torch.special.entr(energy).sum(-1).exp()
    return 1 / energy.square().sum(-1)


@checked
def superposition(
    directions: Directions, *, layers: Layers | None = None, seed: Seed = 0
) -> Superposition:
    """Measure the overlap of the band's directions, beside a null and their stability.

    Neighbouring layers correlate whatever the prompts are. The null shows by how much: it swaps
    the two prompts in a random half of the pairs, which cancels what the pairs have in common.

    Args:
        layers: By default the band.
        seed: Decides the random halves.
    """
    band = list(directions.layers_or_band(layers))
    if len(directions) < 2 or len(band) < 2:
        raise InterpError("Measuring superposition takes at least 2 pairs and 2 layers.")
    unit = directions.unit[band]
    differences = directions.reference[:, band].float() - directions.locked[:, band].float()

    draws = torch.rand(DRAWS, len(directions), generator=torch.Generator().manual_seed(seed))
    in_each = len(directions) // 2
    in_half = (draws.argsort() < in_each).float()
    half = einsum(in_half, differences, "draw pair, pair layer d -> draw layer d")
    # Means, so that the halves still cancel when the number of pairs is odd.
    half, rest = half / in_each, (differences.sum(0) - half) / (len(directions) - in_each)

    return Superposition(
        model=directions.origin.model.name if directions.origin.model else "model",
        layers=tuple(band),
        abs_cos=pairwise_abs_cos(unit).numpy(),
        mean_abs_cos=float(mean_abs_cos(unit)),
        energy=singular_energy(unit).numpy(),
        effective_rank=float(effective_rank(unit)),
        entropy_rank=float(effective_rank(unit, form="entropy")),
        null_effective_rank=_spread(effective_rank(half - rest)),
        null_mean_abs_cos=_spread(mean_abs_cos(half - rest)),
        stability=torch.cosine_similarity(half, rest, dim=-1).mean(0).double().numpy(),
    )


def _cosines(vectors: Vectors) -> Float[Tensor, "*batch layer layer"]:
    unit = normalize(vectors.double(), dim=-1)
    return (unit @ unit.mT).clamp(-1, 1)


def _spread(draws: Float[Tensor, "draw"]) -> Interval:
    # Pairs that all differ alike cancel exactly, and leave a null of rank 0 / 0.
    draws = draws.nan_to_num(posinf=0)
    return Interval(
        value=float(draws.mean()),
        low=float(draws.quantile(0.025)),
        high=float(draws.quantile(0.975)),
    )
