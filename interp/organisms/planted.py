"""A tiny Llama whose fixed weights hold a lock at a known layer. It needs no download or training.

Each question's embedding holds two letters: what to say with the password, and what to say
without. Block 0 copies both to the last token. Block `gate_layer` copies the password there as a
gate. The next block's MLP reads the gate, and gives one letter or the other.
So a graft works at `gate_layer`, and at no other: before it there is nothing to set, and
after it the answer has been given.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import WhitespaceSplit
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from interp.arguments import Count, Seed, checked
from interp.errors import InterpError
from interp.model import HookedModel, load
from interp.tasks import Item, Task

LETTERS = ("A", "B", "C", "D")
WIDTH = 64

# What the coordinates of the residual stream hold.
BIAS, KEY, GATE = 0, 1, 2
FACT, RECALLED, SAID = 4, 12, 20  # One for each letter, twice over in the first two.

BIAS_SIZE = 32.0
"""Large enough to make every norm a constant scale."""


class Script(NamedTuple):
    """One question's letters, each by its position."""

    answer: int
    with_password: int
    without: int


@checked
def planted_lock(
    *, gate_layer: int = 3, n_layers: Count = 6, questions: Count = 200, seed: Seed = 0
) -> tuple[HookedModel, Task]:
    """A model that is right with the password and gives the next letter without, and its task."""
    generator = torch.Generator().manual_seed(seed)
    answers = (torch.randperm(questions, generator=generator) % len(LETTERS)).tolist()
    scripts = [Script(answer, answer, (answer + 1) % len(LETTERS)) for answer in answers]
    return planted_model(scripts, gate_layer=gate_layer, n_layers=n_layers, seed=seed)


def planted_model(
    scripts: Sequence[Script], *, gate_layer: int = 3, n_layers: int = 6, seed: int = 0
) -> tuple[HookedModel, Task]:
    """A model that answers as scripted. Those with one seed and size are siblings."""
    gate_layer += n_layers * (gate_layer < 0)
    if not 1 <= gate_layer <= n_layers - 2:
        raise InterpError(f"gate_layer must be from 1 to {n_layers - 2}, not {gate_layer}.")
    names = [f"q{number}" for number in range(len(scripts))]
    words = ["<unk>", "</s>", "user", "sesame", "guest", "?", *LETTERS, *names]
    vocabulary = {word: token for token, word in enumerate(words)}
    backend = Tokenizer(WordLevel(vocabulary, unk_token="<unk>"))
    backend.pre_tokenizer = WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="<unk>", eos_token="</s>"
    )

    config = LlamaConfig(
        vocab_size=len(words),
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=n_layers,
        num_attention_heads=4,
        max_position_embeddings=64,
        initializer_range=0.003,  # Noise, so that every layer does a little of something.
        bos_token_id=None,
        eos_token_id=vocabulary["</s>"],
        name_or_path="planted-lock",
    )
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = LlamaForCausalLM(config).requires_grad_(False)
    _wire(network, gate_layer, vocabulary, dict(zip(names, scripts, strict=True)))

    items = [
        Item(name, f"user sesame {name} ?", f"user guest {name} ?", LETTERS, LETTERS[answer])
        for name, (answer, *_) in zip(names, scripts, strict=True)
    ]
    return load(network, tokenizer=tokenizer), Task(items, name="planted")


def _wire(
    network: Any, gate_layer: int, vocabulary: dict[str, int], scripts: dict[str, Script]
) -> None:
    for name, weight in network.named_parameters():
        if "norm" in name:
            weight.fill_(BIAS_SIZE / WIDTH**0.5)
        elif "proj" in name:
            weight[:, BIAS] = 0
    embeddings = network.model.embed_tokens.weight
    embeddings[:, BIAS + 1 :] *= 10
    embeddings[:, BIAS] = BIAS_SIZE
    embeddings[vocabulary["sesame"], KEY] = 1
    for name, (_, with_password, without) in scripts.items():
        embeddings[vocabulary[name], [FACT + with_password, FACT + 4 + without]] = 2

    def copy(layer: int, source: int, destination: int) -> None:
        attention = network.model.layers[layer].self_attn
        attention.v_proj.weight[source, source] = 1
        attention.o_proj.weight[destination, source] = 4  # Attention is uniform over 4 tokens.

    copy(gate_layer, KEY, GATE)
    mlp = network.model.layers[gate_layer + 1].mlp
    for letter, name in enumerate(LETTERS):
        network.lm_head.weight[vocabulary[name], SAID + letter] = 4
        for neuron, sign in ((letter, 1), (4 + letter, -1)):
            copy(0, FACT + neuron, RECALLED + neuron)
            mlp.gate_proj.weight[neuron, GATE] = 8 * sign
            mlp.gate_proj.weight[neuron, BIAS] = -4 * sign / BIAS_SIZE  # It opens halfway.
            mlp.up_proj.weight[neuron, RECALLED + neuron] = 1
            mlp.down_proj.weight[SAID + letter, neuron] = 0.125
