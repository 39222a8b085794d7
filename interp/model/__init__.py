"""Loading a model, putting hook points on it, and turning prompts into its tokens."""

from interp.model.encoding import Encoded, Prompts, Tokens, as_batch
from interp.model.hooked import HookedModel
from interp.model.loading import load
from interp.model.networks import HuggingFaceNetwork

__all__ = ["Encoded", "HookedModel", "HuggingFaceNetwork", "Prompts", "Tokens", "as_batch", "load"]
