"""What can be asked of `fit` and `run`. These are also the options of `interp verify`."""

from dataclasses import dataclass
from typing import Literal, get_args

from interp.errors import InterpError

Kind = Literal["none", "careful", "vote", "uniform", "uni", "bi", "all_tokens", "random"]
PresetName = Literal["qwen3-1.7b", "qwen3-8b", "qwen3-8b-thinking", "fare-20b"]


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    fit_share: float = 0.5
    """The share of the problems that give the vectors and train the router."""
    validation_share: float = 0.2
    """The share that choose the layers and settings. Any others are held out."""
    rollouts: int = 16
    """Critiques sampled for each solution."""
    temperature: float = 0.7
    top_p: float = 0.8
    max_new_tokens: int = 1024
    n_layers: int = 2
    """How many layers to steer."""
    strengths: tuple[float, ...] = (0.5, 1.0, 1.5, 2.0, 3.0)
    """The values of α to try."""
    gates: tuple[float, ...] = (0.0, 0.4)
    """The values of ρ to try, besides no gate."""
    scan_layers: bool = False
    """Also try each layer alone at each strength, for the figure."""
    preset: PresetName | None = None
    """Take the layers, α, ρ and τ from the paper, and tune nothing."""
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.rollouts, self.n_layers, len(self.strengths)) < 1 or min(self.strengths) <= 0:
            raise InterpError("Fitting needs at least one rollout, layer and strength above 0.")
        shares = self.fit_share, self.validation_share
        if min(shares) <= 0 or sum(shares) > 1:
            raise InterpError(f"The shares must be above 0 and add up to at most 1, not {shares}.")
        if self.preset is not None and self.preset not in get_args(PresetName):
            raise InterpError(
                f"There is no preset {self.preset!r}; use one of {get_args(PresetName)}."
            )
