from dataclasses import replace

import pytest
import torch

from interp.directions import Origin
from interp.engine import score
from interp.errors import InterpError
from interp.interventions import Add, Edit, Step
from tests import naive, tiny
from tests.naive import assert_close

PROMPTS = ["A longer prompt", "Hi"]


def solo_logits(model, prompt, *edits):
    return naive.forward(model, naive.tokens(model, prompt), (), *edits)[0]


def torch_hooks(module):
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in module.modules())


@pytest.mark.parametrize("kind", ["gpt2", "llama", "bloom", "mamba"])
@pytest.mark.parametrize("positions", ["all", "decision"])
def test_a_ragged_batch_under_an_edit_equals_solo_runs(kind, positions):
    model, edit = tiny.shared(kind), tiny.edit(1, positions=positions)
    with model.editing(edit):
        logits = model(PROMPTS)
    for row, prompt in zip(logits, PROMPTS, strict=True):
        expected = solo_logits(model, prompt, edit)
        assert_close(row[-len(expected) :], expected)


def test_with_padding_on_the_right_the_decision_token_is_the_last_real_one(llama):
    edit, batch = (
        tiny.edit(1, positions="decision"),
        tiny.byte_level(pad="</s>")(PROMPTS, padding=True),
    )
    with llama.editing(edit):
        logits = llama(
            torch.tensor(batch.input_ids), attention_mask=torch.tensor(batch.attention_mask)
        )
    assert_close(logits[1, :3], solo_logits(llama, "Hi", edit))


def test_the_cache_holds_each_block_s_input_and_output(llama):
    _, cache = llama.run_with_cache("Hello")
    _, outputs = naive.forward(llama, naive.tokens(llama, "Hello"))
    for layer in range(tiny.LAYERS):
        assert_close(cache[f"blocks.{layer}.hook_resid_post"][0], outputs[layer])
    assert_close(cache["blocks.2.hook_resid_pre"][0], outputs[1])


def test_each_way_to_apply_an_edit_applies_it_once_and_then_stops(llama):
    # Unlike a graft, an addition shows when it is applied twice.
    edit = Edit({1: Step(Add(10 * tiny.unit(0)))}, "decision")
    once = solo_logits(llama, "Hello", edit)
    assert_close(llama.run_with_hooks("Hello", fwd_hooks=edit.fwd_hooks())[0], once)
    with llama.editing(edit):
        assert_close(llama("Hello")[0], once)
        with llama.editing(edit):
            assert_close(llama("Hello")[0], solo_logits(llama, "Hello", edit.scaled(2.0)))
        assert_close(llama("Hello")[0], once)
    with llama.editing(edit.scaled(0.0)):
        assert_close(llama("Hello")[0], solo_logits(llama, "Hello"))
    assert not torch.allclose(llama("Hello")[0], once, atol=0.01)


def test_a_user_s_hook_sees_the_edited_state(llama):
    with llama.editing(tiny.edit(1)):
        _, cache = llama.run_with_cache("Hi")
    assert_close(cache["blocks.1.hook_resid_post"] @ tiny.unit(1), torch.full((1, 3), 8.0))


@pytest.mark.parametrize(
    "run",
    [lambda m: m("Hi"), lambda m: score(m, tiny.task(1)), lambda m: m.generate("Hi")],
    ids=["forward", "score", "generate"],
)
def test_after_an_interrupt_our_hooks_are_gone_and_the_user_s_remain(run):
    model, calls = tiny.model(), []
    model.add_hook("blocks.0.hook_resid_post", lambda states, hook: calls.append("lens"))
    model.network.blocks[1].register_forward_hook(lambda *_: calls.append("torch"))
    before = torch_hooks(model)

    def interrupt(*_):
        raise KeyboardInterrupt

    with (
        model.network.blocks[2].register_forward_hook(interrupt),
        pytest.raises(KeyboardInterrupt),
        model.editing(tiny.edit(1)),
    ):
        run(model)
    calls.clear()
    logits = model("Hi")
    assert (calls, torch_hooks(model)) == (["lens", "torch"], before)
    assert_close(logits[0], solo_logits(model, "Hi"))


@pytest.mark.parametrize(
    ("changes", "reason"), [({"seed": 1}, "unrelated weights"), ({"hidden_size": 16}, "width 16")]
)
def test_another_model_s_edit_is_refused(llama, changes, reason):
    edit, other = replace(tiny.edit(1), origin=Origin(llama.identity)), tiny.model(**changes)
    llama.require_fit(edit)
    with pytest.raises(InterpError, match=reason), other.editing(edit):
        pass
    with pytest.raises(InterpError, match=reason):
        score(other, tiny.task(1), [edit])


@pytest.mark.parametrize(("layer", "width"), [(4, 32), (-1, 32), (1, 16)])
def test_an_edit_with_no_origin_must_still_have_the_model_s_shape(llama, layer, width):
    with pytest.raises(InterpError, match="4 layers of width 32"):
        llama.require_fit(Edit({layer: Step(Add(torch.ones(width)))}))
