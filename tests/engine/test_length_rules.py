"""Rules that start at some length, set low here. Each sequence must get what it would alone."""

import pytest

from interp.engine import Sampling, capture, generate, routing, score
from interp.errors import InterpError
from interp.tasks import Item, Task
from tests import naive, tiny
from tests.naive import assert_close

LIMIT = 12
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "factor": 4.0,
    "original_max_position_embeddings": LIMIT,
    "short_factor": [1.0] * 4,
    "long_factor": [3.0] * 4,
}
RULES = {
    "LongRoPE": ("phi3", {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": LIMIT}),
    "temperature tuning": (
        "llama4_text",
        {
            **tiny.FAST["llama"],
            "floor_scale": LIMIT + 1,
            "attn_scale": 3.0,
            "no_rope_layers": [1, 0] * 2,
            "attention_chunk_size": 5,
            "intermediate_size_mlp": 48,
            "num_local_experts": 2,
        },
    ),
}
# With the BOS: short, just under the limit, at it, and two lengths past it.
PROMPTS = [
    "ab",
    "Once upon:",
    "Once upon a",
    "Once upon a time",
    "Once upon a tale",
    "Why not say so, then?",
]


@pytest.fixture(params=[(rule, fast) for rule in RULES for fast in (True, False)], ids=str)
def model(request):
    (kind, changes), fast = RULES[request.param[0]], request.param[1]
    model = tiny.model(kind, **changes)
    model.fast = fast
    assert (routing.length_limit(model), bool(routing.fast_runner(model))) == (LIMIT, fast)
    return model


@pytest.mark.parametrize("count", [3, len(PROMPTS)])
def test_scores_and_captures_are_those_of_each_sequence_alone(model, count):
    prompts, edit = PROMPTS[:count], tiny.edit(1, positions="decision")
    assert_close(capture(model, prompts), naive.capture(model, prompts))
    task = Task(Item(text, None, text, ("A", "no", "never")) for text in prompts)
    assert_close(score(model, task, edit)[0].exp(), naive.probabilities(model, task, edit))


def test_generated_tokens_are_those_of_each_prompt_alone_across_the_limit(model):
    edit = tiny.edit(1, positions="generated")
    done = generate(model, PROMPTS, lambda *_: edit, sampling=Sampling(max_new_tokens=7))
    assert [each.tokens for each in done] == [naive.greedy(model, p, 7, edit) for p in PROMPTS]
    for each in done:
        assert [firing.token for firing in each.firings] == list(range(len(each.tokens) - 1))


def test_dynamic_ntk_scaling_is_never_reached(only_fast):
    rope = {"rope_type": "dynamic", "rope_theta": 100.0, "factor": 4.0}
    model = only_fast(tiny.model(rope_parameters=rope, max_position_embeddings=LIMIT))
    assert_close(capture(model, PROMPTS[:3]), naive.capture(model, PROMPTS[:3]))
    done = generate(model, PROMPTS[:2], sampling=Sampling(max_new_tokens=7))
    assert [each.tokens for each in done] == list(map(naive.greedy, [model] * 2, PROMPTS, [7, 2]))
    with pytest.raises(InterpError, match="context holds 12"):
        capture(model, PROMPTS[3])


def test_a_block_that_counts_tokens_by_a_rule_unknown_to_us_takes_the_plain_path(
    monkeypatch, caplog
):
    monkeypatch.setattr(routing, "length_limit", lambda _: routing.UNLIMITED)
    kind, changes = RULES["temperature tuning"]
    model = tiny.model(kind, **changes)
    assert_close(capture(model, PROMPTS), naive.capture(model, PROMPTS))
    assert "count tokens" in caplog.text
