"""transformer-lens 4 has no `HookedTransformer`, so these run with 3.x first on the path."""

from importlib.metadata import version

import pytest
import torch

from interp.engine import Sampling, capture, fit_directions, generate, score
from interp.errors import InterpError
from interp.interventions import graft
from interp.model import load
from interp.selection import select
from tests import naive, tiny
from tests.naive import assert_close

pytestmark = pytest.mark.skipif(
    not version("transformer-lens").startswith("3."), reason="needs transformer-lens 3"
)

PROMPTS = ["A longer prompt", "Hi"]


def convert(twin, *, processed=False):
    from transformer_lens import HookedTransformer, HookedTransformerConfig
    from transformer_lens.pretrained.weight_conversions import convert_gpt2_weights

    config = HookedTransformerConfig(
        n_layers=tiny.LAYERS,
        d_model=tiny.WIDTH,
        d_head=8,
        n_ctx=tiny.CONTEXT,
        d_vocab=tiny.VOCABULARY,
        act_fn="gelu_new",
        device="cpu",
    )
    hooked = HookedTransformer(config)
    hooked.tokenizer = tiny.byte_level(pad="</s>")
    steps = ("fold_ln", "center_writing_weights", "center_unembed", "fold_value_biases")
    weights = {n: w.clone() for n, w in convert_gpt2_weights(twin.wrapped, config).items()}
    hooked.load_and_process_state_dict(weights, **dict.fromkeys(steps, processed))
    return hooked


@pytest.fixture(scope="module")
def pair():
    """A `HookedTransformer`, and our wrapper on the same weights."""
    return convert(tiny.shared("gpt2")), tiny.shared("gpt2")


def test_a_hooked_transformer_captures_scores_and_generates_like_its_source(pair):
    hooked, twin = pair
    model, task = load(hooked), tiny.task(2, tiny.TEXTS)
    assert_close(capture(model, PROMPTS), naive.capture(twin, PROMPTS))
    assert_close(model(PROMPTS)[:, -1], twin(PROMPTS)[:, -1])

    directions = fit_directions(twin, task)
    for positions in ("all", "decision"):
        edit = graft(directions, layers=[1, 3], positions=positions)
        for each in (model, twin):
            assert_close(score(each, task, [edit])[0].exp(), naive.probabilities(twin, task, edit))
    done = generate(model, PROMPTS, edit, sampling=Sampling(max_new_tokens=4))
    assert [c.tokens for c in done] == [naive.greedy(twin, text, 4, edit) for text in PROMPTS]
    assert not any(point.fwd_hooks for point in hooked.hook_points())


def test_a_search_picks_the_naive_loop_s_layers(pair):
    picks = select(load(pair[0]), tiny.task(3), tiny.edit(), budget=2).picks
    assert picks == naive.greedy_kl_picks(pair[1], tiny.task(3), tiny.edit(), 2)


@pytest.mark.parametrize("positions", ["all", "decision", "generated"])
def test_an_edit_runs_in_its_own_run_with_hooks_and_its_own_cached_generate(pair, positions):
    (hooked, twin), edit = pair, tiny.edit(0, 3, positions=positions, target=30.0)
    tokens = naive.tokens(twin, "Hello there")
    logits = hooked.run_with_hooks(torch.tensor([tokens]), fwd_hooks=edit.fwd_hooks(decision_at=5))
    assert_close(logits[0], naive.forward(twin, tokens[:6], tokens[6:], edit)[0])

    with hooked.hooks(fwd_hooks=edit.fwd_hooks(decision_at=5)):
        said = hooked.generate(torch.tensor([tokens[:6]]), 5, do_sample=False, verbose=False)
    assert tuple(said[0, 6:].tolist()) == naive.greedy(twin, "Hello", 5, edit)
    assert naive.greedy(twin, "Hello", 5, edit) != naive.greedy(twin, "Hello", 5)


def test_a_direction_does_not_carry_over_to_centred_weights(pair):
    edit = graft(fit_directions(pair[1], tiny.task(2)))
    with pytest.raises(InterpError, match="centred"):
        load(convert(pair[1], processed=True)).require_fit(edit)
