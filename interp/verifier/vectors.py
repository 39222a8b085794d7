"""The strict and lenient vectors, and the edits that add them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from interp.directions import Origin
from interp.errors import InterpError
from interp.files import StrPath
from interp.interventions import Add, AddKeepingNorm, Edit, Step
from interp.interventions.control_vectors import read_control_vector
from interp.results.verifier import GatedStrength, VectorName

ByLayer = Mapping[int, Float[Tensor, "d_model"]]


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    strict: Float[Tensor, "layer d_model"]
    """Mean true rejection minus mean false acceptance, on faulty solutions."""
    lenient: Float[Tensor, "layer d_model"] | None
    """Mean true acceptance minus mean false rejection, on correct ones."""
    origin: Origin

    def edit(self, which: VectorName, layers: Iterable[int], setting: GatedStrength) -> Edit:
        """VerifySteer's edit: gated, norm-preserving, and at paragraph breaks only."""
        return _gated(self._at(which, layers), setting, self.origin)

    def on_all_tokens(self, layers: Iterable[int], strength: float) -> Edit:
        """The baseline of contrastive activation addition."""
        steps = {n: Step(Add(vector), strength) for n, vector in self._at("strict", layers).items()}
        return Edit(steps, "generated", self.origin)

    def with_control_vector(
        self, which: VectorName, path: StrPath, layers: Iterable[int]
    ) -> "Vectors":
        """These vectors, with one of the two taken from a GGUF file. It is 0 outside `layers`."""
        fitted = self._at(which, layers)
        found, source = _read(path, fitted)
        if source.model and self.origin.model and (why := source.model.mismatch(self.origin.model)):
            raise InterpError(f"{path} was fitted on another model than this steering ({why}).")
        vectors = torch.zeros_like(self.strict)
        for layer, vector in found.items():
            if len(vector) != len(fitted[layer]):
                raise InterpError(
                    f"{path} has width {len(vector)} and this steering {len(fitted[layer])}; "
                    "give a control vector for the same model."
                )
            vectors[layer] = vector
        origin = replace(self.origin, seen=self.origin.seen | source.seen)
        if which == "strict":
            return Vectors(vectors, self.lenient, origin)
        return Vectors(self.strict, vectors, origin)

    def _at(self, which: VectorName, layers: Iterable[int]) -> ByLayer:
        vectors, chosen = self.strict if which == "strict" else self.lenient, list(layers)
        if vectors is None:
            raise InterpError("No lenient vector was fitted; fit on more correct solutions.")
        if not all(0 <= layer < len(vectors) for layer in chosen):
            raise InterpError(
                f"The layers are 0 to {len(vectors) - 1}, so {chosen} cannot be used."
            )
        return {layer: vectors[layer] for layer in chosen}


def read_gated_edit(path: StrPath, layers: Iterable[int], setting: GatedStrength) -> Edit:
    """VerifySteer's edit along the vectors in a GGUF file, such as its authors publish."""
    vectors, origin = _read(path, layers)
    return _gated(vectors, setting, origin)


def _gated(vectors: ByLayer, setting: GatedStrength, origin: Origin) -> Edit:
    steps = {n: Step(AddKeepingNorm(d, setting.gate), setting.strength) for n, d in vectors.items()}
    return Edit(steps, "boundary", origin)


def _read(path: StrPath, layers: Iterable[int]) -> tuple[ByLayer, Origin]:
    edit, wanted = read_control_vector(path), list(layers)
    if not set(wanted) <= set(edit.layers):
        raise InterpError(f"{path} has layers {list(edit.layers)}, and {wanted} are needed.")
    return {layer: edit.steps[layer].operation.direction for layer in wanted}, edit.origin
