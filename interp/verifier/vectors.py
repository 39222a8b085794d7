"""The strict and lenient vectors, and the edits that add them."""

from collections.abc import Iterable
from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from interp.directions import Origin
from interp.errors import InterpError
from interp.interventions import Add, AddKeepingNorm, Edit, Step
from interp.results.verifier import Lean, Push


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    strict: Float[Tensor, "layer d_model"]
    """Mean true rejection minus mean false acceptance, on faulty solutions."""
    lenient: Float[Tensor, "layer d_model"] | None
    """Mean true acceptance minus mean false rejection, on correct ones."""
    origin: Origin

    def edit(self, lean: Lean, layers: Iterable[int], push: Push) -> Edit:
        """VerifySteer's edit: gated, norm-preserving, and at paragraph breaks only."""
        vectors = self.strict if lean == "strict" else self.lenient
        if vectors is None:
            raise InterpError("No lenient vector was fitted; fit on more correct solutions.")
        steps = {n: Step(AddKeepingNorm(vectors[n], push.gate), push.strength) for n in layers}
        return Edit(steps, "boundary", self.origin)

    def on_all_tokens(self, layers: Iterable[int], strength: float) -> Edit:
        """The baseline of contrastive activation addition."""
        return Edit(
            {n: Step(Add(self.strict[n]), strength) for n in layers}, "generated", self.origin
        )
