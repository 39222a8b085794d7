from importlib.metadata import version

import pytest
import torch
from transformer_lens.model_bridge import TransformerBridge

from interp.engine import Sampling, capture, fit_directions, generate, score
from interp.errors import InterpError
from interp.interventions import graft
from interp.model import load
from interp.selection import select
from tests import naive, tiny
from tests.naive import assert_close

pytestmark = pytest.mark.skipif(
    version("transformer-lens").startswith("3."), reason="needs transformer-lens 4"
)

PROMPTS = ["A longer prompt", "Hi"]


def boot(folder, kind="llama", **options):
    return TransformerBridge.boot_transformers(
        str(tiny.save(folder, kind)), device="cpu", tokenizer=tiny.byte_level(), **options
    )


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def pair(request, tmp_path_factory):
    """A bridge, and our wrapper on the same weights."""
    return boot(tmp_path_factory.mktemp("bridge"), request.param), tiny.shared(request.param)


def test_a_loaded_bridge_captures_scores_and_generates_like_the_model_inside(pair):
    bridge, twin = pair
    model, task = load(bridge), tiny.task(2, tiny.TEXTS)
    assert_close(capture(model, PROMPTS), naive.capture(twin, PROMPTS))
    assert_close(model(PROMPTS)[:, -1], twin(PROMPTS)[:, -1])

    directions = fit_directions(twin, task)
    for positions in ("all", "decision"):
        edit = graft(directions, layers=[1, 3], positions=positions)
        assert_close(score(model, task, [edit])[0].exp(), naive.probabilities(twin, task, edit))
    done = generate(model, PROMPTS, edit, sampling=Sampling(max_new_tokens=4))
    assert [c.tokens for c in done] == [naive.greedy(twin, text, 4, edit) for text in PROMPTS]


def test_gradients_flow_through_a_bridge(pair):
    ours, theirs = (
        select(model, tiny.task(2), tiny.edit(), by="attribution", budget=1).trace.rounds[0].scores
        for model in (load(pair[0]), pair[1])
    )
    assert_close(ours, theirs, 1e-3)


@pytest.mark.parametrize("positions", ["all", "decision", "generated"])
def test_an_edit_runs_in_the_bridge_s_own_run_with_hooks(pair, positions):
    (bridge, twin), edit = pair, tiny.edit(0, 3, positions=positions)
    tokens = naive.tokens(twin, "Hello there")
    logits = bridge.run_with_hooks(torch.tensor([tokens]), fwd_hooks=edit.fwd_hooks(decision_at=5))
    assert_close(logits[0], naive.forward(twin, tokens[:6], tokens[6:], edit)[0])
    assert not torch.allclose(logits, bridge(torch.tensor([tokens])), atol=0.1)


def test_the_bridge_s_own_hooks_stay_in_force_and_ours_do_not_stay(pair):
    (bridge, twin), edit = pair, tiny.edit(1)
    model, tokens = load(bridge), naive.tokens(twin, "Hi")
    with bridge.hooks(fwd_hooks=edit.fwd_hooks()):
        with model.editing(tiny.edit(2)):
            both = model("Hi")
        theirs = bridge(torch.tensor([tokens]))
    assert_close(both[0], naive.forward(twin, tokens, (), edit, tiny.edit(2))[0])
    assert_close(theirs[0], naive.forward(twin, tokens, (), edit)[0])


def test_a_direction_does_not_carry_over_to_centred_weights(tmp_path):
    bridge = boot(tmp_path, "gpt2")
    bridge.enable_compatibility_mode(disable_warnings=True)
    edit = graft(fit_directions(tiny.shared("gpt2"), tiny.task(2)))
    with pytest.raises(InterpError, match="centred"):
        load(bridge).require_fit(edit)


def test_a_bridge_with_an_unmerged_lora_is_refused(tmp_path):
    inner = tiny.lora(tiny.network("gpt2")).get_base_model()
    with pytest.raises(InterpError, match="unmerged LoRA"):
        load(boot(tmp_path, "gpt2", hf_model=inner))


def test_a_bridge_takes_no_adapter(pair):
    with pytest.raises(InterpError, match="merge it before bridging"):
        load(pair[0], adapter="lock")
