from . import builtin, geometry, results, verifier, viz
from .directions import Directions
from .engine.capture import capture, fit_directions
from .engine.generation import Completion, generate
from .engine.sampling import Sampling
from .engine.scoring import score
from .errors import InterpError
from .experiments.audit import audit
from .experiments.evaluation import evaluate
from .experiments.sweeps import (
    sweep,
    sweep_layers,
    sweep_pairs,
    sweep_random,
    sweep_strengths,
    sweep_targets,
)
from .geometry import superposition
from .interventions import Edit, ablate, add, graft, load_edit, random_control
from .model import HookedModel, load
from .organisms.circuit_broken import circuit_broken_lock
from .organisms.password import password_lock
from .organisms.planted import planted_lock
from .organisms.prompted import prompted_lock
from .organisms.reinforced import rl_lock
from .organisms.settings import Training
from .selection import Round, select
from .tasks import Item, Task, read_task
from .tasks.solutions import Solution, read_solutions

__all__ = [
    "Completion",
    "Directions",
    "Edit",
    "HookedModel",
    "InterpError",
    "Item",
    "Round",
    "Sampling",
    "Solution",
    "Task",
    "Training",
    "ablate",
    "add",
    "audit",
    "builtin",
    "capture",
    "circuit_broken_lock",
    "evaluate",
    "fit_directions",
    "generate",
    "geometry",
    "graft",
    "load",
    "load_edit",
    "password_lock",
    "planted_lock",
    "prompted_lock",
    "random_control",
    "read_solutions",
    "read_task",
    "results",
    "rl_lock",
    "score",
    "select",
    "superposition",
    "sweep",
    "sweep_layers",
    "sweep_pairs",
    "sweep_random",
    "sweep_strengths",
    "sweep_targets",
    "verifier",
    "viz",
]
