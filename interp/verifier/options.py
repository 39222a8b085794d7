"""What can be asked of `fit` and `run`. These are also the options of `interp verify`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Interval, MinLen

from interp.arguments import Count, Seed, check_fields
from interp.errors import InterpError

MethodName = Literal["none", "careful", "vote", "uniform", "uni", "bi", "all_tokens", "random"]
PresetName = Literal["qwen3-1.7b", "qwen3-8b", "qwen3-8b-thinking", "fare-20b"]

UNSTEERED: tuple[MethodName, ...] = ("none", "careful", "vote")
GATED: tuple[MethodName, ...] = ("uniform", "uni", "bi", "random")
VOTES = 8

_Part = Annotated[float, Interval(gt=0, le=1)]
_Cosine = Annotated[float, Interval(ge=-1, le=1)]
_Strength = Annotated[float, Interval(gt=0, le=10**6)]
"""Far past where a vector replaces the state, and far short of overflow."""


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    fit_share: _Part = 0.5
    """The share of the problems that give the vectors and train the router."""
    validation_share: _Part = 0.2
    """The share that choose the layers and settings. Any others are held out."""
    rollouts: Count = 16
    """Critiques sampled for each solution."""
    temperature: Annotated[float, Ge(0)] = 0.7
    top_p: _Part = 0.8
    max_new_tokens: Count = 1024
    n_layers: Count = 2
    """How many layers to steer."""
    strengths: Annotated[tuple[_Strength, ...], MinLen(1)] = (0.5, 1.0, 1.5, 2.0, 3.0)
    """The values of α to try."""
    gates: tuple[_Cosine, ...] = (0.0, 0.4)
    """The values of ρ to try, besides no gate."""
    scan_layers: bool = False
    """Also try each layer alone at each strength, for the figure."""
    preset: PresetName | None = None
    """Take the layers, α, ρ and τ from the paper, and tune nothing."""
    seed: Seed = 0

    def __post_init__(self) -> None:
        check_fields(self)
        if sum(shares := (self.fit_share, self.validation_share)) > 1:
            raise InterpError(f"The shares must add up to at most 1, not {shares}.")
        if self.preset:
            self._refuse(
                "n_layers", "strengths", "gates", "scan_layers", why="a preset is not tuned"
            )
        if self.temperature == 0:
            self._refuse("top_p", why="a temperature of 0 is greedy")

    def _refuse(self, *names: str, why: str) -> None:
        for name in names:
            if getattr(self, name) != getattr(FitOptions, name):
                raise InterpError(f"{name} has no use here, since {why}; leave it out.")
