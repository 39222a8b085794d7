import pytest
import torch

from interp.engine import Continuation, continuations, likelihoods
from interp.errors import InterpError
from interp.interventions.positions import REACHED
from tests import naive, tiny

TEXTS = [" A", " red", " rest", "a.\n\nbc"]


@pytest.mark.parametrize("positions", REACHED)
@pytest.mark.parametrize("kind", ["llama", "bloom"])
def test_each_token_gets_what_one_hooked_pass_gives_it(kind, positions):
    model, edit = tiny.shared(kind), tiny.edit(1, 2, positions=positions)
    wanted = [each for p in ("Ask: ab?", "Ask: c?") for each in continuations(model, p, TEXTS)]
    for (prompt, tokens), found in zip(
        wanted, likelihoods(model, wanted, edit, top=3), strict=True
    ):
        logits = naive.forward(model, prompt, tokens[:-1], edit)[0][len(prompt) - 1 :]
        expected = logits.log_softmax(-1)
        naive.assert_close(found.log_probs, expected[range(len(tokens)), tokens])
        naive.assert_close(found.top_log_probs, expected.topk(3).values)
        assert torch.equal(found.top_tokens, expected.topk(3).indices)


def test_single_tokens_are_normalised_over_the_whole_vocabulary(llama):
    prompt, edit = tuple(naive.tokens(llama, "Ask")), tiny.edit(1)
    every_tenth = range(0, tiny.VOCABULARY, 10)
    found = likelihoods(llama, [Continuation(prompt, (token,)) for token in every_tenth], edit)
    expected = naive.forward(llama, prompt, (), edit)[0][-1].log_softmax(-1)[::10]
    naive.assert_close(torch.cat([each.log_probs for each in found]), expected)


def test_only_what_greedy_decoding_writes_is_greedy(llama):
    prompt, edit = tuple(naive.tokens(llama, "Ask")), tiny.edit(1, positions="decision")
    own = naive.greedy(llama, "Ask", 3, edit)
    wanted = [Continuation(prompt, own), Continuation(prompt, (*own[:-1], own[-1] - 1))]
    assert [each.is_greedy for each in likelihoods(llama, wanted, edit)] == [True, False]


@pytest.mark.parametrize("prompt", ["Ask: ", "Ask:\n", [{"role": "user", "content": "Ask"}]])
@pytest.mark.parametrize("template", [tiny.TEMPLATE, tiny.TEMPLATE.replace("{{ bos_token }}", "")])
def test_the_decision_token_is_the_one_that_scoring_takes(prompt, template):
    model = tiny.model(tokenizer=tiny.byte_level(template=template))
    texts = ["A", "x"] if isinstance(prompt, str) else [" A", " x"]
    ours = model.encoder.with_choices(prompt, texts, name="It")
    assert continuations(model, prompt, texts) == [(ours.prompt, each) for each in ours.choices]


@pytest.mark.parametrize("bos", [True, False])
def test_a_text_with_no_prompt_follows_one_start_token(bos):
    model = tiny.model(tokenizer=tiny.byte_level(bos=bos))
    tokens = tuple(model.tokenizer("ab", add_special_tokens=False)["input_ids"])
    assert continuations(model, "", ["ab"]) == [((model.tokenizer.bos_token_id,), tokens)]


def test_an_empty_continuation_is_refused(llama):
    with pytest.raises(InterpError, match="empty continuation"):
        continuations(llama, "Ask", ["a", ""])
