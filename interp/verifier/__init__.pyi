from .critiques import Cues
from .fitting import fit
from .options import FitOptions
from .presets import PRESETS
from .prompts import PROMPTS, VerifierPrompt
from .running import run
from .scores import read_critiques, score
from .steering import Steering, load_steering

__all__ = [
    "PRESETS",
    "PROMPTS",
    "Cues",
    "FitOptions",
    "Steering",
    "VerifierPrompt",
    "fit",
    "load_steering",
    "read_critiques",
    "run",
    "score",
]
