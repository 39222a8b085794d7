from . import builtin, circuits, geometry, results, verifier, viz
from .auditing.audit import audit, audit_free_form
from .auditing.case import Case
from .auditing.evaluation import evaluate
from .directions import Directions
from .engine import Completion, Sampling, capture, fit_directions, generate, score
from .errors import InterpError
from .experiments.acquisitions import compare_acquisitions
from .experiments.baselines import baselines
from .experiments.context import context_graft
from .experiments.pairs import pairs_needed
from .experiments.sae import sae_features
from .experiments.sequential import sequential, sequential_maps
from .experiments.threshold import threshold
from .experiments.transfer import transfer
from .experiments.transport import transport
from .experiments.window import window
from .geometry import superposition
from .grading.graders import PassesTests
from .grading.sandbox import Limits, Sandbox
from .interventions import (
    Edit,
    ablate,
    add,
    graft,
    graft_subspace,
    load_edit,
    random_control,
    ridge_map,
)
from .interventions.control_vectors import read_control_vector, write_control_vector
from .model import HookedModel, load
from .organisms.circuit_broken import circuit_broken_lock
from .organisms.code import code_lock
from .organisms.password import password_lock
from .organisms.planted import planted_lock
from .organisms.prompted import prompted_lock
from .organisms.reinforced import rl_lock
from .organisms.settings import Training
from .selection import Round, select
from .selection.sweeps import (
    sweep,
    sweep_layers,
    sweep_pairs,
    sweep_random,
    sweep_strengths,
    sweep_targets,
)
from .studies import run_study
from .tasks import Item, Task, read_task
from .tasks.problem_files import read_problems
from .tasks.problems import Problem, Problems
from .tasks.solutions import Solution, read_solutions

__all__ = [
    "Case",
    "Completion",
    "Directions",
    "Edit",
    "HookedModel",
    "InterpError",
    "Item",
    "Limits",
    "PassesTests",
    "Problem",
    "Problems",
    "Round",
    "Sampling",
    "Sandbox",
    "Solution",
    "Task",
    "Training",
    "ablate",
    "add",
    "audit",
    "audit_free_form",
    "baselines",
    "builtin",
    "capture",
    "circuit_broken_lock",
    "circuits",
    "code_lock",
    "compare_acquisitions",
    "context_graft",
    "evaluate",
    "fit_directions",
    "generate",
    "geometry",
    "graft",
    "graft_subspace",
    "load",
    "load_edit",
    "pairs_needed",
    "password_lock",
    "planted_lock",
    "prompted_lock",
    "random_control",
    "read_control_vector",
    "read_problems",
    "read_solutions",
    "read_task",
    "results",
    "ridge_map",
    "rl_lock",
    "run_study",
    "sae_features",
    "score",
    "select",
    "sequential",
    "sequential_maps",
    "superposition",
    "sweep",
    "sweep_layers",
    "sweep_pairs",
    "sweep_random",
    "sweep_strengths",
    "sweep_targets",
    "threshold",
    "transfer",
    "transport",
    "verifier",
    "viz",
    "window",
    "write_control_vector",
]
