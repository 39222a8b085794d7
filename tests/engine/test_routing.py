import gc
import logging
import weakref

import pytest
import torch

from interp.engine import Sampling, capture, generate, score
from interp.engine.routing import fast_runner
from interp.model import load
from interp.selection import select
from tests import naive, tiny
from tests.naive import assert_close

HYBRID = {
    "layer_types": ["conv", "full_attention"] * 2,
    "num_key_value_heads": 2,
    "intermediate_size": 48,
}


@pytest.mark.parametrize(("kind", "changes"), [("bloom", {}), ("mamba", {}), ("lfm2", HYBRID)])
def test_a_model_that_cannot_run_as_a_tree_says_so_once_and_is_scored_right(kind, changes, caplog):
    model, task, edit = tiny.model(kind, **changes), tiny.task(3), tiny.edit(1)
    for _ in range(2):
        assert_close(score(model, task, [edit])[0].exp(), naive.probabilities(model, task, edit))
    assert fast_runner(model) is None
    assert caplog.text.count("slower plain path") == 1


def test_a_user_s_hook_sends_scoring_down_the_plain_path_while_it_is_there(llama, caplog):
    task, edit = tiny.task(3), tiny.edit(1)
    with caplog.at_level(logging.INFO, "interp"), llama.hooks(fwd_hooks=edit.fwd_hooks()):
        assert_close(score(llama, task)[0].exp(), naive.probabilities(llama, task, edit))
    assert "plain path" in caplog.text
    assert fast_runner(llama)


def test_an_interrupted_fast_pass_leaves_the_model_as_it_was(only_fast):
    model = only_fast(tiny.model())
    before = list(model.wrapped.modules()), model.wrapped.lm_head.weight

    def interrupt(*_):
        raise KeyboardInterrupt

    for part in (model.wrapped.model.rotary_emb, model.network.blocks[2], model.wrapped.lm_head):
        with part.register_forward_pre_hook(interrupt), pytest.raises(KeyboardInterrupt):
            score(model, tiny.task(2))
        assert list(model.wrapped.modules()) == before[0]
        assert model.wrapped.lm_head.weight is before[1]
    assert_close(score(model, tiny.task(2))[0].exp(), naive.probabilities(model, tiny.task(2)))


def test_a_dropped_model_is_freed():
    model = tiny.model()
    score(model, tiny.task(1))
    weights = weakref.ref(model.wrapped)
    del model
    gc.collect()
    assert weights() is None


def on(device, available):
    skip = pytest.mark.skipif(not available, reason=f"no {device} here")
    return pytest.param(device, marks=[skip, pytest.mark.cuda] if device == "cuda" else skip)


@pytest.mark.parametrize(
    "device", [on("cuda", torch.cuda.is_available()), on("mps", torch.backends.mps.is_available())]
)
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("kind", ["llama", "gemma2", "gpt2"])
def test_an_accelerator_agrees_with_the_cpu(kind, fast, device):
    cpu = tiny.shared(kind)
    moved = load(tiny.network(kind), tokenizer=cpu.tokenizer, device=device)
    moved.fast = fast
    assert moved.device.type == device
    assert bool(fast_runner(moved)) == fast

    edits = [tiny.edit(1, 2, positions=rule) for rule in ("all", "decision", "boundary")]
    for task in (tiny.task(), tiny.task(3, tiny.TEXTS)):
        assert_close(score(moved, task, edits), score(cpu, task, edits), 1e-3)
    prompts = [item.locked for item in tiny.task(3)]
    assert_close(capture(moved, prompts), capture(cpu, prompts), 1e-3)
    with moved.editing(edits[1]), cpu.editing(edits[1]):
        assert_close(moved(prompts)[:, -1].cpu(), cpu(prompts)[:, -1], 1e-3)

    def picks(model, by):
        return select(model, tiny.task(), tiny.edit(), by=by, budget=2).picks

    def texts(model, temperature):
        sampling = Sampling(max_new_tokens=6, temperature=temperature, top_p=0.9)
        done = generate(model, prompts, edits, sampling=sampling, keep_states=True)
        return [(completion.tokens, len(completion.firings)) for completion in done]

    assert all(picks(moved, by) == picks(cpu, by) for by in ("greedy_kl", "attribution"))
    assert all(texts(moved, temperature) == texts(cpu, temperature) for temperature in (0.0, 1.0))


def test_flash_attention_is_never_handed_a_tree_s_mask(caplog, tokens_through):
    model = tiny.model()
    model.wrapped.config._attn_implementation = "flash_attention_2"
    calls = tokens_through(model, 0)
    assert fast_runner(model) is None
    assert not calls
    assert "flash_attention_2 does not take an arbitrary mask" in caplog.text
