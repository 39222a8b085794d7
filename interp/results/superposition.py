"""How much the directions of different layers overlap."""

from interp.results.drawing import Plot
from interp.results.record import Array, Interval


class Superposition(Plot, kind="superposition"):
    model: str
    layers: tuple[int, ...]
    abs_cos: Array
    """[layer, layer]: |cos| between the directions of two layers."""
    mean_abs_cos: float
    """Its mean off the diagonal."""
    energy: Array
    """Each singular value's share of the stacked directions' energy, largest first."""
    effective_rank: float
    """The participation ratio of `energy`."""
    entropy_rank: float
    """The exponential of the entropy of `energy`."""
    null_effective_rank: Interval
    null_mean_abs_cos: Interval
    """The mean and central 95% when the two prompts are swapped in a random half of the pairs."""
    stability: Array
    """[layer]: the mean cosine between directions fitted on two halves of the pairs."""

    def __repr__(self) -> str:
        return (
            f"Superposition(effective rank {self.effective_rank:.1f} of {len(self.layers)} layers, "
            f"mean |cos| {self.mean_abs_cos:.2f}; null {self.null_effective_rank.value:.1f} "
            f"and {self.null_mean_abs_cos.value:.2f})"
        )
