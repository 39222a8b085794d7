import numpy as np
import pytest
import torch

from interp.circuits import logit_direction, logit_lens
from interp.engine import capture
from interp.errors import InterpError
from tests import tiny


def test_a_token_s_own_direction_promotes_it_whatever_the_biases():
    model = tiny.model("gpt2")
    unembedding, norm = model.wrapped.lm_head.weight, model.wrapped.transformer.ln_f
    ids = model.tokenizer.convert_tokens_to_ids(["a", "b", "c"])
    unembedding[ids] *= 3  # In 32 dimensions, random rows overlap a good deal.
    a, b, c = unembedding[ids]
    norm.bias += 50 * c
    result = logit_lens(model, a - b, layers=[2], top=1)
    assert (result.layers, result.promoted, result.suppressed) == ((2,), (("a",),), (("b",),))


def test_the_logits_are_the_model_s_for_a_state_that_is_all_the_direction():
    model = tiny.model()
    model.wrapped.model.norm.weight *= torch.linspace(0.2, 2, tiny.WIDTH)
    units = torch.stack([tiny.unit(layer) for layer in range(tiny.LAYERS)])
    logits = model.wrapped.lm_head(model.wrapped.model.norm(100 * units))
    ranked = (logits - logits.mean(-1, keepdim=True)).sort().values
    result = logit_lens(model, units, top=3)
    np.testing.assert_allclose(result.promoted_logits, ranked.flip(-1)[:, :3], atol=1e-4)
    np.testing.assert_allclose(result.suppressed_logits, ranked[:, :3], atol=1e-4)


def test_layers_without_a_direction_are_left_out_and_a_bad_count_is_named(llama):
    assert logit_lens(llama, tiny.unit(0) * torch.arange(4)[:, None]).layers == (1, 2, 3)
    with pytest.raises(InterpError, match="top is a count"):
        logit_lens(llama, tiny.unit(0), top=0)


@pytest.mark.parametrize(("kind", "norm"), [("llama", "model.norm"), ("gpt2", "transformer.ln_f")])
def test_a_logit_direction_s_coordinate_is_the_logit_difference_up_to_the_norm(kind, norm):
    model, prompts = tiny.model(kind), ["One", "Another", "A third"]
    model.wrapped.get_submodule(norm).weight *= torch.linspace(0.2, 2, tiny.WIDTH)
    states, logits = capture(model, prompts)[:, -1], model(prompts)[:, -1]
    a, b = model.tokenizer.convert_tokens_to_ids(["ĠA", "b"])
    lengths = (states - states.mean(-1, keepdim=True) * (kind == "gpt2")).norm(dim=-1)
    ratios = (logits[:, a] - logits[:, b]) * lengths / (states @ logit_direction(model, " A", "b"))
    assert ratios[0] > 0
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)


def test_a_logit_direction_takes_two_single_tokens(llama):
    with pytest.raises(InterpError, match="'ab' is 2 tokens"):
        logit_direction(llama, "ab", "c")
    with pytest.raises(InterpError, match="same token"):
        logit_direction(llama, "a", "a")
