"""The only code that batches. Other packages import these names, and nothing beneath them."""

from interp.engine import measures
from interp.engine.alignment import align
from interp.engine.calls import (
    Continuation,
    Likelihood,
    last_token,
    log_probs_at,
    require_finite,
    states_at,
)
from interp.engine.capturing import better_scoring, capture, fit_directions, try_scorings
from interp.engine.choices import ABSENT, scored_sequences
from interp.engine.generation import Completion, Edits, generate, stream
from interp.engine.gradients import (
    accumulate_gradients,
    accumulate_token_gradients,
    strength_gradients,
)
from interp.engine.likelihood import continuations, likelihoods, start_token
from interp.engine.routing import takes_fast_path, token_budget
from interp.engine.rows import PromptStates
from interp.engine.sampling import Sampling
from interp.engine.scoring import Scorer, Side, encode, score, with_prompt_format
from interp.engine.tree import Nodes
from interp.engine.trunk import Intervention

__all__ = [
    "ABSENT",
    "Completion",
    "Continuation",
    "Edits",
    "Intervention",
    "Likelihood",
    "Nodes",
    "PromptStates",
    "Sampling",
    "Scorer",
    "Side",
    "accumulate_gradients",
    "accumulate_token_gradients",
    "align",
    "better_scoring",
    "capture",
    "continuations",
    "encode",
    "fit_directions",
    "generate",
    "last_token",
    "likelihoods",
    "log_probs_at",
    "measures",
    "require_finite",
    "score",
    "scored_sequences",
    "start_token",
    "states_at",
    "stream",
    "strength_gradients",
    "takes_fast_path",
    "token_budget",
    "try_scorings",
    "with_prompt_format",
]
