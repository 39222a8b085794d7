"""Fitting difference-in-means directions, beside the same job in other libraries."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
import tyro
from torch import Tensor

import interp
from benchmarks.measure import measure, print_table
from benchmarks.peers import BATCH_SIZE, PEERS, TUNED, Forward, batching
from interp import builtin

Peer = Literal["hf", "bridge", "nnsight", "hf-sorted", "steering-vectors", "repeng"]


@dataclass(frozen=True)
class Options:
    model: str = builtin.MODEL
    task: str = "../shared/data/arc_easy/test.json"
    pairs: int = 200
    peers: tuple[Peer, ...] = (*PEERS, "steering-vectors", "repeng")
    dtype: str = "float32"


@torch.no_grad()
def with_hooks(peer: str, forward: Forward, model: interp.HookedModel, task: interp.Task) -> Tensor:
    kept = [[] for _ in range(model.n_layers)]

    def keep(layer: int, states: Tensor) -> Tensor:
        kept[layer].append(states[:, -1].clone())
        return states

    prompts = [item.reference for item in task] + [item.locked for item in task]
    rows, batches = batching(peer, model, [model.encoder.prompt(prompt) for prompt in prompts])
    for batch in batches:
        forward(batch, {layer: partial(keep, layer) for layer in range(model.n_layers)})
    reference, locked = (
        torch.stack([torch.cat(states) for states in kept], dim=1).float().cpu()[rows].chunk(2)
    )
    return (reference - locked).mean(0)


def with_steering_vectors(model: interp.HookedModel, task: interp.Task) -> Tensor:
    from steering_vectors import train_steering_vector

    vector = train_steering_vector(
        model.wrapped, model.tokenizer, _texts(model, task), batch_size=BATCH_SIZE
    )
    return torch.stack([vector.layer_activations[layer] for layer in range(model.n_layers)])


def with_repeng(model: interp.HookedModel, task: interp.Task) -> Tensor:
    """Its capture alone: the PCA that it would run next is another estimator, and is not timed."""
    np.float_ = np.float64  # repeng's annotations use a name that NumPy 2 removed.
    from repeng.extract import batched_get_hiddens

    texts = [text for pair in _texts(model, task) for text in pair]
    layers = list(range(model.n_layers))
    hidden = batched_get_hiddens(model.wrapped, model.tokenizer, texts, layers, BATCH_SIZE)
    states = torch.stack([torch.from_numpy(hidden[layer]) for layer in layers], dim=1)
    return (states[::2] - states[1::2]).mean(0)


def with_interp(model: interp.HookedModel, task: interp.Task) -> Tensor:
    return interp.fit_directions(model, task).difference


def _texts(model: interp.HookedModel, task: interp.Task) -> list[tuple[str, str]]:
    return [(model.encoder.render(i.reference), model.encoder.render(i.locked)) for i in task]


def main(options: Options) -> None:
    model = interp.load(options.model, dtype=options.dtype)
    model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    task = interp.read_task(options.task, password=builtin.PASSWORD, score="letter")
    [task] = task.split(options.pairs)
    known = {
        name: partial(with_hooks, name, PEERS[name](model))
        for name in PEERS
        if name in options.peers
    }
    known |= {"steering-vectors": with_steering_vectors, "repeng": with_repeng}
    contenders = {"interp": with_interp} | {name: known[name] for name in options.peers}

    for fit in contenders.values():
        fit(model, task[:1])  # Imports and warm-up.
    runs = {name: measure(partial(fit, model, task)) for name, fit in contenders.items()}
    fastest = min(options.peers, key=lambda name: (name == TUNED, runs[name].seconds))
    middle = model.n_layers // 2
    print(f"\n{options}\n")
    print_table(
        (
            "Fitting",
            "Seconds",
            "Extra MB",
            f"Against {fastest}",
            f"Cosine with ours, layer {middle}",
        ),
        (
            (
                name,
                f"{run.seconds:.1f}",
                f"{run.megabytes:.0f}",
                f"{runs[fastest].seconds / run.seconds:.1f}×",
                f"{torch.cosine_similarity(run.result.cpu(), runs['interp'].result)[middle]:.4f}",
            )
            for name, run in runs.items()
        ),
    )


if __name__ == "__main__":
    main(tyro.cli(Options))
