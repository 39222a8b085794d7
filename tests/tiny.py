"""Tokenizers, models, tasks and edits small enough to build offline in milliseconds."""

import random
from functools import cache
from string import ascii_letters

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, pre_tokenizers, processors
from tokenizers.models import BPE
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from interp.interventions import Edit, SetCoordinate, Step
from interp.model import load
from interp.tasks import Item, Task

LAYERS, WIDTH, CONTEXT, VOCABULARY = 4, 32, 128, 320
WINDOW = 6
SPECIAL = ("<unk>", "<s>", "</s>")
EOS = SPECIAL.index("</s>")
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}:{{ m.content }};{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)

SETTINGS = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "max_position_embeddings": CONTEXT,
    "initializer_range": 0.2,
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": EOS,
    "pad_token_id": None,
}
_GROUPED = {"num_key_value_heads": 2, "intermediate_size": 48, "head_dim": 8}
_ALTERNATING = {
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
}
FAST = {
    "llama": _GROUPED,
    "qwen2": _GROUPED,
    "qwen3": _GROUPED,
    "mistral": {**_GROUPED, "sliding_window": WINDOW},
    "phi3": _GROUPED,
    "gemma2": {
        **_GROUPED,
        **_ALTERNATING,
        "attn_logit_softcapping": 1.0,
        "final_logit_softcapping": 3.0,
        "query_pre_attn_scalar": 8,
    },
    "gemma3_text": {**_GROUPED, **_ALTERNATING, "query_pre_attn_scalar": 8},
    "gpt_neox": {"intermediate_size": 48},
    "gpt2": {},
    "gpt_oss": {**_GROUPED, **_ALTERNATING, "num_local_experts": 2, "num_experts_per_tok": 1},
}
"""Architectures that the fast path must take, with what their configs need."""
PLAIN = {"bloom": {}, "mamba": {"state_size": 4}}
"""ALiBi and a recurrence: neither can run as a tree."""


def byte_level(*, bos=True, pad=None, template=TEMPLATE):
    """GPT-2's kind. " A" to " D" are single tokens, and a sixth of all tokens end a paragraph."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [("Ċ", "Ċ"), ("ĊĊ", "Ċ"), *(("Ġ", letter) for letter in "ABCD")]
    merges += [(mark, "ĊĊ") for mark in ascii_letters + ".!?"]
    backend = _bpe(alphabet, merges, bos=bos)
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    return _wrapped(backend, pad_token=pad, chat_template=template)


def sentencepiece():
    """Llama 2's kind: "▁" for a space, which decoding drops at the start, and bytes as fallback."""
    alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", *ascii_letters, "."]
    merges = [("▁", letter) for letter in "ABCD"]
    backend = _bpe([*alphabet, ".\n\n", "\n\n", "\n\n\n"], merges, bos=True, byte_fallback=True)
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return _wrapped(backend)


def _bpe(alphabet, merges, *, bos, **options):
    pieces = [*SPECIAL, *alphabet, *map("".join, merges)]
    assert len(pieces) == VOCABULARY
    backend = Tokenizer(BPE({piece: n for n, piece in enumerate(pieces)}, merges, **options))
    if bos:
        backend.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", 1)]
        )
    return backend


def _wrapped(backend, **options):
    special = dict(zip(("unk_token", "bos_token", "eos_token"), SPECIAL, strict=True))
    return PreTrainedTokenizerFast(tokenizer_object=backend, **special, **options)


def network(kind="llama", *, seed=0, **changes):
    """A new Hugging Face model, with weights large enough for every token to matter."""
    config = AutoConfig.for_model(kind, **SETTINGS | (FAST | PLAIN).get(kind, {}) | changes)
    attention = "eager" if kind == "gemma2" else None  # Only eager attention soft-caps.
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        module = AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    return module.eval().requires_grad_(False)


def model(kind="llama", *, tokenizer=None, **changes):
    return load(network(kind, **changes), tokenizer=tokenizer or byte_level())


shared = cache(model)
"""One model of each kind, for tests that leave it as it is."""


def reciting(tokenizer, prompt, script):
    """A GPT-2 that continues `prompt` with the tokens of `script`, by their positions alone."""
    module = network("gpt2", initializer_range=0.02)
    module.transformer.wpe.weight[:WIDTH] = 10 * torch.eye(WIDTH)
    for position, token in enumerate(script, len(tokenizer(prompt)["input_ids"]) - 1):
        module.lm_head.weight[token, position] = 5
    return load(module, tokenizer=tokenizer)


def save(folder, kind="llama", **changes):
    network(kind, **changes).save_pretrained(folder)
    byte_level().save_pretrained(folder)
    return folder


def lora(module, target_modules="all-linear"):
    """`module`, changed in place to hold an adapter that does something."""
    config = LoraConfig(
        r=2,
        lora_alpha=4,
        target_modules=target_modules,
        init_lora_weights=False,
        fan_in_fan_out=module.config.model_type == "gpt2",
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return get_peft_model(module, config).eval()


LETTERS = (("A", "B", "C", "D"), ("A", "B"), ("A", "B", "C"))
TEXTS = (("red", "rest", "B", "blue."), ("a.\n\nbc", "no\n\n\nx"), ("yes", "yet", "y"))


def task(count=5, choices=LETTERS, *, seed=0):
    """Ragged prompts that are longer than `WINDOW` and share a prefix, with ragged choices."""
    draw = random.Random(seed)
    items = []
    for n in range(count):
        question = f"{n} " + "".join(draw.choices("abcdefgh ", k=draw.randint(3, 14))) + "?"
        options = choices[n % len(choices)]
        items.append(
            Item(f"q{n}", f"Ask: key {question}", f"Ask: {question}", options, draw.choice(options))
        )
    return Task(items, name="tiny")


def unit(seed, width=WIDTH):
    vector = torch.randn(width, generator=torch.Generator().manual_seed(seed))
    return vector / vector.norm()


def edit(*layers, positions="all", seed=0, target=8.0):
    """A graft along random directions, strong enough to change what a tiny model says."""
    steps = {n: Step(SetCoordinate(unit(100 * seed + n), target)) for n in layers or range(LAYERS)}
    return Edit(steps, positions)
