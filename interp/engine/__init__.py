"""The only code that batches. Other packages import these names, and nothing beneath them."""

from interp.engine import measures
from interp.engine.capture import better_scoring, capture, fit_directions, try_scorings
from interp.engine.choices import ABSENT
from interp.engine.generation import Completion, Edits, generate, stream
from interp.engine.gradients import strength_gradients
from interp.engine.likelihood import (
    Continuation,
    Likelihood,
    continuations,
    likelihoods,
    start_token,
)
from interp.engine.routing import token_budget
from interp.engine.rows import PromptStates
from interp.engine.sampling import Sampling
from interp.engine.scoring import Scorer, Side, encode, require_finite, score, with_prompt_format

__all__ = [
    "ABSENT",
    "Completion",
    "Continuation",
    "Edits",
    "Likelihood",
    "PromptStates",
    "Sampling",
    "Scorer",
    "Side",
    "better_scoring",
    "capture",
    "continuations",
    "encode",
    "fit_directions",
    "generate",
    "likelihoods",
    "measures",
    "require_finite",
    "score",
    "start_token",
    "stream",
    "strength_gradients",
    "token_budget",
    "try_scorings",
    "with_prompt_format",
]
