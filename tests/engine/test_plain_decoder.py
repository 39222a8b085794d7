import pytest
import torch

from interp.circuits import bridge
from interp.engine import Sampling, generate
from interp.model import load
from tests import naive, tiny

PROMPTS = ["Once upon a time", "Once upon", "Why?\n\nSo", "Hi", "Oh"]
STEPS = 8
GROUPED = tiny.FAST["llama"]
KINDS = {
    "llama": {},
    "gpt2": {},
    "gemma3_text": {},
    "bloom": {},
    "mamba": {},
    "lfm2": {**GROUPED, "layer_types": ["conv", "full_attention"] * 2},
    "gemma4_text": {
        **GROUPED,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "sliding_window": tiny.WINDOW,
        "num_kv_shared_layers": 2,
        "global_head_dim": 8,
        "hidden_size_per_layer_input": 4,
        "vocab_size_per_layer_input": tiny.VOCABULARY,
    },
    "qwen3_5_text": {
        **GROUPED,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    },
}


def until_a_stop(model, tokens):
    stops = (n + 1 for n, token in enumerate(tokens) if token in model.stop_tokens)
    return tokens[: next(stops, None)]


@pytest.mark.parametrize("kind", KINDS)
def test_with_a_hook_on_each_token_runs_once_and_only_the_last_is_unembedded(kind):
    model, hook = tiny.model(kind, **KINDS[kind]), tiny.edit(1, target=1.0)
    edit = tiny.edit(2, positions="generated", target=1.0)
    whole = [naive.greedy(model, prompt, STEPS, hook, edit) for prompt in PROMPTS]
    model.stop_tokens |= {whole[0][1], whole[3][4]}  # So that rows leave the batch early.
    expected = [until_a_stop(model, tokens) for tokens in whole]
    assert len(set(map(len, expected))) > 1

    assert model.network.takes_left_padding
    seen, unembedded = [], []
    count = ("blocks.0.hook_resid_pre", lambda states, hook: seen.append(states[..., 0].numel()))
    head = model.wrapped.get_output_embeddings()
    head.register_forward_hook(lambda _, args, __: unembedded.append(args[0]))
    with model.hooks(fwd_hooks=[*hook.fwd_hooks(), count]):
        done = generate(model, PROMPTS, edit, sampling=Sampling(max_new_tokens=STEPS))
    assert [each.tokens for each in done] == expected
    assert all(states.is_contiguous() for states in unembedded)
    assert sum(states[..., 0].numel() for states in unembedded) == sum(map(len, expected))
    assert sum(seen) <= sum(done[0].prompt_tokens + len(tokens) - 1 for tokens in expected)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("rwkv", {"intermediate_size": 8, "attention_hidden_size": 8}),
        ("recurrent_gemma", {"lru_width": 32, "intermediate_size": 48, "num_key_value_heads": 1}),
    ],
)
def test_a_model_that_reads_padding_and_returns_no_cache_generates_as_each_prompt_alone(
    kind, changes
):
    model, sampling = tiny.model(kind, **changes), Sampling(max_new_tokens=4)
    alone = [generate(model, prompt, sampling=sampling)[0].tokens for prompt in PROMPTS]
    assert [each.tokens for each in generate(model, PROMPTS, sampling=sampling)] == alone
    fed = torch.tensor([[*naive.tokens(model, PROMPTS[0]), *alone[0][:-1]]])
    assert tuple(model.wrapped(fed, use_cache=False).logits[0, -4:].argmax(-1).tolist()) == alone[0]


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_a_bridge_generates_over_a_cache(kind):
    model, edit, seen = tiny.model(kind), tiny.edit(1, positions="decision"), []
    expected = [naive.greedy(model, prompt, STEPS, edit) for prompt in PROMPTS]
    own = bridge(model)
    count = ("blocks.0.hook_resid_pre", lambda states, hook: seen.append(states.shape[1]))
    with own.hooks(fwd_hooks=[count]):
        bridged = load(own, tokenizer=model.tokenizer)
        done = generate(bridged, PROMPTS, edit, sampling=Sampling(max_new_tokens=STEPS))
    assert [each.tokens for each in done] == expected
    assert seen[-STEPS + 1 :] == [1] * (STEPS - 1)
