"""The directions and layers that an analysis is given, checked against the model."""

from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from interp.arguments import Layers, layer_numbers
from interp.directions import Directions
from interp.errors import InterpError
from interp.model import HookedModel

Direction = Directions | Float[Tensor, "*layer d_model"]
"""Fitted directions, a vector for each layer, or one vector for them all."""


def unit_vectors(model: HookedModel, direction: Direction) -> Float[Tensor, "layer d_model"]:
    if isinstance(direction, Directions):
        source = direction.origin.model
        if source and (reason := source.mismatch(model.identity)):
            raise InterpError(
                f"These directions were fitted on {source.name} and do not fit {model.name} "
                f"({reason}); fit them on this model."
            )
        direction = direction.unit
    shape = model.n_layers, model.network.d_model
    if direction.shape not in (shape, shape[1:]):
        raise InterpError(
            f"A direction in {model.name} is what `fit_directions` returns, or a tensor of shape "
            f"[{shape[1]}] or {list(shape)}, not {list(direction.shape)}."
        )
    if not direction.isfinite().all() or not direction.any():
        raise InterpError("The direction is zero or is not finite; give one that has a length.")
    return normalize(direction.detach().float().cpu(), dim=-1).expand(shape)


def chosen_layers(model: HookedModel, layers: Layers | None) -> tuple[int, ...]:
    """Every layer by default."""
    return layer_numbers(range(model.n_layers) if layers is None else layers, model.n_layers)
