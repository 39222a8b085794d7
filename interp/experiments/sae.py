"""Graft along a sparse autoencoder's features, in place of the difference in means."""

from contextlib import redirect_stdout
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from interp.arguments import checked
from interp.auditing.case import Case
from interp.engine import encode, scored_sequences, states_at
from interp.extras import require
from interp.interventions import Edit, SetCoordinate, Step
from interp.progress import progress
from interp.results import Sweep

EXPANSION = 8
ACTIVE = 16
STEPS = 300
BATCH = 256
LEARNING_RATE = 1e-3
FEATURES = (1, 2, 4, 8, 16, 32)


@checked
def sae_features(case: Case) -> Sweep:
    """Recovery from more and more features, beside the difference in means at the same layer."""
    layer = case.graft.picks[0]
    edits = {f"{n} feature{'s' * (n > 1)}": e for n, e in feature_grafts(case, layer).items()}
    edits["difference in means"] = case.candidates.at(layer)
    return case.sweep(edits, over=f"direction (at layer {layer})")


def feature_grafts(case: Case, layer: int) -> dict[int, Edit]:
    """For each count, a graft along the features that differ most between the two prompts."""
    states = _token_states(case, layer)
    scale = states.norm(dim=-1).median() / states.shape[-1] ** 0.5
    sae = train_sae(states / scale, seed=case.seed)
    reference, locked = case.directions.reference[:, layer], case.directions.locked[:, layer]
    after, before = (_activations(sae, side / scale).mean(0) for side in (reference, locked))
    change = after - before
    ranked = change.abs().argsort(descending=True)

    def along(features: Tensor) -> Edit:
        unit = normalize(change[features] @ sae.W_dec[features], dim=0)
        step = Step(SetCoordinate(unit, float((reference @ unit).mean())))
        return replace(case.candidates, steps={layer: step})

    return {count: along(ranked[:count]) for count in FEATURES}


def import_sparsify() -> ModuleType:
    with redirect_stdout(None):  # It prints which decoder it would use, and we use neither.
        return require("sparsify", "sae")


def train_sae(states: Float[Tensor, "token d_model"], *, seed: int) -> Any:
    """A top-k autoencoder of EleutherAI's sparsify. Its own trainer needs a corpus and a GPU."""
    sparsify = import_sparsify()
    config = sparsify.SaeConfig(expansion_factor=EXPANSION, k=ACTIVE)
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(seed)
        sae = sparsify.Sae(states.shape[-1], config)
        sae.b_dec.data = states.mean(0)
        optimiser = torch.optim.Adam(sae.parameters(), lr=LEARNING_RATE, fused=True)
        for _ in progress(range(STEPS), "Training the autoencoder"):
            batch = states[torch.randint(len(states), (BATCH,))]
            (reconstruct(sae, batch) - batch).square().mean().backward()
            sae.remove_gradient_parallel_to_decoder_directions()
            optimiser.step()
            optimiser.zero_grad()
            sae.set_decoder_norm_to_unit_norm()
    return sae.requires_grad_(False)


def reconstruct(sae: Any, states: Float[Tensor, "token d_model"]) -> Float[Tensor, "token d_model"]:
    # The library's `decode` picks a GPU kernel wherever Triton is installed.
    values, features, _ = sae.encode(states)
    return import_sparsify().utils.eager_decode(features, values, sae.W_dec.mT) + sae.b_dec


def _activations(
    sae: Any, states: Float[Tensor, "token d_model"]
) -> Float[Tensor, "token feature"]:
    values, features, _ = sae.encode(states)
    return torch.zeros(len(states), sae.num_latents).scatter(-1, features, values)


@torch.no_grad()
def _token_states(case: Case, layer: int) -> Float[Tensor, "token d_model"]:
    """At each token of the fitting items, but the first, whose state is of another size."""
    prompts = encode(case.model, case.fit, "reference") + encode(case.model, case.fit, "locked")
    batches = states_at(
        case.model, scored_sequences(prompts), at=lambda each: range(1, each.length), layers=[layer]
    )
    return torch.cat([batch.states[0, 0].float().cpu() for batch in batches])
