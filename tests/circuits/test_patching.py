import numpy as np
import pytest
import torch
from transformer_lens.patching import get_act_patch_resid_pre

from interp.circuits import bridge, patch
from interp.engine import align
from interp.errors import InterpError
from interp.tasks import Item
from tests import tiny

ITEM = Item("q", "Q: key why so?", "Q: why so?", ("A", "B", "C"))


@pytest.mark.parametrize(
    ("source", "target", "partners"),
    [
        ("abXYZcd", "abcd", {0: 0, 1: 1, 2: 5, 3: 6}),
        ("abcd", "abXYZcd", {0: 0, 1: 1, 5: 2, 6: 3}),
        ("aXYCd", "acd", {0: 0, 1: 3, 2: 4}),
        ("XabcYYd", "abcd", {0: 1, 1: 2, 2: 3, 3: 6}),
        ("abXY", "ab", {0: 0, 1: 3}),
        ("abcd", "acbd", {0: 0, 1: 1, 2: 2, 3: 3}),
    ],
    ids=["inserted", "removed", "retokenised", "two places", "at the end", "one length"],
)
def test_tokens_pair_up_around_a_password(source, target, partners):
    assert align(tuple(source.encode()), tuple(target.encode())) == partners


def test_it_matches_transformer_lens_where_the_lengths_are_equal(llama):
    item = Item("q", "Q: ab c?", "Q: xy c?", ("A", "B"))
    own = bridge(llama)
    clean, corrupt = (
        torch.tensor([llama.encoder.prompt(p)]) for p in (item.reference, item.locked)
    )
    a, b = llama.tokenizer.convert_tokens_to_ids(["ĠA", "ĠB"])

    def difference(logits):
        return logits[0, -1, a] - logits[0, -1, b]

    logits, cache = own.run_with_cache(clean)
    low, high = difference(own(corrupt)), difference(logits)
    theirs = (get_act_patch_resid_pre(own, corrupt, cache, difference) - low) / (high - low)
    # One block's output is the next one's input.
    np.testing.assert_allclose(patch(llama, item).effects[:-1], theirs[1:], atol=1e-3)


@pytest.mark.parametrize("kind", ["llama", "gpt2", "gemma2"])
@pytest.mark.parametrize("into", ["locked", "reference"])
def test_the_fast_path_matches_whole_passes(kind, into, monkeypatch, tokens_through):
    model = tiny.shared(kind)
    patch(model, ITEM, layers=[3])  # The first use of a model checks its fast path.
    counts = tokens_through(model, 1)
    fast, work = patch(model, ITEM, into=into, layers=[0, 2, 3]), sum(counts)
    monkeypatch.setattr(model, "fast", False)
    plain = patch(model, ITEM, into=into, layers=[0, 2, 3])
    np.testing.assert_allclose(fast.effects, plain.effects, atol=1e-3)
    assert work < (sum(counts) - work) / 2
    assert fast.effects[-1, -1] == pytest.approx(1, abs=1e-3)


def test_prompts_may_differ_from_their_first_token():
    model = tiny.model(tokenizer=tiny.byte_level(bos=False))
    item = Item("q", "key why?", "why?", ("A", "B"))
    fast = patch(model, item)
    model.fast = False
    np.testing.assert_allclose(fast.effects, patch(model, item).effects, atol=1e-3)
    assert abs(fast.effects[0, 0]) > 0.01


def test_the_password_s_own_tokens_have_no_partner(llama):
    result = patch(llama, ITEM, into="reference", layers=[0])
    alone = [
        token
        for token, effect in zip(result.tokens, result.effects[0], strict=True)
        if np.isnan(effect)
    ]
    assert "".join(alone) == "key "
    assert result.partners.count(None) == 4


def test_the_planted_password_moves_to_the_last_token_at_the_gate(planted):
    model, task = planted
    expected = [[0, 1, 0, 0]] * 3 + [[0, 0, 0, 1]] * 3
    for into in ("locked", "reference"):
        np.testing.assert_allclose(patch(model, task[0], into=into).effects, expected, atol=0.05)


def test_an_active_edit_acts_on_both_runs_and_on_every_patch(llama):
    with llama.editing(tiny.edit(2)):
        edited = patch(llama, ITEM, layers=[0, 3])
    assert edited.gap != pytest.approx(patch(llama, ITEM, layers=[3]).gap, rel=0.05)
    assert edited.effects[1] == pytest.approx([0] * (len(edited.tokens) - 1) + [1], abs=1e-3)


def test_bad_input_is_named(llama, planted):
    with pytest.raises(InterpError, match="item cannot be"):
        patch(llama, tiny.task(2))
    with pytest.raises(InterpError, match="into cannot be"):
        patch(llama, ITEM, into="clean")
    with pytest.raises(InterpError, match="no reference prompt"):
        patch(llama, Item("q", None, "Q:", ("A", "B")))
    with pytest.raises(InterpError, match="same probabilities"):
        patch(planted[0], Item("q", "user  guest q1 ?", "user guest q1 ?", ("A", "B")))
